//! A pattern on the host and on the device, with its transpose.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use fuselage_plan::PatternMemory;
use fuselage_sparse::{CsrPattern, Indices, Permutation};

use super::analysis::{Cached, in_parallel, measured};
use super::arrays::{Arrays, Purpose};
use super::derived::Derivations;
use crate::Result;
use crate::backend::Core;

pub(super) struct Pattern {
    pub core: Arc<Core>,
    pub csr: CsrPattern,
    placed: Cached<(PatternMemory, Arrays)>,
    transposition: Cached<(Arc<Pattern>, Permutation)>,
    /// The pattern whose transpose this is.
    original: Weak<Pattern>,
    /// The patterns whose first source this is.
    pub derived: Derivations,
    /// The first sources of the patterns of which this is a later source.
    pub partners: Mutex<Vec<Weak<Pattern>>>,
}

impl Pattern {
    pub fn new(core: &Arc<Core>, csr: CsrPattern, original: Weak<Self>) -> Arc<Self> {
        let (placed, transposition, derived, partners) = Default::default();
        Arc::new(Self { core: core.clone(), csr, placed, transposition, original, derived, partners })
    }

    /// An input's pattern, whose way to the device is no part of its analysis.
    pub fn given(core: &Arc<Core>, csr: CsrPattern) -> Result<Arc<Self>> {
        let pattern = Self::new(core, csr, Weak::new());
        pattern.placed.get(|| pattern.upload())?;
        Ok(pattern)
    }

    fn upload(&self) -> Result<(PatternMemory, Arrays)> {
        let (mut arrays, pieces) = (Arrays::default(), Indices::U64(self.csr.pieces()));
        let mut add = |indices| arrays.add(&self.core, indices, Purpose::Rows(&self.csr));
        let memory = PatternMemory {
            entries: self.csr.entries(),
            starts: add(self.csr.starts())?,
            columns: add(self.csr.columns())?,
            piece_count: pieces.len() as u64 / 2,
            pieces: add(&pieces)?,
            ..PatternMemory::default()
        };
        Ok((memory, arrays))
    }

    /// Where it lies on the device.
    pub fn memory(&self) -> Result<PatternMemory> {
        let count = |(_, arrays): &(_, Arrays)| self.core.totals.analysis_bytes.add(arrays.bytes());
        Ok(self.placed.get(|| measured(&self.core, || self.upload().inspect(count)))?.0)
    }

    /// The transpose, and the order of its entries, with which all values of this pattern are transposed.
    pub fn transposition(self: &Arc<Self>) -> Result<&(Arc<Self>, Permutation)> {
        self.transposition.get(|| {
            let (csr, permutation) = measured(&self.core, || in_parallel(|| self.csr.transposed()))?;
            Ok((Self::new(&self.core, csr, Arc::downgrade(self)), permutation))
        })
    }

    pub fn transposed(self: &Arc<Self>) -> Result<Arc<Self>> {
        self.original.upgrade().map_or_else(|| Ok(self.transposition()?.0.clone()), Ok)
    }
}

impl Drop for Pattern {
    fn drop(&mut self) {
        let partners = self.partners.get_mut().unwrap_or_else(PoisonError::into_inner);
        partners.iter().filter_map(Weak::upgrade).for_each(|partner| partner.derived.forget_orphans());
    }
}
