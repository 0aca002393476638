//! The k best cells of each row of a Tile operator.
//!
//! A row's state is a list of candidates with room for 2 k. When it fills up, the best k stay, and the worst of those
//! becomes the bar that later cells must beat. That takes linear time for any k and any order of the cells.

use std::cmp::Ordering;

use fuselage_ir::Top;

use crate::real::Real;

/// A cell's value and its position from 1.
type Candidate = [f64; 2];

/// A top-k result. A row's state is its count of candidates, its bar, and the candidates.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Best {
    pub top: Top,
    pub k: usize,
}

impl Best {
    /// The numbers in a row's state. They start as 0.
    pub fn words(self) -> usize {
        2 + 2 * 2 * self.k
    }

    fn order(self, one: &Candidate, other: &Candidate) -> Ordering {
        self.top.compare(one[0], other[0]).then(one[1].total_cmp(&other[1]))
    }

    /// Whether a cell to the right of all so far can be among the best.
    #[inline]
    fn admits(self, state: &[f64], value: f64) -> bool {
        state[0] < self.k as f64 || self.top.compare(value, state[1]).is_lt()
    }

    fn push(self, state: &mut [f64], candidate: Candidate) {
        let (head, list) = state.split_at_mut(2);
        let (list, mut count) = (list.as_chunks_mut().0, head[0] as usize);
        list[count] = candidate;
        count += 1;
        if count == self.k || count == list.len() {
            let (_, worst, _) = list[..count].select_nth_unstable_by(self.k - 1, |a, b| self.order(a, b));
            (count, head[1]) = (self.k, worst[0]);
        }
        head[0] = count as f64;
    }

    /// Takes in a row's cells from the column `first` on, counted from 0. `extreme` is the best of them.
    pub fn add<T: Real>(self, state: &mut [f64], extreme: f64, cells: &[T], first: usize) {
        if !self.admits(state, extreme) {
            return;
        }
        for (position, cell) in (first + 1..).zip(cells) {
            if self.admits(state, cell.wide()) {
                self.push(state, [cell.wide(), position as f64]);
            }
        }
    }

    /// Takes in the state of other columns of the row.
    pub fn merge(self, state: &mut [f64], other: &[f64]) {
        other[2..].as_chunks().0[..other[0] as usize]
            .iter()
            .for_each(|&candidate| self.push(state, candidate));
    }

    /// The row of the result.
    pub fn finish(self, state: &mut [f64]) -> impl Iterator<Item = f64> {
        let count = state[0] as usize;
        let list = &mut state[2..].as_chunks_mut().0[..count];
        list.sort_unstable_by(|a, b| self.order(a, b));
        list[..self.k].iter().map(move |candidate| candidate[usize::from(self.top.positions)])
    }
}
