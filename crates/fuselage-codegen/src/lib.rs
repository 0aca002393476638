//! Turns Fuselage operators into CUDA source and launch recipes. Nothing here knows of the driver.
//!
//! This is a part of the crate `fuselage`. It has no stable API, and may change in any release.
//!
//! For each fused operator, `kernels` chooses a template, sizes its blocks and plans their shared memory. It then
//! writes the operator's statements into a `builder`, which renders them into the template. `launch` gives the grid
//! and the parameters of each call. `routines` has the kernels and launches of the operators that are not fused.

mod builder;
mod completeness;
mod generator;
mod kernels;
mod launch;
mod routines;

pub use fuselage_plan::Arch;
pub use generator::{COMPILE_OPTIONS, Error, Generator, TILE_HEADER};
pub use launch::{Kernel, Launch, Pass, Resources};
pub use routines::{ANALYSIS_THREADS, Dispatch, LibraryCall, MAX_KEYS, Module, Sequence, Sort, Unsigned};
