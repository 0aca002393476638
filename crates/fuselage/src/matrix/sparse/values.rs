//! The values of a sparse matrix on the device, with their copies in other orders.

use std::sync::{Arc, Weak};

use fuselage_plan::{FormatMemory, Sparsity};
use fuselage_sparse::{Formatted, Indices, Scheme};

use super::analysis::{Cached, in_parallel, measured};
use super::arrays::{self, Arrays, Purpose, upload};
use super::pattern::Pattern;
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
    _arrays: Arrays,
}

impl Values {
    pub fn new(pattern: Arc<Pattern>, cells: Matrix, scheme: Scheme) -> Self {
        let (sparsity, (converted, transpose, original)) =
            (pattern.csr.sparsity(scheme.format), Default::default());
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
            let (core, (pattern, permutation)) = (&self.pattern.core, self.pattern.transposition()?);
            let cells = measured(core, || {
                with_element!(self.cells.storage(), T => {
                    let values = self.download::<T>()?;
                    upload(core, &in_parallel(|| permutation.apply(&values))?, Purpose::Rows(&pattern.csr))
                })
            })?;
            core.totals.analysis_bytes.add(cells.geometry.bytes());
            let transpose = Self::new(pattern.clone(), cells, self.transposed_scheme);
            Ok(Arc::new(Self { original: Arc::downgrade(self), ..transpose }))
        };
        self.original.upgrade().map_or_else(|| self.transpose.get(make).cloned(), Ok)
    }

    pub fn converted(&self) -> Result<&Converted> {
        let convert = || with_element!(self.cells.storage(), T => self.convert(&self.download::<T>()?));
        self.converted.get(|| measured(&self.pattern.core, convert))
    }

    /// Converts now, from values that are still on the host.
    pub fn convert_from<T: Element>(&self, values: &[T]) -> Result<()> {
        self.converted.get(|| measured(&self.pattern.core, || self.convert(values))).map(drop)
    }

    fn convert<T: Element>(&self, values: &[T]) -> Result<Converted> {
        let (core, csr, mut arrays) = (&self.pattern.core, &self.pattern.csr, Arrays::default());
        let formatted = in_parallel(|| Formatted::new(csr, self.scheme))?;
        let purpose = Purpose::Padded(csr, Format::of(self.scheme), formatted.cells);
        // The device's memory comes first, so that the host fills no padding that cannot be used.
        let cells = arrays::allocate(core, formatted.cells, T::STORAGE, purpose)?;
        cells.write_rows(0, &in_parallel(|| formatted.arrange(csr, values))?)?;
        let columns = arrays.add(core, &formatted.columns, purpose)?;
        let mut add =
            |array: &Indices| if array.is_empty() { Ok(0) } else { arrays.add(core, array, purpose) };
        let memory = FormatMemory {
            starts: add(&formatted.starts)?,
            columns,
            order: add(&formatted.order)?,
            lengths: add(&formatted.lengths)?,
            diagonals: formatted.diagonals,
        };
        core.totals.analysis_bytes.add(arrays.bytes() + cells.geometry.bytes());
        Ok(Converted { memory, cells, _arrays: arrays })
    }

    pub fn download<T: Element>(&self) -> Result<Vec<T>> {
        let mut values = fuselage_sparse::zeroed(self.cells.rows())?;
        self.cells.read_rows(0, &mut values).map(|()| values)
    }
}
