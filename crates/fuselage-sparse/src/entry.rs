//! Checks the arrays that a caller gives, and brings them into order.
//!
//! Duplicates are summed in f64, in the order given. Stored zeros are kept, and lose their sign.

use std::borrow::Cow;
use std::convert::identity;

use fuselage_plan::Format;

use crate::csr::check_shape;
use crate::error::require;
use crate::group::{Groups, group};
use crate::segments::{self, runs, tabulate};
use crate::{CsrPattern, Error, Index, Number, Result, Scheme, zeroed};

impl CsrPattern {
    /// The pattern and values of compressed rows, whose columns may be in any order and may repeat.
    pub fn from_rows<'a, I: Index, T: Number>(
        rows: u64,
        cols: u64,
        starts: &[I],
        columns: &[I],
        values: &'a [T],
    ) -> Result<(Self, Cow<'a, [T]>)> {
        check_shape::<I>(rows, cols)?;
        let (indices, given) = (columns.len(), values.len());
        require!(indices == given, "there are {indices} column indices, but {given} values");
        check_starts(rows, starts, indices)?;
        check_range(columns, cols, "column")?;
        let (starts, columns) =
            (tabulate(starts.len(), |at| starts[at])?, tabulate(indices, |at| columns[at])?);
        tidy(cols, starts, columns, Cow::Borrowed(values))
    }

    /// The pattern and values of entries that come in any order and may repeat.
    pub fn from_triplets<'a, I: Index, T: Number>(
        rows: u64,
        cols: u64,
        row_indices: &[I],
        column_indices: &[I],
        values: &'a [T],
    ) -> Result<(Self, Cow<'a, [T]>)> {
        check_shape::<I>(rows, cols)?;
        let (down, across, given) = (row_indices.len(), column_indices.len(), values.len());
        require!(
            down == given && across == given,
            "there are {down} row indices and {across} column indices, but {given} values"
        );
        I::check(given as u64, "entries")?;
        check_range(row_indices, rows, "row")?;
        check_range(column_indices, cols, "column")?;
        let Groups { starts, labels, sources } =
            group(row_indices, rows, |first| column_indices[first..].iter().copied())?;
        tidy(cols, starts, labels, Cow::Owned(I::wrap(sources).gather(values)?))
    }

    /// The pattern and values of BCSR arrays, which count in blocks. Every cell of a block is an entry.
    pub fn from_blocks<'a, I: Index, T: Number>(
        (block_rows, block_cols): (u64, u64),
        (height, width): (u32, u32),
        starts: &[I],
        columns: &[I],
        values: &'a [T],
    ) -> Result<(Self, Cow<'a, [T]>)> {
        Scheme { format: Format::Bcsr { height, width }, sigma: 1 }.check()?;
        let shape = block_rows.checked_mul(height.into()).zip(block_cols.checked_mul(width.into()));
        let overflow =
            || format!("{block_rows} x {block_cols} blocks of {height} x {width} overflow 64 bits");
        let (rows, cols) = shape.ok_or_else(|| Error::Malformed(overflow()))?;
        check_shape::<I>(rows, cols)?;
        let (height, width, blocks, given) = (height as usize, width as usize, columns.len(), values.len());
        require!(
            blocks.checked_mul(height * width) == Some(given),
            "there are {blocks} blocks of {height} x {width}, but {given} values"
        );
        check_starts(block_rows, starts, blocks)?;
        check_range(columns, block_cols, "block column")?;
        expand::<I, T, _>(rows, cols, values, |row| {
            (starts[row / height].at()..starts[row / height + 1].at()).flat_map(move |block| {
                let (col, cell) = (columns[block].at() * width, (block * height + row % height) * width);
                (0..width).map(move |across| ((col + across) as u64, cell + across))
            })
        })
    }

    /// The pattern and values of diagonals, laid out as [`Format::Banded`] says. Every slot inside the matrix is
    /// an entry.
    pub fn from_diagonals<'a, I: Index, T: Number>(
        rows: u64,
        cols: u64,
        offsets: &[I],
        values: &'a [T],
    ) -> Result<(Self, Cow<'a, [T]>)> {
        check_shape::<I>(rows, cols)?;
        let (diagonals, given) = (offsets.len(), values.len());
        require!(
            rows.checked_mul(diagonals as u64) == Some(given as u64),
            "there are {diagonals} diagonals of {rows} rows, but {given} values"
        );
        require!(offsets.is_sorted_by(|a, b| a < b), "the offsets of the diagonals must ascend");
        check_range(offsets, rows.saturating_add(cols).saturating_sub(1), "diagonal")?;
        expand::<I, T, _>(rows, cols, values, |row| {
            offsets.iter().enumerate().filter_map(move |(diagonal, &offset)| {
                let col = offset.into().checked_sub(rows - 1 - row as u64).filter(|&col| col < cols)?;
                Some((col, diagonal * rows as usize + row))
            })
        })
    }
}

