//! From a kernel's source to its cubin, by way of the disk cache. Nothing here needs a device.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread;

use fuselage_codegen::{Arch, Kernel};
use fuselage_runtime::Counter;
use sha2::{Digest, Sha256};

use crate::compile::disk::Key;
use crate::{Compiled, DiskCache, Error, Nvrtc, Result};

/// NVRTC recurses over expressions, and a caller's thread may have a small stack.
const COMPILER_STACK_BYTES: usize = 32 << 20;

/// Where a toolchain's kernels came from.
#[derive(Debug, Default)]
pub struct Counters {
    /// Kernels compiled by NVRTC.
    pub compiles: Counter,
    /// Kernels that were loaded already.
    pub memory_hits: Counter,
    /// Kernels read from the disk cache.
    pub disk_hits: Counter,
}

/// NVRTC, the headers and the disk cache, for one architecture.
#[derive(Debug)]
pub struct Toolchain {
    nvrtc: Arc<Nvrtc>,
    headers: Vec<(String, String)>,
    arch: Arch,
    disk: Option<DiskCache>,
    /// The hash of all but the source.
    setting: Sha256,
    counters: Arc<Counters>,
}

impl Toolchain {
    /// A toolchain that counts its work in `counters`.
    pub fn new(
        nvrtc: Arc<Nvrtc>,
        headers: &[(String, String)],
        arch: Arch,
        disk: Option<DiskCache>,
        counters: Arc<Counters>,
    ) -> Self {
        // NVRTC does not tell its patch level, so the size of its file stands for that.
        let build = format!("{} {}", nvrtc.version(), nvrtc.file().metadata().map_or(0, |facts| facts.len()));
        let setting = hash_setting(&build, &nvrtc.options(arch), headers);
        Self { nvrtc, headers: headers.to_vec(), arch, disk, setting, counters }
    }

    pub(crate) fn arch(&self) -> Arch {
        self.arch
    }

    pub(crate) fn counters(&self) -> &Counters {
        &self.counters
    }

    pub(crate) fn key(&self, kernel: &Kernel) -> Key {
        self.key_of(kernel.code())
    }

    pub(crate) fn key_of(&self, code: &str) -> Key {
        self.setting.clone().chain_update(code).finalize().into()
    }

    /// The kernel's cubin, from the disk if it is there.
    pub fn cubin(&self, kernel: &Kernel) -> Result<Vec<u8>> {
        self.nvrtc.supports(self.arch).map_err(Error::Argument)?;
        self.image(kernel)
    }

    /// The same, or PTX for a device that is newer than NVRTC.
    pub fn image(&self, kernel: &Kernel) -> Result<Vec<u8>> {
        self.image_of(&self.key(kernel), &kernel.name, &kernel.source)
    }

    pub(crate) fn image_of(&self, key: &Key, name: &str, source: &str) -> Result<Vec<u8>> {
        match self.disk.as_ref().and_then(|disk| disk.load(key)) {
            Some(image) => {
                self.counters.disk_hits.add(1);
                Ok(image)
            }
            None => Ok(self.compile_source(key, name, source)?.image()),
        }
    }

    /// Compiles the kernel, and keeps its image on the disk.
    pub fn compile(&self, kernel: &Kernel) -> Result<Compiled> {
        self.compile_source(&self.key(kernel), &kernel.name, &kernel.source)
    }

    fn compile_source(&self, key: &Key, name: &str, source: &str) -> Result<Compiled> {
        let compiled = self.nvrtc.compile(name, source, &self.headers, self.arch)?;
        self.counters.compiles.add(1);
        log::debug!("compiled {name} for {}\n{}", self.arch, compiled.log);
        if let Some(disk) = &self.disk {
            disk.store(key, &compiled.image());
        }
        Ok(compiled)
    }
}

fn hash_setting(build: &str, options: &[String], headers: &[(String, String)]) -> Sha256 {
    let counts = format!("{} {}", options.len(), headers.len());
    let headers = headers.iter().flat_map(|(name, text)| [name, text]);
    let parts = [build, &counts].into_iter().chain(options.iter().chain(headers).map(String::as_str));
    parts.fold(Sha256::new(), |hash, part| {
        hash.chain_update((part.len() as u64).to_le_bytes()).chain_update(part)
    })
}

/// Does `work` for each item, on as many threads as help, each with stack enough for NVRTC. Stops at a failure.
pub fn in_parallel<T: Sync, R: Send + Sync>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let results: Vec<OnceLock<Result<R>>> = items.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let worker = || {
        loop {
            let index = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(index) else { break };
            if results[index].get_or_init(|| work(item)).is_err() {
                next.store(items.len(), Relaxed);
            }
        }
    };
    let threads = match items.len() {
        few @ (0 | 1) => few,
        many => many.min(thread::available_parallelism().map_or(1, usize::from)),
    };
    thread::scope(|scope| {
        (0..threads).try_for_each(|_| {
            let builder =
                thread::Builder::new().name("fuselage-compile".into()).stack_size(COMPILER_STACK_BYTES);
            builder.spawn_scoped(scope, worker).map(drop)
        })
    })
    .map_err(|error| Error::OutOfMemory(format!("cannot start a thread to compile on: {error}")))?;
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_nvrtc_option_or_header_is_another_key() {
        let key = |build, option: &str, name: &str, text: &str| {
            hash_setting(build, &[option.into()], &[(name.into(), text.into())]).finalize()
        };
        let keys = [
            key("13.0", "sm_90", "a", "bc"),
            key("12.9", "sm_90", "a", "bc"),
            key("13.0", "sm_80", "a", "bc"),
            key("13.0", "sm_90", "a", "bd"),
            key("13.0", "sm_90", "ab", "c"),
        ];
        assert_eq!(keys.iter().collect::<std::collections::HashSet<_>>().len(), keys.len());
    }

    #[test]
    fn parallel_work_keeps_its_order_and_reports_a_failure() {
        let items: Vec<u32> = (0..100).collect();
        assert_eq!(in_parallel(&items, |&item| Ok(item)).unwrap(), items);
        assert!(
            in_parallel(&items, |&item| if item == 57 { Err(Error::Interrupted) } else { Ok(item) }).is_err()
        );
    }
}
