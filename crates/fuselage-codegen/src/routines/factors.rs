//! LU and its solves, Cholesky and eigenvalues: by the one block of `factors.cuh`, or by cuSOLVER between some kernels.

use fuselage_ir::Routine;
use fuselage_plan::{Limits, RoutineCall, Strided};

use super::{Launches, LibraryCall, Sequence, Source, fault_parameters};

const WARP: u64 = Limits::WARP;
const THREADS: u64 = 256;
/// The columns that a block of a small solve takes.
const SOLVE_WARPS: u64 = 4;

fn words(place: Strided) -> [u64; 3] {
    [place.address, place.row_stride, place.col_stride]
}

/// A plan holds the factors of LU transposed.
fn transposed(place: Strided) -> Strided {
    Strided { row_stride: place.col_stride, col_stride: place.row_stride, ..place }
}

pub(super) fn write(source: &mut Source, call: &RoutineCall) -> Launches {
    let side = call.operands[0].shape.cols.fixed().expect("inference fixes the side");
    match (call.routine, call.library_side()) {
        (Routine::LuSolve { transposed }, None) => small_solve(source, call, side, transposed),
        (_, None) => one_block(source, call, side),
        (_, Some(_)) => by_library(source, call, side),
    }
}

fn small_part(source: &mut Source, algorithm: &str, side: u64, head_bytes: u64, on_chip: bool) {
    source.set("algorithm", algorithm);
    source.set("side", side);
    source.set("head_bytes", head_bytes);
    source.set("on_chip", on_chip);
    source.part("factors.cu", "factors.cuh");
}

fn one_block(source: &mut Source, call: &RoutineCall, side: u64) -> Launches {
    let (even, is_lu) = (side.next_multiple_of(2), call.routine == Routine::Lu);
    let (algorithm, work_bytes) = match call.routine {
        Routine::Lu => ("lu", (side + 1) * (even + 1) * source.real.bytes()),
        Routine::Cholesky => ("cholesky", even * (even + 1) * source.real.bytes()),
        _ => ("eigen", 2 * even * (even + 1) * 8),
    };
    // A number for each warp, and later a rotation and a flag for each pair of rows.
    let head_bytes = (8 * WARP).max(28 * even / 2).next_multiple_of(16);
    let on_chip = head_bytes + work_bytes <= source.limits.block_shared_bytes;
    let threads = (side * side / 4).next_power_of_two().clamp(2 * WARP, Limits::BLOCK_THREADS);
    small_part(source, algorithm, side, head_bytes, on_chip);
    source.entry("fuselage_factor", threads, 64, head_bytes + if on_chip { work_bytes } else { 0 });

    let (matrix, target, fault) = (call.operands[0], call.target, call.fault);
    Launches::new(move |frame, sequence| {
        let (to, scratch) = (frame.locate(&target), if on_chip { 0 } else { sequence.reserve(work_bytes) });
        let places = [frame.locate(&matrix), if is_lu { transposed(to) } else { to }].map(words);
        let parameters = [places.as_flattened(), &[scratch], &fault_parameters(frame, fault)].concat();
        sequence.push("fuselage_factor", 1, &parameters);
    })
}

fn small_solve(source: &mut Source, call: &RoutineCall, side: u64, is_transposed: bool) -> Launches {
    small_part(source, "solve", side, 0, false);
    source.entry("fuselage_factor", SOLVE_WARPS * WARP, 64, 0);
    let views = [call.operands[0], call.operands[1], call.target];
    Launches::new(move |frame, sequence| {
        let ([lu, b, to], cols) = (views.map(|view| frame.locate(&view)), frame.count(views[2].shape.cols));
        let parameters =
            [&words(transposed(lu))[..], &[is_transposed.into()], &words(b), &words(to), &[cols]];
        sequence.push("fuselage_factor", cols.div_ceil(SOLVE_WARPS), &parameters.concat());
    })
}

fn by_library(source: &mut Source, call: &RoutineCall, side: u64) -> Launches {
    source.fill();
    source.set("threads", THREADS);
    source.part("factors_library.cu", "factors.cuh");
    for entry in ["permute", "pivots", "largest", "symmetric", "lower", "vectors"] {
        source.entry(&format!("fuselage_{entry}"), THREADS, 32, 0);
    }
    let (call, cell_bytes) = (call.clone(), source.real.bytes());
    let (cell_blocks, warp_blocks) = ((side * side).div_ceil(THREADS), side.div_ceil(THREADS / WARP));
    Launches::new(move |frame, sequence| {
        let (first, to) = (frame.locate(&call.operands[0]), frame.locate(&call.target));
        let (status, fault) = (sequence.reserve(8), fault_parameters(frame, call.fault));
        let check = |sequence: &mut Sequence| {
            let checked = [&words(first)[..], &[side, sequence.filled(1, 0)], &fault].concat();
            sequence.push("fuselage_largest", cell_blocks.min(8 * sequence.multiprocessors), &checked);
            checked
        };
        match call.routine {
            Routine::Lu => {
                check(sequence);
                let (pivots, pitch) = (sequence.reserve(8 * side), to.row_stride);
                let copy = [&words(first)[..], &words(transposed(to)), &[side, side, 0, 0]].concat();
                sequence.push("fuselage_permute", cell_blocks, &copy);
                sequence.call(LibraryCall::Lu { matrix: to.address, pitch, pivots, status });
                sequence.push(
                    "fuselage_pivots",
                    warp_blocks,
                    &[&[to.address, pitch, side, pivots][..], &fault].concat(),
                );
            }
            Routine::LuSolve { transposed } => {
                let (cols, pitch) = (frame.count(call.target.shape.cols), first.row_stride);
                let (work, origins) =
                    (sequence.reserve(side * cols * cell_bytes), first.address + side * pitch * cell_bytes);
                let (packed, blocks) = ([work, 1, side], (side * cols).div_ceil(THREADS));
                let [before, after] = if transposed { [0, origins] } else { [origins, 0] };
                let b = words(frame.locate(&call.operands[1]));
                sequence.push(
                    "fuselage_permute",
                    blocks,
                    &[&b[..], &packed, &[side, cols, before, 0]].concat(),
                );
                sequence.call(LibraryCall::Solve {
                    factors: first.address,
                    pitch,
                    transposed,
                    columns: work,
                    cols,
                });
                sequence.push(
                    "fuselage_permute",
                    blocks,
                    &[&packed[..], &words(to), &[side, cols, after, 1]].concat(),
                );
            }
            routine => {
                let (checked, matrix) = (check(sequence), sequence.reserve((side + 1) * side * cell_bytes));
                sequence.push("fuselage_symmetric", cell_blocks, &[&checked[..], &[matrix]].concat());
                let results = [[matrix, status, side], words(to)].concat();
                if routine == Routine::Cholesky {
                    sequence.call(LibraryCall::Cholesky { matrix, status });
                    sequence.push("fuselage_lower", cell_blocks, &[&results[..], &fault].concat());
                } else {
                    sequence.call(LibraryCall::Eigen {
                        matrix,
                        values: matrix + side * side * cell_bytes,
                        status,
                    });
                    sequence.push("fuselage_vectors", warp_blocks, &results);
                }
            }
        }
    })
}
