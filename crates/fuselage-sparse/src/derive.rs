//! Follows recipes on the host.

use std::iter;
use std::ops::Range;

use fuselage_runtime::parallel;

use crate::csr::check_shape;
use crate::group::{Groups, group};
use crate::segments::{self, GRAIN, tabulate};
use crate::{CsrPattern, Derived, Error, Index, Indices, Method, Recipe, Result, Selection, product, zeroed};

impl CsrPattern {
    /// The pattern that a recipe makes of `sources` and of the `cells` of dense matrices, which are row-major. A
    /// product or a selection, which may be far larger than its sources, is refused if it has over `max_entries`.
    ///
    /// # Panics
    /// If their numbers or shapes do not fit the recipe.
    pub fn derive(
        recipe: &Recipe,
        sources: &[&Self],
        cells: &[&[f64]],
        max_entries: u64,
    ) -> Result<Derived<Self, Indices>> {
        if recipe.wide {
            derive::<u64>(recipe, sources, cells, max_entries)
        } else {
            derive::<u32>(recipe, sources, cells, max_entries)
        }
    }
}

fn derive<I: Index>(
    recipe: &Recipe,
    sources: &[&CsrPattern],
    cells: &[&[f64]],
    max_entries: u64,
) -> Result<Derived<CsrPattern, Indices>> {
    let Recipe { rows, cols, .. } = *recipe;
    check_shape::<I>(rows, cols)?;
    let pattern = match recipe.method {
        Method::Transposed => {
            let (pattern, positions) = sources[0].transposed()?;
            return Ok(Derived { sources: Some(positions), ..pattern.into() });
        }
        Method::Selected(selection) => {
            return select::<I>(
                recipe,
                selection,
                sources.first().copied(),
                cells.first().copied(),
                max_entries,
            );
        }
        Method::Table => return table::<I>(recipe, cells[0], cells[1]),
        Method::Union => CsrPattern::collect::<I, _>(rows, cols, |row| {
            merge(sources[0].columns_of(row), sources[1].columns_of(row))
        }),
        Method::Cbind => {
            let place = |end: &mut u64, part: &&CsrPattern| Some(std::mem::replace(end, *end + part.cols()));
            let firsts: Vec<u64> = sources.iter().scan(0, place).collect();
            CsrPattern::collect::<I, _>(rows, cols, |row| {
                let parts = sources.iter().zip(&firsts);
                parts.flat_map(move |(part, first)| part.columns_of(row).map(move |col| first + col))
            })
        }
        Method::Rbind => {
            let place = |end: &mut usize, part: &&CsrPattern| {
                Some(std::mem::replace(end, *end + part.rows() as usize))
            };
            let firsts: Vec<usize> = sources.iter().scan(0, place).collect();
            CsrPattern::collect::<I, _>(rows, cols, |row| {
                let part = firsts.partition_point(|&first| first <= row) - 1;
                sources[part].columns_of(row - firsts[part])
            })
        }
        Method::Product => product::pattern::<I>(sources[0], sources[1], max_entries),
        Method::Reshaped => reshape::<I>(recipe, sources[0]),
        Method::Nonzeros => CsrPattern::collect::<I, _>(rows, cols, |row| {
            let row = (0..).zip(&cells[0][row * cols as usize..][..cols as usize]);
            row.filter_map(|(col, &cell)| (cell != 0.0).then_some(col))
        }),
    };
    pattern.map(Derived::from)
}

/// Positions from 1 as indices from 0. `operand` is their column's number among the recipe's dense matrices.
fn positions<I: Index>(cells: &[f64], count: u64, operand: usize) -> Result<Vec<I>> {
    let is_bad = |&&cell: &&f64| !(cell >= 1.0 && cell.fract() == 0.0 && cell as u64 <= count);
    match segments::runs(cells.len(), |part| cells[part].iter().find(is_bad)).flatten().next() {
        Some(&value) => Err(Error::Position { operand, value, count }),
        None => tabulate(cells.len(), |at| I::of(cells[at] as u64 - 1)),
    }
}

