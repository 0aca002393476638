//! From a spelling and its arguments to nodes. Scripts and the builder share it, so they accept the same calls.

use crate::graph_builder::{GraphBuilder, check_arity, count_in_words};
use crate::names::suggestion;
use crate::{Func, NodeId, Op, Span};

/// One argument of a call, with the parameter's name if the caller gave it.
pub(crate) type Given<'a> = (Option<&'a str>, NodeId);

/// A function or operator of the language.
pub(crate) struct Callee {
    name: &'static str,
    /// The operations with this spelling, which differ in their number of operands.
    overloads: Vec<Op>,
}

impl Callee {
    /// Looks up a spelling such as `rowSums`, `+` or `[`.
    pub fn find(spelling: &str) -> Result<Self, String> {
        let wanted = if spelling == "ceiling" { "ceil" } else { spelling };
        let overloads: Vec<_> = Op::all().filter(|op| op.spelling() == wanted).collect();
        match overloads.first() {
            Some(op) => Ok(Self { name: op.spelling(), overloads }),
            None => Err(unknown_function(spelling)),
        }
    }

    /// Adds the nodes of a call to `draft`.
    pub fn apply(
        &self,
        draft: &mut GraphBuilder,
        given: &[Given],
        span: Option<Span>,
    ) -> Result<NodeId, String> {
        let mut args = self.in_order(given)?;
        check_arity(self.name, self.arity(), args.len())?;
        if self.name == "[" && args.len() == 2 {
            args.push(args[1]);
        }
        let exact = self.overloads.iter().find(|op| (op.arity().0..=op.arity().1).contains(&args.len()));
        Ok(match exact {
            Some(&op) => draft.push(op, args, span),
            None => {
                let pairwise = Op::Map(if self.name == "min" { Func::Min } else { Func::Max });
                args[1..].iter().fold(args[0], |so_far, &next| draft.push(pairwise, vec![so_far, next], span))
            }
        })
    }

    fn arity(&self) -> (usize, usize) {
        match self.name {
            "min" | "max" => (1, usize::MAX),
            "[" => (2, 3),
            _ => (self.overloads.iter().map(|op| op.arity()))
                .fold((usize::MAX, 0), |(least, most), (low, high)| (least.min(low), most.max(high))),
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
    fn in_order(&self, given: &[Given]) -> Result<Vec<NodeId>, String> {
        let (callee, parameters) = (self.name, self.parameters());
        let mut slots = vec![None; parameters.len()];
        for &(name, node) in given {
            let Some(name) = name else { continue };
            let Some(slot) = parameters.iter().position(|names| names.contains(&name)) else {
                let names: Vec<_> = parameters.iter().map(|names| names[0]).collect();
                return Err(if names.is_empty() {
                    format!("`{callee}` takes no named arguments, but was given `{name}`")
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
            let (least, most) = self.arity();
            let (count, missing) = (count_in_words(least, most), parameters[gap][0]);
            return Err(format!("`{callee}` takes {count}, and `{missing}` is missing"));
        }
        Ok(slots.into_iter().flatten().chain(unnamed).collect())
    }
}

/// The message for a name that is no function, with advice for those that users of R and DML reach for.
fn unknown_function(name: &str) -> String {
    let advice = match name {
        "for" | "parfor" | "while" | "repeat" => {
            return format!("a script has no loops such as `{name}`; loop in the program that runs it");
        }
        "if" => return "a script has no `if`; choose cell by cell with `ifelse(test, yes, no)`".to_owned(),
        "function" => return "a script cannot define functions".to_owned(),
        "print" | "write" | "return" => "assign the value to a name, and ask for that name as an output",
        "read" | "rand" => "a name that is read before it is assigned is an input, which the caller gives",
        "pmin" | "pmax" => "`min(a, b)` and `max(a, b)` work cell by cell",
        "as.scalar" | "as.matrix" => "a scalar and a 1 x 1 matrix are the same, so leave it out",
        "rbind" => "write `t(cbind(t(a), t(b)))`",
        "crossprod" => "write `t(a) %*% b`",
        "sd" => "write `sqrt(var(x))`",
        "c" => "`cbind(1, 2, 3)` makes a row",
        _ => {
            let words = Op::all().map(Op::spelling).filter(|word| word.starts_with(char::is_alphabetic));
            return format!("unknown function `{name}`{}", suggestion(name, words));
        }
    };
    format!("unknown function `{name}`; {advice}")
}
