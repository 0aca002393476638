//! The functions that make sparse values.

use crate::calls::Call;
use crate::{Agg, Axis, NodeId, Op};

/// `eye(n)`.
pub(crate) fn eye(call: &mut Call) -> Result<NodeId, String> {
    let one = call.number(1.0);
    let ones = call.push(Op::Fill, &[one, call.value("n"), one]);
    Ok(call.push(Op::Diag, &[ones]))
}

/// `sparse(x)`. The cells that decide the pattern may have to be computed first, and no derivative passes through
/// such an operand. So `x` is an operand twice.
pub(crate) fn sparse(call: &mut Call) -> Result<NodeId, String> {
    let x = call.value("x");
    let test = call.push(Op::Detach, &[x]);
    Ok(call.push(Op::Sparse, &[x, test]))
}

/// `table`. As in DML, four arguments by position leave out the weights, and the greatest positions are the default size.
pub(crate) fn table(call: &mut Call) -> Result<NodeId, String> {
    let (i, j) = (call.value("i"), call.value("j"));
    let is_named = ["w", "weights", "rows", "odim1"].iter().any(|name| call.wrote(name));
    let (w, size) = match ["w", "rows", "cols"].map(|name| call.optional(name)) {
        [Some(rows), Some(cols), None] if !is_named => (None, [rows, cols]),
        [w, Some(rows), Some(cols)] => (w, [rows, cols]),
        [w, None, None] => {
            (w, [i, j].map(|positions| call.push(Op::Aggregate(Agg::Max, Axis::All), &[positions])))
        }
        _ => return Err("`table` takes both `rows` and `cols`, or neither".to_owned()),
    };
    let w = w.unwrap_or_else(|| call.number(1.0));
    Ok(call.push(Op::Table, &[i, j, w, size[0], size[1]]))
}
