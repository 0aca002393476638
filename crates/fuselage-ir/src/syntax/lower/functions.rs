//! Inlines the calls of a script's functions.

use std::borrow::Cow;

use super::Scope;
use crate::syntax::tree::{Expr, ExprKind, Expression, Function};
use crate::{Error, ErrorKind, MAX_COPIED, NodeId, Span};

impl<'a> Scope<'a> {
    /// Counts text that is lowered more than once, so that calls within calls cannot take for ever.
    pub(super) fn spend(&mut self, parts: usize, span: Option<Span>) -> Result<(), Error> {
        self.copied += if self.calls.is_empty() && self.unrolling == 0 { 0 } else { parts };
        if self.copied <= MAX_COPIED {
            return Ok(());
        }
        let message = format!(
            "inlining calls, and unrolling the loops that `grad` passes through, take the script over the limit of {MAX_COPIED} operations"
        );
        Err(Error::new(ErrorKind::Limit, message).at(span))
    }

    /// The `count` values of the right side of an assignment.
    pub(super) fn results(&mut self, value: &'a Expression, count: usize) -> Result<Vec<NodeId>, Error> {
        match value.root() {
            _ if count == 1 => Ok(vec![self.expression(value)?]),
            Expr { kind: ExprKind::Invoke { name, parameters }, operands, span } => {
                let args = self.operands(value, operands)?;
                self.invoke(name, parameters, &args, count, *span)
            }
            Expr { kind: ExprKind::Call(callee), operands, span } if let Some(ops) = callee.results() => {
                if ops.len() != count {
                    return Err(Error::script(
                        format!("`{}` has {} results, not {count}", callee.name(), ops.len()),
                        *span,
                    ));
                }
                let args = self.operands(value, operands)?;
                Ok(ops.iter().map(|&op| self.builder.push(op, args.clone(), Some(*span))).collect())
            }
            root => Err(Error::script(format!("this gives 1 value, not {count}"), root.span)),
        }
    }

    /// A call that stands alone. At the end of the script, a single result goes to `target`.
    pub(super) fn call_statement(
        &mut self,
        call: &'a Expression,
        target: Option<&'a str>,
    ) -> Result<(), Error> {
        let ExprKind::Invoke { name, .. } = &call.root().kind else {
            unreachable!("the parser has seen a call")
        };
        let has_results = !self.function(name, call.root().span)?.results.is_empty();
        let target = target.filter(|_| has_results);
        let nodes = self.results(call, usize::from(target.is_some()))?;
        target.into_iter().zip(nodes).for_each(|(target, node)| self.assign(target, node));
        Ok(())
    }

    fn function(&self, name: &str, span: Span) -> Result<&'a Function<'a>, Error> {
        self.script
            .functions
            .get(name)
            .ok_or_else(|| Error::script(format!("`{name}` is not a function"), span))
    }

    /// The results of a call, of which there must be `wanted`.
    pub(super) fn invoke(
        &mut self,
        name: &'a str,
        named: &[Option<Cow<str>>],
        args: &[NodeId],
        wanted: usize,
        span: Span,
    ) -> Result<Vec<NodeId>, Error> {
        let function = self.function(name, span)?;
        if self.calls.contains(&name) {
            return Err(Error::script(
                format!("`{name}` calls itself; calls are inlined, so write a loop"),
                span,
            ));
        } else if function.results.len() != wanted {
            let message = match &function.results[..] {
                [] => format!("`{name}` has no results; name them, as in `function(x) return (y) {{ ... }}`"),
                [one] => format!("`{name}` has 1 result; take it as in `{one} = {name}(...)`"),
                all => format!(
                    "`{name}` has {} results; take them as in `[{}] = {name}(...)`",
                    all.len(),
                    all.join(", ")
                ),
            };
            return Err(Error::script(message, span));
        }
        let given = arrange(name, function, named, args).map_err(|message| Error::script(message, span))?;
        let outer = std::mem::take(&mut self.variables);
        self.calls.push(name);
        self.spend(1 + given.len() + wanted, Some(span))?;
        for ((parameter, _), node) in function.parameters.iter().zip(&given) {
            node.iter().for_each(|&node| self.assign(parameter, node));
        }
        for ((parameter, default), _) in
            function.parameters.iter().zip(&given).filter(|(_, node)| node.is_none())
        {
            let missing = || Error::script(format!("`{name}` needs its argument `{parameter}`"), span);
            let node = self.nested(span, |this| this.expression(default.as_ref().ok_or_else(missing)?))?;
            self.assign(parameter, node);
        }
        self.block(&function.body, span)?;
        self.calls.pop();
        let inner = std::mem::replace(&mut self.variables, outer);
        let result = |result: &Cow<str>| {
            let unset =
                || Error::script(format!("`{name}` does not assign its result `{result}`"), function.span);
            Ok(inner.get(&**result).ok_or_else(unset)?.node)
        };
        function.results.iter().map(result).collect()
    }
}

/// The argument of each parameter, as R matches them: named ones first, then the others into the gaps.
fn arrange(
    name: &str,
    function: &Function,
    named: &[Option<Cow<str>>],
    args: &[NodeId],
) -> Result<Vec<Option<NodeId>>, String> {
    let parameters: Vec<&str> = function.parameters.iter().map(|(parameter, _)| &**parameter).collect();
    if args.len() > parameters.len() {
        let count = crate::graph_builder::count_in_words(parameters.len(), parameters.len());
        return Err(format!("`{name}` takes {count}, not {}", args.len()));
    }
    let mut given = vec![None; parameters.len()];
    for (wanted, &node) in named.iter().zip(args).filter_map(|(wanted, node)| Some((wanted.as_ref()?, node)))
    {
        let unknown = || format!("`{name}` has no argument `{wanted}`; it has `{}`", parameters.join("`, `"));
        let position = parameters.iter().position(|parameter| parameter == wanted).ok_or_else(unknown)?;
        if given[position].replace(node).is_some() {
            return Err(format!("`{name}` was given `{wanted}` twice"));
        }
    }
    let mut unnamed = named.iter().zip(args).filter(|(wanted, _)| wanted.is_none()).map(|(_, &node)| node);
    Ok(given.into_iter().map(|node| node.or_else(|| unnamed.next())).collect())
}
