//! Sparse values.
//!
//! An operator with entries runs as a Row operator whose first instruction is a [`Walk`]. For each block of rows,
//! that cuts the stored entries into batches (`batches`), runs the entry steps on each batch (`steps`), and leaves
//! each row's totals in registers, where the row steps find them.

mod batches;
mod formats;
mod lookup;
mod pattern;
pub(crate) mod product;
mod steps;
mod walk;

pub(crate) use batches::WalkScratch;
pub(crate) use lookup::Sparse;
pub(crate) use pattern::Indices;
pub(crate) use walk::{Scatter, Total, Walk};
