//! The routine table: the operations that are never fused into their readers, since each cell of the result may depend on
//! all cells of an operand. Each runs as an operator of its own.

use crate::Dim;

macro_rules! routines {
    ($($(#[$doc:meta])* $variant:ident $name:literal $spelling:literal $arity:literal;)+) => {
        /// An operation with an algorithm of its own. Its result is one dense matrix. Where an algorithm gives several,
        /// they lie side by side, and the function that a script calls takes their columns.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Routine {
            $($(#[$doc])* $variant,)+
            /// A step of [`Routine::GroupSums`] that only plans have. It checks a column of so many groups, and leaves 8
            /// bytes for each row in whatever form its back end sums by.
            Grouping(Dim),
            /// [`Routine::GroupSums`] of a sparse matrix's entries. Only plans have it.
            EntrySums,
            /// The LU factors of a square matrix, transposed, and below them a row that says where each row of the factors came
            /// from, counted from 0. Only plans have it.
            Lu,
            /// [`Routine::Solve`] with the result of [`Routine::Lu`] for the matrix. Only plans have it.
            LuSolve {
                /// Whether the factors are those of the transpose.
                transposed: bool,
            },
            /// A column of eigenvalues, and beside it their vectors. Only plans have it.
            Eigen,
        }

        impl Routine {
            /// Every routine of the language, in the order of the table.
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// Its name in graph JSON.
            pub(crate) fn stored_name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ _ => self.spelling() }
            }

            /// Its name in a script.
            pub fn spelling(self) -> &'static str {
                match self {
                    $(Self::$variant => $spelling,)+
                    Self::Grouping(_) => "grouping",
                    Self::EntrySums => "groupSums",
                    Self::Lu => "lu",
                    Self::LuSolve { transposed: false } => "lu.solve",
                    Self::LuSolve { transposed: true } => "lu.solve.t",
                    Self::Eigen => "eigen",
                }
            }

            /// The number of its operands.
            pub(crate) fn arity(self) -> usize {
                match self {
                    $(Self::$variant => $arity,)+
                    Self::Grouping(_) | Self::Lu | Self::Eigen => 1,
                    Self::EntrySums | Self::LuSolve { .. } => 2,
                }
            }
        }
    };
}

// The variant, the name in JSON, the spelling in a script, and the number of operands.
routines! {
    /// The running sums down each column.
    Cumsum  "cumsum"  "cumsum"  1;
    /// The running products.
    Cumprod "cumprod" "cumprod" 1;
    /// The running minima, which are NaN from the first NaN on.
    Cummin  "cummin"  "cummin"  1;
    /// The running maxima, likewise.
    Cummax  "cummax"  "cummax"  1;
    /// The positions, from 1, that sort a column: ascending, stable, and with NaN last.
    Order   "order"   "order.index" 1;
    /// Of a row or column of `n` cells, the first `count` positions: of those that are not 0, and then of the others. The
    /// operands are the cells, `n` and `count`, of which a typed graph has only the first.
    Kept    "kept"    "removeEmpty.index" 3;
    /// `quantile(x, p)` of all cells, for a column `p`; NaN if a cell is.
    Quantile            "quantile"          "quantile"         2;
    /// The same of the cells that are not NaN.
    QuantileOfNumbers   "quantile_na_rm"    "quantile.na.rm"   2;
    /// The median of all cells; NaN if one is.
    Median              "full_median"       "median"           1;
    /// The same of the cells that are not NaN.
    MedianOfNumbers     "full_median_na_rm" "median.na.rm"     1;
    /// The median of each column; NaN if one of its cells is.
    ColMedians          "col_median"        "colMedians"       1;
    /// The same of the cells that are not NaN.
    ColMediansOfNumbers "col_median_na_rm"  "colMedians.na.rm" 1;
    /// `groupSums(x, g, k)`. A typed graph has `k` as its row count, and not as an operand.
    GroupSums "group_sums" "groupSums" 3;
    /// `solve(a, b)`.
    Solve        "solve"         "solve"         2;
    /// The inverse.
    Inverse      "inv"           "inv"           1;
    /// The logarithm of the size of the determinant.
    LogDet       "logdet"        "logdet"        1;
    /// The lower Cholesky factor.
    Cholesky     "cholesky"      "cholesky"      1;
    /// The eigenvalues of a symmetric matrix, ascending.
    EigenValues  "eigen_values"  "eigen.values"  1;
    /// Their vectors, as columns.
    EigenVectors "eigen_vectors" "eigen.vectors" 1;
}

/// Which cells a quantile or a median is of.
#[derive(Clone, Copy, Debug)]
pub struct Selection {
    /// Whether each column has its own.
    pub of_columns: bool,
    /// Whether NaN is left out.
    pub skips_nan: bool,
}

impl Selection {
    /// That of a quantile or a median.
    pub fn of(routine: Routine) -> Self {
        use Routine::*;
        Self {
            of_columns: matches!(routine, ColMedians | ColMediansOfNumbers),
            skips_nan: matches!(routine, QuantileOfNumbers | MedianOfNumbers | ColMediansOfNumbers),
        }
    }
}

/// The pattern of the routines that have a [`Selection`].
#[macro_export]
macro_rules! any_quantile {
    () => {
        $crate::Routine::Quantile
            | $crate::Routine::QuantileOfNumbers
            | $crate::Routine::Median
            | $crate::Routine::MedianOfNumbers
            | $crate::Routine::ColMedians
            | $crate::Routine::ColMediansOfNumbers
    };
}

/// The pattern of the routines of linear algebra that the language has. Plans have their steps instead, but for `Cholesky`.
#[macro_export]
macro_rules! any_factorisation {
    () => {
        $crate::Routine::Solve
            | $crate::Routine::Inverse
            | $crate::Routine::LogDet
            | $crate::Routine::Cholesky
            | $crate::Routine::EigenValues
            | $crate::Routine::EigenVectors
    };
}
