//! A part of a graph as a graph of its own, without steps. A program with steps runs as a series of these.

use std::collections::{HashMap, HashSet};

use crate::{Argument, Error, Graph, InputId, Node, NodeId, Op, Precision};

/// Where a part gets an operand from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// It computes this node, which is neither an input nor a join.
    Computed(NodeId),
    /// The value of this node is one of its inputs.
    Given(NodeId),
}

/// A graph that computes some nodes of another.
#[derive(Clone, Debug)]
pub struct Part {
    /// The graph.
    pub graph: Graph,
    /// The node of the whole that each of its inputs stands for.
    pub inputs: Vec<NodeId>,
    /// The same for each of its nodes.
    pub origins: Vec<NodeId>,
}

impl Graph {
    /// The part that computes `outputs`. `source` says where a node's operand at a position comes from, or with no
    /// node, an output.
    /// Outputs without a name are named after their nodes.
    #[doc(hidden)]
    pub fn part<E>(
        &self,
        outputs: &[(Option<&str>, NodeId)],
        mut source: impl FnMut(Option<(NodeId, usize)>, NodeId) -> Result<Source, E>,
    ) -> Result<Part, E> {
        let mut graph = Graph { script: self.script.clone(), ..Graph::empty() };
        let (mut inputs, mut origins, mut ids) = (Vec::new(), Vec::new(), HashMap::new());
        let (mut names, mut roots) = (HashSet::new(), Vec::new());
        for &(_, output) in outputs {
            let root = source(None, output)?;
            let mut pending = vec![(root, None)];
            while let Some((next, operands)) = pending.pop() {
                let (origin, op, args) = match (next, operands) {
                    _ if ids.contains_key(&next) => continue,
                    (Source::Computed(id), None) => {
                        let operands = self.nodes[id.0].args.iter().enumerate();
                        let operands = operands.map(|(position, &arg)| source(Some((id, position)), arg));
                        let operands: Vec<_> = operands.collect::<Result<_, _>>()?;
                        pending.push((next, Some(operands.clone())));
                        pending.extend(operands.into_iter().rev().map(|operand| (operand, None)));
                        continue;
                    }
                    (Source::Computed(id), Some(operands)) => {
                        (id, self.nodes[id.0].op, operands.iter().map(|operand| ids[operand]).collect())
                    }
                    (Source::Given(id), _) => {
                        graph.inputs.push(self.unique_name(id, &mut names));
                        inputs.push(id);
                        (id, Op::Input(InputId(inputs.len() - 1)), Vec::new())
                    }
                };
                ids.insert(next, NodeId(origins.len()));
                origins.push(origin);
                graph.nodes.push(Node { op, args, ..self.nodes[origin.0].clone() });
            }
            roots.push(ids[&root]);
        }
        for (&(name, output), root) in outputs.iter().zip(roots) {
            let name = name.map_or_else(|| self.unique_name(output, &mut names), str::to_owned);
            graph.outputs.push((name, root));
        }
        Ok(Part { graph, inputs, origins })
    }

    /// The name of the input or the variable that a node is.
    #[doc(hidden)]
    pub fn name_of(&self, id: NodeId) -> Option<&str> {
        match &self.nodes[id.0] {
            Node { op: Op::Input(input), .. } if input.0 < self.inputs.len() => Some(&self.inputs[input.0]),
            node => node.name.as_deref(),
        }
    }

    /// The name of a node, with a prime for each earlier value of that name.
    fn unique_name(&self, id: NodeId, taken: &mut HashSet<String>) -> String {
        let mut name = self.name_of(id).map_or_else(|| format!("value{}", id.0), str::to_owned);
        // Primes for thousands of values would take quadratic room.
        if taken.contains(&format!("{name}''")) {
            name = format!("{name}.{}", id.0);
        }
        while !taken.insert(name.clone()) {
            name.push('\'');
        }
        name
    }

    /// Works out the outputs on the host. They may depend only on numbers and on shapes.
    ///
    /// Whole numbers are exact, so that they can count turns and rows. Others are rounded to `precision`.
    #[doc(hidden)]
    pub fn evaluate(&self, arguments: &[Argument], precision: Precision) -> Result<Vec<f64>, Error> {
        let reads_shapes = self.nodes.iter().any(|node| matches!(node.op, Op::Nrow | Op::Ncol));
        let shapes = if reads_shapes { self.infer(arguments)?.shapes } else { Vec::new() };
        let (mut values, mut operands) = (Vec::<f64>::with_capacity(self.nodes.len()), Vec::new());
        for node in &self.nodes {
            operands.clear();
            operands.extend(node.args.iter().map(|arg| values[arg.0]));
            let value = match node.op {
                Op::Literal(value) => value,
                Op::Input(input) if let Argument::Number(value) = arguments[input.0] => value,
                Op::Map(func) => (func.info().eval)(&operands),
                Op::Nrow => shapes[node.args[0].0].rows.of(arguments) as f64,
                Op::Ncol => shapes[node.args[0].0].cols.of(arguments) as f64,
                op if op.is_identity() => operands[0],
                // Only its shape is read.
                _ => f64::NAN,
            };
            let is_exact = precision == Precision::F64 || (value.fract() == 0.0 && value.abs() <= MAX_WHOLE);
            values.push(if is_exact { value } else { f64::from(value as f32) });
        }
        Ok(self.outputs.iter().map(|(_, node)| values[node.0]).collect())
    }

    /// The line of the script on which a span starts.
    #[doc(hidden)]
    pub fn line_of(&self, span: Option<crate::Span>) -> Option<usize> {
        self.located(Error::graph("").at(span)).line()
    }

    /// An error at a place in this graph's script.
    #[doc(hidden)]
    pub fn located(&self, error: Error) -> Error {
        error.within(self.script.as_deref().unwrap_or_default())
    }
}

/// Up to here, an f64 holds every whole number.
const MAX_WHOLE: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
