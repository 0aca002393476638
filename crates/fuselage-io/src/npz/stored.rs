//! SciPy's sparse formats, decoded into temporary files in bounded memory.

use std::io::{Read, Seek};

use super::archive::{Archive, check_index, misfit};
use super::whole::read_sparse;
use crate::error::Result;
use crate::stored::{Array, Sorter};
use crate::value::check_starts;
use crate::{Stored, Value};

/// The items of an array on disk that are read at a time.
const PIECE: u64 = if cfg!(fuzzing) { 3 } else { 1 << 16 };

/// Only a matrix in CSR, CSC or COO is decoded in pieces. Anything else goes through memory.
pub(super) fn store_sparse(archive: &mut Archive<impl Read + Seek>) -> Result<Stored> {
    let (format, (shape, is_vector)) = (archive.format()?, archive.shape()?);
    let (names, transposed) = match &*format {
        b"coo" if !is_vector && archive.has("row") => (["row", "col"], false),
        b"csr" | b"csc" if !is_vector => (["indptr", "indices"], format == b"csc"),
        _ => return Stored::of_value(&Value::Sparse(read_sparse(archive)?)),
    };
    let mut array = |name| archive.member(name, |header, source| Array::copied(header, source));
    let (outer, inner, values) = (array(names[0])?, array(names[1])?, array("data")?);
    let (lines, width) = if transposed { (shape.1, shape.0) } else { shape };
    let (count, is_compressed) = (values.header.flat_shape()?.0, format != b"coo");
    let listed = if is_compressed { lines + 1 } else { count };
    if [&outer, &inner, &values].map(|array| &array.header.shape[..]) != [[listed], [count], [count]] {
        return Err(misfit(shape));
    }

    let mut outers = indices(&outer, names[0], if is_compressed { u64::MAX } else { lines });
    let (mut sorter, mut inners) = (Sorter::new()?, indices(&inner, names[1], width));
    // In CSR and CSC, `line` counts the rows or columns that have begun, and `end` is where the last one ends.
    let (mut line, mut end) = (0, if is_compressed { outers.next()? } else { 0 });
    let mut starts_rise = end == 0;
    for first in (0..count).step_by(PIECE as usize) {
        let piece = values.cells(first..count.min(first + PIECE))?;
        for (at, entry) in (0..piece.len()).zip(first..) {
            while is_compressed && end <= entry && line < lines {
                (line, end) = (line + 1, outers.next().inspect(|&next| starts_rise &= next >= end)?);
            }
            let place = (if is_compressed { line.saturating_sub(1) } else { outers.next()? }, inners.next()?);
            let (row, col) = if transposed { (place.1, place.0) } else { place };
            sorter.push((row, col, piece.at(at)), false)?;
        }
    }
    if is_compressed {
        (line..lines).try_for_each(|_| outers.next().map(|next| starts_rise &= next == count))?;
        let ends = [0, end];
        check_starts(if starts_rise { &ends } else { &[] }, count as usize)?;
    }
    sorter.finish(shape, values.storage()?)
}

/// An array of indices on disk, read from its start.
struct Indices<'a> {
    array: &'a Array,
    name: &'a str,
    limit: u64,
    read: u64,
    piece: std::vec::IntoIter<i64>,
}

fn indices<'a>(array: &'a Array, name: &'a str, limit: u64) -> Indices<'a> {
    Indices { array, name, limit, read: 0, piece: Vec::new().into_iter() }
}

impl Indices<'_> {
    fn next(&mut self) -> Result<u64> {
        if self.piece.len() == 0 {
            let end = self.array.header.shape[0].min(self.read + PIECE);
            self.piece = self.array.integers(std::mem::replace(&mut self.read, end)..end)?.into_iter();
        }
        check_index(self.name, self.piece.next().expect("the arrays' lengths fit"), self.limit)
    }
}
