//! Holds the templates and headers, and renders a kernel for each fused operator.

use std::fs;
use std::path::{Path, PathBuf};

use fuselage_plan::{Limits, Operator, Plan};
use tera::Tera;

use crate::builder::KernelBuilder;
use crate::routines::Launches;
use crate::{Arch, Kernel, Module, Resources, kernels, routines};

/// The options that NVRTC needs besides the architecture. Without `--fmad=false` it would round `a * b + c` once.
pub const COMPILE_OPTIONS: &[&str] =
    &["--std=c++17", "--fmad=false", "--device-as-default-execution-space", "--diag-suppress=177,550"];

/// The header of the kernels that use instructions which only their own architecture has.
pub const TILE_HEADER: &str = "tile_products.cuh";

macro_rules! embedded {
    ($folder:literal: $($name:literal),+) => {
        &[$(($name, include_str!(concat!("../", $folder, "/", $name)))),+]
    };
}

const TEMPLATES: &[(&str, &str)] = embedded!("templates": "head.cu", "finish.cu", "cell.cu", "cell_columns.cu", "cell_tiles.cu", "row.cu", "row_clusters.cu", "entries.cu", "tile.cu",
    "patterns.cu", "formats.cu", "product_pattern.cu", "product.cu",
    "fill.cu", "scan.cu", "positions.cu", "sort.cu", "select.cu", "group_keys.cu", "groups.cu", "factors.cu", "factors_library.cu"
);
const HEADERS: &[(&str, &str)] = embedded!(
    "headers": "machine.cuh", "overlap.cuh", "faults.cuh", "sources.cuh", "numbers.cuh", "aggregates.cuh", "sums.cuh", "lanes.cuh", "reduce.cuh", "rows.cuh", "tiles.cuh", "clusters.cuh", "tensors.cuh", "patterns.cuh", "entries.cuh",
    "intrinsics.cuh", "softmax.cuh", "mma.cuh", "fragments.cuh", "tiling.cuh", "tile_products.cuh", "doubles.cuh", "top.cuh", "shortlist.cuh",
    "sparse_products.cuh", "analysis.cuh",
    "grid.cuh", "scan.cuh", "keys.cuh", "sort.cuh", "select.cuh", "groups.cuh", "factors.cuh"
);

/// Why no kernel was generated.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The folder of overrides, or a file in it, cannot be read.
    #[error("cannot read the template override {}: {source}", path.display())]
    Read {
        /// The folder or file.
        path: PathBuf,
        /// The cause.
        source: std::io::Error,
    },
    /// The folder of overrides holds no template and no header.
    #[error("{} holds no template or header; their names are {}", .0.display(), known_names())]
    NoOverrides(PathBuf),
    /// A template does not parse or render.
    #[error("bad template: {0}")]
    Template(String),
    /// The operator is run by a library, or was planned for the CPU.
    #[error("the operator has no kernel")]
    NoKernel,
    /// The kernel could not be launched, which is a bug in the generator.
    #[error("a generated kernel needs {needed} {what}, and the GPU allows {limit}")]
    #[expect(missing_docs)]
    Limit { needed: u64, limit: u64, what: &'static str },
}

fn known_names() -> String {
    TEMPLATES.iter().chain(HEADERS).map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
}

impl From<tera::Error> for Error {
    fn from(error: tera::Error) -> Self {
        Self::Template(error.to_string())
    }
}

/// Makes kernels from the embedded templates and headers, or from a folder's versions of them.
pub struct Generator {
    templates: Tera,
    headers: Vec<(String, String)>,
}

impl Generator {
    /// A generator whose files are replaced by those of the same name in `overrides`, or in its subfolders
    /// `templates` and `headers`.
    pub fn new(overrides: Option<&Path>) -> Result<Self, Error> {
        let mut found = false;
        let mut read = |subfolder: &str, files: &[(&str, &str)]| -> Result<Vec<(String, String)>, Error> {
            let text = |&(name, embedded): &(&str, &str)| {
                let mut places =
                    overrides.into_iter().flat_map(|root| [root.join(name), root.join(subfolder).join(name)]);
                let Some(path) = places.find(|path| path.exists()) else {
                    return Ok((name.to_owned(), embedded.to_owned()));
                };
                found = true;
                let text = fs::read_to_string(&path).map_err(|source| Error::Read { path, source })?;
                Ok((name.to_owned(), text))
            };
            files.iter().map(text).collect()
        };
        let (sources, headers) = (read("templates", TEMPLATES)?, read("headers", HEADERS)?);
        if let Some(path) = overrides.filter(|_| !found).map(Path::to_owned) {
            return Err(match fs::read_dir(&path) {
                Ok(_) => Error::NoOverrides(path),
                Err(source) => Error::Read { path, source },
            });
        }
        let mut templates = Tera::default();
        templates.add_raw_templates(sources)?;
        Ok(Self { templates, headers })
    }

    /// The headers that kernels include: each one's name and text.
    pub fn headers(&self) -> &[(String, String)] {
        &self.headers
    }

    /// The kernel of a module, whose caller makes the sequence.
    pub fn module(&self, module: Module, arch: Arch) -> Result<Kernel, Error> {
        let (source, title) = module.source(Limits::of(arch));
        source.resources().check(source.limits)?;
        Ok(source.render(&self.templates, title, Launches::new(|_, _| {}))?)
    }

    /// The kernel for one of a plan's operators, for the architecture of the plan's target.
    pub fn kernel(&self, plan: &Plan, operator: &Operator) -> Result<Kernel, Error> {
        if let Some((source, launches)) = routines::write(plan, operator) {
            source.resources().check(source.limits)?;
            return Ok(source.render(&self.templates, &operator.text, launches)?);
        }
        let mut builder = KernelBuilder::new(plan, operator).ok_or(Error::NoKernel)?;
        let config = kernels::write(&mut builder);
        builder.resources(&config).check(builder.limits)?;
        Ok(builder.render(&self.templates, &operator.text, config)?)
    }
}

impl Resources {
    /// What an operator's kernel asks for, without its source. None if it has no kernel.
    pub fn of(plan: &Plan, operator: &Operator) -> Option<Self> {
        if let Some((source, _)) = routines::write(plan, operator) {
            return Some(source.resources());
        }
        let mut builder = KernelBuilder::new(plan, operator)?;
        let config = kernels::write(&mut builder);
        Some(builder.resources(&config))
    }

    fn check(self, limits: Limits) -> Result<(), Error> {
        let needs = [
            (self.shared_bytes, limits.block_shared_bytes, "bytes of shared memory"),
            (self.threads, Limits::BLOCK_THREADS, "threads in a block"),
            (self.cluster, limits.cluster_blocks, "blocks in a cluster"),
            (self.parameter_bytes, Limits::PARAMETER_BYTES, "bytes of parameters"),
        ];
        let excess = needs.into_iter().find(|(needed, limit, _)| needed > limit);
        excess.map_or(Ok(()), |(needed, limit, what)| Err(Error::Limit { needed, limit, what }))
    }
}
