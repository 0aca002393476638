//! What can go wrong on the CPU.

/// A failure of the CPU back end.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The thread count is 0 or too large.
    #[error("the thread count must be from 1 to {limit}, not {count}")]
    ThreadCount {
        /// The count that was asked for.
        count: usize,
        /// The largest count.
        limit: usize,
    },
    /// The system would not start the threads.
    #[error("cannot start {count} threads: {reason}")]
    Threads {
        /// The count that was asked for.
        count: usize,
        /// What the system said.
        reason: String,
    },
    /// Working memory could not be allocated.
    #[error("out of host memory: cannot allocate {bytes} bytes of working space")]
    Memory {
        /// The size that was asked for.
        bytes: usize,
    },
}
