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
    pub out: *mut T,
    pub rows: usize,
    pub cols: usize,
    pub ahead: Ahead,
}

/// The kernels of one monoid.
pub(crate) struct Folds<T> {
    /// Writes the fold of each row.
    pub rows: Entry<FoldJob<T>>,
    /// Joins the fold of each column to what `out` holds.
    pub columns: Entry<FoldJob<T>>,
}

pub(super) fn entries<V: Vector>() -> [Folds<V::Cell>; 4] {
    fn of<V: Vector, J: Join>() -> Folds<V::Cell> {
        Folds { rows: V::enter::<Rows<J>>, columns: V::enter::<Columns<J>> }
    }
    [of::<V, Sum>(), of::<V, Prod>(), of::<V, Min>(), of::<V, Max>()]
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

struct Rows<J>(PhantomData<J>);

impl<T: Real, J: Join> Kernel<T> for Rows<J> {
    type Job = FoldJob<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Cell = T>>(job: &FoldJob<T>) {
        let FoldJob { cells, out, rows, cols, ahead } = *job;
        let mut ahead = ahead.over(rows * (cols / V::LANES + 1));
        let identity = V::of(J::MONOID.identity());
        let whole = cols - cols % V::LANES;
        let tail = V::first(cols - whole);
        let short = cols <= SHORT_ROW * V::LANES;
        let mut row = 0;
        // SAFETY: rows are clamped to the last one; whole vectors end at `whole`, and the mask covers the rest.
        unsafe {
            while short && row < rows {
                let mut starts = [cells.start; 4];
                let mut folds = [identity; 4];
                for i in 0..4 {
                    ahead.tick();
                    starts[i] = cells.row((row + i).min(rows - 1));
                    let last = V::select(tail, V::load_where(tail, starts[i].add(whole)), identity);
                    // Adding 0 turns a sum of -0 into 0, as it is for every other width.
                    folds[i] = if J::MONOID == Monoid::Sum { last + identity } else { last };
                }
                let mut col = 0;
                while col < whole {
                    for i in 0..4 {
                        ahead.tick();
                        folds[i] = J::join(folds[i], V::load(starts[i].add(col)));
                    }
                    col += V::LANES;
                }
                J::four(folds).store_where(V::first((rows - row).min(4)), out.add(row));
                row += 4;
            }
            while row < rows {
                let start = cells.row(row);
                let last = V::select(tail, V::load_where(tail, start.add(whole)), identity);
                let mut folds = [identity, identity, identity, last];
                let mut col = 0;
                while col + 4 * V::LANES <= whole {
                    for fold in &mut folds {
                        ahead.tick();
                        *fold = J::join(*fold, V::load(start.add(col)));
                        col += V::LANES;
                    }
                }
                while col < whole {
                    ahead.tick();
                    folds[0] = J::join(folds[0], V::load(start.add(col)));
                    col += V::LANES;
                }
                *out.add(row) = J::one(J::join(J::join(folds[0], folds[1]), J::join(folds[2], folds[3])));
                row += 1;
            }
        }
    }
}

struct Columns<J>(PhantomData<J>);

impl<J: Join> Columns<J> {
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
                let cells = load_strip::<V, N>(job.cells.row(row).add(col), tail);
                for i in 0..N {
                    ahead.tick();
                    folds[i] = J::join(folds[i], cells[i]);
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

impl<T: Real, J: Join> Kernel<T> for Columns<J> {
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
    /// The fold of some cells.
    pub fn fold(&self, monoid: Monoid, cells: &[T], ahead: Ahead) -> T {
        let (mut out, cols) = (T::of(0.0), cells.len());
        let cells = Block::packed(cells.as_ptr().cast_mut(), cols);
        // SAFETY: the job reads the slice and writes `out`.
        unsafe { (self.folds(monoid).rows)(&FoldJob { cells, out: &raw mut out, rows: 1, cols, ahead }) };
        out
    }
}
