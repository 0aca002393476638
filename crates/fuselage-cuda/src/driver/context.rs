//! The primary context, which is shared with other CUDA libraries in the process.

use std::marker::PhantomData;
use std::ptr;

use cudarc::driver::sys::{self, CUstreamCaptureMode};

use crate::driver::api::driver;
use crate::driver::api::released;
use crate::{DeviceInfo, Result};

/// An object of one of NVIDIA's libraries.
#[derive(Debug)]
pub(crate) struct Handle<T>(pub *mut T);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<T> Copy for Handle<T> {}
// SAFETY: the libraries' objects are not tied to a thread, and this crate changes shared ones under locks only.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<T> {}

/// A device's primary context. Like the CUDA runtime, we keep it until the process ends: making it again for
/// the next engine would cost far more than all the rest of opening one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Context {
    raw: Handle<sys::CUctx_st>,
    is_default_device: bool,
    /// Whether its driver can capture launches that start before earlier ones end.
    pub overlaps_launches: bool,
}

/// Keeps a context current on this thread, and then puts the caller's own back.
///
/// It also relaxes the thread's capture mode. In the default one, our allocations and waits would fail while another
/// library captures a graph on any thread, and would end that capture.
pub(crate) struct Current {
    pushed: bool,
    callers_mode: Option<CUstreamCaptureMode>,
    _on_this_thread: PhantomData<*const ()>,
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        self.raw.0 == other.raw.0
    }
}

impl Context {
    pub fn retain(device: &DeviceInfo) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: the device's handle came from the driver.
        unsafe { driver!(cuDevicePrimaryCtxRetain(&mut raw, device.handle)) }?;
        let overlaps_launches = device.target.driver >= crate::Version { major: 12, minor: 3 };
        Ok(Self { raw: Handle(raw), is_default_device: device.handle == 0, overlaps_launches })
    }

    pub fn enter(self) -> Result<Current> {
        let mut current = ptr::null_mut();
        // SAFETY: the context is never released.
        let pushed = unsafe {
            driver!(cuCtxGetCurrent(&mut current))?;
            if current == self.raw.0 {
                false
            } else if current.is_null() && self.is_default_device {
                // Any other library would choose this context too, so it can stay for the next call.
                driver!(cuCtxSetCurrent(self.raw.0))?;
                false
            } else {
                driver!(cuCtxPushCurrent_v2(self.raw.0))?;
                true
            }
        };
        let mut entered = Current { pushed, callers_mode: None, _on_this_thread: PhantomData };
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the driver swaps one value.
        unsafe { driver!(cuThreadExchangeStreamCaptureMode(&mut mode)) }?;
        entered.callers_mode = Some(mode);
        Ok(entered)
    }

    /// Runs a destructor's calls in this context.
    pub fn release(self, calls: impl FnOnce() -> Result<()>) {
        released(self.enter().and_then(|_current| calls()));
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        if let Some(mode) = &mut self.callers_mode {
            // SAFETY: the driver swaps one value.
            released(unsafe { driver!(cuThreadExchangeStreamCaptureMode(mode)) });
        }
        if self.pushed {
            let mut popped = ptr::null_mut();
            // SAFETY: `enter` pushed a context on this thread.
            released(unsafe { driver!(cuCtxPopCurrent_v2(&mut popped)) });
        }
    }
}
