//! The position of a run among the steps, and the values that it has. It computes nothing but numbers: its driver does
//! the rest on request. A clone is a checkpoint.

use std::sync::{Arc, PoisonError};

use fuselage_ir::{Argument, NodeId, Op, Step, StepKind};

use super::{Action, Flow, Stage, stages};
use crate::{Description, InlineVec, Precision, Result};

/// The states of the values for which one step keeps its action.
const MAX_ACTIONS: usize = 64;

/// Up to here, an f32 holds every whole number.
const MAX_WHOLE_F32: f64 = (1 << f32::MANTISSA_DIGITS) as f64;

/// A driver's handle on a matrix.
pub(super) trait Handle: Clone {
    fn description(&self) -> Description;
}

impl Handle for Description {
    fn description(&self) -> Description {
        *self
    }
}

#[derive(Clone)]
pub(super) enum Datum<M> {
    Number(f64),
    Matrix(M),
}

impl<M: Handle> Datum<M> {
    pub fn description(&self) -> Description {
        match self {
            Self::Number(number) => Description::number(*number),
            Self::Matrix(matrix) => matrix.description(),
        }
    }
}

/// What a machine knows of a node, apart from its value. Stages are made for these states.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Empty,
    /// The join of a branch, which is this node of the arm that ran.
    Alias(NodeId),
    Number,
    /// With the bit lengths of its counts.
    Matrix {
        rows: u8,
        cols: u8,
        sparse: bool,
    },
}

/// What a machine asks of its driver.
pub(super) enum Request<'f> {
    /// Run the stage, and [`store`](Machine::store) its outputs.
    Run(Arc<Stage>),
    /// Read this 1 x 1 matrix, and give it to [`set_size`](Machine::set_size).
    Read(NodeId),
    /// Read the [`operands`](Machine::operands), and [`decide`](Machine::decide).
    Test(&'f Step),
    /// Show the operands, and [`skip`](Machine::skip).
    Print(&'f Step),
    /// Run the stage for the program's outputs, if it has any.
    Finish(Arc<Stage>),
}

#[derive(Clone)]
pub(super) struct Machine<'f, M> {
    pub flow: &'f Flow,
    pub position: usize,
    pub states: Vec<State>,
    data: Vec<Option<Datum<M>>>,
}

impl<'f, M: Handle> Machine<'f, M> {
    /// A machine at the first step. The inputs are in the graph's order.
    pub fn new(flow: &'f Flow, inputs: &[Datum<M>]) -> Self {
        let nodes = flow.graph.nodes();
        let mut machine = Self {
            flow,
            position: 0,
            states: vec![State::Empty; nodes.len()],
            data: vec![None; nodes.len()],
        };
        for (id, node) in nodes.iter().enumerate() {
            match node.op {
                Op::Input(input) if !node.is_join() => machine.set(NodeId(id), inputs[input.0].clone()),
                _ => {}
            }
        }
        machine
    }

