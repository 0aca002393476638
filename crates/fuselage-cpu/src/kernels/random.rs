//! Uniform draws by Philox4x32-10. The loops over a batch of counters are left to the compiler to vectorise.

use crate::block::Block;
use crate::real::Real;
use crate::simd::{Kernel, Vector};

/// The counters that are worked on together. Each gives four cells of one row.
const BATCH: usize = 32;
/// Rows of up to so many cells are too short for a run of their own within a batch.
const NARROW: usize = 12;
const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

/// `rows` x `cols` cells of a draw, from its cell at `row` and `col`.
pub(crate) struct RandomJob<T> {
    pub key: u64,
    pub row: u64,
    pub col: usize,
    pub rows: usize,
    pub cols: usize,
    pub out: Block<T>,
}

pub(super) struct Random;

/// Each of the four words of each counter. They are held in 64 bits, in which vectors multiply without shuffles.
type Words = [[u64; BATCH]; 4];

/// The four words of one counter. Only the low half of each of the counter's words counts.
#[inline(always)]
fn rounds(key: u64, [mut a, mut b, mut c, mut d]: [u64; 4]) -> [u64; 4] {
    const LOW: u64 = u32::MAX as u64;
    for round in 0..10 {
        let (left, right) = ((a & LOW) * MULTIPLIERS[0], (c & LOW) * MULTIPLIERS[1]);
        a = (right >> 32) ^ b ^ u64::from((key as u32).wrapping_add(KEY_STEPS[0].wrapping_mul(round)));
        c = (left >> 32) ^ d ^ u64::from(((key >> 32) as u32).wrapping_add(KEY_STEPS[1].wrapping_mul(round)));
        (b, d) = (right, left);
    }
    [a & LOW, b & LOW, c & LOW, d & LOW]
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "a kernel may use no closures")]
fn philox(key: u64, words: &mut Words) {
    for at in 0..BATCH {
        [words[0][at], words[1][at], words[2][at], words[3][at]] =
            rounds(key, [words[0][at], words[1][at], words[2][at], words[3][at]]);
    }
}

/// One cell of a draw.
#[inline(always)]
pub(crate) fn drawn_cell<T: Real>(key: u64, row: u64, col: u64) -> T {
    unit(rounds(key, [row, row >> 32, col / 4, (col / 4) >> 32])[col as usize % 4])
}

/// The middle of the word's share of the interval from 0 to 1. In f32 only its 23 highest bits count.
#[inline(always)]
fn unit<T: Real>(word: u64) -> T {
    let bits = T::FRACTION_BITS.min(32);
    let fraction = ((word >> (32 - bits)) * 2 + 1) << (51 - bits);
    T::of(f64::from_bits(1f64.to_bits() | fraction) - 1.0)
}

/// A batch takes the counters of one group of columns in as many rows.
///
/// # Safety
///
/// The job's block must be valid for its counts.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "a kernel may use no closures")]
unsafe fn draw_down<T: Real>(job: &RandomJob<T>, group: usize) {
    for top in (0..job.rows).step_by(BATCH) {
        let mut words: Words = [[0; BATCH], [0; BATCH], [group as u64; BATCH], [group as u64 >> 32; BATCH]];
        for at in 0..BATCH {
            let row = job.row.wrapping_add((top + at) as u64);
            [words[0][at], words[1][at]] = [row, row >> 32];
        }
        philox(job.key, &mut words);
        for col in (4 * group).max(job.col)..(4 * group + 4).min(job.col + job.cols) {
            for at in 0..BATCH.min(job.rows - top) {
                // SAFETY: the cell lies within the job's counts.
                unsafe { *job.out.at(top + at, col - job.col) = unit(words[col % 4][at]) };
            }
        }
    }
}

impl<T: Real> Kernel<T> for Random {
    type Job = RandomJob<T>;

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "a kernel may use no closures")]
    unsafe fn run<V: Vector<Cell = T>>(job: &Self::Job) {
        let (first, end) = (job.col / 4, (job.col + job.cols).div_ceil(4));
        if job.cols <= NARROW && job.rows >= BATCH {
            for group in first..end {
                // SAFETY: the caller's promise.
                unsafe { draw_down(job, group) };
            }
            return;
        }
        let (mut next, mut written) = ((0, first), (0, first));
        while next.0 < job.rows {
            let (mut words, mut count): (Words, _) = ([[0; BATCH]; 4], 0);
            while count < BATCH && next.0 < job.rows {
                let (row, run) = (job.row.wrapping_add(next.0 as u64), (end - next.1).min(BATCH - count));
                for at in 0..run {
                    let group = (next.1 + at) as u64;
                    [words[0][count + at], words[1][count + at]] = [row, row >> 32];
                    [words[2][count + at], words[3][count + at]] = [group, group >> 32];
                }
                count += run;
                next = if next.1 + run == end { (next.0 + 1, first) } else { (next.0, next.1 + run) };
            }
            philox(job.key, &mut words);
            let mut cells = [T::of(0.0); 4 * BATCH];
            for at in 0..BATCH {
                for word in 0..4 {
                    cells[4 * at + word] = unit(words[word][at]);
                }
            }
            let mut done = 0;
            while done < count {
                let (row, run) = (written.0, (end - written.1).min(count - done));
                let (from, to) =
                    ((4 * written.1).max(job.col), (4 * (written.1 + run)).min(job.col + job.cols));
                let (cells, out) =
                    (&cells[4 * done + from - 4 * written.1..], job.out.from(row, from - job.col));
                // SAFETY: these columns of this row lie within the job's counts.
                unsafe {
                    if out.col_stride == 1 && to - from > 4 {
                        out.start.copy_from_nonoverlapping(cells.as_ptr(), to - from);
                    } else {
                        for at in 0..to - from {
                            *out.at(0, at) = cells[at];
                        }
                    }
                }
                done += run;
                written = if written.1 + run == end { (row + 1, first) } else { (row, written.1 + run) };
            }
        }
    }
}

impl<T> super::Kernels<T> {
    /// # Safety
    ///
    /// The job's block must be valid for its counts.
    pub unsafe fn random(&self, job: &RandomJob<T>) {
        // SAFETY: the caller's promise.
        unsafe { (self.random)(job) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The known answers that Philox's authors publish with Random123.
    #[test]
    fn philox_gives_the_published_words() {
        for (key, counter, expected) in [
            (0, [0; 4], [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]),
            (u64::MAX, [0xffff_ffff; 4], [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]),
            (
                0x299f_31d0_a409_3822,
                [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344],
                [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1],
            ),
        ] {
            let mut words = counter.map(|word| [word; BATCH]);
            philox(key, &mut words);
            assert_eq!(words.map(|word| word[BATCH - 1]), expected);
        }
    }
}
