//! The aggregates as a script calls them: with `na.rm`, and as standard deviations.

use crate::calls::Call;
use crate::{Agg, Axis, Func, NodeId, Op};

/// `sum`, `rowMeans`, `colVars` and the like.
pub(crate) fn aggregate(call: &mut Call) -> Result<NodeId, String> {
    let (_, agg, axis) =
        Agg::all().find(|&(name, ..)| name == call.name).expect("the table lists aggregates");
    let x = call.value("x");
    Ok(over(call, agg, axis, x))
}

/// `sd`, `rowSds` and `colSds`.
pub(crate) fn deviation(call: &mut Call) -> Result<NodeId, String> {
    let axis = match call.name {
        "rowSds" => Axis::Rows,
        "colSds" => Axis::Columns,
        _ => Axis::All,
    };
    let variance = over(call, Agg::Var, axis, call.value("x"));
    Ok(call.map(Func::Sqrt, &[variance]))
}

/// `min`, `max`, `pmin` and `pmax`. The first two are aggregates if they have one argument.
pub(crate) fn extreme(call: &mut Call) -> Result<NodeId, String> {
    let (agg, args) = (if call.name.ends_with("min") { Agg::Min } else { Agg::Max }, call.values("..."));
    if args.len() == 1 && !call.name.starts_with('p') {
        return Ok(over(call, agg, Axis::All, args[0]));
    }
    Ok(args[1..].iter().fold(args[0], |a, &b| {
        let both = call.map(agg.definition().join, &[a, b]);
        if !call.flag("na.rm") {
            return both;
        }
        [(b, a), (a, b)].into_iter().fold(both, |result, (one, other)| {
            let is_missing = call.map(Func::IsNan, &[one]);
            call.map(Func::IfElse, &[is_missing, other, result])
        })
    }))
}

/// An aggregate of `x`, or of those of its cells that are not NaN if the call says so. Each form keeps a sparse `x` sparse.
fn over(call: &mut Call, agg: Agg, axis: Axis, x: NodeId) -> NodeId {
    let of = |call: &mut Call, agg, value| call.push(Op::Aggregate(agg, axis), &[value]);
    if !call.flag("na.rm") {
        return of(call, agg, x);
    }
    let (nan, neutral) = (call.number(f64::NAN), call.number(agg.definition().start));
    let filled = call.map(Func::Replace, &[x, nan, neutral]);
    if !matches!(agg, Agg::Mean | Agg::Var) {
        return of(call, agg, filled);
    }
    let is_missing = call.map(Func::IsNan, &[x]);
    let is_present = call.map(Func::Not, &[is_missing]);
    let (sum, count) = (of(call, Agg::Sum, filled), of(call, Agg::Sum, is_present));
    let mean = call.map(Func::Div, &[sum, count]);
    if agg == Agg::Mean {
        return mean;
    }
    // Cells that are set to the mean add no squares, so only the divisor has to be put right.
    let means = call.map(Func::Chain, &[is_missing, mean]);
    let completed = call.map(Func::Add, &[filled, means]);
    let (variance, missing, one) =
        (of(call, Agg::Var, completed), of(call, Agg::Sum, is_missing), call.number(1.0));
    let freedom = call.map(Func::Sub, &[count, one]);
    let written = call.map(Func::Add, &[freedom, missing]);
    let factor = call.map(Func::Div, &[written, freedom]);
    call.map(Func::Mul, &[variance, factor])
}
