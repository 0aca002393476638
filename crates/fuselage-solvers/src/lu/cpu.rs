//! LU on the CPU, with faer's kernels: panel by panel with pivoting, or tile by tile on rayon's threads.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place,
    solve_unit_upper_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::RealField;
use faer::{Accum, MatMut, MatRef, Par};
use fuselage::internal::cuda::{Panel, interrupt};
use fuselage::{Element, Engine, Precision};
use rayon::prelude::*;

use super::condition::Transpose;
use super::queue::Queue;
use super::tasks::{Task, TaskKind, Tasks, Tiling};
use crate::{Result, host};

/// The columns that are factorised between two reports.
const PANEL: usize = 256;
/// How often the calling thread polls the workers' progress.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

trait Real: RealField + Element {}
impl<T: RealField + Element> Real for T {}

/// # Safety
/// The cells must be `T`s on the host, which nobody writes meanwhile.
unsafe fn read<'a, T>(Panel { address, rows, cols, pitch, .. }: Panel) -> MatRef<'a, T> {
    // SAFETY: the caller vouches for the cells.
    unsafe { MatRef::from_raw_parts(address as *const T, rows as usize, cols as usize, 1, pitch as isize) }
}

/// # Safety
/// The cells must be `T`s on the host, which nobody else uses meanwhile.
unsafe fn write<'a, T>(Panel { address, rows, cols, pitch, .. }: Panel) -> MatMut<'a, T> {
    // SAFETY: the caller vouches for the cells.
    unsafe { MatMut::from_raw_parts_mut(address as *mut T, rows as usize, cols as usize, 1, pitch as isize) }
}

fn subtract<T: Real>(target: MatMut<T>, left: MatRef<T>, right: MatRef<T>, threads: Par) {
    matmul(target, Accum::Add, left, right, T::narrow(-1.0), threads);
}

fn solve_upper_from_right<T: Real>(target: MatMut<T>, factors: MatRef<T>) {
    solve_lower_triangular_in_place(factors.transpose(), target.transpose_mut(), Par::Seq);
}

/// # Safety
/// `matrix` must be square, live on the host, and used by nobody else.
pub(super) unsafe fn pivoted(
    engine: &Engine,
    matrix: Panel,
    rows: &mut [u64],
    progress: &mut dyn FnMut(u64),
) -> Result<()> {
    let pool = host::threads(engine)?;
    for first in (0..rows.len()).step_by(PANEL) {
        interrupt::check()?;
        progress(first as u64);
        let threads = Par::rayon(pool.current_num_threads());
        // SAFETY: the caller vouches for the cells, and the type is theirs.
        pool.install(|| unsafe {
            match matrix.precision {
                Precision::F64 => eliminate::<f64>(write(matrix), first, rows, threads),
                Precision::F32 => eliminate::<f32>(write(matrix), first, rows, threads),
            }
        });
    }
    Ok(())
}

/// Factorises the panel that starts at column `first`, and applies it to the rest of the matrix.
fn eliminate<T: Real>(matrix: MatMut<T>, first: usize, rows: &mut [u64], threads: Par) {
    let (height, width) = (rows.len() - first, PANEL.min(rows.len() - first));
    let (mut left, rest) = matrix.subrows_mut(first, height).split_at_col_mut(first);
    let (mut panel, mut right) = rest.split_at_col_mut(width);
    let (mut order, mut inverse) = (vec![0usize; height], vec![0usize; height]);
    let mut scratch =
        MemBuffer::new(lu_in_place_scratch::<usize, T>(height, width, threads, Default::default()));
    lu_in_place(
        panel.rb_mut(),
        &mut order,
        &mut inverse,
        threads,
        MemStack::new(&mut scratch),
        Default::default(),
    );

    let moves: Vec<_> = order.into_iter().enumerate().filter(|(to, from)| to != from).collect();
    let moved: Vec<_> = moves.iter().map(|&(_, from)| rows[first + from]).collect();
    moves.iter().zip(moved).for_each(|(&(to, _), row)| rows[first + to] = row);
    for side in [left.rb_mut(), right.rb_mut()] {
        side.par_col_iter_mut().for_each_init(Vec::new, |moved, mut column| {
            moved.extend(moves.iter().map(|&(_, from)| column[from]));
            moves.iter().zip(moved.drain(..)).for_each(|(&(to, _), cell)| column[to] = cell);
        });
    }
    let ((corner, below), (mut beside, trailing)) =
        (panel.rb().split_at_row(width), right.split_at_row_mut(width));
    solve_unit_lower_triangular_in_place(corner, beside.rb_mut(), threads);
    subtract(trailing, below, beside.rb(), threads);
}

/// Factorises a tile by halves, without pivoting. Returns whether all pivots were finite and not 0.
fn factor_tile<T: Real>(tile: MatMut<T>) -> bool {
    let half = tile.nrows() / 2;
    if half == 0 {
        let pivot = tile[(0, 0)].widen();
        return pivot != 0.0 && pivot.is_finite();
    }
    let (mut corner, mut beside, mut below, mut rest) = tile.split_at_mut(half, half);
    factor_tile(corner.rb_mut()) && {
        solve_unit_lower_triangular_in_place(corner.rb(), beside.rb_mut(), Par::Seq);
        solve_upper_from_right(below.rb_mut(), corner.rb());
        subtract(rest.rb_mut(), below.rb(), beside.rb(), Par::Seq);
        factor_tile(rest)
    }
}

