//! Matrix Market: a banner, a line of sizes, and then entries (coordinate) or cells by column (array).

use std::io::{self, Write};

use rayon::prelude::*;

use crate::assemble::{Index, assemble, check_shape, fits_u32};
use crate::bands::{Batch, Batches, Entry, Room};
use crate::blocks::{Block, Blocks};
use crate::error::{Error, Result, quoted};
use crate::memory::{admit, byte_size, zeroed};
use crate::print::{push_cell, push_index, write_items};
use crate::scan::{Commas, Words, passed_over};
use crate::stored::{Sorter, Spool};
use crate::{Cells, Contents, Csr, Dense, Opened, Order, ReadOptions, Stored, Value};

const COMMENT: u8 = b'%';
/// The banner is looked for in so many lines, since a title may stand above it.
const BANNER_WITHIN: u64 = 100;

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
}

#[derive(Clone, Copy)]
struct Banner {
    coordinate: bool,
    pattern: bool,
    symmetry: Symmetry,
    commas: Commas,
}

struct Header {
    banner: Banner,
    shape: (u64, u64),
    /// The entries or cells that the file must list.
    listed: u64,
    /// The line of the sizes.
    line: u64,
    /// The lines of text above the banner.
    titles: u64,
}

impl Banner {
    /// The banner, unless the line does not start like one.
    fn parse(line: u64, text: &[u8], options: &ReadOptions) -> Result<Option<Self>> {
        let unquoted: Vec<u8> = text.iter().copied().filter(|&byte| byte != b'"').collect();
        let commas = Commas::of(Words::new(line, &unquoted).word(), u8::is_ascii_alphabetic, options);
        let mut room = Vec::new();
        let mut words =
            Words::new(line, if commas == Commas::Gaps { commas.respell(text, &mut room) } else { text });
        let [magic, object, format, field, symmetry] = [(); 5].map(|()| words.word().to_ascii_lowercase());
        let unknown = |field: usize, word: &[u8], known: &str| {
            Err(Error::malformed(format!("expected {known}, found {}", quoted(word))).at_field(field))
        };
        if !matches!(&*magic, b"%%matrixmarket" | b"%matrixmarket") {
            return Ok(None);
        }
        if object != b"matrix" {
            return unknown(1, &object, "`matrix`");
        }
        let coordinate = match &*format {
            b"coordinate" => true,
            b"array" => false,
            other => return unknown(2, other, "`coordinate` or `array`"),
        };
        let pattern = match &*field {
            b"real" | b"double" | b"integer" | b"unsigned-integer" => false,
            b"pattern" if coordinate => true,
            b"complex" => return Err(Error::unsupported("complex matrices are not supported").at_field(3)),
            other => return unknown(3, other, "`real`, `integer` or, with coordinates, `pattern`"),
        };
        let symmetry = match &*symmetry {
            b"general" => Symmetry::General,
            b"symmetric" | b"hermitian" => Symmetry::Symmetric,
            b"skew-symmetric" => Symmetry::Skew,
            other => return unknown(4, other, "`general`, `symmetric` or `skew-symmetric`"),
        };
        Ok(Some(Self { coordinate, pattern, symmetry, commas }))
    }

    fn sizes(self, line: u64, text: &[u8], titles: u64) -> Result<Header> {
        let mut room = Vec::new();
        let mut words = Words::new(line, self.commas.respell(text, &mut room));
        let (rows, cols) = (words.index("the row count", false)?, words.index("the column count", false)?);
        if self.symmetry != Symmetry::General && rows != cols {
            return Err(words.error(format!("a symmetric matrix must be square, not {rows} x {cols}")));
        }
        let listed = if self.coordinate {
            byte_size(rows, cols, 1)?;
            words.index("the count of entries", false)?
        } else {
            byte_size(rows, cols, size_of::<f64>())?;
            match self.symmetry {
                Symmetry::General => rows * cols,
                Symmetry::Symmetric => (rows * rows + rows) / 2,
                Symmetry::Skew => (rows * rows - rows) / 2,
            }
        };
        words.finish(COMMENT)?;
        Ok(Header { banner: self, shape: (rows, cols), listed, line, titles })
    }
}

