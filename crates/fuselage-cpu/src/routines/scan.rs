//! Running totals down columns. A tall matrix is cut into bands, whose totals a first pass finds.

use std::ops::Range;

use super::{Matrix, each, filled};
use crate::workers::Workers;
use crate::{Block, Error, Real};

/// The columns of a task, whose totals stay in the first-level cache.
const STRIP: usize = 512;
/// With so many strips, the threads have work enough without bands.
const ENOUGH_STRIPS: usize = 16;
const BAND_CELLS: usize = 1 << 18;
/// A single column takes so many cells at a time, of which only the last waits for the total before.
const RUN: usize = 4;

/// The total of a run of cells.
pub(super) trait Total: Copy + Send + Sync {
    const NONE: Self;
    fn of(cell: f64) -> Self;
    fn join(self, later: Self) -> Self;
    fn value(self) -> f64;
}

#[derive(Clone, Copy)]
pub(super) struct Sum(f64);

impl Total for Sum {
    const NONE: Self = Self(0.0);

    fn of(cell: f64) -> Self {
        Self(cell)
    }
    fn join(self, later: Self) -> Self {
        Self(self.0 + later.0)
    }
    fn value(self) -> f64 {
        self.0
    }
}

#[derive(Clone, Copy)]
pub(super) struct Extreme<const GREATEST: bool>(f64);

impl<const GREATEST: bool> Total for Extreme<GREATEST> {
    const NONE: Self = Self(if GREATEST { f64::NEG_INFINITY } else { f64::INFINITY });

    fn of(cell: f64) -> Self {
        Self(cell)
    }
    fn join(self, later: Self) -> Self {
        let stays = if GREATEST { self.0 > later.0 } else { self.0 < later.0 };
        if stays | self.0.is_nan() { self } else { later }
    }
    fn value(self) -> f64 {
        self.0
    }
}

/// `factor * SCALE ^ scales`. The product of a band could overflow where no running product does.
#[derive(Clone, Copy)]
pub(super) struct Product {
    factor: f64,
    scales: i64,
}

impl Product {
    /// 2^256. A factor is kept between its inverse and it.
    const SCALE: f64 = f64::from_bits((1023 + 256) << 52);

    fn rescaled(mut self) -> Self {
        while self.factor.abs() > Self::SCALE && self.factor.is_finite() {
            self = Self { factor: self.factor / Self::SCALE, scales: self.scales + 1 };
        }
        while self.factor.abs() < 1.0 / Self::SCALE && self.factor != 0.0 {
            self = Self { factor: self.factor * Self::SCALE, scales: self.scales - 1 };
        }
        self
    }
}

impl Total for Product {
    const NONE: Self = Self { factor: 1.0, scales: 0 };

    fn of(cell: f64) -> Self {
        Self { factor: cell, scales: 0 }.rescaled()
    }
    fn join(self, later: Self) -> Self {
        Self { factor: self.factor * later.factor, scales: self.scales + later.scales }.rescaled()
    }
    fn value(self) -> f64 {
        match self.scales {
            0 => self.factor,
            ..=-6 if self.factor.is_finite() => self.factor * 0.0,
            scales => {
                let scale = if scales > 0 { Self::SCALE } else { 1.0 / Self::SCALE };
                (0..scales.abs().min(6)).fold(self.factor, |value, _| value * scale)
            }
        }
    }
}

/// # Safety
///
/// `from` must be valid, and `to` valid for its shape and apart from it.
pub(super) unsafe fn run<T: Real, S: Total>(
    from: Matrix<T>,
    to: Block<T>,
    workers: &Workers,
) -> Result<(), Error> {
    let Matrix { cells, rows, cols } = from;
    let strips = cols.div_ceil(STRIP);
    let height = if strips >= ENOUGH_STRIPS { rows } else { BAND_CELLS / cols.min(STRIP) };
    let bands = rows.div_ceil(height);
    // For each band but the first, the totals of the rows above it.
    let mut before = filled(S::NONE, (bands - 1) * cols)?;
    let starts = Block::packed(before.as_mut_ptr(), cols);
    let pass = |bands: usize, writes: bool| {
        each(workers, bands * strips, &|task| {
            let (band, col) = (task / strips, task % strips * STRIP);
            let (rows, mut totals) = (band * height..rows.min((band + 1) * height), [S::NONE; STRIP]);
            let totals = &mut totals[..STRIP.min(cols - col)];
            // SAFETY: the task's cells lie in both matrices. Its part of `before` is written in the first pass, by it
            // alone, and only read in the second.
            unsafe {
                if !writes {
                    advance::<T, S, false>(cells.from(0, col), to, rows, totals);
                    starts.at(band, col).copy_from(totals.as_ptr(), totals.len());
                    return Ok(());
                }
                if band > 0 {
                    starts.at(band - 1, col).copy_to(totals.as_mut_ptr(), totals.len());
                }
                advance::<T, S, true>(cells.from(0, col), to.from(0, col), rows, totals);
            }
            Ok(())
        })
    };
    pass(bands - 1, false)?;
    for at in cols..(bands - 1) * cols {
        // SAFETY: both are within `before`, and no task is running.
        unsafe { *starts.start.add(at) = (*starts.start.add(at - cols)).join(*starts.start.add(at)) };
    }
    pass(bands, true)
}

/// Joins some rows to the totals of their columns, and with `WRITES` stores each row's.
unsafe fn advance<T: Real, S: Total, const WRITES: bool>(
    from: Block<T>,
    to: Block<T>,
    mut rows: Range<usize>,
    totals: &mut [S],
) {
    // SAFETY: the caller vouches for these rows of as many columns as there are totals.
    let read = |cell: *mut T| S::of(unsafe { *cell }.wide());
    let write = |cell: *mut T, total: S| {
        if WRITES {
            // SAFETY: as above.
            unsafe { *cell = T::of(total.value()) };
        }
    };
    if let [only] = totals {
        let mut total = *only;
        while rows.len() >= RUN {
            let mut run = read(from.row(rows.start));
            for row in rows.start..rows.start + RUN - 1 {
                write(to.row(row), total.join(run));
                run = run.join(read(from.row(row + 1)));
            }
            total = total.join(run);
            rows.start += RUN;
            write(to.row(rows.start - 1), total);
        }
        *only = total;
    }
    for row in rows {
        let (source, target) = (from.row(row), to.row(row));
        let mut across = |step: usize, gap: usize| {
            for (col, total) in totals.iter_mut().enumerate() {
                *total = total.join(read(source.wrapping_add(col * step)));
                write(target.wrapping_add(col * gap), *total);
            }
        };
        // With the strides as constants, the loop is vectorised.
        match (from.col_stride, to.col_stride) {
            (1, 1) => across(1, 1),
            (step, gap) => across(step, gap),
        }
    }
}
