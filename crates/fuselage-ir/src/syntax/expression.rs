//! Parses one expression by operator precedence. Pending operators and open brackets are kept on explicit stacks.

use std::borrow::Cow;
use std::collections::HashSet;

use super::Precedence;
use super::hints::input_advice;
use super::lexer::{Lexer, Token};
use super::statements::misplaced;
use super::tree::{ExprId, ExprKind, Expression};
use crate::calls::Callee;
use crate::index::{Index, Selector};
use crate::signature::{Given, Named, no_words};
use crate::{Error, ErrorKind, Func, MAX_NESTING, Op, Span};

const TWO_INDICES: &str =
    "an index has a comma, as in `X[i, ]`, `X[, j]` or `X[a:b, c:d]`, and counts from 1";
const ALL_ROWS: &str = "for all rows, leave the first index out; columns count from 1, so NumPy's `X[:, 0]` is `X[, 1]`, and `X[:, 0:2]` is `X[, 1:2]`";
const ALL_COLUMNS: &str = "for all columns, leave the second index out; rows count from 1, so NumPy's `X[0, :]` is `X[1, ]`, and `X[0:2, :]` is `X[1:2, ]`";
const AMBIGUOUS_RANGE: &str =
    "R and DML read arithmetic beside `:` differently; put it in brackets, as in `X[, (j + 1):(n - 1)]`";

/// Where an expression stands, which decides what ends it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Context {
    /// At the end of a statement.
    Statement,
    /// At the start of one, where `X[...]` may be assigned to.
    Target,
    /// In a bracket that opens here, up to a comma or the bracket's end.
    Bracket(Span),
    /// The same, where it may be `a:b`.
    Sequence(Span),
}

/// Parses an expression, and leaves the token that ends it. `defined` has the names of the script's functions.
pub(super) fn parse<'a>(
    lexer: &mut Lexer<'a>,
    context: Context,
    defined: &HashSet<Cow<'a, str>>,
) -> Result<Expression<'a>, Error> {
    let (tree, operators, brackets) = Default::default();
    let mut parser = Parser { lexer, context, defined, tree, operators, brackets };
    if let Context::Bracket(span) | Context::Sequence(span) = context {
        parser.open(Role::Outer { from: None }, span)?;
    }
    let mut step = Step::NeedOperand;
    loop {
        step = match step {
            Step::NeedOperand => parser.operand()?,
            Step::Have(value) => parser.after(value)?,
            Step::Done => return Ok(parser.tree),
        };
    }
}

enum Step {
    NeedOperand,
    Have(ExprId),
    Done,
}

/// An operator that waits for its last operand.
struct Operator {
    op: Op,
    left: Option<ExprId>,
    span: Span,
}

/// A bracket that is open.
struct Bracket<'a> {
    role: Role<'a>,
    span: Span,
    /// The number of operators that wait outside it.
    outer_operators: usize,
}

enum Role<'a> {
    Group,
    Call(Call<'a>),
    Index(OpenIndex),
    /// The bracket that the caller opened, with the start of a sequence.
    Outer {
        from: Option<ExprId>,
    },
}

/// `matrix[`, and what has followed it.
struct OpenIndex {
    /// The matrix and the positions so far.
    operands: Vec<ExprId>,
    /// What stands before the comma, once that is read.
    rows: Option<Selector>,
    /// Whether this side of the comma has a `:`.
    in_range: bool,
}

struct Call<'a> {
    name: Cow<'a, str>,
    /// None for one of the script's functions.
    callee: Option<Callee>,
    span: Span,
    /// The parameter named by each argument, the one being read included.
    names: Vec<Option<Cow<'a, str>>>,
    values: Vec<Given<'a, ExprId>>,
}

struct Parser<'r, 'a> {
    lexer: &'r mut Lexer<'a>,
    context: Context,
    defined: &'r HashSet<Cow<'a, str>>,
    tree: Expression<'a>,
    operators: Vec<Operator>,
    brackets: Vec<Bracket<'a>>,
}

