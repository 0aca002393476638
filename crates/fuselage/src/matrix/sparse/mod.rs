//! Sparse matrices: their patterns, their values, and all that calls work out from them once.
//!
//! Nothing here changes after it is made, so whatever is derived from it stays valid and needs no lock. Ownership
//! runs one way, from a matrix to what is derived from it, so the two are freed together.

mod analysis;
mod arrays;
mod bindings;
mod build;
mod derived;
mod format;
mod machine;
mod pattern;
mod read;
mod values;

use std::sync::Arc;

use fuselage_plan::{Layout, Placement};

pub(crate) use bindings::SparseBindings;
pub(crate) use derived::Derivations;
pub use format::Format;
pub use read::Csr;
use values::Values;

use crate::matrix::geometry::Geometry;
use crate::{Error, Matrix, Order, Result};

/// A type of index in a sparse matrix: `u32` or `u64`.
pub trait Index: sealed::Sealed {}

mod sealed {
    pub trait Sealed: fuselage_sparse::Index {}
    impl Sealed for u32 {}
    impl Sealed for u64 {}
}

impl Index for u32 {}
impl Index for u64 {}

/// What a sparse [`Matrix`] stands for.
#[derive(Clone)]
pub(crate) struct Sparse {
    stored: Arc<Values>,
    transposed: bool,
}

impl Sparse {
    /// Its entries, row after row. For a transpose they are worked out at the first use.
    fn values(&self) -> Result<Arc<Values>> {
        if self.transposed { self.stored.transposed() } else { Ok(self.stored.clone()) }
    }

    fn format(&self) -> fuselage_sparse::Scheme {
        if self.transposed { self.stored.transposed_scheme } else { self.stored.scheme }
    }

    pub fn transposed(&self) -> Self {
        Self { stored: self.stored.clone(), transposed: !self.transposed }
    }

    pub fn is_wide(&self) -> bool {
        self.stored.pattern.extent.wide
    }

    pub fn longest_row(&self) -> Result<u64> {
        let pattern = &self.stored.pattern;
        Ok(if self.transposed {
            pattern.transposed()?.extent.longest_row
        } else {
            pattern.extent.longest_row
        })
    }

    pub fn placement(&self) -> Result<Placement> {
        let values = self.values()?;
        let layout = Layout::Sparse(values.sparsity);
        Ok(Placement { storage: values.cells.storage(), layout, aligned: true })
    }
}

impl Matrix {
    fn from_values(stored: Values) -> Self {
        let (rows, cols) = (stored.pattern.extent.rows, stored.pattern.extent.cols);
        let storage = stored.cells.storage();
        Self {
            allocation: stored.cells.allocation.clone(),
            geometry: Geometry { rows, cols, storage, order: Order::RowMajor, pitch: 0, address: 0 },
            sparse: Some(Sparse { stored: Arc::new(stored), transposed: false }),
        }
    }

    /// Whether only some entries are stored. A sparse matrix never changes.
    pub fn is_sparse(&self) -> bool {
        self.sparse.is_some()
    }

    /// The stored entries of a sparse matrix.
    pub fn entries(&self) -> Option<u64> {
        Some(self.sparse.as_ref()?.stored.pattern.extent.entries)
    }

    /// The format of a sparse matrix. It is never [`Format::Auto`], and that of a result is [`Format::Csr`].
    pub fn format(&self) -> Option<Format> {
        Some(Format::of(self.sparse.as_ref()?.format()))
    }

    /// Fails if this matrix is sparse, since `what` needs every cell in memory.
    pub(crate) fn check_dense(&self, what: &str) -> Result<()> {
        if !self.is_sparse() {
            return Ok(());
        }
        Err(Error::argument(format!(
            "{what} needs a dense matrix, but this one is sparse and cannot change: `dense()` in a script makes one"
        )))
    }
}
