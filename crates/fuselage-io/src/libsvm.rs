//! LIBSVM: on each line a label and then `index:value` pairs.

use std::io::{self, Write};

use crate::assemble::{Entries, assemble};
use crate::blocks::{Block, Blocks, Part};
use crate::error::{Error, Result, quoted};
use crate::print::{push_cell, push_index, write_items};
use crate::scan::{Commas, Words, passed_over};
use crate::stored::{Compressor, Spool};
use crate::{Cells, Contents, Csr, Dense, Opened, Order, ReadOptions, Setting, Stored, Value};

const COMMENT: u8 = b'#';

#[derive(Default)]
struct Rows {
    labels: Vec<f64>,
    /// Where each row's pairs end.
    ends: Vec<usize>,
    pairs: Vec<(u64, f64)>,
    summary: Summary,
}

impl Part for Rows {
    fn bytes(&self) -> usize {
        self.labels.bytes() + self.ends.bytes() + self.pairs.bytes()
    }
}

/// Whether a comment or title says that indices count from 0, as those of scikit-learn do.
fn says_zero_based(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text).to_lowercase().replace(['-', '_'], " ").replace("zero", "0");
    // A point within a word stays, so that `from 0.5` is not `from 0`.
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '.').map(|word| word.trim_matches('.'));
    Vec::from_iter(words.filter(|word| !word.is_empty())).windows(2).any(|pair| {
        matches!(
            pair,
            ["0", "based" | "base" | "indexed" | "indexing" | "origin"]
                | ["at" | "from" | "with" | "base" | "origin", "0"]
        )
    })
}

/// The error for a line whose label is not one number.
#[cold]
fn bad_label(line: u64, text: &[u8], error: Error) -> Error {
    let label = Words::new(line, text).word();
    let commas =
        |text: &[u8]| text.iter().take_while(|&&byte| byte != COMMENT).filter(|&&byte| byte == b',').count();
    let is_list = commas(label) > 0 && label.iter().all(|byte| b"0123456789+-.,".contains(byte));
    // With commas in the values too, the one in the label is a decimal mark.
    if !is_list || commas(text) > commas(label) {
        return error;
    }
    let message =
        format!("expected one label, found {}; several labels in a row are not supported", quoted(label));
    Error::unsupported(message).at_line(line).at_field(0)
}

