//! Groups the results that must reach memory into operators, by the bytes that each choice moves.
//!
//! Results are placed one at a time, operands first. Each either joins an operator that already computes or loads
//! some of what it needs, or opens a new one. A value that another operator computed is loaded or computed again,
//! whichever moves less.

use std::collections::{BTreeMap, BTreeSet};

use fuselage_ir::{Dim, Shape};

use crate::cost::{self, Cost, Rates};
use crate::fuse::cut::{Cut, Cuts};
use crate::fuse::limits::{Body, Outcome};
use crate::plan::memory::Subview;
use crate::select::OutputBinding;
use crate::select::expr::{ExprId, Exprs, Kind};

/// Fusion goes by a GPU's rates on every target, so that a script has one plan to learn and to test.
const RATES: Rates = Rates::GPU;
/// How many of the latest related operators a result tries to join. This keeps planning linear.
const CANDIDATES: usize = 6;

/// Where an outcome is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    /// To the memory from which readers load this expression.
    Value(ExprId),
    /// To the block at this place, and of this shape, of a value that is written part by part.
    Part(ExprId, Subview, Shape),
    /// To an output whose value also lies elsewhere.
    Copy(usize),
}

/// An operator to which results are still being added.
#[derive(Debug)]
pub(crate) struct Group {
    pub rows: Dim,
    pub body: Body,
    /// One for each outcome of the body.
    pub targets: Vec<Destination>,
    /// Greater than that of every group whose results this one loads.
    level: usize,
    has_readers: bool,
    /// Whether it writes one of the two parts of a replacement. It then takes no other work, since it may be dropped,
    /// or may overwrite what that work reads.
    pub is_closed: bool,
}

impl Group {
    /// The only result, if this is the operator of a library or a routine.
    pub fn sole_result(&self, exprs: &Exprs) -> Option<ExprId> {
        match self.body.outcomes[..] {
            [Outcome::Reduction(id)] if exprs[id].kind.stands_alone() => Some(id),
            _ => None,
        }
    }
}

/// What placing one outcome in one group would add.
struct Addition {
    body: Body,
    /// Values that other groups compute and would now have to store.
    spilled: Vec<ExprId>,
    /// The groups that must run first.
    sources: BTreeSet<usize>,
    cost: f64,
}

struct Grouping<'a> {
    exprs: &'a Exprs<'a>,
    cuts: &'a mut Cuts,
    groups: Vec<Group>,
    /// For each expression, the latest groups that compute or load it.
    users: Vec<Vec<usize>>,
    /// For each fusable expression, the first group that computes it for each of its rows.
    home: Vec<Option<usize>>,
    /// For each expression, the groups that write it.
    writers: Vec<Vec<usize>>,
}

/// The operators, in an order in which they can run. `copies` are the positions of the bindings whose value
/// is not written straight to their output.
pub(crate) fn group(
    exprs: &Exprs,
    cuts: &mut Cuts,
    bindings: &[OutputBinding],
    copies: &[usize],
) -> Vec<Group> {
    // Outputs that nothing reads go last, when they have the most operators to choose from.
    let (read, unread): (Vec<ExprId>, Vec<ExprId>) = exprs
        .ids()
        .filter(|id| cuts.stored[id.index()].is_some())
        .partition(|id| cuts.readers[id.index()] > 0);
    let lists = || vec![Vec::new(); exprs.len()];
    let mut grouping = Grouping {
        exprs,
        cuts,
        groups: Vec::new(),
        users: lists(),
        home: vec![None; exprs.len()],
        writers: lists(),
    };
    for id in read.into_iter().chain(unread) {
        if exprs[id].kind.has_parts() {
            for (part, place) in exprs.parts(id) {
                grouping.place(Outcome::Store(part), Destination::Part(id, place, exprs[part].shape));
            }
        } else {
            grouping.place(Outcome::of(id, exprs), Destination::Value(id));
        }
    }
    for &copy in copies {
        grouping.place(Outcome::Store(bindings[copy].value), Destination::Copy(copy));
    }
    let mut groups = grouping.groups;
    groups.sort_by_key(|group| group.level);
    groups
}

