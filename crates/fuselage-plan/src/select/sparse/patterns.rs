//! The sparsity patterns of a plan, and the index maps by which an expression's cells are looked up in one.

use std::collections::HashMap;

use fuselage_ir::{Dim, InputId, Shape};

use crate::plan::memory::{Orientation, Subview};
use crate::{BufferId, Format, Listing, Origin, PIECE, Pattern, PatternId, SparseView, Sparsity};

/// A dense matrix that is made sparse is taken to have one entry in so many cells.
const NONZERO_SHARE: u64 = 8;

/// How the cells of an expression are found in a pattern; see [`SparseView`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Probe {
    pub transposed: bool,
    pub origin: (i64, i64),
    scale: (u64, u64),
}

impl Probe {
    /// For an expression of this shape whose first cell is at this row and column of the pattern.
    pub fn at(shape: Shape, origin: (i64, i64)) -> Self {
        Self { transposed: false, origin, scale: (1, 1) }.through(Subview::WHOLE, shape)
    }

    /// For what a plain or transposing subview shows of the expression.
    pub fn through(self, subview: Subview, shape: Shape) -> Self {
        let (down, across) =
            if self.transposed { (subview.origin.1, subview.origin.0) } else { subview.origin };
        let transposed = self.transposed != (subview.orientation == Orientation::Transposed);
        let stored = if transposed { shape.transposed() } else { shape };
        Self {
            transposed,
            origin: (self.origin.0 + down as i64, self.origin.1 + across as i64),
            scale: ((stored.rows != Dim::ONE).into(), (stored.cols != Dim::ONE).into()),
        }
    }

    pub fn view(self, pattern: PatternId, values: BufferId) -> SparseView {
        SparseView { pattern, values, transposed: self.transposed, scale: self.scale, origin: self.origin }
    }
}

/// The patterns of one plan. Those that are derived in the same way are shared.
#[derive(Default)]
pub(crate) struct Patterns {
    list: Vec<Pattern>,
    known: HashMap<(Origin, Shape), PatternId>,
}

impl std::ops::Index<PatternId> for Patterns {
    type Output = Pattern;

    fn index(&self, id: PatternId) -> &Pattern {
        &self.list[id.0]
    }
}

impl Patterns {
    fn intern(&mut self, pattern: Pattern) -> PatternId {
        *self.known.entry((pattern.origin.clone(), pattern.shape)).or_insert_with(|| {
            self.list.push(pattern);
            PatternId(self.list.len() - 1)
        })
    }

    pub fn input(&mut self, input: InputId, shape: Shape, sparsity: Sparsity) -> PatternId {
        let Sparsity { wide, format, per_row, per_column, has_long_rows: may_have_long_rows } = sparsity;
        self.intern(Pattern {
            origin: Origin::Input(input),
            shape,
            wide,
            format,
            per_row,
            per_column,
            may_have_long_rows,
        })
    }

    /// A pattern that is made from others, and is about as dense as they are together.
    pub fn derive(&mut self, origin: Origin, shape: Shape) -> PatternId {
        let sources: Vec<&Pattern> =
            origin.sources().into_iter().map(|source| &self.list[source.0]).collect();
        let total = |count: fn(&Pattern) -> u64| {
            sources.iter().map(|source| count(source)).fold(0, u64::saturating_add).max(1)
        };
        let (per_row, per_column) = (total(|source| source.per_row), total(|source| source.per_column));
        let (per_row, per_column, format) = match origin {
            Origin::Transposed(_) => (per_column, per_row, sources[0].format.transposed()),
            Origin::Product(..) => {
                let most = |count: fn(&Pattern) -> u64, dim: Dim| {
                    count(sources[0]).saturating_mul(count(sources[1])).min(dim.fixed().unwrap_or(1 << 40))
                };
                (
                    most(|source| source.per_row, shape.cols),
                    most(|source| source.per_column, shape.rows),
                    Format::Csr,
                )
            }
            Origin::Full | Origin::Nonzeros(_) => {
                let share = if origin == Origin::Full { 1 } else { NONZERO_SHARE };
                let stored = |dim: Dim| dim.fixed().unwrap_or(PIECE).div_ceil(share);
                (stored(shape.cols), stored(shape.rows), Format::Csr)
            }
            Origin::Rbind(_) => {
                (sources.iter().map(|part| part.per_row).max().unwrap_or(1), per_column, Format::Csr)
            }
            Origin::Runs(_) => (1, 1, Format::Csr),
            _ => (per_row, per_column, Format::Csr),
        };
        let narrow = shape.cols.fixed().is_some_and(|cols| cols <= PIECE);
        let may_be_long = match origin {
            Origin::Diagonal | Origin::Empty => false,
            _ if origin.keeps_rows() => sources.iter().any(|source| source.may_have_long_rows),
            _ => true,
        };
        let is_vast = |dim: Dim| dim.fixed().is_some_and(|count| count > u32::MAX.into());
        self.intern(Pattern {
            wide: sources.iter().any(|source| source.wide) || is_vast(shape.rows) || is_vast(shape.cols),
            may_have_long_rows: !narrow && may_be_long,
            origin,
            shape,
            format,
            per_row,
            per_column,
        })
    }

