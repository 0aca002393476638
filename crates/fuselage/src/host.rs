//! Host memory for the CPU's matrices.

use std::alloc::{self, Layout};
use std::{io, ptr};

use fuselage_cuda::{Block, Error, Region, Source};

/// A cache line, and the widest vector.
const ALIGNMENT: usize = 64;
/// Blocks from this size are mapped on their own, so that huge pages can cut their faults and TLB misses.
const HUGE_PAGE: u64 = 2 << 20;

/// Initialised, aligned host memory.
pub(crate) struct HostMemory;

fn layout(bytes: u64) -> Layout {
    Layout::from_size_align(bytes as usize, ALIGNMENT)
        .expect("only blocks below a huge page come from the heap")
}

impl Source for HostMemory {
    fn allocate(&self, bytes: u64) -> Result<u64, Error> {
        // SAFETY: a pool never asks for 0 bytes, and a new anonymous mapping overlaps nothing.
        let start = unsafe {
            if bytes < HUGE_PAGE {
                alloc::alloc_zeroed(layout(bytes)).cast()
            } else {
                let (access, kind) =
                    (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
                libc::mmap(ptr::null_mut(), bytes as usize, access, kind, -1, 0)
            }
        };
        if start.is_null() || start == libc::MAP_FAILED {
            return Err(Error::OutOfMemory(io::Error::last_os_error().to_string()));
        }
        if bytes >= HUGE_PAGE {
            // SAFETY: this is advice about our own mapping, which the kernel may ignore.
            unsafe { libc::madvise(start, bytes as usize, libc::MADV_HUGEPAGE) };
        }
        Ok(start as u64)
    }

    unsafe fn free(&self, blocks: &mut dyn Iterator<Item = Block>) {
        for block in blocks {
            // SAFETY: the block came from `allocate`, which chose its way by the same size.
            unsafe {
                if block.bytes() < HUGE_PAGE {
                    alloc::dealloc(block.address() as *mut u8, layout(block.bytes()));
                } else {
                    libc::munmap(block.address() as *mut _, block.bytes() as usize);
                }
            }
        }
    }
}

/// Copies between regions of one size.
///
/// # Safety
/// Both must be valid host memory and must not overlap. No other thread may write either, or read `to`.
pub(crate) unsafe fn copy(from: Region, to: Region) {
    let packed = from.is_packed() && to.is_packed();
    let (lines, width) = if packed || from.width == 0 { (1, from.bytes()) } else { (from.lines, from.width) };
    for line in 0..lines {
        // SAFETY: the caller vouches for each line.
        unsafe {
            let source =
                std::slice::from_raw_parts((from.address + line * from.pitch) as *const u8, width as usize);
            let target =
                std::slice::from_raw_parts_mut((to.address + line * to.pitch) as *mut u8, width as usize);
            crate::matrix::copy::copy_bytes(source, target);
        }
    }
}
