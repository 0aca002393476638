//! The functions that sort and select, as calls of routines.

use crate::calls::Call;
use crate::index::{Index, Selector, read_index};
use crate::{Func, NodeId, Op, Routine};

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
