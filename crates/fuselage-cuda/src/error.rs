//! The runtime's failures, sorted by what the caller can do about them.

use std::ffi::CStr;

use cudarc::driver::sys::{self, CUresult};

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

/// Turns the status of the driver's function `call` into a result.
#[inline]
pub(crate) fn check(call: &str, status: CUresult) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(driver_error(call, status)) }
}

#[cold]
fn driver_error(call: &str, status: CUresult) -> Error {
    use CUresult::*;
    let message = format!("{call} failed: {}", describe(status));
    match status {
        CUDA_ERROR_OUT_OF_MEMORY => Error::OutOfMemory(message),
        CUDA_ERROR_ILLEGAL_ADDRESS
        | CUDA_ERROR_MISALIGNED_ADDRESS
        | CUDA_ERROR_INVALID_ADDRESS_SPACE
        | CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUDA_ERROR_INVALID_PC
        | CUDA_ERROR_HARDWARE_STACK_ERROR
        | CUDA_ERROR_ASSERT
        | CUDA_ERROR_LAUNCH_FAILED
        | CUDA_ERROR_LAUNCH_TIMEOUT
        | CUDA_ERROR_ECC_UNCORRECTABLE
        | CUDA_ERROR_NVLINK_UNCORRECTABLE
        | CUDA_ERROR_CONTEXT_IS_DESTROYED
        | CUDA_ERROR_DEINITIALIZED => Error::Fatal(message),
        _ => Error::Device(message),
    }
}

/// The driver's words for a status that it returned.
pub(crate) fn describe(status: CUresult) -> String {
    let mut text = std::ptr::null();
    // SAFETY: the driver is loaded, since it gave the status. It leaves a static C string or null.
    let text = unsafe {
        sys::cuGetErrorString(status, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    format!("{} (CUDA error {})", text.to_string_lossy(), status as u32)
}

/// Calls a function of the driver and gives a [`Result`] that names it.
macro_rules! driver {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::error::check(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}
pub(crate) use driver;

/// Logs a failure to release something, which a destructor cannot return.
pub(crate) fn released(result: Result<()>) {
    if let Err(error) = result {
        log::debug!("while releasing a resource: {error}");
    }
}
