//! Tables of numbers, as programs, spreadsheets and people save them.

mod field;
mod layout;
mod omitted;
mod reading;

use self::field::{Field, Mark, split, split_quoted, unquote};
use self::layout::Layout;
use self::omitted::Omitted;
use crate::blocks::{Block, Blocks, Part};
use crate::error::{Error, Result, quoted};
use crate::memory::zeroed;
use crate::stored::Spool;
use crate::{Cells, Contents, Dense, Opened, Order, ReadOptions, Setting, Stored, Value};

fn no_numbers() -> Error {
    Error::malformed("the file holds no numbers")
}

fn not_a_number(word: &str) -> Error {
    Error::malformed(format!("{word} is not a number; a column of text can be left out with --skip-columns"))
}

fn no_column_left() -> Error {
    Error::malformed("--skip-columns leaves no column to read")
}

fn maybe_header_note(line: u64) -> String {
    format!("line {line} was read as numbers; if it names the columns, say so with --header yes")
}

/// A cell that a message quotes as an example.
struct Example {
    line: u64,
    field: usize,
    text: String,
}

/// The rows of one block, each with all the fields of the layout.
#[derive(Default)]
struct Rows {
    cells: Vec<f64>,
    count: u64,
    /// The fields up to the last one that is not empty in some row.
    used: usize,
    /// For each field that is without a value in some row: in how many, and the first such line.
    gaps: Vec<(u64, u64)>,
    /// The first number with each [`Mark`].
    marks: [Option<Example>; 4],
    has_unquoted_number: bool,
    omitted: Omitted,
}

impl Part for Rows {
    fn bytes(&self) -> usize {
        self.cells.bytes()
    }
}

impl Rows {
    fn parse(block: &Block, layout: &Layout, options: &ReadOptions) -> Result<Self> {
        let mut rows = Self::default();
        for (line, text) in block.lines() {
            if !rows.omitted.omits(line, text, layout) {
                rows.count += 1;
                rows.push(line, text, layout, options).map_err(|error| error.at_line(line))?;
            }
        }
        Ok(rows)
    }

    fn push(&mut self, line: u64, text: &[u8], layout: &Layout, options: &ReadOptions) -> Result<()> {
        let ragged = || {
            let (found, Layout { first_line, width, .. }) = (split(text, layout.separator).count(), layout);
            Error::malformed(format!("expected {width} fields as in line {first_line}, found {found}"))
        };
        let mut fields = split_quoted(text, layout.separator);
        for index in 0..layout.width {
            let spelt = fields.next().ok_or_else(|| ragged().at_field(index))?;
            let text = unquote(spelt);
            let field =
                if layout.skipped[index] { Field::Skipped } else { field::read(text, options.decimal) };
            self.cells.push(match field {
                Field::Skipped => f64::NAN,
                Field::Number(value, mark) => {
                    self.has_unquoted_number |= spelt.len() == text.len();
                    self.marks[mark as usize].get_or_insert_with(|| Example {
                        line,
                        field: index,
                        text: quoted(text),
                    });
                    value
                }
                Field::Empty | Field::Missing => {
                    self.gaps.resize(layout.width, (0, u64::MAX));
                    self.gaps[index] = (self.gaps[index].0 + 1, self.gaps[index].1.min(line));
                    f64::NAN
                }
                Field::Text if layout.width == 1 => {
                    let advice = "lines above the numbers can be passed over with --skip-lines";
                    return Err(
                        Error::malformed(format!("{} is not a number; {advice}", quoted(text))).at_field(0)
                    );
                }
                Field::Text => return Err(not_a_number(&quoted(text)).at_field(index)),
            });
            if index >= self.used && field != Field::Empty {
                self.used = index + 1;
            }
        }
        fields
            .position(|spelt| !unquote(spelt).is_empty())
            .map_or(Ok(()), |extra| Err(ragged().at_field(layout.width + extra)))
    }

    /// Adds what the next block shows about the file, and gives its cells back.
    fn merge(&mut self, later: Self) -> Vec<f64> {
        self.omitted.merge(later.omitted);
        self.has_unquoted_number |= later.has_unquoted_number;
        (self.count, self.used) = (self.count + later.count, self.used.max(later.used));
        self.gaps.resize(self.gaps.len().max(later.gaps.len()), (0, u64::MAX));
        for (gap, (count, line)) in self.gaps.iter_mut().zip(later.gaps) {
            *gap = (gap.0 + count, gap.1.min(line));
        }
        self.marks.iter_mut().zip(later.marks).for_each(|(mark, later)| *mark = mark.take().or(later));
        later.cells
    }

