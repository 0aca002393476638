//! Every aggregate as init, step, merge and finish. This is the only file of the CPU back end that tells aggregates
//! apart. States are f64 whatever the precision, so that long sums lose little.

use fuselage_ir::{Agg, Storage};

use crate::kernels::{Ahead, Finish, FoldJob, Kernels, Monoid, SQUARES_SCALE, SegmentJob, compensated};
use crate::real::Real;
use crate::split::parts;

/// The most cells that are joined in the program's own precision before they go into a state.
const RUN: usize = 4096;
/// The most cells whose variance is found without vectors.
const SHORT_VARIANCE: usize = 24;

/// How an aggregate is computed.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// A sum, and what is made of it.
    Sum(Finish),
    /// A product, a minimum or a maximum.
    Fold(Monoid),
    Variance,
    /// The position of a minimum or a maximum, and whether the last of equal cells wins.
    Position(Monoid, bool),
}

/// The method for an aggregate of so many cells.
fn method(agg: Agg, count: f64) -> Method {
    match agg {
        Agg::Sum => Method::Sum(Finish::Sum),
        Agg::Mean => Method::Sum(Finish::Mean(count)),
        Agg::SumRemainder => Method::Sum(Finish::Remainder),
        Agg::Prod => Method::Fold(Monoid::Prod),
        Agg::Min => Method::Fold(Monoid::Min),
        Agg::Max => Method::Fold(Monoid::Max),
        Agg::Var => Method::Variance,
        Agg::IndexMin => Method::Position(Monoid::Min, false),
        Agg::IndexMax => Method::Position(Monoid::Max, false),
        Agg::LastIndexMin => Method::Position(Monoid::Min, true),
        Agg::LastIndexMax => Method::Position(Monoid::Max, true),
    }
}

impl Method {
    /// The fold that runs over cells of type `T`. All sums are compensated but a plain `sum` in f32.
    fn monoid<T: Real>(self) -> Monoid {
        match self {
            Self::Sum(Finish::Sum) if T::STORAGE == Storage::F32 => Monoid::Sum,
            Self::Sum(_) => Monoid::CompensatedSum,
            Self::Fold(monoid) | Self::Position(monoid, _) => monoid,
            Self::Variance => Monoid::Sum,
        }
    }

    fn finish(self) -> Finish {
        if let Self::Sum(finish) = self { finish } else { Finish::Sum }
    }
}

/// Whether an aggregate's job may have `factors`.
pub(crate) fn takes_factors(agg: Agg) -> bool {
    matches!(method(agg, 0.0), Method::Sum(_))
}

/// The numbers for each column that an aggregate down columns keeps in its register.
pub(crate) fn column_planes(agg: Agg) -> usize {
    match method(agg, 0.0) {
        Method::Sum(_) => 2,
        Method::Variance => 4,
        Method::Fold(_) | Method::Position(..) => 1,
    }
}

/// The rows after which that register must be moved into the states, because its error grows with each row.
pub(crate) fn max_running_rows<T: Real>(agg: Agg) -> usize {
    match method(agg, 0.0) {
        Method::Variance => 256,
        method if method.monoid::<T>() == Monoid::CompensatedSum => T::SUM_SCALE as usize / 4,
        Method::Sum(_) | Method::Fold(_) | Method::Position(..) => usize::MAX,
    }
}

/// The state of an aggregate over some cells that follow one another. Its four numbers are:
///
/// | Method | Numbers |
/// |---|---|
/// | sum | a compensated pair |
/// | fold | the fold |
/// | position | the extreme, and its position from 1 |
/// | variance | a centre near the cells, the mean less that, the squared distances from the mean, and those scaled down |
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Partial {
    count: f64,
    numbers: [f64; 4],
}

/// The position, from 1, of the cell that an index aggregate picks, given the cells' fold.
fn position<T: Real>(cells: &[T], fold: f64, last_wins: bool) -> f64 {
    const CHUNK: usize = 16;
    let is_fold = |cell: &T| *cell == T::of(fold);
    let found = match (fold.is_nan(), last_wins) {
        (true, _) => cells.iter().position(|cell| cell.wide().is_nan()),
        (false, false) => {
            // A test of a whole chunk has no early exit, so it is vectorised.
            let misses = |chunk: &&[T; CHUNK]| !chunk.iter().fold(false, |any, cell| any | is_fold(cell));
            let skipped = CHUNK * cells.as_chunks().0.iter().take_while(misses).count();
            cells[skipped..].iter().position(is_fold).map(|index| skipped + index)
        }
        (false, true) => cells.iter().rposition(is_fold),
    };
    found.map_or(f64::NAN, |index| (index + 1) as f64)
}

impl Partial {
    /// The state over no cells.
    pub const EMPTY: Self = Self { count: 0.0, numbers: [0.0; 4] };

