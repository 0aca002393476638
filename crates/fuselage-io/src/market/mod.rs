//! Matrix Market: a banner, a line of sizes, and then entries (coordinate) or cells by column (array).

mod header;
mod write;

use fuselage_sparse::Index;

use self::header::{Banner, Header, Symmetry};
pub(crate) use self::write::write;
pub use self::write::{write_market_entries, write_market_head};
use crate::assemble::{assemble, check_shape, fits_u32};
use crate::bands::{Arena, Batch, Batches, Entry};
use crate::blocks::{Block, Blocks};
use crate::error::{Error, Result};
use crate::memory::{admit, byte_size, zeroed};
use crate::scan::{Words, passed_over};
use crate::stored::{Sorter, Spool};
use crate::{Cells, Contents, Csr, Dense, Opened, Order, ReadOptions, Stored, Value, parallel};

const COMMENT: u8 = b'%';

impl Header {
    /// Reads one entry from each line of a block that is neither blank nor a comment.
    fn body<T>(&self, block: &Block, entry: impl Fn(&mut Words) -> Result<T>) -> Result<Vec<T>> {
        let (mut entries, mut buffer) = (Vec::with_capacity(block.line_count()), Vec::new());
        for (line, text) in block.lines() {
            let mut words = Words::new(line, self.banner.commas.respell(text, &mut buffer));
            if line > self.line && words.has_data(COMMENT) {
                entries.push(entry(&mut words)?);
                words.finish(COMMENT)?;
            }
        }
        Ok(entries)
    }

    /// Refuses a matrix that memory cannot hold.
    fn admit(&self) -> Result<()> {
        let (rows, cols) = self.shape;
        let admitted = match self.banner.coordinate {
            true => check_shape(self.shape),
            false => {
                admit(format_args!("the size {rows} x {cols}"), byte_size(rows, cols, size_of::<f64>())?)
            }
        };
        admitted.map_err(|error| error.at_line(self.line))
    }

    fn entries<I: Index>(&self, block: &Block) -> Result<Vec<Entry<I>>> {
        let Banner { pattern, symmetry, .. } = self.banner;
        self.body(block, |words| {
            let row: I = position(words, "a row", self.shape.0)?;
            let col: I = position(words, "a column", self.shape.1)?;
            let value = if pattern { 1.0 } else { words.number("a number")? };
            if symmetry == Symmetry::Skew && row == col && value != 0.0 {
                return Err(words.error("the diagonal of a skew-symmetric matrix must be 0".into()));
            }
            Ok((row, col, value))
        })
    }

    /// The entry that a listed one implies.
    fn mirror<I: Index>(&self, (row, col, value): Entry<I>) -> Option<Entry<I>> {
        let symmetry = self.banner.symmetry;
        let value = if symmetry == Symmetry::Skew { -value } else { value };
        (symmetry != Symmetry::General && row != col).then_some((col, row, value))
    }

    fn check_count(&self, found: usize) -> Result<()> {
        match found as u64 {
            found if found == self.listed => Ok(()),
            found => {
                let message = format!("the sizes call for {} entries, but the file has {found}", self.listed);
                Err(Error::malformed(message).at_line(self.line))
            }
        }
    }
}

pub(crate) fn read(mut blocks: Blocks, options: &ReadOptions) -> Result<Contents> {
    let header = Header::read(&mut blocks, options)?;
    header.admit()?;
    let value = match (header.banner.coordinate, fits_u32(header.shape)) {
        (true, true) => read_coordinates::<u32>(blocks, &header).map(Value::Sparse),
        (true, false) => read_coordinates::<u64>(blocks, &header).map(Value::Sparse),
        (false, _) => read_array(blocks, &header).map(Value::Dense),
    }?;
    Ok(Contents { value, labels: None, notes: passed_over(header.titles) })
}

/// As [`read`], into temporary files.
pub(crate) fn store(mut blocks: Blocks, options: &ReadOptions) -> Result<Opened> {
    let (header, mut count) = (Header::read(&mut blocks, options)?, 0);
    let value = if header.banner.coordinate {
        let mut sorter = Sorter::new()?;
        let consume = |entries: Vec<Entry<u64>>| {
            count += entries.len();
            entries.into_iter().try_for_each(|entry| {
                sorter.push(entry, false)?;
                header.mirror(entry).map_or(Ok(()), |mirror| sorter.push(mirror, true))
            })
        };
        blocks.parse_each(|block| header.entries(block), consume)?;
        header.check_count(count)?;
        if header.shape.0 > header.listed {
            header.admit()?;
        }
        sorter.finish(header.shape, Cells::F64(Vec::new()))
    } else if header.banner.symmetry == Symmetry::General {
        let mut spool = Spool::new()?;
        let consume = |cells: Vec<f64>| spool.push(&cells).map(|()| count += cells.len());
        blocks.parse_each(|block| header.body(block, |words| words.number("a number")), consume)?;
        header.check_count(count)?;
        Stored::dense(header.shape, Order::ColumnMajor, header.shape.0, spool.finish('f')?)
    } else {
        header.admit()?;
        Stored::of_value(&Value::Dense(read_array(blocks, &header)?))
    }?;
    Ok(Opened { value, labels: None, notes: passed_over(header.titles) })
}