fn select<I: Index>(
    &Recipe { rows, cols, .. }: &Recipe,
    Selection { first_row, row_step, first_col, band, stretches, keeps_sources }: Selection,
    source: Option<&CsrPattern>,
    listed: Option<&[f64]>,
    max_entries: u64,
) -> Result<Derived<CsrPattern, Indices>> {
    let height = source.map_or(rows, CsrPattern::rows);
    let listed = listed.map(|cells| positions::<u64>(cells, height, 0)).transpose()?;
    // The source's entries that a row takes. If it has no entries of its own to take, its columns.
    let taken = |row: usize| -> Range<u64> {
        let edge = |offset: i64| (row as i64).saturating_add(offset).clamp(0, cols as i64);
        let (low, high) = (edge(band.0), edge(band.1.saturating_add(1)).max(edge(band.0)));
        let from = listed.as_ref().map_or((first_row + row_step * row as i64) as u64, |listed| listed[row]);
        match source {
            _ if from >= height => 0..0,
            Some(source) if !stretches => {
                let find = |col: i64| source.search(from as usize, (col + first_col).max(0) as u64) as u64;
                find(low)..find(high)
            }
            Some(source) if source.row(from as usize).is_empty() => 0..0,
            _ => low as u64..high as u64,
        }
    };
    let starts = segments::starts::<I>(rows, "entries", |row| taken(row).end - taken(row).start)?;
    CsrPattern::check_entries(rows, cols, starts[rows as usize].into(), max_entries)?;
    let each_entry = |item: &(dyn Fn(u64) -> u64 + Sync)| {
        let mut items = CsrPattern::zeroed_entries::<I>(rows, cols, starts[rows as usize].into())?;
        let write = |row, items: &mut [I]| {
            items.iter_mut().zip(taken(row)).for_each(|(to, at)| *to = I::of(item(at)))
        };
        segments::fill(&mut items, rows as usize, |row| starts[row].at(), write);
        Ok::<_, Error>(items)
    };
    let columns = match source.filter(|_| !stretches) {
        Some(source) => each_entry(&|at| source.columns().get(at as usize).wrapping_sub(first_col as u64))?,
        None => each_entry(&|col| col)?,
    };
    let sources = keeps_sources.then(|| each_entry(&|at| at).map(I::wrap)).transpose()?;
    Ok(Derived { sources, ..CsrPattern::new(cols, starts, columns).into() })
}

fn reshape<I: Index>(&Recipe { rows, cols, .. }: &Recipe, source: &CsrPattern) -> Result<CsrPattern> {
    let width = source.cols();
    let starts = tabulate(rows as usize + 1, |row| match row as u64 * cols {
        cell if cell >= rows * cols => I::of(source.entries()),
        cell => I::of(source.search((cell / width) as usize, cell % width) as u64),
    })?;
    let mut columns = CsrPattern::zeroed_entries::<I>(rows, cols, source.entries())?;
    let write = |row: usize, columns: &mut [I]| {
        let moved = source.columns_of(row).map(|col| I::of((row as u64 * width + col) % cols));
        columns.iter_mut().zip(moved).for_each(|(to, col)| *to = col);
    };
    segments::fill(&mut columns, source.rows() as usize, |row| source.starts().get(row) as usize, write);
    Ok(CsrPattern::new(cols, starts, columns))
}

fn table<I: Index>(recipe: &Recipe, down: &[f64], across: &[f64]) -> Result<Derived<CsrPattern, Indices>> {
    let (Recipe { rows, cols, .. }, count) = (*recipe, down.len());
    I::check(count as u64, "entries")?;
    let (down, across) = (positions::<I>(down, rows, 0)?, positions::<I>(across, cols, 1)?);
    let Groups { starts, labels, sources } = group(&down, rows, |first| across[first..].iter().copied())?;
    // Each place's column and position in the lists, sorted within its row.
    let mut places = tabulate(count, |at| [labels[at], sources[at]])?;
    drop((down, across, labels, sources));
    let start = |row: usize| starts[row].at();
    segments::fill(&mut places, rows as usize, start, |_, row| row.sort_unstable());
    let runs = |row: usize| places[start(row)..start(row + 1)].chunk_by(|a, b| a[0] == b[0]);
    let pattern = CsrPattern::collect::<I, _>(rows, cols, |row| runs(row).map(|run| run[0][0].into()))?;

    let mut run_starts = zeroed::<I>(count as u64 + 1)?;
    let (used, rest) = run_starts.split_at_mut(pattern.entries() as usize);
    parallel::map(rest.chunks_mut(GRAIN), |ends| ends.fill(I::of(count as u64)));
    segments::fill(
        used,
        rows as usize,
        |row| pattern.starts().get(row) as usize,
        |row, firsts| {
            let mut next = start(row);
            for (first, run) in firsts.iter_mut().zip(runs(row)) {
                (*first, next) = (I::of(next as u64), next + run.len());
            }
        },
    );
    let runs = CsrPattern::new(count as u64, run_starts, tabulate(count, |at| places[at][1])?);
    Ok(Derived { runs: Some(runs), ..pattern.into() })
}

/// The numbers of either of two ascending sequences.
fn merge(left: impl Iterator<Item = u64>, right: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    let (mut left, mut right) = (left.peekable(), right.peekable());
    iter::from_fn(move || {
        let least = *left.peek().into_iter().chain(right.peek()).min()?;
        left.next_if_eq(&least);
        right.next_if_eq(&least);
        Some(least)
    })
}