/// Returns whether the factorisation can go on.
///
/// # Safety
/// The matrix must be of `T`s on the host. Nobody else may use the task's tile, or write those that it reads.
unsafe fn run<T: Real>(task: Task, tiling: Tiling, matrix: Panel) -> bool {
    // SAFETY: the caller vouches for the tiles, and no source is the task's own tile.
    let (target, mut sources) = unsafe {
        let sources = task.sources().map(|tile| read::<T>(tiling.cells(matrix, tile)));
        (write::<T>(tiling.cells(matrix, task.tile)), sources)
    };
    match (sources.next(), sources.next()) {
        (None, _) => return factor_tile(target),
        (Some(left), Some(right)) => subtract(target, left, right, Par::Seq),
        (Some(corner), None) if task.kind() == TaskKind::Column => solve_upper_from_right(target, corner),
        (Some(corner), None) => solve_unit_lower_triangular_in_place(corner, target, Par::Seq),
    }
    true
}

struct State {
    queue: Queue,
    tasks: Tasks,
    stopped: bool,
}

/// What the threads of a tiled factorisation share.
struct Scheduler {
    state: Mutex<State>,
    /// Tells workers that there may be a task, or an end.
    changed: Condvar,
    /// Tells the calling thread of the end.
    ended: Condvar,
}

/// Ends the work of all threads when one of them leaves, even by a panic.
struct StopGuard<'a>(&'a Scheduler);

impl Drop for StopGuard<'_> {
    fn drop(&mut self) {
        self.0.state().stopped = true;
        self.0.changed.notify_all();
        self.0.ended.notify_all();
    }
}

impl Scheduler {
    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self, worker: usize, run: impl Fn(Task) -> bool) {
        let _guard = StopGuard(self);
        let mut state = self.state();
        while !state.stopped && !state.queue.is_done() {
            let Some(task) = state.queue.take() else {
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            drop(state);
            // Each worker that finds a task wakes one more, so no more wake than there are tasks.
            self.changed.notify_one();
            if !run(task) {
                return;
            }
            state = self.state();
            state.queue.end(task);
            state.tasks.add(worker, task);
        }
    }

    /// Reports the finished steps until the work ends or this thread is interrupted.
    fn watch(&self, mut progress: impl FnMut(usize)) -> Result<()> {
        let _guard = StopGuard(self);
        loop {
            interrupt::check()?;
            let waited = self.ended.wait_timeout_while(self.state(), POLL_INTERVAL, |state| !state.stopped);
            let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if state.stopped {
                return Ok(());
            }
            let steps = state.queue.steps;
            drop(state);
            progress(steps);
        }
    }
}

/// It stops at a pivot that is 0 or not finite, which stays on the diagonal.
///
/// # Safety
/// As for [`pivoted`], and `tiling` must be the matrix's.
pub(super) unsafe fn tiled(
    engine: &Engine,
    matrix: Panel,
    tiling: Tiling,
    progress: &mut dyn FnMut(u64),
) -> Result<Tasks> {
    let pool = host::threads(engine)?;
    let state = State {
        queue: Queue::new(tiling),
        tasks: Tasks::new(tiling, pool.current_num_threads()),
        stopped: false,
    };
    let scheduler = Scheduler { state: Mutex::new(state), changed: Condvar::new(), ended: Condvar::new() };
    let run = match matrix.precision {
        Precision::F64 => run::<f64>,
        Precision::F32 => run::<f32>,
    };
    // SAFETY: the queue hands out one task of a tile at a time, once the tiles that it reads are finished.
    let run = |task| unsafe { run(task, tiling, matrix) };
    pool.in_place_scope(|scope| {
        scope.spawn_broadcast(|_, thread| scheduler.work(thread.index(), run));
        scheduler.watch(|steps| progress(tiling.columns(steps)))
    })?;
    Ok(scheduler.state().tasks.clone())
}

/// Solves `L U x = target` in place, or the same with the transpose of `L U`.
///
/// # Safety
/// Both must be live on the host, with as many rows as `factors` has columns. Nobody else may use `target`, or
/// write `factors`.
pub(super) unsafe fn substitute(
    engine: &Engine,
    factors: Panel,
    transpose: Transpose,
    target: Panel,
) -> Result<()> {
    fn solve<T: Real>(factors: MatRef<T>, transpose: Transpose, mut target: MatMut<T>) {
        let threads = Par::rayon(rayon::current_num_threads());
        if transpose == Transpose::Yes {
            solve_lower_triangular_in_place(factors.transpose(), target.rb_mut(), threads);
            solve_unit_upper_triangular_in_place(factors.transpose(), target, threads);
        } else {
            solve_unit_lower_triangular_in_place(factors, target.rb_mut(), threads);
            solve_upper_triangular_in_place(factors, target, threads);
        }
    }
    // SAFETY: the caller vouches for the cells, and the type is theirs.
    host::threads(engine)?.install(|| unsafe {
        match factors.precision {
            Precision::F64 => solve::<f64>(read(factors), transpose, write(target)),
            Precision::F32 => solve::<f32>(read(factors), transpose, write(target)),
        }
    });
    Ok(())
}
