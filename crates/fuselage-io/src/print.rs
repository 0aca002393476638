//! Numbers as the shortest text that reads back to the same bits, for all the text formats.

use std::fmt::{Display, LowerExp, Write as _};
use std::io::{self, Write};
use std::ops::Range;

use crate::{Cells, Dense, parallel};

/// Magnitudes that are written without an exponent.
const PLAIN: Range<f64> = 1e-5..1e16;
/// Items that one thread formats at a time, and the count of such pieces held at once.
const PIECE: u64 = 1 << 14;
const PIECES: u64 = 64;

pub(crate) fn push_cell(text: &mut String, cells: &Cells, index: usize) {
    match cells {
        Cells::F64(cells) => push_number(text, cells[index]),
        Cells::F32(cells) => push_number(text, cells[index]),
        Cells::F16(cells) => push_number(text, cells[index].to_f32()),
    }
}

fn push_number<T: Copy + Into<f64> + Display + LowerExp>(text: &mut String, number: T) {
    let wide: f64 = number.into();
    // Writing to a string cannot fail.
    let _ = match wide {
        f64::INFINITY => text.write_str("Inf"),
        f64::NEG_INFINITY => text.write_str("-Inf"),
        _ if wide == 0.0 || PLAIN.contains(&wide.abs()) => write!(text, "{number}"),
        _ => write!(text, "{number:e}"),
    };
}

pub(crate) fn push_index(text: &mut String, index: u64, then: char) {
    let _ = write!(text, "{index}{then}");
}

/// Writes the text of `count` items in order, formatting them on all threads.
pub(crate) fn write_items(
    out: &mut dyn Write,
    count: u64,
    item: impl Fn(&mut String, u64) + Sync,
) -> io::Result<()> {
    let piece = |start: u64| {
        let mut text = String::new();
        (start..count.min(start + PIECE)).for_each(|index| item(&mut text, index));
        text
    };
    for start in (0..count).step_by((PIECE * PIECES) as usize) {
        let pieces = (count - start).div_ceil(PIECE).min(PIECES);
        let texts = parallel::map(0..pieces, |index| piece(start + index * PIECE));
        texts.iter().try_for_each(|text| out.write_all(text.as_bytes()))?;
    }
    Ok(())
}

/// Writes one line for each row, with `separator` between its cells.
pub fn write_delimited(out: &mut dyn Write, matrix: &Dense, separator: char) -> io::Result<()> {
    let (rows, cols) = matrix.shape();
    write_items(out, rows * cols, |text, index| {
        let (row, col) = (index / cols, index % cols);
        push_cell(text, matrix.cells(), matrix.position(row, col));
        text.push(if col + 1 == cols { '\n' } else { separator });
    })
}
