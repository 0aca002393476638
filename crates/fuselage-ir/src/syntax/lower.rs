//! From the syntax tree to the graph: resolves names to variables and inputs, and chooses the outputs.

use std::collections::{HashMap, HashSet};

use super::tree::{Expr, ExprKind, Expression, Statement};
use crate::graph_builder::GraphBuilder;
use crate::index::read_index;
use crate::names::suggestion;
use crate::{Error, ErrorKind, Graph, NodeId, Op, Span};

/// The graph of `outputs` or, if there are none, of the final values that no later statement reads.
pub(super) fn lower(statements: &[Statement], outputs: &[&str]) -> Result<Graph, Error> {
    let mut scope = Scope::default();
    let by_grad: HashSet<&str> = statements.iter().flat_map(|each| each.value.grad_variables()).collect();
    for (position, Statement { target, value }) in statements.iter().enumerate() {
        let node = scope.expression(value)?;
        let node = if by_grad.contains(target.as_ref()) { scope.builder.variable(node) } else { node };
        scope.builder.name(node, target);
        scope.variables.insert(target.to_string(), Variable { node, unread_since: Some(position) });
    }
    let outputs = if outputs.is_empty() { scope.unread() } else { scope.chosen(outputs)? };
    scope.builder.finish(outputs)
}

struct Variable {
    node: NodeId,
    /// The statement that assigned it, until a later one reads it.
    unread_since: Option<usize>,
}

/// The nodes so far, and the present value of each name.
#[derive(Default)]
struct Scope {
    builder: GraphBuilder,
    variables: HashMap<String, Variable>,
}

impl Scope {
    fn expression(&mut self, expression: &Expression) -> Result<NodeId, Error> {
        let mut nodes = Vec::with_capacity(expression.parts.len());
        for &Expr { ref kind, ref operands, span } in &expression.parts {
            let args = operands.iter().map(|operand| nodes[operand.0]).collect();
            let fault = |message| Error::script(message, span);
            nodes.push(match kind {
                &ExprKind::Number(value) => self.builder.push(Op::Literal(value), args, Some(span)),
                ExprKind::Name(name) => self.read(name, span),
                &ExprKind::Operator(op) => self.builder.push(op, args, Some(span)),
                &ExprKind::Index(index) => {
                    read_index(&mut self.builder, index, &args, Some(span)).map_err(fault)?
                }
                ExprKind::Call(callee) => callee.build(&mut self.builder, args, Some(span)).map_err(fault)?,
            });
        }
        Ok(nodes.pop().expect("an expression has at least one part"))
    }

    /// The value of `name`, which becomes an input if nothing has assigned it.
    fn read(&mut self, name: &str, span: Span) -> NodeId {
        let new_input = || Variable { node: self.builder.input(name, Some(span)), unread_since: None };
        let variable = self.variables.entry(name.to_owned()).or_insert_with(new_input);
        variable.unread_since = None;
        variable.node
    }

    fn unread(&self) -> Vec<(String, NodeId)> {
        let mut unread: Vec<_> =
            self.variables.iter().filter(|(_, value)| value.unread_since.is_some()).collect();
        unread.sort_by_key(|(_, value)| value.unread_since);
        unread.into_iter().map(|(name, value)| (name.clone(), value.node)).collect()
    }

    fn chosen(&self, names: &[&str]) -> Result<Vec<(String, NodeId)>, Error> {
        let mut seen = HashSet::new();
        let look_up = |&name: &&str| match self.variables.get(name) {
            Some(variable) => Ok((name.to_owned(), variable.node)),
            None => Err(self.unknown_output(name)),
        };
        names.iter().filter(|&name| seen.insert(name)).map(look_up).collect()
    }

    fn unknown_output(&self, name: &str) -> Error {
        let mut known: Vec<_> = self.variables.keys().collect();
        known.sort_by_key(|&name| (self.variables[name].unread_since.is_none(), name));
        let mut advice = suggestion(name, known.iter().copied());
        if let (true, Some((last, _))) = (advice.is_empty(), self.unread().last()) {
            advice = format!("; its last statement gives `{last}`");
        }
        Error::new(ErrorKind::Script, format!("the script has no value `{name}` to output{advice}"))
    }
}
