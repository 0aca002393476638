//! The choices that a file cannot always make for itself.

use std::fmt;

use crate::Format;

/// The mark between the whole and the fractional part of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// One of the [`ReadOptions`]. It displays as its flag on the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Setting {
    Header,
    SkipLines,
    SkipColumns,
    Decimal,
    LibsvmBase,
    LibsvmWidth,
}

impl Setting {
    /// Whether it means anything for a file in `format`.
    pub fn applies_to(self, format: Format) -> bool {
        match self {
            Self::Header | Self::SkipColumns => matches!(format, Format::Csv | Format::Tsv),
            Self::SkipLines | Self::Decimal => !matches!(format, Format::Npy | Format::Npz),
            Self::LibsvmBase | Self::LibsvmWidth => format == Format::Libsvm,
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Header => "--header",
            Self::SkipLines => "--skip-lines",
            Self::SkipColumns => "--skip-columns",
            Self::Decimal => "--decimal",
            Self::LibsvmBase => "--libsvm-base",
            Self::LibsvmWidth => "--libsvm-width",
        })
    }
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
    /// The options that were given for all files at once. Each gets a note if it changes this file.
    pub shared: &'a [Setting],
    /// Called as the file is read.
    pub progress: Option<Progress<'a>>,
}

impl ReadOptions<'_> {
    /// The note for an option that has had `effect` on a file, unless it was given for this file alone.
    pub(crate) fn effect(&self, setting: Setting, effect: impl fmt::Display) -> Option<String> {
        self.shared.contains(&setting).then(|| format!("{setting}, given for all inputs, {effect}"))
    }
}
