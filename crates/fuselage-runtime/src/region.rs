//! Rectangles of memory on a device, described by address.

use fuselage_ir::Precision;

/// Lines of bytes, a pitch apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// The address of the first line.
    pub address: u64,
    /// The bytes in a line.
    pub width: u64,
    /// The number of lines.
    pub lines: u64,
    /// The distance in bytes between the starts of two lines.
    pub pitch: u64,
}

impl Region {
    /// The bytes in all lines.
    pub fn bytes(&self) -> u64 {
        self.width * self.lines
    }

    /// Whether there are no gaps between the lines.
    pub fn is_packed(&self) -> bool {
        self.lines <= 1 || self.pitch == self.width
    }

    /// Lines of the same size at `address`, without gaps.
    pub fn packed_at(&self, address: u64) -> Self {
        Self { address, pitch: self.width, ..*self }
    }
}

/// A column-major matrix on the device, or a tile of one. No count is 0.
#[derive(Clone, Copy, Debug)]
pub struct Panel {
    /// The address of its first cell.
    pub address: u64,
    /// The number of its rows.
    pub rows: u64,
    /// The number of its columns.
    pub cols: u64,
    /// The distance in cells between the starts of two columns.
    pub pitch: u64,
    /// The type of its cells.
    pub precision: Precision,
}
