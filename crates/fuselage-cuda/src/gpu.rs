//! The [`Device`] for one engine on a GPU: its stream, its loaded kernels and its pinned buffers.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use cudarc::driver::sys::{self, CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CUresult};
use fuselage_codegen::{Generator, Kernel};
use fuselage_plan::{FaultRecord, Frame, Plan, Template, Work};
use fuselage_runtime::{Device, FAULT_RECORDS, Launch, MemoryUse, Opaque, Schedule, Timer};

use crate::compile::disk::Key;
use crate::compile::registry::Registry;
use crate::driver::api::{api, driver};
use crate::driver::context::Context;
use crate::driver::graph::Graph;
use crate::driver::module::Module;
use crate::driver::stream::{Event, Stream, not_capturable};
use crate::executable::{Code, Executable};
use crate::libraries::blas::Blas;
use crate::libraries::factors::LibraryRoutine;
use crate::libraries::multiplier::Multiplier;
use crate::memory::DeviceMemory;
use crate::memory::copy_stream::CopyStreams;
use crate::memory::faults::PinnedRecords;
use crate::memory::staging::{STAGE_BYTES, Staging};
use crate::primitives::Primitives;
use crate::sequence::EntryPoints;
use crate::{DeviceInfo, Error, Result, StreamRef, Toolchain, in_parallel};
use fuselage_runtime::{Lifetime, Region, Source};

/// The number of kernels that stay loaded, unless plans hold more.
const REGISTRY_CAPACITY: usize = 1024;

/// A GPU with one stream. Any thread may use it or drop it.
pub struct Gpu {
    info: DeviceInfo,
    pub(crate) stream: Arc<Stream>,
    pub(crate) generator: Generator,
    pub(crate) toolchain: Toolchain,
    pub(crate) registry: Registry<Module>,
    pub(crate) primitives: Primitives,
    staging: Staging,
    copies: CopyStreams,
    faults: OnceLock<PinnedRecords>,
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
            primitives: Primitives::default(),
            staging,
            copies: CopyStreams::default(),
            faults: OnceLock::new(),
            library_path,
        })
    }

    /// The same device, with its work on the default stream. Nothing may have been queued yet.
    pub fn on_default_stream(self) -> Result<Self> {
        let stream = Arc::new(Stream::default_of(self.stream.context)?);
        Ok(Self { staging: Staging::new(stream.clone())?, stream, ..self })
    }

    /// Waits for the work on every stream of the context, other libraries' included.
    pub fn synchronize_context(&self) -> Result<()> {
        let _current = self.stream.context.enter()?;
        // SAFETY: the context is current.
        unsafe { driver!(cuCtxSynchronize()) }
    }

    /// The facts about the device.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// The stream, as a `CUstream`.
    pub fn stream(&self) -> u64 {
        self.stream.share()
    }

    /// The modules of some kernels. Those that are not loaded yet are built in parallel.
    pub(crate) fn load<'a>(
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
        Blas::shared(self.stream.context, self.library_path.as_deref(), self.info.target)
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

    fn timed_events(&self) -> Result<(Event, Event)> {
        Ok((Event::timed(self.stream.context)?, Event::timed(self.stream.context)?))
    }
}

impl Device for Gpu {
    fn name(&self) -> String {
        self.info.name.clone()
    }

    fn is_host(&self) -> bool {
        false
    }

    fn capacity(&self) -> u64 {
        self.info.memory_bytes
    }

    fn memory(&self) -> Box<dyn Source> {
        Box::new(DeviceMemory(self.stream.clone()))
    }

