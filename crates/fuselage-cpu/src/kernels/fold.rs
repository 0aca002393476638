//! Sums, products, minima and maxima along the rows or down the columns of a block.
//!
//! The order of the operations follows from the counts alone, never from an address.

use std::marker::PhantomData;

use super::ahead::Cursor;
use super::compensated::{self, Finish};
use super::math::{abs, greatest, least};
use super::{Ahead, Entry, Kernels};
use crate::block::Block;
use crate::real::Real;
use crate::simd::{Kernel, Vector};

/// Rows of up to this many vectors are folded four at a time.
const SHORT_ROW: usize = 16;

/// An associative operation with an identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Monoid {
    Sum,
    CompensatedSum,
    Prod,
    Min,
    Max,
}

impl Monoid {
    #[inline(always)]
    pub fn identity(self) -> f64 {
        match self {
            Self::Sum | Self::CompensatedSum => 0.0,
            Self::Prod => 1.0,
            Self::Min => f64::INFINITY,
            Self::Max => f64::NEG_INFINITY,
        }
    }
}

/// A fold of `rows` x `cols` cells, with a column stride of 1, into the packed vector `out`.
pub(crate) struct FoldJob<T> {
    pub cells: Block<T>,
    /// For a sum, the start of factors for the cells, which lie as the cells do.
    pub factors: Option<*const T>,
    /// For a maximum, whether it is that of the cells' absolute values.
    pub absolute: bool,
    pub out: *mut T,
    pub rows: usize,
    pub cols: usize,
    pub ahead: Ahead,
    /// What is made of the compensated sum of each row.
    pub finish: Finish,
}

impl<T> FoldJob<T> {
    /// The job that starts at this cell. The counts stay as they are.
    #[inline(always)]
    pub fn from(&self, row: usize, col: usize) -> Self {
        let factors = self.factors.map(|start| start.wrapping_add(row * self.cells.row_stride + col));
        Self { cells: Block { start: self.cells.row(row).wrapping_add(col), ..self.cells }, factors, ..*self }
    }

    /// One row, with its share of the fetching.
    #[inline]
    pub fn row(&self, row: usize) -> Self {
        let bytes = self.ahead.bytes / self.rows;
        let ahead = Ahead { start: self.ahead.start.wrapping_add(row * bytes), bytes, ..self.ahead };
        Self { rows: 1, ahead, ..self.from(row, 0) }
    }
}

/// The kernels of one monoid.
pub(super) struct Folds<T> {
    rows: Entry<FoldJob<T>>,
    columns: Entry<FoldJob<T>>,
}

/// The folds by `Monoid`, then the two sums of products, and the largest magnitude.
pub(super) fn entries<V: Vector>() -> [Folds<V::Cell>; 8] {
    fn of<V: Vector, F: Fold, const DOT: bool>() -> Folds<V::Cell> {
        Folds { rows: V::enter::<Rows<F, DOT>>, columns: V::enter::<Columns<F, DOT>> }
    }
    [
        of::<V, Sum, false>(),
        of::<V, CompensatedSum, false>(),
        of::<V, Prod, false>(),
        of::<V, Min, false>(),
        of::<V, Max, false>(),
        of::<V, Sum, true>(),
        of::<V, CompensatedSum, true>(),
        of::<V, MaxAbs, false>(),
    ]
}

/// What a fold joins: the job's cells, times their factors if `DOT`.
#[derive(Clone, Copy)]
struct Terms<T, const DOT: bool> {
    cells: *const T,
    factors: *const T,
}

impl<T: Real, const DOT: bool> Terms<T, DOT> {
    #[inline(always)]
    fn of(job: &FoldJob<T>, row: usize) -> Self {
        let factors = job.factors.unwrap_or(job.cells.start);
        Self { cells: job.cells.row(row), factors: factors.wrapping_add(row * job.cells.row_stride) }
    }

    #[inline(always)]
    unsafe fn load<V: Vector<Cell = T>>(self, col: usize) -> V {
        // SAFETY: the caller vouches for a vector at `col`.
        unsafe {
            let cells = V::load(self.cells.add(col));
            if DOT { cells * V::load(self.factors.add(col)) } else { cells }
        }
    }

