//! The types of indices and of values.

use bytemuck::{Pod, cast_slice};
use half::{bf16, f16};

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
