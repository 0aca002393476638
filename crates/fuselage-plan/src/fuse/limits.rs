//! What one operator can hold: its rows must stay on the chip, and its kernel must compile quickly.

use std::collections::BTreeSet;

use fuselage_ir::{Dim, Precision};

use crate::cost::{code_size, instructions};
use crate::fuse::cut::Cut;
use crate::select::dense::is_narrow;
use crate::select::expr::{ExprId, Exprs, Kind};
use crate::target::REGISTER_BYTES;
use crate::{Arch, MAX_GATHERED_WIDTH, MAX_PLAIN_SIDE, PatternId, ROW_BYTES, Residence, SumsForm};

/// The widest vector that one thread holds whole: the result of `RowMatMul` and `Concat`, the operand of `Slice`,
/// and one side of `OuterAccumulate`.
pub const NARROW: u64 = 16;
/// The same for the products of a CPU, which keeps a block of rows in its cache.
const CPU_NARROW: u64 = 32;

/// All rows, side inputs and accumulators of an operator: three quarters of a multiprocessor's registers, and
/// 1 KiB for the numbers beside three rows of the greatest width.
const RESIDENT_BYTES: u64 = REGISTER_BYTES / 4 * 3 + (1 << 10);
/// The accumulators of an operator's column aggregates and outer products.
const ACCUMULATOR_BYTES: u64 = 64 << 10;
/// The side inputs of several columns, which may have to lie in shared memory.
const SIDE_BYTES: u64 = 32 << 10;

/// A side input, or the accumulators of an outer product, in one warp's registers.
const WARP_SIDE_BYTES: u64 = 8 << 10;
/// A row in the four lanes that tensor cores give it.
const TENSOR_ROW_BYTES: u64 = 1 << 10;

/// All that an operator holds if it walks stored entries, where a row belongs to one warp at most.
const WARP_BYTES: u64 = 16 << 10;

/// Compile time grows faster than a body's length, so long bodies are cut.
const MAX_STEPS: usize = 256;
/// NVRTC compiles this much in about two seconds at most.
const MAX_CODE_SIZE: u64 = 1500;
/// Well inside a kernel's parameter space, and few enough to be in flight together.
const MAX_LOADS: usize = 32;
const MAX_SINKS: usize = 16;

/// The products that make a Tile operator's tiles. Their operands lie in shared memory and registers.
const MAX_TILE_SOURCES: usize = 2;
/// The column aggregates of a Tile operator. Each keeps a state for each of a lane's columns.
const MAX_TILE_COLUMNS: usize = 2;
/// A tile of whole rows cannot be made smaller for a long body, which is unrolled for each of a lane's cells.
const MAX_WHOLE_ROW_INSTRUCTIONS: u64 = 160;

pub(crate) fn row_fits(width: Dim, precision: Precision) -> bool {
    width.fixed().is_some_and(|width| width <= ROW_BYTES / precision.storage().bytes())
}

/// Whether a row can stay on the chip until its aggregate is known, in a cluster if need be.
pub(crate) fn reduction_fits(width: Dim, exprs: &Exprs) -> bool {
    exprs.signature.target.residence(bytes(Dim::ONE, width, exprs.precision())) != Residence::Memory
}

/// Whether rows of `inner` cells can be multiplied by a side input of `cols` columns.
pub(crate) fn projection_fits(inner: Dim, cols: Dim, exprs: &Exprs) -> bool {
    let (precision, limit) = (exprs.precision(), if cols == Dim::ONE { ROW_BYTES } else { SIDE_BYTES });
    let on_tensor_cores = exprs.signature.target.arch.is_some_and(Arch::has_tensor_cores)
        && precision == Precision::F64
        && is_narrow(cols)
        && bytes(Dim::ONE, inner, precision) <= TENSOR_ROW_BYTES;
    on_tensor_cores
        || beats_library(inner, cols, exprs, WARP_SIDE_BYTES / 2) && bytes(inner, cols, precision) <= limit
}

/// Whether the outer products of rows of these widths can be summed on the chip.
pub(crate) fn cross_fits(left: Dim, right: Dim, exprs: &Exprs) -> bool {
    let fits = |wide, narrow| beats_library(wide, narrow, exprs, WARP_SIDE_BYTES / 4);
    (fits(left, right) || fits(right, left)) && bytes(left, right, exprs.precision()) <= ACCUMULATOR_BYTES
}

