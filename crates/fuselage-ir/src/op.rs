//! The operation table: one row for each operation that is no cellwise function, aggregate or routine.

use crate::{Agg, Axis, Func, InputId, Routine, Top};

macro_rules! operations {
    ($($(#[$doc:meta])* $variant:ident $name:literal $spelling:literal $arity:expr;)+) => {
        /// What a node computes from its operands.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Op {
            /// A value given by the caller. No operands.
            Input(InputId),
            /// A number. No operands.
            Literal(f64),
            /// A cellwise function of operands that broadcast to one shape.
            Map(Func),
            /// An aggregate of one operand.
            Aggregate(Agg, Axis),
            /// An operation with an algorithm of its own.
            Routine(Routine),
            /// The k best cells of each row, with the operands `x` and `k`.
            Top(Top),
            $($(#[$doc])* $variant,)+
        }

        /// An operation in a form that hashes, and that tells literals apart by their bits.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum OpKey {
            Input(InputId),
            Literal(u64),
            Map(Func),
            Aggregate(Agg, Axis),
            Routine(Routine),
            Top(Top),
            $($variant,)+
        }

        impl Op {
            const TABLE: &[Op] = &[$(Self::$variant,)+];

            pub(crate) fn key(self) -> OpKey {
                match self {
                    Self::Input(input) => OpKey::Input(input),
                    Self::Literal(value) => OpKey::Literal(value.to_bits()),
                    Self::Map(func) => OpKey::Map(func),
                    Self::Aggregate(agg, axis) => OpKey::Aggregate(agg, axis),
                    Self::Routine(routine) => OpKey::Routine(routine),
                    Self::Top(top) => OpKey::Top(top),
                    $(Self::$variant => OpKey::$variant,)+
                }
            }

            /// The operator or function name that a script writes it with; `[` for [`Op::Columns`]. Inputs and
            /// literals have none, and give `input` and `literal`.
            pub fn spelling(self) -> &'static str {
                match self {
                    Self::Input(_) => "input",
                    Self::Literal(_) => "literal",
                    Self::Map(func) => func.info().spelling,
                    Self::Aggregate(agg, axis) => agg.spelling(axis).unwrap_or("aggregate"),
                    Self::Routine(routine) => routine.spelling(),
                    Self::Top(top) => top.spelling(),
                    $(Self::$variant => $spelling,)+
                }
            }

            /// Its name in graph JSON. Unlike a spelling, it belongs to one operation only.
            pub(crate) fn stored_name(self) -> String {
                match self {
                    Self::Input(_) | Self::Literal(_) => self.spelling().to_owned(),
                    Self::Map(func) => func.info().name.to_owned(),
                    Self::Aggregate(agg, axis) => agg.stored_name(axis),
                    Self::Routine(routine) => routine.stored_name().to_owned(),
                    Self::Top(top) => top.stored_name().to_owned(),
                    $(Self::$variant => $name.to_owned(),)+
                }
            }

            /// The least and the greatest number of operands.
            pub(crate) fn arity(self) -> (usize, usize) {
                match self {
                    Self::Input(_) | Self::Literal(_) => (0, 0),
                    Self::Map(func) => (func.info().arity, func.info().arity),
                    Self::Aggregate(..) => (1, 1),
                    Self::Routine(routine) => (routine.arity(), routine.arity()),
                    Self::Top(_) => (2, 2),
                    $(Self::$variant => $arity,)+
                }
            }
        }
    };
}

// The variant, the name in JSON, the spelling in a script, and the least and the greatest number of operands.
operations! {
    /// `a %*% b`.
    MatMul    "matmul"    "%*%"    (2, 2);
    /// `t(x)`.
    Transpose "transpose" "t"      (1, 1);
    /// `cbind(a, b, ...)`. A 1 x 1 operand is repeated down the rows of the others.
    Cbind     "cbind"     "cbind"  (1, usize::MAX);
    /// `nrow(x)`.
    Nrow      "nrow"      "nrow"   (1, 1);
    /// `ncol(x)`.
    Ncol      "ncol"      "ncol"   (1, 1);
    /// `seq(from, to)` or `seq(from, to, by)`, as a column.
    Seq       "seq"       "seq"    (2, 3);
    /// `diag(x)`: the diagonal of a square matrix as a column, or a column as a diagonal matrix.
    Diag      "diag"      "diag"   (1, 1);
    /// `dense(x)`.
    Dense     "dense"     "dense"  (1, 1);
    /// `sparseWhere(x, test)`: the cells of `x` where `test`, of the same shape, is not 0, as a sparse value.
    Sparse    "sparse_where" "sparseWhere" (2, 2);
    /// `table(i, j, w, rows, cols)`. A typed graph leaves `rows` and `cols` out.
    Table     "table"     "table"  (5, 5);
    /// `matrix(value, rows, cols)`: a 1 x 1 `value` in every cell, or any other reshaped. A fourth operand of 0 forbids
    /// the reshaping. In a typed graph `value` is 1 x 1.
    Fill      "matrix"    "matrix" (3, 4);
    /// `x[first:last, ]`, with operands `x`, `first` and `last`, counted from 1.
    Rows      "rows"      "[rows]" (3, 3);
    /// `x[positions, ]`, for one position or a column of them.
    Gather    "gather"    "[rows]" (2, 2);
    /// `x` after `x[a:b, c:d] = value`, with operands `x`, `value`, `a`, `b`, `c` and `d`.
    Replace   "replace_block" "[<-" (6, 6);
    /// `rbind(a, b, ...)`. A 1 x 1 operand is repeated along the columns of the others.
    Rbind     "rbind"     "rbind"  (1, usize::MAX);
    /// `rev(x)`: the rows in reverse.
    Rev       "rev"       "rev"    (1, 1);
    /// The cells of `x` in another shape, row after row. Only a typed graph has it.
    Reshape   "reshape"   "matrix" (1, 1);
    /// `lower.tri(target, diag, values)`. In a typed graph its operands are the cells, and a mask of those that stay.
    LowerTri  "lower_tri" "lower.tri" (3, 3);
    /// `upper.tri(target, diag, values)`, likewise.
    UpperTri  "upper_tri" "upper.tri" (3, 3);
    /// `philox(rows, cols, skipped, seed, ...)`: uniform draws, without the first `skipped` rows. Further numbers tell
    /// draws with one seed apart. A typed graph leaves `rows` and `cols` out.
    Philox    "philox"    "philox" (4, usize::MAX);
    /// `x[, first:last]`, with operands `x`, `first` and `last`. If the two are one node, it may be a column of positions.
    Columns   "columns"   "["      (3, 3);
    /// `sqDist(x, y)`: the squared distance of each row of `x` to each row of `y`. A typed graph has its steps instead.
    SqDist    "sq_dist"   "sqDist" (2, 2);
    /// `trace(x)`, for a square `x`. Planning sees `sum(diag(x))` instead.
    Trace     "trace"     "trace"  (1, 1);
    /// `as.scalar(x)`: `x`, which must be 1 x 1. Planning sees `x` instead.
    AsScalar  "as_scalar" "as.scalar" (1, 1);
    /// `grad(y, x)`: the derivative of the scalar `y` by the variable `x`. Planning sees its steps instead.
    Grad      "grad"      "grad"   (2, 2);
    /// `detach(x)`: `x`, with no derivative. Planning sees `x` instead.
    Detach    "detach"    "detach" (1, 1);
    /// `variable(x)`: `x`, as a node that is never merged with an equal one. Planning sees `x` instead.
    Variable  "variable"  "variable" (1, 1);
}

impl Op {
    /// Whether its value is that of its only operand.
    pub fn is_identity(self) -> bool {
        matches!(self, Self::Variable | Self::Detach)
    }

    /// Every operation that has operands.
    pub(crate) fn all() -> impl Iterator<Item = Op> {
        let maps = Func::ALL.iter().map(|&func| Self::Map(func));
        let aggregates = Agg::all_with_internal().map(|(_, agg, axis)| Self::Aggregate(agg, axis));
        let routines = Routine::ALL.iter().map(|&routine| Self::Routine(routine));
        maps.chain(aggregates)
            .chain(routines)
            .chain(Top::all().map(Self::Top))
            .chain(Self::TABLE.iter().copied().filter(|&op| op != Self::Reshape))
    }

    /// Whether it picks, places or draws cells by their positions, and is not `Columns`.
    pub fn is_positional(self) -> bool {
        use Op::{Gather, LowerTri, Philox, Rbind, Replace, Reshape, Rev, Rows, UpperTri};
        matches!(self, Rows | Gather | Replace | Rbind | Rev | Reshape | LowerTri | UpperTri | Philox)
    }
}