impl Header {
    fn read(blocks: &mut Blocks, options: &ReadOptions) -> Result<Self> {
        let (mut banner, mut titles, mut no_banner) = (None::<Banner>, 0, None);
        let header = blocks.find(|line, text| {
            let mut words = Words::new(line, text);
            match banner {
                _ if line <= options.skip_lines || words.peek().is_none() => {}
                Some(banner) if words.has_data(COMMENT) => {
                    return banner.sizes(line, text, titles).map(Some).map_err(|error| error.at_line(line));
                }
                Some(_) => {}
                None => {
                    banner = Banner::parse(line, text, options).map_err(|error| error.at_line(line))?;
                    titles += u64::from(banner.is_none());
                    let found = quoted(text.trim_ascii());
                    let message = format!("expected the banner `%%MatrixMarket matrix ...`, found {found}");
                    no_banner.get_or_insert(Error::malformed(message).at_line(line).at_field(0));
                }
            }
            no_banner.take_if(|_| titles >= BANNER_WITHIN).map_or(Ok(None), Err)
        })?;
        header.ok_or_else(|| match banner {
            Some(_) => Error::malformed("the file ends before its line of sizes"),
            None => no_banner.unwrap_or_else(|| Error::malformed("the file is empty")),
        })
    }

    /// Reads one entry from each line of a block that is neither blank nor a comment.
    fn body<T>(&self, block: &Block, entry: impl Fn(&mut Words) -> Result<T>) -> Result<Vec<T>> {
        let (mut entries, mut room) = (Vec::with_capacity(block.line_count()), Vec::new());
        for (line, text) in block.lines() {
            let mut words = Words::new(line, self.banner.commas.respell(text, &mut room));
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

    fn check_count(&self, counts: impl Iterator<Item = usize>) -> Result<()> {
        match counts.sum::<usize>() as u64 {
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
        header.check_count([count].into_iter())?;
        if header.shape.0 > header.listed {
            header.admit()?;
        }
        sorter.finish(header.shape, Cells::F64(Vec::new()))
    } else if header.banner.symmetry == Symmetry::General {
        let mut spool = Spool::new()?;
        let consume = |cells: Vec<f64>| spool.push(&cells).map(|()| count += cells.len());
        blocks.parse_each(|block| header.body(block, |words| words.number("a number")), consume)?;
        header.check_count([count].into_iter())?;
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
        index if (1..=count).contains(&index) => Ok(I::narrow(index - 1)),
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
    let room = Room::new(&mut free, rows);
    let mut batches = blocks.parse(|block| Ok(room.group(&header.entries(block)?)))?;
    header.check_count(batches.iter().map(|batch| batch.count))?;
    if let Some(error) = refusal {
        return Err(error);
    }
    if symmetry != Symmetry::General {
        refuse_both_triangles(&batches)?;
        let mirror = |&entry: &Entry<I>| header.mirror(entry);
        let mirrors =
            |batch: &Batch<I>| room.group(&batch.entries.iter().filter_map(mirror).collect::<Vec<_>>());
        let mirrors: Vec<_> = batches.par_iter().map(mirrors).collect();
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
    header.check_count(parts.iter().map(Vec::len))?;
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

/// Writes Matrix Market text: the array form if `value` is dense, and else the coordinate form.
pub fn write_market(out: &mut dyn Write, value: &Value) -> io::Result<()> {
    let (rows, cols) = value.shape();
    match value {
        Value::Dense(dense) => {
            write_market_head(out, (rows, cols), None)?;
            write_items(out, rows * cols, |text, index| {
                push_cell(text, dense.cells(), dense.position(index % rows, index / rows));
                text.push('\n');
            })
        }
        Value::Sparse(sparse) => {
            write_market_head(out, (rows, cols), Some(sparse.values.len() as u64))?;
            write_market_entries(out, sparse, 0)
        }
    }
}

/// Writes the banner and the sizes: of the coordinate form if there is a count of entries.
pub fn write_market_head(
    out: &mut dyn Write,
    (rows, cols): (u64, u64),
    entries: Option<u64>,
) -> io::Result<()> {
    match entries {
        None => writeln!(out, "%%MatrixMarket matrix array real general\n{rows} {cols}"),
        Some(count) => writeln!(out, "%%MatrixMarket matrix coordinate real general\n{rows} {cols} {count}"),
    }
}

/// Writes the entries of rows that come after so many others.
pub fn write_market_entries(out: &mut dyn Write, rows: &Csr, before: u64) -> io::Result<()> {
    write_items(out, rows.shape().0, |text, row| {
        for entry in rows.row(row) {
            push_index(text, before + row + 1, ' ');
            push_index(text, rows.columns.at(entry) + 1, ' ');
            push_cell(text, &rows.values, entry);
            text.push('\n');
        }
    })
}
