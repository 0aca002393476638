//! Every aggregate as init, step, merge and finish. States are f64 whatever the precision, so that long sums
//! lose little.

use fuselage_ir::Agg;

use crate::block::Block;
use crate::kernels::{FoldJob, Kernels, Monoid};
use crate::real::Real;

/// The most cells that are joined in the program's own precision before they go into a state.
const RUN: usize = 4096;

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

impl Partial {
    /// The state over no cells.
    pub fn init(agg: Agg) -> Self {
        Self::folded(monoid(agg).identity(), 0)
    }

    /// The state over `count` cells whose fold is `value`. Not for variances or positions.
    pub fn folded(value: f64, count: usize) -> Self {
        Self { count: count as f64, value, ..Self::default() }
    }

    /// Takes in further cells.
    pub fn step<T: Real>(&mut self, agg: Agg, cells: &[T], kernels: &Kernels<T>) {
        for run in cells.chunks(RUN) {
            self.merge(agg, &Self::over(agg, run, kernels));
        }
    }

    /// Takes one further cell into a variance. `share` is 1 over the count with it.
    #[inline]
    pub fn step_variance(&mut self, cell: f64, share: f64) {
        if self.count == 0.0 {
            self.anchor = cell;
        }
        let cell = cell - self.anchor;
        let distance = cell - self.value;
        self.count += 1.0;
        self.value += distance * share;
        self.squares += distance * (cell - self.value);
    }

    pub fn count(&self) -> f64 {
        self.count
    }

    fn over<T: Real>(agg: Agg, cells: &[T], kernels: &Kernels<T>) -> Self {
        let count = cells.len() as f64;
        if agg == Agg::Var {
            // The mean is found from the first cell, so that equal cells give exactly 0 however large they are.
            let [sum, _] = kernels.deviations(cells, cells[0]);
            let anchor = cells[0] + sum / T::of(count);
            let [sum, squares] = kernels.deviations(cells, anchor).map(T::wide);
            let value = sum / count;
            let squares = if squares.is_finite() { (squares - sum * value).max(0.0) } else { squares };
            return Self { count, value, anchor: anchor.wide(), squares };
        }
        let value = kernels.fold(monoid(agg), cells).wide();
        let mut state = Self::folded(value, cells.len());
        if agg.is_index() {
            let mut cells = cells.iter().map(|cell| cell.wide());
            let position = match (value.is_nan(), last_wins(agg)) {
                (true, _) => cells.position(f64::is_nan),
                (false, false) => cells.position(|cell| cell == value),
                (false, true) => cells.rposition(|cell| cell == value),
            };
            state.anchor = position.map_or(f64::NAN, |position| (position + 1) as f64);
        }
        state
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

/// Writes the aggregate of each of `rows` whole rows to the packed vector `out`.
///
/// # Safety
///
/// `cells` must be valid for the counts, with contiguous rows, and `out` for `rows` cells apart from them.
pub(crate) unsafe fn reduce_rows<T: Real>(
    agg: Agg,
    cells: Block<T>,
    out: *mut T,
    (rows, cols): (usize, usize),
    kernels: &Kernels<T>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if agg == Agg::Var || agg.is_index() || cols > RUN {
            for row in 0..rows {
                let mut state = Partial::init(agg);
                state.step(agg, std::slice::from_raw_parts(cells.row(row), cols), kernels);
                *out.add(row) = T::of(state.finish(agg));
            }
            return;
        }
        (kernels.folds(monoid(agg)).rows)(&FoldJob { cells, out, rows, cols });
        if agg == Agg::Mean {
            let count = T::of(cols as f64);
            std::slice::from_raw_parts_mut(out, rows).iter_mut().for_each(|sum| *sum /= count);
        }
    }
}
