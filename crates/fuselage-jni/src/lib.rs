//! The native methods of the Java package `io.fuselage`, over the public Rust API.
//!
//! `engine`, `program`, `explain`, `matrix`, `sparse`, `streaming`, `stages` and `solvers` hold the methods of the
//! Java classes. Each goes through `boundary::call`, and names Rust values by the ids of `handles`.
//!
//! The library keeps no reference to a Java object between calls, so its class loader can be collected. Methods on
//! a handle are instance methods although they are given its id. That keeps the object reachable during the call, so
//! its cleaner cannot close the handle.

mod boundary;
mod builder;
mod cells;
mod convert;
mod engine;
mod explain;
mod handles;
mod interrupt;
mod logging;
mod matrix;
mod options;
mod program;
mod solvers;
mod sparse;
mod stack;
mod stages;
mod streaming;
mod worker;

/// A list with an item for each input or output. Up to eight need no allocation.
type InlineVec<T> = smallvec::SmallVec<[T; 8]>;
