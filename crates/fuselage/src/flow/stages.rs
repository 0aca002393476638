//! Cuts the next stage out of a graph, for the values that a machine has.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, PoisonError};

use fuselage_ir::{Need, NodeId, Op, Part, Source, TypedGraph};

use super::machine::{Handle, Machine, State};
use super::{Action, Flow, Stage, is_cellwise, storing};
use crate::{Description, Error, Result};

/// What the machine must do before its step, if anything.
pub(super) fn action<M: Handle>(machine: &Machine<M>) -> Result<Option<Action>> {
    let (flow, position) = (machine.flow, machine.position);
    let mut cutter = Cutter::new(machine);
    if position == flow.graph.steps().len() {
        return cutter.finish().map(Some);
    }
    let (stop, due) = (&flow.stops[position], cutter.lacking(flow.due(position)));
    // Later work whose shapes do not fit waits for its own step.
    match cutter.compute(&cutter.ready(), !due.is_empty() || stop.opens_demands) {
        Err(_) => cutter.compute(&due, true),
        action => action,
    }
}

/// The state of a machine, with descriptions for its values.
#[derive(Clone)]
pub(super) struct Cutter<'f> {
    pub flow: &'f Flow,
    pub machine: Machine<'f, Description>,
    pins: HashSet<(NodeId, NodeId)>,
}

/// A part, and what inference says of it.
pub(super) struct Typed {
    pub part: Part,
    pub graph: TypedGraph,
    /// The typed node of each of the part's nodes.
    pub ids: Vec<NodeId>,
    pub inputs: Vec<Description>,
}

enum Cut {
    Typed(Box<Typed>),
    /// A value must be known before the part can be typed.
    Needs(NodeId),
}

impl<'f> Cutter<'f> {
    fn new<M: Handle>(machine: &Machine<'f, M>) -> Self {
        let pins = machine.flow.pins.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Self { flow: machine.flow, machine: machine.described(), pins }
    }

    pub fn op(&self, node: NodeId) -> Op {
        self.flow.graph.nodes()[node.0].op
    }

