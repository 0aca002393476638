//! The rows of a pattern in its second format, each as a list of columns and of places among the values.

use std::ops::Range;

use fuselage_plan::{Format, FormatMemory};

use super::pattern::{CsrView, Indices};

/// The least rows whose SELL slots are found at once. That takes a scan of them and of a sorting window.
pub(super) const SLOTTED_ROWS: usize = 4096;

/// The SELL slot of each of some rows.
#[derive(Default)]
pub(super) struct Slots {
    pub rows: Range<usize>,
    pub slots: Vec<usize>,
}

/// A pattern in one call, in its second format.
pub(super) struct Formatted {
    format: Format,
    rows: usize,
    cols: usize,
    starts: Indices,
    columns: Indices,
    order: Indices,
    lengths: Indices,
    diagonals: usize,
}

/// A row: where it starts in the format's `columns`, and its number of entries.
#[derive(Clone, Copy)]
pub(super) struct Row {
    number: usize,
    start: usize,
    pub length: usize,
}

impl Formatted {
    pub fn new(
        format: Format,
        wide: bool,
        CsrView { rows, cols, .. }: CsrView,
        memory: &FormatMemory,
    ) -> Self {
        let [starts, order, lengths] =
            [memory.starts, memory.order, memory.lengths].map(|address| Indices::new(address, wide));
        let columns = Indices::new(memory.columns, wide || format == Format::Banded);
        Self { format, rows, cols, starts, columns, order, lengths, diagonals: memory.diagonals as usize }
    }

    /// Finds the slots of the rows from `first` on. Rows are sorted within windows, so each lies near its number.
    unsafe fn find_slots(&self, first: usize, Slots { rows, slots }: &mut Slots) {
        *rows = first..self.rows.min(first + SLOTTED_ROWS);
        let (mut above, mut below) = ((first..self.rows).fuse(), (0..first).rev().fuse());
        let mut missing = rows.len();
        let mut look = |slot: usize| {
            // SAFETY: there is a slot for each row.
            let row = unsafe { self.order.at(slot) };
            let wanted = (*rows).contains(&row);
            if wanted {
                slots[row - first] = slot;
            }
            usize::from(wanted)
        };
        missing -= above.by_ref().take(missing).map(&mut look).sum::<usize>();
        for _ in 0..self.rows {
            if missing == 0 {
                break;
            }
            missing -= above.next().map_or(0, &mut look) + below.next().map_or(0, &mut look);
        }
    }

    /// # Safety
    ///
    /// The frame must be valid, and have this row.
    #[inline]
    pub unsafe fn row(&self, number: usize, slots: &mut Slots) -> Row {
        // SAFETY: the format's arrays cover each of its rows.
        let (start, length) = unsafe {
            match self.format {
                Format::Csr => unreachable!("CSR is walked in place"),
                Format::Sell { chunk } => {
                    if !slots.rows.contains(&number) {
                        self.find_slots(number, slots);
                    }
                    let (slot, chunk) = (slots.slots[number - slots.rows.start], chunk as usize);
                    (self.starts.at(slot / chunk) + slot % chunk, self.lengths.at(slot))
                }
                Format::Bcsr { height, width } => {
                    let (blocks, width) = (self.starts.span(number / height as usize), width as usize);
                    let end =
                        if blocks.is_empty() { 0 } else { (self.columns.at(blocks.end - 1) + 1) * width };
                    (blocks.start, blocks.len() * width - end.saturating_sub(self.cols))
                }
                Format::Banded => {
                    let first_offset = self.rows - 1 - number;
                    let start = self.columns.search(0..self.diagonals, first_offset);
                    (start, self.columns.search(start..self.diagonals, first_offset + self.cols) - start)
                }
            }
        };
        Row { number, start, length }
    }

    /// Writes the columns of a row's entries from `first` on, and their places among the values.
    ///
    /// # Safety
    ///
    /// The frame must be valid, and the row must have that many entries.
    #[inline]
    pub unsafe fn list(&self, row: Row, first: usize, columns: &mut [u64], places: &mut [u64]) {
        let mut write = |entry: &mut dyn FnMut(usize) -> (usize, usize)| {
            for ((column, place), k) in columns.iter_mut().zip(&mut *places).zip(first..) {
                let found = entry(k);
                (*column, *place) = (found.0 as u64, found.1 as u64);
            }
        };
        // SAFETY: the caller's promise.
        unsafe {
            match self.format {
                Format::Csr => unreachable!("CSR is walked in place"),
                Format::Sell { chunk } => write(&mut |k| {
                    let place = row.start + k * chunk as usize;
                    (self.columns.at(place), place)
                }),
                Format::Bcsr { height, width } => {
                    let (height, width) = (height as usize, width as usize);
                    let (mut block, mut across) = (row.start + first / width, first % width);
                    let down = row.number % height;
                    write(&mut |_| {
                        let found = (
                            self.columns.at(block) * width + across,
                            (block * height + down) * width + across,
                        );
                        (block, across) =
                            if across + 1 == width { (block + 1, 0) } else { (block, across + 1) };
                        found
                    });
                }
                Format::Banded => write(&mut |k| {
                    let diagonal = row.start + k;
                    (
                        self.columns.at(diagonal) + row.number + 1 - self.rows,
                        diagonal * self.rows + row.number,
                    )
                }),
            }
        }
    }
}
