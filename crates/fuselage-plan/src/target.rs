//! The device that a plan is made for. The planner and the kernel generator take all of its limits from here.

use std::fmt;
use std::str::FromStr;

use crate::{Rates, Regroup};

/// The registers of a multiprocessor, in bytes.
pub(crate) const REGISTER_BYTES: u64 = 4 * Limits::REGISTERS;
/// The longest row that one block keeps in registers.
pub const ROW_BYTES: u64 = REGISTER_BYTES / 4;
/// The part of a longer row that each block of a cluster keeps. With more, two blocks do not fit a multiprocessor, and
/// a second read of the row is as fast.
const CLUSTER_SHARE_BYTES: u64 = 80 << 10;
/// The most registers that a thread can have.
const MAX_THREAD_REGISTERS: u64 = 255;
/// The shared memory that the driver keeps for itself in each block.
const RESERVED_SHARED_BYTES: u64 = 1024;

/// The most columns of a side by which a GPU multiplies tiles without its tensor cores.
pub const MAX_PLAIN_SIDE: u64 = 4;
/// The most inner columns, over all products that make tiles, for which a block keeps its rows in registers.
pub const MAX_HELD_INNER: u64 = 128;
/// The largest k for which a GPU keeps the k best cells of each row in registers.
pub const MAX_HELD_TOP: u64 = 64;
/// The widest rows that fit one tile.
pub const MAX_WHOLE_ROW: u64 = 64;

/// A device, and what a plan may do on it. The default is a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Target {
    /// The GPU's architecture; None for a CPU.
    pub arch: Option<Arch>,
    /// The bytes in which a block may add up a result by atomics, whose order is not fixed, as far as it has so many.
    /// With 0, every result is deterministic.
    pub atomic_bytes: u64,
    /// How fast it is.
    pub rates: Rates,
    /// Whether sums of products may be regrouped.
    pub regroup: Regroup,
    /// Whether tiles are used wherever they can be, whatever they cost. Tests reach them with small matrices so.
    pub eager_tiles: bool,
    /// Whether products stay out of tiles. They are then stored, so their operands may be overwritten sooner.
    pub no_tiles: bool,
}

/// What keeps a row between the steps of an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residence {
    /// The registers of one block.
    Block,
    /// The registers of a cluster of blocks.
    Cluster,
    /// Nothing on the chip, so each pass reads it from memory.
    Memory,
}

impl Target {
    /// A GPU without atomics.
    pub fn gpu(arch: Arch) -> Self {
        Self { arch: Some(arch), rates: Rates::GPU, ..Self::default() }
    }

    /// The limits of its GPU.
    pub fn limits(self) -> Option<Limits> {
        self.arch.map(Limits::of)
    }

    /// What keeps a row of so many bytes.
    pub fn residence(self, row_bytes: u64) -> Residence {
        match self.limits().map_or(1, |limits| limits.cluster_blocks) {
            _ if row_bytes <= ROW_BYTES => Residence::Block,
            blocks @ 2.. if row_bytes <= blocks * CLUSTER_SHARE_BYTES => Residence::Cluster,
            _ => Residence::Memory,
        }
    }

    /// The most inner columns of a product that makes tiles, and the most columns of a side that multiplies them.
    /// Three TF32 products beat plain arithmetic only on the cards whose tensor cores are also fast in f64.
    pub(crate) fn max_tile_widths(self) -> (u64, u64) {
        match self.limits() {
            None => (256, 128),
            Some(limits) if limits.tensor_cores => (1024, 128),
            Some(_) => (16, MAX_PLAIN_SIDE),
        }
    }

    /// The largest result that is added up by atomics.
    pub(crate) fn max_atomic_bytes(self) -> u64 {
        self.atomic_bytes.min(self.limits().map_or(u64::MAX, |limits| limits.block_shared_bytes))
    }
}

