//! A kernel as plain data: its source, and how to launch it for any row count.

use fuselage_ir::{Dim, InputId};
use fuselage_plan::{Frame, View};

/// The source and launch recipe of one fused operator.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// A C identifier that says what the kernel is. Different kernels may share one.
    pub name: String,
    /// CUDA C++ that includes only the generator's headers.
    pub source: String,
    /// The entry points, in the order in which they run. All take the same parameters.
    pub passes: Vec<Pass>,
    pub(crate) parameters: Vec<Parameter>,
}

/// One `extern "C"` entry point of a kernel. Grids and blocks have one dimension.
#[derive(Clone, Debug)]
pub struct Pass {
    /// The function's name.
    pub entry: String,
    /// Threads in a block.
    pub threads: u32,
    /// Dynamic shared memory for a block. It may exceed the 48 KiB that a function has without asking.
    pub shared_bytes: u32,
}

/// The sizes of a kernel's launches in one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The blocks of each pass. A pass with 0 is not launched.
    pub blocks: [u32; 2],
    /// The device memory that the passes share, aligned to 16. Its content on entry does not matter.
    pub scratch_bytes: u64,
    /// The number of partial results that the first pass leaves for each aggregated value.
    pub(crate) parts: u64,
}

/// The source of one parameter's value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Parameter {
    Address(View),
    RowStride(View),
    ColumnStride(View),
    Number(InputId),
    Count(Dim),
}

impl Kernel {
    /// The sizes of the launches for a call, on a device with so many multiprocessors. Addresses play no part.
    pub fn launch(&self, arguments: &[fuselage_ir::Argument], multiprocessors: u32) -> Launch {
        todo!("{arguments:?} {multiprocessors}")
    }

    /// The parameters of every pass. Each is 8 bytes: an address, an unsigned count or the bits of a double.
    pub fn parameters<'a>(&'a self, frame: &'a Frame, launch: &'a Launch, scratch: u64) -> impl Iterator<Item = u64> + 'a {
        self.parameters.iter().map(move |parameter| todo!("{parameter:?} {frame:?} {launch:?} {scratch}"))
    }
}
