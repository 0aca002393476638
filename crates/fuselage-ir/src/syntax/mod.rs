//! Scripts: text is cut into tokens, parsed into a syntax tree, and lowered to a graph, which can be printed as text
//! again. Only blocks and calls recurse, to a small limit, so no script can overflow a small stack.

mod expression;
pub(crate) mod hints;
mod lexer;
mod lower;
mod printer;
mod statements;
mod tree;

pub use self::printer::number;
use crate::{Error, ErrorKind, Func, Graph, MAX_SCRIPT_BYTES, Op};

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
        let graph = statements::parse(script).and_then(|tree| lower::lower(&tree, outputs));
        Ok(Graph { script: Some(script.into()), ..graph.map_err(|error| error.within(script))? })
    }
}

/// How tightly an operator binds, loosest first, as in R.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Product,
    /// `%*%`, `%%` and `%/%`.
    Percent,
    /// The `:` between two column indices.
    Range,
    Sign,
    Power,
    /// Names, numbers, calls and indexing.
    Atom,
}

impl Precedence {
    /// Whether `a op b op c` is `(a op b) op c`. Powers group to the right, and comparisons not at all.
    fn groups_left(self) -> bool {
        !matches!(self, Self::Power | Self::Comparison)
    }

    fn of(op: Op) -> Self {
        use Func::*;
        match op {
            Op::Map(Or) => Self::Or,
            Op::Map(And) => Self::And,
            Op::Map(Not) => Self::Not,
            Op::Map(Lt | Le | Gt | Ge | Eq | Ne) => Self::Comparison,
            Op::Map(Add | Sub) => Self::Sum,
            Op::Map(Mul | Div) => Self::Product,
            Op::Map(Mod | IntDiv) | Op::MatMul => Self::Percent,
            Op::Map(Neg) => Self::Sign,
            Op::Literal(value) if value.is_sign_negative() => Self::Sign,
            Op::Map(Pow) => Self::Power,
            _ => Self::Atom,
        }
    }
}
