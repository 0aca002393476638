//! A pattern in an engine's memory, with what is derived from it.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use fuselage_cuda::sparse::{Array, Cells, DevicePattern};
use fuselage_plan::PatternMemory;
use fuselage_sparse::Error::Position;
use fuselage_sparse::{CsrPattern, Derived, Extent, Indices, Method, Recipe, max_position};

use super::analysis::{Cached, in_parallel, measured};
use super::arrays::{self, Charge, Purpose};
use super::derived::Derivations;
use super::machine::EngineGpu;
use crate::backend::Core;
use crate::matrix::element::with_element;
use crate::{Error, Matrix, Order, Result};

/// A pattern's arrays, and the position of each entry in its source if that is kept.
pub(super) enum Arrays {
    Host(CsrPattern, Option<Indices>, #[expect(dead_code)] Charge),
    Device(DevicePattern, Option<Array>),
}

impl Arrays {
    pub fn on_host(core: &Arc<Core>, csr: CsrPattern, sources: Option<Indices>) -> Result<Self> {
        let arrays = [csr.starts(), csr.columns()].into_iter().chain(&sources);
        let bytes = arrays.map(|array| array.bytes().len() as u64).sum();
        let charge = Charge::new(core, bytes, Purpose::Rows(csr.extent()))?;
        Ok(Self::Host(csr, sources, charge))
    }

    fn host(&self) -> &CsrPattern {
        let Self::Host(csr, ..) = self else { unreachable!("an engine has its patterns in one place") };
        csr
    }

    fn device(&self) -> &DevicePattern {
        let Self::Device(pattern, _) = self else { unreachable!("an engine has its patterns in one place") };
        pattern
    }
}

pub(super) struct Pattern {
    pub core: Arc<Core>,
    pub arrays: Arrays,
    pub extent: Extent,
    pub memory: PatternMemory,
    /// Of a table, the pattern that lists what falls on each entry.
    pub runs: Option<Arc<Pattern>>,
    transpose: Cached<Arc<Pattern>>,
    /// The pattern whose transpose this is.
    original: Weak<Pattern>,
    /// The patterns whose first source this is.
    pub derived: Derivations,
    /// The first sources of the patterns of which this is a later source.
    pub partners: Mutex<Vec<Weak<Pattern>>>,
}

impl Pattern {
    pub fn new(core: &Arc<Core>, arrays: Arrays) -> Self {
        let (extent, memory) = match &arrays {
            Arrays::Host(csr, sources, _) => {
                let [starts, columns] = [csr.starts(), csr.columns()].map(Indices::address);
                let (entries, sources) = (csr.entries(), sources.as_ref().map_or(0, Indices::address));
                (
                    csr.extent(),
                    PatternMemory { entries, starts, columns, sources, ..PatternMemory::default() },
                )
            }
            Arrays::Device(pattern, sources) => {
                let sources = sources.as_ref().map_or(0, Array::address);
                (pattern.extent(), PatternMemory { sources, ..pattern.memory() })
            }
        };
        let (runs, transpose, original, derived, partners) = Default::default();
        Self { core: core.clone(), arrays, extent, memory, runs, transpose, original, derived, partners }
    }

