//! A graph's steps as the blocks of a script.

use super::{Printer, Text, quoted};
use crate::{NodeId, StepKind, places};

impl Printer<'_> {
    /// Adds the lines of each step. A join's text is a variable that only these lines assign.
    pub(super) fn steps(&mut self, texts: &[Text]) {
        let steps = &self.graph.steps;
        let places = places(steps).expect("a graph's steps nest");
        // A loop assigns each join a turn late, through a second variable, since it keeps its value after the loop.
        let (mut loops, mut assigned) = (Vec::<(String, Vec<String>)>::new(), Vec::new());
        let code = |node: NodeId| texts[node.0].code.as_str();
        for (position, (step, place)) in steps.iter().zip(places.iter()).enumerate() {
            let set = |at: usize, path: usize, names: &[String]| {
                let values = names.iter().zip(&steps[at].joins);
                Vec::from_iter(
                    values.filter_map(|(name, join)| Some(format!("{name} = {}", code(join.from[path]?)))),
                )
            };
            let joins =
                |at: usize| Vec::from_iter(steps[at].joins.iter().map(|join| code(join.node).to_owned()));
            let lines = match step.kind {
                StepKind::If => vec![format!("if ({}) {{", code(step.args[0]))],
                StepKind::Else => {
                    [set(place.end, 0, &joins(place.end)), vec!["} else {".to_owned()]].concat()
                }
                StepKind::EndIf => [set(position, 1, &joins(position)), vec!["}".to_owned()]].concat(),
                StepKind::Loop => {
                    let next: Vec<_> = step.joins.iter().map(|_| self.variable(None)).collect();
                    let again = self.variable(None);
                    let mut lines = set(position, 0, &next);
                    lines.extend([format!("{again} = TRUE"), format!("while ({again}) {{")]);
                    lines.extend(
                        joins(position).iter().zip(&next).map(|(join, next)| format!("{join} = {next}")),
                    );
                    assigned.extend(next.iter().chain([&again]).cloned());
                    loops.push((again, next));
                    lines
                }
                StepKind::While => {
                    let (again, next) = loops.pop().expect("a loop is open");
                    let lines = set(place.block.expect("a loop is open"), 1, &next);
                    [lines, vec![format!("{again} = {}", code(step.args[0])), "}".to_owned()]].concat()
                }
                StepKind::Print => {
                    let labels: Vec<_> = step.labels.iter().map(|label| quoted(label)).collect();
                    let values =
                        labels.iter().zip(&step.args).map(|(label, &arg)| format!("{label} = {}", code(arg)));
                    assigned.extend(labels.iter().cloned());
                    values.chain([format!("print({})", labels.join(", "))]).collect()
                }
            };
            self.statements.extend(lines.into_iter().map(|line| (2 * position + 1, line)));
        }
        // A read keeps a name out of the default outputs.
        if !assigned.is_empty() {
            let line = format!("if (FALSE) {} = cbind({})", self.variable(None), assigned.join(", "));
            self.statements.push((2 * steps.len(), line));
        }
    }
}

/// The lines, indented by the blocks that they are in.
pub(super) fn indented(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut depth = 0;
    let indent = |line: String| {
        depth -= usize::from(line.starts_with('}'));
        let indented = "  ".repeat(depth.min(crate::MAX_BLOCK_NESTING)) + &line;
        depth += usize::from(line.ends_with('{'));
        indented
    };
    lines.map(indent).collect()
}
