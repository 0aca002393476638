//! Compiles, caches and launches Fuselage kernels.
//!
//! This is a part of the crate `fuselage`. It has no stable API, and may change in any release.
//!
//! NVIDIA's libraries are opened at run time, so this crate builds without a CUDA toolkit. [`Toolchain`] and
//! [`DiskCache`] work without a driver; everything else starts from a [`Gpu`].

mod compile;
mod driver;
mod executable;
mod gpu;
mod libraries;
mod memory;
mod primitives;
mod sequence;
pub mod sparse;

pub use compile::disk::{DiskCache, Usage};
pub use compile::nvrtc::{Compiled, Nvrtc};
pub use compile::toolchain::{Counters, Toolchain, in_parallel};
pub use driver::device::{DeviceInfo, Driver, Target, Version};
pub use driver::stream::{Event, StreamRef};
use fuselage_runtime::{Error, Result};
pub use gpu::Gpu;
pub use libraries::blas::BlasLibrary;
pub use libraries::lu::LuStreams;
pub use libraries::pairs::{Operands, PairProduct, Placed};
pub use libraries::solver::{SolverLibrary, Triangle};
pub use primitives::Primitive;
