//! The fields of a line, and what each one means.

use crate::Decimal;

/// Stands for any run of blanks.
pub(super) const BLANKS: u8 = b' ';

/// Marks between thousands that are never decimal marks.
const GROUP_MARKS: [char; 4] = ['\u{a0}', '\u{202f}', '\'', '\u{2019}'];

/// The fields of a line, without their padding and quotes.
pub(super) fn split(line: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    split_quoted(line, separator).map(unquote)
}

/// The fields of a line, without their padding.
///
/// A row of numbers never spans lines, so no state passes from line to line and blocks can be parsed apart.
pub(super) fn split_quoted(line: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut inside = false;
    let is_end = move |&byte: &u8| {
        inside ^= byte == b'"';
        !inside && (byte == separator || separator == BLANKS && byte == b'\t')
    };
    line.split(is_end).map(<[u8]>::trim_ascii).filter(move |field| separator != BLANKS || !field.is_empty())
}

#[inline]
pub(super) fn unquote(field: &[u8]) -> &[u8] {
    match field {
        [b'"', inner @ .., b'"'] => inner.trim_ascii(),
        _ => field,
    }
}

/// Whether a word of text is more like a badly spelt value, such as `5%`, `#DIV/0!` or `n.a.`, than like a name.
pub(super) fn resembles_value(word: &[u8]) -> bool {
    let word = String::from_utf8_lossy(word);
    let letters = word.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
    match word.starts_with(char::is_alphabetic) {
        true => ["na", "none", "null", "nil", "missing"].contains(&&*letters),
        // `#` and `%` alone name columns, and `#a` starts a commented header.
        false if word.is_empty() || word == "#" || word == "%" => false,
        false if word.starts_with('#') => !word.contains(char::is_lowercase),
        false => letters.is_empty() || word.contains(char::is_numeric),
    }
}

/// What a number's spelling says of the file's decimal mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mark {
    None,
    Point,
    /// A decimal comma or, where the decimal mark is stated, any mark that the statement interprets.
    Comma,
    /// A comma that could as well group thousands, as in `1,234`.
    DoubtfulComma,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Field {
    Number(f64, Mark),
    Empty,
    /// A word such as `NA`.
    Missing,
    Text,
    /// Anything, in a column that is left out.
    Skipped,
}

#[inline]
pub(super) fn read(field: &[u8], decimal: Option<Decimal>) -> Field {
    match fast_float2::parse(field) {
        Ok(value) if !field.contains(&b'.') => Field::Number(value, Mark::None),
        Ok(value) if decimal != Some(Decimal::Comma) => Field::Number(value, Mark::Point),
        _ => read_unusual(field, decimal),
    }
}

fn read_unusual(field: &[u8], decimal: Option<Decimal>) -> Field {
    let text = String::from_utf8_lossy(field);
    let text = text.trim().replace('\u{2212}', "-");
    let grouped = |text: &str, point: char, group: char| {
        let (whole, fraction) = text.split_once(point).unwrap_or((text, ""));
        let group = whole.chars().find(|&mark| mark == group || GROUP_MARKS.contains(&mark));
        let whole = group.map_or(Some(whole.to_owned()), |group| ungroup(whole, group))?;
        let digits_around = whole.ends_with(|c: char| c.is_ascii_digit()) && !text.ends_with(point);
        let plain = if text.contains(point) { format!("{whole}.{fraction}") } else { whole };
        fast_float2::parse::<f64, _>(plain).ok().filter(|_| digits_around)
    };
    match &*text {
        "" => return Field::Empty,
        "NA" | "N/A" | "n/a" | "#N/A" | "null" | "NULL" | "None" => return Field::Missing,
        _ if text.eq_ignore_ascii_case("true") => return Field::Number(1.0, Mark::None),
        _ if text.eq_ignore_ascii_case("false") => return Field::Number(0.0, Mark::None),
        _ => {}
    }
    let with_point = grouped(&text, '.', ',').filter(|_| decimal != Some(Decimal::Comma));
    let with_comma = grouped(&text, ',', '.').filter(|_| decimal != Some(Decimal::Point));
    match (with_point, with_comma) {
        (Some(value), _) if !text.contains(['.', ',']) => Field::Number(value, Mark::None),
        (Some(value), Some(_)) if !text.contains(',') => Field::Number(value, Mark::Point),
        (Some(_), Some(value)) => Field::Number(value, Mark::DoubtfulComma),
        (Some(value), None) if decimal.is_some() && text.contains(',') => Field::Number(value, Mark::Comma),
        (Some(value), None) => Field::Number(value, Mark::Point),
        (None, Some(value)) => Field::Number(value, Mark::Comma),
        (None, None) => Field::Text,
    }
}

/// A whole number without the marks between its thousands, if they stand where they should.
fn ungroup(whole: &str, mark: char) -> Option<String> {
    let mut groups = whole.trim_start_matches(['-', '+']).split(mark);
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let first = groups.next()?;
    let sound = (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0');
    (sound && groups.all(|group| group.len() == 3 && digits(group))).then(|| whole.replace(mark, ""))
}