fn check_starts<I: Index>(rows: u64, starts: &[I], entries: usize) -> Result<()> {
    let given = starts.len();
    require!(
        rows.checked_add(1) == Some(given as u64),
        "there must be one more row start than the {rows} rows, but there are {given}"
    );
    let (first, last) = (starts[0].at(), starts[given - 1].at());
    require!(first == 0, "the first row start must be 0, but it is {first}");
    if let Some(row) =
        runs(given - 1, |mut rows| rows.find(|&row| starts[row] > starts[row + 1])).flatten().next()
    {
        let (start, end) = (starts[row].at(), starts[row + 1].at());
        return Err(Error::Malformed(format!("the row starts fall from {start} to {end} after row {row}")));
    }
    require!(last == entries, "the row starts end at {last}, but there are {entries} column indices");
    Ok(())
}

fn check_range<I: Index>(indices: &[I], count: u64, what: &str) -> Result<()> {
    let is_outside = |&index: &I| index.into() >= count;
    let any =
        runs(indices.len(), |part| indices[part].iter().copied().max()).flatten().any(|max| is_outside(&max));
    match any.then(|| indices.iter().position(is_outside)).flatten() {
        None => Ok(()),
        Some(at) => Err(Error::Malformed(format!(
            "the {what} index {} at position {at} is out of range: there are {count} {what}s, counted from 0",
            indices[at].at()
        ))),
    }
}

/// The matrix whose rows have the columns, and the positions among `values`, that `row` gives.
fn expand<'a, I: Index, T: Number, Row: Iterator<Item = (u64, usize)>>(
    rows: u64,
    cols: u64,
    values: &[T],
    row: impl Fn(usize) -> Row + Sync,
) -> Result<(CsrPattern, Cow<'a, [T]>)> {
    let starts = segments::starts::<I>(rows, "entries", |at| row(at).count() as u64)?;
    let (count, start) = (rows as usize, |at: usize| starts[at].at());
    let (mut columns, mut cells) = (zeroed::<I>(start(count) as u64)?, zeroed::<T>(start(count) as u64)?);
    segments::fill(&mut columns, count, start, |at, columns| {
        columns.iter_mut().zip(row(at)).for_each(|(to, (col, _))| *to = I::of(col));
    });
    segments::fill(&mut cells, count, start, |at, cells| {
        cells.iter_mut().zip(row(at)).for_each(|(to, (_, source))| *to = values[source]);
    });
    tidy(cols, starts, columns, Cow::Owned(cells))
}

/// Sorts rows and sums their duplicates. Values that need no change are not copied.
fn tidy<I: Index, T: Number>(
    cols: u64,
    starts: Vec<I>,
    columns: Vec<I>,
    values: Cow<[T]>,
) -> Result<(CsrPattern, Cow<[T]>)> {
    let (rows, span) = (starts.len() - 1, |row: usize| starts[row].at()..starts[row + 1].at());
    if runs(rows, |mut rows| rows.all(|row| columns[span(row)].is_sorted_by(|a, b| a < b))).all(identity) {
        let is_signed_zero = |value: &T| value.widen().to_bits() == (-0.0f64).to_bits();
        let has_signed_zero =
            runs(values.len(), |part| values[part].iter().any(is_signed_zero)).any(identity);
        let values = match has_signed_zero {
            true => Cow::Owned(tabulate(values.len(), |at| T::narrow(values[at].widen() + 0.0))?),
            false => values,
        };
        return Ok((CsrPattern::new(cols, starts, columns), values));
    }

    // Each entry's column and position, sorted within its row.
    let mut places = tabulate(columns.len(), |at| [columns[at], I::of(at as u64)])?;
    drop(columns);
    segments::fill(&mut places, rows, |row| starts[row].at(), |_, row| row.sort_unstable());
    let runs = |row: usize| places[span(row)].chunk_by(|a, b| a[0] == b[0]);
    let csr = CsrPattern::collect::<I, _>(rows as u64, cols, |row| runs(row).map(|run| run[0][0].into()))?;
    let mut sums = zeroed::<T>(csr.entries())?;
    let sum = |run: &[[I; 2]]| T::narrow(run.iter().fold(0.0, |sum, [_, at]| sum + values[at.at()].widen()));
    let write = |row, sums: &mut [T]| sums.iter_mut().zip(runs(row)).for_each(|(to, run)| *to = sum(run));
    segments::fill(&mut sums, rows, |row| csr.starts().get(row) as usize, write);
    Ok((csr, Cow::Owned(sums)))
}
