//! Which values are stored though no step asks for them, and which are let go.

use std::collections::HashSet;

use fuselage_ir::{NodeId, Op, Part};
use fuselage_plan::Sizes;

use super::machine::{Datum, State};
use super::stages::{Cutter, Typed, unnamed};
use crate::out_of_core::footprint;
use crate::tools::description::{self, DescribedInputs};
use crate::{Description, Result};

/// So many cells are kept for a later stage, whatever they are made from.
const FEW_CELLS: u64 = 1 << 15;

/// The values that one stage prices for a move out of its loop. Each takes two plans.
const MAX_PRICED: usize = 32;

/// Computing a value ahead of a loop must pay within so many turns.
const PAYBACK_TURNS: f64 = 32.0;

/// The values of a stage in a loop that do not change from turn to turn, and are faster read than computed again.
///
/// They are computed when the stage is first reached, so they raise no error that the written order would not.
pub(super) fn hoisted(cutter: &Cutter, wanted: &[NodeId]) -> Result<Vec<NodeId>> {
    let flow = cutter.flow;
    let Some(start) = flow.stops[cutter.machine.position].innermost_loop else { return Ok(Vec::new()) };
    let is_invariant = |node: &NodeId| flow.births[node.0] <= start;
    let (once, each_turn): (Vec<_>, Vec<_>) = wanted.iter().copied().partition(is_invariant);
    if !once.is_empty() {
        return Ok(once);
    }
    let (part, paths) = cutter.part(&unnamed(&each_turn))?;
    let (nodes, is_number) = (part.graph.nodes(), cutter.numbers(&part));
    let (mut trial, mut hoisted, mut priced) = (cutter.clone(), Vec::new(), 0);
    let (mut is_computed, mut turn_time) = (vec![false; nodes.len()], None);
    part.graph.outputs().iter().for_each(|(_, node)| is_computed[node.0] = true);
    for (id, (node, &origin)) in nodes.iter().zip(&part.origins).enumerate().rev() {
        if !is_computed[id] || is_number[id] || matches!(node.op, Op::Input(_)) {
            continue;
        }
        if is_invariant(&origin) && !node.op.is_identity() && !paths.contains(&origin) && priced < MAX_PRICED
        {
            priced += 1;
            let (own_time, value) = price(&trial, &[origin])?;
            let bytes = footprint::exact_bytes(value);
            if bytes <= flow.max_spare_bytes && !flow.is_spread(value.shape()) {
                let before = turn_time.map_or_else(|| price(&trial, &each_turn).map(|(time, _)| time), Ok)?;
                trial.machine.set(origin, Datum::Matrix(value));
                let after = price(&trial, &each_turn)?.0;
                // A launch costs a small value more than its work does, and is paid once.
                let work = own_time - flow.target.rates.launch_bytes as f64;
                if before - after > f64::max(bytes as f64 / 2.0, work / PAYBACK_TURNS) {
                    turn_time = Some(after);
                    hoisted.push(origin);
                    continue;
                }
                turn_time = Some(before);
                trial.machine.clear(&[origin]);
            }
        }
        node.args.iter().for_each(|arg| is_computed[arg.0] = true);
    }
    Ok(hoisted)
}

/// The time of the stage that computes some values, and the first of them.
fn price(cutter: &Cutter, outputs: &[NodeId]) -> Result<(f64, Description)> {
    let (flow, (part, _)) = (cutter.flow, cutter.part(&unnamed(outputs))?);
    let inputs = cutter.descriptions(&part);
    let described = DescribedInputs::new(&part.graph, flow.precision, flow.target, &inputs)?;
    let plan = fuselage_plan::Plan::new(&part.graph, &described.signature())?;
    let sizes = Sizes::estimated(&plan, &described.arguments, |input| inputs[input.0].stored_entries());
    Ok((flow.target.rates.time(sizes.total()), description::outputs(&plan, &described.arguments)[0]))
}

