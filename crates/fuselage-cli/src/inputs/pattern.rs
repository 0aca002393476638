//! Generated sparse patterns. Each row is a function of its number, so threads can make any part.

use fuselage_io::{parallel, zeroed};
use serde::Deserialize;

use crate::failure::{Failure, Result};
use crate::inputs::random::{Draws, Uniform};

/// Rows that a thread makes at a time.
const BAND_ROWS: usize = 1 << 10;
/// A power law's rows have `MIN_DRAWS / u ^ (1 / EXPONENT)` draws, for a uniform `u`, up to `MAX_DRAWS`.
const MIN_DRAWS: f64 = 4.0;
const EXPONENT: f64 = 1.2;
const MAX_DRAWS: u64 = 200_000;
/// The shares of an R-MAT graph's edges in each quarter of its matrix, of each quarter of those, and so on.
const QUARTERS: [[f64; 2]; 2] = [[0.57, 0.19], [0.19, 0.05]];

/// How a pattern is made. Columns that are drawn twice in a row count once.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Recipe {
    /// Each point of a cube with its six neighbours.
    Stencil { side: u32 },
    /// The same number of draws in each row.
    Uniform { rows: u32, cols: u32, per_row: u32 },
    /// A few rows far longer than the rest.
    PowerLaw { rows: u32, cols: u32 },
    /// A graph of `2 ^ scale` nodes whose hubs have both long rows and long columns. `per_row` is the mean of the draws.
    Rmat { scale: u8, per_row: u32 },
    /// Each cell is stored with this probability.
    #[serde(skip)]
    Scattered { rows: u32, cols: u32, density: f64 },
}

impl Recipe {
    pub fn shape(self) -> (u64, u64) {
        match self {
            Self::Stencil { side } => (u64::from(side).saturating_pow(3), u64::from(side).saturating_pow(3)),
            Self::Rmat { scale, .. } => {
                (2u64.saturating_pow(scale.into()), 2u64.saturating_pow(scale.into()))
            }
            Self::Uniform { rows, cols, .. }
            | Self::PowerLaw { rows, cols }
            | Self::Scattered { rows, cols, .. } => (rows.into(), cols.into()),
        }
    }

    /// The entries to expect, or a lower bound where they are not known beforehand.
    pub fn rough_entries(self) -> u64 {
        let (rows, cols) = self.shape();
        match self {
            Self::Uniform { per_row, .. } | Self::Rmat { per_row, .. } => rows.saturating_mul(per_row.into()),
            Self::Scattered { density, .. } => (rows as f64 * cols as f64 * density).round() as u64,
            Self::Stencil { .. } | Self::PowerLaw { .. } => rows,
        }
    }

    /// Gives a row's columns, in any order and perhaps repeated.
    fn row(self, row: u64, mut draws: Draws, mut add: impl FnMut(u64)) {
        let cols = self.shape().1;
        match self {
            _ if cols == 0 => {}
            Self::Stencil { side } => {
                let side = u64::from(side);
                let steps = [1, side, side * side];
                steps
                    .iter()
                    .rev()
                    .filter(|&step| !(row / step).is_multiple_of(side))
                    .for_each(|step| add(row - step));
                add(row);
                steps.iter().filter(|&step| row / step % side + 1 < side).for_each(|step| add(row + step));
            }
            Self::Uniform { per_row, .. } => (0..per_row).for_each(|_| add(draws.below(cols))),
            Self::PowerLaw { .. } => {
                let count = ((MIN_DRAWS / draws.fraction().powf(EXPONENT.recip())) as u64).min(MAX_DRAWS);
                (0..count).for_each(|_| add(draws.below(cols)));
            }
            Self::Rmat { scale, per_row } => {
                let halves = (0..scale).map(|bit| QUARTERS[(row >> bit & 1) as usize]);
                let share: f64 = halves.clone().map(|[left, right]| 2.0 * (left + right)).product();
                for _ in 0..(share * f64::from(per_row) + draws.fraction()) as u64 {
                    let goes_right = |[left, right]: [f64; 2]| draws.fraction() * (left + right) > left;
                    add(halves.clone().rev().map(goes_right).fold(0, |col, bit| 2 * col + u64::from(bit)));
                }
            }
            Self::Scattered { density: 0.0, .. } => {}
            Self::Scattered { density, .. } => {
                // The gaps between entries are geometric.
                let per_cell = (-density).ln_1p();
                let mut gap = || (draws.fraction().ln() / per_cell) as u64;
                let mut col = gap();
                while col < cols {
                    add(col);
                    col = (col + 1).saturating_add(gap());
                }
            }
        }
    }
}

/// The positions of a matrix's entries, as CSR with rising columns.
pub struct Pattern {
    pub recipe: Recipe,
    pub starts: Vec<u64>,
    pub columns: Vec<u32>,
}

