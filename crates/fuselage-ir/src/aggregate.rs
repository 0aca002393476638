//! The aggregates, and the directions in which they run.

use crate::Precision;

/// A reduction of many cells to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Agg {
    /// The sum; 0 over nothing.
    Sum,
    /// The product; 1 over nothing.
    Prod,
    /// The mean; NaN over nothing.
    Mean,
    /// The variance, divided by n - 1; NaN over fewer than two cells.
    Var,
    /// The least value, or NaN if any cell is NaN; Inf over nothing.
    Min,
    /// The greatest value, or NaN if any cell is NaN; -Inf over nothing.
    Max,
    /// Position, from 1, of the first NaN, else of the first least value; NaN over nothing.
    IndexMin,
    /// Position, from 1, of the first NaN, else of the first greatest value; NaN over nothing.
    IndexMax,
    /// As [`Agg::IndexMin`], but the last of equal values wins.
    LastIndexMin,
    /// As [`Agg::IndexMax`], but the last of equal values wins.
    LastIndexMax,
    /// What the rounded [`Agg::Sum`] lacks of the exact sum in f64; 0 in f32, and if the sum is not finite.
    /// The compiler uses it where a sum is made of partial sums.
    SumRemainder,
}

/// Which cells an aggregate joins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    /// All cells, giving 1 x 1.
    All,
    /// The cells of each row, giving m x 1.
    Rows,
    /// The cells of each column, giving 1 x n.
    Columns,
}

impl Axis {
    /// The axis that joins the same cells of the transposed matrix.
    pub fn transposed(self) -> Self {
        match self {
            Self::All => Self::All,
            Self::Rows => Self::Columns,
            Self::Columns => Self::Rows,
        }
    }
}

/// Every aggregate of the language, with its spelling.
const SPELLINGS: &[(&str, Agg, Axis)] = &[
    ("sum", Agg::Sum, Axis::All),
    ("prod", Agg::Prod, Axis::All),
    ("mean", Agg::Mean, Axis::All),
    ("var", Agg::Var, Axis::All),
    ("min", Agg::Min, Axis::All),
    ("max", Agg::Max, Axis::All),
    ("rowSums", Agg::Sum, Axis::Rows),
    ("rowProds", Agg::Prod, Axis::Rows),
    ("rowMeans", Agg::Mean, Axis::Rows),
    ("rowVars", Agg::Var, Axis::Rows),
    ("rowMins", Agg::Min, Axis::Rows),
    ("rowMaxs", Agg::Max, Axis::Rows),
    ("rowIndexMin", Agg::IndexMin, Axis::Rows),
    ("rowIndexMax", Agg::IndexMax, Axis::Rows),
    ("rowLastIndexMin", Agg::LastIndexMin, Axis::Rows),
    ("rowLastIndexMax", Agg::LastIndexMax, Axis::Rows),
    ("colSums", Agg::Sum, Axis::Columns),
    ("colProds", Agg::Prod, Axis::Columns),
    ("colMeans", Agg::Mean, Axis::Columns),
    ("colVars", Agg::Var, Axis::Columns),
    ("colMins", Agg::Min, Axis::Columns),
    ("colMaxs", Agg::Max, Axis::Columns),
];

/// The aggregates that only the compiler writes. They have spellings so that its graphs can be printed and stored.
const INTERNAL: &[(&str, Agg, Axis)] = &[
    ("sum.remainder", Agg::SumRemainder, Axis::All),
    ("rowSums.remainder", Agg::SumRemainder, Axis::Rows),
    ("colSums.remainder", Agg::SumRemainder, Axis::Columns),
];

impl Agg {
    /// Every aggregate of the language: its spelling, its kind and its axis.
    pub fn all() -> impl Iterator<Item = (&'static str, Agg, Axis)> {
        SPELLINGS.iter().copied()
    }

    /// The same, and the aggregates that only the compiler writes.
    pub(crate) fn all_with_internal() -> impl Iterator<Item = (&'static str, Agg, Axis)> {
        Self::all().chain(INTERNAL.iter().copied())
    }

    /// The size of its state on a GPU, in numbers of the program's type.
    pub fn state_numbers(self, precision: Precision) -> u64 {
        match self {
            Self::Sum if precision == Precision::F32 => 1,
            Self::Prod | Self::Min | Self::Max => 1,
            Self::Sum | Self::Mean | Self::SumRemainder => 2,
            Self::IndexMin | Self::IndexMax | Self::LastIndexMin | Self::LastIndexMax => 2,
            Self::Var => 5,
        }
    }

    /// The spelling of this aggregate along `axis`, if the language has it.
    pub fn spelling(self, axis: Axis) -> Option<&'static str> {
        Self::all_with_internal().find(|&(_, agg, along)| (agg, along) == (self, axis)).map(|(name, ..)| name)
    }

    /// Whether the result is a position. Such aggregates run along rows only.
    pub fn is_index(self) -> bool {
        matches!(self, Self::IndexMin | Self::IndexMax | Self::LastIndexMin | Self::LastIndexMax)
    }
}
