//! The types of indices and of values.

use std::ops::Range;

use bytemuck::allocation::cast_vec;
use bytemuck::{Pod, cast, cast_slice};
use fuselage_ir::Storage;
use half::{bf16, f16};

use crate::segments::tabulate;
use crate::{Error, Result};

/// A type of value.
pub trait Number: Pod + Send + Sync {
    /// The same number.
    fn widen(self) -> f64;
    /// The nearest number of this type.
    fn narrow(value: f64) -> Self;
}

macro_rules! number {
    ($type:ty, $narrow:expr) => {
        impl Number for $type {
            #[inline]
            fn widen(self) -> f64 {
                self.into()
            }
            #[inline]
            fn narrow(value: f64) -> Self {
                $narrow(value)
            }
        }
    };
}
number!(f64, std::convert::identity);
number!(f32, |value| value as f32);
number!(f16, f16::from_f64);
number!(bf16, bf16::from_f64);

/// The number that a cell of this storage at the start of `bytes` is.
pub fn decode(bytes: [u8; 8], storage: Storage) -> f64 {
    match storage {
        Storage::F32 => cast::<_, [f32; 2]>(bytes)[0].widen(),
        Storage::F16 => cast::<_, [f16; 4]>(bytes)[0].widen(),
        Storage::Bf16 => cast::<_, [bf16; 4]>(bytes)[0].widen(),
        _ => cast(bytes),
    }
}

/// A type of index.
pub trait Index: Pod + Ord + Send + Sync + Into<u64> {
    /// Whether it has 64 bits.
    const WIDE: bool;

    /// A number that is known to fit.
    fn of(number: u64) -> Self;

    /// An array of such indices.
    fn wrap(indices: Vec<Self>) -> Indices;

    /// The index as a position in a slice.
    #[inline]
    fn at(self) -> usize {
        self.into() as usize
    }

    /// Fails unless so many things can be counted.
    fn check(count: u64, what: &'static str) -> Result<()> {
        if Self::WIDE || count <= u32::MAX.into() { Ok(()) } else { Err(Error::TooNarrow { count, what }) }
    }
}

macro_rules! index {
    ($type:ty, $variant:ident) => {
        impl Index for $type {
            const WIDE: bool = size_of::<Self>() == size_of::<u64>();
            #[inline]
            fn of(number: u64) -> Self {
                number as _
            }
            fn wrap(indices: Vec<Self>) -> Indices {
                Indices::$variant(indices)
            }
        }
    };
}
index!(u32, U32);
index!(u64, U64);

/// An array of indices of either width.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Indices {
    /// Of 32 bits.
    U32(Vec<u32>),
    /// Of 64 bits.
    U64(Vec<u64>),
}

impl Default for Indices {
    fn default() -> Self {
        Self::U32(Vec::new())
    }
}

impl Indices {
    /// How many there are.
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::U32(indices) => indices.len(),
            Self::U64(indices) => indices.len(),
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether they have 64 bits.
    pub fn is_wide(&self) -> bool {
        matches!(self, Self::U64(_))
    }

    /// The index at a position, which must be in range.
    #[inline]
    pub fn get(&self, position: usize) -> u64 {
        match self {
            Self::U32(indices) => indices[position].into(),
            Self::U64(indices) => indices[position],
        }
    }

    /// All of them, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = u64> {
        (0..self.len()).map(|position| self.get(position))
    }

    /// The value at each of these positions.
    pub fn gather<T: Number>(&self, values: &[T]) -> Result<Vec<T>> {
        tabulate(self.len(), |at| values[self.get(at) as usize])
    }

    /// A copy of some of them.
    pub fn part(&self, range: Range<u64>) -> Result<Self> {
        let (first, count) = (range.start as usize, (range.end - range.start) as usize);
        match self {
            Self::U32(indices) => tabulate(count, |at| indices[first + at]).map(Self::U32),
            Self::U64(indices) => tabulate(count, |at| indices[first + at]).map(Self::U64),
        }
    }

    /// The same numbers in a type that they are known to fit.
    pub fn into_vec<I: Index>(self) -> Result<Vec<I>> {
        match self {
            Self::U32(indices) if !I::WIDE => Ok(cast_vec(indices)),
            Self::U64(indices) if I::WIDE => Ok(cast_vec(indices)),
            _ => tabulate(self.len(), |at| I::of(self.get(at))),
        }
    }

    /// The address of the first, for code that reads it while this lives.
    pub fn address(&self) -> u64 {
        self.bytes().as_ptr().expose_provenance() as u64
    }

    /// Their bytes.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::U32(indices) => cast_slice(indices),
            Self::U64(indices) => cast_slice(indices),
        }
    }

    /// The indices, which must be of this type.
    pub(crate) fn typed<I: Index>(&self) -> &[I] {
        assert_eq!(I::WIDE, self.is_wide());
        cast_slice(self.bytes())
    }
}
