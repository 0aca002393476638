//! Keeps freed blocks of memory for the next call, so that a warm call asks neither driver nor kernel for any.
//!
//! A block can be taken again as soon as it is given back. On a GPU that is safe because all work on the
//! pool's blocks is queued on one stream: the new owner's work runs after the old owner's.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Error, Result};

const MIN_BLOCK: u64 = 256;
/// Sizes up to this are rounded to a power of two, and larger ones to a multiple of it.
const GRANULE: u64 = 2 << 20;
/// A spare block serves a request that is smaller by up to this fraction of the request.
const SLACK_DIVISOR: u64 = 4;

/// Where a pool gets its memory.
pub trait Source: Send + Sync {
    /// The address of `bytes` new bytes.
    fn allocate(&self, bytes: u64) -> Result<u64>;

    /// Frees blocks, once the work that was queued on them is done.
    ///
    /// # Safety
    /// Each block must have come from `allocate`, and must not be used again.
    unsafe fn free(&self, blocks: &mut dyn Iterator<Item = Block>);
}

/// A piece of memory from a pool.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    bytes: u64,
    address: u64,
}

impl Block {
    /// The address of its first byte.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Its size, which may be more than was asked for.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

#[derive(Default)]
struct Ledger {
    /// Sizes and addresses.
    spare: BTreeSet<(u64, u64)>,
    spare_bytes: u64,
    live_bytes: u64,
}

/// A caching allocator.
pub struct Pool {
    source: Box<dyn Source>,
    limit: u64,
    spare_limit: u64,
    exact: bool,
    ledger: Mutex<Ledger>,
}

impl Pool {
    /// A pool that holds at most `limit` bytes, and does not grow while more than `spare_limit` of them are spare.
    pub fn new(source: Box<dyn Source>, limit: u64, spare_limit: u64) -> Self {
        Self { source, limit, spare_limit, exact: false, ledger: Mutex::default() }
    }

    /// Whether each block has just the size that is asked for, so that a memory checker sees every overrun.
    pub fn exact(mut self, exact: bool) -> Self {
        self.exact = exact;
        self
    }

    /// The setting of [`exact`](Self::exact).
    pub fn is_exact(&self) -> bool {
        self.exact
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The size of the new block that serves a request.
    pub fn rounded(bytes: u64) -> u64 {
        match bytes {
            ..=GRANULE => bytes.max(MIN_BLOCK).next_power_of_two(),
            _ => bytes.checked_next_multiple_of(GRANULE).unwrap_or(u64::MAX),
        }
    }

    /// The bytes that could still be taken, if the source has so many free.
    pub fn room(&self, free: u64) -> u64 {
        let ledger = self.ledger();
        (self.limit - ledger.live_bytes).min(free.saturating_add(ledger.spare_bytes))
    }

    /// A block of at least `bytes`, with any content.
    pub fn take(&self, bytes: u64) -> Result<Block> {
        let size = if self.exact { bytes.max(1) } else { Self::rounded(bytes) };
        let mut ledger = self.ledger();
        let slack = if self.exact { 0 } else { size / SLACK_DIVISOR };
        let fitting = (size, 0)..=(size.saturating_add(slack), u64::MAX);
        if let Some(&(bytes, address)) = ledger.spare.range(fitting).next() {
            ledger.spare.remove(&(bytes, address));
            ledger.spare_bytes -= bytes;
            ledger.live_bytes += bytes;
            return Ok(Block { bytes, address });
        }
        let live = ledger.live_bytes;
        let refusal = |why: String| {
            Error::OutOfMemory(format!("cannot allocate {bytes} bytes with {live} in use: {why}"))
        };
        if size > self.limit.saturating_sub(live) {
            return Err(refusal(format!("the limit is {}", self.limit)));
        }
        ledger.live_bytes += size;
        let crowded = ledger.spare_bytes > self.spare_limit.min(self.limit - ledger.live_bytes);
        drop(ledger);
        if crowded {
            self.release();
        }
        let mut outcome = self.source.allocate(size);
        if matches!(outcome, Err(Error::OutOfMemory(_))) {
            self.release();
            outcome = self.source.allocate(size);
        }
        outcome.map(|address| Block { bytes: size, address }).map_err(|error| {
            self.ledger().live_bytes -= size;
            if let Error::OutOfMemory(why) = error { refusal(why) } else { error }
        })
    }

    /// Keeps a block for a later `take`.
    ///
    /// # Safety
    /// The block must have come from this pool, and no more work on it may be started.
    pub unsafe fn give(&self, block: Block) {
        let mut ledger = self.ledger();
        ledger.live_bytes -= block.bytes;
        ledger.spare_bytes += block.bytes;
        ledger.spare.insert((block.bytes, block.address));
    }

    /// Returns the spare blocks to the source.
    pub fn release(&self) {
        let mut ledger = self.ledger();
        let spare = std::mem::take(&mut ledger.spare);
        ledger.spare_bytes = 0;
        drop(ledger);
        if !spare.is_empty() {
            // SAFETY: spare blocks came from the source, and have no owner.
            unsafe {
                self.source.free(&mut spare.into_iter().map(|(bytes, address)| Block { bytes, address }))
            };
        }
    }

    /// The most bytes that it holds.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The size of the blocks that are taken.
    pub fn live_bytes(&self) -> u64 {
        self.ledger().live_bytes
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Counter;

    /// A device of ten granules.
    #[derive(Default)]
    struct Device {
        allocated: Counter,
        freed: Counter,
    }

    impl Source for Arc<Device> {
        fn allocate(&self, bytes: u64) -> Result<u64> {
            let address = self.allocated.get();
            if bytes > 10 * GRANULE - (address - self.freed.get()) {
                return Err(Error::OutOfMemory("full".into()));
            }
            self.allocated.add(bytes);
            Ok(address)
        }

        unsafe fn free(&self, blocks: &mut dyn Iterator<Item = Block>) {
            blocks.for_each(|block| self.freed.add(block.bytes));
        }
    }

    fn cycle(pool: &Pool, bytes: u64) {
        let block = pool.take(bytes).unwrap();
        assert!(block.bytes() >= bytes);
        // SAFETY: the block is this pool's, and unused.
        unsafe { pool.give(block) };
    }

    #[test]
    fn a_freed_block_serves_the_next_request() {
        let device = Arc::<Device>::default();
        let pool = Pool::new(Box::new(device.clone()), u64::MAX, u64::MAX);
        (600..1000).for_each(|bytes| cycle(&pool, bytes));
        drop(pool);
        assert_eq!((device.allocated.get(), device.freed.get()), (1024, 1024));
    }

    #[test]
    fn an_exact_pool_neither_rounds_nor_reuses_a_larger_block() {
        let device = Arc::<Device>::default();
        let pool = Pool::new(Box::new(device.clone()), u64::MAX, u64::MAX).exact(true);
        [1000, 999, 1000].into_iter().for_each(|bytes| cycle(&pool, bytes));
        assert_eq!(device.allocated.get(), 1999);
    }

    #[test]
    fn spare_blocks_are_released_when_memory_runs_out() {
        let pool = Pool::new(Box::new(Arc::<Device>::default()), u64::MAX, u64::MAX);
        cycle(&pool, 6 * GRANULE);
        cycle(&pool, 9 * GRANULE);
        for bytes in [11 * GRANULE, u64::MAX] {
            assert!(matches!(pool.take(bytes), Err(Error::OutOfMemory(_))));
        }
        assert_eq!(pool.live_bytes(), 0);
    }
}
