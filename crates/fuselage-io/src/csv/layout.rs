//! Finds where a table's numbers start, below any title and header, and what separates them.

use super::field::{self, BLANKS, Field, Mark, resembles_value, split};
use super::omitted::{Omitted, is_blank_or_comment};
use super::reading::Reading;
use super::{maybe_header_note, no_column_left, no_numbers, not_a_number};
use crate::blocks::Blocks;
use crate::error::{Error, Result, quoted};
use crate::{Decimal, ReadOptions, Setting};

/// The search for the first row gives up after so many lines of text.
const MAX_LINES_ABOVE: usize = 200;

pub(super) struct Layout {
    pub separator: u8,
    pub first_line: u64,
    /// The fields of the first row.
    pub width: usize,
    /// For each of them, whether it is left out.
    pub skipped: Vec<bool>,
    /// The fields up to the last one that the header names.
    pub named: usize,
    /// Whether the first row is a likely header if a later one has numbers without quotes.
    pub is_first_row_quoted: bool,
    /// The lines that were left out between the header and the first row.
    pub omitted: Omitted,
    pub notes: Vec<String>,
}

/// Whether the fields after the first `skipped` are 0, 1, 2 and so on, as pandas names columns by default.
fn counts_up(text: &[u8], separator: u8, skipped: usize) -> bool {
    split(text, separator)
        .skip(skipped)
        .enumerate()
        .all(|(index, field)| field == index.to_string().as_bytes())
}

/// A line above the first row.
struct Above {
    line: u64,
    text: Vec<u8>,
    reading: Reading,
    /// Whether it is known to be the header.
    declared: bool,
}

impl Above {
    /// Whether it holds both text and numbers, and so may be a row with a mistake in it.
    fn is_mixed(&self) -> bool {
        !self.declared && self.reading.numbers().next().is_some()
    }

    /// A line whose only text is in columns that are left out, and which has empty cells, is more likely a row.
    fn may_be_header(&self, row: &Reading, options: &ReadOptions) -> bool {
        let names = self.names(row, options);
        let has_gap = names.fields.iter().skip(1).any(|&name| name == Field::Empty);
        self.declared || (!self.is_mixed() && (names.first_text().is_some() || !has_gap))
    }

    /// Its fields, split as those of `row` are.
    fn names(&self, row: &Reading, options: &ReadOptions) -> Reading {
        Reading::new(&self.text, row.separator, options)
    }

    /// Whether, as a header, it shows that the first field of `row` is the row's name. pandas and R's `write.csv`
    /// leave the first name empty. R's `write.table` omits it, and quotes all names but no number.
    fn shows_row_names(&self, row: &Reading, options: &ReadOptions) -> bool {
        let (names, width) = (self.names(row, options), row.fields.len());
        let is_first_empty = names.fields.len() == width && names.fields[0] == Field::Empty;
        let is_first_omitted = (names.fields.len() + 1, names.quoted + 1) == (width, width)
            && (1..width).contains(&row.quoted)
            && !matches!(row.fields[0], Field::Number(_, mark) if mark != Mark::None);
        self.may_be_header(row, options) && (is_first_empty || is_first_omitted)
    }

    fn error(&self, below_header: bool) -> Error {
        let index = self.reading.first_text().unwrap_or(0);
        let word = quoted(split(&self.text, self.reading.separator).nth(index).unwrap_or_default());
        let error = match below_header {
            true => not_a_number(&word),
            false => Error::ambiguous(format!(
                "{word} is not a number; if this line is a header or a title, say so with --header yes or --skip-lines"
            )),
        };
        error.at_line(self.line).at_field(index)
    }
}

