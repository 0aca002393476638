//! The header of a `.npy` file: a Python dictionary with the type, order and shape.
//!
//! It is read here because the `npyz` crate multiplies the shape unchecked.

use std::io::{self, Read, Write};

use crate::error::{Error, Result, quoted};
use crate::memory::byte_size;
use crate::{Cells, Order, Peek};

const MAGIC: &[u8; 6] = b"\x93NUMPY";
/// NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;
const ALIGNMENT: usize = 64;

#[derive(Debug)]
pub(crate) struct Header {
    /// NumPy's letter for the type.
    pub kind: char,
    /// The bytes of one item.
    pub size: usize,
    pub big_endian: bool,
    pub order: Order,
    pub shape: Vec<u64>,
}

impl Header {
    /// Reads the header, and holds it against the size of the file where that is known.
    pub fn read(source: &mut impl Read, file_size: Option<u64>) -> Result<Self> {
        let mut start = Vec::new();
        source.take(MAGIC.len() as u64 + 2).read_to_end(&mut start)?;
        let length_bytes = match start.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            Some([major, minor]) => {
                return Err(Error::unsupported(format!("version {major}.{minor} of .npy is not supported")));
            }
            _ if start.is_empty() => return Err(Error::malformed("the file is empty")),
            _ => return Err(Error::malformed(format!("not a .npy file: it starts with {}", quoted(&start)))),
        };
        let mut length = [0; 4];
        source.read_exact(&mut length[..length_bytes])?;
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_HEADER_BYTES {
            return Err(Error::malformed(format!("a header of {length} bytes is over {MAX_HEADER_BYTES}")));
        }
        let mut text = vec![0; length];
        source.read_exact(&mut text)?;
        let header = Self::parse(String::from_utf8_lossy(&text).trim())?;

