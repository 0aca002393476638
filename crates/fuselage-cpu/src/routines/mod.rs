//! The routines. As in fused operators, their tasks follow from the shapes alone, so threads change no bit.

mod scan;

use fuselage_ir::Routine;
use fuselage_plan::{Frame, RoutineCall, View};

use crate::workers::Workers;
use crate::{Block, Error, Real};

/// A view in one call.
#[derive(Clone, Copy)]
struct Matrix<T> {
    cells: Block<T>,
    rows: usize,
    cols: usize,
}

impl<T> Matrix<T> {
    fn of(view: &View, frame: &Frame) -> Self {
        let [rows, cols] = [view.shape.rows, view.shape.cols].map(|dim| frame.count(dim) as usize);
        Self { cells: Block::of(view, frame), rows, cols }
    }
}

/// # Safety
///
/// As for [`crate::Cpu::run`], and `T` is the plan's precision.
pub(crate) unsafe fn run<T: Real>(call: &RoutineCall, frame: &Frame, workers: &Workers) -> Result<(), Error> {
    let operand = |position: usize| Matrix::<T>::of(&call.operands[position], frame);
    let target = Matrix::<T>::of(&call.target, frame);
    // SAFETY: the caller vouches for the views, and a routine's target overlaps no operand.
    unsafe {
        match call.routine {
            Routine::Cumsum => scan::run::<T, scan::Sum>(operand(0), target.cells, workers),
            Routine::Cumprod => scan::run::<T, scan::Product>(operand(0), target.cells, workers),
            Routine::Cummin => scan::run::<T, scan::Extreme<false>>(operand(0), target.cells, workers),
            Routine::Cummax => scan::run::<T, scan::Extreme<true>>(operand(0), target.cells, workers),
        }
    }
}

/// Runs `work` on each number below `count`. All routines share this one copy of the threads' generic code.
fn each(
    workers: &Workers,
    count: usize,
    work: &(dyn Fn(usize) -> Result<(), Error> + Sync),
) -> Result<(), Error> {
    let interrupt = fuselage_runtime::interrupt::check;
    workers.each(0..count, |task| interrupt().and_then(|()| work(task)))
}

/// So many copies of a value, or an error if there is no memory for them.
fn filled<X: Clone>(value: X, count: usize) -> Result<Vec<X>, Error> {
    let (mut items, bytes) = (Vec::new(), count.saturating_mul(size_of::<X>()));
    let refused =
        |_| Error::OutOfMemory(format!("cannot allocate {bytes} bytes of working space on the host"));
    items.try_reserve_exact(count).map_err(refused)?;
    items.resize(count, value);
    Ok(items)
}
