//! From the syntax tree to the graph: resolves names to variables and inputs, and chooses the outputs.

mod blocks;
mod functions;

use std::collections::{HashMap, HashSet};

use super::tree::{Expr, ExprId, ExprKind, Expression, Script, Statement};
use crate::graph_builder::GraphBuilder;
use crate::index::{assign_index, read_index};
use crate::names::suggestion;
use crate::{Error, ErrorKind, Graph, MAX_BLOCK_NESTING, NodeId, Op, Span};

/// The graph of `outputs` or, if there are none, of the final values that no later statement reads.
pub(super) fn lower(script: &Script, outputs: &[&str]) -> Result<Graph, Error> {
    let mut unrolled = HashMap::new();
    loop {
        let mut scope = Scope::new(script, &unrolled);
        for (position, statement) in script.statements.iter().enumerate() {
            scope.top_statement(statement, position)?;
        }
        scope.fill_gaps();
        let Some(crossing) = scope.builder.crossing() else {
            let outputs = if outputs.is_empty() { scope.unread()? } else { scope.chosen(outputs)? };
            return scope.builder.finish(outputs).map_err(|error| match error.kind() {
                ErrorKind::Limit if !unrolled.is_empty() => error.reworded(format!(
                    "{}, once the loops that `grad` passes through are unrolled",
                    error.message()
                )),
                _ => error,
            });
        };
        // If the loop is crossed again, it could not be unrolled.
        let place = crossing.through.map(|span| span.start);
        if unrolled.len() == MAX_BLOCK_NESTING || unrolled.insert(place, crossing.carries_variable).is_some()
        {
            return Err(crossing.error());
        }
    }
}

#[derive(Clone, Copy)]
struct Variable {
    node: NodeId,
    /// Whether every path to here assigns it.
    is_certain: bool,
    /// The top-level statement that assigned it, and its turn there, until a later statement reads it.
    unread_since: Option<(usize, usize)>,
}

/// The nodes so far, and the present value of each name.
struct Scope<'a> {
    script: &'a Script<'a>,
    /// The places of the loops that a derivative passes through, each with whether the loop carries its variable too.
    unrolled: &'a HashMap<Option<usize>, bool>,
    builder: GraphBuilder,
    /// Those of the innermost call, or of the script.
    variables: HashMap<&'a str, Variable>,
    /// The functions that are being inlined.
    calls: Vec<&'a str>,
    /// The blocks that are open, in all calls.
    depth: usize,
    /// The unrolled loops that are open, and how much has been inlined or unrolled.
    unrolling: usize,
    copied: usize,
    /// The name of each join of the script's own variables.
    joins: HashMap<NodeId, &'a str>,
}

impl<'a> Scope<'a> {
    fn new(script: &'a Script<'a>, unrolled: &'a HashMap<Option<usize>, bool>) -> Self {
        let (builder, variables, calls, joins) = Default::default();
        Self { script, unrolled, builder, variables, calls, depth: 0, unrolling: 0, copied: 0, joins }
    }

    /// A loop or a branch counts as an assignment to those of its names that had a value before it.
    fn top_statement(&mut self, statement: &'a Statement, position: usize) -> Result<(), Error> {
        let names = blocks::assigned([statement], false);
        let existed: Vec<_> =
            names.iter().map(|name| self.variables.get(name).is_some_and(|old| old.is_certain)).collect();
        self.statement(statement)?;
        for (turn, (name, existed)) in names.into_iter().zip(existed).enumerate() {
            let counts = !statement.has_block() || existed || self.builder.find_input(name).is_some();
            if let Some(variable) = self.variables.get_mut(name) {
                variable.unread_since = counts.then_some((position, turn));
            }
        }
        Ok(())
    }

    fn statement(&mut self, statement: &'a Statement) -> Result<(), Error> {
        self.spend(1, None)?;
        match statement {
            Statement::Assign { targets, value } => {
                let nodes = self.results(value, targets.len())?;
                targets.iter().zip(nodes).for_each(|(target, node)| self.assign(target, node));
            }
            Statement::Invoke { call, target } => self.call_statement(call, *target)?,
            Statement::Replace { block, value } => {
                let (Expr { kind: ExprKind::Index(index), operands, span }, Some(target)) =
                    (block.root(), block.indexed_name())
                else {
                    unreachable!("the parser allows no other target")
                };
                let (operands, value) = (self.operands(block, operands)?, self.expression(value)?);
                let node = assign_index(&mut self.builder, *index, &operands, value, Some(*span));
                self.assign(target, node.map_err(|message| Error::script(message, *span))?);
            }
            Statement::Print { values, span } => {
                let nodes =
                    values.iter().map(|(_, value)| self.expression(value)).collect::<Result<_, _>>()?;
                self.builder.print(
                    nodes,
                    values.iter().map(|(label, _)| label.clone()).collect(),
                    Some(*span),
                );
            }
            Statement::If { test, yes, no, span } => self.branch(test, yes, no, *span)?,
            Statement::While { test, body, span } => self.while_loop(test, body, *span)?,
            Statement::For { variable, sequence, body, span } => {
                self.for_loop(variable, sequence, body, *span)?
            }
        }
        Ok(())
    }

