//! Every aggregate as init, step, merge and finish. States are f64 whatever the precision, so that long sums
//! lose little.

use fuselage_ir::Agg;

use crate::kernels::{Ahead, FoldJob, Kernels, Monoid};
use crate::real::Real;
use crate::split::parts;

/// The most cells that are joined in the program's own precision before they go into a state.
const RUN: usize = 4096;
/// The most cells whose variance is found without vectors.
const SHORT_VARIANCE: usize = 24;

/// The state of an aggregate over some cells that follow one another.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Partial {
    count: f64,
    /// The fold of the cells; for a variance, their mean less `anchor`.
    value: f64,
    /// For a variance, a number near the cells, so that a large mean costs no digits. For an index aggregate,
    /// the position of `value`, from 1.
    anchor: f64,
    /// For a variance, the sum of squared distances from the mean.
    squares: f64,
}

/// The operation that an aggregate is built on.
pub(crate) fn monoid(agg: Agg) -> Monoid {
    match agg {
        Agg::Sum | Agg::Mean | Agg::Var => Monoid::Sum,
        Agg::Prod => Monoid::Prod,
        Agg::Min | Agg::IndexMin | Agg::LastIndexMin => Monoid::Min,
        Agg::Max | Agg::IndexMax | Agg::LastIndexMax => Monoid::Max,
    }
}

fn last_wins(agg: Agg) -> bool {
    matches!(agg, Agg::LastIndexMin | Agg::LastIndexMax)
}

/// The position, from 1, of the cell that an index aggregate picks, given the cells' fold.
fn position<T: Real>(agg: Agg, cells: &[T], fold: f64) -> f64 {
    let mut cells = cells.iter().map(|cell| cell.wide());
    let found = match (fold.is_nan(), last_wins(agg)) {
        (true, _) => cells.position(f64::is_nan),
        (false, false) => cells.position(|cell| cell == fold),
        (false, true) => cells.rposition(|cell| cell == fold),
    };
    found.map_or(f64::NAN, |index| (index + 1) as f64)
}

/// The variance of a few cells, which is not worth two calls of a kernel.
fn short_variance<T: Real>(cells: &[T]) -> f64 {
    let distances = cells.iter().map(|cell| cell.wide() - cells[0].wide());
    let mean = distances.clone().sum::<f64>() / cells.len() as f64;
    distances.map(|distance| (distance - mean) * (distance - mean)).sum::<f64>() / (cells.len() - 1) as f64
}

impl Partial {
    /// The state over no cells.
    pub fn init(agg: Agg) -> Self {
        Self::folded(monoid(agg).identity(), 0)
    }

    /// The state over `count` cells whose fold is `value`. Not for variances or positions.
    pub fn folded(value: f64, count: usize) -> Self {
        Self { count: count as f64, value, ..Self::default() }
    }

    /// The state of a variance over `count` cells, from the fields of the same names.
    pub fn spread([anchor, value, squares]: [f64; 3], count: usize) -> Self {
        Self { count: count as f64, value, anchor, squares }
    }

    /// Takes in further cells: the first row of a job, whose `out` is not used.
    ///
    /// # Safety
    ///
    /// The job must be valid for that row.
    #[inline]
    pub unsafe fn step<T: Real>(&mut self, agg: Agg, job: &FoldJob<T>, kernels: &Kernels<T>) {
        let mut ahead = job.ahead;
        let share = if job.cols > RUN { ahead.bytes / job.cols.div_ceil(RUN) } else { ahead.bytes };
        for run in parts(0..job.cols, RUN) {
            let run =
                FoldJob { rows: 1, cols: run.len(), ahead: ahead.take(share), ..job.from(0, run.start) };
            // SAFETY: the caller's promise.
            self.merge(agg, &unsafe { Self::over(agg, &run, kernels) });
        }
    }

    #[inline]
    unsafe fn over<T: Real>(agg: Agg, run: &FoldJob<T>, kernels: &Kernels<T>) -> Self {
        // SAFETY: the caller vouches for the run.
        let (cells, ahead) = (unsafe { std::slice::from_raw_parts(run.cells.start, run.cols) }, run.ahead);
        let count = cells.len() as f64;
        if agg == Agg::Var {
            // The mean is found from the first cell, so that equal cells give exactly 0 however large they are.
            let [sum, _] = kernels.deviations(cells, cells[0], Ahead::NONE);
            let anchor = cells[0] + sum / T::of(count);
            let [sum, squares] = kernels.deviations(cells, anchor, ahead).map(T::wide);
            let value = sum / count;
            let squares = if squares.is_finite() { (squares - sum * value).max(0.0) } else { squares };
            return Self { count, value, anchor: anchor.wide(), squares };
        }
        let mut fold = T::of(0.0);
        // SAFETY: the job reads the run, and writes one cell.
        unsafe { kernels.fold_rows(monoid(agg), &FoldJob { out: &raw mut fold, ..*run }) };
        let value = fold.wide();
        let anchor = if agg.is_index() { position(agg, cells, value) } else { 0.0 };
        Self { anchor, ..Self::folded(value, cells.len()) }
    }

