//! Large arrays on the host, whose allocation may fail without ending the process.

use bytemuck::Zeroable;
use fuselage_runtime::host;

use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;
/// Smaller arrays are not worth a look at the machine.
const LARGE_BYTES: u128 = 32 << 20;

pub(crate) fn fits(bytes: u128) -> bool {
    bytes < LARGE_BYTES || bytes <= u128::from(host::capacity())
}

/// So many zeros. Their pages are first touched by whoever fills them.
pub fn zeroed<T: Zeroable>(count: u64) -> Result<Vec<T>> {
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
