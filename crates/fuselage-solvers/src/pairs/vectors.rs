//! The vectors, and their blocks on the device in the type that is multiplied.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use bytemuck::{cast_slice_mut, fill_zeroes};
use fuselage::{Engine, ErrorKind, Matrix, Storage, f16, internal};
use fuselage_runtime::parallel;
use fuselage_sparse::zeroed;
use rayon::ThreadPool;

use crate::{Error, Result};

/// The strides of the self-check vectors repeat after so many.
const STRIDES: u64 = 499;
/// Tensor cores are fastest where each vector starts on a cache line, and blocks have whole groups of vectors.
const LINE_BYTES: u64 = 128;
const GROUP: u64 = 16;
/// The cells that are converted at a time.
const PIECE_CELLS: u64 = 1 << 23;

/// The type in which vectors are multiplied. It is written `f16`, `int8` or `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cell {
    /// Values are rounded to f16, and products are summed in f32.
    F16,
    /// Values must be whole numbers from -128 to 127, and products are exact in 32 bits.
    Int8,
    /// Values are rounded to f32, and products are summed in f32.
    F32,
}

const NAMES: [(Cell, &str); 3] = [(Cell::F16, "f16"), (Cell::Int8, "int8"), (Cell::F32, "f32")];

impl Cell {
    pub(super) fn bytes(self) -> u64 {
        match self {
            Self::F16 => 2,
            Self::Int8 => 1,
            Self::F32 => 4,
        }
    }

    /// The count up to which its products are exact.
    pub(super) fn largest_count(self) -> u64 {
        if self == Self::Int8 { i32::MAX as u64 } else { 1 << f32::MANTISSA_DIGITS }
    }

    /// Writes a vector, or gives the first field that does not fit.
    fn pack(self, values: &[f64], bytes: &mut [u8]) -> Result<(), usize> {
        fn each<T>(values: &[f64], cells: &mut [T], narrow: impl Fn(f64) -> Option<T>) -> Result<(), usize> {
            let mut pairs = values.iter().zip(cells).enumerate();
            pairs.try_for_each(|(field, (&value, cell))| {
                narrow(value).map(|narrow| *cell = narrow).ok_or(field)
            })
        }
        match self {
            Self::F16 => each(values, cast_slice_mut(bytes), |value| {
                Some(f16::from_f64(value)).filter(|cell| cell.is_finite() || !value.is_finite())
            }),
            Self::Int8 => each(values, cast_slice_mut(bytes), |value| {
                Some(value as i8).filter(|&cell| f64::from(cell) == value)
            }),
            Self::F32 => each(values, cast_slice_mut(bytes), |value| {
                Some(value as f32).filter(|cell| cell.is_finite() || !value.is_finite())
            }),
        }
    }
}

impl FromStr for Cell {
    type Err = fuselage::Error;

    fn from_str(text: &str) -> fuselage::Result<Self> {
        let known = NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        let why = || format!("all pairs are multiplied in f16, int8 or f32, not in `{text}`");
        known.map(|&(cell, _)| cell).ok_or_else(|| fuselage::Error::new(ErrorKind::Argument, why()))
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(NAMES[*self as usize].1)
    }
}

/// Where the vectors come from, and the size that each block of them is padded to with zeros.
pub(super) struct Vectors {
    /// Runs of the vectors as rows, each with the number of its first. Without any they are the self-check's.
    matrices: Vec<(u64, Matrix)>,
    pub fields: u64,
    pub cell: Cell,
    pub height: u64,
    /// The bytes from one vector to the next.
    pub pitch: u64,
}

impl Vectors {
    pub fn new(matrices: Vec<(u64, Matrix)>, fields: u64, cell: Cell, height: u64) -> Result<Self> {
        let most = if matrices.is_empty() { cell.largest_count() } else { i32::MAX as u64 };
        if !(1..=most).contains(&fields) {
            let why = format!("in {cell} these vectors must have from 1 to {most} fields, not {fields}");
            return Err(Error::new(if fields == 0 { ErrorKind::Shape } else { ErrorKind::Limit }, why));
        }
        let pitch = (fields * cell.bytes()).next_multiple_of(LINE_BYTES);
        Ok(Self { matrices, fields, cell, height: height.next_multiple_of(GROUP), pitch })
    }

    /// A block on the device. The matrix only holds its bytes, which a transfer keeps as they are.
    pub fn block(&self, engine: &Engine, vectors: Range<u64>, pool: &ThreadPool) -> Result<Matrix> {
        let holds = |(first, matrix): &&(u64, Matrix)| {
            *first <= vectors.start && vectors.end <= first + matrix.rows()
        };
        let source = self.matrices.iter().find(holds);
        if source.is_none() && !self.matrices.is_empty() {
            return Err(Error::new(
                ErrorKind::Argument,
                format!("the block of the vectors {vectors:?} was not given"),
            ));
        }
        let (words, piece) = (self.pitch / 4, (PIECE_CELLS / self.fields).clamp(1, self.height));
        let block = internal::allocate(engine, self.height, words, Storage::F32)?;
        let mut packed = zeroed::<f32>(piece * words)?;
        let mut values = zeroed::<f64>(if source.is_some() { piece * self.fields } else { 0 })?;
        for start in (0..self.height).step_by(piece as usize) {
            let packed = &mut packed[..(piece.min(self.height - start) * words) as usize];
            let first = vectors.start + start;
            let count = vectors.end.saturating_sub(first).min(piece) as usize;
            let (used, padding) = packed.split_at_mut(count * words as usize);
            fill_zeroes(padding);
            let lines = cast_slice_mut(used).chunks_mut(self.pitch as usize).enumerate();
            match source {
                None => {
                    _ = parallel::install(pool, || {
                        parallel::map(lines, |(index, line)| self.self_check(first + index as u64, line))
                    })
                }
                Some(_) if count == 0 => {}
                Some((before, matrix)) => {
                    let values = &mut values[..count * self.fields as usize];
                    matrix.read_rows(first - before, values)?;
                    let lines = lines.zip(values.chunks(self.fields as usize));
                    let pack = |((index, line), values)| self.pack(first + index as u64, values, line);
                    parallel::install(pool, || parallel::map(lines, pack))
                        .into_iter()
                        .collect::<Result<()>>()?;
                }
            }
            block.write_rows(start, packed)?;
        }
        Ok(block)
    }

    /// Field f of vector i is 1 where 1 + i mod 499 divides f, and else 0.
    fn self_check(&self, vector: u64, line: &mut [u8]) {
        let (mut one, size) = ([0f32], self.cell.bytes() as usize);
        self.cell.pack(&[1.0], cast_slice_mut(&mut one)).expect("every type has a 1");
        let one = one[0].to_ne_bytes();
        line.fill(0);
        for field in (0..self.fields as usize).step_by(1 + (vector % STRIDES) as usize) {
            line[field * size..][..size].copy_from_slice(&one[..size]);
        }
    }

    fn pack(&self, vector: u64, values: &[f64], line: &mut [u8]) -> Result<()> {
        let (cell, row) = (self.cell, vector + 1);
        cell.pack(values, line).map_err(|field| {
            let why = format!("{} in row {row}, column {} does not fit {cell}", values[field], field + 1);
            Error::new(ErrorKind::Argument, why)
        })?;
        // No product of two vectors is larger than that of the longer one with itself.
        if cell == Cell::Int8 && values.iter().map(|value| value * value).sum::<f64>() > f64::from(i32::MAX) {
            let why = format!("the products of row {row} overflow the 32 bits that int8 is summed in");
            return Err(Error::new(ErrorKind::Limit, why));
        }
        Ok(())
    }
}
