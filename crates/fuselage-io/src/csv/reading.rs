//! One line of a table, split at one separator, while the table's layout is not yet known.

use super::field::{self, BLANKS, Field, split, split_quoted};
use crate::{Decimal, ReadOptions};

/// In order of trust: a comma may also be a decimal mark, and a blank may be padding.
const SEPARATORS: [u8; 5] = [b'\t', b';', b'|', b',', BLANKS];

pub(super) struct Reading {
    pub separator: u8,
    pub fields: Vec<Field>,
    /// How many fields at the start are in quotes.
    pub quoted: usize,
}

impl Reading {
    pub fn new(text: &[u8], separator: u8, options: &ReadOptions) -> Self {
        let read = |(index, text)| match options.skip_columns.contains(&(index + 1)) {
            true => Field::Skipped,
            false => field::read(text, options.decimal),
        };
        let quoted = split_quoted(text, separator).take_while(|field| field.starts_with(b"\"")).count();
        Self { separator, fields: split(text, separator).enumerate().map(read).collect(), quoted }
    }

    /// The split that makes the most sense of a line.
    pub fn best(text: &[u8], usual: u8, options: &ReadOptions) -> Self {
        let usual = if usual == b',' && options.decimal == Some(Decimal::Comma) { b';' } else { usual };
        let whole = Self::new(text, usual, options);
        let others = SEPARATORS.iter().map(|&separator| Self::new(text, separator, options));
        let others =
            others.filter(|other| other.fields.len() > 1 && (other.separator != BLANKS || other.is_row(0)));
        let mut readings: Vec<_> = others.collect();
        readings.insert(if usual == b',' { readings.len() } else { 0 }, whole);
        let most_numbers = (0..readings.len()).rev().max_by_key(|&index| readings[index].numbers().count());
        readings
            .swap_remove(readings.iter().position(|reading| reading.is_row(0)).or(most_numbers).unwrap_or(0))
    }

    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        self.fields
            .iter()
            .filter_map(|field| if let Field::Number(value, _) = field { Some(*value) } else { None })
    }

    pub fn first_text(&self) -> Option<usize> {
        self.fields.iter().position(|&field| field == Field::Text)
    }

    /// The count of fields up to the last one that is not empty.
    pub fn used(&self) -> usize {
        self.fields.iter().rposition(|&field| field != Field::Empty).map_or(0, |last| last + 1)
    }

    /// Whether the fields from `first` on are all empty or left out, and at least one is `kind`.
    pub fn has_only(&self, kind: Field, first: usize) -> bool {
        let fields = &self.fields[first..];
        fields.contains(&kind) && fields.iter().all(|field| matches!(field, Field::Skipped | Field::Empty))
    }

    /// Whether the fields from `first` on hold a value and no text.
    pub fn is_row(&self, first: usize) -> bool {
        let fields = self.fields.get(first..).unwrap_or_default();
        let has_value = fields.iter().any(|field| matches!(field, Field::Number(..) | Field::Missing));
        // A line that is one empty field is `""`, since blank lines never come here.
        (has_value && !fields.contains(&Field::Text)) || self.fields == [Field::Empty]
    }

    /// Whether its numbers are several rising years, which often name columns.
    pub fn lists_years(&self) -> bool {
        self.numbers().count() > 1
            && self.numbers().all(|number| number.fract() == 0.0 && (1900.0..=2100.0).contains(&number))
            && self.numbers().is_sorted_by(|a, b| a < b)
    }
}
