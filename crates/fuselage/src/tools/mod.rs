//! Ways to look at a program or at the machine: `explain`, ahead-of-time compilation, profiling and diagnosis.

pub(crate) mod cache;
pub(crate) mod compiler;
pub(crate) mod description;
pub(crate) mod diagnosis;
pub(crate) mod explanation;
pub(crate) mod profile;
