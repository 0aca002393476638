//! Functions that stand for a few other operations. A call adds those, so no graph holds the function itself.

use crate::calls::Call;
use crate::{Agg, Axis, Func, NodeId, Op, Routine, index, ordering, statistics};

/// Functions that share their parameters and the way in which they are built. One that has the spelling of an
/// operation takes its calls, and can so add options to it.
pub(crate) struct Composite {
    /// Their names in a script, with a space between two.
    pub spellings: &'static str,
    /// Their names in graph JSON, in the same order. Empty if JSON has only the operations that they stand for.
    pub stored_names: &'static str,
    /// Their [parameters](crate::signature).
    pub signature: &'static str,
    /// Adds the nodes of a call and gives the last, or says what is wrong with the call.
    pub build: fn(&mut Call) -> Result<NodeId, String>,
}

const COMPOSITES: &[Composite] = &[
    Composite { spellings: "[", stored_names: "", signature: "x, first, last?", build: index::read_call },
    Composite {
        spellings: "matrix",
        stored_names: "",
        signature: "value/data, rows/nrow, cols/ncol, byrow?",
        build: index::matrix,
    },
    Composite {
        spellings: "rand",
        stored_names: "",
        signature: r#"rows, cols, min=0, max=1, *, pdf="uniform"/"normal", seed?"#,
        build: crate::random::rand,
    },
    Composite {
        spellings: "rowLogSumExps colLogSumExps",
        stored_names: "row_log_sum_exp col_log_sum_exp",
        signature: "x",
        build: |call| Ok(log_sum_exp(call)),
    },
    Composite { spellings: "eye", stored_names: "", signature: "n", build: crate::sparse::eye },
    Composite { spellings: "sparse", stored_names: "sparse", signature: "x", build: crate::sparse::sparse },
    Composite {
        spellings: "table",
        stored_names: "",
        signature: "i/A, j/B, w/weights?, rows/odim1?, cols/odim2?",
        build: crate::sparse::table,
    },
    Composite { spellings: "grad", stored_names: "", signature: "y, x", build: grad },
    Composite {
        spellings: "order",
        stored_names: "",
        signature: "target, by=1, decreasing=FALSE, index.return=FALSE",
        build: ordering::order,
    },
    Composite {
        spellings: "removeEmpty",
        stored_names: "",
        signature: r#"target, margin:"rows"/"cols", select?"#,
        build: ordering::remove_empty,
    },
    Composite {
        spellings: "quantile",
        stored_names: "",
        signature: "x, p/probs, na.rm=FALSE",
        build: ordering::quantile,
    },
    Composite {
        spellings: "median colMedians",
        stored_names: "",
        signature: "x, *, na.rm=FALSE",
        build: ordering::quantile,
    },
    Composite {
        spellings: "sum rowSums colSums prod rowProds colProds mean rowMeans colMeans var rowVars colVars rowMins colMins \
                    rowMaxs colMaxs",
        stored_names: "",
        signature: "x, *, na.rm=FALSE",
        build: statistics::aggregate,
    },
    Composite {
        spellings: "sd rowSds colSds",
        stored_names: "full_sd row_sd col_sd",
        signature: "x, *, na.rm=FALSE",
        build: statistics::deviation,
    },
    Composite {
        spellings: "min max pmin pmax",
        stored_names: "",
        signature: "..., na.rm=FALSE",
        build: statistics::extreme,
    },
    Composite { spellings: "crossprod", stored_names: "crossprod", signature: "x, y?", build: cross_product },
    Composite {
        spellings: "solve",
        stored_names: "",
        signature: "a, b?",
        build: |call| {
            let operands = [call.values("a"), call.values("b")].concat();
            Ok(call.push(
                Op::Routine(if operands.len() == 1 { Routine::Inverse } else { Routine::Solve }),
                &operands,
            ))
        },
    },
    Composite {
        spellings: "eigen",
        stored_names: "",
        signature: "x",
        build: |_| {
            Err("`eigen` has 2 results; take them as in `[values, vectors] = eigen(A)`, or call `eigen.values` or \
                 `eigen.vectors`"
                .to_owned())
        },
    },
    Composite { spellings: "length", stored_names: "length", signature: "x", build: length },
    Composite {
        spellings: "as.matrix",
        stored_names: "as_matrix",
        signature: "x",
        build: |call| Ok(call.value("x")),
    },
    Composite {
        spellings: "is.na",
        stored_names: "is_na",
        signature: "x",
        build: |call| Ok(call.map(Func::IsNan, call.values("x"))),
    },
];

impl Composite {
    /// Each function's spelling, its name in graph JSON, and its row of the table.
    pub fn all() -> impl Iterator<Item = (&'static str, Option<&'static str>, &'static Self)> {
        COMPOSITES.iter().flat_map(|row| {
            let mut stored_names = row.stored_names.split_whitespace();
            row.spellings.split_whitespace().map(move |spelling| (spelling, stored_names.next(), row))
        })
    }
}

fn cross_product(call: &mut Call) -> Result<NodeId, String> {
    let (x, y) = (call.value("x"), call.optional("y"));
    let flipped = call.push(Op::Transpose, &[x]);
    Ok(call.push(Op::MatMul, &[flipped, y.unwrap_or(x)]))
}

fn length(call: &mut Call) -> Result<NodeId, String> {
    let counts = [Op::Nrow, Op::Ncol].map(|op| call.push(op, call.values("x")));
    Ok(call.map(Func::Mul, &counts))
}

fn grad(call: &mut Call) -> Result<NodeId, String> {
    let (y, x) = (call.value("y"), call.value("x"));
    if !call.builder.is_variable(x) {
        return Err("`grad` differentiates by a variable or an input, not by an expression: give the value a name, or \
                    in a builder make it a `variable`, and compute the first argument from that"
            .to_owned());
    }
    call.operation(&[y, x])
}

/// `ifelse(abs(m) == Inf, m, m + log(sum(exp(x - m))))` for the maximum `m`. The planner finds the softmax in it.
fn log_sum_exp(call: &mut Call) -> NodeId {
    let (x, axis) = (call.value("x"), if call.name.starts_with("row") { Axis::Rows } else { Axis::Columns });
    let peak = call.push(Op::Aggregate(Agg::Max, axis), &[x]);
    let shifted = call.map(Func::Sub, &[x, peak]);
    let terms = call.map(Func::Exp, &[shifted]);
    let sum = call.push(Op::Aggregate(Agg::Sum, axis), &[terms]);
    let log = call.map(Func::Log, &[sum]);
    let finite = call.map(Func::Add, &[peak, log]);
    let (size, infinity) = (call.map(Func::Abs, &[peak]), call.number(f64::INFINITY));
    let is_infinite = call.map(Func::Eq, &[size, infinity]);
    call.map(Func::IfElse, &[is_infinite, peak, finite])
}