/// The outputs of a stage: `wanted`, and what later steps would otherwise compute again. Also the values that nothing
/// reads after it.
pub(super) fn kept_and_dead(cutter: &Cutter, wanted: &[NodeId], typed: &Typed) -> (Vec<NodeId>, Vec<NodeId>) {
    let (flow, machine) = (cutter.flow, &cutter.machine);
    // What was born outside the loop is needed again in its next turn.
    let start = flow.stops[machine.position].innermost_loop;
    let is_local = |node: NodeId| start.is_none_or(|start| flow.births[node.0] > start);
    let worth_keeping = worth_keeping(cutter, typed);
    let (mut outputs, mut stored) = (wanted.to_vec(), HashSet::<NodeId>::from_iter(wanted.iter().copied()));

    let later = (machine.position..flow.stops.len()).flat_map(|position| flow.due(position));
    let roots = later.chain(flow.graph.outputs().iter().map(|(_, node)| node));
    // Each node comes with whether a `grad` above it may compute it again, though its value is at hand.
    let (mut pending, mut reached) = (Vec::from_iter(roots.map(|&node| (node, false))), HashSet::new());
    while let Some((node, under_grad)) = pending.pop() {
        let (node, op) = (machine.chosen(node), cutter.op(machine.chosen(node)));
        if !reached.insert((node, under_grad)) {
            continue;
        }
        if !under_grad
            && is_local(node)
            && worth_keeping.contains(&node)
            && !machine.has(node)
            && stored.insert(node)
        {
            outputs.push(node);
        }
        if under_grad || matches!(op, Op::Nrow | Op::Ncol) || !(machine.has(node) || stored.contains(&node)) {
            let arms = flow.arms.get(&node).into_iter().flatten().flatten();
            pending
                .extend(cutter.args(node).iter().chain(arms).map(|&arg| (arg, under_grad || op == Op::Grad)));
        }
    }
    let is_dead = |&node: &NodeId| {
        matches!(machine.states[node.0], State::Matrix { .. })
            && is_local(node)
            && [false, true].iter().all(|&under_grad| !reached.contains(&(node, under_grad)))
    };
    (outputs, flow.by_birth.iter().copied().filter(is_dead).chain(left_behind(cutter)).collect())
}

/// The values from before the outermost open loop that nothing in it or after it reads, such as the first of a carried one.
fn left_behind(cutter: &Cutter) -> Vec<NodeId> {
    let (flow, machine) = (cutter.flow, &cutter.machine);
    let loop_at = |position: &usize| flow.stops[*position].innermost_loop;
    let Some(start) = std::iter::successors(loop_at(&machine.position), loop_at).last() else {
        return Vec::new();
    };
    let is_older = |node: NodeId| flow.births[node.0] <= start;
    let demands = (start + 1..flow.stops.len()).flat_map(|position| flow.due(position));
    let roots = demands.chain(flow.graph.outputs().iter().map(|(_, node)| node));
    let (mut pending, mut reached) = (Vec::from_iter(roots.map(|&node| (node, false))), HashSet::new());
    while let Some((node, under_grad)) = pending.pop() {
        let op = cutter.op(node);
        let is_at_hand =
            is_older(node) && machine.has(node) && !under_grad && !matches!(op, Op::Nrow | Op::Ncol);
        if reached.insert((node, under_grad)) && !is_at_hand {
            let arms = flow.arms.get(&node).into_iter().flatten().flatten();
            pending
                .extend(cutter.args(node).iter().chain(arms).map(|&arg| (arg, under_grad || op == Op::Grad)));
        }
    }
    let is_left = |&node: &NodeId| {
        matches!(machine.states[node.0], State::Matrix { .. })
            && [false, true].iter().all(|&under_grad| !reached.contains(&(node, under_grad)))
    };
    flow.by_birth.iter().copied().take_while(|&node| is_older(node)).filter(is_left).collect()
}

/// The values that a stage computes anyway, and that are no larger than what it reads. Cellwise ones are cheap to
/// compute again, so they must be at most half that.
fn worth_keeping(cutter: &Cutter, Typed { part, graph, ids, inputs }: &Typed) -> HashSet<NodeId> {
    let arguments = Vec::from_iter(inputs.iter().map(|input| input.argument()));
    let read = footprint::total(inputs.iter().map(|input| input.cells()));
    let most = cutter.flow.max_spare_bytes / cutter.flow.precision.storage().bytes();
    let (is_number, is_computed) = (cutter.numbers(part), computed(part));
    let is_worth = |&(id, _): &(usize, &NodeId)| {
        let typed = &graph[ids[id]];
        let shape = (typed.shape.rows.of(&arguments), typed.shape.cols.of(&arguments));
        let cells = shape.0.saturating_mul(shape.1);
        let limit = match part.graph.nodes()[id].op {
            Op::Map(_) => read / 2,
            Op::MatMul | Op::SqDist | Op::Aggregate(..) | Op::Routine(_) | Op::Grad => read,

            _ => return false,
        };
        is_computed[id]
            && !is_number[id]
            && cells <= limit.max(FEW_CELLS).min(most)
            && !cutter.flow.is_spread(shape)
    };
    part.origins.iter().enumerate().filter(is_worth).map(|(_, &origin)| origin).collect()
}

/// Whether the cells of each node are read, and not only its shape.
fn computed(part: &Part) -> Vec<bool> {
    let mut is_computed = vec![false; part.origins.len()];
    part.graph.outputs().iter().for_each(|(_, node)| is_computed[node.0] = true);
    for (id, node) in part.graph.nodes().iter().enumerate().rev() {
        if is_computed[id] && !matches!(node.op, Op::Nrow | Op::Ncol) {
            node.args.iter().for_each(|arg| is_computed[arg.0] = true);
        }
    }
    is_computed
}
