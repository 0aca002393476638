//! Planning for sparse values.
//!
//! A sparse value is first an ordinary expression over `Lookup` leaves, with the language's rules for zeros spelt
//! out, and a *support*: a pattern outside which it is 0. That form is right anywhere, and dense results use it.
//! Where a result needs only the stored entries, `walk` restates the expression for those entries alone.

mod aggregates;
mod gaps;
mod patterns;
mod products;
mod rules;
mod structure;
mod walk;

pub(crate) use patterns::{Patterns, Probe};
