//! Compiles, caches and launches Fuselage kernels.
//!
//! This is a part of the crate `fuselage`. It has no stable API, and may change in any release.
//!
//! NVIDIA's libraries are opened at run time, so this crate builds without a CUDA toolkit. [`Toolchain`] and
//! [`DiskCache`] work without a driver; everything else starts from a [`Gpu`].

mod compile;
mod counters;
mod driver;
mod error;
mod executable;
mod gpu;
pub mod interrupt;
mod libraries;
mod memory;

pub use compile::disk::{DiskCache, Usage};
pub use compile::nvrtc::{Compiled, Nvrtc};
pub use compile::toolchain::{Toolchain, in_parallel};
pub use counters::{Counter, Counters};
pub use driver::device::{DeviceInfo, Driver, Target, Version};
pub use driver::graph::Graph;
pub use driver::stream::{Event, Lifetime, StreamRef};
pub use driver::timer::EventTimer;
pub use error::{Error, Result};
pub use executable::{Executable, Schedule};
pub use gpu::Gpu;
pub use libraries::blas::BlasLibrary;
pub use libraries::lu::LuStreams;
pub use libraries::pairs::{Operands, PairProduct, Placed};
pub use libraries::solver::{Panel, SolverLibrary, Triangle};
pub use memory::Region;
pub use memory::pool::{Block, Pool, Source};
pub use memory::staging::STAGE_BYTES;
