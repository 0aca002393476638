//! The routines. As in fused operators, their tasks follow from the shapes alone, so threads change no bit.

mod eigen;
mod factors;
mod groups;
mod scan;
mod select;
mod sort;

use std::sync::OnceLock;

use fuselage_ir::{Routine, Selection, any_quantile};
use fuselage_plan::{FaultId, Frame, Pattern, RoutineCall, View};

use crate::kernels::Kernels;
use crate::program::Program;
use crate::sparse::Indices;
use crate::split::Split;
use crate::task::Call;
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
pub(crate) unsafe fn run<T: Real>(
    call: &RoutineCall,
    cellwise: Option<&Program>,
    patterns: &[Pattern],
    frame: &Frame,
    kernels: &Kernels<T>,
    workers: &Workers,
) -> Result<(), Error> {
    let operand = |position: usize| Matrix::<T>::of(&call.operands[position], frame);
    let target = Matrix::<T>::of(&call.target, frame);
    let report = |unfit: Option<factors::Unfit>| {
        if let Some(((position, value), first)) = unfit.zip(call.fault) {
            // SAFETY: the caller vouches for the frame's record.
            unsafe { frame.raise(FaultId(first.0 + position), value) }
        }
    };
    // SAFETY: the caller vouches for the views, and a routine's target overlaps no operand.
    unsafe {
        match call.routine {
            // Positions are f64 where f32 could not hold them.
            Routine::Order | Routine::Kept if frame.buffers[call.target.buffer.0].storage != T::STORAGE => {
                positions::<T, f64>(call.routine, operand(0), Matrix::of(&call.target, frame), workers)
            }
            Routine::Order | Routine::Kept => positions(call.routine, operand(0), target, workers),
            Routine::Lu => factors::lu(operand(0), target.cells, workers).map(report),
            Routine::LuSolve { transposed } => {
                factors::solve(operand(0).cells, transposed, operand(1), target.cells, workers)
            }
            Routine::Cholesky => factors::cholesky(operand(0), target.cells, workers).map(report),
            Routine::Eigen => eigen::run(operand(0), target.cells, workers).map(report),
            Routine::Solve
            | Routine::Inverse
            | Routine::LogDet
            | Routine::EigenValues
            | Routine::EigenVectors => {
                unreachable!("a plan has the steps of {:?} instead", call.routine)
            }
            any_quantile!() => match Selection::of(call.routine) {
                Selection { of_columns: true, skips_nan } => {
                    select::column_medians(operand(0), target.cells, skips_nan, workers)
                }
                Selection { skips_nan, .. } => {
                    let probabilities = call.fault.map(|fault| (operand(1), frame, fault));
                    select::write_quantiles(operand(0), probabilities, target, skips_nan, workers)
                }
            },
            Routine::Grouping(count) if frame.buffers[call.operands[0].buffer.0].storage != T::STORAGE => {
                let exact = Matrix::<f64>::of(&call.operands[0], frame);
                groups::check(
                    exact,
                    frame.count(count),
                    target.cells.start.cast(),
                    (frame, call.fault),
                    workers,
                )
            }
            Routine::Grouping(count) => groups::check(
                operand(0),
                frame.count(count),
                target.cells.start.cast(),
                (frame, call.fault),
                workers,
            ),
            Routine::GroupSums => {
                let (program, grouping) = (cellwise.expect("`groupSums` has cellwise work"), operand(0));
                let split = Split::new(program, grouping.rows, target.cols, None, size_of::<T>());
                let groups = std::slice::from_raw_parts(grouping.cells.start.cast(), grouping.rows);
                groups::sums(&Call { program, patterns, frame, kernels, split }, groups, target, workers)
            }
            Routine::EntrySums => {
                let pattern =
                    frame.buffers[call.operands[0].buffer.0].pattern.expect("entries have a pattern");
                let (memory, mut groups) = (&frame.patterns[pattern.0], filled(0, operand(1).rows)?);
                groups::check(
                    operand(1),
                    target.rows as u64,
                    groups.as_mut_ptr(),
                    (frame, call.fault),
                    workers,
                )?;
                let [starts, columns] =
                    [memory.starts, memory.columns].map(|at| Indices::new(at, patterns[pattern.0].wide));
                groups::entry_sums(
                    (starts, columns, Block::packed(operand(0).cells.start, 1)),
                    &groups,
                    target,
                    workers,
                )
            }
            Routine::Cumsum => scan::run::<T, scan::Sum>(operand(0), target.cells, workers),
            Routine::Cumprod => scan::run::<T, scan::Product>(operand(0), target.cells, workers),
            Routine::Cummin => scan::run::<T, scan::Extreme<false>>(operand(0), target.cells, workers),
            Routine::Cummax => scan::run::<T, scan::Extreme<true>>(operand(0), target.cells, workers),
        }
    }
}

/// # Safety
///
/// Both columns must be valid, and `to` no longer than `column`.
unsafe fn positions<T: Real, P: Real>(
    routine: Routine,
    column: Matrix<T>,
    to: Matrix<P>,
    workers: &Workers,
) -> Result<(), Error> {
    // SAFETY: the caller's promise.
    unsafe {
        if routine == Routine::Order {
            return sort::order(column, to.cells, workers);
        }
        let with = |kept: bool| {
            (0..column.rows).filter(move |&row| ((*column.cells.row(row)).wide() != 0.0) == kept)
        };
        for (place, row) in with(true).chain(with(false)).take(to.rows).enumerate() {
            *to.cells.row(place) = P::of(row as f64 + 1.0);
        }
    }
    Ok(())
}

/// Runs `work` on each number below `count`. All routines share this one copy of the threads' generic code.
pub(crate) fn each(
    workers: &Workers,
    count: usize,
    work: &(dyn Fn(usize) -> Result<(), Error> + Sync),
) -> Result<(), Error> {
    let interrupt = fuselage_runtime::interrupt::check;
    workers.each(0..count, |task| interrupt().and_then(|()| work(task)))
}

/// The result of `work` on each number below `count`.
fn map<R: Send + Sync>(
    workers: &Workers,
    count: usize,
    work: &(dyn Fn(usize) -> Result<R, Error> + Sync),
) -> Result<Vec<R>, Error> {
    let results: Vec<OnceLock<R>> = (0..count).map(|_| OnceLock::new()).collect();
    each(workers, count, &|task| work(task).map(|result| _ = results[task].set(result)))?;
    Ok(results.into_iter().filter_map(OnceLock::into_inner).collect())
}

/// Room for so many items, or an error if there is no memory for them.
fn reserved<X>(count: usize) -> Result<Vec<X>, Error> {
    let (mut items, bytes) = (Vec::new(), count.saturating_mul(size_of::<X>()));
    let refused =
        |_| Error::OutOfMemory(format!("cannot allocate {bytes} bytes of working space on the host"));
    items.try_reserve_exact(count).map_err(refused)?;
    Ok(items)
}

/// So many copies of a value, likewise.
pub(crate) fn filled<X: Clone>(value: X, count: usize) -> Result<Vec<X>, Error> {
    let mut items = reserved(count)?;
    items.resize(count, value);
    Ok(items)
}
