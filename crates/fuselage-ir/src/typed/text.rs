//! A typed graph and its nodes in the script's notation, for people to read.

use std::fmt;

use super::{Immediate, TypedGraph};
use crate::{Dim, NodeId, Notation, Op};

/// Operands are left out once the text is this long, or the expression this deep.
const MAX_BYTES: usize = 200;
const MAX_DEPTH: usize = 48;

impl TypedGraph {
    /// The expression of `root`. An operand that the script named appears by its name.
    pub fn text(&self, root: NodeId) -> String {
        let mut text = String::new();
        self.write(&mut text, root, 0);
        text
    }

    /// The name of a node, or else its expression.
    pub fn label(&self, id: NodeId) -> String {
        self.name(id).map_or_else(|| self.text(id), str::to_owned)
    }

    /// A count in the script's notation.
    pub fn size_text(&self, dim: Dim) -> String {
        match dim {
            Dim::Fixed(count) => count.to_string(),
            Dim::Rows(input) => format!("nrow({})", self.inputs[input.0].name),
        }
    }

    fn name(&self, id: NodeId) -> Option<&str> {
        if let Op::Input(input) = self[id].op {
            Some(&self.inputs[input.0].name)
        } else {
            self[id].name.as_deref()
        }
    }

    fn notation(&self, id: NodeId) -> Notation {
        if let Op::Map(func) = self[id].op {
            func.info().notation
        } else if self[id].op == Op::MatMul {
            Notation::Infix
        } else {
            Notation::Call
        }
    }

    fn write(&self, text: &mut String, id: NodeId, depth: usize) {
        let node = &self[id];
        let operand = |text: &mut String, position: usize, is_bare: bool| {
            let arg = node.args[position];
            if let Some(name) = self.name(arg) {
                text.push_str(name);
            } else if text.len() > MAX_BYTES || depth > MAX_DEPTH {
                text.push_str("...");
            } else {
                let bracketed = !is_bare && self.notation(arg) != Notation::Call;
                text.extend(bracketed.then_some('('));
                self.write(text, arg, depth + 1);
                text.extend(bracketed.then_some(')'));
            }
        };
        match (node.op, node.immediate, self.notation(id)) {
            (Op::Input(input), ..) => text.push_str(&self.inputs[input.0].name),
            (Op::Literal(value), ..) => text.push_str(&crate::syntax::number(value)),
            (_, Immediate::Size(dim), _) => text.push_str(&self.size_text(dim)),
            (_, Immediate::Offset(first), _) => {
                operand(text, 0, false);
                text.push_str(&columns_text(first, node.shape.cols));
            }
            (Op::Rows | Op::Gather, ..) => {
                operand(text, 0, false);
                text.push('[');
                let is_range = node.op == Op::Rows && node.shape.rows != Dim::ONE;
                operand(text, 1, !is_range);
                text.push_str(if is_range { ":..., ]" } else { ", ]" });
            }
            (Op::Sparse, ..) if node.args[0] == node.args[1] => {
                text.push_str("sparse(");
                operand(text, 0, true);
                text.push(')');
            }
            (op, Immediate::None, Notation::Infix) => {
                operand(text, 0, false);
                text.push_str(&format!(" {} ", op.spelling()));
                operand(text, 1, false);
            }
            (op, Immediate::None, Notation::Prefix) => {
                text.push_str(op.spelling());
                operand(text, 0, false);
            }
            (op, Immediate::None, Notation::Call) => {
                text.push_str(op.spelling());
                for position in 0..node.args.len() {
                    text.push_str(if position == 0 { "(" } else { ", " });
                    operand(text, position, true);
                    if op == Op::Seq && position == 0 {
                        text.push_str(", ...");
                    }
                }
                if op == Op::Routine(crate::Routine::GroupSums) {
                    text.push_str(&format!(", {}", self.size_text(node.shape.rows)));
                }
                if let Op::Top(_) = op {
                    text.push_str(&format!(", {}", self.size_text(node.shape.cols)));
                }
                if matches!(op, Op::Fill | Op::Reshape) {
                    let (rows, cols) = (self.size_text(node.shape.rows), self.size_text(node.shape.cols));
                    text.push_str(&format!(", {rows}, {cols}"));
                }
                text.push(')');
            }
        }
    }
}

/// A listing with one line for each node: its operation, its operands and its type.
impl fmt::Display for TypedGraph {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (id, node) in self.ids().zip(self.nodes()) {
            let mut work = if node.args.is_empty() { self.text(id) } else { node.op.spelling().to_owned() };
            work.extend(node.args.iter().map(|arg| format!(" #{}", arg.0)));
            if let Immediate::Offset(first) = node.immediate {
                work += &columns_text(first, node.shape.cols);
            }
            let [rows, cols] = [node.shape.rows, node.shape.cols].map(|dim| self.size_text(dim));
            write!(
                f,
                "\n  #{:<3}{work:<12} {rows} x {cols}{}",
                id.0,
                if node.sparse { ", sparse" } else { "" }
            )?;
            for (name, _) in self.outputs.iter().filter(|output| output.1 == id) {
                write!(f, " -> {name}")?;
            }
        }
        Ok(())
    }
}

/// The index that takes `width` columns from the column `first` on, counted from 0.
pub fn columns_text(first: u64, width: Dim) -> String {
    match width.fixed().unwrap_or(1) {
        1 => format!("[, {}]", first + 1),
        width => format!("[, {}:{}]", first + 1, first + width),
    }
}
