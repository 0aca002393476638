//! From a spelling and its arguments to nodes. Scripts and the builder share it, so they accept the same calls.

use crate::composite::COMPOSITES;
use crate::graph_builder::{GraphBuilder, check_arity, count_in_words};
use crate::syntax::hints::{axis_advice, unknown_function};
use crate::{Func, NodeId, Op, Span};

/// One argument of a call, with the parameter's name if the caller gave it.
pub(crate) type Given<'a, T> = (Option<&'a str>, T);

/// A function or operator of the language.
pub(crate) struct Callee {
    name: &'static str,
    /// The operations with this spelling, which differ in their number of operands. A composite function has none.
    overloads: Vec<Op>,
}

impl Callee {
    /// Looks up a spelling such as `rowSums`, `+` or `[`.
    pub fn find(spelling: &str) -> Result<Self, String> {
        let wanted = if spelling == "ceiling" { "ceil" } else { spelling };
        let overloads: Vec<_> = Op::all().filter(|op| op.spelling() == wanted).collect();
        let composites = COMPOSITES.iter().map(|composite| composite.spelling);
        match overloads.iter().map(|op| op.spelling()).chain(composites).find(|&name| name == wanted) {
            Some(name) => Ok(Self { name, overloads }),
            None => Err(unknown_function(spelling)),
        }
    }

    /// Checks a call, and adds its nodes.
    pub fn apply(
        &self,
        builder: &mut GraphBuilder,
        given: &[Given<NodeId>],
        span: Option<Span>,
    ) -> Result<NodeId, String> {
        Ok(self.build(builder, self.match_arguments(given)?, span))
    }

    /// Adds the nodes of a call whose `args` came from [`match_arguments`](Self::match_arguments).
    pub fn build(&self, builder: &mut GraphBuilder, mut args: Vec<NodeId>, span: Option<Span>) -> NodeId {
        if let Some(composite) = COMPOSITES.iter().find(|composite| composite.spelling == self.name) {
            return (composite.build)(builder, args[0], span);
        }
        if self.name == "[" && args.len() == 2 {
            args.push(args[1]);
        }
        let exact = self.overloads.iter().find(|op| (op.arity().0..=op.arity().1).contains(&args.len()));
        match exact {
            Some(&op) => builder.push(op, args, span),
            None => {
                let pairwise = Op::Map(if self.name == "min" { Func::Min } else { Func::Max });
                args[1..]
                    .iter()
                    .fold(args[0], |so_far, &next| builder.push(pairwise, vec![so_far, next], span))
            }
        }
    }

    fn arity(&self) -> (usize, usize) {
        match self.name {
            "min" | "max" => (1, usize::MAX),
            "[" => (2, 3),
            _ if self.overloads.is_empty() => (1, 1),
            _ => (self.overloads.iter().map(|op| op.arity()))
                .fold((usize::MAX, 0), |(min, max), (low, high)| (min.min(low), max.max(high))),
        }
    }

    /// For each parameter that can be named, its name and then its aliases.
    fn parameters(&self) -> &'static [&'static [&'static str]] {
        match self.name {
            "log" => &[&["x"], &["base"]],
            "ifelse" => &[&["test"], &["yes"], &["no"]],
            "replace" => &[&["target"], &["pattern"], &["replacement"]],
            "matrix" => &[&["value", "data"], &["rows", "nrow"], &["cols", "ncol"]],
            "seq" => &[&["from"], &["to"], &["by", "incr"]],
            _ => &[],
        }
    }

    /// Matches arguments to parameters as R does: named ones first, then the others into the gaps.
    pub fn match_arguments<T: Copy>(&self, given: &[Given<T>]) -> Result<Vec<T>, String> {
        let (callee, parameters) = (self.name, self.parameters());
        let mut slots = vec![None; parameters.len()];
        for &(name, node) in given {
            let Some(name) = name else { continue };
            let Some(slot) = parameters.iter().position(|names| names.contains(&name)) else {
                let names: Vec<_> = parameters.iter().map(|names| names[0]).collect();
                return Err(if names.is_empty() {
                    let advice = axis_advice(callee).filter(|_| matches!(name, "axis" | "dim"));
                    let advice = advice.map(|advice| format!("; {advice}")).unwrap_or_default();
                    format!("`{callee}` takes no named arguments, but was given `{name}`{advice}")
                } else {
                    format!("`{callee}` has no argument `{name}`; it has `{}`", names.join("`, `"))
                });
            };
            if slots[slot].replace(node).is_some() {
                return Err(format!("`{callee}` was given `{}` twice", parameters[slot][0]));
            }
        }
        let mut unnamed = given.iter().filter(|(name, _)| name.is_none()).map(|&(_, node)| node);
        for slot in &mut slots {
            *slot = slot.or_else(|| unnamed.next());
        }
        if let Some(gap) = slots.iter().take(self.arity().0).position(Option::is_none) {
            let (min, max) = self.arity();
            let (count, missing) = (count_in_words(min, max), parameters[gap][0]);
            return Err(format!("`{callee}` takes {count}, and `{missing}` is missing"));
        }
        let args: Vec<T> = slots.into_iter().flatten().chain(unnamed).collect();
        check_arity(callee, self.arity(), args.len()).map(|()| args)
    }
}
