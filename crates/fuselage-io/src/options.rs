//! The choices that a file cannot always make for itself.

/// The mark between the whole and the fractional part of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// Told, from any thread, how many bytes of a file have been read and how many it has (0 for a pipe).
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// How to read a file. What is `None` is worked out from the content.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct ReadOptions<'a> {
    /// CSV and TSV: whether the first row holds the names of the columns.
    pub header: Option<bool>,
    /// Lines of a text file to pass over before anything else.
    pub skip_lines: u64,
    /// CSV and TSV: fields to leave out, counted from 1. They may hold any text.
    pub skip_columns: &'a [usize],
    /// The decimal mark. In CSV and TSV, the other mark may then group thousands.
    pub decimal: Option<Decimal>,
    /// LIBSVM: whether indices count from 0. By default they count from 1 unless a 0 appears.
    pub zero_based: Option<bool>,
    /// LIBSVM: the column count. By default the largest index decides.
    pub width: Option<u64>,
    /// Called as the file is read.
    pub progress: Option<Progress<'a>>,
}