/// What the blocks and multiprocessors of an architecture can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most shared memory that one block can have.
    pub block_shared_bytes: u64,
    /// The blocks that may share a row. Smaller models from `sm_90` on have clusters too, but not all have room for 8.
    pub cluster_blocks: u64,
    /// Whether its tensor cores are fast in f64.
    pub tensor_cores: bool,
    /// The shared memory, threads and blocks of a multiprocessor.
    total_shared_bytes: u64,
    threads: u64,
    blocks: u64,
}

impl Limits {
    /// The threads of a warp.
    pub const WARP: u64 = 32;
    /// The most threads of a block.
    pub const BLOCK_THREADS: u64 = 1024;
    /// The registers of a multiprocessor.
    pub const REGISTERS: u64 = 65_536;
    /// The most bytes of a kernel's parameters.
    pub const PARAMETER_BYTES: u64 = 4096;

    /// The limits of an architecture. Unknown models get the least of recent ones.
    pub fn of(arch: Arch) -> Self {
        let (shared_bytes, threads, blocks) = match arch.0 {
            ..80 => (64 << 10, 1024, 16),
            80 => (164 << 10, 2048, 32),
            90 | 100 | 103 => (228 << 10, 2048, 32),
            _ => (100 << 10, 1536, 16),
        };
        Self {
            // Before Volta, a block cannot opt in to more than 48 KiB.
            block_shared_bytes: if arch.0 < 70 { 48 << 10 } else { shared_bytes - RESERVED_SHARED_BYTES },
            cluster_blocks: if matches!(arch.0, 90 | 100 | 103) { 8 } else { 1 },
            tensor_cores: matches!(arch.0, 80 | 90 | 100),
            total_shared_bytes: shared_bytes,
            threads,
            blocks,
        }
    }

    /// Whether a device with these limits can run every kernel that was made for `other`.
    pub fn covers(self, other: Self) -> bool {
        self.block_shared_bytes >= other.block_shared_bytes
            && self.cluster_blocks >= other.cluster_blocks
            && self.tensor_cores >= other.tensor_cores
    }

    /// The part of a multiprocessor's shared memory that so many blocks take, in percent.
    pub fn shared_percent(self, blocks: u64, shared_bytes: u64) -> u32 {
        (100 * blocks * (shared_bytes + RESERVED_SHARED_BYTES)).div_ceil(self.total_shared_bytes).min(100)
            as u32
    }

    /// How many such blocks fit on a multiprocessor; at least one.
    pub fn resident_blocks(self, threads: u64, registers: u64, shared_bytes: u64) -> u64 {
        // Each of the four schedulers holds whole warps in its quarter of the registers.
        let warp_registers = Self::WARP * registers.min(MAX_THREAD_REGISTERS).next_multiple_of(8);
        let by_threads =
            (4 * Self::WARP * (Self::REGISTERS / 4 / warp_registers)).min(self.threads) / threads;
        by_threads.min(self.total_shared_bytes / (shared_bytes + RESERVED_SHARED_BYTES)).clamp(1, self.blocks)
    }
}

/// A compute capability without its dot: `Arch(90)` is `sm_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch(pub u32);

impl Arch {
    /// The most shared memory that one block can have.
    #[doc(hidden)]
    pub fn shared_bytes(self) -> u64 {
        Limits::of(self).block_shared_bytes
    }

    /// The blocks that may share a row.
    pub fn cluster_blocks(self) -> u64 {
        Limits::of(self).cluster_blocks
    }

    /// Whether its tensor cores are fast in f64.
    pub fn has_tensor_cores(self) -> bool {
        Limits::of(self).tensor_cores
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.0)
    }
}

impl FromStr for Arch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_prefix("sm_").and_then(|number| number.parse().ok()) {
            Some(number @ 75..=999) => Ok(Self(number)),
            _ => Err(format!("`{text}` is not an architecture from sm_75 on, such as sm_90")),
        }
    }
}
