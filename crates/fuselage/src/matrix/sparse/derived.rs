//! The patterns that plans derive from others, kept for as long as their sources live.

use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};

use fuselage_sparse::Recipe;

use super::pattern::Pattern;
use crate::backend::Core;
use crate::{Error, Result};

/// The derived patterns that one pattern keeps, so that a loop over its columns does not keep them all.
const MAX_DERIVED: usize = 64;
/// Those of them that are ranges which move, as mini-batches do.
const MAX_MOVING: usize = 4;
/// For each pattern that a plan makes from nothing, the shapes that it keeps.
const MAX_SHAPES: usize = 4;

/// A pattern that a call needs.
pub(super) struct Request<'a> {
    pub recipe: Recipe,
    pub sources: &'a [&'a Arc<Pattern>],
    /// Whether the next call is likely to ask for another place.
    pub moves: bool,
}

impl Request<'_> {
    /// The pattern, from its first source's cache or, if it has no source, from that of the plan, which has so many
    /// `earlier` ones.
    pub fn serve(&self, core: &Arc<Core>, sourceless: &Derivations, earlier: usize) -> Result<Arc<Pattern>> {
        let Self { recipe, sources, moves } = *self;
        let (cache, most) = match sources.first() {
            Some(first) => (&first.derived, MAX_DERIVED),
            None => (sourceless, MAX_SHAPES * (earlier + 1)),
        };
        if let Some(pattern) = cache.find(self) {
            return Ok(pattern);
        }
        let _making = cache.making.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pattern) = cache.find(self) {
            return Ok(pattern);
        }
        let pattern = Arc::new(Pattern::derive(core, &recipe, sources, &[], &Error::from)?);
        for later in sources.iter().skip(1) {
            let mut partners = later.partners.lock().unwrap_or_else(PoisonError::into_inner);
            partners
                .retain(|partner| partner.strong_count() > 0 && partner.as_ptr() != Arc::as_ptr(sources[0]));
            partners.push(Arc::downgrade(sources[0]));
        }
        let sources = sources.iter().map(|source| Arc::downgrade(source)).collect();
        cache.keep(Derived { recipe, moves, sources, pattern: pattern.clone() }, most);
        Ok(pattern)
    }
}

struct Derived {
    recipe: Recipe,
    moves: bool,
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
    fn find(&self, request: &Request) -> Option<Arc<Pattern>> {
        let serves = |Derived { recipe, sources, .. }: &&Derived| {
            *recipe == request.recipe
                && sources
                    .iter()
                    .map(Weak::as_ptr)
                    .eq(request.sources.iter().map(|source| Arc::as_ptr(source)))
        };
        let kept = self.kept.read().unwrap_or_else(PoisonError::into_inner);
        kept.iter().rev().find(serves).map(|derived| derived.pattern.clone())
    }

    fn keep(&self, derived: Derived, most: usize) {
        let mut kept = self.kept.write().unwrap_or_else(PoisonError::into_inner);
        let mut moving = (0..kept.len()).filter(|&at| kept[at].moves);
        let stalest = match moving.clone().count() {
            count if derived.moves && count >= MAX_MOVING => moving.next(),
            _ => (kept.len() >= most).then_some(0),
        };
        let _evicted = stalest.map(|at| kept.remove(at));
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