    fn free_bytes(&self) -> Result<u64> {
        let (_current, mut free, mut total) = (self.stream.context.enter()?, 0, 0);
        // SAFETY: the context is current, and the driver writes two sizes.
        unsafe { driver!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(free as u64)
    }

    fn can_reach(&self, address: u64) -> Result<bool> {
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

    fn fault_records(&self) -> Result<Option<&[FaultRecord; FAULT_RECORDS]>> {
        if self.faults.get().is_none() {
            // Of two threads that race here, the second frees its records again.
            drop(self.faults.set(PinnedRecords::new(&self.stream)?));
        }
        Ok(self.faults.get().map(PinnedRecords::get))
    }

    fn prepare(&self, plan: &Plan) -> Result<Opaque> {
        let (mut kernels, mut products) = (Vec::new(), Vec::new());
        for (position, operator) in plan.operators.iter().enumerate() {
            match &operator.work {
                Work::Fused(_) | Work::Routine(_) | Work::SparseProduct(..) => {
                    let kernel = self.generator.kernel(plan, operator);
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
            let operator = &plan.operators[position];
            if operator.template() == Template::Routine {
                let library = match &operator.work {
                    Work::Routine(call) => call
                        .library_side()
                        .map(|side| LibraryRoutine::new(self, call.routine, side, plan.precision)),
                    _ => None,
                };
                let entries = EntryPoints::new(&kernel, &modules[&key])?.with_library(library.transpose()?);
                codes.push((position, Code::Routine { entries, kernel }));
                continue;
            }
            let functions =
                kernel.passes.iter().map(|pass| modules[&key].function(pass)).collect::<Result<_>>()?;
            codes.push((position, Code::Kernel { kernel, functions }));
        }
        codes.sort_by_key(|(position, _)| *position);
        let codes = codes.into_iter().map(|(_, code)| code).collect();
        Ok(Arc::new(Executable::new(&plan.operators, codes, self.info.multiprocessors)))
    }

    fn schedule(&self, code: &Opaque, frame: &Frame) -> Result<Schedule> {
        Executable::of(code).schedule(frame)
    }

    unsafe fn launch(&self, launch: &Launch, uses: &dyn MemoryUse, lifetime: Lifetime) -> Result<()> {
        let code = Executable::of(launch.code);
        // SAFETY: the caller's promises are passed on.
        unsafe { self.queue(&uses.streams(), lifetime, |stream| code.launch(code.all(), stream, launch)) }
    }

    unsafe fn launch_timed(&self, launch: &Launch, uses: &dyn MemoryUse) -> Result<Vec<Timer>> {
        let code = Executable::of(launch.code);
        let timed = |stream: StreamRef, index: usize| -> Result<Timer> {
            let (start, end) = self.timed_events()?;
            start.record(stream)?;
            // SAFETY: the caller vouches for the call, and the operators are queued in order.
            unsafe { code.launch(index..index + 1, stream, launch) }?;
            end.record(stream)?;
            Ok(Box::new(move || end.since(&start)))
        };
        let all = |stream: StreamRef| code.all().map(|index| timed(stream, index)).collect();
        // SAFETY: the caller vouches for the streams.
        unsafe { self.stream.queue_between(&uses.streams(), Lifetime::Call, all) }
    }

    unsafe fn capture(&self, launches: &[Launch]) -> Result<Option<Box<dyn fuselage_runtime::Graph>>> {
        let graph = Graph::capture(&self.stream, |stream| {
            launches.iter().try_for_each(|launch| {
                let code = Executable::of(launch.code);
                // SAFETY: the caller keeps each call valid for as long as the graph is replayed.
                unsafe { code.launch(code.all(), stream, launch) }
            })
        })?;
        Ok(Some(Box::new(graph)))
    }

    unsafe fn refuse_capture(&self, foreign: u64) -> Result<()> {
        let _current = self.stream.context.enter()?;
        if StreamRef::new(foreign as sys::CUstream).is_capturing()? { Err(not_capturable()) } else { Ok(()) }
    }

    unsafe fn clear(&self, address: u64, bytes: u64) -> Result<()> {
        // SAFETY: the caller vouches for the bytes.
        self.stream.queue(|stream| unsafe { stream.clear(address, bytes) })
    }

    unsafe fn copy(&self, from: Region, to: Region, uses: &dyn MemoryUse) -> Result<()> {
        // SAFETY: the caller vouches for the regions and the streams.
        unsafe { self.queue(&uses.streams(), Lifetime::Call, |stream| stream.copy(from, to)) }
    }

    fn piece_bytes(&self) -> u64 {
        STAGE_BYTES
    }

    unsafe fn upload(
        &self,
        pieces: &mut dyn Iterator<Item = Region>,
        uses: &dyn MemoryUse,
        overlap: bool,
        fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the regions and the streams.
        unsafe {
            match &uses.streams()[..] {
                [] if overlap => self.copies.upload(&self.stream, pieces, fill),
                foreign => self.staging.upload(pieces, foreign, fill),
            }
        }
    }

    unsafe fn download(
        &self,
        pieces: &mut dyn Iterator<Item = Region>,
        uses: &dyn MemoryUse,
        overlap: bool,
        drain: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the regions and the streams.
        unsafe {
            match &uses.streams()[..] {
                [] if overlap => self.copies.download(&self.stream, pieces, drain),
                foreign => self.staging.download(pieces, foreign, drain),
            }
        }
    }

    fn release_staging(&self) {
        self.staging.release();
        self.copies.release();
    }

    fn synchronize(&self) -> Result<()> {
        self.stream.wait()
    }

    fn start_timer(&self) -> Result<Timer> {
        let ((start, end), main) = (self.timed_events()?, self.stream.clone());
        main.queue(|stream| start.record(stream))?;
        Ok(Box::new(move || main.queue(|stream| end.record(stream)).and_then(|()| end.since(&start))))
    }
}
