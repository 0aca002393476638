//! The lines of a table that are not read as rows, and the notes on those that may have been meant as rows.

use super::field::{self, BLANKS, Field, split};
use super::layout::Layout;

/// Whether a line is blank, a comment or a Markdown fence. `#N/A` and `####` are cells, so in a comment a space
/// follows the hashes.
pub(super) fn is_blank_or_comment(line: &[u8]) -> bool {
    match line.trim_ascii() {
        [] | [b'#'] | [b'`', b'`', b'`', ..] => true,
        [b'#', rest @ ..] => rest.iter().find(|&&byte| byte != b'#') == Some(&b' '),
        _ => false,
    }
}

/// The first omitted line of each kind that gets a note.
#[derive(Clone, Copy, Default)]
pub(super) struct Omitted {
    /// In a single column, a blank line may be a missing value.
    blank: Option<u64>,
    separators: Option<u64>,
    commented_row: Option<u64>,
}

impl Omitted {
    /// Whether a line is left out. If it may have been meant as a row, it is recorded.
    #[inline]
    pub fn omits(&mut self, line: u64, text: &[u8], layout: &Layout) -> bool {
        let kind = match split(text, layout.separator).all(<[u8]>::is_empty) {
            false if !is_blank_or_comment(text) => return false,
            false if is_commented_row(text, layout) => &mut self.commented_row,
            // pandas writes the missing value of a single column as `""`.
            true if layout.width == 1 && text.contains(&b'"') => return false,
            true if layout.width == 1 => &mut self.blank,
            true if text.iter().any(|&byte| byte == b'"' || byte == layout.separator && byte != BLANKS) => {
                &mut self.separators
            }
            _ => return true,
        };
        kind.get_or_insert(line);
        true
    }

    /// Adds what a later part of the file omitted.
    pub fn merge(&mut self, later: Self) {
        self.blank = self.blank.or(later.blank);
        self.separators = self.separators.or(later.separators);
        self.commented_row = self.commented_row.or(later.commented_row);
    }

    pub fn notes(self) -> impl Iterator<Item = String> {
        let kinds = [
            (self.blank, "blank lines", "; write NA for a missing value"),
            (self.separators, "rows of bare separators", ""),
            (self.commented_row, "rows that start with `#`", ""),
        ];
        kinds.into_iter().filter_map(|(line, what, advice)| {
            Some(format!("{what} were left out, the first at line {}{advice}", line?))
        })
    }
}

fn is_commented_row(text: &[u8], layout: &Layout) -> bool {
    let text = text.trim_ascii_start().strip_prefix(b"#").unwrap_or_default();
    let kept = || split(text, layout.separator).zip(&layout.skipped).filter(|(_, skipped)| !**skipped);
    split(text, layout.separator).count() == layout.width
        && kept().any(|(word, _)| !word.is_empty())
        && kept().all(|(word, _)| field::read(word, None) != Field::Text)
}
