//! The launches of one call, as plain data.

use crate::Kernel;
use crate::launch::Recipe;

/// Each piece of scratch memory starts at a multiple of this.
const ALIGNMENT: u64 = 256;

/// One launch.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// The entry point, as its [`Pass`](crate::Pass) names it.
    pub entry: &'static str,
    /// The number of blocks. Never 0.
    pub blocks: u32,
    /// Each is 8 bytes: an address, an unsigned count or the bits of a double.
    pub parameters: Vec<u64>,
}

/// Launches that run one after the other, and the scratch memory that they share.
///
/// Its size depends on no address. So a sequence is first made with any, to learn how much scratch to allocate.
#[derive(Clone, Debug)]
pub struct Sequence {
    /// The launches.
    pub dispatches: Vec<Dispatch>,
    /// The scratch memory that they use. Its content on entry does not matter.
    pub scratch_bytes: u64,
    /// Why the launches cannot do their work, if they cannot.
    pub refusal: Option<String>,
    /// The multiprocessors of the device.
    pub multiprocessors: u64,
    pub(super) sort_tile: u64,
    scratch: u64,
}

impl Sequence {
    /// An empty sequence of a kernel's entry points, with its scratch memory at an address that is aligned to 16.
    pub fn new(kernel: &Kernel, multiprocessors: u32, scratch: u64) -> Self {
        let sort_tile = if let Recipe::Sequence { sort_tile, .. } = kernel.recipe { sort_tile } else { 0 };
        let multiprocessors = multiprocessors.into();
        Self { dispatches: Vec::new(), scratch_bytes: 0, refusal: None, multiprocessors, sort_tile, scratch }
    }

    /// The address of so many more bytes of scratch memory.
    pub fn reserve(&mut self, bytes: u64) -> u64 {
        let offset = self.scratch_bytes.next_multiple_of(ALIGNMENT);
        self.scratch_bytes = offset + bytes;
        self.scratch + offset
    }

    /// Adds a launch, unless it has no blocks.
    pub fn push(&mut self, entry: &'static str, blocks: u64, parameters: &[u64]) {
        match i32::try_from(blocks) {
            Ok(0) => {}
            Ok(_) => self.dispatches.push(Dispatch {
                entry,
                blocks: blocks as u32,
                parameters: parameters.to_vec(),
            }),
            Err(_) => {
                self.refuse(format!("{entry} needs {blocks} blocks, which is more than a grid can have"))
            }
        }
    }

    pub(crate) fn refuse(&mut self, why: String) {
        self.refusal.get_or_insert(why);
    }
}