    fn assign(&mut self, name: &'a str, node: NodeId) {
        if self.builder.nodes[node.0].op != Op::Variable {
            self.builder.name(node, name);
        }
        let node = if self.script.by_grad.contains(name) { self.builder.variable(node) } else { node };
        self.builder.name(node, name);
        self.variables.insert(name, Variable { node, is_certain: true, unread_since: None });
    }

    fn expression(&mut self, expression: &'a Expression) -> Result<NodeId, Error> {
        Ok(self.parts(expression, expression.parts.len())?[expression.parts.len() - 1])
    }

    /// The values of some operands of an expression's root.
    fn operands(&mut self, whole: &'a Expression, operands: &[ExprId]) -> Result<Vec<NodeId>, Error> {
        let nodes = self.parts(whole, whole.parts.len() - 1)?;
        Ok(operands.iter().map(|operand| nodes[operand.0]).collect())
    }

    /// The values of the first `count` parts of an expression.
    fn parts(&mut self, expression: &'a Expression, count: usize) -> Result<Vec<NodeId>, Error> {
        self.spend(count, Some(expression.root().span))?;
        let mut nodes = Vec::with_capacity(count);
        for &Expr { ref kind, ref operands, span } in &expression.parts[..count] {
            let args: Vec<_> = operands.iter().map(|operand| nodes[operand.0]).collect();
            let fault = |message| Error::script(message, span);
            nodes.push(match kind {
                &ExprKind::Number(value) => self.builder.push(Op::Literal(value), args, Some(span)),
                ExprKind::Name(name) => self.read(name, span)?,
                &ExprKind::Operator(op) => self.builder.push(op, args, Some(span)),
                &ExprKind::Index(index) => {
                    read_index(&mut self.builder, index, &args, Some(span)).map_err(fault)?
                }
                ExprKind::Call(callee) => callee.build(&mut self.builder, args, Some(span)).map_err(fault)?,
                ExprKind::Invoke { name, parameters } => self.invoke(name, parameters, &args, 1, span)?[0],
                &ExprKind::LazyLeft(func) => self.open_lazy(func, args[0], span),
                &ExprKind::Lazy(func) => self.close_lazy(func, args[1], span),
            });
        }
        Ok(nodes)
    }

    /// The value of `name`. Outside functions it becomes an input if some path to here does not assign it.
    fn read(&mut self, name: &'a str, span: Span) -> Result<NodeId, Error> {
        let known = self.variables.get(name).copied();
        let node = match (known, self.calls.last()) {
            (Some(known), function) if known.is_certain || function.is_some() => known.node,
            (_, Some(function)) => {
                let advice = suggestion(name, &Vec::from_iter(self.known_names()));
                let message =
                    format!("`{name}` has no value here: `{function}` sees only its parameters{advice}");
                return Err(Error::script(message, span));
            }
            (_, None) => {
                let input = self.builder.input(name, Some(span));
                known.map_or(input, |known| known.node)
            }
        };
        self.variables.insert(name, Variable { node, is_certain: true, unread_since: None });
        Ok(node)
    }

    /// On a path that does not assign it, a name has the value of the input of that name, if there is one.
    fn fill_gaps(&mut self) {
        let mut steps = std::mem::take(&mut self.builder.steps.all);
        for join in steps.iter_mut().flat_map(|step| &mut step.joins) {
            let input = self.joins.get(&join.node).and_then(|name| self.builder.find_input(name));
            join.from = join.from.map(|value| value.or(input));
        }
        self.builder.steps.all = steps;
    }

    fn unread(&self) -> Result<Vec<(String, NodeId)>, Error> {
        let mut unread: Vec<_> =
            self.variables.iter().filter(|(_, value)| value.unread_since.is_some()).collect();
        unread.sort_by_key(|(_, value)| value.unread_since);
        if unread.is_empty() && !self.builder.prints() {
            let message = "the script has no outputs; a name that is first assigned in a loop or a branch is one only on request";
            return Err(Error::new(ErrorKind::Script, message));
        }
        Ok(unread.into_iter().map(|(&name, value)| (name.to_owned(), value.node)).collect())
    }

    fn chosen(&self, names: &[&str]) -> Result<Vec<(String, NodeId)>, Error> {
        let mut seen = HashSet::new();
        let look_up = |&name: &&str| match self.variables.get(name) {
            Some(variable) => Ok((name.to_owned(), variable.node)),
            None => Err(self.unknown_output(name)),
        };
        names.iter().filter(|&name| seen.insert(name)).map(look_up).collect()
    }

    /// The names that have a value, the unread ones first.
    fn known_names(&self) -> impl Iterator<Item = String> {
        let mut known: Vec<_> = self.variables.keys().collect();
        known.sort_by_key(|&name| (self.variables[name].unread_since.is_none(), name));
        known.into_iter().map(|&name| name.to_owned())
    }

    fn unknown_output(&self, name: &str) -> Error {
        let mut advice = suggestion(name, &Vec::from_iter(self.known_names()));
        if let (true, Some((last, _))) = (advice.is_empty(), self.unread().unwrap_or_default().last()) {
            advice = format!("; its last statement gives `{last}`");
        }
        Error::new(ErrorKind::Script, format!("the script has no value `{name}` to output{advice}"))
    }
}
