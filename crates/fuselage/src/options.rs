//! The settings of an engine, and the environment variables that stand in for them.

use std::path::PathBuf;
use std::str::FromStr;
use std::{env, fmt};

use fuselage_cpu::Cpu;
use fuselage_cuda::DiskCache;
use fuselage_ir::Precision;
use fuselage_plan::{Limits, Rates, Regroup, Target};

use crate::{Arch, Error, Result};

const DEFAULT_CACHE_LIMIT: u64 = 256 << 20;

/// Where programs run. It is written `auto`, `cpu`, `cuda` or `cuda:N`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The first GPU if it can be used, and else the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The GPU with this number. It never falls back to the CPU.
    Cuda(usize),
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(0)),
            other => (other.strip_prefix("cuda:").and_then(|number| number.parse().ok()).map(Self::Cuda))
                .ok_or_else(|| {
                    Error::argument(format!("`{text}` is not a device: use auto, cpu, cuda or cuda:N"))
                }),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}

/// The settings of an [`Engine`](crate::Engine) or a [`Compiler`](crate::Compiler).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) device: Device,
    pub(crate) precision: Precision,
    pub(crate) templates: Option<PathBuf>,
    pub(crate) threads: Option<usize>,
    pub(crate) memory_limit: Option<u64>,
    pub(crate) allow_atomics: bool,
    regroup: Regroup,
    /// Rates that stand in for the device's, in tests.
    pub(crate) rates: Option<Rates>,
    /// Whether tiles are used whatever they cost, in tests.
    pub(crate) eager_tiles: bool,
    /// See [`crate::internal::as_guest`].
    pub(crate) is_guest: bool,
    exact_allocations: Option<bool>,
    cache_dir: Option<PathBuf>,
    cache_limit: Option<u64>,
    cuda_path: Option<PathBuf>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where to run. The default is [`Device::Auto`].
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// The type to compute in, and of all results. The default is f64.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// A folder whose files replace the built-in templates and headers of the same names.
    ///
    /// They are trusted like native code: their kernels run unchecked, with access to all of the device's memory.
    pub fn templates(self, folder: impl Into<PathBuf>) -> Self {
        Self { templates: Some(folder.into()), ..self }
    }

    /// The folder of compiled kernels. The default is `FUSELAGE_CACHE_DIR`, or else `fuselage` in the user's
    /// cache folder.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(folder.into()), ..self }
    }

    /// The most bytes of kernels to keep on disk. The default is 256 MiB.
    pub fn cache_limit(self, bytes: u64) -> Self {
        Self { cache_limit: Some(bytes), ..self }
    }

    /// The folders, joined as in `PATH`, that hold NVRTC and cuBLASLt. The default is `FUSELAGE_CUDA_PATH`, or
    /// else a search of the usual places.
    pub fn cuda_path(self, folders: impl Into<PathBuf>) -> Self {
        Self { cuda_path: Some(folders.into()), ..self }
    }

    /// The threads of a call on the CPU. The default is one for each core.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: Some(count), ..self }
    }

    /// The most bytes that an engine's matrices and scratch may take. The default is all of the device's memory.
    /// A [stream](crate::Program::stream) cuts its work to fit.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Whether a GPU may add up `t(A) %*% y`, for a sparse `A`, by atomics. That can be faster and needs no
    /// transpose, but the last bits of a result may differ from run to run. The CPU then needs no transpose either,
    /// and keeps its bits. The default is false.
    pub fn allow_atomics(self, allow: bool) -> Self {
        Self { allow_atomics: allow, ..self }
    }

    /// Whether sums of products may be computed in another order than the written one, where that is faster. The
    /// default is [`Regroup::Checked`].
    pub fn regroup(self, regroup: Regroup) -> Self {
        Self { regroup, ..self }
    }

    /// Whether each matrix and temporary gets an allocation of just its size, so that a memory checker sees every
    /// overrun. It is slower. The default is whether `FUSELAGE_EXACT_ALLOCATIONS` is 1.
    pub fn exact_allocations(self, exact: bool) -> Self {
        Self { exact_allocations: Some(exact), ..self }
    }

    pub(crate) fn allocates_exactly(&self) -> bool {
        let set = || env::var_os("FUSELAGE_EXACT_ALLOCATIONS").is_some_and(|value| value == "1");
        self.exact_allocations.unwrap_or_else(set)
    }

    pub(crate) fn gpu_target(&self, arch: Arch) -> Target {
        // Shared memory is taken from the cache. With a larger table, a transposed copy is faster.
        let atomic_bytes = if self.allow_atomics { arch.shared_bytes() / 2 } else { 0 };
        let rates = self.rates.unwrap_or(Rates::GPU);
        Target {
            atomic_bytes,
            rates,
            regroup: self.regroup,
            eager_tiles: self.eager_tiles,
            ..Target::gpu(arch)
        }
    }

    pub(crate) fn cpu_target(&self) -> Target {
        let atomic_bytes = if self.allow_atomics { Cpu::TABLE_BYTES } else { 0 };
        let rates = self.rates.unwrap_or(Rates::CPU);
        Target {
            atomic_bytes,
            rates,
            regroup: self.regroup,
            eager_tiles: self.eager_tiles,
            ..Target::default()
        }
    }

    pub(crate) fn library_path(&self) -> Option<PathBuf> {
        self.cuda_path.clone().or_else(|| variable("FUSELAGE_CUDA_PATH"))
    }

    pub(crate) fn disk_limit(&self) -> u64 {
        self.cache_limit.unwrap_or(DEFAULT_CACHE_LIMIT)
    }

    /// The disk cache, unless nothing says where it should be.
    pub(crate) fn disk_cache(&self) -> Option<DiskCache> {
        let users = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let given = self.cache_dir.clone().or_else(|| variable("FUSELAGE_CACHE_DIR"));
        let folder = given.or_else(|| Some(users()?.join("fuselage")))?;
        Some(DiskCache::new(std::path::absolute(folder).ok()?, self.disk_limit()))
    }
}

/// The architecture that an engine on a GPU of `actual` plans for: its own, unless `FUSELAGE_PLAN_ARCH` names another.
pub(crate) fn planned_arch(actual: Arch) -> Result<Arch> {
    variable("FUSELAGE_PLAN_ARCH").map_or(Ok(actual), |text| other_arch(actual, &text.to_string_lossy()))
}

fn other_arch(actual: Arch, text: &str) -> Result<Arch> {
    let refuse = |why: String| Error::argument(format!("FUSELAGE_PLAN_ARCH: {why}"));
    let planned: Arch = text.parse().map_err(refuse)?;
    if !Limits::of(actual).covers(Limits::of(planned)) {
        return Err(refuse(format!("this GPU is {actual}, which cannot run every kernel of {planned}")));
    }
    log::warn!("planning for {planned} on a GPU of {actual}, as FUSELAGE_PLAN_ARCH asks");
    Ok(planned)
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use super::{Arch, other_arch};

    #[test]
    fn a_gpu_plans_only_for_architectures_whose_kernels_it_can_run() {
        assert_eq!(other_arch(Arch(90), "sm_75").unwrap(), Arch(75));
        let refusal = |actual, text| other_arch(Arch(actual), text).unwrap_err().to_string();
        assert!(refusal(86, "sm_90").contains("this GPU is sm_86, which cannot run every kernel of sm_90"));
        assert!(refusal(90, "T4").contains("FUSELAGE_PLAN_ARCH: `T4` is not an architecture"));
    }
}
