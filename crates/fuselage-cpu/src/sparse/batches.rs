//! Cuts the stored entries of a block of rows into batches.
//!
//! A batch holds whole rows, or a piece of one row that is too long for a batch. The totals of such pieces are
//! joined in f64.

use std::ops::Range;

use fuselage_plan::{Format, PIECE};

use super::formats::{Formatted, SLOTTED_ROWS, Slots};
use super::pattern::{CsrView, Indices};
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
    pub places: Addresses,
}

/// Where the entries of a batch lie in a buffer of values.
#[derive(Clone, Copy)]
pub(super) enum Addresses {
    /// One after another, in CSR order.
    From(usize),
    /// In the second format.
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
    /// Runs the walk at this position over a block's rows.
    ///
    /// # Safety
    ///
    /// The frame must be valid, and the walk's operands computed for the window.
    #[inline(never)]
    pub unsafe fn run_walk(&mut self, position: usize, window: &Window) {
        let (walk, mut scratch) =
            (&self.call.program.walks[position], self.scratch.walk.take().unwrap_or_default());
        let (patterns, frame) = (self.call.patterns, self.call.frame);
        let (pattern, csr) = (&patterns[walk.pattern.0], CsrView::new(walk.pattern, patterns, frame));
        // SAFETY: the caller's promise.
        unsafe {
            if walk.formatted && pattern.format != Format::Csr {
                let memory = &frame.patterns[walk.pattern.0].format;
                let formatted = Formatted::new(pattern.format, pattern.wide, csr, memory);
                self.walk_formatted(walk, &formatted, csr, window, &mut scratch);
            } else {
                self.walk_csr(walk, csr, 0..window.rows, window, &mut scratch);
            }
        }
        self.scratch.walk = Some(scratch);
    }

    /// Walks some of a block's rows.
    unsafe fn walk_csr(
        &self,
        walk: &Walk,
        csr: CsrView,
        rows: Range<usize>,
        window: &Window,
        scratch: &mut WalkScratch,
    ) {
        let WalkScratch { registers, carried, bounds, .. } = scratch;
        let (starts, longest) = (csr.starts.from(window.row), walk.batch());
        let batch = |row, bounds: &[u32], first: usize, skipped| {
            let segments = Segments::new(bounds, csr.columns.from(first), csr.entries - first);
            Batch { row, segments, skipped, places: Addresses::From(first) }
        };
        let mut first = rows.start;
        while first < rows.end {
            // SAFETY: the rows are the block's, and each batch lists entries of those rows.
            unsafe {
                let Range { start, end } = starts.span(first);
                let taken = starts.from(first).offsets(longest, &mut bounds[..=rows.end - first]) - 1;
                if taken == 0 {
                    for piece in parts(start..end, longest) {
                        let bounds = [0, piece.len() as u32];
                        let batch = batch(first, &bounds, piece.start, piece.start - start);
                        self.run_batch(walk, window, &batch, registers, Some(carried));
                    }
                } else {
                    self.run_batch(walk, window, &batch(first, &bounds[..=taken], start, 0), registers, None);
                }
                first += taken.max(1);
            }
        }
    }

    unsafe fn walk_formatted(
        &self,
        walk: &Walk,
        pattern: &Formatted,
        csr: CsrView,
        window: &Window,
        scratch: &mut WalkScratch,
    ) {
        let batch = |row, bounds: &[u32], columns: &[u64], places: &[u64], skipped| {
            let segments = Segments::new(bounds, Indices::of(columns), columns.len());
            Batch { row, segments, skipped, places: Addresses::Listed(Indices::of(places)) }
        };
        let (mut first, longest) = (0, walk.batch());
        while first < window.rows {
            let WalkScratch { registers, carried, bounds, columns, places, slots } = scratch;
            // SAFETY: the rows are the block's, and each batch lists entries of those rows.
            unsafe {
                // SELL leaves long rows out.
                let is_left_to_csr = |row| {
                    walk.csr_values.is_some() && csr.starts.span(window.row + row).len() > PIECE as usize
                };
                let (mut taken, mut count) = (0, 0);
                bounds[0] = 0;
                while first + taken < window.rows && !is_left_to_csr(first + taken) {
                    let row = pattern.row(window.row + first + taken, slots);
                    if count + row.length > longest {
                        break;
                    }
                    pattern.list(row, 0, &mut columns[count..count + row.length], &mut places[count..]);
                    (taken, count) = (taken + 1, count + row.length);
                    bounds[taken] = count as u32;
                }
                if taken > 0 {
                    let batch = batch(first, &bounds[..=taken], &columns[..count], places, 0);
                    self.run_batch(walk, window, &batch, registers, None);
                } else if is_left_to_csr(first) {
                    self.walk_csr(walk, csr, first..first + 1, window, scratch);
                } else {
                    let row = pattern.row(window.row + first, slots);
                    for piece in parts(0..row.length, longest) {
                        let (columns, bounds) = (&mut columns[..piece.len()], [0, piece.len() as u32]);
                        pattern.list(row, piece.start, columns, places);
                        let batch = batch(first, &bounds, columns, places, piece.start);
                        self.run_batch(walk, window, &batch, registers, Some(carried));
                    }
                }
                first += taken.max(1);
            }
        }
    }
}
