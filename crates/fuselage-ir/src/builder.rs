//! Graphs from code, for programs that have an expression tree of their own and no wish to write it as text.

mod steps;

use std::cell::RefCell;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::calls::Callee;
use crate::graph_builder::GraphBuilder;
use crate::signature::Given;
use crate::{Error, Graph, NodeId, Op};

/// A value in a [`Builder`]. It means nothing to any other builder.
#[derive(Clone, Copy, Debug)]
pub struct Expr {
    builder: u64,
    /// `None` if the call that made it failed.
    node: Option<NodeId>,
    /// Its name as an argument and its word, as positions in the builder's texts.
    name: Option<usize>,
    word: Option<usize>,
}

/// Makes a [`Graph`] call by call. No call fails: [`Builder::finish`] reports the first mistake.
///
/// ```
/// # use fuselage_ir::{Builder, Graph};
/// let b = Builder::new();
/// let (x, v) = (b.input("X"), b.input("v"));
/// let scores = b.call("exp", &[b.matmul(x, v)]);
/// b.output("P", b.div(scores, b.call("sum", &[scores])));
/// assert_eq!(b.finish()?, Graph::parse("E = exp(X %*% v); P = E / sum(E)")?);
/// # Ok::<(), fuselage_ir::Error>(())
/// ```
pub struct Builder {
    id: u64,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    draft: GraphBuilder,
    outputs: Vec<(String, NodeId)>,
    first_mistake: Option<String>,
    /// The names of arguments, and the words.
    texts: Vec<String>,
    open: Vec<steps::Open>,
}

impl Builder {
    /// An empty builder.
    pub fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), state: RefCell::default() }
    }

    /// The input called `name`, which is any text that is not empty and has no control characters. The same
    /// name gives the same input, and inputs are ordered by their first mention.
    pub fn input(&self, name: &str) -> Expr {
        self.record(|state| Ok(state.draft.input(name, None)))
    }

    /// A number.
    pub fn literal(&self, value: f64) -> Expr {
        self.record(|state| Ok(state.draft.push(Op::Literal(value), Vec::new(), None)))
    }

    /// Any function or operator of the language, by its spelling in a script: `"rowSums"`, `"+"`, `"%*%"`.
    /// Arguments go by position, unless they are [`named`](Self::named). `"-"` takes one or two, and `"["` takes a
    /// matrix and then a column, or the first and last columns.
    pub fn call(&self, name: &str, args: &[Expr]) -> Expr {
        self.record(|state| {
            let callee = Callee::find(name)?;
            let text = |position: usize| state.texts[position].as_str();
            let argument = |arg: &Expr| {
                let given = arg.word.map(text).map(Given::Word).or(arg.node.map(Given::Value))?;
                Some((arg.name.map(text), given))
            };
            let arguments: Option<Vec<_>> = args
                .iter()
                .map(|arg| Some(arg).filter(|arg| arg.builder == self.id).and_then(argument))
                .collect();
            let arguments =
                arguments.ok_or_else(|| format!("an argument of `{name}` comes from another builder"))?;
            callee.apply(&mut state.draft, &arguments)
        })
    }

    /// `name = value` among the arguments of a [`call`](Self::call). `TRUE` and `FALSE` are the literals 1 and 0.
    pub fn named(&self, name: &str, value: Expr) -> Expr {
        Expr { name: Some(self.keep(name)), ..value }
    }

    /// A quoted word among the arguments of a [`call`](Self::call), as `"normal"` in `pdf = "normal"`.
    pub fn word(&self, word: &str) -> Expr {
        Expr { builder: self.id, node: None, name: None, word: Some(self.keep(word)) }
    }

    fn keep(&self, text: &str) -> usize {
        let texts = &mut self.state.borrow_mut().texts;
        texts.push(text.to_owned());
        texts.len() - 1
    }

    /// `a + b`.
    pub fn add(&self, a: Expr, b: Expr) -> Expr {
        self.call("+", &[a, b])
    }

    /// `a - b`.
    pub fn sub(&self, a: Expr, b: Expr) -> Expr {
        self.call("-", &[a, b])
    }

    /// `a * b`, cell by cell.
    pub fn mul(&self, a: Expr, b: Expr) -> Expr {
        self.call("*", &[a, b])
    }

    /// `a / b`.
    pub fn div(&self, a: Expr, b: Expr) -> Expr {
        self.call("/", &[a, b])
    }

    /// `a %*% b`.
    pub fn matmul(&self, a: Expr, b: Expr) -> Expr {
        self.call("%*%", &[a, b])
    }

    /// `t(x)`.
    pub fn t(&self, x: Expr) -> Expr {
        self.call("t", &[x])
    }

    /// A new variable that has this value. [`grad`](Self::grad) tells it from all other values, even equal ones.
    pub fn variable(&self, value: Expr) -> Expr {
        self.call("variable", &[value])
    }

    /// The derivative of the 1 x 1 `y` by `x`, which is an [`input`](Self::input) or a [`variable`](Self::variable).
    pub fn grad(&self, y: Expr, x: Expr) -> Expr {
        self.call("grad", &[y, x])
    }

    /// Adds `value` to the outputs. Names follow the rule for inputs, and no two outputs have the same one.
    pub fn output(&self, name: &str, value: Expr) {
        self.record(|state| {
            if value.word.is_some() {
                return Err(format!("the output `{name}` is a word, which only a call can take"));
            }
            let node = self
                .node_of(value)
                .ok_or_else(|| format!("the output `{name}` comes from another builder"))?;
            state.draft.name(node, name);
            state.outputs.push((name.to_owned(), node));
            Ok(node)
        });
    }

    /// The graph of the outputs, or the first mistake made in any call.
    pub fn finish(self) -> Result<Graph, Error> {
        let State { draft, outputs, first_mistake, .. } = self.state.into_inner();
        match first_mistake {
            Some(message) => Err(Error::graph(message)),
            None => match draft.crossing() {
                Some(crossing) => Err(crossing.error()),
                None => draft.finish(outputs),
            },
        }
    }

    fn node_of(&self, expr: Expr) -> Option<NodeId> {
        expr.node.filter(|_| expr.builder == self.id)
    }

    /// Takes a step, unless an earlier one has failed.
    fn record(&self, step: impl FnOnce(&mut State) -> Result<NodeId, String>) -> Expr {
        let state = &mut *self.state.borrow_mut();
        let node = match state.first_mistake {
            Some(_) => None,
            None => step(state).map_err(|mistake| state.first_mistake = Some(mistake)).ok(),
        };
        Expr { builder: self.id, node, name: None, word: None }
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Builder").field("id", &self.id).finish_non_exhaustive()
    }
}