fn parse(block: &Block, options: &ReadOptions) -> Result<Rows> {
    let (mut rows, mut buffer) = (Rows::default(), Vec::new());
    let summary = &mut rows.summary;
    for (line, text) in block.lines() {
        let commas = Commas::of(Words::new(line, text).word(), |&byte| byte == b':', options);
        let mut words = Words::new(line, commas.respell(text, &mut buffer));
        let more = |words: &mut Words| words.peek().is_some_and(|first| first != COMMENT);
        if !words.has_data(COMMENT) {
            summary.says_zero_based |= says_zero_based(text);
            continue;
        }
        rows.labels.push(words.number("one label").map_err(|error| bad_label(line, text, error))?);
        if more(&mut words) && words.eat(b"qid:") {
            words.number("a query's number")?;
            summary.has_queries = true;
        }
        while more(&mut words) {
            let index = words.index("`index:value`", true)?;
            if index == 0 && options.zero_based == Some(false) {
                return Err(words.error("the index 0 appears, but indices were said to count from 1".into()));
            }
            if index == 0 {
                summary.first_zero.get_or_insert(line);
            }
            if summary.largest.is_none_or(|(largest, _)| index > largest) {
                summary.largest = Some((index, line));
            }
            rows.pairs.push((index, words.attached_number("a number after the colon")?));
        }
        rows.ends.push(rows.pairs.len());
    }
    (summary.rows, summary.pairs) = (rows.labels.len() as u64, rows.pairs.len() as u64);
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

/// What a file, or some of its lines, shows beyond its numbers.
#[derive(Default)]
struct Summary {
    titles: u64,
    rows: u64,
    pairs: u64,
    /// The first line with the index 0.
    first_zero: Option<u64>,
    /// The largest index, with the first line that has it.
    largest: Option<(u64, u64)>,
    says_zero_based: bool,
    has_queries: bool,
}

impl Summary {
    /// Passes over the lines above the first row.
    fn of_top(blocks: &mut Blocks, options: &ReadOptions) -> Result<Self> {
        let mut summary = Self::default();
        blocks.find(|line, text| {
            let has_data = line > options.skip_lines && Words::new(line, text).has_data(COMMENT);
            if has_data && !is_title(line, text) {
                return Ok(Some(()));
            }
            summary.titles += u64::from(has_data);
            summary.says_zero_based |= says_zero_based(text);
            Ok(None)
        })?;
        Ok(summary)
    }

    fn merge(&mut self, later: &Self) {
        (self.rows, self.pairs) = (self.rows + later.rows, self.pairs + later.pairs);
        self.first_zero = self.first_zero.or(later.first_zero);
        self.largest = later.largest.into_iter().chain(self.largest).max_by_key(|&(index, _)| index);
        self.says_zero_based |= later.says_zero_based;
        self.has_queries |= later.has_queries;
    }

    /// The first index.
    fn base(&self, options: &ReadOptions) -> u64 {
        u64::from(!options.zero_based.unwrap_or(self.first_zero.is_some()))
    }

    /// The width that the largest index needs.
    fn min_width(&self, options: &ReadOptions) -> u64 {
        self.largest.map_or(0, |(index, _)| index + 1 - self.base(options))
    }

    fn shape(&self, options: &ReadOptions) -> Result<(u64, u64)> {
        if self.rows == 0 {
            return Err(Error::malformed("the file holds no rows"));
        }
        let (base, cols) = (self.base(options), options.width.unwrap_or(self.min_width(options)));
        if let Some((index, line)) = self.largest.filter(|_| self.min_width(options) > cols) {
            let message = format!("the index {index}, counted from {base}, lies beyond the width {cols}");
            return Err(Error::malformed(message).at_line(line));
        }
        Ok((self.rows, cols))
    }

    /// The notes on a file whose pairs gave so many distinct `entries`.
    fn notes(&self, entries: u64, options: &ReadOptions) -> Vec<String> {
        let mut notes = passed_over(self.titles);
        notes.extend(match (options.zero_based, self.first_zero) {
            (None, Some(line)) => Some(format!("indices were counted from 0, since line {line} has the index 0")),
            (None, None) if self.says_zero_based => Some(
                "no index is 0, so they were counted from 1, though the file's text says from 0; if so, give --libsvm-base 0"
                    .into(),
            ),
            (Some(true), None) => options.effect(Setting::LibsvmBase, "put an empty column first"),
            _ => None,
        });
        if let Some(width) = options.width.filter(|&width| width > self.min_width(options)) {
            notes.extend(options.effect(Setting::LibsvmWidth, format!("added empty columns up to {width}")));
        }
        notes.extend(self.has_queries.then(|| "the query numbers after `qid:` were left out".into()));
        if let repeats @ 1.. = self.pairs - entries {
            notes.push(format!("values whose index repeats in a row were summed: {repeats}"));
        }
        notes
    }
}

pub(crate) fn read(mut blocks: Blocks, options: &ReadOptions) -> Result<Contents> {
    let mut summary = Summary::of_top(&mut blocks, options)?;
    let parts = blocks.parse(|block| parse(block, options))?;
    parts.iter().for_each(|part| summary.merge(&part.summary));
    let labels = parts.iter().flat_map(|part| part.labels.iter().copied()).collect();
    let matrix = assemble(summary.shape(options)?, &Listed { parts, base: summary.base(options) })?;
    Ok(Contents {
        notes: summary.notes(matrix.values.len() as u64, options),
        value: Value::Sparse(matrix),
        labels: Some(Dense::new(summary.rows, 1, Order::RowMajor, Cells::F64(labels))?),
    })
}

/// As [`read`], into temporary files.
pub(crate) fn store(mut blocks: Blocks, options: &ReadOptions) -> Result<Opened> {
    let mut summary = Summary::of_top(&mut blocks, options)?;
    let (mut matrix, mut labels) = (Compressor::new()?, Spool::new()?);
    let consume = |mut part: Rows| {
        let mut start = 0;
        for (row, &end) in (summary.rows..).zip(&part.ends) {
            let pairs = &mut part.pairs[std::mem::replace(&mut start, end)..end];
            pairs.sort_by_key(|&(index, _)| index);
            pairs.iter().try_for_each(|&(index, value)| matrix.push(row, index, value))?;
        }
        summary.merge(&part.summary);
        labels.push(&part.labels)
    };
    blocks.parse_each(|block| parse(block, options), consume)?;
    let value = matrix.finish(summary.shape(options)?, summary.base(options), Cells::F64(Vec::new()))?;
    Ok(Opened {
        notes: summary.notes(value.entries(0..summary.rows)?.unwrap_or(0), options),
        value,
        labels: Some(Stored::dense((summary.rows, 1), Order::RowMajor, 1, labels.finish('f')?)?),
    })
}

/// Writes each row with the label 0 and indices from 1.
pub(crate) fn write(out: &mut dyn Write, matrix: &Csr, starts_file: bool) -> io::Result<()> {
    let (rows, cols) = matrix.shape();
    // The format has no sizes, so an empty last column is kept by one stored 0.
    let pad =
        starts_file && cols > 0 && (0..matrix.values.len()).all(|entry| matrix.columns.get(entry) + 1 < cols);
    write_items(out, rows, |text, row| {
        text.push('0');
        for entry in matrix.row(row) {
            text.push(' ');
            push_index(text, matrix.columns.get(entry) + 1, ':');
            push_cell(text, &matrix.values, entry);
        }
        if pad && row == 0 {
            text.push_str(&format!(" {cols}:0"));
        }
        text.push('\n');
    })
}
