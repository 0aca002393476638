//! Cellwise functions over a block.

use std::marker::PhantomData;

use fuselage_ir::Func;

use super::math::{self, abs, greatest, least};
use super::{Ahead, Entry, Kernels};
use crate::block::Block;
use crate::real::Real;
use crate::simd::{Kernel, Vector};

/// Rows of up to this many vectors are too short for a loop of their own: the loops run down the block instead.
const SHORT_ROW: usize = 8;

/// `out = f(args)` over `rows` x `cols` cells.
///
/// Column strides are 1, or 0 for an operand that broadcasts. `out` is apart from each operand or exactly on it.
pub(crate) struct MapJob<T> {
    /// Those beyond the function's arity repeat the first.
    pub args: [Block<T>; 3],
    pub out: Block<T>,
    pub rows: usize,
    pub cols: usize,
    pub ahead: Ahead,
}

impl<T: Real> Kernels<T> {
    /// # Safety
    ///
    /// The job's blocks must be valid for its counts, which are not 0.
    #[inline]
    pub unsafe fn map(&self, func: Func, job: &MapJob<T>) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.maps[func as usize] {
                Some(entry) => entry(job),
                None => by_definition(func, job),
            }
        }
    }
}

unsafe fn by_definition<T: Real>(func: Func, job: &MapJob<T>) {
    let info = func.info();
    for row in 0..job.rows {
        for col in 0..job.cols {
            // SAFETY: the cell is within the job's counts.
            unsafe {
                let args = job.args.map(|arg| (*arg.at(row, col)).wide());
                *job.out.row(row).add(col) = T::of((info.eval)(&args[..info.arity]));
            }
        }
    }
}

trait Function {
    fn apply<V: Vector>(args: [V; 3]) -> V;
}

struct Map<F>(PhantomData<F>);

/// An operand, seen from some cell along its row or down its column.
#[derive(Clone, Copy)]
struct Operand<V: Vector> {
    start: *const V::Cell,
    first: V,
    row_stride: usize,
    broadcasts: bool,
}

impl<V: Vector> Operand<V> {
    #[inline(always)]
    unsafe fn new(block: &Block<V::Cell>, row: usize, col: usize) -> Self {
        let start = block.at(row, col);
        // SAFETY: the caller vouches for the cell.
        let first = V::splat(unsafe { *start });
        Self { start, first, row_stride: block.row_stride, broadcasts: block.col_stride == 0 }
    }

    #[inline(always)]
    unsafe fn along(self, col: usize) -> V {
        // SAFETY: the caller vouches for a vector at `col`.
        if self.broadcasts { self.first } else { unsafe { V::load(self.start.add(col)) } }
    }

    #[inline(always)]
    unsafe fn down(self, row: usize, mask: V::Mask) -> V {
        // SAFETY: the caller vouches for the masked lanes in `row`.
        unsafe {
            let start = self.start.add(row * self.row_stride);
            if self.broadcasts { V::splat(*start) } else { V::load_where(mask, start) }
        }
    }
}

impl<T: Real, F: Function> Kernel<T> for Map<F> {
    type Job = MapJob<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Cell = T>>(job: &MapJob<T>) {
        let MapJob { args: [a, b, c], out, rows, cols, ahead } = *job;
        let mut ahead = ahead.over(rows * cols.div_ceil(V::LANES));
        let whole = if rows >= SHORT_ROW && cols <= SHORT_ROW * V::LANES { 0 } else { cols / V::LANES };
        // SAFETY: whole vectors end within the row, and so do the masks of the other columns.
        unsafe {
            for row in 0..if whole > 0 { rows } else { 0 } {
                let (a, b, c) =
                    (Operand::<V>::new(&a, row, 0), Operand::new(&b, row, 0), Operand::new(&c, row, 0));
                let out = out.row(row);
                for vector in 0..whole {
                    let col = vector * V::LANES;
                    ahead.tick();
                    F::apply([a.along(col), b.along(col), c.along(col)]).store(out.add(col));
                }
            }
            for vector in whole..cols.div_ceil(V::LANES) {
                let col = vector * V::LANES;
                let (a, b, c) =
                    (Operand::<V>::new(&a, 0, col), Operand::new(&b, 0, col), Operand::new(&c, 0, col));
                let mask = V::first(V::LANES.min(cols - col));
                for row in 0..rows {
                    ahead.tick();
                    let args = [a.down(row, mask), b.down(row, mask), c.down(row, mask)];
                    F::apply(args).store_where(mask, out.row(row).add(col));
                }
            }
        }
    }
}

