//! Moves rows between a matrix and the caller, a tile at a time, converting type and order on the host.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use fuselage_runtime::{Region, host, interrupt};

use crate::backend::Core;
use crate::matrix::allocation::{Access, Uses};
use crate::matrix::copy::{convert, copy_cells};
use crate::matrix::element::with_element;
use crate::matrix::geometry::Tile;
use crate::program::recording;
use crate::{Element, Error, ErrorKind, Matrix, Order, Result};

/// Only a larger result is checked against the host's memory, since that check reads files.
const LARGE_BYTES: u64 = 16 << 20;

/// Runs a callback on the tile of the next piece of a transfer.
type WithNextTile<'a> = dyn FnMut(&mut dyn FnMut(Tile) -> Result<()>) -> fuselage_runtime::Result<()> + 'a;

impl Matrix {
    /// A new matrix that `fill` writes. On the host it writes in place, since a new matrix needs no lock.
    pub(crate) fn filled<T: Element>(
        core: &Arc<Core>,
        rows: u64,
        cols: u64,
        mut fill: impl FnMut(u64, &mut [T]) -> Result<()>,
    ) -> Result<Self> {
        let matrix = Self::allocate(core, rows, cols, T::STORAGE)?;
        let Some(all) = matrix.host_region::<T>(&(0..rows)).filter(|all| all.bytes() > 0) else {
            return matrix.write_rows_with(0..rows, fill).map(|()| matrix);
        };
        matrix.begin(&(0..rows), Access::Write)?;
        // SAFETY: a new matrix is packed, in initialised and aligned memory, and nothing else has it yet.
        let cells = unsafe { std::slice::from_raw_parts_mut(all.address as *mut T, (rows * cols) as usize) };
        for tile in matrix.tiles(0..rows) {
            interrupt::check()?;
            let first = tile.row * cols + tile.col;
            fill(first, &mut cells[first as usize..][..(tile.rows * tile.cols) as usize])?;
        }
        Ok(matrix)
    }

