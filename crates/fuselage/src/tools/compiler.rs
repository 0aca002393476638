//! Compiles a graph's kernels ahead of time, for a GPU that need not be there.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};

use fuselage_codegen::{Generator, Kernel};
use fuselage_cuda::{Driver, Nvrtc, Target, Toolchain, Version, in_parallel};

use crate::flow;
use crate::statistics::Totals;
use crate::tools::description;
use crate::{Arch, Description, Error, Graph, Options, Result, Statistics};

/// The form of a compiled kernel. It is written `cu`, `ptx` or `cubin`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Emit {
    /// CUDA C++, which includes [`Compiler::headers`].
    Cu,
    /// Portable assembly.
    Ptx,
    /// Machine code.
    Cubin,
}

impl Emit {
    /// The usual extension of such a file, without the dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Cu => "cu",
            Self::Ptx => "ptx",
            Self::Cubin => "cubin",
        }
    }
}

impl FromStr for Emit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        ([Self::Cu, Self::Ptx, Self::Cubin]
            .into_iter()
            .find(|emit| emit.extension().eq_ignore_ascii_case(text)))
        .ok_or_else(|| Error::argument(format!("`{text}` is not a form of kernel: use cu, ptx or cubin")))
    }
}

/// One compiled kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Artifact {
    /// A name for its file, without an extension. No other kernel of the same call has it.
    pub name: String,
    /// The file's content.
    pub bytes: Vec<u8>,
}

/// Makes kernels without a device, and leaves them in the disk cache for later engines.
pub struct Compiler {
    options: Options,
    generator: Generator,
    /// The compiler for each architecture so far.
    nvrtc: Mutex<Vec<(Arch, Arc<Nvrtc>)>>,
    totals: Totals,
}

impl Compiler {
    /// A compiler with the precision, atomics, templates, cache and library path of `options`.
    pub fn new(options: &Options) -> Result<Self> {
        let generator = Generator::new(options.templates.as_deref())?;
        Ok(Self { options: options.clone(), generator, nvrtc: Mutex::default(), totals: Totals::default() })
    }

    /// The name and text of each header that kernels include.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.generator.headers().iter().map(|(name, text)| (name.as_str(), text.as_str()))
    }

    /// What it has done so far.
    pub fn statistics(&self) -> Statistics {
        self.totals.read(0)
    }

    /// The distinct kernels that [`Program::run`](crate::Program::run) launches for such inputs.
    ///
    /// [`Emit::Cu`] works without NVRTC, and then leaves the cache as it is.
    pub fn compile(
        &self,
        graph: &Graph,
        inputs: &[(&str, Description)],
        arch: Arch,
        emit: Emit,
    ) -> Result<Vec<Artifact>> {
        let (precision, target) = (self.options.precision, self.options.gpu_target(arch));
        let plan = |graph: &Graph, inputs: &[(&str, Description)]| {
            Ok(description::plan(graph, precision, target, inputs)?.0)
        };
        let plans = match plan(graph, inputs) {
            Err(error) if flow::is_staged(graph, &error) => {
                let (stages, _) =
                    flow::describe(graph, precision, target, self.options.memory_limit, inputs)?;
                stages.iter().map(|stage| plan(stage.graph(), &stage.inputs())).collect::<Result<_>>()?
            }
            whole => vec![whole?],
        };
        self.totals.plans.add(plans.len() as u64);
        let (mut kernels, mut sources) = (Vec::new(), HashSet::new());
        let operators =
            plans.iter().flat_map(|plan| plan.operators.iter().map(move |operator| (plan, operator)));
        for (plan, operator) in operators.filter(|(_, operator)| operator.has_kernel()) {
            let kernel = self.generator.kernel(plan, operator)?;
            if sources.insert(kernel.code().to_owned()) {
                kernels.push(kernel);
            }
        }
        let source = |kernel: &Kernel| kernel.source.clone().into_bytes();
        let contents = match self.toolchain(arch) {
            Ok(toolchain) => in_parallel(&kernels, |kernel| match emit {
                Emit::Cu => toolchain.image(kernel).map(|_| source(kernel)),
                Emit::Ptx => toolchain.compile(kernel).map(|compiled| compiled.ptx.into_bytes()),
                Emit::Cubin => toolchain.cubin(kernel),
            })?,
            Err(error) if emit == Emit::Cu => {
                log::warn!("the kernels are not compiled into the cache: {error}");
                kernels.iter().map(source).collect()
            }
            Err(error) => return Err(error),
        };
        let mut uses = HashMap::new();
        let artifacts = kernels.iter().zip(contents).map(|(Kernel { name, .. }, bytes)| {
            // A kernel's name is an identifier, so one with a hyphen is no other kernel's.
            let count = *uses.entry(name).and_modify(|count| *count += 1).or_insert(1);
            Artifact { name: if count == 1 { name.clone() } else { format!("{name}-{count}") }, bytes }
        });
        Ok(artifacts.collect())
    }

    /// The NVRTC that an engine would choose for such a GPU, since only then does it find the kernels in the cache.
    fn nvrtc(&self, arch: Arch) -> Result<Arc<Nvrtc>> {
        let mut found = self.nvrtc.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, nvrtc)) = found.iter().find(|(known, _)| *known == arch) {
            return Ok(nvrtc.clone());
        }
        let driver = Driver::open().map_or(Version { major: u32::MAX, minor: 0 }, Driver::version);
        let path = self.options.library_path();
        let exact = Nvrtc::find(path.as_deref(), Some(Target { driver, arch }))
            .ok()
            .filter(|nvrtc| nvrtc.supports(arch).is_ok());
        let nvrtc = Arc::new(exact.map_or_else(|| Nvrtc::find(path.as_deref(), None), Ok)?);
        found.push((arch, nvrtc.clone()));
        Ok(nvrtc)
    }

    fn toolchain(&self, arch: Arch) -> Result<Toolchain> {
        Ok(Toolchain::new(
            self.nvrtc(arch)?,
            self.generator.headers(),
            arch,
            self.options.disk_cache(),
            self.totals.kernels.clone(),
        ))
    }
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Compiler").field(&self.options).finish()
    }
}