    /// The pattern that a recipe makes of `sources` and of dense matrices, whose shapes must fit it. `explain` words
    /// a failure.
    pub fn derive(
        core: &Arc<Core>,
        recipe: &Recipe,
        sources: &[&Arc<Self>],
        dense: &[&Matrix],
        explain: &dyn Fn(fuselage_sparse::Error) -> Error,
    ) -> Result<Self> {
        let (arrays, runs) = measured(core, || {
            let Some(gpu) = EngineGpu::of(core, dense) else {
                let sources = Vec::from_iter(sources.iter().map(|source| source.arrays.host()));
                let cells = dense.iter().map(|matrix| matrix.to_vec()).collect::<Result<Vec<Vec<f64>>>>()?;
                for (operand, (cells, matrix)) in
                    cells.iter().zip(dense).enumerate().filter(|_| recipe.method != Method::Nonzeros)
                {
                    let count = max_position(matrix.storage());
                    let rounded = cells.iter().find(|&&cell| cell > count as f64);
                    rounded.map_or(Ok(()), |&value| Err(explain(Position { operand, value, count })))?;
                }
                let cells = Vec::from_iter(cells.iter().map(Vec::as_slice));
                let entry_bytes = core.precision.storage().bytes() + if recipe.wide { 8 } else { 4 };
                let max_entries = (core.pool.limit() - core.pool.live_bytes()) / entry_bytes;
                let Derived { pattern, sources, runs } =
                    in_parallel(|| Ok(CsrPattern::derive(recipe, &sources, &cells, max_entries)))?
                        .map_err(explain)?;
                let runs = runs.map(|runs| Arrays::on_host(core, runs, None)).transpose()?;
                return Ok((Arrays::on_host(core, pattern, sources)?, runs));
            };
            let sources = Vec::from_iter(sources.iter().map(|source| source.arrays.device()));
            let cells = Vec::from_iter(dense.iter().map(|matrix| {
                let strides =
                    if matrix.order() == Order::RowMajor { (matrix.pitch(), 1) } else { (1, matrix.pitch()) };
                Cells { address: matrix.address(), storage: matrix.storage(), rows: matrix.rows(), strides }
            }));
            // SAFETY: the plan gives shapes that fit, and the stream orders the work with all that writes the matrices.
            let Derived { pattern, sources, runs } =
                unsafe { gpu.analyst().derive(recipe, &sources, &cells) }.map_err(explain)?;
            Ok((Arrays::Device(pattern, sources), runs.map(|runs| Arrays::Device(runs, None))))
        })?;
        let mut pattern = Self::new(core, arrays);
        pattern.runs = runs.map(|runs| Arc::new(Self::new(core, runs)));
        let Extent { rows, entries, wide, .. } = pattern.extent;
        let indices = rows + 1 + entries * (1 + u64::from(pattern.memory.sources != 0));
        core.totals.analysis_bytes.add(indices * if wide { 8 } else { 4 });
        Ok(pattern)
    }

    /// The transpose, which has the position here of each of its entries.
    pub fn transposition(self: &Arc<Self>) -> Result<&Arc<Self>> {
        self.transpose.get(|| {
            let Extent { rows, cols, wide, .. } = self.extent;
            let recipe = Recipe { rows: cols, cols: rows, wide, method: Method::Transposed };
            let mut transpose = Self::derive(&self.core, &recipe, &[self], &[], &Error::from)?;
            transpose.original = Arc::downgrade(self);
            Ok(Arc::new(transpose))
        })
    }

    pub fn transposed(self: &Arc<Self>) -> Result<Arc<Self>> {
        self.original.upgrade().map_or_else(|| self.transposition().cloned(), Ok)
    }

    /// The values of its source, in the order of its own entries.
    pub fn moved(&self, values: &Matrix) -> Result<Matrix> {
        let (core, storage) = (&self.core, values.storage());
        let moved = arrays::allocate(core, self.extent.entries, storage, Purpose::Rows(self.extent))?;
        match (&self.arrays, EngineGpu::of(core, &[])) {
            (Arrays::Device(_, Some(sources)), Some(gpu)) => {
                // SAFETY: the source's values have each position, and the new column a cell for each.
                unsafe {
                    gpu.analyst().gather(sources, storage.bytes(), [values.address(), moved.address()])
                }?;
            }
            (Arrays::Host(_, Some(sources), _), None) => with_element!(storage, T => {
                let values = values.to_vec::<T>()?;
                moved.write_rows(0, &in_parallel(|| sources.gather(&values))?)?;
            }),
            _ => unreachable!("a transpose keeps its sources, in the engine's memory"),
        }
        Ok(moved)
    }

    /// The starts of some rows and of the one after them, and the columns of their entries.
    pub fn read(&self, rows: Range<u64>) -> Result<[Indices; 2]> {
        let part = |array: usize, range: Range<u64>| match &self.arrays {
            Arrays::Host(csr, ..) => [csr.starts(), csr.columns()][array].part(range),
            Arrays::Device(pattern, _) => {
                let gpu = EngineGpu::of(&self.core, &[]).expect("the pattern is on the engine's GPU");
                gpu.analyst().download(pattern.arrays()[array], range)
            }
        };
        let starts = part(0, rows.start..rows.end + 1)?;
        let columns = part(1, starts.get(0)..starts.get(starts.len() - 1))?;
        Ok([starts, columns])
    }
}

impl Drop for Pattern {
    fn drop(&mut self) {
        let partners = self.partners.get_mut().unwrap_or_else(PoisonError::into_inner);
        partners.iter().filter_map(Weak::upgrade).for_each(|partner| partner.derived.forget_orphans());
    }
}
