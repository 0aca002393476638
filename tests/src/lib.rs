//! The test harness: cases from text files and from seeds, a reference interpreter, and the tiers that run them.

pub mod case;
pub mod compare;
pub mod data;
pub mod engine;
pub mod graphs;
pub mod hardware;
pub mod host;
pub mod memory;
pub mod planning;
pub mod random;
pub mod reference;
pub mod settings;
pub mod sparse;
pub mod streaming;
pub mod suite;
mod upload;

/// The pages that show Rust, whose examples are thus doc tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
#[doc = include_str!("../../docs/streaming.md")]
mod manual {}

/// Why a case failed, for a person to read.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The result of a step that can make a case fail.
pub type Result<T = ()> = std::result::Result<T, Failure>;