    /// Takes in the state over the cells that come next.
    #[inline]
    pub fn merge(&mut self, agg: Agg, next: &Self) {
        if next.count == 0.0 {
            return;
        }
        if self.count == 0.0 {
            *self = *next;
            return;
        }
        let count = self.count + next.count;
        match monoid(agg) {
            Monoid::Sum if agg == Agg::Var => {
                let distance = (next.anchor - self.anchor) + (next.value - self.value);
                let shift = distance * (next.count / count);
                self.value += shift;
                self.squares += next.squares + distance * shift * self.count;
            }
            Monoid::Sum => self.value += next.value,
            Monoid::Prod => self.value *= next.value,
            extreme => {
                let better =
                    if extreme == Monoid::Min { next.value < self.value } else { next.value > self.value };
                let ties = last_wins(agg) && next.value == self.value;
                if better || ties || (next.value.is_nan() && !self.value.is_nan()) {
                    (self.value, self.anchor) = (next.value, self.count + next.anchor);
                }
            }
        }
        self.count = count;
    }

    /// The number of f64 that hold all that merging and finishing need of a state.
    pub fn words(agg: Agg) -> usize {
        if matches!(agg, Agg::Sum | Agg::Prod | Agg::Min | Agg::Max) { 1 } else { 4 }
    }

    /// Writes each state as its [`Self::words`].
    pub fn pack(agg: Agg, states: &[Self], words: &mut [f64]) {
        if Self::words(agg) == 1 {
            words.iter_mut().zip(states).for_each(|(word, state)| *word = state.value);
        } else {
            for (words, state) in words.as_chunks_mut().0.iter_mut().zip(states) {
                *words = [state.count, state.value, state.anchor, state.squares];
            }
        }
    }

    /// Merges into each state the one that [`Self::pack`] wrote at its position.
    pub fn merge_packed(agg: Agg, states: &mut [Self], words: &[f64]) {
        if agg == Agg::Sum {
            states.iter_mut().zip(words).for_each(|(state, word)| state.value += word);
        } else if Self::words(agg) == 1 {
            states.iter_mut().zip(words).for_each(|(state, &word)| state.merge(agg, &Self::folded(word, 1)));
        } else {
            for (state, &[count, value, anchor, squares]) in states.iter_mut().zip(words.as_chunks().0) {
                state.merge(agg, &Self { count, value, anchor, squares });
            }
        }
    }

    pub fn finish(&self, agg: Agg) -> f64 {
        match agg {
            Agg::Sum | Agg::Prod | Agg::Min | Agg::Max => self.value,
            Agg::Mean => self.value / self.count,
            Agg::Var if self.count >= 2.0 => self.squares / (self.count - 1.0),
            _ if agg.is_index() && self.count > 0.0 => self.anchor,
            _ => f64::NAN,
        }
    }
}

/// Writes the aggregate of each of the job's rows, which are whole.
///
/// # Safety
///
/// The job must be valid for its counts, with `out` apart from the cells.
pub(crate) unsafe fn reduce_rows<T: Real>(agg: Agg, job: &FoldJob<T>, kernels: &Kernels<T>) {
    let FoldJob { cells, out, rows, cols, .. } = *job;
    let folds = agg != Agg::Var && cols <= RUN;
    // SAFETY: the caller's promise.
    let (out, row) = unsafe {
        if folds {
            kernels.fold_rows(monoid(agg), job);
        }
        (std::slice::from_raw_parts_mut(out, rows), |row| std::slice::from_raw_parts(cells.row(row), cols))
    };
    let results = out.iter_mut();
    if agg == Agg::Var && cols <= SHORT_VARIANCE {
        results.enumerate().for_each(|(index, result)| *result = T::of(short_variance(row(index))));
    } else if !folds {
        for (index, result) in results.enumerate() {
            let mut state = Partial::init(agg);
            // SAFETY: the caller's promise.
            unsafe { state.step(agg, &job.row(index), kernels) };
            *result = T::of(state.finish(agg));
        }
    } else if agg.is_index() {
        results.enumerate().for_each(|(index, fold)| *fold = T::of(position(agg, row(index), fold.wide())));
    } else if agg == Agg::Mean {
        results.for_each(|sum| *sum /= T::of(cols as f64));
    }
}
