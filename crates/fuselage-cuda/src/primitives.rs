//! The kernels that belong to no plan, such as the sort and the scan on raw arrays.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use fuselage_codegen::{Kernel, Module, Sequence};

use crate::sequence::EntryPoints;
use crate::{Error, Gpu, Result, StreamRef};

/// A loaded module.
pub struct Primitive {
    kernel: Kernel,
    entries: EntryPoints,
    multiprocessors: u32,
}

/// The modules that a GPU has used so far.
pub(crate) type Primitives = Mutex<HashMap<Module, Arc<Primitive>>>;

impl Gpu {
    /// A module, which is compiled or read from the disk at its first use.
    pub fn module(&self, module: Module) -> Result<Arc<Primitive>> {
        let loaded = || self.primitives.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(primitive) = loaded().get(&module) {
            return Ok(primitive.clone());
        }
        let (start, kernel) = (Instant::now(), self.generator.module(module, self.toolchain.arch()));
        let kernel = kernel.map_err(|error| Error::Compile(error.to_string()))?;
        let key = self.toolchain.key(&kernel);
        let entries = EntryPoints::new(&kernel, &self.load([(key, &kernel)].into_iter())?[&key])?;
        log::debug!("loading {module:?} took {:?}", start.elapsed());
        let primitive = Arc::new(Primitive { kernel, entries, multiprocessors: self.info().multiprocessors });
        Ok(loaded().entry(module).or_insert(primitive).clone())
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
