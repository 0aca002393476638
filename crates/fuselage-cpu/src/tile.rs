//! The products of a Tile operator: the one that makes a block, and the sums of those that consume it.

use std::ops::Range;

use fuselage_plan::{Frame, View};

use crate::block::{self, Block};
use crate::kernels::{Ahead, Kernels, MultiplyJob};
use crate::real::Real;
use crate::split::parts;
use crate::top::Best;

/// The bytes across one panel of a packed operand: as many as one pass of `Kernels::axpy` takes.
const PANEL_BYTES: usize = 256;
/// The rows that are transposed together. Their cache lines all stay in the first-level cache, whatever their pitch.
const TRANSPOSED_ROWS: usize = 16;

/// The panels of a tile of `cols` columns, each with its place in a packed operand of `inner` rows.
fn panels<T>(packed: *mut T, inner: usize, cols: usize) -> impl Iterator<Item = (Range<usize>, Block<T>)> {
    parts(0..cols, PANEL_BYTES / size_of::<T>()).map(move |cols| {
        let panel = Block::packed(packed.wrapping_add(cols.start * inner), cols.len());
        (cols, panel)
    })
}

/// Copies the transpose of some rows of `view` to `packed`, panel by panel, less `centre` unless that is empty.
///
/// # Safety
///
/// The view must be valid in `frame` and have those rows, and `packed` must have room for their cells.
pub(crate) unsafe fn pack<T: Real>(
    view: &View,
    frame: &Frame,
    rows: Range<usize>,
    centre: &[T],
    packed: *mut T,
) {
    let inner = frame.count(view.shape.cols) as usize;
    for (cols, panel) in panels(packed, inner, rows.len()) {
        for group in parts(0..cols.len(), TRANSPOSED_ROWS) {
            let (first, to) = (rows.start + cols.start + group.start, panel.from(0, group.start));
            // SAFETY: the caller's promise.
            unsafe { block::load((&view.transposed(), frame), (0, first), to, inner, group.len()) };
        }
        for (term, &centre) in centre.iter().enumerate().take(inner) {
            // SAFETY: the panel has just been filled, with a row for each term.
            let cells = unsafe { std::slice::from_raw_parts_mut(panel.row(term), cols.len()) };
            cells.iter_mut().for_each(|cell| *cell = T::of(cell.wide() - centre.wide()));
        }
    }
}

/// Writes `left` times an operand from [`pack`] to `out`. The counts are the rows, the terms and the columns. Each cell's
/// terms are added in order, so its bits do not depend on the block or on which operand is packed.
///
/// # Safety
///
/// All three must be valid for the counts, and `out` must overlap neither operand.
pub(crate) unsafe fn multiply<T: Real>(
    kernels: &Kernels<T>,
    (left, packed, out): (Block<T>, *mut T, Block<T>),
    [rows, inner, cols]: [usize; 3],
) {
    for (cols, right) in panels(packed, inner, cols) {
        let (out, cols) = (out.from(0, cols.start), cols.len());
        // SAFETY: the caller's promise.
        unsafe {
            kernels.axpy(&MultiplyJob {
                left,
                right,
                out,
                rows,
                inner,
                cols,
                accumulate: false,
                ahead: Ahead::NONE,
            })
        };
    }
}

/// A vector for each row that takes in one tile after another. Each row has a state of some f64.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Running {
    pub rule: Rule,
    pub target: View,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Rule {
    Sums(Sums),
    Best(Best),
}

impl Running {
    /// The numbers in a row's state.
    pub fn words(&self) -> usize {
        match self.rule {
            Rule::Sums(sums) => 1 + sums.width,
            Rule::Best(best) => best.words(),
        }
    }

    /// Empties the states of some rows.
    pub fn clear(&self, states: &mut [f64]) {
        states.fill(0.0);
        if let Rule::Sums(_) = self.rule {
            states.iter_mut().step_by(self.words()).for_each(|peak| *peak = f64::NEG_INFINITY);
        }
    }

    /// Takes a row's `cells` for the tile at the column `first` into its state: sums with their peak, or the tile's
    /// own cells with their extreme.
    pub fn add<T: Real>(&self, state: &mut [f64], extreme: f64, cells: &[T], first: usize) {
        match self.rule {
            Rule::Sums(sums) => sums.add(state, extreme, cells),
            Rule::Best(best) => best.add(state, extreme, cells, first),
        }
    }

    /// Merges another task's states into these.
    pub fn merge(&self, states: &mut [f64], others: &[f64]) {
        for (state, other) in states.chunks_mut(self.words()).zip(others.chunks(self.words())) {
            match self.rule {
                Rule::Sums(sums) => sums.add(state, other[0], &other[1..]),
                Rule::Best(best) => best.merge(state, other),
            }
        }
    }

    /// Writes the results of some rows, from `first` on.
    ///
    /// # Safety
    ///
    /// The target must be valid in `frame`, and these rows of it must be this thread's.
    pub unsafe fn finish<T: Real>(&self, frame: &Frame, states: &mut [f64], first: usize) {
        let target = Block::<T>::of(&self.target, frame);
        for (row, state) in (first..).zip(states.chunks_mut(self.words())) {
            // SAFETY: the caller's promise. Each rule gives as many cells as the target has columns.
            let write = |(col, cell): (usize, f64)| unsafe { *target.at(row, col) = T::of(cell) };
            match self.rule {
                Rule::Sums(sums) => sums.finish(state).enumerate().for_each(write),
                Rule::Best(best) => best.finish(state).enumerate().for_each(write),
            }
        }
    }
}

/// Sums of a vector over the tiles of each row.
///
/// A row's state is its peak and then its sums. If the sums are shifted, their terms have the factor
/// `exp(cell - peak)`, and the peak is the greatest cell so far.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sums {
    pub width: usize,
    pub shifted: bool,
}

impl Sums {
    /// Adds the sums over more columns, whose greatest cell is `peak`, to a row's state.
    fn add<T: Real>(self, state: &mut [f64], peak: f64, more: &[T]) {
        let (known, sums) = (state[0], &mut state[1..]);
        if !self.shifted {
            return sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more.wide());
        }
        let higher = if known > peak || known.is_nan() { known } else { peak };
        let [old, new] = [known, peak].map(|peak| if peak == higher { 1.0 } else { (peak - higher).exp() });
        sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = *sum * old + more.wide() * new);
        state[0] = higher;
    }

    /// The row of the result. A row of nothing but -Inf gives NaN, as `exp(-Inf + Inf)` does.
    fn finish(self, state: &[f64]) -> impl Iterator<Item = f64> {
        let is_masked = self.shifted && state[0] == f64::NEG_INFINITY;
        state[1..].iter().map(move |&sum| if is_masked { f64::NAN } else { sum })
    }
}
