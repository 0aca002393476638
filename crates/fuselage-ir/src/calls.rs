//! From a spelling and its arguments to nodes. Scripts and the builder share it, so they accept the same calls.

use crate::composite::Composite;
use crate::graph_builder::{GraphBuilder, check_arity};
use crate::signature::{Filled, Given, Named, Signature, no_names, no_words};
use crate::syntax::hints::unknown_function;
use crate::{Func, NodeId, Op, Routine, Span};

/// The [signatures](crate::signature) of the operations whose arguments have names. An operation's operands are its
/// arguments in this order, with a literal for each default, flag and word.
const SIGNATURES: &[(&str, &str)] = &[
    ("rowSmallest", "x, k"),
    ("rowLargest", "x, k"),
    ("rowIndexSmallest", "x, k"),
    ("rowIndexLargest", "x, k"),
    ("log", "x, base?"),
    ("atan2", "y, x"),
    ("ifelse", "test, yes, no"),
    ("replace", "target, pattern, replacement"),
    ("matrix", "value, rows, cols, byrow=TRUE"),
    ("lower.tri", "target, diag=FALSE, values=FALSE"),
    ("upper.tri", "target, diag=FALSE, values=FALSE"),
    ("groupSums", "x, g, k"),
    ("seq", "from, to, by/incr?"),
];

/// The functions that have several results, and the operation on their arguments that gives each.
const RESULTS: &[(&str, &[Op])] =
    &[("eigen", &[Op::Routine(Routine::EigenValues), Op::Routine(Routine::EigenVectors)])];

impl Op {
    /// Its parameters, if they have names.
    pub(crate) fn signature(self) -> Option<Signature> {
        SIGNATURES.iter().find(|(name, _)| *name == self.spelling()).map(|(_, text)| Signature::parse(text))
    }
}

/// A function or operator of the language.
#[derive(Clone)]
pub(crate) struct Callee {
    name: &'static str,
    /// The operations with this spelling, which differ in their number of operands.
    overloads: Vec<Op>,
    /// It comes before the operations of its name.
    composite: Option<&'static Composite>,
    signature: Option<Signature>,
    /// How [`match_arguments`](Self::match_arguments) has filled each parameter.
    filled: Vec<Filled>,
}

impl Callee {
    /// Looks up a spelling such as `rowSums`, `+` or `[`.
    pub fn find(spelling: &str) -> Result<Self, String> {
        let wanted = if spelling == "ceiling" { "ceil" } else { spelling };
        let overloads: Vec<_> = Op::all().filter(|op| op.spelling() == wanted).collect();
        let composite = Composite::all().find(|&(name, _, _)| name == wanted);
        let (name, signature) = match (composite, overloads.first()) {
            (Some((name, _, composite)), _) => (name, Some(Signature::parse(composite.signature))),
            (None, Some(op)) => (op.spelling(), op.signature()),
            (None, None) => return Err(unknown_function(spelling)),
        };
        let composite = composite.map(|(_, _, composite)| composite);
        Ok(Self { name, overloads, composite, signature, filled: Vec::new() })
    }

