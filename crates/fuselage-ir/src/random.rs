//! From `rand` to nodes. Every draw is an [`Op::Philox`], which depends on its operands alone.

use std::f64::consts::TAU;

use crate::calls::Call;
use crate::{Func, NodeId, Op};

/// The input from which draws without a seed of their own derive theirs. A call that leaves it out gives it 0.
pub const SEED_INPUT: &str = "rand.seed";

/// DML's way of giving no seed.
const NO_SEED: f64 = -1.0;

pub(crate) fn rand(call: &mut Call) -> Result<NodeId, String> {
    let key = match call.optional("seed").filter(|&seed| call.builder.literal(seed) != Some(NO_SEED)) {
        Some(seed) => vec![seed],
        None => {
            call.builder.draws += 1;
            let (seed, occurrence) =
                (call.builder.input(SEED_INPUT, call.span), call.number(call.builder.draws as f64));
            [&[seed, occurrence], &call.builder.turns[..]].concat()
        }
    };
    let args = [vec![call.value("rows"), call.value("cols"), call.number(0.0)], key].concat();
    Ok(if call.flag("pdf") { normal(call, &args) } else { uniform(call, &args) })
}

fn uniform(call: &mut Call, args: &[NodeId]) -> NodeId {
    let (unit, min, max) = (call.push(Op::Philox, args), call.value("min"), call.value("max"));
    if (call.builder.literal(min), call.builder.literal(max)) == (Some(0.0), Some(1.0)) {
        return unit;
    }
    let width = call.map(Func::Sub, &[max, min]);
    let scaled = call.map(Func::Mul, &[unit, width]);
    call.map(Func::Add, &[scaled, min])
}

/// Box and Muller's `sqrt(-2 * log(U)) * cos(2 * pi * V)`.
fn normal(call: &mut Call, args: &[NodeId]) -> NodeId {
    let [u, v] = [-1.0, -2.0].map(|stream| {
        let stream = call.number(stream);
        call.push(Op::Philox, &[args, &[stream]].concat())
    });
    let (log, factor, turn) = (call.map(Func::Log, &[u]), call.number(-2.0), call.number(TAU));
    let (square, angle) = (call.map(Func::Mul, &[log, factor]), call.map(Func::Mul, &[v, turn]));
    let (radius, cosine) = (call.map(Func::Sqrt, &[square]), call.map(Func::Cos, &[angle]));
    call.map(Func::Mul, &[radius, cosine])
}
