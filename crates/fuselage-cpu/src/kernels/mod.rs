//! The vector primitives: loops over one block, each compiled for every instruction set.

mod ahead;
pub(crate) mod compensated;
mod fold;
mod gathered;
mod gemm;
mod map;
mod math;
mod multiply;
mod random;
pub(crate) mod scalar;
mod segments;
mod variance;

use fuselage_ir::Func;

pub(crate) use ahead::{Ahead, prefetch};
pub(crate) use compensated::Finish;
pub(crate) use fold::{FoldJob, Monoid};
pub(crate) use gathered::GatheredJob;
pub use gemm::GemmJob;
pub(crate) use gemm::PACKED_BYTES;
pub(crate) use map::MapJob;
pub(crate) use multiply::MultiplyJob;
pub(crate) use random::{RandomJob, drawn_cell};
pub(crate) use segments::{SegmentJob, Segments};
pub(crate) use variance::SQUARES_SCALE;

use crate::real::Real;
use crate::simd::Vector;

/// A compiled kernel. The job's blocks must be valid for its counts.
type Entry<Job> = unsafe fn(&Job);

/// The primitives of one instruction set and one type.
pub(crate) struct Kernels<T> {
    lanes: usize,
    /// By `Func`. Rare functions have none, and go cell by cell.
    maps: Vec<Option<Entry<MapJob<T>>>>,
    folds: [fold::Folds<T>; 8],
    deviations: Entry<FoldJob<T>>,
    welford: Entry<variance::WelfordJob<T>>,
    axpy: Entry<MultiplyJob<T>>,
    dots: Entry<MultiplyJob<T>>,
    gemm: Entry<(GemmJob<T>, *mut T)>,
    segments: [Entry<SegmentJob<T>>; 5],
    gathered_axpy: Entry<GatheredJob<T>>,
    gathered_dots: Entry<GatheredJob<T>>,
    random: Entry<RandomJob<T>>,
}

impl<T: Real> Kernels<T> {
    pub fn of<V: Vector<Cell = T>>() -> Self {
        Self {
            lanes: V::LANES,
            maps: Func::ALL.iter().map(|&func| map::entry::<V>(func)).collect(),
            folds: fold::entries::<V>(),
            deviations: V::enter::<variance::Deviations>,
            welford: V::enter::<variance::Welford>,
            axpy: V::enter::<multiply::Axpy>,
            dots: V::enter::<multiply::Dots>,
            gemm: V::enter::<gemm::Gemm>,
            segments: segments::entries::<V>(),
            gathered_axpy: V::enter::<gathered::Axpy>,
            gathered_dots: V::enter::<gathered::Dots>,
            random: V::enter::<random::Random>,
        }
    }
}
