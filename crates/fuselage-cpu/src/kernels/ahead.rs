//! Fetching the next block while this one is computed.
//!
//! Only the first primitive to read an input touches memory, so without this the memory would idle during all
//! the others. A burst of requests would stall, so each kernel spreads its share over its own loop.

/// Bytes that will be needed soon. They are only hinted at, so they need not exist.
#[derive(Clone, Copy)]
pub(crate) struct Ahead {
    pub start: *const u8,
    pub bytes: usize,
}

impl Ahead {
    /// Nothing: a hint at one byte that stays in cache.
    pub const NONE: Self = Self { start: &0u8, bytes: 0 };

    /// Spreads the bytes over so many calls of [`Cursor::tick`].
    #[inline(always)]
    pub fn over(self, ticks: usize) -> Cursor {
        Cursor { next: self.start, step: if self.bytes == 0 { 0 } else { self.bytes.div_ceil(ticks.max(1)) } }
    }

    /// Removes the first `bytes`, or all that are left, and returns them.
    pub fn take(&mut self, bytes: usize) -> Self {
        let taken = Self { start: self.start, bytes: bytes.min(self.bytes) };
        *self = Self { start: self.start.wrapping_add(taken.bytes), bytes: self.bytes - taken.bytes };
        taken
    }
}

pub(crate) struct Cursor {
    next: *const u8,
    step: usize,
}

impl Cursor {
    #[inline(always)]
    pub fn tick(&mut self) {
        prefetch(self.next);
        self.next = self.next.wrapping_add(self.step);
    }
}

/// Hints that the cache line of an address will be read soon.
#[inline(always)]
pub(super) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
