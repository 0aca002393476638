//! The sort and the scan, for arrays that belong to no plan.

use fuselage_codegen::{Kernel, Sequence, Unsigned};

use crate::sequence::EntryPoints;
use crate::{Error, Gpu, Result, StreamRef};

/// A loaded sort or scan. Making one renders and hashes its source, so keep it for further calls.
///
/// ```no_run
/// # use fuselage_codegen::{Sequence, Sort, Unsigned};
/// # fn example(gpu: &fuselage_cuda::Gpu, keys: u64, order: u64, allocate: fn(u64) -> u64) -> fuselage_runtime::Result<()> {
/// let sorter = gpu.sorter(Unsigned::U32)?;
/// let sort = Sort { keys, count: 1_000_000, bits: 0..20, sorted_payload: Some(order), ..Sort::default() };
/// let work = |sequence: &mut Sequence| sequence.sort(Unsigned::U32, &sort);
/// let scratch = allocate(sorter.scratch_bytes(work));
/// // SAFETY: the arrays and the scratch memory have the sizes that the sort needs.
/// unsafe { gpu.queue(&[], fuselage_runtime::Lifetime::Call, |stream| sorter.launch(stream, scratch, work)) }
/// # }
/// ```
pub struct Primitive {
    kernel: Kernel,
    entries: EntryPoints,
    multiprocessors: u32,
}

impl Gpu {
    /// What runs [`Sequence::sort`] of such keys, and also [`Sequence::exclusive_scan`] of u32.
    pub fn sorter(&self, key: Unsigned) -> Result<Primitive> {
        self.primitive(self.generator.sort(key, self.toolchain.arch()))
    }

    /// What runs [`Sequence::exclusive_scan`] of such numbers.
    pub fn scanner(&self, cell: Unsigned) -> Result<Primitive> {
        self.primitive(self.generator.scan(cell, self.toolchain.arch()))
    }

    fn primitive(&self, kernel: std::result::Result<Kernel, fuselage_codegen::Error>) -> Result<Primitive> {
        let kernel = kernel.map_err(|error| Error::Compile(error.to_string()))?;
        let key = self.toolchain.key(&kernel);
        let entries = EntryPoints::new(&kernel, &self.load([(key, &kernel)].into_iter())?[&key])?;
        Ok(Primitive { kernel, entries, multiprocessors: self.info().multiprocessors })
    }
}

impl Primitive {
    fn sequence(&self, scratch: u64, work: impl FnOnce(&mut Sequence)) -> Sequence {
        let mut sequence = Sequence::new(&self.kernel, self.multiprocessors, scratch);
        work(&mut sequence);
        sequence
    }

    /// The scratch memory for the launches that `work` adds.
    pub fn scratch_bytes(&self, work: impl FnOnce(&mut Sequence)) -> u64 {
        self.sequence(0, work).scratch_bytes
    }

    /// Queues the launches that `work` adds. It neither allocates device memory nor waits.
    ///
    /// # Safety
    /// They must be of this primitive's types. Their arrays, and [`scratch_bytes`](Self::scratch_bytes) at `scratch`,
    /// which is aligned to 16, must be valid until the work is done.
    pub unsafe fn launch(
        &self,
        stream: StreamRef,
        scratch: u64,
        work: impl FnOnce(&mut Sequence),
    ) -> Result<()> {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.entries.launch(stream, self.sequence(scratch, work)) }
    }
}
