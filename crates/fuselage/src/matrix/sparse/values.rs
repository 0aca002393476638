//! The values of a sparse matrix on the device, with their copies in other orders.

use std::any::Any;
use std::sync::{Arc, Weak};

use fuselage_cuda::sparse::{Array, DevicePattern};
use fuselage_plan::{FormatMemory, Sparsity};
use fuselage_sparse::{CsrPattern, Formatted, Indices, Scheme};

use super::analysis::{Cached, in_parallel, measured};
use super::arrays::{self, Charge, Purpose};
use super::machine::EngineGpu;
use super::pattern::{Arrays, Pattern};
use crate::matrix::element::with_element;
use crate::{Element, Format, Matrix, Result};

pub(super) struct Values {
    pub pattern: Arc<Pattern>,
    /// One column, in CSR order.
    pub cells: Matrix,
    pub scheme: Scheme,
    pub transposed_scheme: Scheme,
    pub sparsity: Sparsity,
    converted: Cached<Converted>,
    transpose: Cached<Arc<Values>>,
    /// The values whose transpose these are.
    original: Weak<Values>,
}

/// A matrix in its second format.
pub(super) struct Converted {
    pub memory: FormatMemory,
    pub cells: Matrix,
    /// Keeps the arrays of indices alive.
    _arrays: Box<dyn Any + Send + Sync>,
}

impl Values {
    pub fn new(pattern: Arc<Pattern>, cells: Matrix, scheme: Scheme) -> Self {
        let (sparsity, (converted, transpose, original)) =
            (pattern.extent.sparsity(scheme.format), Default::default());
        Self {
            pattern,
            cells,
            scheme,
            transposed_scheme: scheme.transposed(),
            sparsity,
            converted,
            transpose,
            original,
        }
    }

    pub fn transposed(self: &Arc<Self>) -> Result<Arc<Self>> {
        let make = || {
            let (core, pattern) = (&self.pattern.core, self.pattern.transposition()?);
            let cells = measured(core, || pattern.moved(&self.cells))?;
            core.totals.analysis_bytes.add(cells.geometry.bytes());
            let transpose = Self::new(pattern.clone(), cells, self.transposed_scheme);
            Ok(Arc::new(Self { original: Arc::downgrade(self), ..transpose }))
        };
        self.original.upgrade().map_or_else(|| self.transpose.get(make).cloned(), Ok)
    }

    pub fn converted(&self) -> Result<&Converted> {
        let convert = || match &self.pattern.arrays {
            Arrays::Host(csr, ..) => with_element!(self.cells.storage(), T => self.convert_on_host::<T>(csr)),
            Arrays::Device(pattern, _) => self.convert_on_device(pattern),
        };
        self.converted.get(|| measured(&self.pattern.core, convert))
    }

    /// Room for the values in a format of so many cells, beside its indices.
    fn padded(&self, cells: u64, index_bytes: u64) -> Result<(Matrix, Purpose)> {
        let (core, purpose) =
            (&self.pattern.core, Purpose::Padded(self.pattern.extent, Format::of(self.scheme), cells));
        let cells = arrays::allocate(core, cells, self.cells.storage(), purpose)?;
        core.totals.analysis_bytes.add(index_bytes + cells.geometry.bytes());
        Ok((cells, purpose))
    }

    fn convert_on_host<T: Element>(&self, csr: &CsrPattern) -> Result<Converted> {
        let formatted = in_parallel(|| Formatted::new(csr, self.scheme))?;
        let arrays = [&formatted.starts, &formatted.columns, &formatted.order, &formatted.lengths];
        let bytes = arrays.iter().map(|array| array.bytes().len() as u64).sum();
        // The engine's memory comes first, so that no padding is filled that cannot be used.
        let ((cells, purpose), values) = (self.padded(formatted.cells, bytes)?, self.download::<T>()?);
        cells.write_rows(0, &in_parallel(|| formatted.arrange(csr, &values))?)?;
        let [starts, columns, order, lengths] = arrays.map(Indices::address);
        let memory = FormatMemory { starts, columns, order, lengths, diagonals: formatted.diagonals };
        Ok(Converted {
            memory,
            cells,
            _arrays: Box::new((formatted, Charge::new(&self.pattern.core, bytes, purpose)?)),
        })
    }

    fn convert_on_device(&self, pattern: &DevicePattern) -> Result<Converted> {
        let gpu = EngineGpu::of(&self.pattern.core, &[]).expect("the pattern is on the engine's GPU");
        let format = gpu.analyst().convert(pattern, self.scheme)?;
        let (cells, _) =
            self.padded(format.cells(), format.arrays().into_iter().flatten().map(Array::bytes).sum())?;
        let addresses = [self.cells.address(), cells.address()];
        // SAFETY: there is a value for each entry, and the new column has the format's cells.
        unsafe { gpu.analyst().arrange(pattern, &format, cells.storage().bytes(), addresses) }?;
        Ok(Converted { memory: format.memory(), cells, _arrays: Box::new(format) })
    }

    pub fn download<T: Element>(&self) -> Result<Vec<T>> {
        let mut values = fuselage_sparse::zeroed(self.cells.rows())?;
        self.cells.read_rows(0, &mut values).map(|()| values)
    }
}
