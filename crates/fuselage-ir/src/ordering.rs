//! The functions that sort and select, as calls of routines.

use crate::calls::Call;
use crate::index::{Index, Selector, read_index};
use crate::{Agg, Axis, Func, NodeId, Op, Routine};

/// `order`. A sort of the negated column is decreasing, and still stable with NaN last.
pub(crate) fn order(call: &mut Call) -> Result<NodeId, String> {
    let (target, by) = (call.value("target"), call.value("by"));
    let mut keys = read_index(
        call.builder,
        Index { rows: Selector::All, cols: Selector::At },
        &[target, by],
        call.span,
    )?;
    if call.flag("decreasing") {
        keys = call.map(Func::Neg, &[keys]);
    }
    let positions = call.push(Op::Routine(Routine::Order), &[keys]);
    if call.flag("index.return") {
        return Ok(positions);
    }
    read_index(
        call.builder,
        Index { rows: Selector::At, cols: Selector::All },
        &[target, positions],
        call.span,
    )
}

/// `removeEmpty`: a gather of the rows or columns whose cell of `select` is not 0.
pub(crate) fn remove_empty(call: &mut Call) -> Result<NodeId, String> {
    let (target, of_columns, zero) = (call.value("target"), call.flag("margin"), call.number(0.0));
    let (axis, size, index) = match of_columns {
        false => (Axis::Rows, Op::Nrow, Index { rows: Selector::At, cols: Selector::All }),
        true => (Axis::Columns, Op::Ncol, Index { rows: Selector::All, cols: Selector::At }),
    };
    let select = call.optional("select").unwrap_or_else(|| {
        let filled = call.map(Func::Ne, &[target, zero]);
        call.push(Op::Aggregate(Agg::Sum, axis), &[filled])
    });
    let (select, length) = (call.push(Op::Dense, &[select]), call.push(size, &[target]));
    let keeps = call.map(Func::Ne, &[select, zero]);
    let count = exact_count(call, keeps, length);
    let positions = call.push(Op::Routine(Routine::Kept), &[keeps, length, count]);
    read_index(call.builder, index, &[target, positions], call.span)
}

/// The number of ones among `length` zeros and ones. A sum in f32 would round from 2^24 on. So the count is made on the
/// host, in f64, from a coarse mean and the mean distance from that, which have digits enough together.
fn exact_count(call: &mut Call, ones: NodeId, length: NodeId) -> NodeId {
    let (mean, steps, zero) = (Op::Aggregate(Agg::Mean, Axis::All), call.number(4096.0), call.number(0.0));
    let share = call.push(mean, &[ones]);
    let scaled = call.map(Func::Mul, &[share, steps]);
    let rounded = call.map(Func::Round, &[scaled]);
    let coarse = call.map(Func::Div, &[rounded, steps]);
    let distances = call.map(Func::Sub, &[ones, coarse]);
    let fine = call.push(mean, &[distances]);
    let share = call.map(Func::Add, &[coarse, fine]);
    let count = call.map(Func::Mul, &[share, length]);
    let count = call.map(Func::Round, &[count]);
    // The mean of no cells is NaN.
    let nan = call.number(f64::NAN);
    call.map(Func::Replace, &[count, nan, zero])
}

/// `quantile`, `median` and `colMedians`.
pub(crate) fn quantile(call: &mut Call) -> Result<NodeId, String> {
    let (mut args, skips_nan) = (vec![call.value("x")], usize::from(call.flag("na.rm")));
    let routines = match call.name {
        "median" => [Routine::Median, Routine::MedianOfNumbers],
        "colMedians" => [Routine::ColMedians, Routine::ColMediansOfNumbers],
        _ => {
            args.push(call.value("p"));
            [Routine::Quantile, Routine::QuantileOfNumbers]
        }
    };
    Ok(call.push(Op::Routine(routines[skips_nan]), &args))
}