#[inline(always)]
fn position<I: Index>(words: &mut Words, what: &str, count: u64) -> Result<I> {
    match words.index(what, false)? {
        index if (1..=count).contains(&index) => Ok(I::of(index - 1)),
        index => Err(words.error(format!("expected {what} from 1 to {count}, found {index}"))),
    }
}

fn read_coordinates<I: Index>(blocks: Blocks, header: &Header) -> Result<Csr> {
    let (symmetry, rows) = (header.banner.symmetry, header.shape.0);
    // A count that cannot be held is more likely wrong than too large, so the entries are counted all the same.
    let copies = if symmetry == Symmetry::General { 1 } else { 2 };
    let (mut free, refusal) = match zeroed::<Entry<I>>(header.listed, copies) {
        Ok(free) => (free, None),
        Err(error) => (Vec::new(), Some(error)),
    };
    let arena = Arena::new(&mut free, rows);
    let mut batches = blocks.parse(|block| Ok(arena.group(&header.entries(block)?)))?;
    header.check_count(batches.iter().map(|batch| batch.count).sum())?;
    if let Some(error) = refusal {
        return Err(error);
    }
    if symmetry != Symmetry::General {
        refuse_both_triangles(&batches)?;
        let mirror = |&entry: &Entry<I>| header.mirror(entry);
        let mirrors =
            |batch: &Batch<I>| arena.group(&batch.entries.iter().filter_map(mirror).collect::<Vec<_>>());
        let mirrors = parallel::map(batches.iter(), mirrors);
        batches.extend(mirrors);
    }
    assemble(header.shape, &Batches(&batches, rows))
}

/// A "symmetric" file that lists an entry and its mirror would have both doubled.
fn refuse_both_triangles<I: Index>(batches: &[Batch<I>]) -> Result<()> {
    let entries = || batches.iter().flat_map(|batch| batch.entries);
    let lower = || entries().filter(|(row, col, _)| row > col);
    if lower().next().is_none() {
        return Ok(());
    }
    let upper = entries().filter(|(row, col, _)| row < col);
    let mut mirrors: Vec<_> = upper.map(|&(row, col, _)| (col, row)).collect();
    if mirrors.is_empty() {
        return Ok(());
    }
    mirrors.sort_unstable();
    let twice = lower().find(|&&(row, col, _)| mirrors.binary_search(&(row, col)).is_ok());
    twice.map_or(Ok(()), |&(row, col, _)| Err(both_triangles(row.into(), col.into())))
}

pub(crate) fn both_triangles(row: u64, col: u64) -> Error {
    let (row, col) = (row + 1, col + 1);
    Error::ambiguous(format!(
        "a symmetric file lists one triangle, but this has both ({row}, {col}) and ({col}, {row}); \
         if it lists the whole matrix, its banner must say `general`"
    ))
}

fn read_array(blocks: Blocks, header: &Header) -> Result<Dense> {
    let parts = blocks.parse(|block| header.body(block, |words| words.number("a number")))?;
    header.check_count(parts.iter().map(Vec::len).sum())?;
    let (rows, cols) = header.shape;
    let mut cells = zeroed(rows, cols)?;
    let listed = parts.into_iter().flatten();
    match header.banner.symmetry {
        Symmetry::General => cells.iter_mut().zip(listed).for_each(|(cell, value)| *cell = value),
        symmetry => {
            let (side, skew) = (rows as usize, symmetry == Symmetry::Skew);
            let lower = (0..side).flat_map(|col| (col + usize::from(skew)..side).map(move |row| (row, col)));
            for ((row, col), value) in lower.zip(listed) {
                cells[row * side + col] = if skew { -value } else { value };
                cells[col * side + row] = value;
            }
        }
    }
    Dense::new(rows, cols, Order::ColumnMajor, Cells::F64(cells))
}