    /// The state of a sum over `count` cells that add up to `sum`.
    pub fn summed(sum: f64, count: usize) -> Self {
        let [high, low] = compensated::of(sum);
        Self { count: count as f64, numbers: [high, low, 0.0, 0.0] }
    }

    /// The state over `count` cells from the numbers that a kernel left, which `number` reads.
    #[inline]
    pub fn from_kernel<T: Real>(agg: Agg, count: usize, number: impl Fn(usize) -> T) -> Self {
        let (method, number) = (method(agg, 0.0), |index| number(index).wide());
        let numbers = match method {
            Method::Sum(_) if method.monoid::<T>() == Monoid::Sum => return Self::summed(number(0), count),
            Method::Sum(_) => [number(0) * (T::SUM_SCALE / f64::SUM_SCALE), number(1), 0.0, 0.0],
            Method::Fold(_) | Method::Position(..) => [number(0), 0.0, 0.0, 0.0],
            Method::Variance => [0, 1, 2, 3].map(number),
        };
        Self { count: count as f64, numbers }
    }

    /// The state of a variance, without vectors: for a few cells, or if a kernel's squares overflow.
    fn scalar_variance<T: Real>(cells: &[T]) -> Self {
        let (count, centre) = (cells.len() as f64, cells[0].wide());
        let distances = cells.iter().map(|cell| cell.wide() - centre);
        let mean = distances.clone().sum::<f64>() / count;
        let (squares, scaled) = distances
            .map(|distance| distance - mean)
            .fold((0.0, 0.0), |sums, gap| (sums.0 + gap * gap, sums.1 + gap / SQUARES_SCALE * gap));
        Self { count, numbers: [centre, mean, squares, scaled] }
    }

