//! Keeps freed blocks of memory for the next call, so that a warm call asks neither driver nor kernel for any.
//!
//! A block can be taken again as soon as it is given back. On a GPU that is safe because all work on the
//! pool's blocks is queued on one stream: the new owner's work runs after the old owner's.
//!
//! What the pool holds follows recent use. When it holds over twice the recent peak of live memory, it frees the
//! spare blocks that were used longest ago. A loop over many sizes would then allocate on every turn, so a size that
//! is asked for again after such an eviction gets a lease, which protects its blocks for two turns of that loop.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Error, Result};

const MIN_BLOCK: u64 = 256;
/// Sizes up to this are rounded to a power of two, and larger ones to a multiple of it.
const GRANULE: u64 = 2 << 20;
/// A spare block serves a request that is smaller by up to this fraction of the request.
const SLACK_DIVISOR: u64 = 4;
/// The pool may hold this much beyond twice its recent peak.
const MIN_SPARE_BYTES: u64 = 64 << 20;
/// The requests in one period. The recent peak is that of this period and the one before.
const PERIOD: u64 = 256;
/// A smaller request advances the clock as if it had this size, since each call has a fixed cost.
const MIN_TICK_BYTES: u64 = 64 << 10;
/// Allocating a block costs about as much as using its own bytes and so many more.
const ALLOCATION_OVERHEAD_BYTES: u64 = 32 << 20;
/// A size gets no lease if the work between two uses is over so many times the cost of allocating it.
const MAX_LEASE_RATIO: u64 = 512;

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

/// The blocks of one size. Times are values of [`Ledger::clock`].
#[derive(Default)]
struct SizeClass {
    /// The address of each spare block and the time of its last use, oldest first.
    spare: Vec<(u64, u64)>,
    /// A spare block is not evicted until it has been unused for this long.
    lease: u64,
    /// The last use of the oldest block that was evicted since this size was last allocated.
    evicted: Option<u64>,
}

#[derive(Default)]
struct Ledger {
    classes: BTreeMap<u64, SizeClass>,
    spare_bytes: u64,
    live_bytes: u64,
    /// The bytes of all blocks taken so far. It stands for the work done.
    clock: u64,
    requests: u64,
    period_start: u64,
    /// The most live bytes in the previous period and in this one.
    peaks: [u64; 2],
}

impl Ledger {
    /// Counts a block as taken. Returns the blocks to free, if that ends a period.
    fn count(&mut self, bytes: u64) -> Vec<Block> {
        self.live_bytes += bytes;
        self.peaks[1] = self.peaks[1].max(self.live_bytes);
        self.clock = self.clock.saturating_add(bytes.max(MIN_TICK_BYTES));
        self.requests += 1;
        if !self.requests.is_multiple_of(PERIOD) {
            return Vec::new();
        }
        let evicted = self.evict(self.period_start);
        (self.period_start, self.peaks) = (self.clock, [self.peaks[1], self.live_bytes]);
        evicted
    }

    /// Removes the oldest spare blocks until the pool is within its budget. It keeps those that have a lease or were
    /// used after `cutoff`.
    fn evict(&mut self, cutoff: u64) -> Vec<Block> {
        let budget = self.peaks[0].max(self.peaks[1]).saturating_mul(2).saturating_add(MIN_SPARE_BYTES);
        let (budget, mut candidates, mut evicted) = (budget - self.live_bytes, Vec::new(), Vec::new());
        if self.spare_bytes > budget {
            for (&bytes, class) in &self.classes {
                let is_stale = |&used: &u64| used <= cutoff && self.clock - used >= class.lease;
                candidates.extend(
                    class.spare.iter().map(|&(_, used)| used).filter(is_stale).map(|used| (used, bytes)),
                );
            }
        }
        candidates.sort_unstable();
        for (used, bytes) in candidates {
            if self.spare_bytes <= budget {
                break;
            }
            let class = self.classes.entry(bytes).or_default();
            class.evicted.get_or_insert(used);
            evicted.push(Block { bytes, address: class.spare.remove(0).0 });
            self.spare_bytes -= bytes;
        }
        evicted
    }

