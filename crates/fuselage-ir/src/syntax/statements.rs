//! A script as a list of assignments: variables, inputs, and the choice of outputs.

use std::collections::{HashMap, HashSet};

use super::expression;
use super::lexer::{Lexer, Token};
use crate::graph_builder::GraphBuilder;
use crate::names::suggestion;
use crate::{Error, ErrorKind, Func, Graph, MAX_SCRIPT_BYTES, NodeId, Op, Span};

/// The name of a bare last expression.
const RESULT: &str = "result";

impl Graph {
    /// Parses a script. Its outputs are the final values that no later statement reads, in the order of their
    /// assignments.
    pub fn parse(script: &str) -> Result<Graph, Error> {
        Self::parse_with_outputs(script, &[])
    }

    /// Parses a script whose outputs are the final values of `outputs`, in that order. A name that is repeated
    /// counts once, and an empty list chooses as [`Graph::parse`] does.
    pub fn parse_with_outputs(script: &str, outputs: &[&str]) -> Result<Graph, Error> {
        if script.len() > MAX_SCRIPT_BYTES {
            let message = format!(
                "the script has {} bytes, over the limit of 1 MiB ({MAX_SCRIPT_BYTES} bytes)",
                script.len()
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let graph = read_statements(script).and_then(|scope| {
            let outputs = if outputs.is_empty() { scope.unread() } else { scope.chosen(outputs)? };
            scope.draft.finish(outputs)
        });
        Ok(Graph { script: Some(script.into()), ..graph.map_err(|error| error.within(script))? })
    }
}

struct Variable {
    node: NodeId,
    /// The statement that assigned it, until a later one reads it.
    unread_since: Option<usize>,
}

/// The nodes so far, and the present value of each name.
#[derive(Default)]
pub(super) struct Scope {
    pub draft: GraphBuilder,
    variables: HashMap<String, Variable>,
    statements: usize,
}

impl Scope {
    /// The value of `name`, which becomes an input if nothing has assigned it.
    pub fn read(&mut self, name: &str, span: Span) -> NodeId {
        let new_input = || Variable { node: self.draft.input(name, Some(span)), unread_since: None };
        let variable = self.variables.entry(name.to_owned()).or_insert_with(new_input);
        variable.unread_since = None;
        variable.node
    }

    fn assign(&mut self, name: &str, node: NodeId) {
        self.draft.name(node, name);
        self.variables.insert(name.to_owned(), Variable { node, unread_since: Some(self.statements) });
        self.statements += 1;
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

fn read_statements(script: &str) -> Result<Scope, Error> {
    let mut scope = Scope::default();
    let mut lexer = Lexer::new(script);
    let mut bare_expression = None;
    loop {
        while lexer.take(&Token::Semicolon, true).is_some() {}
        let mut ahead = lexer;
        let (first, span) = ahead.next(true)?;
        match (&first, bare_expression) {
            (Token::End, _) if scope.statements == 0 => {
                return Err(Error::new(ErrorKind::Script, "the script has no statements"));
            }
            (Token::End, _) => return Ok(scope),
            (&Token::Infix(op), _) if scope.statements > 0 && op != Op::Map(Func::Sub) => {
                let message = format!(
                    "a statement cannot start with {}; to continue a line, end it with the operator",
                    lexer.describe(span)
                );
                return Err(Error::script(message, span));
            }
            (_, Some(unused)) => {
                let message = "this value is not used; only the last statement may be a bare expression";
                return Err(Error::script(message, unused));
            }
            _ => {}
        }
        let target = match first {
            Token::Name(name)
                if ahead
                    .take(&Token::Equals, false)
                    .or_else(|| ahead.take(&Token::Arrow, false))
                    .is_some() =>
            {
                lexer = ahead;
                name
            }
            _ => {
                bare_expression = Some(span);
                RESULT.into()
            }
        };
        let node = expression::read(&mut lexer, &mut scope)?;
        scope.assign(&target, node);
    }
}
