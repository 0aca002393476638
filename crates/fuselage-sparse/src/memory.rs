//! Large arrays on the host, whose allocation may fail without ending the process.

use std::fs;

use bytemuck::Pod;

use crate::{Error, Result};

const CONTAINER_LIMITS: [&str; 2] =
    ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
const HUGE_PAGE: usize = 2 << 20;
/// Smaller arrays are not worth a look at the machine.
const LARGE_BYTES: u128 = 32 << 20;

/// The memory that this process can fill. The kernel would promise more, and then kill it.
pub fn host_capacity() -> u64 {
    // SAFETY: all zeros is a valid `sysinfo`, which the call fills.
    let machine = unsafe {
        let mut facts: libc::sysinfo = std::mem::zeroed();
        (libc::sysinfo(&mut facts) == 0)
            .then(|| (facts.totalram + facts.totalswap) * u64::from(facts.mem_unit))
    };
    let containers =
        CONTAINER_LIMITS.iter().filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    containers.chain(machine).min().unwrap_or(u64::MAX)
}

pub(crate) fn fits(bytes: u128) -> bool {
    bytes < LARGE_BYTES || bytes <= u128::from(host_capacity())
}

/// So many zeros. Their pages are first touched by whoever fills them.
pub fn zeroed<T: Pod>(count: u64) -> Result<Vec<T>> {
    let bytes = u128::from(count) * size_of::<T>() as u128;
    let array = fits(bytes).then(|| bytemuck::allocation::try_zeroed_vec::<T>(count as usize).ok());
    let mut array = array.flatten().ok_or(Error::Memory(bytes))?;
    if bytes >= LARGE_BYTES {
        let start = array.as_mut_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE_PAGE);
        let length = (bytes as usize - skipped) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: this is advice about pages inside the array, which the kernel may ignore.
        unsafe { libc::madvise(start.add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
    }
    Ok(array)
}
