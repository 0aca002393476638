//! Working memory that each thread keeps from call to call, so that a warm call allocates nothing.

use std::cell::Cell;

use crate::Error;
use crate::aggregate::Partial;
use crate::block::Block;
use crate::places::Addresses;
use crate::sinks::Progress;
use crate::sparse::WalkScratch;

/// One cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Line([u8; 64]);

impl Default for Line {
    fn default() -> Self {
        Self([0; 64])
    }
}

/// What a task needs. Only the capacity carries over between tasks.
#[derive(Default)]
pub(crate) struct Scratch {
    /// The memory of the registers.
    pub lines: Vec<Line>,
    /// The first line of each register.
    pub registers: Vec<usize>,
    /// By instruction.
    pub places: Vec<Addresses>,
    /// The matrix of each store.
    pub targets: Vec<Block<()>>,
    /// Where each value lies now.
    pub values: Vec<Block<()>>,
    /// The states of the aggregates.
    pub states: Vec<Partial>,
    /// The states of a Tile operator's sums.
    pub sums: Vec<f64>,
    pub progress: Vec<Progress>,
    pub walk: Option<Box<WalkScratch>>,
}

thread_local! {
    static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

/// Lends this thread's working memory to `work`.
pub(crate) fn with_scratch<R>(work: impl FnOnce(&mut Scratch) -> R) -> R {
    // A thread that is ending has lost its storage, and makes do with a fresh one.
    let mut scratch = SCRATCH.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let result = work(&mut scratch);
    let _ = SCRATCH.try_with(|slot| slot.set(Some(scratch)));
    result
}

/// Makes `items` at least `length` long, without aborting when memory runs out.
pub(crate) fn grow<X: Clone + Default>(items: &mut Vec<X>, length: usize) -> Result<(), Error> {
    if let Some(more) = length.checked_sub(items.len()).filter(|&more| more > 0) {
        let bytes = length.saturating_mul(size_of::<X>());
        items.try_reserve_exact(more).map_err(|_| {
            Error::OutOfMemory(format!("cannot allocate {bytes} bytes of working space on the host"))
        })?;
        items.resize(length, X::default());
    }
    Ok(())
}