impl<'a> Parser<'_, 'a> {
    /// Reads a token where an operand must start. A line end cannot end the statement here.
    fn operand(&mut self) -> Result<Step, Error> {
        let (token, span) = self.lexer.next(true)?;
        match token {
            Token::Number(value) => {
                return Ok(Step::Have(self.tree.push(ExprKind::Number(value), Vec::new(), span)));
            }
            Token::Name(name) => match self.lexer.take(&Token::Open, !self.brackets.is_empty()) {
                Some(bracket) => return self.start_call(name, span, bracket),
                None => return Ok(Step::Have(self.tree.push(ExprKind::Name(name), Vec::new(), span))),
            },
            Token::Open => self.open(Role::Group, span)?,
            Token::Not => self.operators.push(Operator { op: Op::Map(Func::Not), left: None, span }),
            Token::Infix(Op::Map(Func::Sub)) => {
                self.operators.push(Operator { op: Op::Map(Func::Neg), left: None, span });
            }
            Token::Infix(Op::Map(Func::Add)) => {}
            _ => return Err(self.expected("a value", span)),
        }
        Ok(Step::NeedOperand)
    }

    /// Reads the token that follows `value`.
    fn after(&mut self, value: ExprId) -> Result<Step, Error> {
        let before = *self.lexer;
        let (token, span) = self.lexer.next(!self.brackets.is_empty())?;
        if self.is_end(&token) {
            *self.lexer = before;
            let value = self.apply_while(value, |_| true);
            if let Some(Bracket { role: Role::Outer { from: Some(from) }, span, .. }) = self.brackets.pop() {
                self.tree.push(ExprKind::Operator(Op::Seq), vec![from, value], span);
            }
            return Ok(Step::Done);
        }
        match token {
            Token::Infix(op) => self.infix(value, op, span),
            Token::Lazy(func) => {
                let step = self.infix(value, Op::Map(func), span)?;
                let waiting = self.operators.last_mut().expect("`infix` has added the operator");
                waiting.left =
                    Some(self.tree.push(ExprKind::LazyLeft(func), Vec::from_iter(waiting.left), span));
                Ok(step)
            }
            Token::OpenIndex => self.start_index(value, span),
            Token::Colon => self.range(value, span),
            Token::Equals => Err(Error::script(
                "`=` assigns to one plain name, at the start of a statement; to compare, write `==`",
                span,
            )),
            Token::Arrow => Err(Error::script(
                "`<-` assigns to one plain name, at the start of a statement; to compare with a negative number, write `< -`",
                span,
            )),
            // NumPy's `(a * b).T` and `(a * b).sum()`.
            Token::Name(name) if name.starts_with('.') => {
                let advice = input_advice(&name).unwrap_or_else(|| "a script has no methods".to_owned());
                Err(Error::script(format!("expected an operator, but found `{name}`; {advice}"), span))
            }
            Token::Number(_) | Token::Name(_) | Token::Open | Token::Not => {
                // A bracket left open on an earlier line shows only here, at the start of the next statement.
                let wanted =
                    if self.brackets.is_empty() { "an operator" } else { "an operator or a closing bracket" };
                Err(self.expected(wanted, span))
            }
            _ => {
                let value = self.apply_while(value, |_| true);
                self.delimiter(value, &token, span)
            }
        }
    }

    /// Whether a token that follows a value ends the whole expression.
    fn is_end(&self, token: &Token) -> bool {
        match (self.brackets.last(), token) {
            (Some(Bracket { role: Role::Outer { .. }, .. }), Token::Close | Token::Comma) => true,
            (None, Token::Semicolon | Token::LineEnd | Token::End | Token::CloseBlock) => true,
            (None, Token::Name(name)) => name == "else",
            (None, Token::Equals | Token::Arrow) => {
                self.context == Context::Target
                    && self.operators.is_empty()
                    && self.tree.indexed_name().is_some()
            }
            _ => false,
        }
    }

    /// The innermost waiting operator, unless a bracket has opened since.
    fn waiting(&self) -> Option<&Operator> {
        self.operators[self.brackets.last().map_or(0, |bracket| bracket.outer_operators)..].last()
    }

    /// Gives `value` to the waiting operators, innermost first, for as long as they `bind`.
    fn apply_while(&mut self, mut value: ExprId, bind: impl Fn(Precedence) -> bool) -> ExprId {
        while let Some(&Operator { op, left, span }) = self.waiting()
            && bind(Precedence::of(op))
        {
            self.operators.pop();
            let kind = match left.map(|left| &self.tree.parts[left.0].kind) {
                Some(&ExprKind::LazyLeft(func)) => ExprKind::Lazy(func),
                _ => ExprKind::Operator(op),
            };
            value = self.tree.push(kind, left.into_iter().chain([value]).collect(), span);
        }
        value
    }

    fn infix(&mut self, value: ExprId, op: Op, span: Span) -> Result<Step, Error> {
        let level = Precedence::of(op);
        let in_range = matches!(
            self.brackets.last().map(|bracket| &bracket.role),
            Some(Role::Index(OpenIndex { in_range: true, .. }) | Role::Outer { from: Some(_) })
        );
        if in_range && level < Precedence::Range {
            return Err(Error::script(AMBIGUOUS_RANGE, span));
        }
        let groups_left = level.groups_left();
        let left = self.apply_while(value, |waiting| waiting > level || (waiting == level && groups_left));
        if level == Precedence::Comparison
            && self.waiting().is_some_and(|other| Precedence::of(other.op) == level)
        {
            return Err(Error::script("comparisons do not chain; write `a < b & b < c`", span));
        }
        self.operators.push(Operator { op, left: Some(left), span });
        Ok(Step::NeedOperand)
    }

    fn range(&mut self, value: ExprId, span: Span) -> Result<Step, Error> {
        let value = self.apply_while(value, |waiting| waiting > Precedence::Range);
        let ambiguous = self.waiting().is_some();
        match self.brackets.last_mut().map(|bracket| &mut bracket.role) {
            Some(Role::Index(_) | Role::Outer { .. }) if ambiguous => {
                Err(Error::script(AMBIGUOUS_RANGE, span))
            }
            Some(Role::Outer { from: from @ None }) if matches!(self.context, Context::Sequence(_)) => {
                *from = Some(value);
                Ok(Step::NeedOperand)
            }
            Some(Role::Index(index)) if !index.in_range => {
                index.operands.push(value);
                index.in_range = true;
                Ok(Step::NeedOperand)
            }
            _ => Err(Error::script(
                "`:` only chooses rows or columns, as in `X[a:b, ]`, and the turns of `for`; for a sequence, write `seq(a, b)`",
                span,
            )),
        }
    }

    fn open(&mut self, role: Role<'a>, span: Span) -> Result<(), Error> {
        if self.brackets.len() == MAX_NESTING {
            let message = format!("brackets are nested over the limit of {MAX_NESTING} deep");
            return Err(Error::new(ErrorKind::Limit, message).at(span));
        }
        self.brackets.push(Bracket { role, span, outer_operators: self.operators.len() });
        Ok(())
    }

    fn start_index(&mut self, matrix: ExprId, span: Span) -> Result<Step, Error> {
        if let ExprKind::Name(name) = &self.tree.parts[matrix.0].kind
            && let Some(advice) = input_advice(name).filter(|_| name.ends_with(".shape"))
        {
            return Err(Error::script(advice, span));
        }
        self.start_side(OpenIndex { operands: vec![matrix], rows: None, in_range: false }, span)
    }

    /// Starts on one side of the comma in the index that opens at `bracket`. A side may be empty.
    fn start_side(&mut self, mut index: OpenIndex, bracket: Span) -> Result<Step, Error> {
        if index.rows.is_none() && self.lexer.take(&Token::Comma, true).is_some() {
            index.rows = Some(Selector::All);
        }
        if let Some(end) = self.lexer.take(&Token::CloseIndex, true) {
            return self.finish_index(index, Selector::All, Span { end: end.end, ..bracket });
        }
        if let Some(colon) = self.lexer.take(&Token::Colon, true) {
            return Err(Error::script(if index.rows.is_none() { ALL_ROWS } else { ALL_COLUMNS }, colon));
        }
        self.open(Role::Index(index), bracket)?;
        Ok(Step::NeedOperand)
    }

    fn finish_index(&mut self, index: OpenIndex, cols: Selector, span: Span) -> Result<Step, Error> {
        let rows = index.rows.ok_or_else(|| Error::script(TWO_INDICES, span))?;
        Ok(Step::Have(self.tree.push(ExprKind::Index(Index { rows, cols }), index.operands, span)))
    }

    fn start_call(&mut self, name: Cow<'a, str>, span: Span, bracket: Span) -> Result<Step, Error> {
        let callee = (!self.defined.contains(&name)).then(|| Callee::find(&name)).transpose();
        let callee = callee.map_err(|message| Error::script(misplaced(&name).unwrap_or(message), span))?;
        let call = Call { name, callee, span, names: Vec::new(), values: Vec::new() };
        if self.lexer.take(&Token::Close, true).is_some() {
            return self.finish_call(call);
        }
        self.start_argument(call, bracket)
    }

    /// Reads the `name =` that an argument may start with, and the arguments that are quoted words.
    fn start_argument(&mut self, mut call: Call<'a>, bracket: Span) -> Result<Step, Error> {
        loop {
            let mut ahead = *self.lexer;
            call.names.push(match ahead.next(true) {
                Ok((Token::Name(name), _)) if ahead.take(&Token::Equals, true).is_some() => {
                    *self.lexer = ahead;
                    Some(name)
                }
                _ => None,
            });
            let Some(word) = self.lexer.take_word() else { break };
            call.values.push(Given::Word(word));
            match self.lexer.next(true)? {
                (Token::Comma, _) => {}
                (Token::Close, _) => return self.finish_call(call),
                (_, span) => return Err(self.expected("`,` or `)`", span)),
            }
        }
        self.open(Role::Call(call), bracket)?;
        Ok(Step::NeedOperand)
    }

    fn finish_call(&mut self, call: Call<'a>) -> Result<Step, Error> {
        let Call { name, callee, span, names, values } = call;
        let Some(mut callee) = callee else {
            let operand = |given| match given {
                Given::Value(value) => Ok(value),
                Given::Word(word) => Err(Error::script(no_words(&name, word), span)),
            };
            let operands = values.into_iter().map(operand).collect::<Result<_, _>>()?;
            return Ok(Step::Have(self.tree.push(
                ExprKind::Invoke { name, parameters: names },
                operands,
                span,
            )));
        };
        let arguments: Vec<Named<ExprId>> = names.iter().map(Option::as_deref).zip(values).collect();
        let operands = callee
            .match_arguments(&arguments, |value| self.tree.push(ExprKind::Number(value), Vec::new(), span))
            .map_err(|message| Error::script(message, span))?;
        Ok(Step::Have(self.tree.push(ExprKind::Call(callee), operands, span)))
    }

    /// Handles the token that ends `value`: a comma or a closing bracket.
    fn delimiter(&mut self, value: ExprId, token: &Token, span: Span) -> Result<Step, Error> {
        let Some(bracket) = self.brackets.pop() else {
            return match token {
                Token::Comma | Token::OpenBlock => Err(self.expected("an operator", span)),
                _ => Err(Error::script(format!("{} closes no bracket", self.lexer.describe(span)), span)),
            };
        };
        match (bracket.role, token) {
            (Role::Group, Token::Close) => Ok(Step::Have(value)),
            (Role::Call(mut call), Token::Close | Token::Comma) => {
                call.values.push(Given::Value(value));
                if *token == Token::Comma {
                    self.start_argument(call, bracket.span)
                } else {
                    self.finish_call(call)
                }
            }
            (Role::Index(mut index), Token::CloseIndex | Token::Comma) => {
                index.operands.push(value);
                let side = if std::mem::take(&mut index.in_range) { Selector::Range } else { Selector::At };
                match token {
                    Token::CloseIndex => {
                        self.finish_index(index, side, Span { end: span.end, ..bracket.span })
                    }
                    _ if index.rows.replace(side).is_none() => self.start_side(index, bracket.span),
                    _ => Err(self.expected("`]`", span)),
                }
            }
            (_, Token::Semicolon | Token::End) => Err(Error::script(
                format!("this {} is not closed", self.lexer.describe(bracket.span)),
                bracket.span,
            )),
            (Role::Index(_), _) => Err(self.expected("`]`", span)),
            _ => Err(self.expected("`)`", span)),
        }
    }

    fn expected(&self, wanted: &str, span: Span) -> Error {
        self.lexer.expected(wanted, span)
    }
}