    fn variance<T: Real>(cells: &[T], ahead: Ahead, kernels: &Kernels<T>) -> Self {
        // The mean is found from the first cell, so that equal cells give exactly 0 however large they are.
        let count = cells.len() as f64;
        let [sum, _] = kernels.deviations(cells, cells[0], Ahead::NONE);
        let centre = cells[0] + sum / T::of(count);
        let [sum, squares] = kernels.deviations(cells, centre, ahead).map(T::wide);
        if squares == f64::INFINITY {
            return Self::scalar_variance(cells);
        }
        let mean = sum / count;
        let squares = if squares.is_nan() { squares } else { (squares - sum * mean).max(0.0) };
        Self { count, numbers: [centre.wide(), mean, squares, squares / SQUARES_SCALE] }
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
        let cells = unsafe { std::slice::from_raw_parts(run.cells.start, run.cols) };
        let method = method(agg, 0.0);
        if method == Method::Variance {
            return Self::variance(cells, run.ahead, kernels);
        }
        let mut fold = [T::of(0.0); 2];
        let job = FoldJob { out: fold.as_mut_ptr(), finish: Finish::Pair, ..*run };
        // SAFETY: the job reads the run, and writes at most two cells.
        unsafe { kernels.fold_rows(method.monoid::<T>(), &job) };
        let mut state = Self::from_kernel(agg, cells.len(), |index| fold[index]);
        if let Method::Position(_, last_wins) = method {
            state.numbers[1] = position(cells, state.numbers[0], last_wins);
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
        let (count, ours, theirs) = (self.count + next.count, &mut self.numbers, next.numbers);
        let method = method(agg, count);
        match method {
            Method::Sum(_) => {
                [ours[0], ours[1]] = compensated::merge([ours[0], ours[1]], [theirs[0], theirs[1]])
            }
            Method::Variance => {
                let distance = (theirs[0] - ours[0]) + (theirs[1] - ours[1]);
                let shift = distance * (next.count / count);
                ours[1] += shift;
                ours[2] += theirs[2] + distance * shift * self.count;
                ours[3] += theirs[3] + distance / SQUARES_SCALE * shift * self.count;
            }
            Method::Fold(Monoid::Prod) => ours[0] *= theirs[0],
            Method::Fold(extreme) | Method::Position(extreme, _) => {
                let better = if extreme == Monoid::Min { theirs[0] < ours[0] } else { theirs[0] > ours[0] };
                let ties = matches!(method, Method::Position(_, true)) && theirs[0] == ours[0];
                if better || ties || (theirs[0].is_nan() && !ours[0].is_nan()) {
                    [ours[0], ours[1]] = [theirs[0], self.count + theirs[1]];
                }
            }
        }
        self.count = count;
    }

    /// How many numbers a state uses, and whether merging or finishing it needs its count.
    fn packing(agg: Agg) -> (usize, bool) {
        match method(agg, 0.0) {
            Method::Sum(finish) => (2, matches!(finish, Finish::Mean(_))),
            Method::Fold(_) => (1, false),
            Method::Position(..) => (2, true),
            Method::Variance => (4, true),
        }
    }

    /// The number of f64 that hold all that merging and finishing need of a state.
    pub fn words(agg: Agg) -> usize {
        let (numbers, counted) = Self::packing(agg);
        numbers + usize::from(counted)
    }

    /// Writes each state as its [`Self::words`].
    pub fn pack(agg: Agg, states: &[Self], words: &mut [f64]) {
        let empty = Self::of_nothing(agg);
        for (words, state) in words.chunks_exact_mut(Self::words(agg)).zip(states) {
            let (numbers, count) = words.split_at_mut(Self::packing(agg).0);
            let state = if state.count == 0.0 { &empty } else { state };
            numbers.iter_mut().zip(state.numbers).for_each(|(word, number)| *word = number);
            count.fill(state.count);
        }
    }

    /// Merges into each state the one that [`Self::pack`] wrote at its position.
    pub fn merge_packed(agg: Agg, states: &mut [Self], words: &[f64]) {
        for (state, words) in states.iter_mut().zip(words.chunks_exact(Self::words(agg))) {
            let (numbers, count) = words.split_at(Self::packing(agg).0);
            let numbers = std::array::from_fn(|index| numbers.get(index).copied().unwrap_or(0.0));
            state.merge(agg, &Self { count: count.first().copied().unwrap_or(1.0), numbers });
        }
    }

    /// An empty state that changes nothing in a merge even if its count is lost.
    fn of_nothing(agg: Agg) -> Self {
        Self { count: 0.0, numbers: [method(agg, 0.0).monoid::<f64>().identity(), 0.0, 0.0, 0.0] }
    }

    pub fn finish(&self, agg: Agg) -> f64 {
        self.finish_over(agg, self.count)
    }

    /// The result, where a mean is over `cells` cells, of which those that the state has not seen are 0.
    pub fn finish_over(&self, agg: Agg, cells: f64) -> f64 {
        let [first, second, squares, scaled] = self.numbers;
        match method(agg, cells) {
            Method::Sum(finish) => compensated::finish([first, second], finish),
            Method::Fold(monoid) if self.count == 0.0 => monoid.identity(),
            Method::Fold(_) => first,
            Method::Position(..) if self.count > 0.0 => second,
            Method::Variance if self.count >= 2.0 && squares.is_finite() => squares / (self.count - 1.0),
            Method::Variance if self.count >= 2.0 => scaled / (self.count - 1.0) * SQUARES_SCALE,
            Method::Position(..) | Method::Variance => f64::NAN,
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
    let method = method(agg, cols as f64);
    let folds = method != Method::Variance && cols <= RUN;
    // SAFETY: the caller's promise.
    let (out, row) = unsafe {
        if folds {
            kernels.fold_rows(method.monoid::<T>(), &FoldJob { finish: method.finish(), ..*job });
        }
        (std::slice::from_raw_parts_mut(out, rows), |row| std::slice::from_raw_parts(cells.row(row), cols))
    };
    let results = out.iter_mut().enumerate();
    if method == Method::Variance && cols <= SHORT_VARIANCE {
        results.for_each(|(index, result)| *result = T::of(Partial::scalar_variance(row(index)).finish(agg)));
    } else if !folds {
        for (index, result) in results {
            let mut state = Partial::EMPTY;
            // SAFETY: the caller's promise.
            unsafe { state.step(agg, &job.row(index), kernels) };
            *result = T::of(state.finish(agg));
        }
    } else if let Method::Position(_, last_wins) = method {
        results.for_each(|(index, fold)| *fold = T::of(position(row(index), fold.wide(), last_wins)));
    }
}

/// Takes a block into the running aggregates of its columns, which have seen so many rows.
///
/// # Safety
///
/// The job must be valid for its counts, with [`column_planes`] packed rows at `out`.
pub(crate) unsafe fn reduce_columns<T: Real>(agg: Agg, job: FoldJob<T>, seen: usize, kernels: &Kernels<T>) {
    let method = method(agg, 0.0);
    // SAFETY: the caller's promise.
    unsafe {
        if method == Method::Variance {
            return kernels.welford(job, seen);
        }
        if seen == 0 {
            let register = std::slice::from_raw_parts_mut(job.out, column_planes(agg) * job.cols);
            register.fill(T::of(method.monoid::<T>().identity()));
        }
        kernels.fold_columns(method.monoid::<T>(), &job);
    }
}

/// Writes the aggregate of the stored entries of each row of a batch. A mean is over `cols` cells.
///
/// # Safety
///
/// The job must be valid for its counts.
pub(crate) unsafe fn reduce_segments<T: Real>(agg: Agg, job: SegmentJob<T>, cols: f64, kernels: &Kernels<T>) {
    let method = method(agg, cols);
    // SAFETY: the caller's promise.
    unsafe { kernels.fold_segments(method.monoid::<T>(), &SegmentJob { finish: method.finish(), ..job }) }
}
