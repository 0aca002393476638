//! What an engine has done so far.

use std::fmt;
use std::sync::Arc;

use fuselage_cuda::Counters;
use fuselage_runtime::Counter;

/// Totals since an engine or a compiler was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Statistics {
    /// Plans made. A call that finds its plan counts in none of the first four totals.
    pub plans: u64,
    /// Kernels that NVRTC compiled. The CPU compiles none.
    pub compiles: u64,
    /// Kernels that a new plan found loaded already.
    pub memory_hits: u64,
    /// Kernels that a new plan found in the disk cache.
    pub disk_hits: u64,
    /// Kernel launches and library calls; on the CPU, operators run.
    pub launches: u64,
    /// Transfers from the caller's memory into matrices.
    pub uploads: u64,
    /// Their size as stored.
    pub upload_bytes: u64,
    /// Transfers from matrices into the caller's memory.
    pub downloads: u64,
    /// Their size as stored.
    pub download_bytes: u64,
    /// The memory that matrices and bound programs hold now, in whole blocks of the pool.
    pub live_bytes: u64,
    /// The most memory that one call has needed besides its inputs and outputs.
    pub peak_scratch_bytes: u64,
    /// Steps of the work that is done once for a sparse matrix: checking it, converting it, transposing it, and
    /// deriving other patterns from its own. Their transfers also count as uploads and downloads.
    pub analyses: u64,
    /// The time that they took.
    pub analysis_nanoseconds: u64,
    /// The memory on the device that they filled, beyond the compressed rows of the matrices themselves.
    pub analysis_bytes: u64,
}

impl fmt::Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "plans: {}", self.plans)?;
        writeln!(f, "compiles: {}", self.compiles)?;
        writeln!(f, "cache hits: {} in memory, {} on disk", self.memory_hits, self.disk_hits)?;
        writeln!(f, "launches: {}", self.launches)?;
        writeln!(f, "uploads: {} ({} bytes)", self.uploads, self.upload_bytes)?;
        writeln!(f, "downloads: {} ({} bytes)", self.downloads, self.download_bytes)?;
        if self.analyses > 0 {
            let (count, milliseconds) = (self.analyses, self.analysis_nanoseconds as f64 / 1e6);
            writeln!(f, "sparse analyses: {count} ({milliseconds:.3} ms, {} bytes)", self.analysis_bytes)?;
        }
        write!(
            f,
            "memory: {} bytes live, {} of scratch at the peak",
            self.live_bytes, self.peak_scratch_bytes
        )
    }
}

/// The running totals behind [`Statistics`].
#[derive(Debug, Default)]
pub(crate) struct Totals {
    pub kernels: Arc<Counters>,
    pub plans: Counter,
    pub launches: Counter,
    pub uploads: Counter,
    pub upload_bytes: Counter,
    pub downloads: Counter,
    pub download_bytes: Counter,
    pub peak_scratch_bytes: Counter,
    pub analyses: Counter,
    pub analysis_nanoseconds: Counter,
    pub analysis_bytes: Counter,
}

impl Totals {
    pub fn read(&self, live_bytes: u64) -> Statistics {
        Statistics {
            plans: self.plans.get(),
            compiles: self.kernels.compiles.get(),
            memory_hits: self.kernels.memory_hits.get(),
            disk_hits: self.kernels.disk_hits.get(),
            launches: self.launches.get(),
            uploads: self.uploads.get(),
            upload_bytes: self.upload_bytes.get(),
            downloads: self.downloads.get(),
            download_bytes: self.download_bytes.get(),
            live_bytes,
            peak_scratch_bytes: self.peak_scratch_bytes.get(),
            analyses: self.analyses.get(),
            analysis_nanoseconds: self.analysis_nanoseconds.get(),
            analysis_bytes: self.analysis_bytes.get(),
        }
    }
}
