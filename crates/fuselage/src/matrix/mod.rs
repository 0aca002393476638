//! A matrix on an engine's device. Its transfers to and from the host are in `transfer`.

pub(crate) mod allocation;
pub(crate) mod copy;
pub(crate) mod element;
pub(crate) mod geometry;
pub(crate) mod sparse;
mod transfer;

use std::fmt;
use std::sync::Arc;

use crate::backend::Core;
use crate::matrix::allocation::{Access, Allocation, Owner, Uses};
use crate::matrix::geometry::Geometry;
use crate::matrix::sparse::Sparse;
use crate::program::recording;
use crate::{Error, ErrorKind, InlineVec, Order, Result, Storage};

/// The address of every borrowed matrix without cells, whose own may be null. It is never read.
const NOWHERE: u64 = 256;

/// A dense or sparse matrix on an engine's device. Clones and transposes share its cells.
#[derive(Clone)]
pub struct Matrix {
    pub(crate) allocation: Arc<Allocation>,
    /// Of a sparse matrix it has only the shape and the storage.
    pub(crate) geometry: Geometry,
    pub(crate) sparse: Option<Sparse>,
}

/// Memory for [`Engine::borrow`](crate::Engine::borrow).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Borrowed {
    address: u64,
    rows: u64,
    cols: u64,
    storage: Storage,
    order: Order,
    pitch: Option<u64>,
    stream: Option<u64>,
}

impl Borrowed {
    /// Packed, row-major cells at an address that is a multiple of the size of one.
    pub fn new(address: u64, rows: u64, cols: u64, storage: Storage) -> Self {
        Self { address, rows, cols, storage, order: Order::RowMajor, pitch: None, stream: None }
    }

    /// The order of the cells.
    pub fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// The distance in cells between the starts of two rows, or of two columns in column-major order.
    pub fn pitch(self, cells: u64) -> Self {
        Self { pitch: Some(cells), ..self }
    }

    /// The `CUstream` on which the owner uses the memory; 0 is the default stream. Each use by the engine comes
    /// after the work that is on it, and before later work. The CPU ignores it.
    pub fn stream(self, stream: u64) -> Self {
        Self { stream: Some(stream), ..self }
    }
}

impl Matrix {
    /// A packed matrix whose cells have any values.
    pub(crate) fn allocate(core: &Arc<Core>, rows: u64, cols: u64, storage: Storage) -> Result<Self> {
        Self::allocate_for(core, rows, cols, storage, format_args!("a {rows} x {cols} matrix"))
    }

    /// The same, where the caller knows it by another name than its shape.
    pub(crate) fn allocate_for(
        core: &Arc<Core>,
        rows: u64,
        cols: u64,
        storage: Storage,
        purpose: impl fmt::Display,
    ) -> Result<Self> {
        let geometry = Geometry::packed(rows, cols, storage)?;
        let (allocation, address) =
            Allocation::new(core, geometry.bytes()).map_err(|error| match error.kind() {
                ErrorKind::OutOfMemory => Error::new(error.kind(), format!("{error} (for {purpose})")),
                _ => error,
            })?;
        Ok(Self { allocation, geometry: Geometry { address, ..geometry }, sparse: None })
    }

    pub(crate) fn zeros(core: &Arc<Core>, rows: u64, cols: u64, storage: Storage) -> Result<Self> {
        let matrix = Self::allocate(core, rows, cols, storage)?;
        let (address, bytes) = (matrix.address(), matrix.geometry.bytes());
        // SAFETY: the bytes are those of a new matrix, which nobody else has.
        unsafe { core.backend.clear(address, bytes) }?;
        Ok(matrix)
    }

