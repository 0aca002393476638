//! The one way to make a [`Graph`]. The parser, the builder and the JSON reader all use it, so they share
//! one verifier and arrive at one canonical form.

use std::collections::{HashMap, HashSet};

use crate::control::Steps;
use crate::graph::post_order;
use crate::op::OpKey;
use crate::{Error, ErrorKind, Func, Graph, InputId, MAX_NODES, Node, NodeId, Op, Span, Step};

/// A graph under construction. It may hold dead code, and has not been verified.
#[derive(Default)]
pub(crate) struct GraphBuilder {
    pub nodes: Vec<Node>,
    pub steps: Steps,
    /// The turn counters of the loops that are open.
    pub turns: Vec<NodeId>,
    known: HashMap<(OpKey, Vec<NodeId>), NodeId>,
    inputs: Vec<String>,
    input_nodes: HashMap<String, NodeId>,
    /// The draws without a seed so far.
    pub draws: u64,
}

impl GraphBuilder {
    /// The input called `name`. Inputs are ordered by their first mention.
    pub fn input(&mut self, name: &str, span: Option<Span>) -> NodeId {
        if let Some(&node) = self.input_nodes.get(name) {
            return node;
        }
        let node = self.push(Op::Input(InputId(self.inputs.len())), Vec::new(), span);
        self.inputs.push(name.to_owned());
        self.input_nodes.insert(name.to_owned(), node);
        node
    }

    /// The node that applies `op` to `args`, which this builder gave out. It is new unless an equal one exists.
    pub fn push(&mut self, op: Op, args: Vec<NodeId>, span: Option<Span>) -> NodeId {
        // A script has no other way to write a negative literal.
        if let (Op::Map(Func::Neg), &[operand]) = (op, args.as_slice())
            && let Op::Literal(value) = self.nodes[operand.0].op
        {
            return self.push(Op::Literal(-value), Vec::new(), span);
        }
        if op == Op::Variable {
            return self.fresh(op, args, span);
        }
        // `byrow` is kept only where it is FALSE and may matter.
        if let (Op::Fill, &[value, rows, cols, by_rows]) = (op, args.as_slice())
            && (self.literal(value).is_some() || self.literal(by_rows) != Some(0.0))
        {
            return self.push(op, vec![value, rows, cols], span);
        }
        *self.known.entry((op.key(), args.clone())).or_insert_with(|| {
            self.nodes.push(Node { op, args, name: None, span });
            NodeId(self.nodes.len() - 1)
        })
    }

    /// A variable with the value of `node`, which `grad` tells from all other values. It is always new, unless `node` is a
    /// variable that has no name yet.
    pub fn variable(&mut self, node: NodeId) -> NodeId {
        match self.nodes[node.0] {
            Node { op: Op::Variable, name: None, .. } => node,
            Node { span, .. } => self.push(Op::Variable, vec![node], span),
        }
    }

    /// Whether `grad` can differentiate by `node`.
    pub fn is_variable(&self, node: NodeId) -> bool {
        matches!(self.nodes[node.0].op, Op::Input(_) | Op::Variable)
    }

    /// A node that is never merged with an equal one.
    pub fn fresh(&mut self, op: Op, args: Vec<NodeId>, span: Option<Span>) -> NodeId {
        self.nodes.push(Node { op, args, name: None, span });
        NodeId(self.nodes.len() - 1)
    }

    /// The input called `name`, if anything has read it.
    pub fn find_input(&self, name: &str) -> Option<NodeId> {
        self.input_nodes.get(name).copied()
    }

    /// The value of `node`, if it is a literal.
    pub fn literal(&self, node: NodeId) -> Option<f64> {
        if let Op::Literal(value) = self.nodes[node.0].op { Some(value) } else { None }
    }

    /// Records that `node` was assigned to a variable, unless it has a name already.
    pub fn name(&mut self, node: NodeId, name: &str) {
        self.nodes[node.0].name.get_or_insert_with(|| name.to_owned());
    }

