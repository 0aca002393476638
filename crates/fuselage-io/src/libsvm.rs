//! LIBSVM: on each line a label and then `index:value` pairs.

use std::io::{self, Write};

use crate::assemble::{Entries, assemble};
use crate::blocks::{Block, Blocks, Part};
use crate::error::{Error, Result};
use crate::print::{push_cell, push_index, write_items};
use crate::scan::{Commas, Words, passed_over};
use crate::stored::{Compressor, Spool};
use crate::{Cells, Contents, Csr, Dense, Opened, Order, ReadOptions, Stored, Value};

const COMMENT: u8 = b'#';

#[derive(Default)]
struct Rows {
    labels: Vec<f64>,
    /// Where each row's pairs end.
    ends: Vec<usize>,
    pairs: Vec<(u64, f64)>,
    has_zero: bool,
    /// The largest index, with the first line that has it.
    largest: Option<(u64, u64)>,
}

impl Part for Rows {
    fn bytes(&self) -> usize {
        self.labels.bytes() + self.ends.bytes() + self.pairs.bytes()
    }
}

fn parse(block: &Block, options: &ReadOptions) -> Result<Rows> {
    let (mut rows, mut room) = (Rows::default(), Vec::new());
    for (line, text) in block.lines() {
        let commas = Commas::of(Words::new(line, text).word(), |&byte| byte == b':', options);
        let mut words = Words::new(line, commas.respell(text, &mut room));
        let more = |words: &mut Words| words.peek().is_some_and(|first| first != COMMENT);
        if !words.has_data(COMMENT) {
            continue;
        }
        rows.labels.push(words.number("one label")?);
        if more(&mut words) && words.eat(b"qid:") {
            words.index("a query's number", false)?;
        }
        while more(&mut words) {
            let index = words.index("`index:value`", true)?;
            if index == 0 && options.zero_based == Some(false) {
                return Err(words.error("the index 0 appears, but indices were said to count from 1".into()));
            }
            rows.has_zero |= index == 0;
            if rows.largest.is_none_or(|(largest, _)| index > largest) {
                rows.largest = Some((index, line));
            }
            rows.pairs.push((index, words.attached_number("a number after the colon")?));
        }
        rows.ends.push(rows.pairs.len());
    }
    Ok(rows)
}

struct Listed {
    parts: Vec<Rows>,
    base: u64,
}

impl Entries for Listed {
    fn each(&self, mut visit: impl FnMut(u64, u64, f64)) {
        let mut row = 0;
        for part in &self.parts {
            let mut start = 0;
            for &end in &part.ends {
                part.pairs[start..end]
                    .iter()
                    .for_each(|&(index, value)| visit(row, index - self.base, value));
                (row, start) = (row + 1, end);
            }
        }
    }
}

/// Whether a line is text that cannot be meant as a row, not even as one with a bad label.
fn is_title(line: u64, text: &[u8]) -> bool {
    let is_pair = |word: &[u8]| word.first().is_some_and(u8::is_ascii_digit) && word.contains(&b':');
    let mut words = Words::new(line, text);
    let starts_with_letter =
        words.peek().is_some_and(|first| first.is_ascii_alphabetic() || !first.is_ascii());
    let (first, second) = (words.word(), words.word());
    starts_with_letter
        && Words::new(line, first).number("").is_err()
        && !first.split(|&byte| byte == b',').any(is_pair)
        && !is_pair(second)
        && !second.starts_with(b"qid:")
}

/// Passes over the text at the top, and counts its titles.
fn skip_titles(blocks: &mut Blocks, options: &ReadOptions) -> Result<u64> {
    let mut titles = 0;
    blocks.find(|line, text| {
        let has_data = line > options.skip_lines && Words::new(line, text).has_data(COMMENT);
        let is_title = has_data && is_title(line, text);
        titles += u64::from(is_title);
        Ok((has_data && !is_title).then_some(()))
    })?;
    Ok(titles)
}

