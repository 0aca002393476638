//! The driver, its devices, and the primary context that is shared with other CUDA libraries in the process.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::{fmt, ptr};

use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult};
use fuselage_codegen::Arch;

use crate::error::{describe, driver, released};
use crate::{Error, Result};

const OLDEST_DRIVER: u32 = 12;
const INSTALL_DRIVER: &str = "install NVIDIA's driver, 525 or later (on Ubuntu, `sudo ubuntu-drivers install`; \
                              for a container, `docker run --gpus all`)";

/// A version of CUDA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// The major version. A driver runs the code of every library whose major version is not above its own.
    pub major: u32,
    /// The minor version.
    pub minor: u32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// What compiled code has to run on.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The driver's version of CUDA.
    pub driver: Version,
    /// The device's architecture.
    pub arch: Arch,
}

/// Proof that the driver is loaded and started. cudarc panics in any call that is made without it.
#[derive(Clone, Copy, Debug)]
pub struct Driver {
    version: Version,
}

/// The facts about one GPU.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// Its product name.
    pub name: String,
    /// Its driver and architecture.
    pub target: Target,
    /// The number of its multiprocessors.
    pub multiprocessors: u32,
    /// The size of its memory.
    pub memory_bytes: u64,
    handle: sys::CUdevice,
}

impl Driver {
    /// Loads and starts the driver.
    pub fn open() -> Result<Self> {
        let missing = |problem: String, remedy: &str| Err(Error::Missing { problem, remedy: remedy.into() });
        // SAFETY: this only tries to open NVIDIA's library.
        if !unsafe { sys::is_culib_present() } {
            return missing("no NVIDIA driver was found (libcuda.so.1)".into(), INSTALL_DRIVER);
        }
        // SAFETY: the library is present.
        match unsafe { sys::cuInit(0) } {
            CUresult::CUDA_SUCCESS => {}
            CUresult::CUDA_ERROR_NO_DEVICE => {
                return missing(
                    "the NVIDIA driver sees no GPU".into(),
                    "check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
                );
            }
            status => {
                return missing(
                    format!("the NVIDIA driver did not start: {}", describe(status)),
                    INSTALL_DRIVER,
                );
            }
        }
        let mut number = 0;
        // SAFETY: the driver writes one integer.
        unsafe { driver!(cuDriverGetVersion(&mut number)) }?;
        let version = Version { major: number as u32 / 1000, minor: number as u32 % 1000 / 10 };
        if version.major < OLDEST_DRIVER {
            let problem = format!("the NVIDIA driver runs CUDA {version}, and {OLDEST_DRIVER}.0 is needed");
            return missing(problem, INSTALL_DRIVER);
        }
        Ok(Self { version })
    }

    /// The newest CUDA that it runs.
    pub fn version(self) -> Version {
        self.version
    }

    /// The number of GPUs.
    pub fn device_count(self) -> Result<usize> {
        let mut count = 0;
        // SAFETY: the driver writes one integer.
        unsafe { driver!(cuDeviceGetCount(&mut count)) }?;
        Ok(count as usize)
    }

    /// The facts about the GPU with this number.
    pub fn device(self, ordinal: usize) -> Result<DeviceInfo> {
        let count = self.device_count()?;
        if ordinal >= count {
            return Err(Error::Argument(format!(
                "there is no device cuda:{ordinal}: GPUs count from 0, and the driver sees {count}"
            )));
        }
        let (mut handle, mut bytes, mut name) = (0, 0, [0u8; 256]);
        // SAFETY: each call writes one value of the type that it is given, or at most the stated length.
        unsafe {
            driver!(cuDeviceGet(&mut handle, ordinal as i32))?;
            driver!(cuDeviceTotalMem_v2(&mut bytes, handle))?;
            driver!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, handle))?;
        }
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: the driver writes one integer.
            unsafe { driver!(cuDeviceGetAttribute(&mut value, which, handle)) }.map(|()| value as u32)
        };
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(DeviceInfo {
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            target: Target { driver: self.version, arch: Arch(major * 10 + minor) },
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            memory_bytes: bytes as u64,
            handle,
        })
    }
}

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
}

/// Keeps a context current on this thread, and then puts the caller's own back.
pub(crate) struct Current {
    pushed: bool,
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
        Ok(Self { raw: Handle(raw), is_default_device: device.handle == 0 })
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
        Ok(Current { pushed, _on_this_thread: PhantomData })
    }

    /// Runs a destructor's calls in this context.
    pub fn release(self, calls: impl FnOnce() -> Result<()>) {
        released(self.enter().and_then(|_current| calls()));
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        if self.pushed {
            let mut popped = ptr::null_mut();
            // SAFETY: `enter` pushed a context on this thread.
            released(unsafe { driver!(cuCtxPopCurrent_v2(&mut popped)) });
        }
    }
}
