//! Finds the materialisation points: the values that must be stored whatever that costs, so that each result on its
//! own fits one operator. The *cone* of a value is all the work between it and the nearest stored values.

use fuselage_ir::Dim;

use crate::fuse::limits::{self, Body, Outcome};
use crate::select::OutputBinding;
use crate::select::expr::{ExprId, Exprs, Kind};

/// Work on a row that is too wide for the chip is redone for every row that it is broadcast to. Up to this many
/// instructions hide behind the memory traffic.
const CHEAP_INSTRUCTIONS: u64 = 8;

/// Why a value goes to memory instead of being fused into its readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cut {
    Output,
    AnotherPass,
    AfterLastRow,
    ByLibrary,
    ByRoutine,
    RoutineOperand,
    BeforeRoutine,
    WideConcat,
    InParts,
    BeforeOverwrite,
    Taken,
    LibraryOperand,
    SideInput,
    Gathered,
    Searched,
    Viewed,
    BroadcastRow,
    Spilled,
    TooLong,
    TooManyMatrices,
    TwoPatterns,
    OffChip,
    AfterLastTile,
    TileOperand,
    BeforeTiles,
    AfterTiles,
    TooManyProducts,
    Sorted,
}

impl Cut {
    /// The reason, as `explain` gives it.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Output => "it is an output",
            Self::AnotherPass => "its rows do not stay on the chip, so its readers take another pass",
            Self::AfterLastRow => "it is complete only after the last row",
            Self::ByLibrary => "both sides of the product are wide, so a library computes it",
            Self::ByRoutine => "a routine computes it",
            Self::BeforeRoutine => "it needs whole rows, and a routine takes only cellwise work with it",
            Self::RoutineOperand => "a routine reads it",
            Self::WideConcat => "it is a wide cbind, which is written part by part",
            Self::InParts => "it is written part by part",
            Self::BeforeOverwrite => "it is read from the matrix in which it replaces a block",
            Self::Taken => "a gather or a reshape reads it",
            Self::LibraryOperand => "a library product reads it",
            Self::SideInput => "a product needs all of it for each row",
            Self::Gathered => "it is fetched for each stored entry of a sparse value",
            Self::Searched => "it is sparse, and is searched cell by cell",
            Self::Viewed => "it is read transposed or in part",
            Self::BroadcastRow => "it is one row, computed once for all the rows that use it",
            Self::Spilled => "storing it moves fewer bytes than computing it again",
            Self::TooLong => "a longer kernel would be slow to compile",
            Self::TooManyMatrices => "one kernel takes only so many matrices",
            Self::TwoPatterns => "one kernel walks the entries of one pattern",
            Self::OffChip => "the rows would not stay on the chip",
            Self::AfterLastTile => "it is complete only after the last tile",
            Self::TileOperand => "a tile operator multiplies by it",
            Self::BeforeTiles => "it needs whole rows, and its reader works in tiles",
            Self::AfterTiles => "it is computed in tiles, and its reader needs whole rows",
            Self::Sorted => "a kernel that sorts its rows does only cellwise work besides",
            Self::TooManyProducts => "one tile operator takes only so many products",
        }
    }
}

pub(crate) struct Cuts {
    /// Whether each expression is needed by an output.
    pub needed: Vec<bool>,
    /// For each expression, the number of needed expressions that read it.
    pub readers: Vec<u32>,
    /// For each expression that an operator writes, why.
    pub stored: Vec<Option<Cut>>,
}

impl Cuts {
    /// Whether readers in other operators load the expression rather than compute it.
    pub fn in_memory(&self, id: ExprId, exprs: &Exprs) -> bool {
        self.stored[id.index()].is_some() || exprs[id].kind.is_given()
    }

    pub fn store(&mut self, id: ExprId, exprs: &Exprs, why: Cut) {
        if !exprs[id].kind.is_given() {
            self.stored[id.index()].get_or_insert(why);
        }
    }
}