    pub(crate) fn borrow(core: &Arc<Core>, memory: Borrowed, owner: Option<Owner>) -> Result<Self> {
        let Borrowed { address, rows, cols, storage, order, pitch, stream } = memory;
        let mut geometry = Geometry::new(rows, cols, storage, order, pitch, address)?;
        if geometry.cells() == 0 {
            geometry.address = NOWHERE;
        } else if address == 0 || !address.is_multiple_of(storage.bytes()) {
            let why = format!(
                "the address {address:#x} is null or not a multiple of a cell's {} bytes",
                storage.bytes()
            );
            return Err(Error::argument(why));
        } else if !core.backend.can_reach(address)? {
            return Err(Error::argument(format!(
                "the address {address:#x} is not memory of {}",
                core.device
            )));
        }
        Ok(Self { allocation: Allocation::borrowed(core, stream, owner), geometry, sparse: None })
    }

    /// Fails unless this matrix is `core`'s.
    pub(crate) fn check_engine(&self, core: &Arc<Core>, name: &str) -> Result<()> {
        if Arc::ptr_eq(&self.allocation.core, core) {
            return Ok(());
        }
        Err(Error::argument(format!("the matrix for `{name}` belongs to another engine")))
    }

    /// Whether writing one of the two could change the other.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        !self.is_sparse() && !other.is_sparse() && self.geometry.overlaps(&other.geometry)
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.geometry.rows
    }

    /// The number of columns.
    pub fn cols(&self) -> u64 {
        self.geometry.cols
    }

    /// The type of the cells in memory.
    pub fn storage(&self) -> Storage {
        self.geometry.storage
    }

    /// The order of the cells in memory. Where both orders describe them, it is row-major.
    pub fn order(&self) -> Order {
        self.geometry.order
    }

    /// The distance in cells between the starts of two rows, or of two columns in column-major order.
    /// It is 0 for a sparse matrix.
    pub fn pitch(&self) -> u64 {
        self.geometry.pitch
    }

    /// The address of the first cell on the device, valid while this matrix lives. It is 0 for a sparse matrix.
    pub fn address(&self) -> u64 {
        self.geometry.address
    }

    /// The transpose, over the same cells. A sparse matrix's entries are sorted for it at its first use, once.
    #[must_use]
    pub fn transposed(&self) -> Self {
        let geometry = match self.sparse {
            Some(_) => Geometry { rows: self.cols(), cols: self.rows(), ..self.geometry },
            None => self.geometry.transposed(),
        };
        Self {
            allocation: self.allocation.clone(),
            geometry,
            sparse: self.sparse.as_ref().map(Sparse::transposed),
        }
    }

    /// Overwrites the cells, on the device, with those of a matrix of the same shape, storage and order.
    pub fn copy_from(&self, source: &Matrix) -> Result<()> {
        let (core, from, to) = (&self.allocation.core, &source.geometry, &self.geometry);
        recording::refuse(core, "copying")?;
        source.check_engine(core, "source")?;
        self.check_dense("copying").and(source.check_dense("copying"))?;
        let same_shape = (from.rows, from.cols) == (to.rows, to.cols);
        if !same_shape || (from.storage, from.order) != (to.storage, to.order) {
            let kind = if same_shape { ErrorKind::Argument } else { ErrorKind::Shape };
            return Err(Error::new(
                kind,
                format!("cannot copy {source:?} to {self:?}: shape, storage or order differs"),
            ));
        }
        if from == to {
            return Ok(());
        }
        if from.overlaps(to) {
            return Err(Error::argument("cannot copy between matrices that overlap"));
        }
        let uses = [(source.allocation.clone(), Access::Read), (self.allocation.clone(), Access::Write)];
        let (uses, from, to) = (Uses::new(InlineVec::from_iter(uses)), from.region(), to.region());
        uses.pass_on(0);
        // SAFETY: the regions are those of live matrices and are apart, and the stream or the locks order them.
        Ok(unsafe { core.backend.copy(from, to, &uses) }?)
    }
}

impl fmt::Debug for Matrix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Matrix({} x {}, {:?}, ", self.rows(), self.cols(), self.storage())?;
        match self.entries().zip(self.format()) {
            Some((entries, format)) => write!(f, "{entries} entries, {format})"),
            None => write!(f, "{:?})", self.order()),
        }
    }
}
