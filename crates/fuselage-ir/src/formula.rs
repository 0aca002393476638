//! Numbers that are worked out in f64 whatever a program's precision: the offsets of ranges, seeds and positions.

use crate::graph::post_order;
use crate::{Argument, Dim, Func, InputId, NodeId, Notation, number_text};

/// A formula of so many terms is evaluated without an allocation.
const USUAL_TERMS: usize = 12;
/// Longer texts are cut short.
const MAX_TEXT_BYTES: usize = 80;

/// What the host knows of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Quantity {
    /// An input that is a number.
    Number(InputId),
    /// A row count.
    Count(Dim),
}

/// One term of a formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Term<L> {
    /// The bits of a number.
    Literal(u64),
    /// A number from outside.
    Leaf(L),
    /// A function of earlier terms. Positions past its arity mean nothing.
    Map(Func, [usize; 3]),
}

/// Cellwise functions of literals and of leaves of type `L`. Its value is that of its last term.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Formula<L = Quantity> {
    terms: Vec<Term<L>>,
}

impl<L> Default for Formula<L> {
    fn default() -> Self {
        Self { terms: Vec::new() }
    }
}

impl<L: Copy> Formula<L> {
    /// The formula of a node. For each node that `operands` lead to, `add` gets the terms of those and adds its own.
    pub fn of<'a>(
        root: NodeId,
        operands: impl Fn(NodeId) -> &'a [NodeId],
        mut add: impl FnMut(&mut Self, NodeId, &[usize]) -> Option<usize>,
    ) -> Option<Self> {
        let (mut formula, mut terms) = (Self::default(), std::collections::HashMap::new());
        for id in post_order(&[root], &operands) {
            let args: Vec<usize> = operands(id).iter().map(|arg| terms[arg]).collect();
            terms.insert(id, add(&mut formula, id, &args)?);
        }
        Some(formula)
    }

    /// The terms, operands first.
    pub fn terms(&self) -> &[Term<L>] {
        &self.terms
    }

    fn push(&mut self, term: Term<L>) -> usize {
        self.terms.push(term);
        self.terms.len() - 1
    }

    /// Adds a number, and gives the position of its term.
    pub fn literal(&mut self, value: f64) -> usize {
        self.push(Term::Literal(value.to_bits()))
    }

    /// Adds a leaf.
    pub fn leaf(&mut self, leaf: L) -> usize {
        self.push(Term::Leaf(leaf))
    }

    /// Adds a function of earlier terms. That of literals is a literal.
    pub fn map(&mut self, func: Func, args: &[usize]) -> usize {
        match args.iter().map(|&arg| self.literal_at(arg)).collect::<Option<Vec<f64>>>() {
            Some(values) => self.literal((func.info().eval)(&values)),
            None => self.push(Term::Map(func, std::array::from_fn(|at| args[at.min(args.len() - 1)]))),
        }
    }

    /// Adds all terms of another formula.
    pub fn append(&mut self, other: &Self) -> usize {
        let start = self.terms.len();
        self.terms.extend(other.terms.iter().map(|&term| match term {
            Term::Map(func, args) => Term::Map(func, args.map(|arg| start + arg)),
            _ => term,
        }));
        self.terms.len() - 1
    }

    fn literal_at(&self, term: usize) -> Option<f64> {
        if let Term::Literal(bits) = self.terms[term] { Some(f64::from_bits(bits)) } else { None }
    }

    /// Its value, if that depends on no leaf.
    pub fn constant(&self) -> Option<f64> {
        self.literal_at(self.terms.len() - 1)
    }

    /// Its value, given those of the leaves.
    pub fn evaluate(&self, leaf: impl Fn(L) -> f64) -> f64 {
        let (mut few, mut many) = ([0.0; USUAL_TERMS], Vec::new());
        let values = few.get_mut(..self.terms.len()).unwrap_or_else(|| {
            many.resize(self.terms.len(), 0.0);
            &mut many
        });
        for (at, term) in self.terms.iter().enumerate() {
            values[at] = match *term {
                Term::Literal(bits) => f64::from_bits(bits),
                Term::Leaf(own) => leaf(own),
                Term::Map(func, args) => {
                    (func.info().eval)(&args.map(|arg| values[arg])[..func.info().arity])
                }
            };
        }
        values[values.len() - 1]
    }

    /// The formula in the script's notation, in brackets unless it is a name, a number or a call.
    pub fn text(&self, leaf: impl Fn(L) -> String) -> String {
        let mut texts = Vec::<String>::new();
        for term in &self.terms {
            let text = match *term {
                Term::Literal(bits) => number_text(f64::from_bits(bits)),
                Term::Leaf(own) => leaf(own),
                Term::Map(func, args) => {
                    let (info, args) = (func.info(), args.map(|arg| texts[arg].as_str()));
                    match info.notation {
                        Notation::Call => format!("{}({})", info.spelling, args[..info.arity].join(", ")),
                        Notation::Infix => format!("({} {} {})", args[0], info.spelling, args[1]),
                        Notation::Prefix => format!("({}{})", info.spelling, args[0]),
                    }
                }
            };
            texts.push(if text.len() > MAX_TEXT_BYTES { "...".to_owned() } else { text });
        }
        texts.pop().unwrap_or_default()
    }
}

impl Formula {
    /// Adds a count.
    pub fn count(&mut self, dim: Dim) -> usize {
        match dim.fixed() {
            Some(count) => self.literal(count as f64),
            None => self.leaf(Quantity::Count(dim)),
        }
    }

    /// Its value in a call.
    pub fn value(&self, arguments: &[Argument]) -> f64 {
        self.evaluate(|quantity| match quantity {
            Quantity::Count(dim) => dim.of(arguments) as f64,
            Quantity::Number(input) => match arguments[input.0] {
                Argument::Number(value) => value,
                Argument::Matrix { .. } => f64::NAN,
            },
        })
    }
}

/// What must hold in a call, beyond the guards of single inputs, for a typing to hold.
#[derive(Clone, Debug)]
pub enum Condition {
    /// `first:last` is a range of `length` positions, out of `within`.
    #[expect(missing_docs)]
    Range { first: Formula, last: Formula, length: Dim, within: Dim },
}

impl Condition {
    /// Whether it holds in a call that meets the guards.
    pub fn holds(&self, arguments: &[Argument]) -> bool {
        match self {
            Self::Range { first, last, length, within } => {
                let (first, last) = (first.value(arguments), last.value(arguments));
                first >= 1.0
                    && first.fract() == 0.0
                    && last - first + 1.0 == length.of(arguments) as f64
                    && last <= within.of(arguments) as f64
            }
        }
    }
}
