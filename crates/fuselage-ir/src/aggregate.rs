//! The aggregate table: one row for each aggregate. Also the directions in which aggregates run.

use crate::{Func, Precision};

/// An aggregate in plain f64, which the benchmarks' check follows. It folds the cells into a total.
#[derive(Clone, Copy, Debug)]
pub struct AggDefinition {
    /// The function that joins two totals. A cell is its own total.
    pub join: Func,
    /// The total of no cells.
    pub start: f64,
    /// What the result is made of.
    pub result: AggResult,
}

/// How an aggregate's result follows from its cells.
#[derive(Clone, Copy, Debug)]
pub enum AggResult {
    /// It is a function of the total and the count.
    OfTotal(fn(f64, f64) -> f64),
    /// It is a function of the summed squared distances from the mean, and the count.
    OfSquares(fn(f64, f64) -> f64),
    /// It is the position of the first cell that equals the total.
    FirstPosition,
    /// It is the position of the last such cell.
    LastPosition,
}

use AggResult::*;

const TOTAL: AggResult = OfTotal(|total, _| total);
const INF: f64 = f64::INFINITY;

/// A row of the aggregate table.
#[derive(Debug)]
struct AggInfo {
    /// Its name in graph JSON, after that of the axis.
    name: &'static str,
    /// Its spelling in a script over all cells, along rows and along columns; empty where the language has none.
    spellings: [&'static str; 3],
    definition: AggDefinition,
    /// The size of its state on a GPU, in numbers of f32 and of f64.
    state_numbers: [u64; 2],
}

macro_rules! aggregates {
    ($($(#[$doc:meta])* $variant:ident $name:literal $spellings:tt $state_numbers:tt $join:ident, $start:expr, $result:expr;)+) => {
        /// A reduction of many cells to one. Its state in `headers/aggregates.cuh` has the variant's name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Agg {
            $($(#[$doc])* $variant,)+
        }

        impl Agg {
            /// The names of the variants.
            pub const VARIANTS: &[&str] = &[$(stringify!($variant),)+];
        }

        static TABLE: &[(Agg, AggInfo)] = &[$((
            Agg::$variant,
            AggInfo {
                name: $name,
                spellings: $spellings,
                state_numbers: $state_numbers,
                definition: AggDefinition { join: Func::$join, start: $start, result: $result },
            },
        ),)+];
    };
}

aggregates! {
    /// The sum.
    Sum          "sum"            ["sum", "rowSums", "colSums"]     [1, 2] Add, 0.0, TOTAL;
    /// The product.
    Prod         "prod"           ["prod", "rowProds", "colProds"]  [1, 1] Mul, 1.0, TOTAL;
    /// The mean.
    Mean         "mean"           ["mean", "rowMeans", "colMeans"]  [2, 2] Add, 0.0, OfTotal(|sum, n| sum / n);
    /// The variance, divided by n - 1; NaN over one cell.
    Var          "var"            ["var", "rowVars", "colVars"]     [5, 5] Add, 0.0,
        OfSquares(|squares, n| if n < 2.0 { f64::NAN } else { squares / (n - 1.0) });
    /// The least value, or NaN if any cell is NaN.
    Min          "min"            ["min", "rowMins", "colMins"]     [1, 1] Min, INF, TOTAL;
    /// The greatest value, or NaN if any cell is NaN.
    Max          "max"            ["max", "rowMaxs", "colMaxs"]     [1, 1] Max, -INF, TOTAL;
    /// Position, from 1, of the first NaN, else of the first least value.
    IndexMin     "index_min"      ["", "rowIndexMin", ""]           [2, 2] Min, INF, FirstPosition;
    /// Position, from 1, of the first NaN, else of the first greatest value.
    IndexMax     "index_max"      ["", "rowIndexMax", ""]           [2, 2] Max, -INF, FirstPosition;
    /// As [`Agg::IndexMin`], but the last of equal values wins.
    LastIndexMin "last_index_min" ["", "rowLastIndexMin", ""]       [2, 2] Min, INF, LastPosition;
    /// As [`Agg::IndexMax`], but the last of equal values wins.
    LastIndexMax "last_index_max" ["", "rowLastIndexMax", ""]       [2, 2] Max, -INF, LastPosition;
    /// What the rounded [`Agg::Sum`] lacks of the exact sum in f64; 0 in f32, and if the sum is not finite.
    /// Only the compiler writes it, where a sum is made of partial sums. It has spellings so that the compiler's
    /// graphs can be printed and stored.
    SumRemainder "sum_remainder"  ["sum.remainder", "rowSums.remainder", "colSums.remainder"] [2, 2]
        Add, 0.0, OfTotal(|_, _| 0.0);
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
        match self.definition().result {
            OfTotal(finish) => finish(self.definition().start, 0.0),
            OfSquares(finish) => finish(0.0, 0.0),
            FirstPosition | LastPosition => f64::NAN,
        }
    }

    /// What it means.
    pub fn definition(self) -> AggDefinition {
        self.info().definition
    }

    /// The size of its state on a GPU, in numbers of the program's type.
    pub fn state_numbers(self, precision: Precision) -> u64 {
        self.info().state_numbers[usize::from(precision == Precision::F64)]
    }

    /// Whether the result is a position. Such aggregates, and no others, run along rows only.
    pub fn is_index(self) -> bool {
        matches!(self.definition().result, FirstPosition | LastPosition)
    }
}