/// Whether fused work with a `wide` x `narrow` matrix is faster than a library's product and the pass that it costs.
/// On a GPU, all lanes of a row exchange or repeat the work on its narrow side, which is cheap only within a warp.
/// Libraries have tensor cores for f64, and beyond 8 columns of it they win from `max_long_bytes` on.
fn beats_library(wide: Dim, narrow: Dim, exprs: &Exprs, max_long_bytes: u64) -> bool {
    let precision = exprs.precision();
    if exprs.signature.target.arch.is_none() {
        return narrow.fixed().is_some_and(|cols| cols <= CPU_NARROW);
    }
    let max_bytes = match bytes(Dim::ONE, narrow, precision) {
        ..=16 => u64::MAX,
        17..=64 => WARP_SIDE_BYTES,
        _ => max_long_bytes,
    };
    is_narrow(narrow) && bytes(wide, narrow, precision) <= max_bytes
}

/// The size of a matrix; far over every limit, yet safe to add, if it is huge or not fixed.
fn bytes(rows: Dim, cols: Dim, precision: Precision) -> u64 {
    let count = |dim: Dim| dim.fixed().unwrap_or(u64::MAX).min(1 << 20);
    count(rows) * count(cols) * precision.storage().bytes()
}

/// The result of an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The rows of this expression, stored.
    Store(ExprId),
    /// This aggregate or sum of outer products.
    Reduction(ExprId),
}

impl Outcome {
    pub fn of(id: ExprId, exprs: &Exprs) -> Self {
        if exprs[id].kind.is_fusable() { Self::Store(id) } else { Self::Reduction(id) }
    }

    /// The expressions that the operator must have at hand.
    pub fn operands<'a>(&'a self, exprs: &'a Exprs) -> &'a [ExprId] {
        match self {
            Self::Store(id) => std::slice::from_ref(id),
            Self::Reduction(id) if !exprs[*id].fused_args().is_empty() => exprs[*id].fused_args(),
            Self::Reduction(id) => &exprs[*id].args,
        }
    }

    /// The expressions that it reads from memory besides.
    pub fn sides<'a>(self, exprs: &'a Exprs) -> &'a [ExprId] {
        match self {
            Self::Reduction(id) if !exprs[id].fused_args().is_empty() => exprs[id].loaded_args(),
            _ => &[],
        }
    }
}

/// The content of an operator, or of a part that is to be fused into one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Body {
    pub computed: BTreeSet<ExprId>,
    pub loaded: BTreeSet<ExprId>,
    pub outcomes: Vec<Outcome>,
}

impl Body {
    pub fn absorb(&mut self, other: &Body) {
        self.computed.extend(&other.computed);
        self.loaded.extend(&other.loaded);
        self.outcomes.extend(&other.outcomes);
    }

    /// The expressions in memory that it reads other than one row at a time.
    pub fn sides<'a>(&'a self, exprs: &'a Exprs) -> impl Iterator<Item = ExprId> + 'a {
        let of_steps = self.computed.iter().flat_map(|&id| exprs[id].loaded_args());
        of_steps.chain(self.outcomes.iter().flat_map(|outcome| outcome.sides(exprs))).copied()
    }

    /// All expressions in memory that it reads.
    pub fn reads<'a>(&'a self, exprs: &'a Exprs) -> impl Iterator<Item = ExprId> + 'a {
        self.loaded.iter().copied().chain(self.sides(exprs))
    }

    /// The rough number of instructions for one cell of each step.
    pub fn instructions(&self, exprs: &Exprs) -> u64 {
        self.computed.iter().map(|&id| instructions(id, exprs)).sum()
    }

    fn code_size(&self, exprs: &Exprs) -> u64 {
        let reductions = self.outcomes.iter().filter_map(|outcome| match outcome {
            Outcome::Reduction(id) => Some(id),
            Outcome::Store(_) => None,
        });
        self.computed.iter().chain(reductions).map(|&id| code_size(id, exprs)).sum()
    }

    /// The patterns whose entries it walks, with repeats.
    pub fn patterns(&self, exprs: &Exprs) -> impl Iterator<Item = PatternId> {
        self.computed.iter().chain(&self.loaded).filter_map(|&id| exprs[id].entries)
    }

    /// Whether it needs the Tile template.
    pub fn has_tiles(&self, exprs: &Exprs) -> bool {
        self.computed.iter().any(|&id| exprs.needs_tiles(id))
            || self.reductions(exprs).any(Kind::is_tile_sink)
    }

    fn reductions(&self, exprs: &Exprs) -> impl Iterator<Item = Kind> {
        (self.outcomes.iter()).filter_map(|outcome| {
            if let Outcome::Reduction(id) = *outcome { Some(exprs[id].kind) } else { None }
        })
    }

