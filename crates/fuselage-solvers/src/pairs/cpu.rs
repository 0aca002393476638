//! The products of two blocks on the CPU, in f32.

use std::ops::Range;

use bytemuck::cast_slice;
use fuselage::f16;
use fuselage_cpu::{Block, GemmJob, gemm};
use fuselage_cuda::Placed;
use fuselage_runtime::interrupt;
use fuselage_runtime::parallel;
use half::slice::HalfFloatSliceExt;
use rayon::ThreadPool;

use super::vectors::{Cell, Vectors};
use crate::{Products, Result};

/// The side of the products that a thread works on.
const TILE: usize = 256;
/// So many products of int8 values add up exactly in f32. Such runs are added in f64.
const RUN: usize = 1024;
/// The tiles for each thread between two reports.
const TILES_A_ROUND: usize = 4;
const LOW_40_BITS: u64 = (1 << 40) - 1;

/// Some vectors of a block, with their numbers among all.
struct Strip<'a> {
    bytes: &'a [u8],
    vectors: Range<u64>,
}

/// A tile's vectors and their products, by rows.
type Tile = (Range<u64>, Range<u64>, Vec<f64>);

/// Multiplies two blocks, and gives their checksum. `progress` gets the share that is done.
///
/// # Safety
/// The blocks must be live on the host, as `vectors` makes them.
pub(super) unsafe fn multiply(
    vectors: &Vectors,
    blocks: [&Placed; 2],
    pool: &ThreadPool,
    mut deliver: impl FnMut(Products),
    mut progress: impl FnMut(f64),
) -> Result<u64> {
    let [left, right] = blocks.map(|Placed { address, vectors: all }| {
        let length = ((all.end - all.start) * vectors.pitch) as usize;
        // SAFETY: the caller vouches for the block, which never changes.
        let bytes = unsafe { std::slice::from_raw_parts(*address as *const u8, length) };
        let strips = bytes.chunks(TILE * vectors.pitch as usize).zip(all.clone().step_by(TILE));
        Vec::from_iter(
            strips.map(|(bytes, first)| Strip { bytes, vectors: first..all.end.min(first + TILE as u64) }),
        )
    });
    let (count, round) = (left.len() * right.len(), pool.current_num_threads() * TILES_A_ROUND);
    let (is_diagonal, mut checksum) = (blocks[0].vectors == blocks[1].vectors, 0u64);
    for first in (0..count).step_by(round) {
        interrupt::check()?;
        let end = count.min(first + round);
        let work = |index: usize| {
            let tile = products(vectors, &left[index / right.len()], &right[index % right.len()]);
            (checksum_of(&tile, is_diagonal), tile)
        };
        let (sums, tiles): (Vec<u64>, Vec<Tile>) =
            parallel::install(pool, || parallel::map(first..end, work)).into_iter().unzip();
        checksum = sums.into_iter().fold(checksum, u64::wrapping_add);
        tiles.into_iter().for_each(|(rows, cols, cells)| deliver(Products { rows, cols, cells: &cells }));
        progress(end as f64 / count as f64);
    }
    Ok(checksum)
}

fn products(vectors: &Vectors, left: &Strip, right: &Strip) -> Tile {
    let [rows, cols] = [left, right].map(|strip| strip.bytes.len() / vectors.pitch as usize);
    let (mut sums, mut part) = (vec![0f64; rows * cols], vec![0f32; rows * cols]);
    let (mut left_run, mut right_run, fields) = (Vec::new(), Vec::new(), vectors.fields as usize);
    for run in (0..fields).step_by(RUN).map(|first| first..fields.min(first + RUN)) {
        let (left, right) =
            (widen(vectors, left, &run, &mut left_run), widen(vectors, right, &run, &mut right_run));
        let (out, counts) = (Block::packed(part.as_mut_ptr(), cols), [rows, run.len(), cols]);
        // SAFETY: the blocks are this thread's own vectors, which have these sizes.
        unsafe { gemm(GemmJob { left, right: right.transposed(), out, counts, subtract: false }) };
        sums.iter_mut().zip(&part).for_each(|(sum, &term)| *sum += f64::from(term));
    }
    if vectors.cell != Cell::Int8 {
        sums.iter_mut().for_each(|sum| *sum = f64::from(*sum as f32));
    }
    (left.vectors.clone(), right.vectors.clone(), sums)
}

/// Some fields of a strip's vectors in f32, a row for each vector.
fn widen(vectors: &Vectors, strip: &Strip, fields: &Range<usize>, room: &mut Vec<f32>) -> Block<f32> {
    let lines = strip.bytes.chunks(vectors.pitch as usize);
    let (rows, width) = (lines.len(), fields.len());
    room.resize(rows * width, 0.0);
    for (line, row) in lines.zip(room.chunks_mut(width)) {
        match vectors.cell {
            Cell::F16 => cast_slice::<u8, f16>(line)[fields.clone()].convert_to_f32_slice(row),
            Cell::F32 => row.copy_from_slice(&cast_slice(line)[fields.clone()]),
            Cell::Int8 => {
                row.iter_mut().zip(&line[fields.clone()]).for_each(|(to, &from)| *to = f32::from(from as i8))
            }
        }
    }
    Block::packed(room.as_mut_ptr(), width)
}

/// A block that is paired with itself holds each pair twice.
fn checksum_of((rows, cols, cells): &Tile, is_diagonal: bool) -> u64 {
    let pairs = rows.clone().flat_map(|i| cols.clone().map(move |j| (i, j))).zip(cells);
    (pairs.filter(|((i, j), _)| !is_diagonal || i < j))
        .map(|((i, j), &product)| 1 + ((product as i64 as u64).wrapping_mul(i * j) & LOW_40_BITS))
        .fold(0, u64::wrapping_add)
}
