//! A compiled kernel on the device, and its entry points.

use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUfunction_attribute::*};
use fuselage_codegen::Pass;

use crate::driver::api::{api, driver};
use crate::driver::context::Handle;
use crate::driver::stream::Stream;
use crate::{Error, Result, StreamRef};

/// A loaded image. It is unloaded only once its stream has finished with it.
pub(crate) struct Module {
    stream: Arc<Stream>,
    raw: Handle<sys::CUmod_st>,
}

/// An entry point with the size of its blocks.
pub(crate) struct Function {
    raw: Handle<sys::CUfunc_st>,
    threads: u32,
    shared_bytes: u32,
    starts_early: bool,
    _module: Arc<Module>,
}

impl Module {
    pub fn load(stream: &Arc<Stream>, image: &[u8]) -> Result<Self> {
        let (_current, mut raw) = (stream.context.enter()?, ptr::null_mut());
        // SAFETY: the bytes are a whole cubin or a C string of PTX, fresh from NVRTC or checked against their sum.
        unsafe { driver!(cuModuleLoadData(&mut raw, image.as_ptr().cast())) }?;
        Ok(Self { stream: stream.clone(), raw: Handle(raw) })
    }

    pub fn function(self: &Arc<Self>, pass: &Pass) -> Result<Function> {
        let absent = || Error::Compile(format!("the compiled kernel has no entry point {}", pass.entry));
        let name = CString::new(pass.entry.as_str()).map_err(|_| absent())?;
        let (_current, mut raw) = (self.stream.context.enter()?, ptr::null_mut());
        // SAFETY: the module is live, and the name is a C string.
        let status = unsafe { (api().cuModuleGetFunction)(&mut raw, self.raw.0, name.as_ptr()) };
        if status.is(sys::CUresult::CUDA_ERROR_NOT_FOUND) {
            return Err(absent());
        }
        status.check("cuModuleGetFunction")?;
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: the function is live, and the driver writes one integer.
            unsafe { driver!(cuFuncGetAttribute(&mut value, which, raw)) }.map(|()| value)
        };
        let shared = pass.shared_bytes as i32;
        if shared > 0 && shared > attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)? {
            // SAFETY: the function is live.
            unsafe {
                driver!(cuFuncSetAttribute(
                    raw,
                    CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                    pass.shared_percent as i32
                ))?;
                driver!(cuFuncSetAttribute(raw, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared))
            }
            .map_err(|error| match error {
                Error::Device(why) => {
                    Error::Device(format!("{} needs {shared} bytes of shared memory: {why}", pass.entry))
                }
                other => other,
            })?;
        }
        log::debug!(
            "{}: {} threads, {} registers, {} bytes of local memory, {shared} of shared memory",
            pass.entry,
            pass.threads,
            attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)?,
            attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
        );
        Ok(Function {
            raw: Handle(raw),
            threads: pass.threads,
            shared_bytes: pass.shared_bytes,
            // The kernel's wait is compiled from `sm_90` on.
            starts_early: pass.starts_early
                && self.stream.context.overlaps_launches
                && attribute(CU_FUNC_ATTRIBUTE_PTX_VERSION)? >= 90,
            _module: self.clone(),
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: no function of the module is held, and the stream is past all their launches.
        self.stream.release_when_idle(|| unsafe { driver!(cuModuleUnload(self.raw.0)) });
    }
}

impl Function {
    /// A brief launch may start before the earlier ones have ended, if its kernel waits for them.
    ///
    /// # Safety
    /// `parameters` must point to a value for each of the function's parameters, with which it stays in bounds.
    pub unsafe fn launch(
        &self,
        stream: StreamRef,
        blocks: u32,
        is_brief: bool,
        parameters: &mut [*mut c_void],
    ) -> Result<()> {
        let mut early = sys::CUlaunchAttribute {
            id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; 4],
            value: sys::CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
        };
        let config = sys::CUlaunchConfig {
            gridDimX: blocks,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: self.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: self.shared_bytes,
            hStream: stream.raw,
            attrs: &mut early,
            numAttrs: (is_brief && self.starts_early).into(),
        };
        // SAFETY: the caller vouches for the parameters, which the driver copies before it returns. A kernel that
        // starts early touches no memory until the earlier ones have ended.
        unsafe { driver!(cuLaunchKernelEx(&config, self.raw.0, parameters.as_mut_ptr(), ptr::null_mut())) }
    }
}
