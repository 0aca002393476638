//! Says what this machine has and lacks for running on a GPU.

use std::fmt;

use fuselage_cuda::{BlasLibrary, Driver, Nvrtc, SolverLibrary};
use fuselage_runtime::Error;

use crate::{Arch, Cache, Device, Options};

/// The architecture of the trial compile where there is no GPU.
const TRIAL_ARCH: Arch = Arch(80);
const TRIAL_KERNEL: &str = "extern \"C\" __global__ void trial(double* x) { *x = exp(*x); }";

/// The state of each thing that an engine on a GPU needs.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The checks. One that depends on a failed check is left out.
    pub checks: Vec<Check>,
    gpu_ready: bool,
}

/// The state of one thing.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Check {
    /// `driver`, `devices`, `NVRTC`, `builtins`, `cuBLASLt`, `cuSOLVER` or `cache`.
    pub name: &'static str,
    /// Whether it can be used.
    pub ok: bool,
    /// What was found, or what is wrong.
    pub detail: String,
    /// What to run or set, if it cannot be used.
    pub remedy: Option<String>,
}

impl Check {
    /// `remedy` is for failures that do not bring their own.
    fn new(name: &'static str, outcome: Result<String, Error>, remedy: &str) -> Self {
        let (detail, remedy) = match outcome {
            Ok(detail) => (detail, None),
            Err(Error::Missing { problem, remedy }) => (problem, Some(remedy)),
            Err(other) => (other.to_string(), Some(remedy.to_owned())),
        };
        Self { name, ok: remedy.is_none(), detail, remedy }
    }
}

/// Checks the driver, the devices, the libraries and the cache that an engine with `options` would use.
pub fn diagnose(options: &Options) -> Diagnosis {
    const SEE_DRIVER: &str = "check `nvidia-smi` and CUDA_VISIBLE_DEVICES";
    const REINSTALL: &str = "reinstall the package that it came from";
    let (path, driver) = (options.library_path(), Driver::open());
    let version = driver.clone().map(Driver::version);
    let mut checks = vec![Check::new("driver", version.map(|version| format!("CUDA {version}")), SEE_DRIVER)];

    let mut target = None;
    if let Ok(driver) = driver {
        let chosen = driver.device(if let Device::Cuda(ordinal) = options.device { ordinal } else { 0 });
        target = chosen.as_ref().ok().map(|device| device.target);
        checks.push(Check::new("devices", chosen.and_then(|_| list_devices(driver)), SEE_DRIVER));
    }

    match Nvrtc::find(path.as_deref(), target) {
        Ok(nvrtc) => {
            checks.push(Check::new(
                "NVRTC",
                Ok(format!("{} at {}", nvrtc.version(), nvrtc.file().display())),
                REINSTALL,
            ));
            let trial =
                nvrtc.compile("trial", TRIAL_KERNEL, &[], target.map_or(TRIAL_ARCH, |target| target.arch));
            checks.push(Check::new(
                "builtins",
                trial.map(|_| nvrtc.builtins().display().to_string()),
                REINSTALL,
            ));
        }
        Err(error) => checks.push(Check::new("NVRTC", Err(error), REINSTALL)),
    }
    let gpu_ready = checks.iter().all(|check| check.ok);

    let blas = BlasLibrary::find(path.as_deref(), target);
    checks.push(Check::new("cuBLASLt", blas.map(|blas| blas.file().display().to_string()), REINSTALL));
    let solver = SolverLibrary::find(path.as_deref(), target);
    checks.push(Check::new("cuSOLVER", solver.map(|solver| solver.file().display().to_string()), REINSTALL));
    checks.push(check_cache(&Cache::new(options)));
    Diagnosis { checks, gpu_ready }
}

fn list_devices(driver: Driver) -> Result<String, Error> {
    let describe = |ordinal| {
        let device = driver.device(ordinal)?;
        Ok(format!(
            "cuda:{ordinal} {} ({}, {} MiB)",
            device.name,
            device.target.arch,
            device.memory_bytes >> 20
        ))
    };
    Ok((0..driver.device_count()?).map(describe).collect::<Result<Vec<_>, Error>>()?.join("; "))
}

fn check_cache(cache: &Cache) -> Check {
    let outcome = match (cache.path(), cache.probe()) {
        (Some(path), Ok(usage)) => {
            Ok(format!("{} (kernels: {}, bytes: {})", path.display(), usage.entries, usage.bytes))
        }
        (None, _) => Err(Error::Argument("there is no home folder to keep kernels in".into())),
        (_, Err(error)) => Err(Error::Argument(error.to_string())),
    };
    Check::new(
        "cache",
        outcome,
        "run `export FUSELAGE_CACHE_DIR=$(mktemp -d)`, or name any folder that you can write to",
    )
}

impl Diagnosis {
    /// Whether fused operators can run on a GPU. They do not need cuBLASLt, cuSOLVER or the cache.
    pub fn gpu_ready(&self) -> bool {
        self.gpu_ready
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for Check { name, ok, detail, remedy } in &self.checks {
            writeln!(f, "{:<8} {name:<9} {detail}", if *ok { "ok" } else { "missing" })?;
            remedy.iter().try_for_each(|remedy| writeln!(f, "{:<18} fix: {remedy}", ""))?;
        }
        f.write_str(if self.gpu_ready { "Programs run on the GPU." } else { "Programs run on the CPU only." })
    }
}