pub(super) fn find(blocks: &mut Blocks, usual: u8, options: &ReadOptions) -> Result<Layout> {
    // `empty` holds the lines without content since the last one in `above`.
    let (mut above, mut empty) = (Vec::<Above>::new(), Vec::new());
    let found = blocks.find(|line, text| {
        let is_hint =
            text.trim_ascii().len() <= b"\"sep=;\"".len() && text.windows(4).any(|word| word == b"sep=");
        if line <= options.skip_lines || is_hint {
            return Ok(None);
        }
        let shows_row_names =
            |row: &Reading| above.last().is_some_and(|last| last.shows_row_names(row, options));
        let reading = Some(Reading::new(text, BLANKS, options))
            .filter(|row| row.is_row(1) && shows_row_names(row))
            .unwrap_or_else(|| Reading::best(text, usual, options));
        let width = reading.fields.len();
        if is_blank_or_comment(text) || (width > 1 && split(text, reading.separator).all(<[u8]>::is_empty)) {
            empty.extend((empty.len() < MAX_LINES_ABOVE).then(|| (line, text.to_vec())));
            return Ok(None);
        }
        let unnamed_index = reading.fields[0] == Field::Empty && counts_up(text, reading.separator, 1);
        let is_pandas_header = above.is_empty() && unnamed_index && width > 1;
        if is_pandas_header && options.header.is_none() && width == 2 {
            let message = "this may be pandas' header or a row with an empty cell; state --header yes or no";
            return Err(Error::ambiguous(format!("{}: {message}", quoted(text.trim_ascii()))).at_line(line));
        }
        let declared = above.is_empty() && options.header.unwrap_or(is_pandas_header);
        let first = usize::from(shows_row_names(&reading));
        let is_below_header = above.last().is_some_and(|last| {
            last.may_be_header(&reading, options)
                && (first == 1 || last.names(&reading, options).used() == width)
        });
        // A row without values is known by its header, or by a number for its name.
        let is_row = reading.is_row(first)
            || (is_below_header && reading.has_only(Field::Empty, first))
            || (first == 1 && reading.is_row(0) && reading.has_only(Field::Skipped, 1));
        if !declared && (options.header == Some(false) || is_row) {
            let (mut layout, mut omitted) =
                (settle(&above, line, text, &reading, options)?, Omitted::default());
            empty.iter().for_each(|(line, text)| _ = omitted.omits(*line, text, &layout));
            layout.omitted = omitted;
            if is_pandas_header || !is_row {
                layout.notes.extend(options.effect(Setting::Header, format!("made line {line} a row")));
            }
            return Ok(Some(layout));
        }
        empty.clear();
        above.push(Above { line, text: text.to_vec(), reading, declared });
        if above.len() > MAX_LINES_ABOVE { Err(no_rows(&above, options)) } else { Ok(None) }
    })?;
    found.ok_or_else(|| no_rows(&above, options))
}

fn no_rows(above: &[Above], options: &ReadOptions) -> Error {
    if let Some((Above { reading, .. }, earlier)) = above.split_last()
        && let row_names = earlier.iter().any(|header| header.shows_row_names(reading, options))
        && reading.has_only(Field::Skipped, row_names.into())
    {
        return no_column_left();
    }
    match above.iter().position(Above::is_mixed) {
        Some(index) => above[index].error(above.len() > 1),
        None if above.len() > 1 => above[1].error(true),
        None => no_numbers(),
    }
}

