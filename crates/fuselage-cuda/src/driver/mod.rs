//! Wrappers for the CUDA driver: devices, the primary context, streams, events, modules and graphs.

pub(crate) mod api;
pub(crate) mod context;
pub(crate) mod device;
pub(crate) mod graph;
pub(crate) mod module;
pub(crate) mod stream;
