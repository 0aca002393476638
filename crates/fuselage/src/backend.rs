//! What an engine, its programs and its matrices share. This is the one place that chooses a back end; the rest of
//! the crate sees it through the runtime's device trait.

use std::any::Any;
use std::sync::{Arc, Once};

use fuselage_codegen::Generator;
use fuselage_cpu::Cpu;
use fuselage_cuda::{Driver, Gpu, Nvrtc, Toolchain};
use fuselage_ir::Precision;
use fuselage_plan::Target;
use fuselage_runtime::Pool;

use crate::per_thread::PerThread;
use crate::program::call::Call;
use crate::program::faults::Faults;
use crate::statistics::Totals;
use crate::tools::profile::Profile;
use crate::{Device, ErrorKind, Options, Result, options};

/// A pool stops growing to keep spare blocks once they are this fraction of the device's memory.
const SPARE_DIVISOR: u64 = 4;

pub(crate) struct Core {
    pub backend: Box<dyn fuselage_runtime::Device>,
    pub device: Device,
    pub name: String,
    pub fallback_reason: Option<String>,
    pub precision: Precision,
    /// As in a plan's signature.
    pub target: Target,
    pub pool: Pool,
    pub totals: Totals,
    pub faults: Faults,
    /// The calls so far of each thread that is inside [`Engine::capture`](crate::Engine::capture).
    pub recordings: PerThread<Vec<Call>>,
    pub profiles: PerThread<Profile>,
    /// The threads that read the blocks of a stream, or take its results. Their transfers overlap the engine's kernels.
    pub movers: PerThread<()>,
}

impl Core {
    pub fn open(options: &Options) -> Result<Self> {
        match options.device {
            Device::Cpu => Self::on_cpu(options, None),
            Device::Cuda(ordinal) => Self::on_gpu(options, ordinal),
            Device::Auto => match Self::on_gpu(options, 0) {
                Err(error) if error.kind() != ErrorKind::Compile => {
                    static SAID: Once = Once::new();
                    let core = Self::on_cpu(options, Some(error.to_string()))?;
                    SAID.call_once(|| log::warn!("running on the CPU: {error}"));
                    Ok(core)
                }
                outcome => outcome,
            },
        }
    }

    fn on_cpu(options: &Options, fallback_reason: Option<String>) -> Result<Self> {
        if let Some(folder) = &options.templates {
            // The CPU uses no template, but a wrong setting should not wait for the first machine with a GPU.
            Generator::new(Some(folder))?;
        }
        let target = options.cpu_target();
        let cpu = Box::new(Cpu::new(options.threads)?.interruptible(options.is_guest));
        Ok(Self { fallback_reason, ..Self::new(options, Device::Cpu, cpu, target, Totals::default()) })
    }

    fn on_gpu(options: &Options, ordinal: usize) -> Result<Self> {
        let info = Driver::open()?.device(ordinal)?;
        let (library_path, totals) = (options.library_path(), Totals::default());
        let nvrtc = Arc::new(Nvrtc::find(library_path.as_deref(), Some(info.target))?);
        let generator = Generator::new(options.templates.as_deref())?;
        let arch = info.target.arch;
        let toolchain =
            Toolchain::new(nvrtc, generator.headers(), arch, options.disk_cache(), totals.kernels.clone());
        let target = options.gpu_target(options::planned_arch(arch)?);
        let gpu = Gpu::open(info, generator, toolchain, library_path)?;
        let gpu = if options.is_guest { gpu.on_default_stream()? } else { gpu };
        Ok(Self::new(options, Device::Cuda(ordinal), Box::new(gpu), target, totals))
    }

    fn new(
        options: &Options,
        device: Device,
        backend: Box<dyn fuselage_runtime::Device>,
        target: Target,
        totals: Totals,
    ) -> Self {
        let capacity = backend.capacity();
        let limit = options.memory_limit.map_or(capacity, |limit| limit.min(capacity));
        Self {
            device,
            name: backend.name(),
            fallback_reason: None,
            precision: options.precision,
            target,
            pool: Pool::new(backend.memory(), limit, capacity / SPARE_DIVISOR)
                .exact(options.allocates_exactly()),
            totals,
            faults: Faults::default(),
            backend,
            recordings: PerThread::default(),
            profiles: PerThread::default(),
            movers: PerThread::default(),
        }
    }

    /// Fails if the owner of borrowed memory is capturing a graph on its stream. Call it before anything that may
    /// allocate, load or wait, each of which would end that capture.
    pub fn refuse_foreign_capture(&self, stream: Option<u64>) -> Result<()> {
        // SAFETY: the stream is that of a live borrowed matrix.
        Ok(stream.map_or(Ok(()), |stream| unsafe { self.backend.refuse_capture(stream) })?)
    }

    /// Whether this thread's calls are being captured or profiled.
    pub fn is_observed(&self) -> bool {
        self.recordings.is_set() || self.profiles.is_set()
    }

    /// The back end, if it is of this type.
    pub fn backend_as<D: fuselage_runtime::Device>(&self) -> Option<&D> {
        <dyn Any>::downcast_ref(&*self.backend)
    }
}