        let (rows, cols) = header.flat_shape()?;
        let wanted = byte_size(rows, cols, header.size)?;
        match file_size.map(|size| size.saturating_sub((start.len() + length_bytes + length) as u64)) {
            Some(found) if found != wanted => Err(Error::malformed(format!(
                "the header declares the size {rows} x {cols}, which is {wanted} bytes, but {found} follow it{}",
                if found < wanted { "; the file is cut short" } else { "" }
            ))),
            _ => Ok(header),
        }
    }

    fn parse(text: &str) -> Result<Self> {
        let damaged = || Error::malformed(format!("the header {} is damaged", quoted(text.as_bytes())));
        if text.contains('[') && text.contains("descr") {
            return Err(Error::unsupported(
                "arrays of records are not supported; save a plain array of numbers",
            ));
        }
        let fields = dictionary(text).ok_or_else(damaged)?;
        let field =
            |name| fields.iter().rfind(|field| field.0 == name).map(|field| field.1).ok_or_else(damaged);
        let descr = string(field("descr")?).ok_or_else(damaged)?;
        let mut letters = descr.trim_start_matches(['<', '>', '|', '=']).chars();
        let (kind, size) = match (letters.next(), letters.as_str().parse::<u16>().map(usize::from)) {
            (Some('U'), Ok(size)) => ('U', 4 * size),
            (Some(kind), Ok(size)) => (kind, size),
            _ => {
                return Err(Error::unsupported(format!(
                    "the type {} is not a number",
                    quoted(descr.as_bytes())
                )));
            }
        };
        let count = |count: &str| {
            // Python 2 writes a long integer as `2L`.
            let count: i128 = count.trim().trim_end_matches('L').parse().map_err(|_| damaged())?;
            u64::try_from(count).map_err(|_| Error::malformed(format!("the size {count} is out of range")))
        };
        let counts = field("shape")?.strip_prefix('(').and_then(|tuple| tuple.strip_suffix(')'));
        let shape =
            counts.ok_or_else(damaged)?.trim().split_terminator(',').map(count).collect::<Result<_>>()?;
        let order = match field("fortran_order")? {
            "True" => Order::ColumnMajor,
            "False" => Order::RowMajor,
            _ => return Err(damaged()),
        };
        Ok(Self { kind, size, big_endian: descr.starts_with('>'), order, shape })
    }

    /// Where each item is stored, for the items in C order.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        let position = |mut index: u64| match self.order {
            Order::RowMajor => index,
            Order::ColumnMajor => self.shape.iter().rev().fold(0, |position, &count| {
                let coordinate = index % count;
                index /= count;
                position * count + coordinate
            }),
        };
        let count = self.flat_shape().map_or(0, |(rows, cols)| rows * cols);
        (0..count).map(move |index| position(index) as usize)
    }

    /// The first dimension, and the product of the others.
    pub fn flat_shape(&self) -> Result<(u64, u64)> {
        let rest = self.shape.iter().skip(1).try_fold(1, |product, &count| byte_size(product, count, 1))?;
        Ok((self.shape.first().copied().unwrap_or(1), rest))
    }

    /// The matrix that the array stands for.
    pub fn peek(&self) -> Result<Peek> {
        if self.shape.len() > 2 {
            let message =
                format!("the array has the shape {:?}; a matrix has at most 2 dimensions", self.shape);
            return Err(Error::unsupported(message));
        }
        let shape = self.flat_shape()?;
        let order = if shape.0.min(shape.1) > 1 { self.order } else { Order::RowMajor };
        Ok(Peek { shape, order, storage: self.storage()? })
    }

    /// No cells, in the storage that the array's numbers get.
    pub fn storage(&self) -> Result<Cells> {
        match (self.kind, self.size) {
            ('f', 2) => Ok(Cells::F16(Vec::new())),
            ('f', 4) => Ok(Cells::F32(Vec::new())),
            ('f', 8 | 12 | 16) | ('i' | 'u', 1 | 2 | 4 | 8) | ('b', 1) => Ok(Cells::F64(Vec::new())),
            ('c', _) => Err(Error::unsupported("complex arrays are not supported")),
            (kind, size) => Err(Error::unsupported(format!(
                "the type {} is not a float, an integer or a boolean",
                quoted(format!("{kind}{size}").as_bytes())
            ))),
        }
    }
}

/// The keys of a Python dictionary, each with the text of its value: a word, a string or a flat tuple.
fn dictionary(text: &str) -> Option<Vec<(&str, &str)>> {
    let (mut rest, mut fields) = (text.strip_prefix('{')?.strip_suffix('}')?.trim(), Vec::new());
    while !rest.is_empty() {
        let (key, after) = rest.split_once(':')?;
        let tuple_end = if after.trim_start().starts_with('(') { after.find(')')? } else { 0 };
        let end = after[tuple_end..].find(',').map_or(after.len(), |comma| tuple_end + comma);
        fields.push((string(key.trim())?, after[..end].trim()));
        rest = after.get(end + 1..).unwrap_or_default().trim_start();
    }
    Some(fields)
}

/// The content of a Python string without escapes.
fn string(text: &str) -> Option<&str> {
    let text = text.strip_prefix('u').unwrap_or(text);
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

/// Writes the header for items of the type `code`, such as `f8`, in this machine's byte order.
pub(crate) fn write_header(out: &mut dyn Write, code: &str, order: Order, shape: &[u64]) -> io::Result<()> {
    let endian = if cfg!(target_endian = "big") { '>' } else { '<' };
    let fortran = if order == Order::ColumnMajor { "True" } else { "False" };
    let counts = shape.iter().map(u64::to_string).collect::<Vec<_>>().join(", ");
    let comma = if shape.len() == 1 { "," } else { "" };
    let text =
        format!("{{'descr': '{endian}{code}', 'fortran_order': {fortran}, 'shape': ({counts}{comma}), }}");
    let before = MAGIC.len() + 4;
    let length = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    out.write_all(&[&MAGIC[..], &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    writeln!(out, "{text:width$}", width = length - 1)
}
