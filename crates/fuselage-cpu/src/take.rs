//! Gathers and reshapes: loads whose cells come from other places than the block's own.

use fuselage_ir::{Dim, Term};
use fuselage_plan::{Frame, Ingredient, Position, Take, Taking};

use crate::block::{Block, Cells};
use crate::kernels::prefetch;
use crate::real::Real;
use crate::sparse::Indices;
use crate::task::Window;

/// The positions that are worked out at a time. Their rows are on their way from memory together.
const BATCH: usize = 256;
/// How many rows ahead of the one that is copied are asked for, and how much of each.
const ROWS_AHEAD: usize = 12;
const PREFETCHED_BYTES: usize = 512;
const LINE_BYTES: usize = 64;

/// Fills `offsets` with those of the source's rows or columns, from 0, that go to the places from `first` on.
unsafe fn offsets(
    take: &Take,
    position: &Position,
    count: Dim,
    frame: &Frame,
    first: usize,
    offsets: &mut [u64],
) {
    let column = |at: usize| {
        (Cells::of_view(&take.columns[at], frame), frame.locate(&take.columns[at]).row_stride as usize)
    };
    let mut values = [0f64; BATCH];
    let values = &mut values[..offsets.len()];
    // SAFETY: each column has a cell for each place, or one for all. The caller vouches for the frame.
    unsafe {
        if let [Term::Leaf(Ingredient::Cell(at))] = *position.formula.terms() {
            let (cells, stride) = column(at);
            cells.from(first * stride).load(
                (0, stride),
                Block::packed(values.as_mut_ptr(), 0),
                1,
                values.len(),
            );
        } else {
            let (columns, terms) =
                (Vec::from_iter((0..take.columns.len()).map(column)), position.formula.terms());
            let number = |term: &Term<_>| {
                if let Term::Leaf(Ingredient::Number(id)) = *term {
                    Some((id, frame.value(id)))
                } else {
                    None
                }
            };
            let numbers: Vec<_> = terms.iter().filter_map(number).collect();
            for (value, place) in values.iter_mut().zip(first..) {
                *value = position.formula.evaluate(|ingredient| match ingredient {
                    Ingredient::Place => place as f64,
                    Ingredient::Cell(at) => columns[at].0.get(place * columns[at].1),
                    Ingredient::Number(id) => {
                        numbers.iter().find(|known| known.0 == id).map_or(0.0, |known| known.1)
                    }
                });
            }
        }
        let last = frame.count(count).min(position.limit);
        for (offset, &value) in offsets.iter_mut().zip(&*values) {
            let whole = value as i64;
            *offset = (whole as u64).wrapping_sub(1);
            if *offset >= last || whole as f64 != value {
                *offset = 0;
                position.fault.into_iter().for_each(|fault| frame.raise(fault, value));
            }
        }
    }
}

/// Reads the window's cells of a value that is `width` wide.
///
/// # Safety
///
/// As for [`crate::Cpu::run`]. The window lies within the value, and `out` is packed and has room for it.
pub(crate) unsafe fn load<T: Real>(take: &Take, width: Dim, frame: &Frame, window: &Window, out: Block<T>) {
    let (source, shape) = (Cells::of_view(&take.source, frame), take.source.shape);
    let Block { row_stride, col_stride, .. } = Block::<T>::of(&take.source, frame);
    let (&Window { row, rows, col, cols }, mut batch) = (window, [0; BATCH]);
    // SAFETY: every offset is checked against the source's count, and a reshape has as many cells as its source.
    unsafe {
        match &take.how {
            Taking::Rows(position) => {
                let source = source.from(col * col_stride);
                let bytes = if col_stride == 1 { cols * source.storage.bytes() as usize } else { 1 };
                let ask = |&offset: &u64| {
                    let start = source.from(offset as usize * row_stride).start::<u8>();
                    let lines = (0..bytes.min(PREFETCHED_BYTES)).step_by(LINE_BYTES);
                    lines.for_each(|line| prefetch(start.wrapping_add(line)));
                };
                for done in (0..rows).step_by(BATCH) {
                    let batch = &mut batch[..BATCH.min(rows - done)];
                    offsets(take, position, shape.rows, frame, row + done, batch);
                    if cols == 1 {
                        source.gather(
                            Indices::new(batch.as_ptr() as u64, true),
                            row_stride,
                            out.row(done),
                            batch.len(),
                        );
                        continue;
                    }
                    batch.iter().take(ROWS_AHEAD).for_each(ask);
                    for (at, &offset) in batch.iter().enumerate() {
                        batch.get(at + ROWS_AHEAD).into_iter().for_each(ask);
                        source.from(offset as usize * row_stride).load(
                            (0, col_stride),
                            out.from(done + at, 0),
                            1,
                            cols,
                        );
                    }
                }
            }
            Taking::Columns(position) => {
                for done in (0..cols).step_by(BATCH) {
                    let batch = &mut batch[..BATCH.min(cols - done)];
                    offsets(take, position, shape.cols, frame, col + done, batch);
                    let offsets = Indices::new(batch.as_ptr() as u64, true);
                    for at in 0..rows {
                        source.from((row + at) * row_stride).gather(
                            offsets,
                            col_stride,
                            out.at(at, done),
                            batch.len(),
                        );
                    }
                }
            }
            Taking::Reshaped => {
                let (width, across) = (frame.count(width) as usize, frame.count(shape.cols) as usize);
                if Block::<T>::of(&take.source, frame).is_packed(frame.count(shape.rows) as usize, across) {
                    return source.from(row * width + col).load((width, 1), out, rows, cols);
                }
                for (down, along) in (0..rows).flat_map(|down| (0..cols).map(move |along| (down, along))) {
                    let cell = (row + down) * width + col + along;
                    *out.at(down, along) =
                        source.get(cell / across * row_stride + cell % across * col_stride);
                }
            }
        }
    }
}
