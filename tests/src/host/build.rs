//! Builds kernels with g++, many to a library, and keeps them under `target/` by the hash of their source.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, slice};

use fuselage_codegen::Pass;
use rayon::prelude::*;

use crate::Result;

/// The device and the stand-ins, which take the place of the generator's headers of the same names.
const SUPPORT: [(&str, &str); 6] = [
    ("runtime.h", include_str!("../../host/runtime.h")),
    ("machine.cuh", include_str!("../../host/machine.cuh")),
    ("intrinsics.cuh", include_str!("../../host/intrinsics.cuh")),
    ("mma.cuh", include_str!("../../host/mma.cuh")),
    ("grid.cuh", include_str!("../../host/grid.cuh")),
    ("device.cpp", include_str!("../../host/device.cpp")),
];
const SANITIZERS: &str = "-fsanitize=address,alignment,bounds";
const KERNEL_OPTIONS: &[&str] = &[
    "-O0",
    "-g1",
    "-pipe",
    "-shared",
    "-fPIC",
    "-ffp-contract=off",
    "-fno-exceptions",
    "-fno-sanitize-recover=all",
    "-fno-sanitize-address-use-after-scope",
    "-fvisibility-inlines-hidden",
    "-fmax-errors=3",
    "-Werror=return-type",
    SANITIZERS,
];
/// Enough kernels to a library that starting the compiler and parsing the headers cost little.
const BATCH: usize = 32;

/// A kernel's source and entry points.
pub type Source<'a> = (&'a str, &'a [Pass]);

/// A folder of built kernels that share their headers.
pub struct Workshop {
    folder: PathBuf,
    /// Includes every header, so that kernels can stand in namespaces of their own.
    prelude: String,
    /// The compiler's message for each kernel that it refused.
    refused: HashMap<String, String>,
}

fn hash(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// The name of a kernel's files and namespace.
fn key(source: &str) -> String {
    format!("kernel_{}", hash(source))
}

/// The name under which a library exports an entry point.
pub fn symbol(source: &str, pass: &Pass) -> String {
    format!("{}_{}", key(source), pass.entry)
}

fn compile(options: &[&str], includes: &Path, source: &Path, target: &Path) -> Result {
    let mut command = Command::new("g++");
    command.arg("-std=c++17").args(options).arg("-I").arg(includes).arg(source).arg("-o").arg(target);
    let output = command.output().map_err(|error| format!("cannot run g++: {error}"))?;
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

/// The folder `name` under `root`, made by `fill` if it is missing. It appears whole, as other runs share it.
fn cached_folder(root: &Path, name: String, fill: impl FnOnce(&Path) -> Result) -> Result<PathBuf> {
    let folder = root.join(name);
    fs::create_dir_all(root)?;
    let lock = fs::File::create(root.join("lock"))?;
    lock.lock()?;
    if !folder.exists() {
        let draft = tempfile::tempdir_in(root)?;
        fill(draft.path())?;
        fs::rename(draft.path(), &folder)?;
    }
    Ok(folder)
}

/// Builds the simulated device under `root`, and gives the path of its program.
pub fn device_program(root: &Path) -> Result<PathBuf> {
    let folder = cached_folder(root, format!("device-{}", hash(SUPPORT)), |folder| {
        SUPPORT.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
        // It links the sanitizers for the kernels' sake; its own code runs unchecked.
        let (object, program) = (folder.join("device.o"), folder.join("device"));
        compile(&["-O2", "-c", "-D__SANITIZE_ADDRESS__"], folder, &folder.join("device.cpp"), &object)?;
        compile(&["-rdynamic", SANITIZERS], folder, &object, &program)
    })?;
    Ok(folder.join("device"))
}

impl Workshop {
    /// Builds those of `kernels` that an earlier run has not left under `root`.
    pub fn build(root: &Path, headers: &[(String, String)], kernels: &[Source]) -> Result<Self> {
        let name = format!("kernels-{}", hash((headers, SUPPORT, KERNEL_OPTIONS)));
        let folder = cached_folder(root, name, |folder| {
            headers.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
            Ok(SUPPORT.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?)
        })?;
        let names = ["machine.cuh"].into_iter().chain(headers.iter().map(|header| header.0.as_str()));
        let prelude = names.map(|name| format!("#include \"{name}\"\n")).collect();
        let mut workshop = Self { folder, prelude, refused: HashMap::new() };

        let distinct: BTreeMap<&str, &[Pass]> = kernels.iter().copied().collect();
        let missing: Vec<Source> =
            distinct.into_iter().filter(|kernel| !workshop.file(kernel.0, "so").exists()).collect();
        let batch = missing.len().div_ceil(rayon::current_num_threads()).clamp(1, BATCH);
        workshop.refused = (missing.par_chunks(batch).with_max_len(1))
            .flat_map_iter(|batch| workshop.build_or_blame(batch))
            .collect();
        Ok(workshop)
    }

    /// The path of a kernel's source (`cu`) or library (`so`).
    pub fn file(&self, source: &str, extension: &str) -> PathBuf {
        self.folder.join(key(source)).with_extension(extension)
    }

    /// The library that holds a kernel, or the compiler's message.
    pub fn library(&self, source: &str) -> Result<PathBuf> {
        match self.refused.get(source) {
            Some(message) => Err(format!("g++ refuses the kernel\n{message}").into()),
            None => Ok(self.file(source, "so")),
        }
    }

    /// Builds a batch, or else its kernels one by one, and gives the source and message of those that fail.
    fn build_or_blame(&self, batch: &[Source]) -> Vec<(String, String)> {
        match (self.build_library(batch), batch) {
            (Ok(()), _) => Vec::new(),
            (Err(message), [(source, _)]) => vec![(source.to_string(), message.to_string())],
            (Err(_), _) => {
                batch.iter().flat_map(|kernel| self.build_or_blame(slice::from_ref(kernel))).collect()
            }
        }
    }

    fn build_library(&self, batch: &[Source]) -> Result {
        let mut text = self.prelude.clone();
        for &(source, passes) in batch {
            let (key, path) = (key(source), self.file(source, "cu"));
            fs::write(&path, source)?;
            text += &format!("namespace {key} {{\n#line 1 {:?}\n{source}\n}}\n", path.display().to_string());
            for pass in passes {
                let (symbol, entry) = (symbol(source, pass), &pass.entry);
                text += &format!(
                    "extern \"C\" void {symbol}(const host::Word* words, host::Word count) \
                     {{ host::call({key}::{entry}, words, count); }}\n"
                );
            }
        }
        let draft = tempfile::tempdir_in(&self.folder)?;
        let (unit, library) = (draft.path().join("batch.cpp"), draft.path().join("batch.so"));
        fs::write(&unit, text)?;
        compile(KERNEL_OPTIONS, &self.folder, &unit, &library)?;
        for (source, _) in batch {
            let link = draft.path().join(key(source));
            fs::hard_link(&library, &link)?;
            fs::rename(link, self.file(source, "so"))?;
        }
        Ok(())
    }
}
