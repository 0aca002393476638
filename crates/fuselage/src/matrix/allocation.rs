//! The memory behind matrices, and exclusive use of it for the length of one piece of work.
//!
//! A GPU's stream runs one piece of work at a time. On the CPU each caller's thread does its own, under locks.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

use fuselage_runtime::interrupt::interruptible;
use fuselage_runtime::{Block, MemoryUse, Streams};

use crate::backend::Core;
use crate::program::faults::Records;
use crate::{InlineVec, Result};

/// A value of the caller's that keeps borrowed memory alive.
pub(crate) type Owner = Box<dyn Send + Sync>;

/// A block of an engine's pool, or memory that is borrowed from the caller.
pub(crate) struct Allocation {
    pub core: Arc<Core>,
    block: Option<Block>,
    owner: Option<Owner>,
    /// The stream on which the owner of borrowed memory uses it.
    pub stream: Option<u64>,
    lock: RwLock<()>,
    /// The [`Records`] of the calls that its content was computed from.
    suspects: AtomicU64,
}

impl Allocation {
    /// New memory with any content, and its address.
    pub fn new(core: &Arc<Core>, bytes: u64) -> Result<(Arc<Self>, u64)> {
        Ok(Self::take(core, bytes)?)
    }

    /// The same, with the runtime's error.
    pub fn take(core: &Arc<Core>, bytes: u64) -> fuselage_runtime::Result<(Arc<Self>, u64)> {
        let block = core.pool.take(bytes)?;
        let address = block.address();
        Ok((
            Arc::new(Self {
                core: core.clone(),
                block: Some(block),
                owner: None,
                stream: None,
                lock: RwLock::new(()),
                suspects: AtomicU64::new(0),
            }),
            address,
        ))
    }

    pub fn borrowed(core: &Arc<Core>, stream: Option<u64>, owner: Option<Owner>) -> Arc<Self> {
        Arc::new(Self {
            core: core.clone(),
            block: None,
            owner,
            stream,
            lock: RwLock::new(()),
            suspects: AtomicU64::new(0),
        })
    }

    /// After a wait, gives the fault of a call that this memory's content depends on, or that this thread launched.
    pub fn report_faults(&self) -> Result<()> {
        self.core.report_faults(self.suspects.load(Relaxed))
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
        } else if self.owner.is_some()
            // The owner may free the memory, so queued work must end first, even if this thread is interrupted.
            && let Err(error) = interruptible(|| false, || self.core.backend.synchronize())
        {
            log::debug!("while releasing borrowed memory: {error}");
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

    /// Marks what is written as depending on these records, and on those of all that is used.
    pub fn pass_on(&self, own: Records) {
        let all = self.0.iter().fold(own, |all, (allocation, _)| all | allocation.suspects.load(Relaxed));
        for (allocation, _) in self.0.iter().filter(|(_, access)| *access == Access::Write) {
            allocation.suspects.fetch_or(all, Relaxed);
        }
    }

    pub fn single(allocation: &Arc<Allocation>, access: Access) -> Self {
        Self(InlineVec::from_iter([(allocation.clone(), access)]))
    }
}

impl MemoryUse for Uses {
    fn streams(&self) -> Streams {
        let mut streams: Streams = self.0.iter().filter_map(|(allocation, _)| allocation.stream).collect();
        streams.sort_unstable();
        streams.dedup();
        streams
    }

    fn locked(&self, work: &mut dyn FnMut() -> fuselage_runtime::Result<()>) -> fuselage_runtime::Result<()> {
        let _guards: InlineVec<_> =
            self.0.iter().map(|(allocation, access)| allocation.guards(*access)).collect();
        work()
    }
}