pub(crate) fn cut(exprs: &Exprs, bindings: &[OutputBinding]) -> Cuts {
    let mut cuts =
        Cuts { needed: Vec::new(), readers: vec![0; exprs.len()], stored: vec![None; exprs.len()] };
    let mut needed = vec![false; exprs.len()];
    for binding in bindings {
        needed[binding.value.index()] = true;
        cuts.store(binding.value, exprs, Cut::Output);
    }
    // Whether a value flows into a row that only a cluster could hold.
    let mut meets_long_row = vec![false; exprs.len()];
    // Whether a value flows into a Tile operator.
    let mut meets_tiles = vec![false; exprs.len()];
    // The same for the cellwise work that a routine takes with it.
    let mut meets_routine = vec![false; exprs.len()];
    let is_long = |id: ExprId| !limits::row_fits(exprs[id].shape.cols, exprs.precision());
    for id in exprs.ids().rev() {
        if !needed[id.index()] {
            continue;
        }
        for arg in &exprs[id].args {
            needed[arg.index()] = true;
            cuts.readers[arg.index()] += 1;
        }
        if exprs[id].kind.is_fusable() && (meets_long_row[id.index()] || is_long(id)) {
            exprs[id].fused_args().iter().for_each(|arg| meets_long_row[arg.index()] = true);
        }
        // If nothing needs the long row again, a cell kernel reduces it faster than a cluster kernel.
        if matches!(exprs[id].kind, Kind::Reduce(_))
            && is_long(exprs[id].args[0])
            && !meets_long_row[id.index()]
        {
            cuts.store(id, exprs, Cut::AnotherPass);
        }
        cut_around_tiles(id, exprs, &mut cuts, &mut meets_tiles);
        cut_before_routine(id, exprs, &mut cuts, &mut meets_routine);
        if let Some(why) = never_fused(exprs[id].kind) {
            cuts.store(id, exprs, why);
        }
        for &arg in exprs[id].loaded_args().iter().filter(|&&arg| exprs[arg].kind.is_fusable()) {
            cuts.store(arg, exprs, reads_from_memory(exprs[id].kind));
        }
    }

    for id in exprs.ids().filter(|id| needed[id.index()]) {
        if let Kind::Replace(_) = exprs[id].kind {
            super::in_place::cut_before_overwrite(id, exprs, &mut cuts);
        }
        if !exprs[id].kind.has_parts() && !exprs[id].fused_args().is_empty() {
            fit(id, exprs, &mut cuts, meets_tiles[id.index()] || meets_routine[id.index()]);
        }
    }
    Cuts { needed, ..cuts }
}

/// A Tile operator does only cellwise work, so other work before and after it passes through memory.
fn cut_around_tiles(id: ExprId, exprs: &Exprs, cuts: &mut Cuts, meets_tiles: &mut [bool]) {
    let (kind, args) = (exprs[id].kind, exprs[id].fused_args());
    if !kind.is_cellwise() && !kind.is_tile_sink() {
        if !matches!(kind, Kind::Rows(_) | Kind::Full(_)) && !kind.has_parts() {
            for &arg in args.iter().filter(|&&arg| exprs.is_tiled(arg)) {
                cuts.store(arg, exprs, Cut::AfterTiles);
            }
        }
        return;
    }
    meets_tiles[id.index()] |= exprs.is_tiled(id) || kind.is_tile_sink();
    if meets_tiles[id.index()] {
        for &arg in args {
            meets_tiles[arg.index()] = exprs[arg].kind.is_cellwise();
            if exprs[arg].kind.is_fusable() && !exprs[arg].kind.is_cellwise() {
                cuts.store(arg, exprs, Cut::BeforeTiles);
            }
        }
    }
}

fn cut_before_routine(id: ExprId, exprs: &Exprs, cuts: &mut Cuts, meets_routine: &mut [bool]) {
    let is_fused = meets_routine[id.index()] && cuts.stored[id.index()].is_none();
    if is_fused || matches!(exprs[id].kind, Kind::Routine(_)) {
        for &arg in exprs[id].fused_args() {
            meets_routine[arg.index()] = true;
            if exprs[arg].kind.is_fusable() && !exprs[arg].kind.is_cellwise() {
                cuts.store(arg, exprs, Cut::BeforeRoutine);
            }
        }
    }
}

/// Why a reader cannot compute the value itself, row by row, if it cannot and the value is not in memory already.
pub(crate) fn never_fused(kind: Kind) -> Option<Cut> {
    use Kind::*;
    match kind {
        Rows(_) | SweptExpSums | SortedTop(_) => Some(Cut::AnotherPass),
        Columns(_) | TileColumns(_) | Full(_) | OuterAccumulate | SpmmAtomic => Some(Cut::AfterLastRow),
        TileSums { .. } | ExpSums | Top(_) => Some(Cut::AfterLastTile),
        Gemm => Some(Cut::ByLibrary),
        Routine(_) | SparseProduct => Some(Cut::ByRoutine),
        WideConcat => Some(Cut::WideConcat),
        Stack | Replace(_) => Some(Cut::InParts),
        Take(_) | Random { .. } => None,
        Literal(_) | ScalarArg(_) | DimSize(_) | RowIndex | ColumnIndex | Map(_) | Broadcast | Lookup(_) => {
            None
        }
        Reduce(_)
        | RowMatMul
        | TileMatMul { .. }
        | TileReduce(_)
        | Slice(_)
        | Concat
        | Input(_)
        | View(_) => None,
        Gather | Sddmm | SparseDot | Moved | Position | EntryReduce { .. } | Spmm(_) => None,
    }
}

