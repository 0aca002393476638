//! A graph as a script that parses back to it.
//!
//! A node gets a statement of its own if it is used twice, or if the expression around it would grow too deep.
//! The outputs are assigned last and never read, which makes them the script's default outputs.

mod steps;

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use super::Precedence;
use super::lexer::{starts_number, word_length, word_value};
use crate::{Graph, InputId, NodeId, Notation, Op};

/// The most levels of operations in one statement. A level opens at most two brackets, so this is far below the
/// limit on nesting, and it keeps lines readable.
const MAX_HEIGHT: usize = 24;

/// A longer name is not repeated at each use, or the text would grow with the product of its length and its uses.
const MAX_REPEATED_BYTES: usize = 128;

/// The script's text parses back to an equal graph, provided that it is within the limit on a script's length and
/// that no literal is a NaN with a payload, which a script cannot spell. With loops or branches, it parses to a graph that
/// computes the same from the same inputs, if the seeds of its draws are given.
impl fmt::Display for Graph {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&Printer::new(self).script().join("\n"))
    }
}

/// The text that stands for a node where it is used.
struct Text {
    code: String,
    precedence: Precedence,
    height: usize,
    /// The inputs that `code` reads, from left to right.
    reads: Vec<InputId>,
}

impl Text {
    fn atom(code: String) -> Self {
        Self { code, precedence: Precedence::Atom, height: 0, reads: Vec::new() }
    }

    fn bracketed_if(&self, needed: bool) -> Cow<'_, str> {
        if needed { format!("({})", self.code).into() } else { self.code.as_str().into() }
    }
}

struct Printer<'a> {
    graph: &'a Graph,
    taken: HashSet<Cow<'a, str>>,
    temporaries: usize,
    /// Each with its rank: twice the number of steps before it, and one more if it is a part of the next.
    statements: Vec<(usize, String)>,
    /// The inputs that the statements read, in order.
    reads: Vec<InputId>,
}

impl<'a> Printer<'a> {
    fn new(graph: &'a Graph) -> Self {
        let names = graph.inputs.iter().chain(graph.outputs.iter().map(|(name, _)| name));
        let names = names.chain(graph.steps.iter().flat_map(|step| &step.labels));
        let taken = names.map(Cow::from).collect();
        Self { graph, taken, temporaries: 0, statements: Vec::new(), reads: Vec::new() }
    }

    fn script(mut self) -> Vec<String> {
        let graph = self.graph;
        // An input is read under another name if an output takes its name before the last statement.
        let labels = graph.steps.iter().flat_map(|step| &step.labels);
        let overwritten: HashSet<_> =
            graph.outputs.iter().rev().skip(1).map(|(name, _)| name).chain(labels).collect();
        let needs_alias = |name: &String| overwritten.contains(name) || name.len() > MAX_REPEATED_BYTES;
        let aliases: Vec<String> = (graph.inputs.iter())
            .map(|name| if needs_alias(name) { self.variable(None) } else { name.clone() })
            .collect();

        let mut uses = vec![0; graph.nodes.len()];
        let operands = graph.nodes.iter().flat_map(|node| &node.args);
        operands.chain(graph.outputs.iter().map(|(_, node)| node)).for_each(|node| uses[node.0] += 1);

        for step in &graph.steps {
            let joined = step.joins.iter().flat_map(|join| join.from.iter().flatten());
            step.args.iter().chain(joined).for_each(|node| uses[node.0] += 1);
        }

        let mut texts = Vec::with_capacity(graph.nodes.len());
        for ((node, uses), birth) in graph.nodes.iter().zip(uses).zip(graph.births()) {
            let mut text = match node.op {
                _ if node.is_join() => Text::atom(quoted(&self.variable(node.name.as_deref()))),
                Op::Input(input) => Text { reads: vec![input], ..Text::atom(quoted(&aliases[input.0])) },
                Op::Literal(value) => {
                    Text { precedence: Precedence::of(node.op), ..Text::atom(number(value)) }
                }
                op => operation(graph, op, &node.args, &texts),
            };
            if text.height >= MAX_HEIGHT || (text.height > 0 && uses > 1) {
                let name = self.variable(node.name.as_deref());
                self.assign(&name, &text, 2 * birth);
                text = Text::atom(quoted(&name));
            }
            texts.push(text);
        }
        self.steps(&texts);
        for (name, node) in &graph.outputs {
            self.assign(name, &texts[node.0], usize::MAX);
        }

        // Inputs are ordered by their first reading, so they are all read at the top if the rest would not do.
        let mut seen = HashSet::new();
        let in_order = self.reads.iter().filter(|&input| seen.insert(input)).is_sorted();
        if !in_order || !graph.steps.is_empty() || aliases != graph.inputs {
            let header = aliases.iter().zip(&graph.inputs);
            self.statements.splice(
                ..0,
                header.map(|(alias, name)| (0, format!("{} = {}", quoted(alias), quoted(name)))),
            );
        }
        self.statements.sort_by_key(|&(rank, _)| rank);
        steps::indented(self.statements.into_iter().map(|(_, line)| line))
    }

