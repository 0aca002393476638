//! What went wrong with a file, and where in it.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The system could not read or write the file.
    Io,
    /// The content breaks the format's rules.
    Malformed,
    /// The content has two readings, and an option must choose.
    Ambiguous,
    /// The file is not of a kind that holds a real matrix.
    Unsupported,
    /// A size overflows or exceeds the memory.
    TooLarge,
}

/// A failure to read or write a matrix file.
#[derive(Debug, thiserror::Error)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    path: Option<PathBuf>,
    line: Option<u64>,
    column: Option<u64>,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Box::new(Details { kind, message: message.to_string(), path: None, line: None, column: None }))
    }

    pub(crate) fn malformed(message: impl Display) -> Self {
        Self::new(ErrorKind::Malformed, message)
    }

    pub(crate) fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn ambiguous(message: impl Display) -> Self {
        Self::new(ErrorKind::Ambiguous, message)
    }

    pub(crate) fn in_file(mut self, path: &Path) -> Self {
        self.0.path = Some(path.to_owned());
        self
    }

    pub(crate) fn at_line(mut self, line: u64) -> Self {
        self.0.line = Some(line);
        self
    }

    /// Places the error in a field, counted from 0.
    pub(crate) fn at_field(mut self, field: usize) -> Self {
        self.0.column = Some(field as u64 + 1);
        self
    }

    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The line of a text file, from 1.
    pub fn line(&self) -> Option<u64> {
        self.0.line
    }

    /// The field of that line, from 1.
    pub fn column(&self) -> Option<u64> {
        self.0.column
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Details { message, path, line, column, .. } = &*self.0;
        let place = [
            path.as_ref().map(|path| path.display().to_string()),
            line.map(|line| format!("line {line}")),
            column.map(|column| format!("column {column}")),
        ];
        match place.into_iter().flatten().collect::<Vec<_>>().join(", ") {
            place if place.is_empty() => out.write_str(message),
            place => write!(out, "{place}: {message}"),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::UnexpectedEof => Self::malformed("the file is cut short"),
            _ => Self::new(ErrorKind::Io, error),
        }
    }
}

/// A piece of a file, made short and safe for a message.
pub(crate) fn quoted(text: &[u8]) -> String {
    const SHOWN: usize = 48;
    let start = String::from_utf8_lossy(&text[..text.len().min(SHOWN)]);
    let start = start.replace(char::is_control, "\u{fffd}");
    format!("`{start}{}`", if text.len() > SHOWN { "..." } else { "" })
}