    pub fn args(&self, node: NodeId) -> &'f [NodeId] {
        &self.flow.graph.nodes()[node.0].args
    }

    /// The holders of those of `nodes` that have no value yet, each once.
    fn lacking(&self, nodes: &[NodeId]) -> Vec<NodeId> {
        let (holders, mut seen) = (nodes.iter().map(|&node| self.machine.holder(node)), HashSet::new());
        holders
            .filter(|&node| !self.machine.has(node) && !self.machine.is_unassigned(node) && seen.insert(node))
            .collect()
    }

    /// What this step and the later ones of its block lack, as far as it can be computed now. Work that can fail is not moved
    /// ahead of a `print`, whose line would then be lost.
    fn ready(&self) -> Vec<NodeId> {
        let (flow, here) = (self.flow, self.machine.position);
        let stop = &flow.stops[here];
        let (mut ready, mut can_fail) = (Vec::new(), HashMap::new());
        for (index, node) in flow.demands[&stop.place.block].iter().enumerate().skip(stop.due.start) {
            if index == stop.before_print {
                // Whatever can fail in the work so far is due before the `print`.
                can_fail.values_mut().for_each(|can_fail| *can_fail = false);
            }
            if flow.births[node.0] <= here
                && (!self.can_fail(*node, &mut can_fail) || index < stop.before_print)
            {
                ready.push(*node);
            }
        }
        self.lacking(&ready)
    }

    /// Whether the work that `node` still needs may meet a bad position or matrix. `known` has the answers so far.
    fn can_fail(&self, node: NodeId, known: &mut HashMap<NodeId, bool>) -> bool {
        let mut pending = vec![(self.machine.chosen(node), false)];
        while let Some((node, has_operands)) = pending.pop() {
            let mut operands = self.args(node).iter().map(|&arg| self.machine.chosen(arg));
            if has_operands {
                let checks = matches!(
                    self.op(node),
                    Op::Rows | Op::Columns | Op::Gather | Op::Replace | Op::Table | Op::Routine(_)
                );
                known.insert(node, checks || operands.any(|arg| known[&arg]));
            } else if self.machine.has(node) {
                known.insert(node, false);
            } else if !known.contains_key(&node) {
                pending.push((node, true));
                pending.extend(operands.map(|arg| (arg, false)));
            }
        }
        known[&self.machine.chosen(node)]
    }

    fn finish(&mut self) -> Result<Action> {
        let outputs =
            Vec::from_iter(self.flow.graph.outputs().iter().map(|(name, node)| (Some(name.as_str()), *node)));
        match self.cut(&outputs)? {
            Cut::Needs(node) => self.provide(node),
            Cut::Typed(typed) => Ok(Action::Finish(stage(typed.part, &outputs, Vec::new(), false))),
        }
    }

    /// The first action on the way to the values of `wanted`. Numbers come first, and the rest only if `on_device`.
    fn compute(&mut self, wanted: &[NodeId], on_device: bool) -> Result<Option<Action>> {
        let (part, _) = self.part(&unnamed(wanted))?;
        let is_number = self.numbers(&part);
        let outputs = wanted.iter().zip(part.graph.outputs());
        let numbers =
            Vec::from_iter(outputs.filter(|(_, output)| is_number[output.1.0]).map(|(&node, _)| node));
        if numbers.is_empty() && (wanted.is_empty() || !on_device) {
            return Ok(None);
        }
        let outputs = unnamed(if numbers.is_empty() { wanted } else { &numbers });
        Ok(Some(match self.cut(&outputs)? {
            Cut::Needs(node) => self.provide(node)?,
            Cut::Typed(typed) if !numbers.is_empty() => {
                Action::Evaluate(stage(typed.part, &outputs, Vec::new(), false))
            }
            Cut::Typed(typed) => self.on_device(wanted, &typed)?,
        }))
    }

    fn on_device(&mut self, wanted: &[NodeId], typed: &Typed) -> Result<Action> {
        let hoisted = storing::hoisted(self, wanted)?;
        let (outputs, dead) = match hoisted[..] {
            [] => storing::kept_and_dead(self, wanted, typed),
            _ => (hoisted.clone(), Vec::new()),
        };
        let outputs = unnamed(&outputs);
        Ok(Action::Run(stage(self.part(&outputs)?.0, &outputs, dead, !hoisted.is_empty())))
    }

    /// The first action on the way to a value that inference needs.
    fn provide(&mut self, mut node: NodeId) -> Result<Action> {
        // A loop, since that value may need another in turn, as far back as the script goes.
        while !self.machine.has(node) {
            match self.cut(&unnamed(&[node]))? {
                Cut::Needs(earlier) => node = earlier,
                Cut::Typed(typed) => return self.on_device(&[node], &typed),
            }
        }
        Ok(Action::Read(node))
    }

    fn cut(&mut self, outputs: &[(Option<&str>, NodeId)]) -> Result<Cut> {
        loop {
            let (part, paths) = self.part(outputs)?;
            let inputs = self.descriptions(&part);
            let arguments = Vec::from_iter(inputs.iter().map(|input| input.argument()));
            let error = match TypedGraph::infer(&part.graph, &arguments, |input| {
                inputs[input.0].stored_entries().is_some()
            }) {
                Ok((graph, ids)) => return Ok(Cut::Typed(Box::new(Typed { part, graph, ids, inputs }))),
                Err(error) => error,
            };
            let Some((mut user, mut operand, need)) = error.need() else { return Err(error.into()) };
            // Of `a + 255`, it is `a` that must be a number: inference then sees that a range's length is fixed.
            let is_number = self.numbers(&part);
            while let node = &part.graph.nodes()[operand.0]
                && need == Need::Number
                && is_cellwise(node.op)
                && !paths.contains(&part.origins[operand.0])
                && let Some(&arg) = node.args.iter().find(|arg| !is_number[arg.0])
            {
                (user, operand) = (operand, arg);
            }
            let (user, operand) = (part.origins[user.0], part.origins[operand.0]);
            let holder = self.machine.holder(operand);
            self.flow.pins.lock().unwrap_or_else(PoisonError::into_inner).insert((user, operand));
            let is_new = self.pins.insert((user, operand));
            match (self.machine.states[holder.0], need) {
                (State::Empty, _) | (State::Matrix { .. }, Need::Number) => return Ok(Cut::Needs(holder)),
                _ if is_new => {}
                _ => return Err(error.into()),
            }
        }
    }

    pub fn descriptions(&self, part: &Part) -> Vec<Description> {
        part.inputs.iter().map(|&node| self.machine.get(node).description()).collect()
    }

    /// Whether the host can work out each node of a part.
    pub fn numbers(&self, part: &Part) -> Vec<bool> {
        let mut is_number = Vec::new();
        for (node, origin) in part.graph.nodes().iter().zip(&part.origins) {
            is_number.push(match node.op {
                Op::Input(_) => self.machine.states[origin.0] == State::Number,
                Op::Nrow | Op::Ncol => true,
                op => is_cellwise(op) && node.args.iter().all(|arg| is_number[arg.0]),
            });
        }
        is_number
    }

    /// The part that computes `outputs` from the values at hand, and the nodes that its derivatives pass through.
    pub fn part(&self, outputs: &[(Option<&str>, NodeId)]) -> Result<(Part, HashSet<NodeId>)> {
        let (mut paths, mut derived) = (HashSet::new(), HashSet::new());
        loop {
            let part = self.flow.graph.part(outputs, |user, node| self.source(user, node, &paths))?;
            let computed = part.graph.nodes().iter().zip(&part.origins);
            let new = Vec::from_iter(
                computed.filter(|&(node, &origin)| node.op == Op::Grad && derived.insert(origin)),
            );
            if new.is_empty() {
                return Ok((part, paths));
            }
            new.into_iter().for_each(|(_, &grad)| paths.extend(self.path(grad)));
        }
    }

    fn source(
        &self,
        user: Option<(NodeId, usize)>,
        node: NodeId,
        paths: &HashSet<NodeId>,
    ) -> Result<Source, Error> {
        let node = self.machine.chosen(node);
        let (holder, found) = (self.machine.holder(node), &self.flow.graph.nodes()[node.0]);
        // A count that stays `nrow` needs no new plan when it changes.
        let is_recomputed = paths.contains(&node) || matches!(found.op, Op::Literal(_) | Op::Nrow | Op::Ncol);
        // A value that is also a size, a position or a test still passes its slope on.
        let is_pinned = |(user, position)| {
            self.pins.contains(&(user, node))
                && !(paths.contains(&user) && takes_cells(self.op(user), position))
        };
        if is_recomputed && user.is_some_and(is_pinned) && self.machine.has(holder) {
            return Ok(Source::Given(holder));
        }
        if self.machine.has(node) && !is_recomputed {
            return Ok(Source::Given(node));
        } else if found.is_join() {
            return Err(self.flow.unassigned(node));
        }
        Ok(Source::Computed(node))
    }

    /// The nodes between the two operands of a `grad`. They must all be in its stage, even if their values are at hand.
    fn path(&self, grad: NodeId) -> HashSet<NodeId> {
        let [y, x] = [0, 1].map(|operand| self.machine.chosen(self.args(grad)[operand]));
        let operands = |node| self.args(node).iter().map(|&arg| self.machine.chosen(arg));
        let (mut path, mut entered, mut pending) = (HashSet::from([x]), HashSet::from([x]), vec![(y, false)]);
        while let Some((node, has_operands)) = pending.pop() {
            if has_operands {
                path.extend(operands(node).any(|arg| path.contains(&arg)).then_some(node));
            } else if entered.insert(node) {
                pending.push((node, true));
                pending.extend(operands(node).map(|arg| (arg, false)));
            }
        }
        path.remove(&x);
        path
    }
}

/// Whether an operation only computes with the cells of its operand at `position`, which so decides no shape or pattern.
fn takes_cells(op: Op, position: usize) -> bool {
    match op {
        Op::Seq => false,
        Op::Replace => position < 2,
        Op::Table => position == 2,
        _ => position == 0 || is_cellwise(op),
    }
}

pub(super) fn unnamed(nodes: &[NodeId]) -> Vec<(Option<&'static str>, NodeId)> {
    nodes.iter().map(|&node| (None, node)).collect()
}

fn stage(part: Part, outputs: &[(Option<&str>, NodeId)], dead: Vec<NodeId>, is_hoisted: bool) -> Arc<Stage> {
    let outputs = outputs.iter().map(|&(_, node)| node).collect();
    Arc::new(Stage { part, outputs, dead, is_hoisted, program: Default::default() })
}
