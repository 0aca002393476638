//! Replaces a block in place. `X[a:b, ] = V` is a copy of `X`, and then a store of `V` into that copy. If nothing needs
//! the old `X` afterwards, the two values share their memory, and the copy is dropped. The sums of a softmax
//! are divided in place too.

use std::collections::HashMap;

use crate::SumsForm;
use crate::fuse::cut::{Cut, Cuts};
use crate::fuse::group::{Destination, Group};
use crate::fuse::limits::Outcome;
use crate::select::expr::{ExprId, Exprs, Kind};

/// Stores the new block of a replacement first, if computing it reads other cells of the old value than its own.
pub(super) fn cut_before_overwrite(id: ExprId, exprs: &Exprs, cuts: &mut Cuts) {
    let (old, value) = (exprs.base(exprs[id].args[0]).0, exprs[id].args[1]);
    let leaves = super::cut::cone(value, exprs, cuts, &[]);
    let mut sides = leaves.computed.iter().flat_map(|&id| exprs[id].loaded_args());
    let mut loads = leaves.loaded.iter().filter(|&&load| !exprs.is_replaced_block(load, id));
    let is_old = |read: &ExprId| exprs.base(*read).0 == old;
    if sides.any(is_old) || loads.any(is_old) {
        cuts.store(value, exprs, Cut::BeforeOverwrite);
    }
}

/// Drops the copies that are not needed. Gives, for each value whose copy is dropped, the value whose memory it uses.
/// `has_memory` says whether a value already lies in an output.
pub(crate) fn share_memory(
    exprs: &Exprs,
    groups: &mut Vec<Group>,
    has_memory: impl Fn(ExprId) -> bool,
) -> HashMap<ExprId, ExprId> {
    // The groups that write each replacement: its copy, and then its block.
    let (mut writers, mut readers) =
        (HashMap::<ExprId, Vec<usize>>::new(), HashMap::<ExprId, Vec<usize>>::new());
    for (index, group) in groups.iter().enumerate() {
        if let Some(&Destination::Part(id, ..)) = group.targets.first().filter(|_| group.is_closed) {
            writers.entry(id).or_default().push(index);
        }
        group.body.reads(exprs).for_each(|id| readers.entry(exprs.base(id).0).or_default().push(index));
    }
    let (mut owners, mut is_dropped) = (HashMap::new(), vec![false; groups.len()]);
    for id in exprs.ids().rev().filter(|&id| matches!(exprs[id].kind, Kind::Replace(_))) {
        let Some(&[copy, block]) = writers.get(&id).map(Vec::as_slice) else { continue };
        let (old, body) = (exprs[id].args[0], &groups[block].body);
        let is_old = |read: &ExprId| exprs.base(*read).0 == old;
        let reads_in_step = !body.sides(exprs).any(|side| is_old(&side))
            && body.loaded.iter().filter(|load| is_old(load)).all(|&load| exprs.is_replaced_block(load, id));
        let is_copy =
            groups[copy].body.loaded.contains(&old) && groups[copy].body.outcomes == [Outcome::Store(old)];
        let is_free = !exprs[old].kind.is_given()
            && !exprs[old].is_exact
            && !has_memory(old)
            && !owners.contains_key(&old);
        if is_copy && is_free && reads_in_step && readers[&old].iter().all(|&reader| reader <= block) {
            owners.insert(old, owners.get(&id).copied().unwrap_or(id));
            is_dropped[copy] = true;
        }
    }
    let mut is_dropped = is_dropped.into_iter();
    groups.retain(|_| is_dropped.next() == Some(false));
    owners
}

/// Pairs of a softmax's sums and a value that is the only cellwise work on them, and so may be stored over them.
pub(crate) fn overwritten_sums(exprs: &Exprs, groups: &[Group]) -> Vec<(ExprId, ExprId)> {
    let mut reads = HashMap::<ExprId, usize>::new();
    for id in groups.iter().flat_map(|group| group.body.reads(exprs)) {
        *reads.entry(exprs.base(id).0).or_default() += 1;
    }
    let pair = |Group { body, targets, .. }: &Group| {
        let (&[Outcome::Store(_)], &[Destination::Value(value)]) = (&body.outcomes[..], &targets[..]) else {
            return None;
        };
        let sums = body.loaded.iter().copied().find(|id| {
            exprs[*id].kind == Kind::TileSums(SumsForm::Softmax)
                && exprs[*id].shape == exprs[value].shape
                && reads[id] == 1
        })?;
        (body.is_cellwise(exprs) && !exprs[value].is_exact).then_some((sums, value))
    };
    groups.iter().filter_map(pair).collect()
}
