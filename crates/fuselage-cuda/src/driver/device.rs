//! The driver and its devices.

use std::ffi::CStr;
use std::fmt;
use std::path::Path;

use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult};
use fuselage_codegen::Arch;

use crate::driver::api::{self, api, driver};
use crate::libraries::locate::Library;
use crate::{Error, Result};

const LIBRARY: &str = "libcuda.so.1";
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

/// Proof that the driver is loaded and started.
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
    pub(crate) handle: sys::CUdevice,
}

impl Driver {
    /// Loads and starts the driver.
    pub fn open() -> Result<Self> {
        let missing = |problem: String, remedy: &str| Error::Missing { problem, remedy: remedy.into() };
        let library = Library::open(Path::new(LIBRARY))
            .map_err(|_| missing(format!("no NVIDIA driver was found ({LIBRARY})"), INSTALL_DRIVER))?;
        api::load(&library)
            .map_err(|why| missing(format!("the NVIDIA driver is too old: {why}"), INSTALL_DRIVER))?;
        // SAFETY: it has no conditions.
        let status = unsafe { (api().cuInit)(0) };
        if status.is(CUresult::CUDA_ERROR_NO_DEVICE) {
            let remedy = "check `nvidia-smi` and CUDA_VISIBLE_DEVICES";
            return Err(missing("the NVIDIA driver sees no GPU".into(), remedy));
        } else if status.is(CUresult::CUDA_ERROR_STUB_LIBRARY) {
            let remedy = format!("take its folder off LD_LIBRARY_PATH, or {INSTALL_DRIVER}");
            return Err(missing(format!("{LIBRARY} is a toolkit's stub, not a driver"), &remedy));
        } else if !status.is(CUresult::CUDA_SUCCESS) {
            return Err(missing(format!("the NVIDIA driver did not start: {status}"), INSTALL_DRIVER));
        }
        let mut number = 0;
        // SAFETY: the driver writes one integer.
        unsafe { driver!(cuDriverGetVersion(&mut number)) }?;
        let version = Version { major: number as u32 / 1000, minor: number as u32 % 1000 / 10 };
        if version.major < OLDEST_DRIVER {
            let problem = format!("the NVIDIA driver runs CUDA {version}, and {OLDEST_DRIVER}.0 is needed");
            return Err(missing(problem, INSTALL_DRIVER));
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
