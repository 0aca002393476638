//! Tables of numbers, as programs, spreadsheets and people save them.

mod field;
mod layout;

use self::field::{Field, Mark, split};
use self::layout::Layout;
use crate::blocks::{Block, Blocks, Part};
use crate::error::{Error, Result, quoted};
use crate::memory::zeroed;
use crate::{Cells, Contents, Dense, Order, ReadOptions, Value};

/// Whether a line is blank, a comment or a Markdown fence. `#N/A` is a cell, so a comment starts with `# `.
fn is_aside(line: &[u8]) -> bool {
    matches!(line.trim_ascii(), [] | [b'#'] | [b'#', b' ' | b'#', ..] | [b'`', b'`', b'`', ..])
}

fn not_a_number(word: &str) -> Error {
    Error::malformed(format!("{word} is not a number; a column of text can be left out with --skip-columns"))
}

/// A cell that shows something about the file.
struct Witness {
    line: u64,
    field: usize,
    text: String,
}

/// The rows of one block, each with all the fields of the layout.
#[derive(Default)]
struct Rows {
    cells: Vec<f64>,
    /// The fields up to the last one that is not empty in some row.
    used: usize,
    /// For each field that is without a value in some row: in how many, and the first such line.
    gaps: Vec<(u64, u64)>,
    /// The first number with each [`Mark`].
    marks: [Option<Witness>; 4],
    /// The first line of bare separators with a row below it in this block, and the first without one.
    bare: (Option<u64>, Option<u64>),
}

impl Part for Rows {
    fn bytes(&self) -> usize {
        self.cells.bytes()
    }
}

impl Rows {
    fn parse(block: &Block, layout: &Layout, options: &ReadOptions) -> Result<Self> {
        let mut rows = Self::default();
        for (line, text) in block.lines().filter(|(_, text)| !is_aside(text)) {
            let is_bare = split(text, layout.separator).all(<[u8]>::is_empty);
            // pandas writes the missing value of a single column as `""`.
            if is_bare && (layout.width > 1 || !text.contains(&b'"')) {
                rows.bare.1.get_or_insert(line);
                continue;
            }
            rows.bare = (rows.bare.0.or(rows.bare.1), None);
            rows.push(line, text, layout, options).map_err(|error| error.at_line(line))?;
        }
        Ok(rows)
    }

    fn push(&mut self, line: u64, text: &[u8], layout: &Layout, options: &ReadOptions) -> Result<()> {
        let ragged = || {
            let (found, Layout { first_line, width, .. }) = (split(text, layout.separator).count(), layout);
            Error::malformed(format!("expected {width} fields as in line {first_line}, found {found}"))
        };
        let mut fields = split(text, layout.separator);
        for index in 0..layout.width {
            let text = fields.next().ok_or_else(|| ragged().at_field(index))?;
            let field =
                if layout.skipped[index] { Field::Skipped } else { field::read(text, options.decimal) };
            self.cells.push(match field {
                Field::Skipped => f64::NAN,
                Field::Number(value, mark) => {
                    self.marks[mark as usize].get_or_insert_with(|| Witness {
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
                Field::Text => {
                    return Err(not_a_number(&quoted(text)).at_field(index));
                }
            });
            if index >= self.used && field != Field::Empty {
                self.used = index + 1;
            }
        }
        fields
            .position(|text| !text.is_empty())
            .map_or(Ok(()), |extra| Err(ragged().at_field(layout.width + extra)))
    }
}

fn check_marks(parts: &[Rows]) -> Result<()> {
    let first = |mark: Mark| parts.iter().find_map(|part| part.marks[mark as usize].as_ref());
    let (witness, why) = match (first(Mark::Point), first(Mark::Comma), first(Mark::DoubtfulComma)) {
        (Some(point), Some(comma), _) | (Some(point), None, Some(comma)) => {
            (comma, format!("has a comma, but {} in line {} has a point", point.text, point.line))
        }
        (None, None, Some(doubtful)) => (doubtful, "may have a decimal comma or a thousands comma".into()),
        _ => return Ok(()),
    };
    let message = format!("{} {why}; state the decimal mark with --decimal point or comma", witness.text);
    Err(Error::ambiguous(message).at_line(witness.line).at_field(witness.field))
}

/// Reads a table whose separator is `usual` unless its first row shows another.
pub(crate) fn read(mut blocks: Blocks, usual: u8, options: &ReadOptions) -> Result<Contents> {
    let layout = layout::find(&mut blocks, usual, options)?;
    let parts = blocks.parse(|block| Rows::parse(block, &layout, options))?;
    check_marks(&parts)?;

    // Nameless empty columns on the right come from a separator at the end of each line.

    let used = parts.iter().map(|part| part.used).fold(layout.named.max(1), usize::max);
    let is_kept = |field: usize| field < used && !layout.skipped[field];
    let kept: Vec<usize> = (0..layout.width).filter(|&field| is_kept(field)).collect();
    let rows = parts.iter().map(|part| (part.cells.len() / layout.width) as u64).sum();
    let mut cells = zeroed(rows, kept.len() as u64)?;
    let parsed = parts.iter().flat_map(|part| part.cells.chunks_exact(layout.width));
    for (row, all) in cells.chunks_exact_mut(kept.len().max(1)).zip(parsed) {
        row.iter_mut().zip(&kept).for_each(|(cell, &field)| *cell = all[field]);
    }

    let mut notes = layout.notes;
    let gaps = || parts.iter().flat_map(|part| part.gaps.iter().enumerate()).filter(|&(at, _)| is_kept(at));
    if let Some((line, field)) =
        gaps().filter(|(_, gap)| gap.0 > 0).map(|(field, gap)| (gap.1, field + 1)).min()
    {
        let count: u64 = gaps().map(|(_, gap)| gap.0).sum();
        notes.push(format!(
            "cells without a value became NaN: {count}, the first at line {line}, column {field}"
        ));
    }
    let last_with_rows = parts.iter().rposition(|part| !part.cells.is_empty()).unwrap_or(0);
    let inner =
        |(index, part): (usize, &Rows)| part.bare.0.or(part.bare.1.filter(|_| index < last_with_rows));
    if let Some(line) = parts.iter().enumerate().find_map(inner) {
        notes.push(format!("rows of bare separators were left out, the first at line {line}"));
    }
    let dense = Dense::new(rows, kept.len() as u64, Order::RowMajor, Cells::F64(cells))?;
    Ok(Contents { value: Value::Dense(dense), labels: None, notes })
}
