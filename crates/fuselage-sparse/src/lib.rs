//! Sparse patterns and storage formats for Fuselage, worked out on the host.
//!
//! This is a part of the crate `fuselage`. It has no stable API, and may change in any release.
//!
//! A [`CsrPattern`] is a checked pattern. Values are kept apart from it, since many matrices may share one. Large
//! patterns are worked on by the current rayon pool, and no result depends on its size.

mod auto;
mod csr;
mod derive;
mod entry;
mod error;
mod formats;
mod group;
mod memory;
mod number;
mod product;
mod recipe;
mod segments;
#[cfg(test)]
mod tests;

pub use csr::{CsrPattern, Extent};
pub use error::{Error, Result};
pub use formats::{Formatted, Scheme};
pub use memory::zeroed;
pub use number::{Index, Indices, Number, decode};
pub use recipe::{Derived, Method, Recipe, Selection, max_position};
