//! The layer between an engine and its back ends: the [`Device`] trait that the CPU and CUDA both implement, and the
//! memory pool, errors and interrupts that they share.
//!
//! This is a part of the crate `fuselage`. It has no stable API, and may change in any release.

mod counter;
mod device;
mod error;
pub mod host;
pub mod interrupt;
pub mod parallel;
mod pool;
mod region;

pub use counter::Counter;
pub use device::{
    Device, FAULT_RECORDS, Graph, Launch, Lifetime, MemoryUse, Opaque, Schedule, Streams, Timer,
};
pub use error::{Error, Result};
pub use pool::{Block, Pool, Source};
pub use region::{Panel, Region};
