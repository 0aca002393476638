//! An explanation as a drawing.

use std::collections::HashMap;

use fuselage_plan::BufferId;

use super::text::Traffic;
use super::{Explanation, Operand};

impl Explanation {
    /// A Graphviz drawing, with a box for each operator and an ellipse for each matrix in memory.
    pub fn to_graphviz(&self) -> String {
        let mut lines = vec!["digraph plan {".to_owned(), "  node [fontname=\"monospace\"];".to_owned()];
        let mut ellipses: HashMap<BufferId, usize> = HashMap::new();
        for (index, operator) in self.operators.iter().enumerate() {
            let (template, traffic) =
                (operator.template, Traffic(operator.moved_bytes, operator.unfused_bytes));
            let label: String = format!("{template}\n{}\n{traffic}", operator.text)
                .lines()
                .map(|line| quoted(line) + "\\l")
                .collect();
            lines.push(format!("  operator{index} [shape=box, label=\"{label}\"];"));
            let reads = operator.reads.iter().map(|operand| (operand, true));
            for (operand, is_read) in reads.chain(operator.writes.iter().map(|operand| (operand, false))) {
                let value = *ellipses.entry(operand.buffer).or_insert_with(|| {
                    lines.push(format!("  value{} [label=\"{}\"];", lines.len(), quoted(&operand.name)));
                    lines.len() - 1
                });
                let (value, operator) = (format!("value{value}"), format!("operator{index}"));
                let (from, to) = if is_read { (value, operator) } else { (operator, value) };
                let (Operand { rows, cols, .. }, kind) =
                    (operand, if operand.sparse { ", sparse" } else { "" });
                lines.push(format!("  {from} -> {to} [label=\" {rows} x {cols}{kind}\"];"));
            }
        }
        for (number, pass) in (1..).zip(&self.passes) {
            let members: String = pass.operators.clone().map(|index| format!(" operator{index};")).collect();
            let label = quoted(&format!("pass {number}: {pass}"));
            lines.push(format!("  subgraph cluster{number} {{ label=\"{label}\";{members} }}"));
        }
        lines.join("\n") + "\n}\n"
    }
}

/// Text that stays text inside a Graphviz string.
fn quoted(text: &str) -> String {
    text.replace(char::is_control, " ").replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
