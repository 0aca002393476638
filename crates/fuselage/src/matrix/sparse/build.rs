//! Makes sparse matrices of the caller's arrays.

use std::borrow::Cow;
use std::sync::Arc;

use fuselage_cuda::sparse::{Analyst, Array, Entered};
use fuselage_sparse::{CsrPattern, Extent, Indices};

use super::analysis::{in_parallel, measured};
use super::arrays::{self, Purpose, upload, upload_indices};
use super::machine::EngineGpu;
use super::pattern::{Arrays, Pattern};
use super::values::Values;
use crate::backend::Core;
use crate::matrix::element::with_element;
use crate::matrix::geometry::Geometry;
use crate::program::recording;
use crate::{Borrowed, Element, Engine, Error, ErrorKind, Format, Index, Matrix, Result, Storage};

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
        let fits = rows.checked_add(1) == Some(starts.len() as u64) && columns.len() == values.len();
        let check = |analyst: Analyst, [starts, columns]: [_; 2]| analyst.from_rows(cols, starts, columns);
        match fits
            .then(|| self.uploaded((rows, cols), [starts, columns], values, format, check))
            .transpose()?
        {
            Some(Some(matrix)) => Ok(matrix),
            _ => self.on_host(format, || CsrPattern::from_rows(rows, cols, starts, columns, values)),
        }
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
        let (indices, shape) = ([row_indices, column_indices], (rows, cols));
        let fits = indices.iter().all(|indices| indices.len() == values.len());
        let check = |analyst: Analyst, [down, across]: [_; 2]| analyst.from_triplets(shape, &down, &across);
        match fits.then(|| self.uploaded(shape, indices, values, format, check)).transpose()? {
            Some(Some(matrix)) => Ok(matrix),
            _ => self.on_host(format, || {
                CsrPattern::from_triplets(rows, cols, row_indices, column_indices, values)
            }),
        }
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
        self.on_host(format, || CsrPattern::from_blocks(blocks, block, starts, columns, values))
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
        self.on_host(Format::Banded, || CsrPattern::from_diagonals(rows, cols, offsets, values))
    }

    /// The same as [`csr`](Self::csr), of arrays that are in the engine's memory already. `values` is a packed column
    /// with a cell for each entry, and its stream, if it names one, is that of all three arrays.
    ///
    /// The arrays are copied on the device, so they may be freed or changed once this returns.
    ///
    /// # Safety
    /// Until this returns, `starts` must be the address of `rows + 1` indices and `columns` of one for each value, and all
    /// three arrays must be as [`borrow`](Self::borrow) requires. Their content is checked.
    pub unsafe fn csr_from_device<I: Index>(
        &self,
        (rows, cols): (u64, u64),
        starts: u64,
        columns: u64,
        values: Borrowed,
        format: Format,
    ) -> Result<Matrix> {
        let (core, given) = (&self.core, Matrix::borrow(&self.core, values, None)?);
        if given.cols() != 1 || given.pitch() != 1 {
            return Err(Error::argument(format!("the values must be a packed column, not {given:?}")));
        }
        let (entries, stream) = (given.rows(), given.allocation.stream);
        let purpose = Purpose::Rows(Extent { rows, cols, entries, longest_row: 0, wide: I::WIDE });
        let copy = |from: &Matrix| {
            let to = arrays::allocate(core, from.rows(), from.storage(), purpose)?;
            to.copy_from(from).map(|()| to)
        };
        let copy_indices = |address, count| {
            let memory = Borrowed::new(address, count, 1, arrays::storage_of::<I>());
            copy(&Matrix::borrow(core, stream.map_or(memory, |stream| memory.stream(stream)), None)?)
        };
        let (starts, columns) =
            (copy_indices(starts, rows.saturating_add(1))?, copy_indices(columns, entries)?);
        let values = copy(&given)?;
        let on_device = |gpu: &EngineGpu| {
            let [starts, columns] = [&starts, &columns].map(|indices| arrays::into_indices(indices.clone()));
            enter(core, gpu, &values, |analyst| analyst.from_rows(cols, starts, columns))
        };
        if let Some(matrix) = self.on_device::<I>([rows, cols, entries], format, on_device)? {
            return Ok(matrix);
        }
        let (starts, columns) =
            (arrays::download_indices::<I>(&starts)?, arrays::download_indices::<I>(&columns)?);
        with_element!(values.storage(), T => {
            let values = values.to_vec::<T>()?;
            self.on_host(format, || CsrPattern::from_rows(rows, cols, &starts, &columns, &values))
        })
    }

    /// [`on_device`](Self::on_device), for arrays of the host.
    fn uploaded<I: Index, T: Element>(
        &self,
        (rows, cols): (u64, u64),
        [first, second]: [&[I]; 2],
        values: &[T],
        format: Format,
        check: impl FnOnce(Analyst, [Array; 2]) -> fuselage_sparse::Result<Option<Entered>>,
    ) -> Result<Option<Matrix>> {
        let (core, entries) = (&self.core, values.len() as u64);
        let purpose = Purpose::Rows(Extent { rows, cols, entries, longest_row: 0, wide: I::WIDE });
        self.on_device::<I>([rows, cols, entries], format, |gpu| {
            let indices = [upload_indices(core, first, purpose)?, upload_indices(core, second, purpose)?];
            enter(core, gpu, &upload(core, values, purpose)?, |analyst| check(analyst, indices))
        })
    }

    /// A matrix of arrays that a GPU checks and sorts. None leaves them to the host, which also explains their faults.
    fn on_device<I: Index>(
        &self,
        counts: [u64; 3],
        format: Format,
        enter: impl FnOnce(&EngineGpu) -> Result<Option<(Arrays, Matrix)>>,
    ) -> Result<Option<Matrix>> {
        format.scheme()?;
        recording::refuse(&self.core, "a transfer")?;
        Geometry::check_counts(counts[0], counts[1])?;
        let is_countable = counts.into_iter().all(|count| I::check(count, "").is_ok());
        let Some(gpu) = EngineGpu::of(&self.core, &[]).filter(|_| is_countable) else { return Ok(None) };
        match enter(&gpu) {
            // A sort takes several times the matrix's memory, which the host may have.
            Err(error) if error.kind() == ErrorKind::OutOfMemory => Ok(None),
            outcome => outcome?.map(|(arrays, cells)| self.finish(arrays, cells, format)).transpose(),
        }
    }

    /// A matrix of arrays that `check` brings into order on the host.
    fn on_host<'a, T: Element>(
        &self,
        format: Format,
        check: impl FnOnce() -> fuselage_sparse::Result<(CsrPattern, Cow<'a, [T]>)> + Send,
    ) -> Result<Matrix> {
        let core = &self.core;
        format.scheme()?;
        recording::refuse(core, "a transfer")?;
        let (csr, values) = measured(core, || in_parallel(check))?;
        Geometry::check_counts(csr.rows(), csr.cols())?;
        let purpose = Purpose::Rows(csr.extent());
        let arrays = match EngineGpu::of(core, &[]) {
            None => Arrays::on_host(core, csr, None)?,
            Some(gpu) => {
                let upload = |indices: &Indices| match indices {
                    Indices::U32(indices) => upload_indices(core, indices, purpose),
                    Indices::U64(indices) => upload_indices(core, indices, purpose),
                };
                let entered = gpu
                    .analyst()
                    .from_rows(csr.cols(), upload(csr.starts())?, upload(csr.columns())?)
                    .map_err(|error| purpose.blame(error.into()))?;
                Arrays::Device(entered.expect("the host has put the rows in order").pattern, None)
            }
        };
        self.finish(arrays, upload(core, &values, purpose)?, format)
    }

    fn finish(&self, arrays: Arrays, cells: Matrix, format: Format) -> Result<Matrix> {
        let (core, named) = (&self.core, format.scheme()?);
        let scheme = match (named, &arrays, EngineGpu::of(core, &[])) {
            (None, Arrays::Device(pattern, _), Some(gpu)) => {
                measured(core, || Ok(gpu.analyst().choose(pattern)?))?
            }
            _ => named.unwrap_or_default(),
        };
        let mut stored = Values::new(Arc::new(Pattern::new(core, arrays)), cells, scheme);
        if named.is_none() {
            stored.transposed_scheme = scheme.chosen_transposed();
        }
        // A format that the caller asks for must fail now, if at all. The engine's choice can wait until it is used.
        if !matches!(format, Format::Auto | Format::Csr) {
            stored.converted()?;
        }
        Ok(Matrix::from_values(stored))
    }
}

/// The pattern that `check` finds on a GPU, with the caller's `values` in its order. None leaves them to the host.
fn enter(
    core: &Arc<Core>,
    gpu: &EngineGpu,
    values: &Matrix,
    check: impl FnOnce(Analyst) -> fuselage_sparse::Result<Option<Entered>>,
) -> Result<Option<(Arrays, Matrix)>> {
    // The arrays' way to the device is no part of their analysis.
    core.backend.synchronize()?;
    measured(core, || {
        let Some(Entered { pattern, runs }) = check(gpu.analyst())? else { return Ok(None) };
        let (extent, storage) = (pattern.extent(), values.storage());
        let cells = match runs {
            None => values.clone(),
            Some(runs) if matches!(storage, Storage::F64 | Storage::F32) => {
                let sums = arrays::allocate(core, extent.entries, storage, Purpose::Rows(extent))?;
                // SAFETY: the runs list the caller's values, and the new column has a cell for each entry.
                unsafe {
                    gpu.analyst().sum_repeats(
                        &runs,
                        extent.entries,
                        storage,
                        [values.address(), sums.address()],
                    )
                }?;
                sums
            }
            Some(_) => return Ok(None),
        };
        Ok(Some((Arrays::Device(pattern, None), cells)))
    })
}