    #[inline(always)]
    unsafe fn load_where<V: Vector<Cell = T>>(self, mask: V::Mask, col: usize) -> V {
        // SAFETY: the caller vouches for the masked lanes at `col`.
        unsafe {
            let cells = V::load_where(mask, self.cells.add(col));
            if DOT { cells * V::load_where(mask, self.factors.add(col)) } else { cells }
        }
    }
}

/// A running fold in each lane. Where a fold does not use the second vector, it is optimised away.
pub(super) type State<V> = [V; 2];

pub(super) trait Fold {
    const MONOID: Monoid;
    fn step<V: Vector>(state: State<V>, cells: V) -> State<V>;
    fn merge<V: Vector>(a: State<V>, b: State<V>) -> State<V>;

    #[inline(always)]
    fn empty<V: Vector>() -> State<V> {
        [V::of(Self::MONOID.identity()), V::of(0.0)]
    }

    /// The result in each lane, unless it is a compensated sum.
    #[inline(always)]
    fn value<V: Vector>(state: State<V>) -> V {
        state[0]
    }

    /// Merges neighbouring lanes: those of `a` fill the lower half of the result, and those of `b` the upper.
    #[inline(always)]
    fn halve<V: Vector>(a: State<V>, b: State<V>) -> State<V> {
        let (first, second) = (a[0].unzip(b[0]), a[1].unzip(b[1]));
        Self::merge([first.0, second.0], [first.1, second.1])
    }

    /// Halves a state until so many lanes hold all of it.
    #[inline(always)]
    fn narrow<V: Vector>(mut all: State<V>, wanted: usize) -> State<V> {
        let mut lanes = V::LANES;
        while lanes > wanted {
            all = Self::halve(all, all);
            lanes /= 2;
        }
        all
    }

    /// The merge of all lanes of each of four states, in the first four lanes.
    #[inline(always)]
    fn merge_four<V: Vector>([a, b, c, d]: [State<V>; 4]) -> State<V> {
        Self::narrow(Self::halve(Self::halve(a, b), Self::halve(c, d)), 4)
    }

    /// Writes the results in the first `count` lanes.
    ///
    /// # Safety
    ///
    /// `out` must have room for them, or for a pair if that is asked for.
    #[inline(always)]
    unsafe fn write<V: Vector>(state: State<V>, finish: Finish, out: *mut V::Cell, count: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match (Self::MONOID == Monoid::CompensatedSum, finish) {
                (false, _) => Self::value(state).store_where(V::first(count), out),
                (true, Finish::Pair) => *out.cast() = [state[0].lane(0), state[1].lane(0)],
                (true, _) => compensated::finish(state, finish).store_where(V::first(count), out),
            }
        }
    }
}

macro_rules! folds {
    ($($name:ident $join:path),+) => {$(
        pub(super) struct $name;
        impl Fold for $name {
            const MONOID: Monoid = Monoid::$name;
            #[inline(always)]
            fn step<V: Vector>(state: State<V>, cells: V) -> State<V> {
                [$join(state[0], cells), state[1]]
            }
            #[inline(always)]
            fn merge<V: Vector>(a: State<V>, b: State<V>) -> State<V> {
                Self::step(a, b[0])
            }
        }
    )+};
}

folds!(Sum V::add, Prod V::mul, Min least, Max greatest);

impl Sum {
    /// The sum of the lanes of each of four vectors, in the first four lanes.
    #[inline(always)]
    pub fn four<V: Vector>([a, b, c, d]: [V; 4]) -> V {
        Self::merge_four([[a; 2], [b; 2], [c; 2], [d; 2]])[0]
    }

    /// The sum of a vector's lanes.
    #[inline(always)]
    pub fn one<V: Vector>(all: V) -> V::Cell {
        Self::narrow([all; 2], 1)[0].lane(0)
    }
}

/// The largest absolute value. Beside it runs the sum of those values, which is NaN only if one of them is. That keeps
/// the test for NaN out of the loop.
struct MaxAbs;

impl Fold for MaxAbs {
    const MONOID: Monoid = Monoid::Max;

