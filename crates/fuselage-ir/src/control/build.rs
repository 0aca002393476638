//! Adds steps to a graph under construction, checks them, and drops those that nothing needs.

use std::collections::HashMap;

use super::{JOIN, Join, Place, Step, StepKind, births, places};
use crate::graph_builder::{GraphBuilder, check_name};
use crate::infer::SEQ_FUZZ;
use crate::{Error, ErrorKind, Func, MAX_BLOCK_NESTING, Node, NodeId, Op, Span};

/// The steps of a graph under construction.
#[derive(Default)]
pub(crate) struct Steps {
    pub all: Vec<Step>,
    /// The positions of the loops that are open.
    loops: Vec<usize>,
}

/// A loop that is open.
pub(crate) struct OpenLoop {
    /// The carried values in the current turn.
    pub values: Vec<NodeId>,
    /// The number of turns before this one.
    turn: NodeId,
}

/// A loop over a sequence that is open.
pub(crate) struct OpenFor {
    pub open: OpenLoop,
    /// The current number of the sequence.
    pub item: NodeId,
    /// The turns that are left, with this one.
    left: NodeId,
    from: NodeId,
    by: NodeId,
}

impl GraphBuilder {
    fn step(&mut self, kind: StepKind, args: Vec<NodeId>, span: Option<Span>) -> &mut Step {
        self.steps.all.push_mut(Step { kind, args, joins: Vec::new(), labels: Vec::new(), span })
    }

    /// Adds a step with a join for each pair of values.
    fn joining(&mut self, kind: StepKind, pairs: &[[Option<NodeId>; 2]], span: Option<Span>) -> Vec<NodeId> {
        let nodes: Vec<_> = pairs.iter().map(|_| self.fresh(JOIN, Vec::new(), span)).collect();
        self.step(kind, Vec::new(), span).joins =
            nodes.iter().zip(pairs).map(|(&node, &from)| Join { node, from }).collect();
        nodes
    }

    pub fn open_if(&mut self, test: NodeId, span: Option<Span>) {
        self.step(StepKind::If, vec![test], span);
    }

    pub fn open_else(&mut self) {
        self.step(StepKind::Else, Vec::new(), None);
    }

    /// Gives, for each pair, the value of the arm that ran.
    pub fn close_if(&mut self, pairs: &[[Option<NodeId>; 2]], span: Option<Span>) -> Vec<NodeId> {
        self.joining(StepKind::EndIf, pairs, span)
    }

    /// Starts a loop that carries values from turn to turn.
    pub fn open_loop(&mut self, first: &[Option<NodeId>], span: Option<Span>) -> OpenLoop {
        let zero = self.push(Op::Literal(0.0), Vec::new(), span);
        let pairs: Vec<_> = first.iter().chain([&Some(zero)]).map(|&first| [first, None]).collect();
        self.steps.loops.push(self.steps.all.len());
        let mut values = self.joining(StepKind::Loop, &pairs, span);
        let turn = values.pop().expect("the counter is the last join");
        self.turns.push(turn);
        OpenLoop { values, turn }
    }

    /// Ends a loop, which goes on with the `next` values while `test` holds.
    pub fn close_loop(&mut self, open: &OpenLoop, next: &[NodeId], test: NodeId, span: Option<Span>) {
        let turn = self.plus(open.turn, 1.0, span);
        let start = self.steps.loops.pop().expect("a loop is open");
        let joins = self.steps.all[start].joins.iter_mut();
        joins.zip(next.iter().chain([&turn])).for_each(|(join, &next)| join.from[1] = Some(next));
        self.step(StepKind::While, vec![test], span);
        self.turns.pop();
    }

    /// Starts a loop with a turn for each number of a `seq`.
    pub fn open_for(
        &mut self,
        sequence: NodeId,
        first: &[Option<NodeId>],
        span: Option<Span>,
    ) -> Result<OpenFor, Error> {
        let (from, by) = self.sequence(sequence, span)?;
        let count = self.push(Op::Nrow, vec![sequence], span);
        let mut open = self.open_loop(&[first, &[Some(count), Some(from)]].concat(), span);
        let (left, item) = (open.values[first.len()], open.values[first.len() + 1]);
        open.values.truncate(first.len());
        Ok(OpenFor { open, item, left, from, by })
    }

    pub fn close_for(&mut self, counted: &OpenFor, next: &[NodeId], span: Option<Span>) {
        let (turn, left) = (self.plus(counted.open.turn, 1.0, span), self.plus(counted.left, -1.0, span));
        let offset = self.push(Op::Map(Func::Mul), vec![turn, counted.by], span);
        let item = self.push(Op::Map(Func::Add), vec![counted.from, offset], span);
        self.close_loop(&counted.open, &[next, &[left, item]].concat(), left, span);
    }

    /// The start and the step of a `seq`.
    fn sequence(&mut self, sequence: NodeId, span: Option<Span>) -> Result<(NodeId, NodeId), Error> {
        match (self.nodes[sequence.0].op, &self.nodes[sequence.0].args[..]) {
            (Op::Seq, &[from, _, by]) => Ok((from, by)),
            (Op::Seq, &[from, to]) => {
                let descends = self.push(Op::Map(Func::Lt), vec![to, from], span);
                let [down, up] = [-1.0, 1.0].map(|by| self.push(Op::Literal(by), Vec::new(), span));
                Ok((from, self.push(Op::Map(Func::IfElse), vec![descends, down, up], span)))
            }
            _ => {
                let message = "`for` goes over `a:b` or `seq(...)`; for the cells of `v`, go over `1:nrow(v)` and read `v[i, ]`";
                Err(Error::new(ErrorKind::Script, message).at(span))
            }
        }
    }

