//! The tasks of the tiled factorisation, and the count of who ran them.
//!
//! Tile (i, j) is updated once in each step before min(i, j). In that step it is finished: factorised if it is on
//! the diagonal, and else divided by that step's diagonal tile.

use std::fmt;

use fuselage::ErrorKind;
use fuselage_runtime::Panel;

use crate::{Error, Result};

/// The tasks grow with the cube of this.
const MAX_TILES: u64 = 512;
/// Three such tiles fit in a core's second-level cache, or nearly.
const CPU_TILE: u64 = 256;
/// A GPU needs large products, and yet enough steps to hide the diagonal behind them.
const GPU_TILES: u64 = 4;
const GPU_TILE_RANGE: (u64, u64) = (512, 4096);

/// A kind of task of the tiled factorisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskKind {
    /// The factorisation of a tile on the diagonal.
    Diagonal,
    /// The triangular solve of a tile to its right, which gives part of U.
    Row,
    /// The triangular solve of a tile below it, which gives part of L.
    Column,
    /// The subtraction of a product of those two from a later tile.
    Update,
}

const KINDS: [(TaskKind, &str); 4] = [
    (TaskKind::Diagonal, "diagonal"),
    (TaskKind::Row, "row solve"),
    (TaskKind::Column, "column solve"),
    (TaskKind::Update, "update"),
];

/// The row and column of a tile.
pub(super) type Tile = (usize, usize);

/// The work of one step on one tile, which it alone writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Task {
    pub step: usize,
    pub tile: Tile,
}

impl Task {
    pub fn kind(self) -> TaskKind {
        match (self.tile.0 == self.step, self.tile.1 == self.step) {
            (true, true) => TaskKind::Diagonal,
            (true, false) => TaskKind::Row,
            (false, true) => TaskKind::Column,
            (false, false) => TaskKind::Update,
        }
    }

    /// The other tiles that it reads, which must be finished: that of L, and then that of U.
    pub fn sources(self) -> impl Iterator<Item = Tile> {
        let Self { step, tile } = self;
        [(tile.0, step), (step, tile.1)].into_iter().filter(move |&source| source != tile)
    }
}

/// A square matrix, cut into tiles of which the last may be smaller.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    side: u64,
    tile: u64,
    /// The tiles along a side.
    pub count: usize,
}

impl Tiling {
    pub fn new(side: u64, tile: Option<u64>, on_gpu: bool) -> Result<Self> {
        let (least, (low, high)) = (side.div_ceil(MAX_TILES), GPU_TILE_RANGE);
        let usual = if on_gpu { (side / GPU_TILES).next_multiple_of(low).clamp(low, high) } else { CPU_TILE };
        let tile = tile.unwrap_or(usual.max(least));
        if tile < least {
            let why = format!("a tile of {tile} is too small for {side} rows: it must be at least {least}");
            return Err(Error::new(ErrorKind::Argument, why));
        }
        Ok(Self { side, tile: tile.min(side), count: side.div_ceil(tile) as usize })
    }

    /// The columns of so many tiles.
    pub fn columns(&self, tiles: usize) -> u64 {
        self.side.min(tiles as u64 * self.tile)
    }

    /// The position of a tile in a list of all.
    pub fn index(&self, (row, col): Tile) -> usize {
        row * self.count + col
    }

    pub fn cells(&self, matrix: Panel, (row, col): Tile) -> Panel {
        let (top, left) = (self.columns(row), self.columns(col));
        Panel {
            address: matrix.address + (left * matrix.pitch + top) * matrix.precision.storage().bytes(),
            rows: self.columns(row + 1) - top,
            cols: self.columns(col + 1) - left,
            ..matrix
        }
    }

    /// The tasks of a step, each after those that it needs. Tiles that are finished sooner come first.
    pub fn step(&self, step: usize) -> impl Iterator<Item = Task> {
        let count = self.count;
        let border = move |corner| {
            let arms = (corner + 1..count).flat_map(move |far| [(far, corner), (corner, far)]);
            [(corner, corner)].into_iter().chain(arms)
        };
        (step..count).flat_map(border).map(move |tile| Task { step, tile })
    }
}

/// The tasks that each worker ran. A worker is a thread of the CPU or a stream of a GPU.
///
/// It prints as a table of counts and shares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tasks {
    tile: u64,
    counts: Vec<[u64; KINDS.len()]>,
}

impl Tasks {
    pub(super) fn new(tiling: Tiling, workers: usize) -> Self {
        Self { tile: tiling.tile, counts: vec![[0; KINDS.len()]; workers] }
    }

    pub(super) fn add(&mut self, worker: usize, task: Task) {
        self.counts[worker][task.kind() as usize] += 1;
    }

    /// The side of a tile.
    pub fn tile(&self) -> u64 {
        self.tile
    }

    /// The number of workers.
    pub fn workers(&self) -> usize {
        self.counts.len()
    }

    /// The tasks of one kind that a worker ran.
    pub fn count(&self, worker: usize, kind: TaskKind) -> u64 {
        self.counts.get(worker).map_or(0, |counts| counts[kind as usize])
    }

    /// The tasks of one kind.
    pub fn total(&self, kind: TaskKind) -> u64 {
        (0..self.workers()).map(|worker| self.count(worker, kind)).sum()
    }
}

impl fmt::Display for Tasks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "worker")?;
        KINDS.iter().try_for_each(|(_, name)| write!(f, "{name:>17}"))?;
        for worker in 0..self.workers() {
            write!(f, "\n{worker:>6}")?;
            for (kind, _) in KINDS {
                let count = self.count(worker, kind);
                let share = 100.0 * count as f64 / self.total(kind).max(1) as f64;
                write!(f, "{:>17}", format!("{count} ({share:3.0}%)"))?;
            }
        }
        write!(f, "\n   all")?;
        KINDS.iter().try_for_each(|&(kind, _)| write!(f, "{:>17}", format!("{} (100%)", self.total(kind))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_of_steps_puts_each_task_after_those_that_it_needs() {
        let tiling = Tiling::new(13, Some(3), true).unwrap();
        let mut done = [[0; 5]; 5];
        for task in (0..tiling.count).flat_map(|step| tiling.step(step)) {
            assert!(task.sources().all(|(row, col)| done[row][col] == row.min(col) + 1), "{task:?}");
            assert_eq!(done[task.tile.0][task.tile.1], task.step);
            done[task.tile.0][task.tile.1] += 1;
        }
        assert_eq!(done[4], [1, 2, 3, 4, 5]);
    }
}
