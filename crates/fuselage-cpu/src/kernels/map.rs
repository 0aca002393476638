//! Cellwise functions over a block.

use std::marker::PhantomData;

use fuselage_ir::Func;

use super::math::{self, abs, greatest, least};
use super::{Entry, Kernels};
use crate::block::Block;
use crate::real::Real;
use crate::simd::{Kernel, Vector};

/// `out = f(args)` over `rows` x `cols` cells.
///
/// Column strides are 1, or 0 for an operand that broadcasts. `out` is apart from each operand or exactly on it.
pub(crate) struct MapJob<T> {
    /// Those beyond the function's arity repeat the first.
    pub args: [Block<T>; 3],
    pub out: Block<T>,
    pub rows: usize,
    pub cols: usize,
}

impl<T: Real> Kernels<T> {
    /// # Safety
    ///
    /// The job's blocks must be valid for its counts, which are not 0.
    #[inline]
    pub unsafe fn map(&self, func: Func, mut job: MapJob<T>) {
        let MapJob { rows, cols, .. } = job;
        let uniform = |block: &Block<T>| block.row_stride == 0 && block.col_stride == 0;
        if rows > 1 && job.args.iter().all(|arg| arg.is_packed(rows, cols) || uniform(arg)) {
            job.args.iter_mut().for_each(|arg| arg.col_stride = usize::from(!uniform(arg)));
            (job.rows, job.cols) = (1, rows * cols);
        }
        // SAFETY: the same cells as the caller vouches for, perhaps as one long row.
        unsafe {
            match self.maps[func as usize] {
                Some(entry) => entry(&job),
                None => by_definition(func, &job),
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

/// One row of an operand.
#[derive(Clone, Copy)]
struct Operand<V: Vector> {
    start: *const V::Cell,
    first: V,
    broadcasts: bool,
}

impl<V: Vector> Operand<V> {
    #[inline(always)]
    unsafe fn new(block: &Block<V::Cell>, row: usize) -> Self {
        let start = block.row(row);
        // SAFETY: a row has at least one cell.
        Self { start, first: V::splat(unsafe { *start }), broadcasts: block.col_stride == 0 }
    }

    #[inline(always)]
    unsafe fn whole(self, col: usize) -> V {
        // SAFETY: the caller vouches for a vector at `col`.
        if self.broadcasts { self.first } else { unsafe { V::load(self.start.add(col)) } }
    }

    #[inline(always)]
    unsafe fn part(self, col: usize, mask: V::Mask) -> V {
        // SAFETY: the caller vouches for the masked lanes at `col`.
        if self.broadcasts { self.first } else { unsafe { V::load_where(mask, self.start.add(col)) } }
    }
}

impl<T: Real, F: Function> Kernel<T> for Map<F> {
    type Job = MapJob<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Cell = T>>(job: &MapJob<T>) {
        let MapJob { args: [a, b, c], out, rows, cols } = *job;
        let whole = cols - cols % V::LANES;
        let tail = V::first(cols - whole);
        for row in 0..rows {
            // SAFETY: whole vectors end at `whole`, and the mask covers the rest of the row.
            unsafe {
                let (a, b, c) = (Operand::<V>::new(&a, row), Operand::new(&b, row), Operand::new(&c, row));
                let out = out.row(row);
                let mut col = 0;
                while col < whole {
                    F::apply([a.whole(col), b.whole(col), c.whole(col)]).store(out.add(col));
                    col += V::LANES;
                }
                if col < cols {
                    let args = [a.part(col, tail), b.part(col, tail), c.part(col, tail)];
                    F::apply(args).store_where(tail, out.add(col));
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
    Abs     |a| abs(a);
    Sign    |a| V::select(V::of(0.0).lt(abs(a)), a.and(V::of(-0.0)).xor(V::of(1.0)), a);
    Sqrt    |a| a.sqrt();
    Exp     |a| math::exp(a);
    Log     |a| math::log(a);
    Tanh    |a| math::tanh(a);
    Sigmoid |a| math::sigmoid(a);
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