    /// Its spelling.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The operations that give its results, if it has several.
    pub fn results(&self) -> Option<&'static [Op]> {
        RESULTS.iter().find(|(name, _)| *name == self.name).map(|&(_, ops)| ops)
    }

    /// Checks a call, and adds its nodes.
    pub fn apply(
        mut self,
        builder: &mut GraphBuilder,
        arguments: &[Named<NodeId>],
    ) -> Result<NodeId, String> {
        let args =
            self.match_arguments(arguments, |value| builder.push(Op::Literal(value), Vec::new(), None))?;
        self.build(builder, args, None)
    }

    /// Adds the nodes of a call whose `args` stand in the order of the parameters, as graph JSON has them.
    pub fn apply_stored(self, builder: &mut GraphBuilder, args: &[NodeId]) -> Result<NodeId, String> {
        let signature = self.signature.clone().expect("a composite has a signature");
        let literals: Vec<_> = args.iter().map(|&arg| builder.literal(arg)).collect();
        let arguments = signature.stored(args, &literals);
        self.apply(builder, &arguments)
    }

    /// The operands of a call, in the order of the parameters. `literal` makes those of defaults and words.
    pub fn match_arguments<T: Copy>(
        &mut self,
        arguments: &[Named<T>],
        literal: impl FnMut(f64) -> T,
    ) -> Result<Vec<T>, String> {
        if let Some(signature) = &self.signature {
            let (operands, filled) = signature.operands(self.name, arguments, literal)?;
            self.filled = filled;
            return Ok(operands);
        }
        let positional = |argument: &Named<T>| match *argument {
            (Some(name), _) => Err(no_names(self.name, name)),
            (None, Given::Word(word)) => Err(no_words(self.name, word)),
            (None, Given::Value(value)) => Ok(value),
        };
        let operands: Vec<T> = arguments.iter().map(positional).collect::<Result<_, _>>()?;
        check_arity(self.name, self.arity(), operands.len()).map(|()| operands)
    }

    /// Adds the nodes of a call whose `args` came from [`match_arguments`](Self::match_arguments).
    pub fn build(
        &self,
        builder: &mut GraphBuilder,
        args: Vec<NodeId>,
        span: Option<Span>,
    ) -> Result<NodeId, String> {
        let mut operands = args.iter();
        for (parameter, filled) in self.signature.iter().flat_map(|known| &known.parameters).zip(&self.filled)
        {
            for &operand in operands.by_ref().take(filled.count) {
                parameter.check(self.name, builder.literal(operand))?;
            }
        }
        let mut call = Call { builder, name: self.name, span, callee: self, args: &args };
        match self.composite {
            Some(composite) => (composite.build)(&mut call),
            None => call.operation(&args),
        }
    }

    /// The least and the greatest number of operands of the operations with this name.
    fn arity(&self) -> (usize, usize) {
        let arities = self.overloads.iter().map(|op| op.arity());
        arities.fold((usize::MAX, 0), |(min, max), (low, high)| (min.min(low), max.max(high)))
    }
}

/// A call of a composite: its arguments by the names of its signature, and the means to add nodes at its place.
pub(crate) struct Call<'a> {
    pub builder: &'a mut GraphBuilder,
    /// The spelling that it was called by.
    pub name: &'static str,
    pub span: Option<Span>,
    callee: &'a Callee,
    args: &'a [NodeId],
}

impl<'a> Call<'a> {
    /// The operands of a parameter, such as `...`.
    pub fn values(&self, parameter: &str) -> &'a [NodeId] {
        let found = self.callee.signature.as_ref().and_then(|signature| signature.find(parameter));
        let (position, _) = found.expect("a composite asks for its own parameters");
        let start: usize = self.callee.filled[..position].iter().map(|filled| filled.count).sum();
        &self.args[start..start + self.callee.filled[position].count]
    }

    /// The operand of a parameter that is required or has a default.
    pub fn value(&self, parameter: &str) -> NodeId {
        self.values(parameter)[0]
    }

    /// The operand of a parameter with a `?`.
    pub fn optional(&self, parameter: &str) -> Option<NodeId> {
        self.values(parameter).first().copied()
    }

    /// Whether a flag is `TRUE`, or a word is another than its parameter's first.
    pub fn flag(&self, parameter: &str) -> bool {
        self.builder.literal(self.value(parameter)) != Some(0.0)
    }

    /// Whether the caller used this very name for an argument.
    pub fn wrote(&self, name: &str) -> bool {
        self.callee.filled.iter().any(|filled| filled.written == Some(name))
    }

    pub fn push(&mut self, op: Op, args: &[NodeId]) -> NodeId {
        self.builder.push(op, args.to_vec(), self.span)
    }

    pub fn map(&mut self, func: Func, args: &[NodeId]) -> NodeId {
        self.push(Op::Map(func), args)
    }

    pub fn number(&mut self, value: f64) -> NodeId {
        self.push(Op::Literal(value), &[])
    }

    /// The operation that has the call's own spelling, for a composite that only adds options to it.
    pub fn operation(&mut self, args: &[NodeId]) -> Result<NodeId, String> {
        check_arity(self.name, self.callee.arity(), args.len())?;
        let exact =
            self.callee.overloads.iter().find(|op| (op.arity().0..=op.arity().1).contains(&args.len()));
        Ok(self.push(*exact.expect("the overloads leave no gap between their arities"), args))
    }
}