    /// All cells, row after row, converted to `T`. It waits for the calls that write them.
    ///
    /// Like the other ways of reading rows, it gives a sparse matrix's zeros too.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let count = self.geometry.cells();
        let too_large = || {
            let why =
                format!("out of memory: {} x {} cells do not fit on the host", self.rows(), self.cols());
            Error::new(ErrorKind::OutOfMemory, why)
        };
        let bytes = count.saturating_mul(T::STORAGE.bytes());
        if bytes > LARGE_BYTES && bytes > host::capacity() {
            return Err(too_large());
        }
        let mut cells = bytemuck::allocation::try_zeroed_vec(count as usize).map_err(|()| too_large())?;
        self.read_rows(0, &mut cells)?;
        Ok(cells)
    }

    /// The only cell of a 1 x 1 matrix.
    pub fn scalar(&self) -> Result<f64> {
        if (self.rows(), self.cols()) != (1, 1) {
            let why = format!("a {} x {} matrix is not a scalar", self.rows(), self.cols());
            return Err(Error::new(ErrorKind::Shape, why));
        }
        let mut cell = [0.0];
        self.read_rows(0, &mut cell)?;
        Ok(cell[0])
    }

    /// Fills `cells` with whole rows from `first_row` on, converted to `T`.
    pub fn read_rows<T: Element>(&self, first_row: u64, cells: &mut [T]) -> Result<()> {
        let rows = self.rows_of(first_row, cells.len())?;
        if let Some(stored) = self.host_region::<T>(&rows) {
            self.begin(&rows, Access::Read)?;
            let to = stored.packed_at(cells.as_mut_ptr() as u64);
            // SAFETY: the slice has the size of the rows, and the lock keeps writers out.
            self.allocation.locked(Access::Read, || unsafe { host::copy(stored, to) });
            return Ok(());
        }
        self.read_rows_with(rows, |first, piece| {
            copy_cells(piece, &mut cells[first as usize..][..piece.len()]);
            Ok(())
        })
    }

    /// Overwrites whole rows from `first_row` on with `cells`, converted to the matrix's storage.
    pub fn write_rows<T: Element>(&self, first_row: u64, cells: &[T]) -> Result<()> {
        let rows = self.rows_of(first_row, cells.len())?;
        if let Some(stored) = self.host_region::<T>(&rows) {
            self.begin(&rows, Access::Write)?;
            let from = stored.packed_at(cells.as_ptr() as u64);
            // SAFETY: the slice has the size of the rows, and the lock keeps all others out.
            self.allocation.locked(Access::Write, || unsafe { host::copy(from, stored) });
            return Ok(());
        }
        self.write_rows_with(rows, |first, piece| {
            copy_cells(&cells[first as usize..][..piece.len()], piece);
            Ok(())
        })
    }

    /// Hands `drain` the cells of `rows` in pieces, in row-major order, each with the number of cells before it.
    ///
    /// On a GPU a piece lies in pinned memory, and the next ones are on their way. No lock is held during `drain`.
    pub fn read_rows_with<T: Element>(
        &self,
        rows: Range<u64>,
        mut drain: impl FnMut(u64, &[T]) -> Result<()>,
    ) -> Result<()> {
        if let Some(sparse) = &self.sparse {
            return self.check_rows(&rows).and_then(|()| sparse.read_rows_with(rows, drain));
        }
        self.begin(&rows, Access::Read)?;
        let (start, mut converted) = (rows.start, Vec::new());
        let mut deliver = |tile: Tile, stored: &[u8]| {
            self.allocation.report_faults()?;
            let first = (tile.row - start) * self.cols() + tile.col;
            if self.is_stored_as::<T>() {
                return drain(first, cast_slice(stored));
            }
            converted.resize((tile.rows * tile.cols) as usize, T::zeroed());
            let turn = (self.order() == Order::ColumnMajor).then_some(tile.rows as usize);
            with_element!(self.storage(), S => convert::<S, T>(cast_slice(stored), &mut converted, turn));
            drain(first, &converted)
        };
        let core = &self.allocation.core;
        self.transfer(rows, Access::Read, |pieces, uses, next| {
            let drain = &mut |bytes: &[u8]| next(&mut |tile| deliver(tile, bytes));
            // SAFETY: the pieces are parts of this matrix, of the device's size, and its stream is live.
            unsafe { core.backend.download(pieces, uses, core.movers.is_set(), drain) }
        })
    }

    /// Overwrites `rows` with what `fill` writes into pieces, which come in row-major order, each with the number
    /// of cells before it. `fill` must write every cell. After a failure some pieces may have been written.
    ///
    /// On a GPU a piece lies in pinned memory, and the last ones are on their way. No lock is held during `fill`.
    pub fn write_rows_with<T: Element>(
        &self,
        rows: Range<u64>,
        mut fill: impl FnMut(u64, &mut [T]) -> Result<()>,
    ) -> Result<()> {
        self.begin(&rows, Access::Write)?;
        let (start, mut given) = (rows.start, Vec::new());
        let mut collect = |tile: Tile, stored: &mut [u8]| {
            let first = (tile.row - start) * self.cols() + tile.col;
            if self.is_stored_as::<T>() {
                return fill(first, cast_slice_mut(stored));
            }
            given.resize((tile.rows * tile.cols) as usize, T::zeroed());
            fill(first, &mut given)?;
            let turn = (self.order() == Order::ColumnMajor).then_some(tile.cols as usize);
            with_element!(self.storage(), S => convert::<T, S>(&given, cast_slice_mut(stored), turn));
            Ok(())
        };
        let core = &self.allocation.core;
        self.transfer(rows, Access::Write, |pieces, uses, next| {
            let fill = &mut |bytes: &mut [u8]| next(&mut |tile| collect(tile, bytes));
            // SAFETY: the pieces are parts of this matrix, of the device's size, and its stream is live.
            unsafe { core.backend.upload(pieces, uses, core.movers.is_set(), fill) }
        })
    }

    /// Hands `run` the pieces of some rows. A failure in a callback stops the device's transfer, and is the result.
    fn transfer(
        &self,
        rows: Range<u64>,
        access: Access,
        run: impl FnOnce(
            &mut dyn Iterator<Item = Region>,
            &Uses,
            &mut WithNextTile,
        ) -> fuselage_runtime::Result<()>,
    ) -> Result<()> {
        let (mut tiles, mut failure) = (self.tiles(rows), None);
        let pieces = &mut tiles.clone().map(|tile| self.geometry.region_of(tile));
        let outcome = run(pieces, &Uses::single(&self.allocation, access), &mut |callback| {
            callback(tiles.next().expect("each piece is handled once")).map_err(|error| {
                failure = Some(error);
                fuselage_runtime::Error::Interrupted
            })
        });
        outcome.map_err(|error| failure.unwrap_or_else(|| error.into()))
    }

    fn is_stored_as<T: Element>(&self) -> bool {
        self.storage() == T::STORAGE && self.order() == Order::RowMajor
    }

    /// The rows that a slice of `count` cells covers.
    fn rows_of(&self, first_row: u64, count: usize) -> Result<Range<u64>> {
        let (count, cols) = (count as u64, self.cols());
        if !count.is_multiple_of(cols) {
            return Err(Error::new(ErrorKind::Shape, format!("{count} cells are not whole rows of {cols}")));
        }
        let rows = first_row..first_row.saturating_add(count / cols.max(1));
        self.check_rows(&rows).map(|()| rows)
    }

    fn check_rows(&self, rows: &Range<u64>) -> Result<()> {
        if rows.start <= rows.end && rows.end <= self.rows() {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Shape,
            format!("rows {rows:?} are not within a matrix of {} rows", self.rows()),
        ))
    }

    /// The memory of some rows, if a slice of `T` can be copied straight to and from it.
    fn host_region<T: Element>(&self, rows: &Range<u64>) -> Option<Region> {
        let tile = Tile { row: rows.start, col: 0, rows: rows.end - rows.start, cols: self.cols() };
        (self.allocation.core.backend.is_host() && !self.is_sparse() && self.is_stored_as::<T>())
            .then(|| self.geometry.region_of(tile))
    }

    /// Checks and counts a transfer.
    fn begin(&self, rows: &Range<u64>, access: Access) -> Result<()> {
        let core = &self.allocation.core;
        self.check_dense("writing cells")?;
        recording::refuse(core, "a transfer")?;
        core.refuse_foreign_capture(self.allocation.stream)?;
        self.check_rows(rows)?;
        interrupt::check()?;
        let (count, bytes) = match access {
            Access::Read => (&core.totals.downloads, &core.totals.download_bytes),
            Access::Write => (&core.totals.uploads, &core.totals.upload_bytes),
        };
        count.add(1);
        bytes.add((rows.end - rows.start) * self.cols() * self.storage().bytes());
        Ok(())
    }

    /// Tiles that cover `rows` in row-major order, each one piece of a transfer: whole rows, or parts of one.
    fn tiles(&self, rows: Range<u64>) -> impl Iterator<Item = Tile> + Clone {
        let bytes = self.allocation.core.backend.piece_bytes();
        let (geometry, cells) = (self.geometry, bytes / self.storage().bytes());
        let width = geometry.cols.clamp(1, cells);
        let (height, end) = (cells / width, if geometry.cols == 0 { rows.start } else { rows.end });
        (rows.start..end).step_by(height as usize).flat_map(move |row| {
            (0..geometry.cols).step_by(width as usize).map(move |col| Tile {
                row,
                col,
                rows: height.min(end - row),
                cols: width.min(geometry.cols - col),
            })
        })
    }
}