impl Grouping<'_> {
    fn place(&mut self, outcome: Outcome, target: Destination) {
        let exprs = self.exprs;
        let rows = exprs[outcome.operands(exprs)[0]].shape.rows;
        let is_alone = matches!(outcome, Outcome::Reduction(id) if exprs[id].kind.stands_alone());
        let replacement = match target {
            Destination::Part(id, ..) if matches!(exprs[id].kind, Kind::Replace(_)) => Some(id),
            _ => None,
        };
        let is_closed = replacement.is_some();
        let mut best = (None, self.addition(outcome, &Body::default()));
        best.1.sources.extend(replacement.map(|id| self.before_block(id)).unwrap_or_default());
        best.1.cost += RATES.launch_bytes as f64;
        for candidate in if is_alone || is_closed { Vec::new() } else { self.candidates(outcome, rows) } {
            let addition = self.addition(outcome, &self.groups[candidate].body);
            if addition.cost < best.1.cost && self.accepts(candidate, &addition) {
                best = (Some(candidate), addition);
            }
        }

        let (chosen, addition) = best;
        let chosen = chosen.unwrap_or_else(|| {
            self.groups.push(Group {
                rows,
                body: Body::default(),
                targets: Vec::new(),
                level: 0,
                has_readers: false,
                is_closed,
            });
            self.groups.len() - 1
        });
        for id in addition.spilled {
            let home = self.home[id.index()].expect("only values with a home are spilled");
            self.cuts.store(id, exprs, Cut::Spilled);
            self.groups[home].body.outcomes.push(Outcome::Store(id));
            self.groups[home].targets.push(Destination::Value(id));
            self.writers[id.index()].push(home);
        }
        for source in addition.sources {
            self.groups[source].has_readers = true;
            self.groups[chosen].level = self.groups[chosen].level.max(self.groups[source].level + 1);
        }
        for id in addition.body.computed.iter().chain(&addition.body.loaded) {
            self.users[id.index()].push(chosen);
        }
        for id in addition.body.computed.iter().filter(|&&id| exprs[id].shape.rows == rows && !is_alone) {
            self.home[id.index()].get_or_insert(chosen);
        }
        if let Destination::Value(id) | Destination::Part(id, ..) = target {
            self.writers[id.index()].push(chosen);
        }
        self.groups[chosen].body.absorb(&addition.body);
        self.groups[chosen].targets.push(target);
    }

    /// The groups that must run before the block of a replacement is written: its copy, once that is placed, and the
    /// readers of the old value, which the block may overwrite.
    fn before_block(&self, id: ExprId) -> Vec<usize> {
        let (exprs, Some(&copy)) = (self.exprs, self.writers[id.index()].first()) else { return Vec::new() };
        let old = exprs.base(exprs[id].args[0]).0;
        let since = self.writers[old.index()].first().copied().unwrap_or(0);
        let reads_old =
            |&index: &usize| self.groups[index].body.reads(exprs).any(|id| exprs.base(id).0 == old);
        (since..self.groups.len()).filter(reads_old).chain([copy]).collect()
    }

    /// Whether the expression can be loaded now.
    fn is_written(&self, id: ExprId) -> bool {
        self.exprs[id].kind.is_given() || !self.writers[id.index()].is_empty()
    }

    /// The expressions that an outcome needs beyond what `held` has, down to those in memory.
    fn cone(&self, outcome: Outcome, held: &Body) -> BTreeSet<ExprId> {
        let mut cone = BTreeSet::new();
        let mut pending = outcome.operands(self.exprs).to_vec();
        while let Some(id) = pending.pop() {
            if !held.computed.contains(&id)
                && !held.loaded.contains(&id)
                && cone.insert(id)
                && !self.is_written(id)
            {
                pending.extend(self.exprs[id].fused_args());
            }
        }
        cone
    }

    fn candidates(&self, outcome: Outcome, rows: Dim) -> Vec<usize> {
        let cone = self.cone(outcome, &Body::default());
        let related =
            cone.iter().flat_map(|id| self.users[id.index()].iter().rev().take(CANDIDATES).copied());
        let all: BTreeSet<usize> = related.chain(self.groups.len().checked_sub(1)).collect();
        let open = |&index: &usize| {
            !self.groups[index].is_closed
                && self.groups[index].rows == rows
                && self.groups[index].sole_result(self.exprs).is_none()
        };
        all.into_iter().rev().filter(open).take(CANDIDATES).collect()
    }

    /// The cheapest way to add an outcome to a group whose body so far is `held`.
    fn addition(&self, outcome: Outcome, held: &Body) -> Addition {
        let exprs = self.exprs;
        let cone = self.cone(outcome, held);
        let spillable = self.worth_spilling(outcome, &cone);
        let body = Body { outcomes: vec![outcome], ..Body::default() };
        let mut addition = Addition { body, spilled: Vec::new(), sources: BTreeSet::new(), cost: 0.0 };
        for &side in outcome.sides(exprs) {
            addition.sources.extend(&self.writers[exprs.base(side).0.index()]);
        }
        let mut wanted: BTreeSet<ExprId> = outcome.operands(exprs).iter().copied().collect();
        for &id in cone.iter().rev() {
            if !wanted.contains(&id) {
                continue;
            }
            if self.is_written(id) {
                addition.body.loaded.insert(id);
                addition.sources.extend(&self.writers[exprs.base(id).0.index()]);
                addition.cost += exprs.bytes(id);
            } else if spillable.contains(&id) {
                addition.body.loaded.insert(id);
                addition.spilled.push(id);
                addition.sources.extend(self.home[id.index()]);
                addition.cost += 2.0 * exprs.bytes(id);
            } else {
                addition.body.computed.insert(id);
                wanted.extend(exprs[id].fused_args());
                for &side in exprs[id].loaded_args() {
                    addition.sources.extend(&self.writers[exprs.base(side).0.index()]);
                }
                addition.cost += self.arithmetic(id);
            }
        }
        addition
    }

    /// The time that computing an expression takes, in bytes.
    fn arithmetic(&self, id: ExprId) -> f64 {
        let expr = &self.exprs[id];
        if expr.kind.is_tile_source() {
            return expr.args.iter().map(|&arg| self.exprs.bytes(arg)).sum::<f64>() + self.exprs.bytes(id);
        }
        let walked = expr.fused_args().iter().find(|&&arg| self.exprs[arg].entries.is_some());
        RATES.time(Cost::of_cells(
            self.exprs.cells(*walked.unwrap_or(&id)),
            cost::instructions(id, self.exprs),
        ))
    }

    /// The values of a cone that the operator which first computed them should store, because computing them again would cost more.
    fn worth_spilling(&self, outcome: Outcome, cone: &BTreeSet<ExprId>) -> BTreeSet<ExprId> {
        let exprs = self.exprs;
        let is_new = |id: &ExprId| self.home[id.index()].is_none() && !self.is_written(*id);
        let new_args = cone.iter().filter(|id| is_new(id)).flat_map(|&id| exprs[id].fused_args());
        let loaded_anyway: BTreeSet<ExprId> = new_args.chain(outcome.operands(exprs)).copied().collect();

        // For each value, the loads that its cheapest way needs, with their prices, and its arithmetic.
        let mut ways: BTreeMap<ExprId, (BTreeMap<ExprId, f64>, f64)> = BTreeMap::new();
        let mut spilled = BTreeSet::new();
        for &id in cone.iter().filter(|id| !is_new(id)) {
            let (mut loads, mut arithmetic) = (BTreeMap::new(), 0f64);
            if self.is_written(id) {
                loads.extend((!loaded_anyway.contains(&id)).then(|| (id, exprs.bytes(id))));
            } else {
                for (arg_loads, arg_arithmetic) in
                    exprs[id].fused_args().iter().filter_map(|arg| ways.get(arg))
                {
                    loads.extend(arg_loads);
                    arithmetic = arithmetic.max(*arg_arithmetic);
                }
                arithmetic += self.arithmetic(id);
                let price = 2.0 * exprs.bytes(id);
                if loads.values().sum::<f64>() + arithmetic > price && self.can_spill(id, outcome) {
                    (loads, arithmetic) = (BTreeMap::from([(id, price)]), 0.0);
                    spilled.insert(id);
                }
            }
            ways.insert(id, (loads, arithmetic));
        }
        spilled
    }

    fn can_spill(&self, id: ExprId, reader: Outcome) -> bool {
        let Some(home) = self.home[id.index()] else { return false };
        let mut body = self.groups[home].body.clone();
        body.outcomes.push(Outcome::Store(id));
        reader != Outcome::Store(id)
            && !self.exprs[id].fused_args().is_empty()
            && !self.exprs.is_tiled(id)
            && body.excess(self.exprs).is_none()
    }

    fn accepts(&self, index: usize, addition: &Addition) -> bool {
        let (group, exprs) = (&self.groups[index], self.exprs);
        let runs_after = |&source: &usize| {
            source != index && (!group.has_readers || self.groups[source].level < group.level)
        };
        if !addition.sources.iter().all(runs_after) {
            return false;
        }
        let mut body = group.body.clone();
        body.absorb(&addition.body);

        // Fusing work that shares no input saves only a launch, which is not worth a row kernel's registers.
        let is_held = |id: &ExprId| group.body.computed.contains(id) || group.body.loaded.contains(id);
        let new_args = addition.body.computed.iter().flat_map(|&id| exprs[id].fused_args());
        let mut read =
            new_args.chain(addition.body.outcomes.iter().flat_map(|outcome| outcome.operands(exprs)));
        let shares_rows = read.any(|id| exprs[*id].shape.rows == group.rows && is_held(id));
        // A cluster kernel is slower than a cell kernel, so use it only if that avoids reading the long rows again.
        let ends_sweep = || {
            group.body.has_long_rows(exprs)
                && !addition.body.has_long_rows(exprs)
                && group.body.as_cell(exprs).is_some()
                && body.as_cell(exprs).is_none()
        };
        // Nor is it worth running in a Tile operator, which streams memory more slowly than the others.
        let is_light = body.is_cellwise(exprs) && !body.has_tiles(exprs);
        (shares_rows || is_light) && body.excess(exprs).is_none() && !ends_sweep()
    }
}
