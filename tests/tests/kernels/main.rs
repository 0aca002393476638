//! The generator's tests. They look at kernels; the tiers run them.

mod limits;
mod snapshots;