    fn fits_tiles(&self, exprs: &Exprs) -> bool {
        let kinds = || self.computed.iter().map(|&id| exprs[id].kind).chain(self.reductions(exprs));
        let count = |wanted: fn(Kind) -> bool| kinds().filter(|&kind| wanted(kind)).count();
        let is_staged = |outcome: &&Outcome| match (**outcome, outcome.sides(exprs)) {
            (Outcome::Reduction(id), _) if exprs[id].kind == Kind::TileSums(SumsForm::Cross) => true,
            (_, sides) => sides.iter().any(|&side| exprs[side].shape.cols.fixed() > Some(MAX_PLAIN_SIDE)),
        };
        let fits_sources = match count(|kind| {
            matches!(kind, Kind::TileReduce(_) | Kind::TileColumns(_) | Kind::TileSums(SumsForm::Cross))
        }) {
            0 => count(Kind::is_tile_source) <= MAX_TILE_SOURCES,
            _ => count(Kind::is_tile_source) <= 1 && self.instructions(exprs) <= MAX_WHOLE_ROW_INSTRUCTIONS,
        };
        fits_sources
            && self.is_cellwise(exprs)
            && count(|kind| matches!(kind, Kind::Columns(_))) == 0
            && count(|kind| matches!(kind, Kind::TileColumns(_))) <= MAX_TILE_COLUMNS
            && self.outcomes.iter().filter(is_staged).count() <= 1
    }

    /// Whether a `SortedTop`, if it has one, is cellwise work whose only other result comes from the same sort.
    fn sorts_alone(&self, exprs: &Exprs) -> bool {
        let sort = |outcome: &Outcome| match *outcome {
            Outcome::Reduction(id) if let Kind::SortedTop(top) = exprs[id].kind => {
                Some((top.largest, exprs[id].args[0], exprs[id].shape))
            }
            _ => None,
        };
        self.outcomes.iter().find_map(sort).is_none_or(|first| {
            self.outcomes.iter().all(|outcome| sort(outcome) == Some(first))
                && self.is_cellwise(exprs)
                && !self.has_tiles(exprs)
        })
    }

    /// Whether it reads dense rows that one block cannot hold.
    pub fn has_long_rows(&self, exprs: &Exprs) -> bool {
        let operands = self.outcomes.iter().flat_map(|outcome| outcome.operands(exprs));
        (self.computed.iter().flat_map(|&id| exprs[id].fused_args()).chain(operands))
            .any(|&id| exprs[id].entries.is_none() && !row_fits(exprs[id].shape.cols, exprs.precision()))
    }

    /// Whether it is cellwise work over one width, which need not fit the chip.
    pub fn is_cellwise(&self, exprs: &Exprs) -> bool {
        let operands = self.outcomes.iter().flat_map(|outcome| outcome.operands(exprs));
        let members =
            self.computed.iter().chain(&self.loaded).filter(|&&id| exprs[id].shape.cols != Dim::ONE);
        let mut widths = operands.chain(members).map(|&id| exprs[id].shape.cols);
        let first = widths.next();
        let reductions = |wanted: fn(Kind) -> bool| {
            self.outcomes
                .iter()
                .any(|outcome| matches!(*outcome, Outcome::Reduction(id) if wanted(exprs[id].kind)))
        };
        widths.all(|width| Some(width) == first)
            && self.patterns(exprs).next().is_none()
            && self.computed.iter().all(|&id| exprs[id].kind.is_cellwise())
            && !reductions(|kind| kind == Kind::OuterAccumulate)
            && !(reductions(|kind| matches!(kind, Kind::Rows(_) | Kind::Reduce(_) | Kind::SweptExpSums))
                && reductions(|kind| matches!(kind, Kind::Columns(_))))
    }

    /// The body as a Cell operator, if it can be one. A row aggregate that is only stored becomes a sink, since Cell
    /// has no use for whole rows.
    pub fn as_cell(&self, exprs: &Exprs) -> Option<Self> {
        let mut body = self.clone();
        let read: BTreeSet<ExprId> =
            body.computed.iter().flat_map(|&id| exprs[id].fused_args()).copied().collect();
        for outcome in &mut body.outcomes {
            if let Outcome::Store(id) = *outcome
                && matches!(exprs[id].kind, Kind::Reduce(_))
                && !read.contains(&id)
                && body.computed.remove(&id)
            {
                *outcome = Outcome::Reduction(id);
            }
        }
        let at_hand = |id: &ExprId| body.computed.contains(id) || body.loaded.contains(id);
        let complete = body.outcomes.iter().flat_map(|outcome| outcome.operands(exprs)).all(at_hand);
        (complete && body.is_cellwise(exprs)).then_some(body)
    }