    #[inline(always)]
    fn empty<V: Vector>() -> State<V> {
        [V::of(0.0); 2]
    }
    #[inline(always)]
    fn step<V: Vector>(state: State<V>, cells: V) -> State<V> {
        Self::merge(state, [abs(cells); 2])
    }
    #[inline(always)]
    fn merge<V: Vector>(a: State<V>, b: State<V>) -> State<V> {
        [a[0].greater(b[0]), a[1] + b[1]]
    }
    #[inline(always)]
    fn value<V: Vector>([largest, sum]: State<V>) -> V {
        V::select(sum.ne(sum), sum, largest)
    }
}

pub(super) struct CompensatedSum;

impl Fold for CompensatedSum {
    const MONOID: Monoid = Monoid::CompensatedSum;

    #[inline(always)]
    fn step<V: Vector>(state: State<V>, cells: V) -> State<V> {
        compensated::step(state, cells)
    }
    #[inline(always)]
    fn merge<V: Vector>(a: State<V>, b: State<V>) -> State<V> {
        compensated::merge(a, b)
    }
}

struct Rows<F, const DOT: bool>(PhantomData<F>);

impl<T: Real, F: Fold, const DOT: bool> Kernel<T> for Rows<F, DOT> {
    type Job = FoldJob<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Cell = T>>(job: &FoldJob<T>) {
        let job = &FoldJob { ..*job };
        let FoldJob { out, rows, cols, ahead, finish, .. } = *job;
        let mut ahead = ahead.over(rows * (cols / V::LANES + 1));
        let empty = F::empty::<V>();
        let whole = cols - cols % V::LANES;
        let tail = V::first(cols - whole);
        let short = cols <= SHORT_ROW * V::LANES;
        let mut row = 0;
        // SAFETY: rows are clamped to the last one; whole vectors end at `whole`, and the mask covers the rest.
        unsafe {
            while short && row < rows {
                let mut starts = [Terms::<T, DOT>::of(job, row); 4];
                let mut folds = [empty; 4];
                for i in 0..4 {
                    ahead.tick_with::<DOT>();
                    starts[i] = Terms::of(job, (row + i).min(rows - 1));
                    let last = V::select(tail, starts[i].load_where(tail, whole), empty[0]);
                    folds[i] = match F::MONOID {
                        // Adding to 0 turns a sum of -0 into 0, as it is for every other width.
                        Monoid::Sum => F::step(empty, last),
                        Monoid::CompensatedSum => compensated::of(last),
                        Monoid::Prod | Monoid::Min | Monoid::Max => F::step(empty, last),
                    };
                }
                let mut col = 0;
                while col < whole {
                    for i in 0..4 {
                        ahead.tick_with::<DOT>();
                        folds[i] = F::step(folds[i], starts[i].load(col));
                    }
                    col += V::LANES;
                }
                F::write(F::merge_four(folds), finish, out.add(row), (rows - row).min(4));
                row += 4;
            }
            while row < rows {
                let start = Terms::<T, DOT>::of(job, row);
                let last = V::select(tail, start.load_where(tail, whole), empty[0]);
                let mut folds = [empty, empty, empty, F::step(empty, last)];
                let mut col = 0;
                while col + 4 * V::LANES <= whole {
                    for fold in &mut folds {
                        ahead.tick_with::<DOT>();
                        *fold = F::step(*fold, start.load(col));
                        col += V::LANES;
                    }
                }
                while col < whole {
                    ahead.tick_with::<DOT>();
                    folds[0] = F::step(folds[0], start.load(col));
                    col += V::LANES;
                }
                let all = F::merge(F::merge(folds[0], folds[1]), F::merge(folds[2], folds[3]));
                F::write(F::narrow(all, 1), finish, out.add(row), 1);
                row += 1;
            }
        }
    }
}

struct Columns<F, const DOT: bool>(PhantomData<F>);

