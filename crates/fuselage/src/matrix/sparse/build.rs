//! Makes sparse matrices of the caller's arrays.

use std::borrow::Cow;

use fuselage_sparse::{CsrPattern, Scheme};

use super::analysis::{in_parallel, measured};
use super::arrays::{Purpose, upload};
use super::pattern::Pattern;
use super::values::Values;
use crate::matrix::geometry::Geometry;
use crate::program::recording;
use crate::{Element, Engine, Format, Index, Matrix, Result};

impl Engine {
    /// A sparse matrix of compressed rows. Row `r` has the entries from `starts[r]` to `starts[r + 1]`.
    ///
    /// Indices count from 0, and they and the values keep their types. Columns may be in any order, duplicates are
    /// summed, and stored zeros are kept.
    pub fn csr<I: Index, T: Element>(
        &self,
        rows: u64,
        cols: u64,
        starts: &[I],
        columns: &[I],
        values: &[T],
        format: Format,
    ) -> Result<Matrix> {
        self.sparse(format, || CsrPattern::from_rows(rows, cols, starts, columns, values))
    }

    /// A sparse matrix of entries in any order, which are treated as by [`csr`](Self::csr).
    pub fn triplets<I: Index, T: Element>(
        &self,
        rows: u64,
        cols: u64,
        row_indices: &[I],
        column_indices: &[I],
        values: &[T],
        format: Format,
    ) -> Result<Matrix> {
        self.sparse(format, || CsrPattern::from_triplets(rows, cols, row_indices, column_indices, values))
    }

    /// A sparse matrix of `blocks.0` by `blocks.1` blocks, each of `block.0` rows and `block.1` columns.
    ///
    /// `starts` and `columns` count in blocks, and each block's values are row-major.
    pub fn bcsr<I: Index, T: Element>(
        &self,
        blocks: (u64, u64),
        block: (u32, u32),
        starts: &[I],
        columns: &[I],
        values: &[T],
    ) -> Result<Matrix> {
        let format = Format::Bcsr { height: block.0, width: block.1 };
        self.sparse(format, || CsrPattern::from_blocks(blocks, block, starts, columns, values))
    }

    /// A sparse matrix of diagonals, whose ascending offsets are each `col - row + rows - 1`.
    ///
    /// The value of diagonal `d` in a row is `values[d * rows + row]`. Slots outside the matrix are skipped.
    pub fn banded<I: Index, T: Element>(
        &self,
        rows: u64,
        cols: u64,
        offsets: &[I],
        values: &[T],
    ) -> Result<Matrix> {
        self.sparse(Format::Banded, || CsrPattern::from_diagonals(rows, cols, offsets, values))
    }

    fn sparse<'a, T: Element>(
        &self,
        format: Format,
        check: impl FnOnce() -> fuselage_sparse::Result<(CsrPattern, Cow<'a, [T]>)> + Send,
    ) -> Result<Matrix> {
        let (core, named) = (&self.core, format.scheme()?);
        recording::refuse(core, "a transfer")?;
        let analyse = || {
            let (csr, values) = check()?;
            let auto = || if core.backend.is_host() { Scheme::default() } else { Scheme::choose(&csr) };
            Ok((named.unwrap_or_else(auto), csr, values))
        };
        let (scheme, csr, values) = measured(core, || in_parallel(analyse))?;
        Geometry::check_counts(csr.rows(), csr.cols())?;
        let pattern = Pattern::given(core, csr)?;
        let cells = upload(core, &values, Purpose::Rows(&pattern.csr))?;
        let mut stored = Values::new(pattern, cells, scheme);
        if named.is_none() {
            stored.transposed_scheme = scheme.chosen_transposed();
        }
        // A format that the caller asks for must fail now, if at all. The engine's choice can wait until it is used.
        if !matches!(format, Format::Auto | Format::Csr) {
            stored.convert_from(&values)?;
        }
        Ok(Matrix::from_values(stored))
    }
}
