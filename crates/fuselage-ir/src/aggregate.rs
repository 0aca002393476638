//! The aggregate table: one row for each aggregate. Also the directions in which aggregates run.

use crate::Precision;

/// A row of the aggregate table.
#[derive(Debug)]
struct AggInfo {
    /// Its name in graph JSON, after that of the axis.
    name: &'static str,
    /// Its spelling in a script over all cells, along rows and along columns; empty where the language has none.
    spellings: [&'static str; 3],
    over_nothing: f64,
    /// The size of its state on a GPU, in numbers of f32 and of f64.
    state_numbers: [u64; 2],
}

macro_rules! aggregates {
    ($($(#[$doc:meta])* $variant:ident $name:literal $spellings:tt $state_numbers:tt $over_nothing:expr;)+) => {
        /// A reduction of many cells to one. Its state in `headers/aggregates.cuh` has the variant's name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Agg {
            $($(#[$doc])* $variant,)+
        }

        static TABLE: &[(Agg, AggInfo)] = &[$((
            Agg::$variant,
            AggInfo { name: $name, spellings: $spellings, over_nothing: $over_nothing, state_numbers: $state_numbers },
        ),)+];
    };
}

aggregates! {
    /// The sum.
    Sum          "sum"            ["sum", "rowSums", "colSums"]     [1, 2] 0.0;
    /// The product.
    Prod         "prod"           ["prod", "rowProds", "colProds"]  [1, 1] 1.0;
    /// The mean.
    Mean         "mean"           ["mean", "rowMeans", "colMeans"]  [2, 2] f64::NAN;
    /// The variance, divided by n - 1; NaN over one cell.
    Var          "var"            ["var", "rowVars", "colVars"]     [5, 5] f64::NAN;
    /// The least value, or NaN if any cell is NaN.
    Min          "min"            ["min", "rowMins", "colMins"]     [1, 1] f64::INFINITY;
    /// The greatest value, or NaN if any cell is NaN.
    Max          "max"            ["max", "rowMaxs", "colMaxs"]     [1, 1] f64::NEG_INFINITY;
    /// Position, from 1, of the first NaN, else of the first least value.
    IndexMin     "index_min"      ["", "rowIndexMin", ""]           [2, 2] f64::NAN;
    /// Position, from 1, of the first NaN, else of the first greatest value.
    IndexMax     "index_max"      ["", "rowIndexMax", ""]           [2, 2] f64::NAN;
    /// As [`Agg::IndexMin`], but the last of equal values wins.
    LastIndexMin "last_index_min" ["", "rowLastIndexMin", ""]       [2, 2] f64::NAN;
    /// As [`Agg::IndexMax`], but the last of equal values wins.
    LastIndexMax "last_index_max" ["", "rowLastIndexMax", ""]       [2, 2] f64::NAN;
    /// What the rounded [`Agg::Sum`] lacks of the exact sum in f64; 0 in f32, and if the sum is not finite.
    /// Only the compiler writes it, where a sum is made of partial sums. It has spellings so that the compiler's
    /// graphs can be printed and stored.
    SumRemainder "sum_remainder"  ["sum.remainder", "rowSums.remainder", "colSums.remainder"] [2, 2] 0.0;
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

impl Agg {
    fn info(self) -> &'static AggInfo {
        &TABLE[self as usize].1
    }

    /// Every aggregate of the language: its spelling, its kind and its axis.
    pub fn all() -> impl Iterator<Item = (&'static str, Agg, Axis)> {
        Self::all_with_internal().filter(|&(_, agg, _)| agg != Self::SumRemainder)
    }

    /// The same, and the aggregates that only the compiler writes.
    pub(crate) fn all_with_internal() -> impl Iterator<Item = (&'static str, Agg, Axis)> {
        let along = |axis| TABLE.iter().filter_map(move |&(agg, _)| Some((agg.spelling(axis)?, agg, axis)));
        [Axis::All, Axis::Rows, Axis::Columns].into_iter().flat_map(along)
    }

    /// The spelling of this aggregate along `axis`, if the language has it.
    pub fn spelling(self, axis: Axis) -> Option<&'static str> {
        Some(self.info().spellings[axis as usize]).filter(|spelling| !spelling.is_empty())
    }

    /// Its name in graph JSON, such as `row_index_min`.
    pub(crate) fn stored_name(self, axis: Axis) -> String {
        format!("{}_{}", ["full", "row", "col"][axis as usize], self.info().name)
    }

    /// Its value over no cells.
    pub fn over_nothing(self) -> f64 {
        self.info().over_nothing
    }

    /// The size of its state on a GPU, in numbers of the program's type.
    pub fn state_numbers(self, precision: Precision) -> u64 {
        self.info().state_numbers[usize::from(precision == Precision::F64)]
    }

    /// Whether the result is a position. Such aggregates, and no others, run along rows only.
    pub fn is_index(self) -> bool {
        self.spelling(Axis::Columns).is_none()
    }
}
