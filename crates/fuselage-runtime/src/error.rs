//! The runtime's failures, sorted by what the caller can do about them.

/// The result of a call into the runtime.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of the runtime.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A driver, a device or a library is absent or unusable.
    #[error("{problem}. To fix it: {remedy}")]
    Missing {
        /// What is wrong.
        problem: String,
        /// What to run or set.
        remedy: String,
    },
    /// A kernel could not be rendered or compiled.
    #[error("{0}")]
    Compile(String),
    /// Memory ran out. Nothing was damaged.
    #[error("out of memory: {0}")]
    OutOfMemory(String),
    /// The caller asked for something that cannot be done.
    #[error("{0}")]
    Argument(String),
    /// A call to the driver or a library failed, and later calls may succeed.
    #[error("{0}")]
    Device(String),
    /// The device's context is damaged for the rest of the process.
    #[error("{0}; this process cannot use the GPU again")]
    Fatal(String),
    /// The caller's poll ended a wait.
    #[error("interrupted while waiting for the device")]
    Interrupted,
}
