//! Top-k: the k best cells of each row, or their positions.

use std::cmp::Ordering;

/// Which cells of each row a top-k operation takes, and what it gives of them. They come best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Top {
    /// Whether greater cells are better.
    pub largest: bool,
    /// Whether it gives the cells' positions, from 1, instead of their values.
    pub positions: bool,
}

/// Each operation with its spelling in a script and its name in graph JSON.
const TABLE: [(Top, &str, &str); 4] = [
    (Top { largest: false, positions: false }, "rowSmallest", "row_smallest"),
    (Top { largest: true, positions: false }, "rowLargest", "row_largest"),
    (Top { largest: false, positions: true }, "rowIndexSmallest", "row_index_smallest"),
    (Top { largest: true, positions: true }, "rowIndexLargest", "row_index_largest"),
];

impl Top {
    /// All four.
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.into_iter().map(|row| row.0)
    }

    fn row(self) -> (Self, &'static str, &'static str) {
        TABLE[usize::from(self.largest) + 2 * usize::from(self.positions)]
    }

    /// Its name in a script.
    pub fn spelling(self) -> &'static str {
        self.row().1
    }

    pub(crate) fn stored_name(self) -> &'static str {
        self.row().2
    }

    /// `Less` if `one` is the better cell. NaN beats every number. Of two equal cells, the earlier one comes first.
    #[inline]
    pub fn compare(self, one: f64, other: f64) -> Ordering {
        let by_value = if self.largest { other.partial_cmp(&one) } else { one.partial_cmp(&other) };
        by_value.unwrap_or_else(|| other.is_nan().cmp(&one.is_nan()))
    }
}
