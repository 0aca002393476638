//! LU on a GPU: all of it through cuSOLVER, or tile by tile on several streams.

use fuselage::{Engine, Matrix, Storage, internal};
use fuselage_cuda::{Event, Gpu, LuStreams, Triangle};
use fuselage_runtime::Panel;

use super::condition::Transpose;
use super::tasks::{Task, TaskKind, Tasks, Tiling};
use crate::Result;

/// The worker of highest priority has the diagonal. The next ones have the tiles beside it, and the rest the updates that
/// can wait, which keep the device full meanwhile.
const DIAGONAL_WORKER: usize = 0;
const BORDER_WORKERS: [usize; 3] = [1, 2, 3];
const BULK_WORKERS: [usize; 2] = [4, 5];
/// The host queues so many steps beyond the last diagonal tile that it knows to be done.
const STEPS_AHEAD: usize = 2;

/// Room for cuSOLVER's work on the largest of some matrices. It must be made before the streams that use it.
fn workspace(engine: &Engine, gpu: &Gpu, matrices: &[Panel]) -> Result<Matrix> {
    let streams = gpu.lu_streams()?;
    let bytes = matrices
        .iter()
        .try_fold(0, |most, &matrix| streams.workspace_bytes(matrix).map(|bytes| bytes.max(most)))?;
    Ok(internal::allocate(engine, bytes.div_ceil(8), 1, Storage::F64)?)
}

/// # Safety
/// `matrix` must be square, live on this engine, and used by nobody else.
pub(super) unsafe fn pivoted(engine: &Engine, gpu: &Gpu, matrix: Panel, rows: &mut [u64]) -> Result<()> {
    let workspace = workspace(engine, gpu, &[matrix])?;
    // Its cells hold i64s, whose bits a transfer keeps.
    let exchanges = internal::allocate(engine, matrix.rows, 1, Storage::F64)?;
    // SAFETY: the caller vouches for the matrix, and the streams are dropped before the other two.
    unsafe {
        gpu.lu_streams()?.factor(BULK_WORKERS[0], matrix, Some(exchanges.address()), workspace.address())
    }?;
    for (row, other) in exchanges.to_vec::<f64>()?.into_iter().enumerate() {
        // After a NaN the library need not name a row. The pivots' check reports that.
        let other = (other.to_bits() as usize).wrapping_sub(1);
        rows.swap(row, if other < rows.len() { other } else { row });
    }
    Ok(())
}

fn worker_of(Task { step, tile: (row, col) }: Task) -> usize {
    match row.min(col) <= step + 1 {
        true if row == col => DIAGONAL_WORKER,
        true => BORDER_WORKERS[(2 * row.max(col) + usize::from(row < col)) % BORDER_WORKERS.len()],
        false => BULK_WORKERS[(row + col) % BULK_WORKERS.len()],
    }
}

/// # Safety
/// As for [`pivoted`], and `tiling` must be the matrix's.
pub(super) unsafe fn tiled(
    engine: &Engine,
    gpu: &Gpu,
    matrix: Panel,
    tiling: Tiling,
    progress: &mut dyn FnMut(u64),
) -> Result<Tasks> {
    let (cells, last) = (|tile| tiling.cells(matrix, tile), tiling.count - 1);
    let workspace = workspace(engine, gpu, &[cells((0, 0)), cells((last, last))])?;
    let (mut streams, mut tasks) = (gpu.lu_streams()?, Tasks::new(tiling, LuStreams::PRIORITIES.len()));
    // For each tile, who wrote it last, and when.
    let mut writes: Vec<Option<(usize, Event)>> = (0..tiling.count * tiling.count).map(|_| None).collect();
    for step in 0..tiling.count {
        if let Some(earlier) = step.checked_sub(STEPS_AHEAD) {
            writes[tiling.index((earlier, earlier))].iter().try_for_each(|(_, event)| event.wait())?;
            progress(tiling.columns(earlier + 1));
        }
        for task in tiling.step(step) {
            let (worker, target) = (worker_of(task), cells(task.tile));
            let needed =
                task.sources().chain([task.tile]).filter_map(|tile| writes[tiling.index(tile)].as_ref());
            needed
                .filter(|(writer, _)| *writer != worker)
                .try_for_each(|(_, event)| streams.follow(worker, event))?;
            let (left, right) = (cells((task.tile.0, step)), cells((step, task.tile.1)));
            // SAFETY: the tiles are the matrix's, and the streams are dropped before the workspace. The task follows the
            // last write of each tile that it uses, and a tile is read by others only once it is finished.
            unsafe {
                match task.kind() {
                    TaskKind::Diagonal => streams.factor(worker, target, None, workspace.address()),
                    TaskKind::Row => streams.divide(worker, Triangle::LowerLeft, left, target),
                    TaskKind::Column => streams.divide(worker, Triangle::UpperRight, right, target),
                    TaskKind::Update => streams.subtract(worker, left, right, target),
                }
            }?;
            writes[tiling.index(task.tile)] = Some((worker, streams.record(worker)?));
            tasks.add(worker, task);
        }
    }
    Ok(tasks)
}

/// Solves `L U x = target` in place, or the same with the transpose of `L U`.
///
/// # Safety
/// Both must be live on this engine, with as many rows as `factors` has columns. With the transpose, `target` must
/// be one column.
pub(super) unsafe fn substitute(
    gpu: &Gpu,
    factors: Panel,
    transpose: Transpose,
    target: Panel,
) -> Result<()> {
    let (triangles, target) = match transpose {
        Transpose::No => ([Triangle::LowerLeft, Triangle::UpperLeft], target),
        // This is `t(x) L U = t(target)`, and a column has the same layout as a packed row.
        Transpose::Yes => (
            [Triangle::UpperRight, Triangle::LowerRight],
            Panel { rows: 1, cols: target.rows, pitch: 1, ..target },
        ),
    };
    let streams = gpu.lu_streams()?;
    for triangle in triangles {
        // SAFETY: the caller vouches for both, and one worker does the two in order.
        unsafe { streams.divide(BULK_WORKERS[0], triangle, factors, target) }?;
    }
    Ok(())
}
