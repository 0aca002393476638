//! A plan as plain data, as text, as JSON and as a drawing.

use std::collections::HashMap;
use std::fmt;

use fuselage_plan::{BufferId, View};
use serde::Serialize;

use crate::{Description, Graph, Precision, Result, description};

/// The operators that compute a graph, and the bytes that they move.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The operators, in the order in which they run.
    pub operators: Vec<ExplainedOperator>,
    /// The bytes that they read and write.
    pub moved_bytes: u64,
    /// The bytes that one pass for each operation would read and write.
    pub unfused_bytes: u64,
}

/// One pass over memory.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExplainedOperator {
    /// Its kind: `cell`, `multi_agg`, `row` or `library`.
    pub template: &'static str,
    /// What it computes, one assignment to a line.
    pub text: String,
    /// Why its results go to memory instead of being fused into their readers.
    pub cuts: Vec<String>,
    /// The matrices that it reads.
    pub reads: Vec<Operand>,
    /// The matrices that it writes.
    pub writes: Vec<Operand>,
    /// The bytes that it reads and writes.
    pub moved_bytes: u64,
    /// The bytes that one pass for each of its operations would read and write.
    pub unfused_bytes: u64,
}

/// A matrix, or a part of one, as an operator sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Operand {
    /// The name of the input, output or temporary.
    pub name: String,
    /// The rows that are used.
    pub rows: u64,
    /// The columns that are used.
    pub cols: u64,
    #[serde(skip)]
    buffer: BufferId,
}

/// The operators that an engine of this precision uses for such inputs, on any device.
pub fn explain(graph: &Graph, precision: Precision, inputs: &[(&str, Description)]) -> Result<Explanation> {
    let (plan, arguments) = description::plan(graph, precision, inputs)?;
    let operands = |views: Vec<View>| {
        let mut operands = Vec::new();
        for View { buffer, shape, .. } in views {
            let (rows, cols) = (shape.rows.of(&arguments), shape.cols.of(&arguments));
            let operand = Operand { name: plan.buffers[buffer.0].name.clone(), rows, cols, buffer };
            if !operands.contains(&operand) {
                operands.push(operand);
            }
        }
        operands
    };
    let operators: Vec<_> = (plan.operators.iter())
        .map(|operator| ExplainedOperator {
            template: operator.template().name(),
            text: operator.text.clone(),
            cuts: operator.cuts.clone(),
            reads: operands(operator.reads()),
            writes: operands(operator.writes()),
            moved_bytes: plan.moved_bytes(operator, &arguments),
            unfused_bytes: plan.unfused_bytes(operator, &arguments),
        })
        .collect();
    let total =
        |bytes: fn(&ExplainedOperator) -> u64| operators.iter().map(bytes).fold(0, u64::saturating_add);
    let (moved_bytes, unfused_bytes) =
        (total(|operator| operator.moved_bytes), total(|operator| operator.unfused_bytes));
    Ok(Explanation { operators, moved_bytes, unfused_bytes })
}

impl Explanation {
    /// The same fields as a JSON object.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("strings, counts and lists are always JSON")
    }

    /// A Graphviz drawing, with a box for each operator and an ellipse for each matrix in memory.
    pub fn to_graphviz(&self) -> String {
        let mut lines = vec!["digraph plan {".to_owned(), "  node [fontname=\"monospace\"];".to_owned()];
        // Each buffer's ellipse, and whether it was read. A temporary that is written after that holds a new value.
        let mut values: HashMap<BufferId, (usize, bool)> = HashMap::new();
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
                let current = values.get(&operand.buffer).filter(|(_, was_read)| is_read || !was_read);
                let value = current.map(|&(value, _)| value).unwrap_or_else(|| {
                    lines.push(format!("  value{} [label=\"{}\"];", lines.len(), quoted(&operand.name)));
                    lines.len() - 1
                });
                values.insert(operand.buffer, (value, is_read));
                let (value, operator) = (format!("value{value}"), format!("operator{index}"));
                let (from, to) = if is_read { (value, operator) } else { (operator, value) };
                lines.push(format!("  {from} -> {to} [label=\" {} x {}\"];", operand.rows, operand.cols));
            }
        }
        lines.join("\n") + "\n}\n"
    }
}

/// Text that stays text inside a Graphviz string.
fn quoted(text: &str) -> String {
    text.replace(char::is_control, " ").replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let list = |operands: &[Operand]| match operands {
            [] => "nothing".to_owned(),
            _ => operands.iter().map(Operand::to_string).collect::<Vec<_>>().join(", "),
        };
        for (number, operator) in (1..).zip(&self.operators) {
            writeln!(f, "{number}. {}", operator.template)?;
            operator.text.lines().try_for_each(|line| writeln!(f, "     {line}"))?;
            writeln!(f, "   reads  {}", list(&operator.reads))?;
            writeln!(f, "   writes {}", list(&operator.writes))?;
            operator.cuts.iter().try_for_each(|cut| writeln!(f, "   cut    {cut}"))?;
            writeln!(f, "   moves  {}", Traffic(operator.moved_bytes, operator.unfused_bytes))?;
        }
        let (count, traffic) = (self.operators.len(), Traffic(self.moved_bytes, self.unfused_bytes));
        write!(f, "{count} {} {traffic}", if count == 1 { "operator moves" } else { "operators move" })
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({} x {})", self.name, self.rows, self.cols)
    }
}

/// The bytes moved, and those that would be without fusion.
struct Traffic(u64, u64);

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self(moved, unfused) = *self;
        write!(
            f,
            "{} ({} unfused, {} saved)",
            size(moved),
            size(unfused),
            size(unfused.saturating_sub(moved))
        )
    }
}

fn size(bytes: u64) -> String {
    const UNITS: [&str; 6] = ["kB", "MB", "GB", "TB", "PB", "EB"];
    match bytes.checked_ilog(1000) {
        None | Some(0) => format!("{bytes} B"),
        Some(power) => {
            format!("{:.1} {}", bytes as f64 / 1000f64.powi(power as i32), UNITS[power as usize - 1])
        }
    }
}
