//! Cuts the stored entries of a block of rows into batches.
//!
//! A batch holds whole rows, or a piece of one row that is too long for a batch. The totals of such pieces are
//! joined in f64.

use std::ops::Range;

use fuselage_plan::Format;

use super::formats::{Formatted, SLOTTED_ROWS, Slots};
use super::pattern::{Csr, Indices};
use super::steps::Registers;
use super::walk::Walk;
use crate::Error;
use crate::aggregate::Partial;
use crate::kernels::Segments;
use crate::real::Real;
use crate::scratch::grow;
use crate::split::parts;
use crate::task::{Task, Window};

/// Stored entries that are computed together.
pub(super) struct Batch {
    /// The first row, counted from the block's.
    pub row: usize,
    pub segments: Segments,
    /// The entries of the first row that lie in earlier batches.
    pub skipped: usize,
    pub places: Places,
}

/// Where the entries of a batch lie in a buffer of values.
#[derive(Clone, Copy)]
pub(super) enum Places {
    From(usize),
    Listed(Indices),
}

/// The working memory of a task's walks.
#[derive(Default)]
pub(crate) struct WalkScratch {
    registers: Registers,
    /// The totals of a long row so far.
    carried: Vec<Partial>,
    bounds: Vec<u32>,
    columns: Vec<u64>,
    places: Vec<u64>,
    slots: Slots,
}

impl WalkScratch {
    /// Makes room for a walk over blocks of so many rows.
    pub fn prepare<T>(&mut self, walk: &Walk, rows: usize) -> Result<(), Error> {
        self.registers.prepare::<T>(walk)?;
        grow(&mut self.carried, walk.totals.iter().map(|total| total.width).sum())?;
        grow(&mut self.bounds, rows + 1)?;
        if walk.formatted {
            self.slots.rows = 0..0;
            grow(&mut self.slots.slots, SLOTTED_ROWS)?;
            grow(&mut self.columns, walk.batch())?;
            grow(&mut self.places, walk.batch())?;
        }
        Ok(())
    }
}

impl<T: Real> Task<'_, T> {
    /// Runs a walk over a block's rows.
    ///
    /// # Safety
    ///
    /// The frame must be valid, `scratch` prepared, and the walk's operands computed for the window.
    pub unsafe fn walk(&self, walk: &Walk, window: Window, scratch: &mut WalkScratch) {
        let (patterns, frame) = (self.call.patterns, self.call.frame);
        let (pattern, csr) = (&patterns[walk.pattern.0], Csr::new(walk.pattern, patterns, frame));
        // SAFETY: the caller's promise.
        unsafe {
            if walk.formatted && pattern.format != Format::Csr {
                let memory = &frame.patterns[walk.pattern.0].format;
                let formatted = Formatted::new(pattern.format, pattern.wide, csr, memory);
                self.walk_formatted(walk, &formatted, window, scratch);
            } else {
                self.walk_csr(walk, csr, window, scratch);
            }
        }
    }

    unsafe fn walk_csr(&self, walk: &Walk, csr: Csr, window: Window, scratch: &mut WalkScratch) {
        let WalkScratch { registers, carried, bounds, .. } = scratch;
        let (starts, longest) = (csr.starts.from(window.row), walk.batch());
        let batch = |row, bounds: &[u32], first: usize, skipped| {
            let segments = Segments::new(bounds, csr.columns.from(first), csr.entries - first);
            Batch { row, segments, skipped, places: Places::From(first) }
        };
        let mut row = 0;
        while row < window.rows {
            // SAFETY: the rows are the block's, and each batch lists entries of those rows.
            unsafe {
                let Range { start, end } = starts.span(row);
                let rows = starts.search(row + 1..window.rows + 1, start + longest + 1) - (row + 1);
                if rows == 0 {
                    for piece in parts(start..end, longest) {
                        let bounds = [0, piece.len() as u32];
                        let batch = batch(row, &bounds, piece.start, piece.start - start);
                        self.run_piece(walk, window, &batch, registers, carried);
                    }
                } else {
                    for (bound, row) in bounds[..=rows].iter_mut().zip(row..) {
                        *bound = (starts.at(row) - start) as u32;
                    }
                    self.run_batch(walk, window, &batch(row, &bounds[..=rows], start, 0), registers);
                }
                row += rows.max(1);
            }
        }
    }

    unsafe fn walk_formatted(
        &self,
        walk: &Walk,
        pattern: &Formatted,
        window: Window,
        scratch: &mut WalkScratch,
    ) {
        let WalkScratch { registers, carried, bounds, columns, places, slots } = scratch;
        let batch = |row, bounds: &[u32], columns: &[u64], places: &[u64], skipped| {
            let segments = Segments::new(bounds, Indices::of(columns), columns.len());
            Batch { row, segments, skipped, places: Places::Listed(Indices::of(places)) }
        };
        let (mut first, longest) = (0, walk.batch());
        bounds[0] = 0;
        while first < window.rows {
            // SAFETY: the rows are the block's, and each batch lists entries of those rows.
            unsafe {
                let (mut rows, mut count) = (0, 0);
                while first + rows < window.rows {
                    let row = pattern.row(window.row + first + rows, slots);
                    if count + row.length > longest {
                        break;
                    }
                    pattern.list(row, 0, &mut columns[count..count + row.length], &mut places[count..]);
                    (rows, count) = (rows + 1, count + row.length);
                    bounds[rows] = count as u32;
                }
                if rows == 0 {
                    let row = pattern.row(window.row + first, slots);
                    for piece in parts(0..row.length, longest) {
                        let (columns, bounds) = (&mut columns[..piece.len()], [0, piece.len() as u32]);
                        pattern.list(row, piece.start, columns, places);
                        let batch = batch(first, &bounds, columns, places, piece.start);
                        self.run_piece(walk, window, &batch, registers, carried);
                    }
                } else {
                    let batch = batch(first, &bounds[..=rows], &columns[..count], places, 0);
                    self.run_batch(walk, window, &batch, registers);
                }
                first += rows.max(1);
            }
        }
    }

    /// Runs a piece of a long row, and leaves the totals of all its pieces so far.
    unsafe fn run_piece(
        &self,
        walk: &Walk,
        window: Window,
        batch: &Batch,
        registers: &mut Registers,
        carried: &mut [Partial],
    ) {
        // SAFETY: the caller vouches for the batch, and each total's register has the batch's row.
        unsafe {
            self.run_batch(walk, window, batch, registers);
            let mut carried = carried.iter_mut();
            for total in &walk.totals {
                let cells =
                    std::slice::from_raw_parts_mut(self.value(total.value).row(batch.row), total.width);
                for (cell, state) in cells.iter_mut().zip(&mut carried) {
                    if batch.skipped == 0 {
                        *state = Partial::init(total.agg);
                    }
                    state.merge(total.agg, &Partial::folded(cell.wide(), batch.segments.entries));
                    *cell = T::of(state.finish(total.agg));
                }
            }
        }
    }
}
