//! Finds the loops that a derivative would have to pass through. Only an unrolled loop has one.

use std::collections::{HashMap, HashSet};

use super::{Join, StepKind};
use crate::grad::has_slope;
use crate::graph_builder::GraphBuilder;
use crate::{Error, ErrorKind, NodeId, Op, Span};

/// A loop that carries a value between the two operands of a `grad`.
pub(crate) struct Crossing {
    pub grad: Option<Span>,
    pub through: Option<Span>,
    /// Whether the loop carries the variable too, as in `loss = f(w); while (...) { w = w - grad(loss, w); loss = f(w) }`.
    pub carries_variable: bool,
}

impl Crossing {
    pub fn error(&self) -> Error {
        let advice = match self.carries_variable {
            true => {
                "a value here is computed from the variable in the turn before: compute it in the turn of the `grad`, or"
            }
            false => "if the loop's result is meant as a constant,",
        };
        let message = format!(
            "`grad` cannot pass through a loop, unless it is a script's `for` whose count is a literal; {advice} write `detach` around it"
        );
        Error::new(ErrorKind::Script, message).at(self.grad)
    }
}

/// The ways in which slopes can go through a graph under construction.
struct Slopes<'a> {
    builder: &'a GraphBuilder,
    /// Each join with the position of its step.
    joins: HashMap<NodeId, (usize, &'a Join)>,
}

/// The end of a branch, and the arm that it is known to take.
type Arm = Option<(usize, usize)>;

impl GraphBuilder {
    /// The nodes must stand in the order in which they were written. A loop that carries the variable comes first, since
    /// that no longer shows once it is unrolled for another reason.
    pub fn crossing(&self) -> Option<Crossing> {
        let steps = &self.steps.all;
        steps.iter().find(|step| step.kind == StepKind::Loop)?;
        let joins = (steps.iter().enumerate())
            .flat_map(|(position, step)| step.joins.iter().map(move |join| (join.node, (position, join))));
        let (slopes, mut first) = (Slopes { builder: self, joins: joins.collect() }, None);
        for grad in self.nodes.iter().filter(|node| node.op == Op::Grad) {
            for (x, arm) in slopes.variables(grad.args[1]) {
                let crossing = |carries_variable| {
                    move |step: usize| Crossing {
                        grad: grad.span,
                        through: steps[step].span,
                        carries_variable,
                    }
                };
                if let Some(step) = slopes.turn_between(grad.args[0], x) {
                    return Some(crossing(true)(step));
                }
                first = first.or_else(|| slopes.loop_between(grad.args[0], x, arm).map(crossing(false)));
            }
        }
        first
    }
}

impl Slopes<'_> {
    fn join(&self, id: NodeId, kind: StepKind) -> Option<(usize, &Join)> {
        self.joins.get(&id).copied().filter(|&(step, _)| self.builder.steps.all[step].kind == kind)
    }

    /// The variables that `x` may be. After a branch, it is that of the arm that ran.
    fn variables(&self, x: NodeId) -> Vec<(NodeId, Arm)> {
        let (mut found, mut seen, mut next) = (vec![(x, None)], HashSet::new(), 0);
        while let Some(&(x, _)) = found.get(next) {
            if let Some((end, join)) = self.join(x, StepKind::EndIf) {
                let arms = (0..2).filter_map(|arm| Some((join.from[arm]?, Some((end, arm)))));
                found.extend(arms.filter(|&(x, _)| seen.insert(x)));
            }
            next += 1;
        }
        found
    }

    /// The nodes that a slope reaches from `y` on its way back to `x`, each with the first loop that it has crossed. It
    /// stops at the values that a loop carries beside `x`.
    fn walk(&self, y: NodeId, x: NodeId, arm: Arm) -> impl Iterator<Item = (NodeId, Option<usize>)> {
        let nodes = &self.builder.nodes;
        let is_input = matches!(nodes[x.0].op, Op::Input(_)) && !nodes[x.0].is_join();
        let own_loop = self.join(x, StepKind::Loop).map(|(step, _)| step);
        let (mut pending, mut seen) = (vec![(y, None)], HashSet::new());
        std::iter::from_fn(move || {
            let (id, through) = pending.pop()?;
            match self.joins.get(&id) {
                _ if (id <= x && !is_input) || !seen.insert((id, through.is_some())) => {}
                Some(&(step, _)) if Some(step) == own_loop => {}
                Some(&(step, join)) => {
                    let through = through.or(self.join(id, StepKind::Loop).map(|_| step));
                    let paths = (0..2).filter(|&path| arm != Some((step, 1 - path)));
                    pending.extend(paths.filter_map(|path| Some((join.from[path]?, through))));
                }
                None if !has_slope(nodes[id.0].op) => {}
                None => pending.extend(nodes[id.0].args.iter().map(|&arg| (arg, through))),
            }
            Some((id, through))
        })
    }

    /// A loop that starts after `x`, and carries something from it to `y`.
    fn loop_between(&self, y: NodeId, x: NodeId, arm: Arm) -> Option<usize> {
        self.walk(y, x, arm).find_map(|(id, through)| through.filter(|_| id == x))
    }

    /// The loop that carries `x`, if `y` depends on another of its values that *follows* `x`: it is computed from `x` before
    /// the loop, and again from each new `x`. Any other carried value is a variable of its own in each turn.
    fn turn_between(&self, y: NodeId, x: NodeId) -> Option<usize> {
        let (step, of_x) = self.join(x, StepKind::Loop)?;
        let is_computed_from = |value: NodeId, from: NodeId| {
            let mut variables = self.variables(from).into_iter().filter(|&(variable, _)| variable != x);
            variables.any(|(variable, arm)| self.walk(value, variable, arm).any(|(id, _)| id == variable))
        };
        let follows = |other: &Join| {
            (0..2).all(|path| {
                other.from[path].zip(of_x.from[path]).is_some_and(|(a, b)| is_computed_from(a, b))
            })
        };
        let mut carried = self.walk(y, x, None).filter_map(|(id, _)| self.join(id, StepKind::Loop));
        carried.any(|(of, other)| of == step && other.node != x && follows(other)).then_some(step)
    }
}
