//! The host's memory: how much there is, its source for a pool, and copies that use several threads.

use std::alloc::{self, Layout};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::{fs, io, ptr};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Block, Error, Region, Source};

/// A cache line, and the widest vector.
const ALIGNMENT: usize = 64;
/// Blocks from this size are mapped on their own, so that huge pages can cut their faults and TLB misses.
const HUGE_PAGE: u64 = 2 << 20;
const CONTAINER_LIMITS: [&str; 2] =
    ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
/// The process's own limits (`ulimit -v` and `-d`), each with the line of its status that counts towards it.
const PROCESS_LIMITS: [(&str, &str); 2] = [("Max address space", "VmSize:"), ("Max data size", "VmData:")];
/// One thread copies this much at a time, and another is woken for each four such pieces.
const COPY_PIECE_BYTES: usize = 256 << 10;
/// So many threads fill the memory bus, or the link to a GPU.
const COPY_THREADS: usize = 12;

/// The bytes that follow `label` at the start of a line of a file of the kernel's.
fn figure(file: &str, label: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let mut words = text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace();
    let number: u64 = words.next()?.parse().ok()?;
    Some(if words.next() == Some("kB") { number << 10 } else { number })
}

/// The memory that this process can fill. The kernel would promise more, and then kill it.
pub fn capacity() -> u64 {
    let machine = ["MemTotal:", "SwapTotal:"].iter().map(|label| figure("/proc/meminfo", label)).sum();
    let containers = CONTAINER_LIMITS.map(|file| figure(file, ""));
    let process = PROCESS_LIMITS.map(|(limit, _)| figure("/proc/self/limits", limit));
    containers.into_iter().chain(process).chain([machine]).flatten().min().unwrap_or(u64::MAX)
}

/// The memory that this process could get now, without swapping.
pub fn free_bytes() -> u64 {
    let process = PROCESS_LIMITS.map(|(limit, used)| {
        Some(figure("/proc/self/limits", limit)?.saturating_sub(figure("/proc/self/status", used)?))
    });
    process.into_iter().chain([figure("/proc/meminfo", "MemAvailable:")]).flatten().fold(capacity(), u64::min)
}

/// Initialised, aligned host memory.
pub struct HostMemory;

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
            // SAFETY: the block came from `allocate`, which chose between heap and mapping by the same size.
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
pub unsafe fn copy(from: Region, to: Region) {
    let packed = from.is_packed() && to.is_packed();
    let (lines, width) = if packed || from.width == 0 { (1, from.bytes()) } else { (from.lines, from.width) };
    for line in 0..lines {
        // SAFETY: the caller vouches for each line.
        unsafe {
            let source =
                std::slice::from_raw_parts((from.address + line * from.pitch) as *const u8, width as usize);
            let target =
                std::slice::from_raw_parts_mut((to.address + line * to.pitch) as *mut u8, width as usize);
            copy_bytes(source, target);
        }
    }
}

/// `to.copy_from_slice(from)`, on several threads if the slices are large.
pub fn copy_bytes(from: &[u8], to: &mut [u8]) {
    static COPIERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(COPY_THREADS);
        ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "fuselage-copy".into()).build().ok()
    });
    assert_eq!(from.len(), to.len());
    // A rayon worker would take up its caller's other jobs while it waits, with a matrix's lock still held.
    if from.len() >= 4 * COPY_PIECE_BYTES
        && rayon::current_thread_index().is_none()
        && let Some(copiers) = &*COPIERS
    {
        let helpers = (from.len() / (4 * COPY_PIECE_BYTES)).min(copiers.current_num_threads() - 1);
        let pieces = Mutex::new(to.chunks_mut(COPY_PIECE_BYTES).zip(from.chunks(COPY_PIECE_BYTES)));
        let next = || pieces.lock().unwrap_or_else(PoisonError::into_inner).next();
        let copy = || std::iter::from_fn(next).for_each(|(to, from)| to.copy_from_slice(from));
        // All helpers are woken at once, and this thread starts meanwhile. A parallel iterator wakes them in a chain.
        copiers.in_place_scope(|scope| {
            (0..helpers).for_each(|_| scope.spawn(|_| copy()));
            copy();
        });
    } else {
        to.copy_from_slice(from);
    }
}
