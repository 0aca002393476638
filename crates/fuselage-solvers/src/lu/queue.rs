//! The tasks that are ready, for threads that take them as they come free.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::tasks::{Task, TaskKind, Tile, Tiling};

/// Hands out first the task whose tile is finished in the earliest step. So the work that leads to the next
/// diagonal tile overtakes the remaining updates of earlier steps, which is the look-ahead.
pub(super) struct Queue {
    tiling: Tiling,
    /// For each tile, the tasks that have ended, and whether another is ready or running.
    tiles: Vec<(usize, bool)>,
    /// Each tile's last step and its distance from the diagonal, and then the tile.
    ready: BinaryHeap<Reverse<(usize, usize, Tile)>>,
    /// The diagonal tiles that are finished.
    pub steps: usize,
}

impl Queue {
    pub fn new(tiling: Tiling) -> Self {
        let tiles = vec![(0, false); tiling.count * tiling.count];
        let mut queue = Self { tiling, tiles, ready: BinaryHeap::new(), steps: 0 };
        queue.offer((0, 0));
        queue
    }

    fn next_of(&self, tile: Tile) -> Task {
        Task { step: self.tiles[self.tiling.index(tile)].0, tile }
    }

    fn is_finished(&self, tile: Tile) -> bool {
        self.next_of(tile).step > tile.0.min(tile.1)
    }

    fn offer(&mut self, tile: Tile) {
        let index = self.tiling.index(tile);
        let is_free = !self.tiles[index].1 && !self.is_finished(tile);
        if is_free && self.next_of(tile).sources().all(|source| self.is_finished(source)) {
            self.tiles[index].1 = true;
            self.ready.push(Reverse((tile.0.min(tile.1), tile.0.abs_diff(tile.1), tile)));
        }
    }

    pub fn take(&mut self) -> Option<Task> {
        self.ready.pop().map(|Reverse((.., tile))| self.next_of(tile))
    }

    /// Notes the end of a task that was taken.
    pub fn end(&mut self, task: Task) {
        let (Task { step, tile }, kind) = (task, task.kind());
        self.tiles[self.tiling.index(tile)] = (step + 1, false);
        self.steps += usize::from(kind == TaskKind::Diagonal);
        if kind == TaskKind::Update {
            return self.offer(tile);
        }
        for later in step + 1..self.tiling.count {
            if kind != TaskKind::Column {
                self.offer((later, tile.1));
            }
            if kind != TaskKind::Row {
                self.offer((tile.0, later));
            }
        }
    }

    /// Whether the last task has ended.
    pub fn is_done(&self) -> bool {
        self.steps == self.tiling.count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_diagonal_tile_overtakes_the_updates_of_the_step_before() {
        let (mut queue, mut order) = (Queue::new(Tiling::new(4, Some(1), false).unwrap()), Vec::new());
        while let Some(task) = queue.take() {
            order.push(task);
            queue.end(task);
        }
        let position = |step, tile| order.iter().position(|&task| task == Task { step, tile }).unwrap();
        assert!(position(1, (1, 1)) < position(0, (2, 2)));
        assert!(queue.is_done() && order.len() == 4 + 2 * 6 + 14);
    }
}
