//! An engine's GPU, as the analysis of sparse patterns sees it.

use std::sync::Arc;

use fuselage_codegen::{Module, Sequence};
use fuselage_cuda::Gpu;
use fuselage_cuda::sparse::{Analyst, Machine, Owner};
use fuselage_runtime::{Device, Lifetime, MemoryUse, Region, Result, Streams};

use crate::backend::Core;
use crate::matrix::allocation::{Access, Allocation, Uses};
use crate::{InlineVec, Matrix};

/// Several times what runs at once, so that uneven blocks leave no multiprocessor idle for long.
const BLOCKS_PER_MULTIPROCESSOR: u64 = 32;

pub(super) struct EngineGpu<'a> {
    core: &'a Arc<Core>,
    gpu: &'a Gpu,
    /// The caller's matrices that the work reads, which may be in use on other streams.
    uses: Uses,
    foreign: Streams,
}

impl<'a> EngineGpu<'a> {
    /// None if the engine runs on the CPU.
    pub fn of(core: &'a Arc<Core>, reads: &[&Matrix]) -> Option<Self> {
        let uses =
            Uses::new(InlineVec::from_iter(reads.iter().map(|read| (read.allocation.clone(), Access::Read))));
        Some(Self { core, gpu: core.backend_as()?, foreign: uses.streams(), uses })
    }

    pub fn analyst(&self) -> Analyst<'_> {
        Analyst(self)
    }

    /// So many bytes from an address, in the pieces of a transfer.
    fn pieces(&self, address: u64, bytes: usize) -> impl Iterator<Item = Region> + use<> {
        let (end, size) = (address + bytes as u64, self.gpu.piece_bytes());
        (address..end).step_by(size as usize).map(move |address| {
            let width = size.min(end - address);
            Region { address, width, lines: 1, pitch: width }
        })
    }
}

impl Machine for EngineGpu<'_> {
    fn max_blocks(&self) -> u64 {
        BLOCKS_PER_MULTIPROCESSOR * u64::from(self.gpu.info().multiprocessors)
    }

    fn capacity(&self) -> u64 {
        self.gpu.capacity()
    }

    fn allocate(&self, bytes: u64) -> Result<(u64, Owner)> {
        Allocation::take(self.core, bytes).map(|(allocation, address)| (address, allocation as Owner))
    }

    unsafe fn run(&self, module: Module, work: &dyn Fn(&mut Sequence)) -> Result<()> {
        let kernels = self.gpu.module(module)?;
        let scratch = Some(kernels.scratch_bytes(work)).filter(|&bytes| bytes > 0);
        let scratch = scratch.map(|bytes| self.allocate(bytes)).transpose()?;
        let address = scratch.as_ref().map_or(0, |scratch| scratch.0);
        // SAFETY: the caller vouches for the arrays, the scratch memory is reused only by later work, and the streams
        // are those of live matrices.
        unsafe {
            self.gpu.queue(&self.foreign, Lifetime::Call, |stream| kernels.launch(stream, address, work))
        }
    }

    unsafe fn clear(&self, address: u64, bytes: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.gpu.clear(address, bytes) }
    }

    unsafe fn read(&self, address: u64, mut bytes: &mut [u8]) -> Result<()> {
        let pieces = &mut self.pieces(address, bytes.len());
        let drain = &mut |piece: &[u8]| {
            fuselage_runtime::host::copy_bytes(
                piece,
                bytes.split_off_mut(..piece.len()).expect("the pieces fit"),
            );
            Ok(())
        };
        // SAFETY: the caller vouches for the bytes, and the pieces have the device's size.
        unsafe { self.gpu.download(pieces, &self.uses, false, drain) }
    }

    unsafe fn write(&self, address: u64, mut bytes: &[u8]) -> Result<()> {
        let pieces = &mut self.pieces(address, bytes.len());
        let fill = &mut |piece: &mut [u8]| {
            piece.copy_from_slice(bytes.split_off(..piece.len()).expect("the pieces fit"));
            Ok(())
        };
        // SAFETY: as for `read`.
        unsafe { self.gpu.upload(pieces, &self.uses, false, fill) }
    }
}