    /// Grants a lease if a block of this size, which must now be allocated, was evicted too early.
    fn lease(&mut self, bytes: u64) {
        let Some(class) = self.classes.get_mut(&bytes) else { return };
        let unused = class.evicted.take().map_or(0, |used| self.clock - used);
        if unused / MAX_LEASE_RATIO <= bytes.saturating_add(ALLOCATION_OVERHEAD_BYTES) {
            class.lease = class.lease.max(unused.saturating_mul(2));
        }
    }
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
        let mut fitting = ledger.classes.range_mut(size..=size.saturating_add(slack));
        if let Some(block) =
            fitting.find_map(|(&bytes, class)| Some(Block { bytes, address: class.spare.pop()?.0 }))
        {
            ledger.spare_bytes -= block.bytes;
            let evicted = ledger.count(block.bytes);
            drop(ledger);
            self.free(evicted);
            return Ok(block);
        }
        let live = ledger.live_bytes;
        let refusal = |why: String| {
            Error::OutOfMemory(format!("cannot allocate {bytes} bytes with {live} in use: {why}"))
        };
        if size > self.limit.saturating_sub(live) {
            return Err(refusal(format!("the limit is {}", self.limit)));
        }
        ledger.lease(size);
        let (mut evicted, now) = (ledger.count(size), ledger.clock);
        evicted.extend(ledger.evict(now));
        let crowded = ledger.spare_bytes > self.spare_limit.min(self.limit - ledger.live_bytes);
        drop(ledger);
        self.free(evicted);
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
        let now = ledger.clock;
        ledger.classes.entry(block.bytes).or_default().spare.push((block.address, now));
    }

    /// Counts memory that comes from elsewhere towards the limit, until it is [refunded](Self::refund).
    pub fn charge(&self, bytes: u64) -> Result<()> {
        let mut ledger = self.ledger();
        let (live, limit) = (ledger.live_bytes, self.limit);
        if bytes > limit - live {
            let why = format!("cannot allocate {bytes} bytes with {live} in use: the limit is {limit}");
            return Err(Error::OutOfMemory(why));
        }
        ledger.live_bytes += bytes;
        ledger.peaks[1] = ledger.peaks[1].max(ledger.live_bytes);
        let crowded = ledger.spare_bytes > limit - ledger.live_bytes;
        drop(ledger);
        if crowded {
            self.release();
        }
        Ok(())
    }

    /// Ends a [charge](Self::charge).
    pub fn refund(&self, bytes: u64) {
        self.ledger().live_bytes -= bytes;
    }

    /// Returns the spare blocks to the source.
    pub fn release(&self) {
        let mut ledger = self.ledger();
        let classes = std::mem::take(&mut ledger.classes);
        ledger.spare_bytes = 0;
        drop(ledger);
        let blocks = |(bytes, class): (u64, SizeClass)| {
            class.spare.into_iter().map(move |(address, _)| Block { bytes, address })
        };
        self.free(classes.into_iter().flat_map(blocks).collect());
    }

    fn free(&self, spare: Vec<Block>) {
        if !spare.is_empty() {
            // SAFETY: spare blocks came from the source, and have no owner.
            unsafe { self.source.free(&mut spare.into_iter()) };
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

    const MB: u64 = 1 << 20;

    /// Counts bytes, and has no memory.
    #[derive(Default)]
    struct Device {
        capacity: Option<u64>,
        allocated: Counter,
        freed: Counter,
    }

    impl Device {
        fn held(&self) -> u64 {
            self.allocated.get() - self.freed.get()
        }
    }

    fn unlimited() -> (Arc<Device>, Pool) {
        let device = Arc::<Device>::default();
        (device.clone(), Pool::new(Box::new(device), u64::MAX, u64::MAX))
    }

    impl Source for Arc<Device> {
        fn allocate(&self, bytes: u64) -> Result<u64> {
            let address = self.allocated.get();
            if self.capacity.is_some_and(|capacity| bytes > capacity - self.held()) {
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
    fn growing_and_shrinking_sizes_hold_a_few_times_the_peak() {
        for (step, count) in [(80_000, 1000), (4_000_000, 20)] {
            let (device, pool) = unlimited();
            for bytes in (1..=count).map(|index| index * step) {
                let input = pool.take(bytes).unwrap();
                cycle(&pool, bytes);
                assert!(
                    device.held() <= 4 * Pool::rounded(bytes) + MIN_SPARE_BYTES,
                    "{} at {bytes}",
                    device.held()
                );
                // SAFETY: the block is this pool's, and unused.
                unsafe { pool.give(input) };
            }
            (0..3 * PERIOD).for_each(|_| cycle(&pool, 1000));
            assert!(device.held() <= MIN_SPARE_BYTES + MB, "{} after small calls", device.held());
        }
    }

    #[test]
    fn a_steady_loop_stops_allocating() {
        let many_sizes = Vec::from_iter((0..12).map(|power| (10e6 * 1.4f64.powi(power)) as u64));
        let rare_large_block = [vec![800 * MB], vec![1000; 20_000]].concat();
        for sizes in [many_sizes, rare_large_block] {
            let (device, pool) = unlimited();
            let turn = || sizes.iter().for_each(|&bytes| cycle(&pool, bytes));
            (0..3).for_each(|_| turn());
            let warm = device.allocated.get();
            (0..30).for_each(|_| turn());
            assert_eq!(device.allocated.get(), warm);
        }
    }

    #[test]
    fn spare_blocks_are_released_when_memory_runs_out() {
        let device = Device { capacity: Some(10 * GRANULE), ..Device::default() };
        let pool = Pool::new(Box::new(Arc::new(device)), u64::MAX, u64::MAX);
        cycle(&pool, 6 * GRANULE);
        cycle(&pool, 9 * GRANULE);
        for bytes in [11 * GRANULE, u64::MAX] {
            assert!(matches!(pool.take(bytes), Err(Error::OutOfMemory(_))));
        }
        assert_eq!(pool.live_bytes(), 0);
    }
}
