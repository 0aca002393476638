//! The one error type of everything that can be wrong with a program before it runs.

use std::fmt;

use crate::{NodeId, Span};

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A script is not in the language, or lacks an output that was asked for.
    Script,
    /// A builder's calls or a JSON document do not describe a valid graph.
    Graph,
    /// The inputs' shapes or values do not fit the program.
    Shape,
    /// A program or a size is too large.
    Limit,
}

/// The form in which a value must be known before a graph can be typed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// As an input that is a number.
    Number,
    /// As an input that is a matrix.
    Matrix,
}

/// A fault in a program, or in the shapes that it was given.
///
/// It displays as its message, after the line and column if the program came from a script.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    span: Option<Span>,
    line_and_column: Option<(usize, usize)>,
    need: Option<Box<(NodeId, NodeId, Need)>>,
}

impl Error {
    /// An error with no place.
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        // A message may quote text that has not been checked, which must not steer a terminal or break a log's line.
        let shown = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() };
        Self {
            kind,
            message: message.into().chars().map(shown).collect(),
            span: None,
            line_and_column: None,
            need: None,
        }
    }

    /// The same error, pointing at `span`.
    #[doc(hidden)]
    #[must_use]
    pub fn at(self, span: impl Into<Option<Span>>) -> Self {
        Self { span: span.into(), line_and_column: None, ..self }
    }

    /// The same error in other words.
    #[doc(hidden)]
    #[must_use]
    pub fn reworded(&self, message: String) -> Self {
        Self { message, ..self.clone() }
    }

    /// The same error, which would go away if `operand` were an input of the node `user`. A program that gets it from
    /// [`TypedGraph::infer`](crate::TypedGraph::infer) computes that operand first. No derivative passes through it.
    #[doc(hidden)]
    #[must_use]
    pub fn needing(self, user: NodeId, operand: NodeId, need: Need) -> Self {
        Self { need: Some(Box::new((user, operand, need))), ..self }
    }

    /// What was given to [`needing`](Self::needing).
    #[doc(hidden)]
    pub fn need(&self) -> Option<(NodeId, NodeId, Need)> {
        self.need.as_deref().copied()
    }

    /// The line of the script that is at fault.
    pub(crate) fn line(&self) -> Option<usize> {
        self.line_and_column.map(|(line, _)| line)
    }

    /// The cause.
    #[doc(hidden)]
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What is wrong, without the place.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The bytes of the script that are at fault.
    pub fn span(&self) -> Option<Span> {
        self.span
    }

    pub(crate) fn script(message: impl Into<String>, span: Span) -> Self {
        Self::new(ErrorKind::Script, message).at(span)
    }

    pub(crate) fn graph(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Graph, message)
    }

    /// Adds the line and column that the span has in `script`.
    pub(crate) fn within(mut self, script: &str) -> Self {
        if let Some(before) = self.span.and_then(|span| script.get(..span.start)) {
            let before = before.trim_start_matches('\u{feff}').replace("\r\n", "\n");
            let lines = before.split(['\n', '\r']).enumerate();
            self.line_and_column = lines.last().map(|(index, line)| (index + 1, line.chars().count() + 1));
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line_and_column {
            Some((line, column)) => write!(out, "line {line}, column {column}: {}", self.message),
            None => out.write_str(&self.message),
        }
    }
}
