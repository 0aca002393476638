//! Sparse values that are read by place: the zeros have to be found, by searches in the rows.

use std::ops::Range;

use fuselage_plan::{Frame, Pattern, SparseView};

use super::pattern::CsrView;
use crate::block::{Block, Cells};
use crate::real::Real;

/// A [`SparseView`] in one call.
#[derive(Clone, Copy)]
pub(crate) struct Sparse {
    view: SparseView,
    pattern: CsrView,
    values: Cells,
}

/// The part of `0..limit` that the view's `places` show, along a count with this scale and origin.
#[inline]
fn shown(places: &Range<usize>, scale: u64, origin: i64, limit: usize) -> Range<usize> {
    let (start, end) = if scale == 0 { (0, 1) } else { (places.start, places.end) };
    let stored = |place: usize| place.saturating_add_signed(origin as isize).min(limit);
    stored(start)..stored(end)
}

/// Those of the view's `places` that show a stored row or column, counted from the first of them.
#[inline]
fn showing(places: &Range<usize>, scale: u64, origin: i64, stored: usize) -> Range<usize> {
    if scale == 0 {
        return 0..places.len();
    }
    let place = stored.wrapping_sub(origin as usize) - places.start;
    place..place + 1
}

impl Sparse {
    pub fn new(view: SparseView, patterns: &[Pattern], frame: &Frame) -> Self {
        let pattern = CsrView::new(view.pattern, patterns, frame);
        Self { view, pattern, values: Cells::of_buffer(view.values, frame) }
    }

    /// Calls `visit` with the row, column and value of each stored entry in a rectangle, counted from its corner.
    ///
    /// # Safety
    ///
    /// The frame must be valid.
    #[inline]
    pub unsafe fn each<T: Real>(
        &self,
        rows: Range<usize>,
        cols: Range<usize>,
        mut visit: impl FnMut(usize, usize, T),
    ) {
        let Self { view: SparseView { transposed, scale, origin, .. }, pattern, values } = *self;
        let (down, across) = if transposed { (cols, rows) } else { (rows, cols) };
        let wanted = shown(&across, scale.1, origin.1, pattern.cols);
        for row in shown(&down, scale.0, origin.0, pattern.rows) {
            // SAFETY: the row is one of the pattern's, and each position one of the row's.
            unsafe {
                let Range { mut start, end } = pattern.starts.span(row);
                if wanted.start > 0 {
                    start = pattern.columns.search(start..end, wanted.start);
                }
                for entry in (start..end).take_while(|&entry| pattern.columns.at(entry) < wanted.end) {
                    let value = values.get(entry);
                    for i in showing(&down, scale.0, origin.0, row) {
                        for j in showing(&across, scale.1, origin.1, pattern.columns.at(entry)) {
                            if transposed { visit(j, i, value) } else { visit(i, j, value) }
                        }
                    }
                }
            }
        }
    }

    /// Writes a rectangle, with its zeros, to the packed `out`.
    ///
    /// # Safety
    ///
    /// The frame must be valid, and `out` must have room for the rectangle.
    pub unsafe fn load<T: Real>(&self, rows: Range<usize>, cols: Range<usize>, out: Block<T>) {
        // SAFETY: the caller's promise.
        unsafe {
            std::slice::from_raw_parts_mut(out.start, rows.len() * cols.len()).fill(T::of(0.0));
            self.each(rows, cols, |row, col, value| *out.at(row, col) = value);
        }
    }

    /// One cell.
    ///
    /// # Safety
    ///
    /// The frame must be valid.
    #[inline]
    pub unsafe fn cell<T: Real>(&self, row: usize, col: usize) -> T {
        let mut cell = T::of(0.0);
        // SAFETY: the caller's promise.
        unsafe { self.each(row..row + 1, col..col + 1, |_, _, value| cell = value) };
        cell
    }
}
