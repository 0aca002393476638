//! NumPy's `.npy`: one array after a short header.

mod header;

use std::io::{Read, Write};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

pub(crate) use self::header::{Header, write_header};
use crate::error::{Error, Result};
use crate::memory::zeroed;
use crate::{Cells, Dense};

/// Items converted at a time.
const BATCH: usize = 1 << 16;

pub(crate) fn read(mut source: impl Read, size: Option<u64>) -> Result<Dense> {
    let header = Header::read(&mut source, size)?;
    let peek = header.peek()?;
    Dense::new(peek.shape.0, peek.shape.1, peek.order, header.read_cells(&mut source)?)
}

impl Header {
    pub fn read_cells(&self, source: &mut impl Read) -> Result<Cells> {
        Ok(match (self.storage()?, self.kind) {
            (Cells::F16(_), _) => Cells::F16(self.read_as_stored(source)?),
            (Cells::F32(_), _) => Cells::F32(self.read_as_stored(source)?),
            (_, 'f') if self.size == 8 => Cells::F64(self.read_as_stored(source)?),
            (_, 'f') => Cells::F64(self.read_converted(source, long_double)?),
            (_, 'b') => Cells::F64(self.read_converted(source, |bits| f64::from(bits != 0))?),
            (_, 'u') => Cells::F64(self.read_converted(source, |bits| bits as u64 as f64)?),
            _ => Cells::F64(self.read_converted(source, |bits| self.signed(bits) as f64)?),
        })
    }

    pub fn read_integers(&self, source: &mut impl Read) -> Result<Vec<i64>> {
        match (self.kind, self.size) {
            ('i', 1 | 2 | 4 | 8) => self.read_converted(source, |bits| self.signed(bits)),
            ('u', 1 | 2 | 4 | 8) => {
                self.read_converted(source, |bits| i64::try_from(bits).unwrap_or(i64::MAX))
            }
            _ => Err(Error::malformed("indices and sizes must be integers")),
        }
    }

    fn signed(&self, bits: u128) -> i64 {
        let unused = 64 - 8 * self.size;
        (bits as i64) << unused >> unused
    }

    fn allocate<T: Pod>(&self) -> Result<Vec<T>> {
        let (rows, cols) = self.flat_shape()?;
        zeroed(rows, cols)
    }

    fn read_as_stored<T: Pod>(&self, source: &mut impl Read) -> Result<Vec<T>> {
        let mut items = self.allocate::<T>()?;
        let bytes: &mut [u8] = cast_slice_mut(&mut items);
        source.read_exact(bytes)?;
        if self.big_endian != cfg!(target_endian = "big") {
            bytes.chunks_exact_mut(size_of::<T>()).for_each(<[u8]>::reverse);
        }
        Ok(items)
    }

    fn read_converted<T: Pod>(&self, source: &mut impl Read, convert: impl Fn(u128) -> T) -> Result<Vec<T>> {
        let mut items = self.allocate::<T>()?;
        let mut buffer = vec![0; items.len().min(BATCH) * self.size];
        let append = |bits: u128, byte: &u8| bits << 8 | u128::from(*byte);
        for batch in items.chunks_mut(BATCH) {
            let bytes = &mut buffer[..batch.len() * self.size];
            source.read_exact(bytes)?;
            for (item, bytes) in batch.iter_mut().zip(bytes.chunks_exact(self.size)) {
                let bytes = bytes.iter();
                *item = convert(if self.big_endian { bytes.fold(0, append) } else { bytes.rfold(0, append) });
            }
        }
        Ok(items)
    }
}

/// A C `long double`, rounded to f64. The file does not say whose it is, so, as in NumPy, it is this machine's:
/// 80 bits on x86, and IEEE's 128 bits elsewhere.
fn long_double(bits: u128) -> f64 {
    const BIAS: i32 = 16383;
    const SPECIAL: i32 = 0x7fff;
    let x86 = cfg!(any(target_arch = "x86", target_arch = "x86_64"));
    let (fraction_bits, top) = if x86 { (63, bits >> 64) } else { (112, bits >> 112) };
    let (fraction, exponent) = (bits & ((1 << fraction_bits) - 1), top as i32 & SPECIAL);
    let magnitude = match exponent {
        SPECIAL if fraction == 0 => f64::INFINITY,
        SPECIAL => f64::NAN,
        _ => {
            let significand = (fraction | 1 << fraction_bits) as f64 / 2f64.powi(fraction_bits);
            let power = exponent - BIAS;
            // In two steps, since 2 ^ power alone may leave the range while the product does not.
            significand * 2f64.powi(power / 2) * 2f64.powi(power - power / 2)
        }
    };
    if top & 0x8000 == 0 { magnitude } else { -magnitude }
}

pub(crate) fn write(out: &mut dyn Write, matrix: &Dense) -> Result<()> {
    let (code, bytes) = as_stored(matrix.cells());
    write_header(out, code, matrix.order(), &<[u64; 2]>::from(matrix.shape()))?;
    Ok(out.write_all(bytes)?)
}

/// NumPy's code for the type of some cells, and their bytes.
pub(crate) fn as_stored(cells: &Cells) -> (&'static str, &[u8]) {
    match cells {
        Cells::F64(cells) => ("f8", cast_slice(cells)),
        Cells::F32(cells) => ("f4", cast_slice(cells)),
        Cells::F16(cells) => ("f2", cast_slice(cells)),
    }
}
