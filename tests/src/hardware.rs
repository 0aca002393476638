//! What NVIDIA specifies for each architecture. It is stated apart from the planner's limits, in order to check them.

use fuselage_codegen::Arch;

/// The architectures whose kernels the tests run.
pub const ARCHS: [Arch; 5] = [Arch(75), Arch(80), Arch(86), Arch(90), Arch(120)];

/// The most that a launch may ask for.
#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    /// Shared memory for a block.
    pub shared_bytes: u64,
    /// Blocks in a cluster.
    pub cluster: u64,
}

impl Hardware {
    /// The limits of an architecture.
    pub fn of(arch: Arch) -> Self {
        let (kibibytes, cluster) = match arch.0 {
            60 | 61 => (48, 1),
            70 => (96, 1),
            75 => (64, 1),
            80 => (163, 1),
            86 | 89 => (99, 1),
            90 | 100 => (227, 8),
            // It has clusters, but not every model has room for 8 blocks.
            120 => (99, 1),
            _ => panic!("the tests do not know {arch}"),
        };
        Self { shared_bytes: kibibytes << 10, cluster }
    }
}
