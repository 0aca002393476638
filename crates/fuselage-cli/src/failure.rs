//! How a command ends badly.

use std::fmt::Display;

use crate::output::console::tell;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// The command line itself is wrong.
    Usage(String),
    /// Anything else that went wrong.
    Message(String),
    /// A message already drawn around its place in the script.
    Drawn(String),
    /// The reader of standard output has seen enough, as `head` does.
    OutputClosed,
}

impl Failure {
    pub fn new(message: impl Display) -> Self {
        Self::Message(message.to_string())
    }

    /// The same failure, said of `subject`.
    pub fn about(self, subject: impl Display) -> Self {
        match self {
            Self::Message(message) => Self::Message(format!("{subject}: {message}")),
            other => other,
        }
    }

    /// What it says.
    pub fn text(&self) -> &str {
        match self {
            Self::Usage(text) | Self::Message(text) | Self::Drawn(text) => text,
            Self::OutputClosed => "standard output is closed",
        }
    }

    /// Tells the user, and gives the exit status.
    pub fn report(self) -> u8 {
        match &self {
            Self::Usage(message) => tell(format!("error: {message}\n\nFor more information, try '--help'.")),
            Self::Message(message) => tell(format!("error: {message}")),
            Self::Drawn(drawing) => tell(drawing),
            Self::OutputClosed => return 0,
        }
        if matches!(self, Self::Usage(_)) { 2 } else { 1 }
    }
}

impl From<fuselage::Error> for Failure {
    fn from(error: fuselage::Error) -> Self {
        Self::new(error)
    }
}

impl From<fuselage::GraphError> for Failure {
    fn from(error: fuselage::GraphError) -> Self {
        Self::new(error)
    }
}

impl From<fuselage_io::Error> for Failure {
    fn from(error: fuselage_io::Error) -> Self {
        Self::new(error)
    }
}

impl From<fuselage_solvers::Error> for Failure {
    fn from(error: fuselage_solvers::Error) -> Self {
        Self::new(error)
    }
}