    /// For a whole file: the fields that become columns, and the notes.
    fn conclude(&self, layout: &Layout, options: &ReadOptions) -> Result<(Vec<usize>, Vec<String>)> {
        if options.decimal.is_none() {
            check_marks(self)?;
        }
        // Nameless empty columns on the right come from a separator at the end of each line.
        let used = self.used.max(layout.named).max(1);
        let is_kept = |field: usize| field < used && !layout.skipped[field];
        if !(0..used).any(is_kept) {
            return Err(if options.skip_columns.is_empty() { no_numbers() } else { no_column_left() });
        }
        let mut notes = layout.notes.clone();
        let gaps = || self.gaps.iter().enumerate().filter(|&(field, gap)| is_kept(field) && gap.0 > 0);
        if let Some((line, field)) = gaps().map(|(field, gap)| (gap.1, field + 1)).min() {
            let count: u64 = gaps().map(|(_, gap)| gap.0).sum();
            notes.push(format!(
                "cells without a value became NaN: {count}, the first at line {line}, column {field}"
            ));
        }
        if layout.is_first_row_quoted && self.has_unquoted_number {
            notes.push(maybe_header_note(layout.first_line));
        }
        let mut omitted = layout.omitted;
        omitted.merge(self.omitted);
        notes.extend(omitted.notes());
        if used < layout.width {
            notes.push(format!("what follows column {used} is empty and has no name, and was left out"));
        }
        if !options.skip_columns.is_empty() {
            let columns = Vec::from_iter(options.skip_columns.iter().map(usize::to_string)).join(", ");
            notes.extend(options.effect(Setting::SkipColumns, format!("left out column {columns}")));
        }
        if let Some(Example { text, line, .. }) = &self.marks[Mark::Comma as usize] {
            notes.extend(
                options.effect(Setting::Decimal, format!("decided what {text} in line {line} means")),
            );
        }
        Ok(((0..layout.width).filter(|&field| is_kept(field)).collect(), notes))
    }
}

fn check_marks(file: &Rows) -> Result<()> {
    let first = |mark: Mark| file.marks[mark as usize].as_ref();
    let (example, why) = match (first(Mark::Point), first(Mark::Comma), first(Mark::DoubtfulComma)) {
        (Some(point), Some(comma), _) | (Some(point), None, Some(comma)) => {
            (comma, format!("has a comma, but {} in line {} has a point", point.text, point.line))
        }
        (None, None, Some(doubtful)) => (doubtful, "may have a decimal comma or a thousands comma".into()),
        _ => return Ok(()),
    };
    let message = format!("{} {why}; state the decimal mark with --decimal point or comma", example.text);
    Err(Error::ambiguous(message).at_line(example.line).at_field(example.field))
}

/// Reads a table whose separator is `usual` unless its first row shows another.
pub(crate) fn read(mut blocks: Blocks, usual: u8, options: &ReadOptions) -> Result<Contents> {
    let layout = layout::find(&mut blocks, usual, options)?;
    let (parts, mut file) = (blocks.parse(|block| Rows::parse(block, &layout, options))?, Rows::default());
    let parts: Vec<Vec<f64>> = parts.into_iter().map(|part| file.merge(part)).collect();
    let (kept, notes) = file.conclude(&layout, options)?;
    let mut cells = zeroed(file.count, kept.len() as u64)?;
    let parsed = parts.iter().flat_map(|part| part.chunks_exact(layout.width));
    for (row, all) in cells.chunks_exact_mut(kept.len()).zip(parsed) {
        row.iter_mut().zip(&kept).for_each(|(cell, &field)| *cell = all[field]);
    }
    let dense = Dense::new(file.count, kept.len() as u64, Order::RowMajor, Cells::F64(cells))?;
    Ok(Contents { value: Value::Dense(dense), labels: None, notes })
}

/// As [`read`], into a temporary file.
pub(crate) fn store(mut blocks: Blocks, usual: u8, options: &ReadOptions) -> Result<Opened> {
    let layout = layout::find(&mut blocks, usual, options)?;
    let (mut file, mut spool) = (Rows::default(), Spool::new()?);
    let parse = |block: &Block| {
        let (mut rows, mut skipped) = (Rows::parse(block, &layout, options)?, layout.skipped.iter().cycle());
        rows.cells.retain(|_| skipped.next() == Some(&false));
        Ok(rows)
    };
    blocks.parse_each(parse, |part| spool.push(&file.merge(part)))?;
    let (kept, notes) = file.conclude(&layout, options)?;
    let pitch = layout.skipped.iter().filter(|skipped| !**skipped).count() as u64;
    let value = Stored::dense((file.count, kept.len() as u64), Order::RowMajor, pitch, spool.finish('f')?)?;
    Ok(Opened { value, labels: None, notes })
}
