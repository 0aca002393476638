//! From CUDA source to a loaded kernel: NVRTC, the cache on disk and the cache in memory.

pub(crate) mod disk;
pub(crate) mod nvrtc;
pub(crate) mod registry;
mod signals;
pub(crate) mod toolchain;