impl<F: Fold, const DOT: bool> Columns<F, DOT> {
    /// Folds `N` vectors of columns from `col`, of which the last is masked.
    #[inline(always)]
    unsafe fn strip<V: Vector, const N: usize>(
        job: &FoldJob<V::Cell>,
        col: usize,
        tail: V::Mask,
        ahead: &mut Cursor,
    ) {
        let is_compensated = F::MONOID == Monoid::CompensatedSum;
        let mut folds = [F::empty::<V>(); N];
        // SAFETY: the caller vouches for these columns, in two rows of `out` for a compensated sum.
        unsafe {
            let (upper, lower) =
                (job.out.add(col), job.out.add(col + if is_compensated { job.cols } else { 0 }));
            let (mut highs, mut lows) = (load_strip::<V, N>(upper, tail), load_strip::<V, N>(lower, tail));
            // A compensated sum goes on where it stood. A plain one is more accurate if each block starts from 0.
            for i in 0..if is_compensated { N } else { 0 } {
                folds[i] = [highs[i], lows[i]];
            }
            for row in 0..job.rows {
                let terms = Terms::<V::Cell, DOT>::of(job, row);
                for (i, fold) in folds.iter_mut().enumerate() {
                    ahead.tick_with::<DOT>();
                    let col = col + i * V::LANES;
                    *fold =
                        F::step(*fold, if i + 1 < N { terms.load(col) } else { terms.load_where(tail, col) });
                }
            }
            for i in 0..N {
                // A maximum starts from -Inf, which must not meet an Inf in the sum of `MaxAbs`.
                [highs[i], lows[i]] = match F::MONOID {
                    Monoid::CompensatedSum => folds[i],
                    Monoid::Max => [greatest(highs[i], F::value(folds[i])); 2],
                    Monoid::Sum | Monoid::Prod | Monoid::Min => F::merge([highs[i]; 2], folds[i]),
                };
            }
            store_strip(highs, upper, tail);
            if is_compensated {
                store_strip(lows, lower, tail);
            }
        }
    }
}

impl<T: Real, F: Fold, const DOT: bool> Kernel<T> for Columns<F, DOT> {
    type Job = FoldJob<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Cell = T>>(job: &FoldJob<T>) {
        let job = &FoldJob { ..*job };
        let ahead = &mut job.ahead.over(job.rows * job.cols.div_ceil(V::LANES));
        let mut col = 0;
        // SAFETY: each strip ends within `cols`.
        unsafe {
            while col + 4 * V::LANES <= job.cols {
                Self::strip::<V, 4>(job, col, V::first(V::LANES), ahead);
                col += 4 * V::LANES;
            }
            while col < job.cols {
                Self::strip::<V, 1>(job, col, V::first(V::LANES.min(job.cols - col)), ahead);
                col += V::LANES;
            }
        }
    }
}

/// Reads `N` vectors side by side, of which the last is masked.
#[inline(always)]
pub(super) unsafe fn load_strip<V: Vector, const N: usize>(from: *const V::Cell, tail: V::Mask) -> [V; N] {
    // SAFETY: the caller vouches for those cells.
    unsafe {
        let mut strip = [V::load_where(tail, from.add((N - 1) * V::LANES)); N];
        for i in 1..N {
            strip[i - 1] = V::load(from.add((i - 1) * V::LANES));
        }
        strip
    }
}

/// Writes `N` vectors side by side, of which the last is masked.
#[inline(always)]
pub(super) unsafe fn store_strip<V: Vector, const N: usize>(strip: [V; N], to: *mut V::Cell, tail: V::Mask) {
    // SAFETY: the caller vouches for those cells.
    unsafe {
        for i in 1..N {
            strip[i - 1].store(to.add((i - 1) * V::LANES));
        }
        strip[N - 1].store_where(tail, to.add((N - 1) * V::LANES));
    }
}

impl<T: Real> Kernels<T> {
    fn folds(&self, monoid: Monoid, job: &FoldJob<T>) -> &Folds<T> {
        let first = if job.factors.is_some() { Monoid::Max as usize + 1 } else { 0 };
        &self.folds[if job.absolute { self.folds.len() - 1 } else { first + monoid as usize }]
    }

    /// Writes the fold of each row.
    ///
    /// # Safety
    ///
    /// The job must be valid for its counts.
    #[inline]
    pub unsafe fn fold_rows(&self, monoid: Monoid, job: &FoldJob<T>) {
        // SAFETY: the caller's promise.
        unsafe { (self.folds(monoid, job).rows)(job) }
    }

    /// Joins the fold of each column to what `out` holds: one packed row, or two for a compensated sum.
    ///
    /// # Safety
    ///
    /// The job must be valid for its counts.
    #[inline]
    pub unsafe fn fold_columns(&self, monoid: Monoid, job: &FoldJob<T>) {
        // SAFETY: the caller's promise.
        unsafe { (self.folds(monoid, job).columns)(job) }
    }
}
