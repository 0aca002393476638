//! The arrays of sparse matrices on the device.

use std::fmt;
use std::sync::Arc;

use bytemuck::cast_slice;
use fuselage_sparse::{CsrPattern, Indices};

use crate::backend::Core;
use crate::{Element, Format, Matrix, Result, Storage};

/// What an array is for, in the words of an error when it does not fit.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Rows(&'a CsrPattern),
    /// A second format, with its number of cells.
    Padded(&'a CsrPattern, Format, u64),
}

impl fmt::Display for Purpose<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Rows(csr) | Self::Padded(csr, ..)) = self;
        write!(f, "a sparse {} x {} matrix of {} entries", csr.rows(), csr.cols(), csr.entries())?;
        match self {
            Self::Rows(_) => Ok(()),
            Self::Padded(_, format, cells) => {
                write!(f, ", which the format {format} holds again in {cells} cells: use csr")
            }
        }
    }
}

/// One column of cells with any values.
pub(super) fn allocate(core: &Arc<Core>, count: u64, storage: Storage, purpose: Purpose) -> Result<Matrix> {
    Matrix::allocate_for(core, count, 1, storage, purpose)
}

/// A copy of `cells` on the device, as one column.
pub(super) fn upload<T: Element>(core: &Arc<Core>, cells: &[T], purpose: Purpose) -> Result<Matrix> {
    let column = allocate(core, cells.len() as u64, T::STORAGE, purpose)?;
    column.write_rows(0, cells).map(|()| column)
}

/// Arrays of indices on the device.
#[derive(Default)]
pub(super) struct Arrays(Vec<Matrix>);

impl Arrays {
    /// Adds an array and gives its address. Indices travel as the bits of numbers of their size.
    pub fn add(&mut self, core: &Arc<Core>, indices: &Indices, purpose: Purpose) -> Result<u64> {
        let array = match indices {
            Indices::U32(indices) => upload::<f32>(core, cast_slice(indices), purpose),
            Indices::U64(indices) => upload::<f64>(core, cast_slice(indices), purpose),
        }?;
        let address = array.address();
        self.0.push(array);
        Ok(address)
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|array| array.geometry.bytes()).sum()
    }
}
