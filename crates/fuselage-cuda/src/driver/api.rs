//! The driver's functions, and what their statuses mean.
//!
//! cudarc gives only their types. Its loader prefers `libcuda.so`, which may be a toolkit's stub, and it returns a
//! status as an enum, which cannot hold the numbers that a newer driver adds.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;
use std::{fmt, ptr};

use cudarc::driver::sys::cudaError_enum::*;
// Drivers before 12.8 have only the first version, whose type is the same.
use cudarc::driver::sys::{cuEventElapsedTime_v2 as cuEventElapsedTime, *};

use crate::libraries::locate::Library;
use crate::{Error, Result};

/// The statuses after which, by cuda.h or by their cause, all further work of the process fails.
const FATAL: [CUresult; 17] = [
    CUDA_ERROR_ASSERT,
    CUDA_ERROR_CONTAINED,
    CUDA_ERROR_CONTEXT_IS_DESTROYED,
    CUDA_ERROR_DEINITIALIZED,
    CUDA_ERROR_ECC_UNCORRECTABLE,
    CUDA_ERROR_EXTERNAL_DEVICE,
    CUDA_ERROR_HARDWARE_STACK_ERROR,
    CUDA_ERROR_ILLEGAL_ADDRESS,
    CUDA_ERROR_ILLEGAL_INSTRUCTION,
    CUDA_ERROR_INVALID_ADDRESS_SPACE,
    CUDA_ERROR_INVALID_PC,
    CUDA_ERROR_LAUNCH_FAILED,
    CUDA_ERROR_LAUNCH_TIMEOUT,
    CUDA_ERROR_MISALIGNED_ADDRESS,
    CUDA_ERROR_MPS_CLIENT_TERMINATED,
    CUDA_ERROR_NVLINK_UNCORRECTABLE,
    CUDA_ERROR_TENSOR_MEMORY_LEAK,
];

static API: OnceLock<Api> = OnceLock::new();

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        /// The functions that are used. CUDA 12.0 has them all.
        #[allow(non_snake_case)]
        pub(crate) struct Api {
            describe: unsafe extern "C" fn(Status, *mut *const c_char) -> Status,
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> Status,)*
        }

        $(const _: unsafe fn($($parameter),*) -> CUresult = $name;)*

        /// Takes the functions from the driver's library.
        pub(crate) fn load(library: &Library) -> Result<(), String> {
            // SAFETY: the type of the first is that of cuda.h, and the constants above check the others.
            let api = unsafe {
                Api {
                    describe: library.function("cuGetErrorString")?,
                    $($name: library.function(stringify!($name))?,)*
                }
            };
            API.get_or_init(|| api);
            Ok(())
        }
    };
}

functions! {
    cuCtxGetCurrent(*mut CUcontext);
    cuCtxPopCurrent_v2(*mut CUcontext);
    cuCtxPushCurrent_v2(CUcontext);
    cuCtxSetCurrent(CUcontext);
    cuCtxSynchronize();
    cuDeviceGet(*mut CUdevice, c_int);
    cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGetName(*mut c_char, c_int, CUdevice);
    cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
    cuDeviceTotalMem_v2(*mut usize, CUdevice);
    cuDriverGetVersion(*mut c_int);
    cuEventCreate(*mut CUevent, c_uint);
    cuEventDestroy_v2(CUevent);
    cuEventElapsedTime(*mut f32, CUevent, CUevent);
    cuEventQuery(CUevent);
    cuEventRecord(CUevent, CUstream);
    cuEventSynchronize(CUevent);
    cuFuncGetAttribute(*mut c_int, CUfunction_attribute, CUfunction);
    cuFuncSetAttribute(CUfunction, CUfunction_attribute, c_int);
    cuGraphDestroy(CUgraph);
    cuGraphExecDestroy(CUgraphExec);
    cuGraphInstantiateWithFlags(*mut CUgraphExec, CUgraph, u64);
    cuGraphLaunch(CUgraphExec, CUstream);
    cuInit(c_uint);
    cuLaunchKernelEx(*const CUlaunchConfig, CUfunction, *mut *mut c_void, *mut *mut c_void);
    cuMemAlloc_v2(*mut CUdeviceptr, usize);
    cuMemFreeHost(*mut c_void);
    cuMemFree_v2(CUdeviceptr);
    cuMemGetInfo_v2(*mut usize, *mut usize);
    cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
    cuMemcpy3DAsync_v2(*const CUDA_MEMCPY3D, CUstream);
    cuMemcpyAsync(CUdeviceptr, CUdeviceptr, usize, CUstream);
    cuMemsetD8Async(CUdeviceptr, u8, usize, CUstream);
    cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char);
    cuModuleLoadData(*mut CUmodule, *const c_void);
    cuModuleUnload(CUmodule);
    cuPointerGetAttribute(*mut c_void, CUpointer_attribute, CUdeviceptr);
    cuStreamBeginCapture_v2(CUstream, CUstreamCaptureMode);
    cuStreamCreateWithPriority(*mut CUstream, c_uint, c_int);
    cuStreamDestroy_v2(CUstream);
    cuStreamEndCapture(CUstream, *mut CUgraph);
    cuStreamIsCapturing(CUstream, *mut CUstreamCaptureStatus);
    cuStreamSynchronize(CUstream);
    cuStreamWaitEvent(CUstream, CUevent, c_uint);
    cuThreadExchangeStreamCaptureMode(*mut CUstreamCaptureMode);
}

#[inline]
pub(crate) fn api() -> &'static Api {
    API.get().expect("every use of the driver starts from a `Driver`")
}

/// What a function of the driver returns.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Status(u32);

impl Status {
    pub fn is(self, known: CUresult) -> bool {
        self.0 == known as u32
    }

    /// The result of the function `call`.
    #[inline]
    pub fn check(self, call: &str) -> Result<()> {
        if self.is(CUDA_SUCCESS) { Ok(()) } else { Err(self.error(call)) }
    }

    #[cold]
    fn error(self, call: &str) -> Error {
        let message = format!("{call} failed: {self}");
        if self.is(CUDA_ERROR_OUT_OF_MEMORY) {
            Error::OutOfMemory(message)
        } else if FATAL.into_iter().any(|fatal| self.is(fatal)) {
            Error::Fatal(message)
        } else {
            Error::Device(message)
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = ptr::null();
        // SAFETY: the driver leaves a static C string or null.
        let text = unsafe {
            (api().describe)(*self, &mut text);
            if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
        };
        write!(f, "{} (CUDA error {})", text.to_string_lossy(), self.0)
    }
}

/// Logs a failure to release something, which a destructor cannot return.
pub(crate) fn released(result: Result<()>) {
    if let Err(error) = result {
        log::debug!("while releasing a resource: {error}");
    }
}

/// Calls a function of the driver and gives a [`Result`] that names it.
macro_rules! driver {
    ($function:ident($($argument:expr),* $(,)?)) => {
        ($crate::driver::api::api().$function)($($argument),*).check(stringify!($function))
    };
}
pub(crate) use driver;