    /// Why this cannot be one operator, if it cannot.
    pub fn excess(&self, exprs: &Exprs) -> Option<Cut> {
        let parameters = (self.computed.iter())
            .filter(|&&id| {
                matches!(exprs[id].kind, Kind::ScalarArg(_) | Kind::DimSize(_))
                    || !exprs[id].loaded_args().is_empty()
            })
            .count();
        // A position takes a few parameters of its own, and so does a draw.
        let is_source = |id: &&ExprId| matches!(exprs[**id].kind, Kind::Take(_) | Kind::Random { .. });
        let parameters = parameters + 2 * self.computed.iter().filter(is_source).count();
        if self.computed.len() > MAX_STEPS || self.code_size(exprs) > MAX_CODE_SIZE {
            Some(Cut::TooLong)
        } else if self.loaded.len() + parameters > MAX_LOADS || self.outcomes.len() > MAX_SINKS {
            Some(Cut::TooManyMatrices)
        } else if self.patterns(exprs).min() != self.patterns(exprs).max() {
            Some(Cut::TwoPatterns)
        } else if !self.sorts_alone(exprs) {
            Some(Cut::Sorted)
        } else if self.has_tiles(exprs) && !self.fits_tiles(exprs) {
            Some(Cut::TooManyProducts)
        } else if !self.is_cellwise(exprs) && !self.stays_on_chip(exprs) && self.as_cell(exprs).is_none() {
            Some(Cut::OffChip)
        } else {
            None
        }
    }

    fn stays_on_chip(&self, exprs: &Exprs) -> bool {
        let precision = exprs.precision();
        let row = |id: &ExprId| match exprs[*id].entries {
            None => bytes(Dim::ONE, exprs[*id].shape.cols, precision),
            Some(_) => 0,
        };
        let whole = |id: ExprId| bytes(exprs[id].shape.rows, exprs[id].shape.cols, precision);
        let sides = || {
            (self.computed.iter())
                .filter(|&&id| exprs[id].kind == Kind::RowMatMul)
                .map(|&id| exprs[id].args[1])
        };
        let accumulators: u64 = (self.outcomes.iter())
            .map(|outcome| match *outcome {
                Outcome::Reduction(id) => match exprs[id].kind {
                    Kind::Columns(agg) => agg.state_numbers(precision) * whole(id),
                    Kind::OuterAccumulate => whole(id),
                    _ => 0,
                },
                Outcome::Store(_) => 0,
            })
            .sum();
        let temporary = self.computed.iter().map(row).max().unwrap_or(0);
        let widest = self.loaded.iter().map(row).fold(temporary, u64::max);
        let taken = self.computed.iter().filter(|&&id| matches!(exprs[id].kind, Kind::Take(_)));
        let loads: u64 = self.loaded.iter().chain(taken).map(row).sum();
        if self.patterns(exprs).next().is_some() {
            let fetched = self.computed.iter().map(|id| match exprs[*id].kind {
                Kind::Sddmm => row(&exprs[*id].args[0]),
                Kind::Spmm(_) => row(id),
                _ => 0,
            });
            // The table of a scatter takes all of the shared memory.
            let scatters = |outcome: &Outcome| matches!(*outcome, Outcome::Reduction(id) if exprs[id].kind == Kind::SpmmAtomic);
            let reductions =
                self.outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Reduction(_))).count();
            let sharers = reductions + sides().filter(|&side| exprs[side].shape.cols != Dim::ONE).count();
            return widest <= MAX_GATHERED_WIDTH * precision.storage().bytes()
                && widest + loads + accumulators + sides().map(whole).chain(fetched).sum::<u64>()
                    <= WARP_BYTES
                && (sharers == 1 || !self.outcomes.iter().any(scatters));
        }
        if widest > ROW_BYTES {
            let is_plain =
                |id: &ExprId| exprs[*id].kind.is_cellwise() || matches!(exprs[*id].kind, Kind::Reduce(_));
            return accumulators == 0
                && self.computed.iter().all(is_plain)
                && exprs.signature.target.residence(loads.max(temporary)) == Residence::Cluster;
        }
        accumulators <= ACCUMULATOR_BYTES
            && sides().filter(|&side| exprs[side].shape.cols != Dim::ONE).map(whole).sum::<u64>()
                <= SIDE_BYTES
            && temporary + loads + accumulators + sides().map(whole).sum::<u64>() <= RESIDENT_BYTES
    }
}
