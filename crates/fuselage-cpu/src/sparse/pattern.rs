//! The index arrays of a pattern, whichever width they have.

use std::ops::Range;

use fuselage_plan::{Frame, Pattern, PatternId};

/// An array of u32 or u64. The choice is made at run time, so that each loop over entries is compiled once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Indices {
    start: *const u8,
    wide: bool,
}

// SAFETY: indices are only an address, and nothing writes through it.
unsafe impl Sync for Indices {}

impl Indices {
    pub fn new(address: u64, wide: bool) -> Self {
        Self { start: std::ptr::with_exposed_provenance(address as usize), wide }
    }

    pub fn of(indices: &[u64]) -> Self {
        Self { start: indices.as_ptr().cast(), wide: true }
    }

    /// The size of one index.
    #[inline(always)]
    pub fn bytes(self) -> usize {
        if self.wide { size_of::<u64>() } else { size_of::<u32>() }
    }

    /// The same array, with a width that the compiler knows.
    #[inline(always)]
    pub fn with_width<const WIDE: bool>(self) -> Self {
        debug_assert_eq!(self.wide, WIDE);
        Self { wide: WIDE, ..self }
    }

    #[inline(always)]
    pub fn address(self) -> *const u8 {
        self.start
    }

    /// The part that starts at this position.
    #[inline(always)]
    pub fn from(self, position: usize) -> Self {
        Self { start: self.start.wrapping_add(position * self.bytes()), ..self }
    }

    /// # Safety
    ///
    /// The array must have this position.
    #[inline(always)]
    pub unsafe fn at(self, position: usize) -> usize {
        // SAFETY: the caller's promise.
        unsafe {
            if self.wide {
                *self.start.cast::<u64>().add(position) as usize
            } else {
                *self.start.cast::<u32>().add(position) as usize
            }
        }
    }

    /// The range from one index to the next.
    ///
    /// # Safety
    ///
    /// The array must have both.
    #[inline(always)]
    pub unsafe fn span(self, position: usize) -> Range<usize> {
        // SAFETY: the caller's promise.
        unsafe { self.at(position)..self.at(position + 1) }
    }

    /// Writes how far each index lies beyond the first, for as long as that is at most `limit` and `offsets` has
    /// room, and returns how many those are.
    ///
    /// # Safety
    ///
    /// The array must be as long as `offsets`, and ascend.
    pub unsafe fn offsets(self, limit: usize, offsets: &mut [u32]) -> usize {
        /// So many are written at once, by vector instructions, if the last of them is within the limit.
        const STRIDE: usize = 16;
        // SAFETY: the caller's promise.
        unsafe {
            let (first, mut count) = (self.at(0), 0);
            while count + STRIDE <= offsets.len() && self.at(count + STRIDE - 1) - first <= limit {
                let stride: [u32; STRIDE] = std::array::from_fn(|i| (self.at(count + i) - first) as u32);
                offsets[count..count + STRIDE].copy_from_slice(&stride);
                count += STRIDE;
            }
            while count < offsets.len() && self.at(count) - first <= limit {
                offsets[count] = (self.at(count) - first) as u32;
                count += 1;
            }
            count
        }
    }

    /// The first position in `range` whose index is at least `least`, or the range's end.
    ///
    /// # Safety
    ///
    /// The array must have that range, and ascend in it.
    #[inline]
    pub unsafe fn search(self, range: Range<usize>, least: usize) -> usize {
        // SAFETY: the caller's promise.
        unsafe {
            let (start, count) = (self.from(range.start).start, range.len());
            let skipped = if self.wide {
                std::slice::from_raw_parts(start.cast::<u64>(), count)
                    .partition_point(|&i| (i as usize) < least)
            } else {
                std::slice::from_raw_parts(start.cast::<u32>(), count)
                    .partition_point(|&i| (i as usize) < least)
            };
            range.start + skipped
        }
    }
}

/// A pattern in one call, as CSR.
#[derive(Clone, Copy)]
pub(crate) struct CsrView {
    pub rows: usize,
    pub cols: usize,
    pub entries: usize,
    pub starts: Indices,
    pub columns: Indices,
}

impl CsrView {
    pub fn new(id: PatternId, patterns: &[Pattern], frame: &Frame) -> Self {
        let (Pattern { shape, wide, .. }, memory) = (&patterns[id.0], &frame.patterns[id.0]);
        Self {
            rows: frame.count(shape.rows) as usize,
            cols: frame.count(shape.cols) as usize,
            entries: memory.entries as usize,
            starts: Indices::new(memory.starts, *wide),
            columns: Indices::new(memory.columns, *wide),
        }
    }
}
