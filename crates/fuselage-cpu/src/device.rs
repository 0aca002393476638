//! The CPU as a [`Device`]. Each call does its work at once, under the locks of the memory that it uses.

use std::sync::Arc;
use std::time::Instant;

use fuselage_plan::{Frame, Plan};
use fuselage_runtime::host::{self, HostMemory};
use fuselage_runtime::{
    Device, Launch, Lifetime, MemoryUse, Opaque, Region, Result, Schedule, Source, Timer, interrupt,
};

use crate::{Cpu, Executable};

/// A piece of a transfer fits the second-level cache.
const PIECE_BYTES: u64 = 256 << 10;

fn executable(code: &Opaque) -> &Executable {
    code.downcast_ref().expect("a plan is prepared by its own device")
}

/// Room for one piece of a transfer, aligned for any cell.
fn stage<'a>(buffer: &'a mut Vec<u64>, piece: &Region) -> Result<&'a mut [u8]> {
    interrupt::check()?;
    let bytes = piece.bytes() as usize;
    buffer.resize(bytes.div_ceil(size_of::<u64>()), 0);
    Ok(&mut bytemuck::cast_slice_mut(buffer)[..bytes])
}

impl Device for Cpu {
    fn name(&self) -> String {
        format!("CPU ({}, threads: {})", self.level.name(), self.threads())
    }

    fn is_host(&self) -> bool {
        true
    }

    fn capacity(&self) -> u64 {
        host::capacity()
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(host::free_bytes())
    }

    fn memory(&self) -> Box<dyn Source> {
        Box::new(HostMemory)
    }

    fn prepare(&self, plan: &Plan) -> Result<Opaque> {
        Ok(Arc::new(Cpu::prepare(self, plan)))
    }

    fn schedule(&self, code: &Opaque, _: &Frame) -> Result<Schedule> {
        Ok(Schedule { launches: executable(code).stages.len() as u64, ..Schedule::default() })
    }

    unsafe fn launch(&self, launch: &Launch, uses: &dyn MemoryUse, _: Lifetime) -> Result<()> {
        // SAFETY: the caller vouches for the call, and the locks keep conflicting work out.
        uses.locked(&mut || unsafe { self.run(executable(launch.code), &launch.frame) })
    }

    unsafe fn launch_timed(&self, launch: &Launch, uses: &dyn MemoryUse) -> Result<Vec<Timer>> {
        let (code, mut timers) = (executable(launch.code), Vec::<Timer>::new());
        uses.locked(&mut || {
            (0..code.stages.len()).try_for_each(|index| {
                let start = Instant::now();
                // SAFETY: as in `launch`, and the operators run in order.
                unsafe { self.run_some(index..index + 1, code, &launch.frame) }?;
                let time = start.elapsed();
                timers.push(Box::new(move || Ok(time)));
                Ok(())
            })
        })?;
        Ok(timers)
    }

    unsafe fn clear(&self, address: u64, bytes: u64) -> Result<()> {
        // SAFETY: the caller vouches for the bytes.
        unsafe { (address as *mut u8).write_bytes(0, bytes as usize) };
        Ok(())
    }

    unsafe fn copy(&self, from: Region, to: Region, uses: &dyn MemoryUse) -> Result<()> {
        uses.locked(&mut || {
            // SAFETY: the caller vouches for the regions, and the locks keep conflicting work out.
            unsafe { host::copy(from, to) };
            Ok(())
        })
    }

    fn piece_bytes(&self) -> u64 {
        PIECE_BYTES
    }

    unsafe fn upload(
        &self,
        pieces: &mut dyn Iterator<Item = Region>,
        uses: &dyn MemoryUse,
        _overlap: bool,
        fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = Vec::new();
        for piece in pieces {
            let bytes = stage(&mut buffer, &piece)?;
            fill(bytes)?;
            // SAFETY: the caller vouches for the piece, and the buffer has its size.
            unsafe { self.copy(piece.packed_at(bytes.as_ptr() as u64), piece, uses) }?;
        }
        Ok(())
    }

    unsafe fn download(
        &self,
        pieces: &mut dyn Iterator<Item = Region>,
        uses: &dyn MemoryUse,
        _: bool,
        drain: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = Vec::new();
        for piece in pieces {
            let bytes = stage(&mut buffer, &piece)?;
            // SAFETY: the caller vouches for the piece, and the buffer has its size.
            unsafe { self.copy(piece, piece.packed_at(bytes.as_mut_ptr() as u64), uses) }?;
            drain(bytes)?;
        }
        Ok(())
    }

    fn start_timer(&self) -> Result<Timer> {
        let start = Instant::now();
        Ok(Box::new(move || Ok(start.elapsed())))
    }
}
