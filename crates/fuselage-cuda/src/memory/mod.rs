//! Device memory: its source for a pool, and copies of rectangles.

pub(crate) mod copy_stream;
pub(crate) mod faults;
pub(crate) mod staging;

use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUmemorytype};

use crate::driver::api::driver;
use crate::driver::stream::Stream;
use crate::{Result, StreamRef};
use fuselage_runtime::{Block, Region, Source};

/// `CU_DEVICE_ATTRIBUTE_MAX_PITCH`, the largest pitch that the driver copies.
const MAX_PITCH: u64 = i32::MAX as u64;

impl StreamRef<'_> {
    /// Queues a copy between regions of one size, on the device or in pinned memory.
    ///
    /// # Safety
    /// Both must stay valid until the copy is done, and must not overlap.
    pub unsafe fn copy(self, from: Region, to: Region) -> Result<()> {
        // SAFETY: the caller vouches for the regions. With unified addressing the driver knows where each lies.
        unsafe {
            if from.bytes() == 0 {
                Ok(())
            } else if from.is_packed() && to.is_packed() {
                driver!(cuMemcpyAsync(to.address, from.address, from.bytes() as usize, self.raw))
            } else if from.pitch.max(to.pitch) > MAX_PITCH {
                (0..from.lines).try_for_each(|line| {
                    let (source, target) = (from.address + line * from.pitch, to.address + line * to.pitch);
                    driver!(cuMemcpyAsync(target, source, from.width as usize, self.raw))
                })
            } else {
                driver!(cuMemcpy3DAsync_v2(&rectangle(from, to), self.raw))
            }
        }
    }

    /// Queues the zeroing of device memory.
    ///
    /// # Safety
    /// The bytes must stay valid until that is done.
    pub unsafe fn clear(self, address: u64, bytes: u64) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller vouches for the bytes.
        unsafe { driver!(cuMemsetD8Async(address, 0, bytes as usize, self.raw)) }
    }
}

/// A box of depth 1. Within a device, the two-dimensional copy may refuse a pitch that the driver did not choose.
fn rectangle(from: Region, to: Region) -> sys::CUDA_MEMCPY3D {
    sys::CUDA_MEMCPY3D {
        srcXInBytes: 0,
        srcY: 0,
        srcZ: 0,
        srcLOD: 0,
        srcMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
        srcHost: ptr::null(),
        srcDevice: from.address,
        srcArray: ptr::null_mut(),
        reserved0: ptr::null_mut(),
        srcPitch: from.pitch as usize,
        srcHeight: from.lines as usize,
        dstXInBytes: 0,
        dstY: 0,
        dstZ: 0,
        dstLOD: 0,
        dstMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
        dstHost: ptr::null_mut(),
        dstDevice: to.address,
        dstArray: ptr::null_mut(),
        reserved1: ptr::null_mut(),
        dstPitch: to.pitch as usize,
        dstHeight: to.lines as usize,
        WidthInBytes: from.width as usize,
        Height: from.lines as usize,
        Depth: 1,
    }
}

/// Device memory for the work of one stream. Every address is a multiple of 256.
pub(crate) struct DeviceMemory(pub Arc<Stream>);

impl Source for DeviceMemory {
    fn allocate(&self, bytes: u64) -> Result<u64> {
        let (_current, start, mut address) = (self.0.context.enter()?, std::time::Instant::now(), 0);
        // SAFETY: the context is current.
        unsafe { driver!(cuMemAlloc_v2(&mut address, bytes as usize)) }?;
        log::debug!("allocating {bytes} bytes took {:?}", start.elapsed());
        Ok(address)
    }

    unsafe fn free(&self, blocks: &mut dyn Iterator<Item = Block>) {
        self.0.release_when_idle(|| {
            // SAFETY: the caller gives the blocks up, and the stream is past all work on them.
            blocks.map(|block| unsafe { driver!(cuMemFree_v2(block.address())) }).fold(Ok(()), Result::and)
        });
    }
}