    /// The pattern of a table that has about so many entries in a row, and in a column.
    pub fn table(
        &mut self,
        listings: [Listing; 2],
        shape: Shape,
        [per_row, per_column]: [u64; 2],
    ) -> PatternId {
        let id = self.derive(Origin::Table(listings), shape);
        let within = |count: u64, dim: Dim| count.clamp(1, dim.fixed().unwrap_or(u64::MAX).max(1));
        (self.list[id.0].per_row, self.list[id.0].per_column) =
            (within(per_row, shape.cols), within(per_column, shape.rows));
        id
    }

    pub fn transposed(&mut self, id: PatternId) -> PatternId {
        match self[id].origin {
            Origin::Transposed(source) => source,
            Origin::Diagonal => id,
            _ => self.derive(Origin::Transposed(id), self[id].shape.transposed()),
        }
    }

    /// What a transposing subview, or one that takes columns, shows of a pattern.
    pub fn through(&mut self, id: PatternId, subview: Subview, shape: Shape) -> PatternId {
        match subview.orientation {
            Orientation::Transposed => self.transposed(id),
            _ if self[id].shape == shape => id,
            _ => self.derive(Origin::Columns(id, subview.origin.1), shape),
        }
    }

    pub fn broadcast(&mut self, id: PatternId, shape: Shape) -> PatternId {
        if self[id].shape == shape { id } else { self.derive(Origin::Broadcast(id), shape) }
    }

    pub fn union(&mut self, one: PatternId, other: PatternId) -> PatternId {
        let (early, late) = (one.min(other), one.max(other));
        match self[late].origin {
            _ if early == late => late,
            Origin::Union(a, b) if a == early || b == early => late,
            _ => self.derive(Origin::Union(early, late), self[late].shape),
        }
    }

    /// Whether a pattern is `source`, or is made from it in any number of steps.
    pub fn follows_from(&self, id: PatternId, source: PatternId) -> bool {
        let mut follows = vec![false; id.0 + 1];
        for at in source.0..=id.0 {
            follows[at] =
                at == source.0 || self.list[at].origin.sources().iter().any(|other| follows[other.0]);
        }
        follows[id.0]
    }

    /// The `used` patterns and their sources, and the new number of each. None has a second format yet.
    pub fn keep(
        &self,
        used: impl Iterator<Item = PatternId>,
    ) -> (Vec<Pattern>, HashMap<PatternId, PatternId>) {
        let mut wanted = vec![false; self.list.len()];
        used.for_each(|id| wanted[id.0] = true);
        for index in (0..self.list.len()).rev() {
            if wanted[index] {
                self.list[index].origin.sources().into_iter().for_each(|source| wanted[source.0] = true);
            }
        }
        let (mut kept, mut numbers) = (Vec::new(), HashMap::new());
        for (index, pattern) in self.list.iter().enumerate().filter(|&(index, _)| wanted[index]) {
            let mut pattern = Pattern { format: Format::Csr, ..pattern.clone() };
            pattern.origin.sources_mut().into_iter().for_each(|source| *source = numbers[source]);
            numbers.insert(PatternId(index), PatternId(kept.len()));
            kept.push(pattern);
        }
        (kept, numbers)
    }
}
