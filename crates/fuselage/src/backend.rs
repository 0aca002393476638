//! What an engine, its programs and its matrices share: the device, its memory and the totals.

use std::sync::{Arc, Once};

use fuselage_codegen::Generator;
use fuselage_cpu::Cpu;
use fuselage_cuda::{Driver, Gpu, Nvrtc, Pool, Toolchain};
use fuselage_ir::Precision;
use fuselage_plan::Target;

use crate::host::HostMemory;
use crate::statistics::Totals;
use crate::{Device, ErrorKind, Options, Result};

/// A pool stops growing to keep spare blocks once they are this fraction of the device's memory.
const SPARE_DIVISOR: u64 = 4;

pub(crate) enum Backend {
    Cpu(Box<Cpu>),
    Gpu(Box<Gpu>),
}

pub(crate) struct Core {
    pub backend: Backend,
    pub device: Device,
    pub name: String,
    pub fallback_reason: Option<String>,
    pub precision: Precision,
    /// As in a plan's signature.
    pub chip: Target,
    pub pool: Pool,
    pub totals: Totals,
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
        let (cpu, capacity) = (Cpu::new(options.threads)?, fuselage_sparse::host_capacity());
        let limit = options.memory_limit.map_or(capacity, |limit| limit.min(capacity));
        Ok(Self {
            device: Device::Cpu,
            name: format!("CPU ({}, threads: {})", cpu.instructions(), cpu.threads()),
            fallback_reason,
            precision: options.precision,
            pool: Pool::new(Box::new(HostMemory), limit, capacity / SPARE_DIVISOR)
                .exact(options.allocates_exactly()),
            chip: Target {
                atomic_bytes: if options.allow_atomics { Cpu::TABLE_BYTES } else { 0 },
                ..Target::default()
            },
            totals: Totals::default(),
            backend: Backend::Cpu(Box::new(cpu)),
        })
    }

    fn on_gpu(options: &Options, ordinal: usize) -> Result<Self> {
        let info = Driver::open()?.device(ordinal)?;
        let (library_path, totals) = (options.library_path(), Totals::default());
        let nvrtc = Arc::new(Nvrtc::find(library_path.as_deref(), Some(info.target))?);
        let generator = Generator::new(options.templates.as_deref())?;
        let (arch, capacity) = (info.target.arch, info.memory_bytes);
        let toolchain =
            Toolchain::new(nvrtc, generator.headers(), arch, options.disk_cache(), totals.kernels.clone());
        let gpu = Gpu::open(info, generator, toolchain, library_path)?;
        let limit = options.memory_limit.map_or(capacity, |limit| limit.min(capacity));
        Ok(Self {
            device: Device::Cuda(ordinal),
            name: gpu.info().name.clone(),
            fallback_reason: None,
            precision: options.precision,
            pool: Pool::new(gpu.memory(), limit, capacity / SPARE_DIVISOR).exact(options.allocates_exactly()),
            chip: options.chip(arch),
            totals,
            backend: Backend::Gpu(Box::new(gpu)),
        })
    }

    /// Fails if the owner of one of these streams is capturing a graph on it. It comes before anything that may
    /// allocate, load or wait, each of which would end that capture.
    pub fn refuse_foreign_capture(&self, streams: impl IntoIterator<Item = u64>) -> Result<()> {
        let Some(gpu) = self.gpu() else { return Ok(()) };
        // SAFETY: the streams are those of live borrowed matrices.
        Ok(streams.into_iter().try_for_each(|stream| unsafe { gpu.refuse_capture(stream) })?)
    }

    pub fn gpu(&self) -> Option<&Gpu> {
        match &self.backend {
            Backend::Cpu(_) => None,
            Backend::Gpu(gpu) => Some(gpu),
        }
    }
}