/// 1 where the mask is true, and 0 elsewhere.
#[inline(always)]
fn truth<V: Vector>(mask: V::Mask) -> V {
    V::select(mask, V::of(1.0), V::of(0.0))
}

#[inline(always)]
fn nonzero<V: Vector>(value: V) -> V {
    truth(value.ne(V::of(0.0)))
}

/// The result of a vector form that gives NaN outside its range, with those lanes worked out by the definition.
#[inline(always)]
fn completed<V: Vector>(func: Func, args: [V; 2], mut result: V) -> V {
    let mut has_nan = false;
    for lane in 0..V::LANES {
        has_nan |= result.lane(lane).wide().is_nan();
    }
    if has_nan {
        complete(func, &args, &mut result);
    }
    result
}

#[cold]
fn complete<V: Vector>(func: Func, args: &[V; 2], result: &mut V) {
    let info = func.info();
    for lane in 0..V::LANES {
        if result.lane(lane).wide().is_nan() {
            let cell = (info.eval)(&args.each_ref().map(|arg| arg.lane(lane).wide())[..info.arity]);
            // SAFETY: every vector is laid out as an array of `LANES` cells.
            unsafe { *std::ptr::from_mut(result).cast::<V::Cell>().add(lane) = V::Cell::of(cell) };
        }
    }
}

macro_rules! vector_functions {
    ($($func:ident |$($arg:ident),+| $body:expr;)+) => {
        /// The kernel of a function, if it has one.
        pub(super) fn entry<W: Vector>(func: Func) -> Option<Entry<MapJob<W::Cell>>> {
            match func {
                $(Func::$func => {
                    struct $func;
                    impl Function for $func {
                        #[inline(always)]
                        fn apply<V: Vector>([$($arg),+, ..]: [V; 3]) -> V {
                            $body
                        }
                    }
                    Some(W::enter::<Map<$func>>)
                })+
                _ => None,
            }
        }
    };
}

vector_functions! {
    Add     |a, b| a + b;
    Sub     |a, b| a - b;
    Mul     |a, b| a * b;
    Div     |a, b| a / b;
    IntDiv  |a, b| completed(Func::IntDiv, [a, b], math::floor_division(a, b).0);
    Mod     |a, b| completed(Func::Mod, [a, b], math::floor_division(a, b).1);
    Neg     |a| a.xor(V::of(-0.0));
    Lt      |a, b| truth(a.lt(b));
    Le      |a, b| truth(a.le(b));
    Gt      |a, b| truth(b.lt(a));
    Ge      |a, b| truth(b.le(a));
    Eq      |a, b| truth(a.eq(b));
    Ne      |a, b| truth(a.ne(b));
    And     |a, b| nonzero(a).and(nonzero(b));
    Or      |a, b| nonzero(a).greater(nonzero(b));
    Xor     |a, b| nonzero(a).xor(nonzero(b));
    Not     |a| truth(a.eq(V::of(0.0)));
    IfElse  |test, yes, no| V::select(test.ne(V::of(0.0)), yes, no);
    IsNan   |a| truth(a.ne(a));
    IsFinite |a| truth(abs(a).lt(V::of(f64::INFINITY)));
    Abs     |a| abs(a);
    Sign    |a| V::select(V::of(0.0).lt(abs(a)), a.and(V::of(-0.0)).xor(V::of(1.0)), a);
    Sqrt    |a| a.sqrt();
    Exp     |a| math::exp(a);
    Log     |a| math::log(a);
    Sin     |a| completed(Func::Sin, [a, a], math::sine(abs(a), 0.0).xor(a.and(V::of(-0.0))));
    Cos     |a| completed(Func::Cos, [a, a], math::sine(abs(a), 1.0));
    Tanh    |a| math::tanh(a);
    Sigmoid |a| math::sigmoid(a);
    Softplus |a| math::softplus(a);
    Chain   |a, b| V::select(a.eq(V::of(0.0)), V::of(0.0), V::select(b.eq(V::of(0.0)), V::of(0.0), a * b));
    Floor   |a| a.floor();
    Ceil    |a| a.ceil();
    Trunc   |a| a.trunc();
    Round   |a| a.round();
    Min     |a, b| least(a, b);
    Max     |a, b| greatest(a, b);
    Replace |target, pattern, replacement| {
        let for_nan = V::select(pattern.ne(pattern), replacement, target);
        V::select(target.eq(pattern), replacement, V::select(target.ne(target), for_nan, target))
    };
}
