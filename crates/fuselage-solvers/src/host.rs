//! The threads of the solvers' own work on the host.

use fuselage::{Engine, ErrorKind, internal};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result};

/// As many threads as the engine allows.
pub(crate) fn threads(engine: &Engine) -> Result<ThreadPool> {
    let builder = ThreadPoolBuilder::new().num_threads(internal::threads(engine).unwrap_or(0));
    (builder.thread_name(|index| format!("fuselage-solver-{index}")).build())
        .map_err(|error| Error::new(ErrorKind::OutOfMemory, format!("cannot start threads: {error}")))
}
