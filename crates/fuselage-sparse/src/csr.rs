//! A checked pattern in compressed rows.

use std::ops::Range;

use fuselage_plan::{Format, PIECE, Sparsity};

use crate::segments::{self, runs};
use crate::{Error, Index, Indices, Result, zeroed};

/// The counts of a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// The number of rows.
    pub rows: u64,
    /// The number of columns.
    pub cols: u64,
    /// The number of stored entries.
    pub entries: u64,
    /// The most entries that one row has.
    pub longest_row: u64,
    /// Whether its indices have 64 bits.
    pub wide: bool,
}

impl Extent {
    /// What a plan needs to know of a matrix with such a pattern.
    pub fn sparsity(self, format: Format) -> Sparsity {
        Sparsity::new(self.rows, self.cols, self.entries, self.longest_row, self.wide, format)
    }
}

/// The places of a sparse matrix's entries. Each row's columns ascend, are in range, and do not repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CsrPattern {
    cols: u64,
    longest_row: u64,
    starts: Indices,
    columns: Indices,
}

impl CsrPattern {
    /// A pattern of arrays that are known to be right.
    pub(crate) fn new<I: Index>(cols: u64, starts: Vec<I>, columns: Vec<I>) -> Self {
        let longest =
            runs(starts.len() - 1, |rows| rows.map(|row| starts[row + 1].at() - starts[row].at()).max())
                .flatten()
                .max();
        let longest_row = longest.unwrap_or(0) as u64;
        Self { cols, longest_row, starts: I::wrap(starts), columns: I::wrap(columns) }
    }

    /// The pattern whose rows have the ascending columns that `row` gives.
    pub(crate) fn collect<I: Index, Row: Iterator<Item = u64>>(
        rows: u64,
        cols: u64,
        row: impl Fn(usize) -> Row + Sync,
    ) -> Result<Self> {
        check_shape::<I>(rows, cols)?;
        let starts = segments::starts::<I>(rows, "entries", |at| row(at).count() as u64)?;
        let mut columns = Self::zeroed_entries::<I>(rows, cols, starts[rows as usize].into())?;
        let write =
            |at, cells: &mut [I]| cells.iter_mut().zip(row(at)).for_each(|(to, col)| *to = I::of(col));
        segments::fill(&mut columns, rows as usize, |at| starts[at].at(), write);
        Ok(Self::new(cols, starts, columns))
    }

    pub(crate) fn check_entries(rows: u64, cols: u64, entries: u64, max_entries: u64) -> Result<()> {
        if entries <= max_entries { Ok(()) } else { Err(Error::TooManyEntries { rows, cols, entries }) }
    }

    /// An index for each entry of a new pattern.
    pub(crate) fn zeroed_entries<I: Index>(rows: u64, cols: u64, entries: u64) -> Result<Vec<I>> {
        zeroed(entries).map_err(|_| Error::TooManyEntries { rows, cols, entries })
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> u64 {
        self.starts.len() as u64 - 1
    }

    /// The number of columns.
    pub fn cols(&self) -> u64 {
        self.cols
    }

    /// The number of stored entries.
    pub fn entries(&self) -> u64 {
        self.columns.len() as u64
    }

    /// The most entries that one row has.
    pub fn longest_row(&self) -> u64 {
        self.longest_row
    }

    /// Whether its indices have 64 bits.
    pub fn is_wide(&self) -> bool {
        self.starts.is_wide()
    }

    /// The position of each row's first entry, and then the number of entries.
    #[inline]
    pub fn starts(&self) -> &Indices {
        &self.starts
    }

    /// The column of each entry.
    #[inline]
    pub fn columns(&self) -> &Indices {
        &self.columns
    }

    /// The positions of a row's entries.
    #[inline]
    pub fn row(&self, row: usize) -> Range<usize> {
        self.starts.get(row) as usize..self.starts.get(row + 1) as usize
    }

    /// The position of a row's first entry whose column is at least `col`, or the row's end.
    pub(crate) fn search(&self, row: usize, col: u64) -> usize {
        let entries = self.row(row);
        entries.start
            + match &self.columns {
                _ if col == 0 => 0,
                _ if col >= self.cols => entries.len(),
                Indices::U32(all) => all[entries].partition_point(|&found| u64::from(found) < col),
                Indices::U64(all) => all[entries].partition_point(|&found| found < col),
            }
    }

    #[inline]
    pub(crate) fn columns_of(&self, row: usize) -> impl Iterator<Item = u64> + Clone {
        self.row(row).map(|entry| self.columns.get(entry))
    }

    /// Its counts.
    pub fn extent(&self) -> Extent {
        let Self { cols, longest_row, .. } = *self;
        Extent { rows: self.rows(), cols, entries: self.entries(), longest_row, wide: self.is_wide() }
    }

    /// For each piece of each long row: the row, and the piece's number in it. Pieces are in the order of their first
    /// columns, so those that run together fetch from the same part of a dense operand, which then stays in cache.
    pub fn pieces(&self) -> Vec<u64> {
        let rows = if self.longest_row > PIECE { self.rows() } else { 0 };
        let lengths = (0..rows).map(|row| (row, self.row(row as usize).len() as u64));
        let long = lengths.filter(|&(_, length)| length > PIECE);
        let mut pieces: Vec<[u64; 2]> = long
            .flat_map(|(row, length)| (0..length.div_ceil(PIECE)).map(move |piece| [row, piece]))
            .collect();
        pieces.sort_by_cached_key(|&[row, piece]| {
            self.columns.get(self.row(row as usize).start + (piece * PIECE) as usize)
        });
        pieces.into_flattened()
    }
}

pub(crate) fn check_shape<I: Index>(rows: u64, cols: u64) -> Result<()> {
    I::check(rows, "rows").and(I::check(cols, "columns"))
}