/// What the rows so far show of the matrix's size.
#[derive(Default)]
struct Extent {
    rows: u64,
    has_zero: bool,
    largest: Option<(u64, u64)>,
}

impl Extent {
    fn add(&mut self, part: &Rows) {
        self.rows += part.labels.len() as u64;
        self.has_zero |= part.has_zero;
        self.largest = part.largest.into_iter().chain(self.largest).max_by_key(|&(index, _)| index);
    }

    /// The shape, and the first index.
    fn conclude(&self, options: &ReadOptions) -> Result<((u64, u64), u64)> {
        if self.rows == 0 {
            return Err(Error::malformed("the file holds no rows"));
        }
        let base = u64::from(!options.zero_based.unwrap_or(self.has_zero));
        let needed = self.largest.map_or(0, |(index, _)| index + 1 - base);
        let cols = options.width.unwrap_or(needed);
        if let Some((index, line)) = self.largest.filter(|_| needed > cols) {
            let message = format!("the index {index}, counted from {base}, lies beyond the width {cols}");
            return Err(Error::malformed(message).at_line(line));
        }
        Ok(((self.rows, cols), base))
    }
}

pub(crate) fn read(mut blocks: Blocks, options: &ReadOptions) -> Result<Contents> {
    let (titles, mut extent) = (skip_titles(&mut blocks, options)?, Extent::default());
    let parts = blocks.parse(|block| parse(block, options))?;
    parts.iter().for_each(|part| extent.add(part));
    let (shape, base) = extent.conclude(options)?;
    let labels = parts.iter().flat_map(|part| part.labels.iter().copied()).collect();
    Ok(Contents {
        value: Value::Sparse(assemble(shape, &Listed { parts, base })?),
        labels: Some(Dense::new(shape.0, 1, Order::RowMajor, Cells::F64(labels))?),
        notes: passed_over(titles),
    })
}

/// As [`read`], into temporary files.
pub(crate) fn store(mut blocks: Blocks, options: &ReadOptions) -> Result<Opened> {
    let (titles, mut extent) = (skip_titles(&mut blocks, options)?, Extent::default());
    let (mut matrix, mut labels) = (Compressor::new()?, Spool::new()?);
    let consume = |mut part: Rows| {
        let mut start = 0;
        for (row, &end) in (extent.rows..).zip(&part.ends) {
            let pairs = &mut part.pairs[std::mem::replace(&mut start, end)..end];
            pairs.sort_by_key(|&(index, _)| index);
            pairs.iter().try_for_each(|&(index, value)| matrix.push(row, index, value))?;
        }
        extent.add(&part);
        labels.push(&part.labels)
    };
    blocks.parse_each(|block| parse(block, options), consume)?;
    let (shape, base) = extent.conclude(options)?;
    Ok(Opened {
        value: matrix.finish(shape, base, Cells::F64(Vec::new()))?,
        labels: Some(Stored::dense((shape.0, 1), Order::RowMajor, 1, labels.finish('f')?)?),
        notes: passed_over(titles),
    })
}

/// Writes each row with the label 0 and indices from 1.
pub(crate) fn write(out: &mut dyn Write, matrix: &Csr, starts_file: bool) -> io::Result<()> {
    let (rows, cols) = matrix.shape();
    // The format has no sizes, so an empty last column is kept by one stored 0.
    let pad =
        starts_file && cols > 0 && (0..matrix.values.len()).all(|entry| matrix.columns.at(entry) + 1 < cols);
    write_items(out, rows, |text, row| {
        text.push('0');
        for entry in matrix.row(row) {
            text.push(' ');
            push_index(text, matrix.columns.at(entry) + 1, ':');
            push_cell(text, &matrix.values, entry);
        }
        if pad && row == 0 {
            text.push_str(&format!(" {cols}:0"));
        }
        text.push('\n');
    })
}