    /// A name that nothing else has: `wanted` if it is free.
    fn variable(&mut self, wanted: Option<&'a str>) -> String {
        let mut candidate = wanted.filter(|name| name.len() <= MAX_REPEATED_BYTES).map(Cow::from);
        loop {
            if let Some(name) = candidate.filter(|name| self.taken.insert(name.clone())) {
                return name.into_owned();
            }
            self.temporaries += 1;
            candidate = Some(format!("t{}", self.temporaries).into());
        }
    }

    fn assign(&mut self, name: &str, text: &Text, rank: usize) {
        self.statements.push((rank, format!("{} = {}", quoted(name), text.code)));
        self.reads.extend(&text.reads);
    }
}

fn operation(graph: &Graph, op: Op, args: &[NodeId], texts: &[Text]) -> Text {
    let operands: Vec<_> = args.iter().map(|arg| &texts[arg.0]).collect();
    let (spelling, precedence) = (op.spelling(), Precedence::of(op));
    let notation = match op {
        Op::Map(func) => func.info().notation,
        Op::MatMul => Notation::Infix,
        _ => Notation::Call,
    };
    let code = match (notation, operands.as_slice()) {
        (_, [matrix, positions]) if op == Op::Gather => {
            format!("{}[{}, ]", matrix.bracketed_if(matrix.precedence < Precedence::Atom), positions.code)
        }
        (_, [matrix, first, last]) if matches!(op, Op::Rows | Op::Columns) => {
            let [matrix, from, to] =
                [matrix, first, last].map(|text| text.bracketed_if(text.precedence < Precedence::Atom));
            if op == Op::Rows {
                format!("{matrix}[{from}:{to}, ]")
            } else if args[1] == args[2] {
                format!("{matrix}[, {}]", first.code)
            } else {
                format!("{matrix}[, {from}:{to}]")
            }
        }
        (Notation::Prefix, [operand]) => {
            format!("{spelling}{}", operand.bracketed_if(operand.precedence < Precedence::Sign))
        }
        (Notation::Infix, [left, right]) => {
            // Few readers know that `%*%` binds tighter than `*`, so that grouping is spelt out.
            let loose = |inner| {
                inner < precedence || (inner, precedence) == (Precedence::Percent, Precedence::Product)
            };
            let left = left.bracketed_if(
                loose(left.precedence) || (left.precedence == precedence && !precedence.groups_left()),
            );
            let right = right.bracketed_if(loose(right.precedence) || right.precedence == precedence);
            format!("{left} {spelling} {right}")
        }
        _ => {
            let literal = |arg: &NodeId| {
                if let Op::Literal(value) = graph.nodes[arg.0].op { Some(value) } else { None }
            };
            let operands: Vec<_> =
                args.iter().map(|arg| (texts[arg.0].code.as_str(), literal(arg))).collect();
            let arguments = op.signature().unwrap_or_default().write(&operands);
            format!("{}({})", quoted(spelling), arguments.join(", "))
        }
    };
    let height = 1 + operands.iter().map(|operand| operand.height).max().unwrap_or(0);
    let reads = operands.iter().flat_map(|operand| &operand.reads).copied().collect();
    Text { code, precedence, height, reads }
}

/// The shortest text that reads back as `value`.
pub fn number(value: f64) -> String {
    let sign = if value.is_sign_negative() { "-" } else { "" };
    match value.abs() {
        size if size.is_nan() => format!("{sign}NaN"),
        f64::INFINITY => format!("{sign}Inf"),
        size => format!("{sign}{}", format!("{size:?}").trim_end_matches(".0")),
    }
}

/// `name`, in backquotes unless it would be read as a name without them.
fn quoted(name: &str) -> String {
    if word_length(name) == name.len() && !starts_number(name) && word_value(name).is_none() {
        name.to_owned()
    } else {
        format!("`{}`", name.replace('\\', "\\\\").replace('`', "\\`"))
    }
}
