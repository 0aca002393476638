//! The error of every call that involves more than a graph.

use std::fmt;

use crate::{GraphError, Span};

/// The result of a call into Fuselage.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A script, a builder's calls or a JSON graph are not a valid program.
    Script,
    /// Shapes do not fit together, or a value such as an index does not fit its operation.
    Shape,
    /// A program or a declared size is too large.
    Limit,
    /// A name, an option, a pointer, an overlap or an index of a sparse matrix is wrong.
    Argument,
    /// A template could not be rendered, or its kernel could not be compiled.
    Compile,
    /// The driver, a GPU or one of NVIDIA's libraries is absent or unusable. The message has the remedy.
    MissingLibrary,
    /// Memory ran out on the host or the device. The engine stays usable.
    OutOfMemory,
    /// A call to the driver failed, and later calls may succeed.
    Device,
    /// The GPU cannot be used again in this process.
    Fatal,
    /// The poll of [`interruptible`](crate::interruptible) ended a wait. The engine stays usable.
    Interrupted,
    /// The cache folder could not be read or changed, or a caller's callback failed to read or write.
    Io,
}

/// A failure, with its cause and, for a fault in a script, its place.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
enum Details {
    Program(GraphError),
    Other(ErrorKind, String),
}

impl Error {
    /// An error with no place, such as a transfer's callback returns to stop it.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details::Other(kind, message.into())))
    }

    pub(crate) fn argument(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Argument, message)
    }

    /// Whether it says that some value must be computed before a plan can be made.
    pub(crate) fn is_need(&self) -> bool {
        matches!(&*self.0, Details::Program(error) if error.need().is_some())
    }

    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        match &*self.0 {
            Details::Program(error) => match error.kind() {
                fuselage_ir::ErrorKind::Shape => ErrorKind::Shape,
                fuselage_ir::ErrorKind::Limit => ErrorKind::Limit,
                _ => ErrorKind::Script,
            },
            Details::Other(kind, _) => *kind,
        }
    }

    /// What is wrong, without the line and column that `Display` may put first.
    pub fn message(&self) -> &str {
        match &*self.0 {
            Details::Program(error) => error.message(),
            Details::Other(_, message) => message,
        }
    }

    /// The bytes of the script that are at fault.
    pub fn span(&self) -> Option<Span> {
        match &*self.0 {
            Details::Program(error) => error.span(),
            Details::Other(..) => None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &*self.0 {
            Details::Program(error) => error.fmt(f),
            Details::Other(_, message) => f.write_str(message),
        }
    }
}

impl From<GraphError> for Error {
    fn from(error: GraphError) -> Self {
        Self(Box::new(Details::Program(error)))
    }
}

#[doc(hidden)]
impl From<fuselage_codegen::Error> for Error {
    fn from(error: fuselage_codegen::Error) -> Self {
        Self::new(ErrorKind::Compile, error.to_string())
    }
}

#[doc(hidden)]
impl From<fuselage_sparse::Error> for Error {
    fn from(error: fuselage_sparse::Error) -> Self {
        use fuselage_sparse::Error::*;
        let kind = match error {
            Device(error) => return error.into(),
            Malformed(_) | Position { .. } => ErrorKind::Argument,
            TooNarrow { .. } | Padding { .. } => ErrorKind::Limit,
            Memory(_) | TooManyEntries { .. } => ErrorKind::OutOfMemory,
        };
        Self::new(kind, error.to_string())
    }
}

#[doc(hidden)]
impl From<fuselage_runtime::Error> for Error {
    fn from(error: fuselage_runtime::Error) -> Self {
        use fuselage_runtime::Error::*;
        let kind = match error {
            Missing { .. } => ErrorKind::MissingLibrary,
            Compile(_) => ErrorKind::Compile,
            OutOfMemory(_) => ErrorKind::OutOfMemory,
            Argument(_) => ErrorKind::Argument,
            Device(_) => ErrorKind::Device,
            Fatal(_) => ErrorKind::Fatal,
            Interrupted => ErrorKind::Interrupted,
        };
        Self::new(kind, error.to_string())
    }
}
