//! The patterns that plans derive from others, kept for as long as their sources live.

use std::mem::discriminant;
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};

use fuselage_plan::{Origin, PatternId};
use fuselage_sparse::CsrPattern;

use super::analysis::{in_parallel, measured};
use super::pattern::Pattern;
use crate::backend::Core;
use crate::{InlineVec, Result};

/// The derived patterns that one pattern keeps, so that a loop over its columns does not keep them all.
const MAX_DERIVED: usize = 64;
/// For each pattern that a plan makes from nothing, the shapes that it keeps.
const MAX_SHAPES: usize = 4;

/// A pattern that a call needs, and the patterns that come before it in the plan.
pub(super) struct Request<'a> {
    pub origin: &'a Origin,
    pub shape: (u64, u64),
    pub wide: bool,
    pub earlier: &'a [Arc<Pattern>],
}

impl Request<'_> {
    fn sources(&self) -> InlineVec<&Arc<Pattern>> {
        let source = |id: &PatternId| &self.earlier[id.0];
        match self.origin {
            Origin::Transposed(of) | Origin::Columns(of, _) | Origin::Broadcast(of) => {
                [source(of)].into_iter().collect()
            }
            Origin::Union(left, right) => [left, right].into_iter().map(source).collect(),
            Origin::Cbind(parts) => parts.iter().map(source).collect(),
            Origin::Input(_) | Origin::Diagonal | Origin::Empty => InlineVec::new(),
        }
    }

    /// The pattern, from its first source's cache or, if it has no source, from the plan's.
    pub fn serve(&self, core: &Arc<Core>, sourceless: &Derivations) -> Result<Arc<Pattern>> {
        let sources = self.sources();
        let (cache, most) = match sources.first() {
            Some(first) => (&first.derived, MAX_DERIVED),
            None => (sourceless, MAX_SHAPES * (self.earlier.len() + 1)),
        };
        if let Some(pattern) = cache.find(self, &sources) {
            return Ok(pattern);
        }
        let _making = cache.making.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pattern) = cache.find(self, &sources) {
            return Ok(pattern);
        }
        let (rows, cols) = self.shape;
        let derive = || CsrPattern::derive(self.origin, rows, cols, self.wide, |id| &self.earlier[id.0].csr);
        let pattern = Pattern::new(core, measured(core, || in_parallel(derive))?, Weak::new());
        for later in sources.iter().skip(1) {
            let mut partners = later.partners.lock().unwrap_or_else(PoisonError::into_inner);
            partners
                .retain(|partner| partner.strong_count() > 0 && partner.as_ptr() != Arc::as_ptr(sources[0]));
            partners.push(Arc::downgrade(sources[0]));
        }
        let sources = sources.into_iter().map(Arc::downgrade).collect();
        cache.keep(Derived { origin: self.origin.clone(), sources, pattern: pattern.clone() }, most);
        Ok(pattern)
    }
}

struct Derived {
    /// Its ids are those of the plan that first asked, and `sources` stands for them.
    origin: Origin,
    sources: Vec<Weak<Pattern>>,
    pattern: Arc<Pattern>,
}

/// Derived patterns, oldest first. Dropping one may reach another such cache, so none is dropped under the lock.
#[derive(Default)]
pub(crate) struct Derivations {
    kept: RwLock<Vec<Derived>>,
    making: Mutex<()>,
}

impl Derivations {
    fn find(&self, request: &Request, wanted: &[&Arc<Pattern>]) -> Option<Arc<Pattern>> {
        let serves = |Derived { origin, sources, pattern }: &&Derived| {
            let same_kind = match (origin, request.origin) {
                (Origin::Columns(_, first), Origin::Columns(_, other)) => first == other,
                (origin, other) => discriminant(origin) == discriminant(other),
            };
            let csr = &pattern.csr;
            same_kind
                && ((csr.rows(), csr.cols()), csr.is_wide()) == (request.shape, request.wide)
                && sources.iter().map(Weak::as_ptr).eq(wanted.iter().map(|source| Arc::as_ptr(source)))
        };
        let kept = self.kept.read().unwrap_or_else(PoisonError::into_inner);
        kept.iter().rev().find(serves).map(|derived| derived.pattern.clone())
    }

    fn keep(&self, derived: Derived, most: usize) {
        let mut kept = self.kept.write().unwrap_or_else(PoisonError::into_inner);
        let _evicted = (kept.len() >= most).then(|| kept.remove(0));
        kept.push(derived);
        drop(kept);
    }

    pub(super) fn forget_orphans(&self) {
        let is_orphan =
            |derived: &mut Derived| derived.sources.iter().any(|source| source.strong_count() == 0);
        let mut kept = self.kept.write().unwrap_or_else(PoisonError::into_inner);
        let _orphans: Vec<_> = kept.extract_if(.., is_orphan).collect();
        drop(kept);
    }
}
