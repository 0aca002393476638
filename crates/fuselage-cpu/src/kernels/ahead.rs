//! Fetching the next block while this one is computed.
//!
//! Only the first primitive to read an input touches memory, so without this the memory would idle during all
//! the others. A burst of requests would stall, so each kernel spreads its share over its own loop.

/// Bytes that will be needed soon. They are only hinted at, so they need not exist.
#[derive(Clone, Copy)]
pub(crate) struct Ahead {
    pub start: *const u8,
    pub bytes: usize,
    /// The distance, which may wrap, to the same bytes of a second matrix. Only sums of products fetch those.
    pub twin: usize,
}

impl Ahead {
    /// Nothing: a hint at one byte that stays in cache.
    pub const NONE: Self = Self::new(&0u8, 0);

    pub const fn new(start: *const u8, bytes: usize) -> Self {
        Self { start, bytes, twin: 0 }
    }

    /// Spreads the bytes over so many calls of [`Cursor::tick`].
    #[inline(always)]
    pub fn over(self, ticks: usize) -> Cursor {
        // A block is small, and many processors divide 32 bits several times faster than 64.
        let step = if self.bytes == 0 { 0 } else { (self.bytes as u32).div_ceil((ticks as u32).max(1)) };
        Cursor { next: self.start, twin: self.twin, step: step as usize }
    }

    /// Removes the first `bytes`, or all that are left, and returns them.
    pub fn take(&mut self, bytes: usize) -> Self {
        let taken = Self { bytes: bytes.min(self.bytes), ..*self };
        *self =
            Self { start: self.start.wrapping_add(taken.bytes), bytes: self.bytes - taken.bytes, ..*self };
        taken
    }
}

pub(crate) struct Cursor {
    next: *const u8,
    twin: usize,
    step: usize,
}

impl Cursor {
    /// A tick that also fetches from the twin, if `TWIN`.
    #[inline(always)]
    pub fn tick_with<const TWIN: bool>(&mut self) {
        if TWIN {
            prefetch(self.next.wrapping_add(self.twin));
        }
        self.tick();
    }

    #[inline(always)]
    pub fn tick(&mut self) {
        prefetch(self.next);
        self.next = self.next.wrapping_add(self.step);
    }
}

/// Hints that the cache line of an address will be read soon.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
