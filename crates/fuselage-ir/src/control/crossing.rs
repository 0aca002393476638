//! Finds the loops that a derivative would have to pass through. Only an unrolled loop has one.

use std::collections::{HashMap, HashSet};

use super::{Join, StepKind};
use crate::graph_builder::GraphBuilder;
use crate::{Error, ErrorKind, NodeId, Op, Span};

/// A loop that carries a value between the two operands of a `grad`.
pub(crate) struct Crossing {
    pub grad: Option<Span>,
    pub through: Option<Span>,
}

impl Crossing {
    pub fn error(&self) -> Error {
        let message = "`grad` cannot pass through a loop, unless it is a script's `for` whose count is a literal; \
                       if the loop's result is meant as a constant, write `detach` around it";
        Error::new(ErrorKind::Script, message).at(self.grad)
    }
}

impl GraphBuilder {
    /// The nodes must stand in the order in which they were written.
    pub fn crossing(&self) -> Option<Crossing> {
        let steps = &self.steps.all;
        steps.iter().find(|step| step.kind == StepKind::Loop)?;
        let joins: HashMap<NodeId, (usize, &Join)> = (steps.iter().enumerate())
            .flat_map(|(position, step)| step.joins.iter().map(move |join| (join.node, (position, join))))
            .collect();
        for grad in self.nodes.iter().filter(|node| node.op == Op::Grad) {
            // After a branch, the variable is that of the arm that ran.
            let (mut variables, mut seen) = (vec![(grad.args[1], None)], HashSet::new());
            while let Some((x, arm)) = variables.pop() {
                if let Some(through) = self.loop_between(grad.args[0], x, arm, &joins) {
                    return Some(Crossing { grad: grad.span, through: steps[through].span });
                }
                if let Some(&(end, join)) =
                    joins.get(&x).filter(|(end, _)| steps[*end].kind == StepKind::EndIf)
                {
                    let arms = (0..2).filter_map(|arm| Some((join.from[arm]?, Some((end, arm)))));
                    variables.extend(arms.filter(|&(x, _)| seen.insert(x)));
                }
            }
        }
        None
    }

    /// A loop that starts after `x`, and carries something from it to `y`, if one branch is known to take one `arm`.
    fn loop_between(
        &self,
        y: NodeId,
        x: NodeId,
        arm: Option<(usize, usize)>,
        joins: &HashMap<NodeId, (usize, &Join)>,
    ) -> Option<usize> {
        let is_input = matches!(self.nodes[x.0].op, Op::Input(_)) && !joins.contains_key(&x);
        let (mut pending, mut seen) = (vec![(y, None)], HashSet::new());
        while let Some((id, through)) = pending.pop() {
            let node = &self.nodes[id.0];
            if id == x && through.is_some() {
                return through;
            } else if (id <= x && !is_input) || !seen.insert((id, through.is_some())) {
                continue;
            }
            match joins.get(&id) {
                // The loop carries `x` too, and each of its turns starts with variables of its own.
                Some(&(step, _))
                    if self.steps.all[step].kind == StepKind::Loop
                        && joins.get(&x).is_some_and(|of_x| of_x.0 == step) => {}
                Some(&(step, join)) => {
                    let through = through.or((self.steps.all[step].kind == StepKind::Loop).then_some(step));
                    let paths = (0..2).filter(|&path| arm != Some((step, 1 - path)));
                    pending.extend(paths.filter_map(|path| Some((join.from[path]?, through))));
                }
                None if matches!(node.op, Op::Detach | Op::Nrow | Op::Ncol) => {}
                None => pending.extend(node.args.iter().map(|&arg| (arg, through))),
            }
        }
        None
    }
}
