//! Where a matrix's cells lie. All of its arithmetic is checked once, when it is made.

use fuselage_ir::{Argument, Storage};
use fuselage_plan::{Layout, Memory, Placement};
use fuselage_runtime::Region;

use crate::{Error, ErrorKind, Result};

/// The alignment with which kernels use their widest loads.
const VECTOR_BYTES: u64 = 16;
/// The largest count, and the largest size in bytes.
const MAX_COUNT: u64 = i64::MAX as u64;

/// The order of a matrix's cells in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// Row after row.
    #[default]
    RowMajor,
    /// Column after column.
    ColumnMajor,
}

/// The shape, type and place of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    pub rows: u64,
    pub cols: u64,
    pub storage: Storage,
    pub order: Order,
    /// The distance in cells between rows, or between columns if those come one after another.
    pub pitch: u64,
    pub address: u64,
}

/// A rectangle of cells.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tile {
    pub row: u64,
    pub col: u64,
    pub rows: u64,
    pub cols: u64,
}

impl Geometry {
    /// A packed, row-major matrix at address 0.
    pub fn packed(rows: u64, cols: u64, storage: Storage) -> Result<Self> {
        Self::new(rows, cols, storage, Order::RowMajor, None, 0)
    }

    pub fn new(
        rows: u64,
        cols: u64,
        storage: Storage,
        order: Order,
        pitch: Option<u64>,
        address: u64,
    ) -> Result<Self> {
        let (lines, width) = if order == Order::RowMajor { (rows, cols) } else { (cols, rows) };
        let pitch = pitch.filter(|_| lines > 1).unwrap_or(width);
        if pitch < width {
            let line = if order == Order::RowMajor { "row" } else { "column" };
            return Err(Error::argument(format!(
                "a pitch of {pitch} cells is less than a {line} of {width}"
            )));
        }
        let bytes = lines.checked_mul(pitch).and_then(|cells| cells.checked_mul(storage.bytes()));
        if rows.max(cols) > MAX_COUNT
            || bytes.is_none_or(|bytes| bytes > MAX_COUNT || address.checked_add(bytes).is_none())
        {
            let why = format!(
                "a {rows} x {cols} matrix is too large: its size overflows the limit of {MAX_COUNT} bytes"
            );
            return Err(Error::new(ErrorKind::Limit, why));
        }
        Ok(Self { rows, cols, storage, order, pitch, address }.simplified())
    }

    /// Fails unless a sparse matrix can have this shape.
    pub fn check_counts(rows: u64, cols: u64) -> Result<()> {
        if rows.max(cols) <= MAX_COUNT {
            return Ok(());
        }
        let why = format!("a {rows} x {cols} matrix is too large: the limit of a count is {MAX_COUNT}");
        Err(Error::new(ErrorKind::Limit, why))
    }

    /// The same cells, called packed and row-major wherever that is true of them.
    fn simplified(self) -> Self {
        let Region { lines, .. } = self.region();
        let contiguous_row = self.rows == 1 && (self.order == Order::RowMajor || self.pitch == 1);
        if self.rows == 0 || self.cols == 0 || lines == 1 || contiguous_row {
            Self { order: Order::RowMajor, pitch: self.cols, ..self }
        } else {
            self
        }
    }

    pub fn transposed(self) -> Self {
        let order = if self.order == Order::RowMajor { Order::ColumnMajor } else { Order::RowMajor };
        Self { rows: self.cols, cols: self.rows, order, ..self }.simplified()
    }

    pub fn cells(&self) -> u64 {
        self.rows.saturating_mul(self.cols)
    }

    pub fn bytes(&self) -> u64 {
        self.cells() * self.storage.bytes()
    }

    pub fn argument(&self) -> Argument {
        Argument::Matrix { rows: self.rows, cols: self.cols }
    }

    pub fn memory(&self) -> Memory {
        Memory { address: self.address, pitch: self.pitch }
    }

    pub fn placement(&self) -> Placement {
        let layout = match self.order {
            Order::RowMajor if self.pitch == self.cols => Layout::Packed,
            Order::RowMajor => Layout::Pitched,
            Order::ColumnMajor => Layout::ColumnMajor,
        };
        let lines_aligned =
            layout == Layout::Packed || (self.pitch * self.storage.bytes()).is_multiple_of(VECTOR_BYTES);
        Placement {
            storage: self.storage,
            layout,
            aligned: lines_aligned && self.address.is_multiple_of(VECTOR_BYTES),
        }
    }

    pub fn region(&self) -> Region {
        self.region_of(Tile { row: 0, col: 0, rows: self.rows, cols: self.cols })
    }

    pub fn region_of(&self, tile: Tile) -> Region {
        let (line, place, lines, width) = match self.order {
            Order::RowMajor => (tile.row, tile.col, tile.rows, tile.cols),
            Order::ColumnMajor => (tile.col, tile.row, tile.cols, tile.rows),
        };
        // Only a matrix without cells can have lines whose size overflows.
        let bytes = |cells: u64| if self.cells() == 0 { 0 } else { cells * self.storage.bytes() };
        Region {
            address: self.address + bytes(line * self.pitch + place),
            width: bytes(width),
            lines,
            pitch: bytes(self.pitch),
        }
    }

    /// Whether two matrices may share a byte. Blocks that lie side by side in one array do not.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (mut low, mut high) = (self.region(), other.region());
        if low.address > high.address {
            std::mem::swap(&mut low, &mut high);
        }
        let gap = high.address - low.address;
        if low.bytes() == 0 || high.bytes() == 0 || gap >= (low.lines - 1) * low.pitch + low.width {
            return false;
        }
        let (shift, in_step) = (gap % low.pitch, high.lines == 1 || high.pitch.is_multiple_of(low.pitch));
        !(in_step && shift >= low.width && shift + high.width <= low.pitch)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn offsets(at: &Geometry) -> Vec<u64> {
        let cells =
            (0..at.rows).flat_map(|row| (0..at.cols).map(move |col| Tile { row, col, rows: 1, cols: 1 }));
        cells.map(|cell| at.region_of(cell).address).collect()
    }

    fn small_geometries() -> Vec<Geometry> {
        let make = |code: u64| {
            let order = [Order::RowMajor, Order::ColumnMajor][code as usize % 2];
            Geometry::new(
                code / 2 % 4,
                code / 8 % 4,
                Storage::F16,
                order,
                Some(code / 32 % 5),
                code / 160 * 2,
            )
            .ok()
        };
        (0..800).filter_map(make).collect()
    }

    #[test]
    fn no_shared_cell_is_missed() {
        let all: Vec<_> =
            small_geometries().into_iter().map(|at| (at, HashSet::<u64>::from_iter(offsets(&at)))).collect();
        for ((a, cells_of_a), (b, cells_of_b)) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
            assert!(a.overlaps(b) || cells_of_a.is_disjoint(cells_of_b), "{a:?} {b:?}");
        }
    }

    #[test]
    fn a_transpose_has_the_same_cells() {
        for at in small_geometries() {
            let (plain, turned) = (offsets(&at), offsets(&at.transposed()));
            for (index, offset) in (0..).zip(plain) {
                assert_eq!(offset, turned[(index % at.cols * at.rows + index / at.cols) as usize], "{at:?}");
            }
        }
    }
}