    /// The same machine, with descriptions for its values.
    pub fn described(&self) -> Machine<'f, Description> {
        let described = |datum: &Datum<M>| match datum {
            Datum::Number(number) => Datum::Number(*number),
            Datum::Matrix(matrix) => Datum::Matrix(matrix.description()),
        };
        let data = self.data.iter().map(|datum| datum.as_ref().map(described)).collect();
        Machine { flow: self.flow, position: self.position, states: self.states.clone(), data }
    }

    pub fn set(&mut self, node: NodeId, datum: Datum<M>) {
        self.states[node.0] = match &datum {
            Datum::Number(_) => State::Number,
            Datum::Matrix(matrix) => {
                let (described, bits) =
                    (matrix.description(), |count: u64| (u64::BITS - count.leading_zeros()) as u8);
                let (rows, cols) = described.shape();
                State::Matrix {
                    rows: bits(rows),
                    cols: bits(cols),
                    sparse: described.stored_entries().is_some(),
                }
            }
        };
        self.data[node.0] = Some(datum);
    }

    pub fn clear(&mut self, nodes: &[NodeId]) {
        for node in nodes {
            (self.states[node.0], self.data[node.0]) = (State::Empty, None);
        }
    }

    /// The node that a join of a branch stands for, or else the node itself.
    pub fn chosen(&self, mut node: NodeId) -> NodeId {
        while let State::Alias(other) = self.states[node.0] {
            node = other;
        }
        node
    }

    /// The node under which the value of `node` is stored.
    pub fn holder(&self, mut node: NodeId) -> NodeId {
        loop {
            node = self.chosen(node);
            match &self.flow.graph.nodes()[node.0] {
                same if same.op.is_identity() && !self.has(node) => node = same.args[0],
                _ => return node,
            }
        }
    }

    pub fn has(&self, node: NodeId) -> bool {
        self.data[node.0].is_some()
    }

    /// Whether the path taken has given a variable no value. A loop may carry such a one, but nothing may read it.
    pub fn is_unassigned(&self, node: NodeId) -> bool {
        let holder = self.holder(node);
        !self.has(holder) && self.flow.graph.nodes()[holder.0].is_join()
    }

    /// The value of a node that a request is about.
    pub fn get(&self, node: NodeId) -> &Datum<M> {
        self.data[self.holder(node).0].as_ref().expect("a request names only values that are there")
    }

    pub fn inputs(&self, stage: &Stage) -> InlineVec<Datum<M>> {
        stage.part.inputs.iter().map(|&node| self.get(node).clone()).collect()
    }

    /// Goes on until it needs its driver.
    pub fn next(&mut self) -> Result<Request<'f>> {
        loop {
            let (flow, position) = (self.flow, self.position);
            let step = flow.graph.steps().get(position);
            let lacks = |&node: &NodeId| !self.has(self.holder(node));
            if step.is_none() || flow.stops[position].opens_demands || flow.due(position).iter().any(lacks) {
                match self.action()? {
                    Some(Action::Evaluate(stage)) => {
                        self.evaluate(&stage)?;
                        continue;
                    }
                    Some(Action::Run(stage)) => return Ok(Request::Run(stage)),
                    Some(Action::Read(node)) => {
                        return self.check_scalar(node, "a size or a position").map(|()| Request::Read(node));
                    }
                    Some(Action::Finish(stage)) => return Ok(Request::Finish(stage)),
                    None => {}
                }
            }
            let step = step.expect("the end always has an action");
            match step.kind {
                StepKind::If | StepKind::While => {
                    self.operands().iter().try_for_each(|&node| self.check_scalar(node, "a test"))?;
                    return Ok(Request::Test(step));
                }
                StepKind::Print => {
                    step.args.iter().try_for_each(|&node| self.check_scalar(node, "what `print` shows"))?;
                    return Ok(Request::Print(step));
                }
                StepKind::Else => self.leave_branch(flow.stops[position].place.end, 0),
                StepKind::EndIf => self.leave_branch(position, 1),
                StepKind::Loop => self.start_turn(position, 0),
            }
        }
    }

    fn action(&self) -> Result<Option<Action>> {
        let known = || self.flow.stops[self.position].actions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, action)) = known().iter().rev().find(|(states, _)| *states == self.states) {
            return Ok(action.clone());
        }
        let (action, mut known) = (stages::action(self)?, known());
        let _evicted = (known.len() == MAX_ACTIONS).then(|| known.remove(0));
        known.push((self.states.clone(), action.clone()));
        drop(known);
        Ok(action)
    }

    fn evaluate(&mut self, stage: &Stage) -> Result<()> {
        let arguments: InlineVec<_> =
            stage.part.inputs.iter().map(|&node| self.get(node).description().argument()).collect();
        // As for any size: in f32, `seq(0, 1, step)` would lose its end if a step of 0.1 were rounded.
        let numbers = stage.part.graph.evaluate(&arguments, Precision::F64)?;
        stage.outputs.iter().zip(numbers).for_each(|(&node, number)| self.set(node, Datum::Number(number)));
        Ok(())
    }

    fn check_scalar(&self, node: NodeId, role: &str) -> Result<()> {
        if self.is_unassigned(node) {
            return Err(self.flow.unassigned(self.holder(node)));
        }
        let (rows, cols) = self.get(node).description().shape();
        if (rows, cols) == (1, 1) {
            return Ok(());
        }
        let span = self.flow.graph.steps().get(self.position).and_then(|step| step.span);
        let message =
            format!("{role} must be 1 x 1, but is made from {} of {rows} x {cols}", self.flow.named(node));
        Err(self.flow.error(span.or(self.flow.graph.nodes()[node.0].span), message))
    }

    fn leave_branch(&mut self, end: usize, arm: usize) {
        for join in &self.flow.graph.steps()[end].joins {
            self.states[join.node.0] = join.from[arm].map_or(State::Empty, State::Alias);
        }
        self.position = end + 1;
    }

    /// Starts the first turn of a loop, or with `path` 1 a later one.
    fn start_turn(&mut self, start: usize, path: usize) {
        let joins = self.flow.graph.steps()[start].joins.iter();
        let value = |node: Option<NodeId>| self.data[self.holder(node?).0].clone();
        let values: InlineVec<_> =
            joins.filter_map(|join| Some((join.node, value(join.from[path])?))).collect();
        self.clear(self.flow.born_in(start));
        values.into_iter().for_each(|(node, datum)| self.set(node, datum));
        self.position = start + 1;
    }

    /// Takes the outputs of a stage, and lets go of what is no longer needed.
    pub fn store(&mut self, stage: &Stage, outputs: impl IntoIterator<Item = M>) {
        self.clear(&stage.dead);
        stage.outputs.iter().zip(outputs).for_each(|(&node, matrix)| self.set(node, Datum::Matrix(matrix)));
    }

    pub fn set_size(&mut self, node: NodeId, number: f64) -> Result<()> {
        if self.flow.precision == Precision::F32 && number.abs() > MAX_WHOLE_F32 && number.is_finite() {
            let message = format!(
                "a size or a position depends on {}, which is {number}; above 2^24 an f32 may have been rounded, so run in f64",
                self.flow.named(node)
            );
            return Err(self.flow.error(self.flow.graph.nodes()[node.0].span, message));
        }
        self.set(node, Datum::Number(number));
        Ok(())
    }

    /// The values that the current test or `print` reads.
    pub fn operands(&self) -> &'f [NodeId] {
        match &self.flow.stops[self.position].test {
            Some(test) => &test.inputs,
            None => &self.flow.graph.steps()[self.position].args,
        }
    }

    /// Whether the current test holds, given the numbers of its operands.
    pub fn holds(&self, numbers: &[f64]) -> Result<bool> {
        let test = self.flow.stops[self.position].test.as_ref().expect("this step is a test");
        let arguments: InlineVec<_> = numbers.iter().copied().map(Argument::Number).collect();
        match test.graph.evaluate(&arguments, self.flow.precision)?[0] {
            value if value.is_nan() => {
                let span = self.flow.graph.steps()[self.position].span;
                Err(self.flow.error(span, "the test is NaN, which is neither true nor false".to_owned()))
            }
            value => Ok(value != 0.0),
        }
    }

    pub fn decide(&mut self, holds: bool) {
        let place = self.flow.stops[self.position].place;
        match (self.flow.graph.steps()[self.position].kind, holds, place.block) {
            (StepKind::While, true, Some(start)) => self.start_turn(start, 1),
            (StepKind::If, false, _) => self.position = place.end + 1,
            _ => self.skip(),
        }
    }

    pub fn skip(&mut self) {
        self.position += 1;
    }
}
