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

/// A call of cuSOLVER or cuBLAS on a routine's square matrix, in place. Matrices lie column after column, `pitch` cells apart or
/// else packed. A status is an int.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum LibraryCall {
    /// Leaves an i64 for each row at `pivots`: the row, from 1, that it was exchanged with.
    Lu { matrix: u64, pitch: u64, pivots: u64, status: u64 },
    /// Divides `cols` columns by both factors of LU, or by their transposes.
    Solve { factors: u64, pitch: u64, transposed: bool, columns: u64, cols: u64 },
    /// Leaves the factor in the lower triangle.
    Cholesky { matrix: u64, status: u64 },
    /// Leaves the vectors in the matrix.
    Eigen { matrix: u64, values: u64, status: u64 },
}

/// Launches that run one after the other, and the scratch memory that they share.
///
/// Its size depends on no address. So a sequence is first made with any, to learn how much scratch to allocate.
#[derive(Clone, Debug)]
pub struct Sequence {
    /// The launches.
    pub dispatches: Vec<Dispatch>,
    /// A call of a library, and the position of the launch that follows it.
    pub library: Option<(usize, LibraryCall)>,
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
        Self {
            dispatches: Vec::new(),
            library: None,
            scratch_bytes: 0,
            refusal: None,
            multiprocessors,
            sort_tile,
            scratch,
        }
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

    /// Adds the one call of a library. A launch must follow it.
    pub(crate) fn call(&mut self, call: LibraryCall) {
        self.library = Some((self.dispatches.len(), call));
    }

    pub(crate) fn refuse(&mut self, why: String) {
        self.refusal.get_or_insert(why);
    }
}
