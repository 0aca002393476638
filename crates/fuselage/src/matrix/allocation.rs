//! The memory behind matrices, and exclusive use of it for the length of one piece of work.
//!
//! A GPU's stream runs one piece of work at a time. On the CPU each caller's thread does its own, under locks.

use std::sync::{Arc, PoisonError, RwLock};

use fuselage_cuda::Block;
use smallvec::SmallVec;

use crate::backend::Core;
use crate::{InlineVec, Result};

/// A block of an engine's pool, or a stand-in for memory that the caller owns.
pub(crate) struct Allocation {
    pub core: Arc<Core>,
    block: Option<Block>,
    /// The stream on which the owner of borrowed memory uses it.
    pub stream: Option<u64>,
    lock: RwLock<()>,
}

impl Allocation {
    /// New memory with any content, and its address.
    pub fn new(core: &Arc<Core>, bytes: u64) -> Result<(Arc<Self>, u64)> {
        let block = core.pool.take(bytes)?;
        let address = block.address();
        Ok((
            Arc::new(Self { core: core.clone(), block: Some(block), stream: None, lock: RwLock::new(()) }),
            address,
        ))
    }

    pub fn borrowed(core: &Arc<Core>, stream: Option<u64>) -> Arc<Self> {
        Arc::new(Self { core: core.clone(), block: None, stream, lock: RwLock::new(()) })
    }

    /// Runs host code that reads or writes this memory, with conflicting work kept out.
    pub fn locked<R>(&self, access: Access, work: impl FnOnce() -> R) -> R {
        let _guards = self.guards(access);
        work()
    }

    fn guards(&self, access: Access) -> impl Sized {
        match access {
            Access::Read => (Some(self.lock.read().unwrap_or_else(PoisonError::into_inner)), None),
            Access::Write => (None, Some(self.lock.write().unwrap_or_else(PoisonError::into_inner))),
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            // SAFETY: the block is this pool's, and work is only started through a live allocation.
            unsafe { self.core.pool.give(block) };
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Write,
    Read,
}

/// The memory that one piece of work uses, kept alive.
#[derive(Clone)]
pub(crate) struct Uses(InlineVec<(Arc<Allocation>, Access)>);

impl Uses {
    pub fn new(mut all: InlineVec<(Arc<Allocation>, Access)>) -> Self {
        // One order for all threads rules out deadlock. Of two uses of one allocation, the write is kept.
        all.sort_unstable_by_key(|(allocation, access)| (Arc::as_ptr(allocation), *access));
        all.dedup_by_key(|(allocation, _)| Arc::as_ptr(allocation));
        Self(all)
    }

    /// Runs host code on the memory, with conflicting work kept out.
    pub fn locked<R>(&self, work: impl FnOnce() -> R) -> R {
        let _guards: InlineVec<_> =
            self.0.iter().map(|(allocation, access)| allocation.guards(*access)).collect();
        work()
    }

    /// The distinct streams of the borrowed memory.
    pub fn streams(&self) -> SmallVec<[u64; 2]> {
        let mut streams: SmallVec<_> =
            self.0.iter().filter_map(|(allocation, _)| allocation.stream).collect();
        streams.sort_unstable();
        streams.dedup();
        streams
    }
}
