//! The arrays of sparse matrices in an engine's memory.

use std::fmt;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use fuselage_cuda::sparse::Array;
use fuselage_sparse::{Extent, Index, zeroed};

use crate::backend::Core;
use crate::{Element, Error, ErrorKind, Format, Matrix, Result, Storage};

/// What an array is for, in the words of an error when it does not fit.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Rows(Extent),
    /// A second format, with its number of cells.
    Padded(Extent, Format, u64),
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Rows(extent) | Self::Padded(extent, ..)) = self;
        write!(f, "a sparse {} x {} matrix of {} entries", extent.rows, extent.cols, extent.entries)?;
        match self {
            Self::Rows(_) => Ok(()),
            Self::Padded(_, format, cells) => {
                write!(f, ", which the format {format} holds again in {cells} cells: use csr")
            }
        }
    }
}

impl Purpose {
    /// The error, which names the matrix if memory has run out.
    pub fn blame(self, error: Error) -> Error {
        if error.kind() == ErrorKind::OutOfMemory {
            Error::new(error.kind(), format!("{error} (for {self})"))
        } else {
            error
        }
    }
}

/// One column of cells with any values.
pub(super) fn allocate(core: &Arc<Core>, count: u64, storage: Storage, purpose: Purpose) -> Result<Matrix> {
    Matrix::allocate_for(core, count, 1, storage, purpose)
}

/// A copy of `cells` in the engine's memory, as one column.
pub(super) fn upload<T: Element>(core: &Arc<Core>, cells: &[T], purpose: Purpose) -> Result<Matrix> {
    let column = allocate(core, cells.len() as u64, T::STORAGE, purpose)?;
    column.write_rows(0, cells).map(|()| column)
}

/// The numbers as whose bits indices travel.
pub(super) fn storage_of<I: Index>() -> Storage {
    if I::WIDE { Storage::F64 } else { Storage::F32 }
}

/// A copy of some indices on a GPU.
pub(super) fn upload_indices<I: Index>(core: &Arc<Core>, indices: &[I], purpose: Purpose) -> Result<Array> {
    let column = match I::WIDE {
        true => upload::<f64>(core, cast_slice(indices), purpose),
        false => upload::<f32>(core, cast_slice(indices), purpose),
    };
    column.map(into_indices)
}

/// A copy on the host of the indices in a column.
pub(super) fn download_indices<I: Index>(column: &Matrix) -> Result<Vec<I>> {
    let mut indices = zeroed::<I>(column.rows())?;
    match I::WIDE {
        true => column.read_rows::<f64>(0, cast_slice_mut(&mut indices)),
        false => column.read_rows::<f32>(0, cast_slice_mut(&mut indices)),
    }
    .map(|()| indices)
}

/// The indices in a column that the engine has allocated and filled, and that no caller has.
pub(super) fn into_indices(column: Matrix) -> Array {
    // SAFETY: the allocation has these cells at an aligned address, and the engine does not write them again.
    unsafe {
        Array::new(column.address(), column.rows(), column.storage() == Storage::F64, column.allocation)
    }
}

/// The share of an engine's memory limit that arrays on the host's heap take, while it lives.
pub(super) struct Charge(Arc<Core>, u64);

impl Charge {
    pub fn new(core: &Arc<Core>, bytes: u64, purpose: Purpose) -> Result<Self> {
        core.pool
            .charge(bytes)
            .map_err(|error| purpose.blame(error.into()))
            .map(|()| Self(core.clone(), bytes))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.pool.refund(self.1);
    }
}