    /// The start, the step and the length of a valid `seq` of literals.
    pub fn literal_sequence(&self, sequence: NodeId) -> Option<(f64, f64, u64)> {
        let node = Some(&self.nodes[sequence.0]).filter(|node| node.op == Op::Seq)?;
        let numbers: Vec<f64> = node.args.iter().map(|&arg| self.literal(arg)).collect::<Option<_>>()?;
        let (from, to) = (numbers[0], numbers[1]);
        let by = numbers.get(2).copied().unwrap_or(if to < from { -1.0 } else { 1.0 });
        let steps = (to - from) / by;
        (steps >= 0.0 && by.is_finite()).then_some((from, by, (steps + SEQ_FUZZ + 1.0) as u64))
    }

    fn plus(&mut self, node: NodeId, amount: f64, span: Option<Span>) -> NodeId {
        let amount = self.push(Op::Literal(amount), Vec::new(), span);
        self.push(Op::Map(Func::Add), vec![node, amount], span)
    }

    pub fn print(&mut self, values: Vec<NodeId>, labels: Vec<String>, span: Option<Span>) {
        self.step(StepKind::Print, values, span).labels = labels;
    }

    pub fn prints(&self) -> bool {
        self.steps.all.iter().any(|step| step.kind == StepKind::Print)
    }
}

pub(crate) fn too_deep() -> Error {
    let message = format!("loops, branches and calls are nested over the limit of {MAX_BLOCK_NESTING} deep");
    Error::new(ErrorKind::Limit, message)
}

impl Steps {
    /// Checks that the steps nest, that each join is set by one step, and that nothing is read before it has a value.
    fn verify(&self, nodes: &[Node]) -> Result<Vec<Place>, String> {
        use StepKind::*;
        let places = places(&self.all).ok_or("the steps do not nest")?;
        let mut set: Vec<_> = self.all.iter().flat_map(|step| &step.joins).map(|join| join.node).collect();
        set.sort();
        if !set.into_iter().eq((0..nodes.len()).map(NodeId).filter(|id| nodes[id.0].is_join())) {
            return Err("each `join` node, and no other, must be among the joins of one step".to_owned());
        }
        let births = births(nodes, &self.all);
        for (position, (step, place)) in self.all.iter().zip(&places).enumerate() {
            let (args, labels) = match step.kind {
                If | While => (1, 0),
                Print => (step.args.len(), step.args.len()),
                Else | EndIf | Loop => (0, 0),
            };
            if (step.args.len(), step.labels.len()) != (args, labels)
                || !(step.joins.is_empty() || matches!(step.kind, EndIf | Loop))
            {
                return Err(format!("step {position} has the wrong number of operands, labels or joins"));
            }
            step.labels.iter().try_for_each(|label| check_name(label))?;
            let on_paths =
                step.joins.iter().flat_map(|join| join.from.into_iter().zip([position, place.end]));
            let mut reads = step.args.iter().map(|&arg| (Some(arg), position)).chain(on_paths);
            if reads.any(|(node, read_at)| node.is_some_and(|node| births[node.0] > read_at)) {
                return Err(format!("step {position} reads a join that only a later step sets"));
            }
        }
        Ok(places)
    }

    /// The steps and joins that the outputs or a `print` need.
    pub fn needed(self, nodes: &[Node], outputs: &[NodeId]) -> Result<Vec<Step>, Error> {
        let places = self.verify(nodes).map_err(Error::graph)?;
        let mut steps = self.all;
        let joins: HashMap<NodeId, (usize, Join)> = (steps.iter().enumerate())
            .flat_map(|(position, step)| step.joins.iter().map(move |&join| (join.node, (position, join))))
            .collect();
        let (mut live_nodes, mut live_steps) = (vec![false; nodes.len()], vec![false; steps.len()]);
        let mut next_nodes = outputs.to_vec();
        let mut next_steps: Vec<_> =
            (0..steps.len()).filter(|&at| steps[at].kind == StepKind::Print).collect();
        loop {
            if let Some(step) = next_steps.pop() {
                if !std::mem::replace(&mut live_steps[step], true) {
                    next_steps.extend(places[step].block.into_iter().chain([places[step].end]));
                    next_nodes.extend(&steps[step].args);
                }
            } else if let Some(node) = next_nodes.pop() {
                if !std::mem::replace(&mut live_nodes[node.0], true) {
                    next_nodes.extend(&nodes[node.0].args);
                    if let Some(&(step, join)) = joins.get(&node) {
                        next_steps.push(step);
                        next_nodes.extend(join.from.into_iter().flatten());
                    }
                }
            } else {
                break;
            }
        }
        steps.iter_mut().for_each(|step| step.joins.retain(|join| live_nodes[join.node.0]));
        Ok(steps.into_iter().zip(live_steps).filter_map(|(step, live)| live.then_some(step)).collect())
    }
}

impl Step {
    /// Every node that it names.
    pub(crate) fn nodes(&mut self) -> impl Iterator<Item = &mut NodeId> {
        let joins = self.joins.iter_mut();
        let joined = joins.flat_map(|Join { node, from }| from.iter_mut().flatten().chain([node]));
        self.args.iter_mut().chain(joined)
    }
}