impl Pattern {
    pub fn new(recipe: Recipe, name: &str, seed: u64) -> Result<Self> {
        let (rows, cols) = recipe.shape();
        if cols > u32::MAX.into() {
            return Err(Failure::new(format!("a generated pattern has at most {} columns", u32::MAX)));
        }
        // Counting the entries of a pattern that is far too large would take hours.
        zeroed::<u32>(recipe.rough_entries(), 1).map_err(|error| Failure::new(error).about("its entries"))?;
        let (mut starts, draws) = (zeroed::<u64>(rows + 1, 1)?, Draws::new(name, seed));
        let count = |(band, lengths): (usize, &[u64])| {
            let (first, mut count) = ((band * BAND_ROWS) as u64, 0);
            (first..first + lengths.len() as u64)
                .for_each(|row| recipe.row(row, draws.fork(row), |_| count += 1));
            count
        };
        let counts: Vec<usize> = parallel::map(starts[1..].chunks(BAND_ROWS).enumerate(), count);

        let mut columns = zeroed::<u32>(counts.iter().sum::<usize>() as u64, 1)?;
        let mut rest = &mut columns[..];
        let slices: Vec<_> = counts.iter().flat_map(|&count| rest.split_off_mut(..count)).collect();
        let fill = |(band, (lengths, slice)): (usize, (&mut [u64], &mut [u32]))| {
            let (mut kept, mut drawn) = (0, Vec::new());
            for (row, length) in ((band * BAND_ROWS) as u64..).zip(lengths) {
                drawn.clear();
                recipe.row(row, draws.fork(row), |col| drawn.push(col as u32));
                drawn.sort_unstable();
                drawn.dedup();
                slice[kept..][..drawn.len()].copy_from_slice(&drawn);
                (*length, kept) = (drawn.len() as u64, kept + drawn.len());
            }
            kept
        };
        let kept: Vec<usize> = parallel::map(starts[1..].chunks_mut(BAND_ROWS).zip(slices).enumerate(), fill);

        // Repeats have left a gap after each band.
        let (mut from, mut to) = (0, 0);
        for (count, kept) in counts.into_iter().zip(kept) {
            if from != to {
                columns.copy_within(from..from + kept, to);
            }
            (from, to) = (from + count, to + kept);
        }
        columns.truncate(to);
        (1..starts.len()).for_each(|row| starts[row] += starts[row - 1]);
        Ok(Self { recipe, starts, columns })
    }

    /// The positions of the entries of some rows.
    pub fn entries(&self, rows: std::ops::Range<usize>) -> std::ops::Range<usize> {
        self.starts[rows.start] as usize..self.starts[rows.end] as usize
    }

    pub fn row(&self, row: usize) -> &[u32] {
        &self.columns[self.entries(row..row + 1)]
    }

    /// The value of the entry at `position`, which lies in `row`: the Laplacian's, or else one of `drawn`.
    #[inline]
    pub fn value(&self, row: usize, position: usize, drawn: Uniform) -> f64 {
        match self.recipe {
            Recipe::Stencil { .. } if self.columns[position] as usize == row => 6.0,
            Recipe::Stencil { .. } => -1.0,
            _ => drawn.at(position as u64),
        }
    }

    /// The value of each entry.
    pub fn values<T: bytemuck::Zeroable + Send>(
        &self,
        drawn: Uniform,
        narrow: impl Fn(f64) -> T + Sync,
    ) -> Result<Vec<T>> {
        let (rows, mut values) = (self.starts.len() - 1, zeroed::<T>(self.columns.len() as u64, 1)?);
        let mut rest = &mut values[..];
        let bands = (0..rows).step_by(BAND_ROWS).map(|first| first..rows.min(first + BAND_ROWS));
        let bands: Vec<_> = bands
            .flat_map(|band| Some((rest.split_off_mut(..self.entries(band.clone()).len())?, band)))
            .collect();
        parallel::map(bands.into_iter(), |(values, band)| {
            let first = self.starts[band.start] as usize;
            for row in band {
                self.entries(row..row + 1)
                    .for_each(|at| values[at - first] = narrow(self.value(row, at, drawn)));
            }
        });
        Ok(values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths(recipe: Recipe) -> Vec<usize> {
        let (pattern, (rows, cols)) = (Pattern::new(recipe, "A", 0).unwrap(), recipe.shape());
        assert_eq!(pattern.starts[rows as usize] as usize, pattern.columns.len());
        let row = |row| {
            assert!(pattern.row(row).iter().chain(&[cols as u32]).is_sorted_by(|a, b| a < b));
            pattern.row(row).len()
        };
        (0..rows as usize).map(row).collect()
    }

    #[test]
    fn a_stencil_joins_each_point_to_its_neighbours() {
        let pattern = Pattern::new(Recipe::Stencil { side: 3 }, "A", 0).unwrap();
        assert_eq!((pattern.row(0), pattern.row(13)), (&[0, 1, 3, 9][..], &[4, 10, 12, 13, 14, 16, 22][..]));
        assert_eq!(lengths(Recipe::Stencil { side: 20 }).iter().sum::<usize>(), 7 * 8000 - 6 * 400);
    }

    #[test]
    fn drawn_rows_have_the_stated_lengths() {
        let mean = |recipe| lengths(recipe).iter().sum::<usize>() as f64 / 5000.0;
        let distinct = 100.0 * (1.0 - 0.99f64.powi(30));
        assert!((mean(Recipe::Uniform { rows: 5000, cols: 100, per_row: 30 }) - distinct).abs() < 0.2);
        for (density, expected) in [(0.0, 0.0), (0.1, 5.0), (1.0, 50.0)] {
            assert!(
                (mean(Recipe::Scattered { rows: 5000, cols: 50, density }) - expected).abs()
                    <= 0.03 * expected
            );
        }
        let long = lengths(Recipe::PowerLaw { rows: 5000, cols: u32::MAX });
        let share = long.iter().filter(|&&length| length >= 40).count() as f64 / 5000.0;
        assert!(long.iter().min() == Some(&4) && (share - 0.1f64.powf(EXPONENT)).abs() < 0.015);
    }

    #[test]
    fn the_hub_of_an_rmat_graph_has_a_long_row_and_a_long_column() {
        let recipe = Recipe::Rmat { scale: 12, per_row: 4 };
        let (rows, pattern) = (lengths(recipe), Pattern::new(recipe, "A", 0).unwrap());
        let column = pattern.columns.iter().filter(|&&col| col == 0).count();
        assert!((14_000..=16_384).contains(&pattern.columns.len()), "{}", pattern.columns.len());
        assert!(rows[0] > 300 && column.abs_diff(rows[0]) < 60, "{} and {column}", rows[0]);
    }
}