    /// Verifies the graph, drops what no output needs, and puts the rest in canonical order.
    pub fn finish(self, outputs: Vec<(String, NodeId)>) -> Result<Graph, Error> {
        self.verify(&outputs)?;
        let mut roots: Vec<NodeId> = outputs.iter().map(|&(_, node)| node).collect();
        let mut steps = self.steps.needed(&self.nodes, &roots)?;
        if let Some(excess) = steps.get(MAX_NODES) {
            let message = format!("the program has {} steps, over the limit of {MAX_NODES}", steps.len());
            return Err(Error::new(ErrorKind::Limit, message).at(excess.span));
        }
        roots.splice(..0, steps.iter_mut().flat_map(Step::nodes).map(|node| *node));
        let order = post_order(&roots, |node| &self.nodes[node.0].args);
        if let Some(excess) = order.get(MAX_NODES) {
            let message = format!("the program has {} nodes, over the limit of {MAX_NODES}", order.len());
            return Err(Error::new(ErrorKind::Limit, message).at(self.nodes[excess.0].span));
        }
        let mut moved = vec![None; self.nodes.len()];
        for (position, node) in order.iter().enumerate() {
            moved[node.0] = Some(NodeId(position));
        }

        let (mut inputs, mut unused_inputs, mut input_ids) = (Vec::new(), Vec::new(), Vec::new());
        for name in self.inputs {
            input_ids.push(InputId(inputs.len()));
            let used = moved[self.input_nodes[&name].0].is_some();
            if used { &mut inputs } else { &mut unused_inputs }.push(name);
        }

        let renumber = |node: NodeId| moved[node.0].expect("the walk reaches every output and operand");
        let nodes = order.iter().map(|id| {
            let mut node = self.nodes[id.0].clone();
            node.args.iter_mut().for_each(|arg| *arg = renumber(*arg));
            if let (false, Op::Input(input)) = (node.is_join(), &mut node.op) {
                *input = input_ids[input.0];
            }
            node
        });
        let outputs = outputs.into_iter().map(|(name, node)| (name, renumber(node))).collect();
        steps.iter_mut().flat_map(Step::nodes).for_each(|node| *node = renumber(*node));
        Ok(Graph { nodes: nodes.collect(), inputs, outputs, unused_inputs, steps, script: None })
    }

    /// Checks what holds of every graph. Operands come first by construction, so there is no cycle to look for.
    fn verify(&self, outputs: &[(String, NodeId)]) -> Result<(), Error> {
        if outputs.is_empty() && !self.prints() {
            return Err(Error::graph("the graph has no outputs"));
        }
        let mut seen = HashSet::new();
        if let Some((name, _)) = outputs.iter().find(|(name, _)| !seen.insert(name)) {
            return Err(Error::graph(format!("two outputs are named `{name}`")));
        }
        let variables = self.nodes.iter().filter_map(|node| node.name.as_ref());
        for name in self.inputs.iter().chain(outputs.iter().map(|(name, _)| name)).chain(variables) {
            check_name(name).map_err(Error::graph)?;
        }
        for node in &self.nodes {
            check_arity(node.op.spelling(), node.op.arity(), node.args.len()).map_err(Error::graph)?;
        }
        Ok(())
    }
}

/// A name is any text on one line: it is not empty and has no control characters.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    if name.is_empty() {
        Err("a name cannot be empty".to_owned())
    } else if name.chars().any(char::is_control) {
        Err(format!("the name {name:?} has a control character"))
    } else {
        Ok(())
    }
}

/// Checks that the operation which the user knows as `name` takes `given` operands.
pub(crate) fn check_arity(name: &str, (least, most): (usize, usize), given: usize) -> Result<(), String> {
    if (least..=most).contains(&given) {
        return Ok(());
    }
    Err(format!("`{name}` takes {}, not {given}", count_in_words(least, most)))
}

/// A range of argument counts, as messages give it.
pub(crate) fn count_in_words(least: usize, most: usize) -> String {
    match (least, most) {
        (1, 1) => "1 argument".to_owned(),
        (_, usize::MAX) => format!("{least} or more arguments"),
        _ if least == most => format!("{least} arguments"),
        _ if least + 1 == most => format!("{least} or {most} arguments"),
        _ => format!("{least} to {most} arguments"),
    }
}
