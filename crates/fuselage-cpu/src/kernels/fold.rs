//! Sums, products, minima and maxima along the rows or down the columns of a block.
//!
//! The order of the operations follows from the counts alone, never from an address.

use std::marker::PhantomData;

use super::ahead::Cursor;
use super::math::{greatest, least};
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
    Prod,
    Min,
    Max,
}

impl Monoid {
    #[inline(always)]
    pub fn identity(self) -> f64 {
        match self {
            Self::Sum => 0.0,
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
    pub out: *mut T,
    pub rows: usize,
    pub cols: usize,
    pub ahead: Ahead,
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

/// The folds by `Monoid`, and then the sums of products.
pub(super) fn entries<V: Vector>() -> [Folds<V::Cell>; 5] {
    fn of<V: Vector, J: Join, const DOT: bool>() -> Folds<V::Cell> {
        Folds { rows: V::enter::<Rows<J, DOT>>, columns: V::enter::<Columns<J, DOT>> }
    }
    [
        of::<V, Sum, false>(),
        of::<V, Prod, false>(),
        of::<V, Min, false>(),
        of::<V, Max, false>(),
        of::<V, Sum, true>(),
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

pub(super) trait Join {
    const MONOID: Monoid;
    fn join<V: Vector>(a: V, b: V) -> V;

    /// Joins neighbouring lanes: those of `a` fill the lower half of the result, and those of `b` the upper.
    #[inline(always)]
    fn halve<V: Vector>(a: V, b: V) -> V {
        let (even, odd) = a.unzip(b);
        Self::join(even, odd)
    }

    /// The fold of each of four vectors, in the first four lanes.
    #[inline(always)]
    fn four<V: Vector>([a, b, c, d]: [V; 4]) -> V {
        let mut all = Self::halve(Self::halve(a, b), Self::halve(c, d));
        let mut lanes = V::LANES;
        while lanes > 4 {
            all = Self::halve(all, all);
            lanes /= 2;
        }
        all
    }

    #[inline(always)]
    fn one<V: Vector>(mut all: V) -> V::Cell {
        let mut lanes = V::LANES;
        while lanes > 1 {
            all = Self::halve(all, all);
            lanes /= 2;
        }
        all.lane(0)
    }
}

macro_rules! joins {
    ($($name:ident $join:path),+) => {$(
        pub(super) struct $name;
        impl Join for $name {
            const MONOID: Monoid = Monoid::$name;
            #[inline(always)]
            fn join<V: Vector>(a: V, b: V) -> V {
                $join(a, b)
            }
        }
    )+};
}

joins!(Sum V::add, Prod V::mul, Min least, Max greatest);

struct Rows<J, const DOT: bool>(PhantomData<J>);

impl<T: Real, J: Join, const DOT: bool> Kernel<T> for Rows<J, DOT> {
    type Job = FoldJob<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Cell = T>>(job: &FoldJob<T>) {
        let job = &FoldJob { ..*job };
        let FoldJob { out, rows, cols, ahead, .. } = *job;
        let mut ahead = ahead.over(rows * (cols / V::LANES + 1));
        let identity = V::of(J::MONOID.identity());
        let whole = cols - cols % V::LANES;
        let tail = V::first(cols - whole);
        let short = cols <= SHORT_ROW * V::LANES;
        let mut row = 0;
        // SAFETY: rows are clamped to the last one; whole vectors end at `whole`, and the mask covers the rest.
        unsafe {
            while short && row < rows {
                let mut starts = [Terms::<T, DOT>::of(job, row); 4];
                let mut folds = [identity; 4];
                for i in 0..4 {
                    ahead.tick_with::<DOT>();
                    starts[i] = Terms::of(job, (row + i).min(rows - 1));
                    let last = V::select(tail, starts[i].load_where(tail, whole), identity);
                    // Adding 0 turns a sum of -0 into 0, as it is for every other width.
                    folds[i] = if J::MONOID == Monoid::Sum { last + identity } else { last };
                }
                let mut col = 0;
                while col < whole {
                    for i in 0..4 {
                        ahead.tick_with::<DOT>();
                        folds[i] = J::join(folds[i], starts[i].load(col));
                    }
                    col += V::LANES;
                }
                J::four(folds).store_where(V::first((rows - row).min(4)), out.add(row));
                row += 4;
            }
            while row < rows {
                let start = Terms::<T, DOT>::of(job, row);
                let last = V::select(tail, start.load_where(tail, whole), identity);
                let mut folds = [identity, identity, identity, last];
                let mut col = 0;
                while col + 4 * V::LANES <= whole {
                    for fold in &mut folds {
                        ahead.tick_with::<DOT>();
                        *fold = J::join(*fold, start.load(col));
                        col += V::LANES;
                    }
                }
                while col < whole {
                    ahead.tick_with::<DOT>();
                    folds[0] = J::join(folds[0], start.load(col));
                    col += V::LANES;
                }
                *out.add(row) = J::one(J::join(J::join(folds[0], folds[1]), J::join(folds[2], folds[3])));
                row += 1;
            }
        }
    }
}

struct Columns<J, const DOT: bool>(PhantomData<J>);

impl<J: Join, const DOT: bool> Columns<J, DOT> {
    /// Folds `N` vectors of columns from `col`, of which the last is masked.
    #[inline(always)]
    unsafe fn strip<V: Vector, const N: usize>(
        job: &FoldJob<V::Cell>,
        col: usize,
        tail: V::Mask,
        ahead: &mut Cursor,
    ) {
        let mut folds = [V::of(J::MONOID.identity()); N];
        // SAFETY: the caller vouches for these columns.
        unsafe {
            for row in 0..job.rows {
                let terms = Terms::<V::Cell, DOT>::of(job, row);
                for (i, fold) in folds.iter_mut().enumerate() {
                    ahead.tick_with::<DOT>();
                    let col = col + i * V::LANES;
                    *fold =
                        J::join(*fold, if i + 1 < N { terms.load(col) } else { terms.load_where(tail, col) });
                }
            }
            let before = load_strip::<V, N>(job.out.add(col), tail);
            for i in 0..N {
                folds[i] = J::join(before[i], folds[i]);
            }
            store_strip(folds, job.out.add(col), tail);
        }
    }
}

impl<T: Real, J: Join, const DOT: bool> Kernel<T> for Columns<J, DOT> {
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
        let [.., dots] = &self.folds;
        if job.factors.is_some() { dots } else { &self.folds[monoid as usize] }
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

    /// Joins the fold of each column to what `out` holds.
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
