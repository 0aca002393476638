//! One engine's share of a GPU: its stream, its loaded kernels and its pinned buffers.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{self, CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CUresult};
use fuselage_codegen::{Generator, Kernel};
use fuselage_plan::{Plan, Work};

use crate::compile::disk::Key;
use crate::compile::registry::Registry;
use crate::driver::api::{api, driver};
use crate::driver::context::Context;
use crate::driver::module::Module;
use crate::driver::stream::{Event, Stream, not_capturable};
use crate::executable::Code;
use crate::libraries::blas::Blas;
use crate::libraries::multiplier::Multiplier;
use crate::memory::DeviceMemory;
use crate::memory::copy_stream::CopyStream;
use crate::memory::staging::Staging;
use crate::{
    DeviceInfo, Error, Executable, Graph, Lifetime, Region, Result, Source, StreamRef, Toolchain, in_parallel,
};

/// The number of kernels that stay loaded, unless plans hold more.
const REGISTRY_CAPACITY: usize = 1024;

/// A GPU with one stream. Any thread may use it or drop it.
pub struct Gpu {
    info: DeviceInfo,
    pub(crate) stream: Arc<Stream>,
    generator: Generator,
    pub(crate) toolchain: Toolchain,
    pub(crate) registry: Registry<Module>,
    staging: Staging,
    copies: CopyStream,
    pub(crate) library_path: Option<PathBuf>,
}

impl Gpu {
    /// Opens a device. cuBLASLt is looked for at its first use, under `library_path` first.
    pub fn open(
        info: DeviceInfo,
        generator: Generator,
        toolchain: Toolchain,
        library_path: Option<PathBuf>,
    ) -> Result<Self> {
        let stream = Arc::new(Stream::new(Context::retain(&info)?)?);
        let (staging, registry) = (Staging::new(stream.clone())?, Registry::new(REGISTRY_CAPACITY));
        Ok(Self {
            info,
            stream,
            generator,
            toolchain,
            registry,
            staging,
            copies: CopyStream::default(),
            library_path,
        })
    }

    /// The facts about the device.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// The stream, as a `CUstream`.
    pub fn stream(&self) -> u64 {
        self.stream.address()
    }

    /// The source for a pool of memory that is used on this stream.
    pub fn memory(&self) -> Box<dyn Source> {
        Box::new(DeviceMemory(self.stream.clone()))
    }

    /// The memory of the device that no process holds.
    pub fn free_bytes(&self) -> Result<u64> {
        let (_current, mut free, mut total) = (self.stream.context.enter()?, 0, 0);
        // SAFETY: the context is current, and the driver writes two sizes.
        unsafe { driver!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(free as u64)
    }

    /// Whether kernels can use this address, as far as the driver knows.
    pub fn can_reach(&self, address: u64) -> Result<bool> {
        let (_current, mut mapped) = (self.stream.context.enter()?, 0u64);
        let place = (&raw mut mapped).cast();
        // SAFETY: the driver looks the address up without following it, and writes one address.
        let status =
            unsafe { (api().cuPointerGetAttribute)(place, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address) };
        if status.is(CUresult::CUDA_ERROR_INVALID_VALUE) {
            return Ok(false);
        }
        // Registered host memory may have another address on the device.
        status.check("cuPointerGetAttribute").map(|()| mapped == address)
    }

    /// Renders, compiles and loads all that a plan needs.
    pub fn prepare(&self, plan: &Plan) -> Result<Executable> {
        let (mut kernels, mut products) = (Vec::new(), Vec::new());
        for (position, operator) in plan.operators.iter().enumerate() {
            match &operator.work {
                Work::Fused(_) => {
                    let kernel = self.generator.kernel(plan, operator, self.info.target.arch);
                    let kernel = kernel.map_err(|error| Error::Compile(error.to_string()))?;
                    kernels.push((position, self.toolchain.key(&kernel), kernel));
                }
                Work::Gemm(product) => {
                    let multiplier = Multiplier::new(product.clone(), plan.precision, self.blas()?);
                    products.push((position, Code::Gemm(multiplier)));
                }
            }
        }
        let modules = self.load(kernels.iter().map(|(_, key, kernel)| (*key, kernel)))?;
        let mut codes = products;
        for (position, key, kernel) in kernels {
            let functions =
                kernel.passes.iter().map(|pass| modules[&key].function(pass)).collect::<Result<_>>()?;
            codes.push((position, Code::Kernel { kernel, functions }));
        }
        codes.sort_by_key(|(position, _)| *position);
        let codes = codes.into_iter().map(|(_, code)| code).collect();
        Ok(Executable::new(&plan.operators, codes, self.info.multiprocessors))
    }

    /// The modules of some kernels. Those that are not loaded yet are built in parallel.
    fn load<'a>(
        &self,
        kernels: impl Iterator<Item = (Key, &'a Kernel)>,
    ) -> Result<HashMap<Key, Arc<Module>>> {
        let (mut modules, mut absent) = (HashMap::new(), HashMap::new());
        for (key, kernel) in kernels {
            let Entry::Vacant(entry) = modules.entry(key) else { continue };
            if let Some(module) = self.registry.get(&key) {
                self.toolchain.counters().memory_hits.add(1);
                entry.insert(module);
            } else {
                absent.insert(key, kernel);
            }
        }
        modules.extend(in_parallel(&Vec::from_iter(absent), |&(key, kernel)| {
            let build = || Module::load(&self.stream, &self.toolchain.image(kernel)?);
            Ok((key, self.registry.get_or_build(key, build)?))
        })?);
        Ok(modules)
    }

    pub(crate) fn blas(&self) -> Result<&'static Blas> {
        Blas::shared(self.stream.context, self.library_path.as_deref(), self.info.target.driver)
    }

