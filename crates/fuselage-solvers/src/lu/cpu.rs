//! LU on the CPU: panel by panel with pivoting, or tile by tile on rayon's threads.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use fuselage::{Engine, Precision};
use fuselage_cpu::Real;
use fuselage_cpu::dense::{PANEL, Triangle, View};
use fuselage_runtime::parallel;
use fuselage_runtime::{Panel, interrupt};

use super::condition::Transpose;
use super::queue::Queue;
use super::tasks::{Task, TaskKind, Tasks, Tiling};
use crate::{Result, host};

/// How often the calling thread polls the workers' progress.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// It stops at a pivot that is 0 or not finite, which stays on the diagonal.
///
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
        // SAFETY: the caller vouches for the cells, and the type is theirs.
        let factored = parallel::install(&pool, || unsafe {
            match matrix.precision {
                Precision::F64 => View::<f64>::new(matrix, true).factor_panel(first, rows),
                Precision::F32 => View::<f32>::new(matrix, true).factor_panel(first, rows),
            }
        });
        if !factored {
            break;
        }
    }
    Ok(())
}

/// Returns whether the factorisation can go on.
///
/// # Safety
/// The matrix must be of `T`s on the host. Nobody else may use the task's tile, or write those that it reads.
unsafe fn run<T: Real>(task: Task, tiling: Tiling, matrix: Panel) -> bool {
    let view = |tile| View::<T>::new(tiling.cells(matrix, tile), false);
    let (target, mut sources) = (view(task.tile), task.sources().map(view));
    // SAFETY: the caller vouches for the tiles, and no source is the task's own tile.
    unsafe {
        match (sources.next(), sources.next()) {
            (None, _) => return target.factor(None),
            (Some(left), Some(right)) => target.subtract(left, right),
            (Some(corner), None) if task.kind() == TaskKind::Column => {
                target.transposed().solve(corner.transposed(), Triangle::U.transposed());
            }
            (Some(corner), None) => target.solve(corner, Triangle::L),
        }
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
    let transposed = matches!(transpose, Transpose::Yes);
    // SAFETY: the caller vouches for the cells, and the type is theirs.
    parallel::install(&host::threads(engine)?, || unsafe {
        match factors.precision {
            Precision::F64 => View::<f64>::new(target, true).solve_lu(View::new(factors, true), transposed),
            Precision::F32 => View::<f32>::new(target, true).solve_lu(View::new(factors, true), transposed),
        }
    });
    Ok(())
}