fn reads_from_memory(reader: Kind) -> Cut {
    match reader {
        Kind::Gemm => Cut::LibraryOperand,
        Kind::Routine(_) | Kind::SparseProduct => Cut::RoutineOperand,
        Kind::RowMatMul => Cut::SideInput,
        Kind::TileMatMul { .. } | Kind::TileSums { .. } => Cut::TileOperand,
        Kind::Gather | Kind::Sddmm | Kind::SparseDot | Kind::Moved | Kind::Spmm(_) => Cut::Gathered,
        Kind::Lookup(_) => Cut::Searched,
        Kind::Take(_) => Cut::Taken,
        _ => Cut::Viewed,
    }
}

/// All that a reader would compute and load in order to fuse `id`, were `also_stored` in memory too.
pub(super) fn cone(id: ExprId, exprs: &Exprs, cuts: &Cuts, also_stored: &[ExprId]) -> Body {
    let mut body = Body::default();
    match Outcome::of(id, exprs) {
        Outcome::Store(_) => _ = body.computed.insert(id),
        gather => body.outcomes.push(gather),
    }
    let mut pending = exprs[id].fused_args().to_vec();
    while let Some(arg) = pending.pop() {
        if cuts.in_memory(arg, exprs) || also_stored.contains(&arg) {
            body.loaded.insert(arg);
        } else if body.computed.insert(arg) {
            pending.extend(exprs[arg].fused_args());
        }
    }
    body
}

/// Stores as few and as small values as make the cone of `id` fit one operator.
fn fit(id: ExprId, exprs: &Exprs, cuts: &mut Cuts, in_tiles: bool) {
    let args = exprs[id].fused_args();
    let broadcasts =
        |arg: ExprId| exprs[arg].shape.rows != exprs[id].shape.rows && exprs[id].kind.is_fusable();
    for &arg in args.iter().filter(|&&arg| broadcasts(arg)) {
        if cuts.in_memory(arg, exprs) {
            continue;
        }
        let (cone, width) = (cone(arg, exprs, cuts, &[]), exprs[arg].shape.cols);
        let hoisted = width == Dim::ONE || !in_tiles && limits::row_fits(width, exprs.precision());
        if !cone.is_cellwise(exprs) || !hoisted && cone.instructions(exprs) > CHEAP_INSTRUCTIONS {
            cuts.store(arg, exprs, Cut::BroadcastRow);
        }
    }

    loop {
        let body = cone(id, exprs, cuts, &[]);
        let Some(why) = body.excess(exprs) else { return };
        if why == Cut::OffChip && stream(id, &body, exprs, cuts) {
            return;
        }
        let size = |arg: ExprId| cone(arg, exprs, cuts, &[]).computed.len();
        let mut open: Vec<(ExprId, usize)> = (args.iter().copied())
            .filter(|&arg| !cuts.in_memory(arg, exprs))
            .filter(|&arg| !exprs[arg].fused_args().is_empty() || exprs[arg].kind.is_tile_source())
            .map(|arg| (arg, size(arg)))
            .collect();
        open.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
        let price = |&(arg, size): &(ExprId, usize)| exprs.bytes(arg) / size as f64;
        let enough = (open.iter().copied())
            .filter(|&(arg, _)| cone(id, exprs, cuts, &[arg]).excess(exprs).is_none())
            .min_by(|a, b| price(a).total_cmp(&price(b)));
        match enough.or(open.first().copied()) {
            Some((arg, _)) => cuts.store(arg, exprs, why),
            None => return,
        }
    }
}

/// Stores the row aggregates in `body`, the cone of `id`, if the rest is then cellwise and needs no whole rows.
/// A column of aggregates and a second read cost less than a stored matrix.
fn stream(id: ExprId, body: &Body, exprs: &Exprs, cuts: &mut Cuts) -> bool {
    let is_aggregate = |id: &ExprId| matches!(exprs[*id].kind, Kind::Reduce(_));
    let aggregates: Vec<ExprId> = body.computed.iter().copied().filter(is_aggregate).collect();
    let mut rest = cone(id, exprs, cuts, &aggregates);
    if is_aggregate(&id) {
        rest.computed.remove(&id);
        rest.outcomes.push(Outcome::Reduction(id));
    }
    let streams = rest.is_cellwise(exprs);
    if streams {
        let read = rest.loaded.iter().chain([&id]).filter(|id| aggregates.contains(id));
        read.for_each(|&aggregate| cuts.store(aggregate, exprs, Cut::AnotherPass));
    }
    streams
}