/// The layout of a table whose first row is `row`.
fn settle(above: &[Above], line: u64, text: &[u8], row: &Reading, options: &ReadOptions) -> Result<Layout> {
    let (separator, width) = (row.separator, row.fields.len());
    let row_names = above.last().is_some_and(|last| last.shows_row_names(row, options));
    let named = |above: &Above| {
        let names = above.names(row, options);
        names.used() + usize::from(row_names && names.fields.len() < width)
    };
    let position = above
        .iter()
        .rposition(|above| above.may_be_header(row, options) && (row.used()..=width).contains(&named(above)));
    refuse_doubtful(above, position, line, text, row, options)?;
    if let Some(column) = options.skip_columns.iter().find(|column| !(1..=width).contains(column)) {
        return Err(Error::malformed(format!("column {column} cannot be left out of {width}")).at_line(line));
    }

    let (header, mut notes) = (position.map(|position| &above[position]), Vec::new());
    if row_names {
        notes.push(
            "the first column has no name in the header, and was left out as the names of the rows".into(),
        );
    }
    if above.len() > usize::from(header.is_some()) {
        notes.push(format!("the numbers start at line {line}; the text above was passed over"));
    }
    if let (None, Some(last), Field::Number(_, Mark::None)) = (header, above.last(), row.fields[0])
        && (named(last) + 1, last.line + 1) == (width, line)
    {
        notes.push(format!(
            "line {} has one field fewer than the rows; if their first is a name, as R writes it, leave that out with --skip-columns 1",
            last.line
        ));
    }
    if let (Some(header), None) = (header.filter(|header| !header.declared), options.header)
        && let Some(word) = split(&header.text, separator).find(|word| resembles_value(word))
    {
        let (line, word) = (header.line, quoted(word));
        notes.push(format!(
            "line {line} was taken for a header, though {word} may be a value; --header yes or no decides"
        ));
    }
    if let (Some(first), Some(true)) = (above.first(), options.header)
        && (first.reading.is_row(0) || first.reading.numbers().next().is_some())
    {
        notes.extend(options.effect(Setting::Header, format!("left out line {}", first.line)));
    }
    let may_be_header = header.is_none() && options.header.is_none();
    let is_likely_header = may_be_header && (row.lists_years() || width > 1 && counts_up(text, separator, 0));
    notes.extend(is_likely_header.then(|| maybe_header_note(line)));

    let is_skipped = |(index, &field)| field == Field::Skipped || (index == 0 && row_names);
    Ok(Layout {
        separator,
        first_line: line,
        width,
        skipped: row.fields.iter().enumerate().map(is_skipped).collect(),
        named: header.map_or(0, named),
        is_first_row_quoted: may_be_header && !is_likely_header && row.quoted >= row.used().max(1),
        omitted: Omitted::default(),
        notes,
    })
}

/// Refuses lines above the first row that may be data, and a first row that may be one number.
fn refuse_doubtful(
    above: &[Above],
    header: Option<usize>,
    line: u64,
    text: &[u8],
    row: &Reading,
    options: &ReadOptions,
) -> Result<()> {
    let (separator, width) = (row.separator, row.fields.len());
    let named = |above: &Above| above.names(row, options).used();
    let after_header = header.map_or(0, |header| header + 1);
    for (index, doubtful) in above.iter().enumerate().skip(after_header).filter(|(_, above)| above.is_mixed())
    {
        let set_apart = line - doubtful.line > (above.len() - index) as u64 && named(doubtful) < row.used();
        if header.is_some() || !set_apart {
            return Err(doubtful.error(header.is_some()));
        }
    }
    // Below a header, words such as `5%` are bad cells and not a second header.
    let is_bad_cell = |field: &[u8]| {
        let word = String::from_utf8_lossy(field);
        word.contains(|c: char| c.is_numeric() || c == '#')
            && (width == 1 || !word.starts_with(char::is_alphabetic))
    };
    if let [.., first, second] = above
        && (width == 1 || named(first) == named(second))
        && [first.line + 1, second.line + 1] == [second.line, line]
        && split(&second.text, separator).all(is_bad_cell)
    {
        return Err(second.error(false));
    }
    if let Some(last) = above.last()
        && (header, separator, width, options.decimal) == (None, b',', 2, None)
        && last.line + 1 == line
        && matches!(field::read(text.trim_ascii(), Some(Decimal::Comma)), Field::Number(..))
    {
        let message = match named(last) {
            ..=1 => {
                "one name stands above it, so this may be one number or two; state --decimal point or comma"
                    .into()
            }
            names => format!(
                "{names} names stand above it; if line {} is a title, pass over it with --skip-lines",
                last.line
            ),
        };
        return Err(Error::ambiguous(format!("{}: {message}", quoted(text.trim_ascii()))).at_line(line));
    }

    if let Some(last) = above.last()
        && (header, separator) == (None, BLANKS)
        && width > 1
        && last.line + 1 == line
        && let grouped = String::from_utf8_lossy(text.trim_ascii()).replace(' ', "'")
        && matches!(field::read(grouped.as_bytes(), options.decimal), Field::Number(..))
    {
        let message = "this may be one number or several; remove the spaces between thousands, or pass over a title with --skip-lines";
        return Err(Error::ambiguous(format!("{}: {message}", quoted(text.trim_ascii()))).at_line(line));
    }
    Ok(())
}