    /// Queues `work` after all that is on the `foreign` streams, and before all that comes on them later. If they
    /// are capturing a graph, bound work goes into that graph instead.
    ///
    /// # Safety
    /// `foreign` must be live streams of the device's primary context.
    pub unsafe fn queue(
        &self,
        foreign: &[u64],
        lifetime: Lifetime,
        work: impl FnOnce(StreamRef) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the streams.
        unsafe { self.stream.queue_between(foreign, lifetime, work) }
    }

    /// Fails if a foreign stream is capturing a graph, and leaves that capture as it is.
    ///
    /// # Safety
    /// As for [`Self::queue`].
    pub unsafe fn refuse_capture(&self, foreign: u64) -> Result<()> {
        let _current = self.stream.context.enter()?;
        if StreamRef::new(foreign as sys::CUstream).is_capturing()? { Err(not_capturable()) } else { Ok(()) }
    }

    /// Records `work` as a graph, without running it.
    pub fn capture(&self, work: impl FnOnce(StreamRef) -> Result<()>) -> Result<Graph> {
        Graph::capture(self.stream.context, work)
    }

    /// Copies to each region what `fill` writes for it, packed. The last copies may still be queued on return.
    ///
    /// # Safety
    /// The regions must be valid device memory of at most [`STAGE_BYTES`](crate::STAGE_BYTES) each, and `foreign`
    /// as for [`Self::queue`].
    pub unsafe fn upload<P, E: From<Error>>(
        &self,
        pieces: impl Iterator<Item = (P, Region)>,
        foreign: &[u64],
        fill: impl FnMut(P, &mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        // SAFETY: the caller vouches for the regions and the streams.
        unsafe { self.staging.upload(pieces, foreign, fill) }
    }

    /// As [`Self::upload`], but work that other threads queue meanwhile runs beside the copies, not between them.
    ///
    /// # Safety
    /// As for [`Self::upload`].
    pub unsafe fn upload_beside<P, E: From<Error>>(
        &self,
        pieces: impl Iterator<Item = (P, Region)>,
        fill: impl FnMut(P, &mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        // SAFETY: the caller vouches for the regions.
        unsafe { self.copies.upload(&self.stream, pieces, fill) }
    }

    /// Hands `drain` the bytes of each region, packed.
    ///
    /// # Safety
    /// As for [`Self::upload`].
    pub unsafe fn download<P, E: From<Error>>(
        &self,
        pieces: impl Iterator<Item = (P, Region)>,
        foreign: &[u64],
        drain: impl FnMut(P, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        // SAFETY: the caller vouches for the regions and the streams.
        unsafe { self.staging.download(pieces, foreign, drain) }
    }

    /// Frees the pinned buffers that no transfer is using.
    pub fn release_staging(&self) {
        self.staging.release();
        self.copies.release();
    }

    /// Waits for the work so far.
    pub fn synchronize(&self) -> Result<()> {
        self.stream.wait()
    }

    /// The time that the stream takes from before `work` to after it.
    pub fn time<E: From<Error>>(&self, work: impl FnOnce() -> Result<(), E>) -> Result<Duration, E> {
        let (start, end) = (Event::timed(self.stream.context)?, Event::timed(self.stream.context)?);
        self.stream.queue(|stream| start.record(stream))?;
        work()?;
        self.stream.queue(|stream| end.record(stream))?;
        end.wait()?;
        Ok(end.since(&start)?)
    }
}
