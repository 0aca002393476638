//! Parses a script into its statements and functions. It recurses once for each level of blocks.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::expression::{self, Context};
use super::lexer::{Lexer, Token};
use super::tree::{ExprKind, Expression, Function, Script, Statement};
use crate::control::too_deep;
use crate::{Error, ErrorKind, Func, MAX_BLOCK_NESTING, Op, Span};

/// The name of a bare last expression.
const RESULT: &str = "result";

const FUNCTION_FORM: &str = "a function is written `f = function(x) return (y) { y = x ^ 2 }`";

/// The error is the first fault in the text.
pub(super) fn parse(script: &str) -> Result<Script<'_>, Error> {
    let mut parser = Parser {
        lexer: Lexer::new(script),
        defined: defined_functions(script),
        functions: HashMap::new(),
        by_grad: HashSet::new(),
        depth: 0,
        is_in_function: false,
    };
    let statements = parser.statements(None)?;
    if statements.is_empty() {
        return Err(Error::new(ErrorKind::Script, "the script has no statements"));
    }
    Ok(Script { statements, functions: parser.functions, by_grad: parser.by_grad })
}

/// The names in `name = function(`, so that a call may come before its function and still hide a built-in.
fn defined_functions(script: &str) -> HashSet<Cow<'_, str>> {
    let (mut names, mut lexer) = (HashSet::new(), Lexer::new(script));
    let mut is_done = !script.contains("function");
    while !is_done {
        match lexer.next(true) {
            Ok((Token::Name(name), _)) => {
                let mut ahead = lexer;
                let defines = take_assignment(&mut ahead) && take_keyword(&mut ahead, "function").is_some();
                names.extend(defines.then_some(name));
            }
            token => is_done = matches!(token, Ok((Token::End, _))),
        }
    }
    names
}

fn take_assignment(lexer: &mut Lexer) -> bool {
    lexer.take(&Token::Equals, false).or_else(|| lexer.take(&Token::Arrow, false)).is_some()
}

/// Takes a word and the `(` after it, and gives their places. Without that bracket the word is a name.
fn take_keyword(lexer: &mut Lexer, word: &str) -> Option<(Span, Span)> {
    let mut ahead = *lexer;
    let spans = (ahead.take(&Token::Name(word.into()), true)?, ahead.take(&Token::Open, false)?);
    *lexer = ahead;
    Some(spans)
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    defined: HashSet<Cow<'a, str>>,
    functions: HashMap<Cow<'a, str>, Function<'a>>,
    by_grad: HashSet<String>,
    /// The blocks that are open.
    depth: usize,
    is_in_function: bool,
}

impl<'a> Parser<'a> {
    /// The statements up to the `}` that closes `brace`, or to the end of the script.
    fn statements(&mut self, brace: Option<Span>) -> Result<Vec<Statement<'a>>, Error> {
        let (mut statements, mut bare_expression) = (Vec::new(), None);
        loop {
            while self.lexer.take(&Token::Semicolon, true).is_some() {}
            let mut ahead = self.lexer;
            match (ahead.next(true)?, brace, bare_expression) {
                ((Token::End, _), None, _) | ((Token::CloseBlock, _), Some(_), _) => {
                    self.lexer = ahead;
                    return Ok(statements);
                }
                ((Token::End, _), Some(brace), _) => {
                    return Err(Error::script("this `{` is not closed", brace));
                }
                ((Token::CloseBlock, span), None, _) => {
                    return Err(Error::script("`}` closes no block", span));
                }
                ((token @ (Token::Infix(_) | Token::Lazy(_)), span), ..)
                    if !statements.is_empty() && token != Token::Infix(Op::Map(Func::Sub)) =>
                {
                    let message = format!(
                        "a statement cannot start with {}; to continue a line, end it with the operator",
                        self.lexer.describe(span)
                    );
                    return Err(Error::script(message, span));
                }
                (_, _, Some(unused)) => return Err(not_used(unused)),
                _ => statements.extend(self.statement(&mut bare_expression)?),
            }
        }
    }

    /// One statement, or none for the definition of a function.
    fn statement(&mut self, bare_expression: &mut Option<Span>) -> Result<Option<Statement<'a>>, Error> {
        let statement = if let Some((span, bracket)) = take_keyword(&mut self.lexer, "if") {
            self.branch(span, bracket)?
        } else if let Some((span, bracket)) = take_keyword(&mut self.lexer, "while") {
            Statement::While { test: self.head(Context::Bracket(bracket))?, body: self.block()?, span }
        } else if let Some((span, bracket)) = take_keyword(&mut self.lexer, "for") {
            let (variable, _) = self.name("the name of the loop's variable")?;
            self.expect(&Token::Name("in".into()), "`in`")?;
            let sequence = self.head(Context::Sequence(bracket))?;
            Statement::For { variable, sequence, body: self.block()?, span }
        } else {
            return self.simple_statement(bare_expression);
        };
        Ok(Some(statement))
    }

    fn branch(&mut self, span: Span, bracket: Span) -> Result<Statement<'a>, Error> {
        let (test, yes) = (self.head(Context::Bracket(bracket))?, self.block()?);
        let mut ahead = self.lexer;
        ahead.take(&Token::Semicolon, false);
        let mut no = Vec::new();
        if ahead.take(&Token::Name("else".into()), true).is_some() && !take_assignment(&mut { ahead }) {
            self.lexer = ahead;
            no = self.block()?;
        }
        Ok(Statement::If { test, yes, no, span })
    }

    /// Statements in braces, or one without.
    fn block(&mut self) -> Result<Vec<Statement<'a>>, Error> {
        if self.depth == MAX_BLOCK_NESTING {
            return Err(too_deep().at({ self.lexer }.next(true)?.1));
        }
        self.depth += 1;
        let statements = match self.lexer.take(&Token::OpenBlock, true) {
            Some(brace) => self.statements(Some(brace))?,
            None => Vec::from_iter(self.statement(&mut None)?),
        };
        self.depth -= 1;
        Ok(statements)
    }

    /// A statement without a block.
    fn simple_statement(
        &mut self,
        bare_expression: &mut Option<Span>,
    ) -> Result<Option<Statement<'a>>, Error> {
        let mut ahead = self.lexer;
        let (first, span) = ahead.next(true)?;
        let statement = match first {
            Token::Name(name) if take_assignment(&mut ahead) => {
                self.lexer = ahead;
                if take_keyword(&mut self.lexer, "function").is_some() {
                    return self.function(name, span).map(|()| None);
                }
                Statement::Assign { targets: vec![name], value: self.value(Context::Statement)? }
            }
            Token::Name(name) if name == "print" && !self.defined.contains(&name) && self.starts_print() => {
                self.print(span)?
            }
            Token::OpenIndex => {
                self.lexer = ahead;
                let targets =
                    self.list(&Token::CloseIndex, "`,` or `]`", |this| Ok(this.name("a name")?.0))?;
                if targets.is_empty() || !take_assignment(&mut self.lexer) {
                    return Err(Error::script("several results are taken as in `[a, b] = f(x)`", span));
                }
                Statement::Assign { targets, value: self.value(Context::Statement)? }
            }
            _ => self.expression_statement(span, bare_expression)?,
        };
        match { self.lexer }.next(false)? {
            (Token::Semicolon | Token::LineEnd | Token::End | Token::CloseBlock, _) => Ok(Some(statement)),
            (Token::Name(name), _) if name == "else" && self.depth > 0 => Ok(Some(statement)),
            (_, span) => Err(self.lexer.expected("the end of the statement", span)),
        }
    }

    /// `X[...] = value`, a call for its prints, or the script's last value.
    fn expression_statement(&mut self, span: Span, bare: &mut Option<Span>) -> Result<Statement<'a>, Error> {
        let value = self.value(Context::Target)?;
        if take_assignment(&mut self.lexer) {
            return Ok(Statement::Replace { block: value, value: self.value(Context::Statement)? });
        }
        let is_call = matches!(value.root().kind, ExprKind::Invoke { .. });
        let mut ahead = self.lexer;
        while ahead.take(&Token::Semicolon, true).is_some() {}
        if is_call {
            let is_last = self.depth == 0 && ahead.take(&Token::End, true).is_some();
            return Ok(Statement::Invoke { call: value, target: is_last.then_some(RESULT) });
        } else if self.depth > 0 {
            return Err(match &value.root().kind {
                ExprKind::Name(word) if ["break", "next", "continue"].contains(&&**word) => Error::script(
                    format!(
                        "there is no `{word}`; put the condition in the test of a `while`, or in an `if`"
                    ),
                    span,
                ),
                _ if self.is_in_function => {
                    Error::script(format!("this value is not used; {FUNCTION_FORM}"), span)
                }
                _ => not_used(span),
            });
        }
        *bare = Some(span);
        Ok(Statement::Assign { targets: vec![RESULT.into()], value })
    }

    fn starts_print(&self) -> bool {
        take_keyword(&mut { self.lexer }, "print").is_some()
    }

    fn print(&mut self, span: Span) -> Result<Statement<'a>, Error> {
        take_keyword(&mut self.lexer, "print");
        let values = self.list(&Token::Close, "`,` or `)`", |this| {
            if { this.lexer }.take_word().is_some() {
                let message =
                    "`print` takes no text; it shows 1 x 1 values with their names, as in `print(i, loss)`";
                return Err(Error::script(message, span));
            }
            let start = this.lexer;
            let value = this.value(Context::Bracket(span))?;
            let label = match &value.root().kind {
                ExprKind::Name(name) => name.to_string(),
                _ => this.lexer.text_since(start),
            };
            Ok((label, value))
        })?;
        Ok(Statement::Print { values, span })
    }

    /// What follows `name = function(`.
    fn function(&mut self, name: Cow<'a, str>, span: Span) -> Result<(), Error> {
        if self.depth > 0 {
            return Err(Error::script("a function must be defined outside every block", span));
        }
        let parameters = self.list(&Token::Close, "`,` or `)`", |this| {
            let name = this.typed_name()?;
            let equals = this.lexer.take(&Token::Equals, true);
            Ok((name, equals.map(|equals| this.value(Context::Bracket(equals))).transpose()?))
        })?;
        let mut results = Vec::new();
        if self.lexer.take(&Token::Name("return".into()), true).is_some() {
            self.expect(&Token::Open, "`(`")?;
            results = self.list(&Token::Close, "`,` or `)`", Self::typed_name)?;
        }
        let mut seen = HashSet::new();
        if let Some((twice, _)) = parameters.iter().find(|(parameter, _)| !seen.insert(parameter)) {
            return Err(Error::script(format!("`{name}` has two parameters named `{twice}`"), span));
        }
        if let (token, span) = { self.lexer }.next(true)?
            && token != Token::OpenBlock
        {
            return Err(Error::script(FUNCTION_FORM, span));
        }
        self.is_in_function = true;
        let function = Function { parameters, results, body: self.block()?, span };
        self.is_in_function = false;
        match self.functions.insert(name.clone(), function) {
            Some(_) => Err(Error::script(format!("the function `{name}` is defined twice"), span)),
            None => Ok(()),
        }
    }

    /// A name after an optional type, such as `Matrix[Double]`, which means nothing.
    fn typed_name(&mut self) -> Result<Cow<'a, str>, Error> {
        let (first, _) = self.name("a name")?;
        if self.lexer.take(&Token::OpenIndex, true).is_some() {
            self.name("a type")?;
            self.expect(&Token::CloseIndex, "`]`")?;
        } else if !matches!({ self.lexer }.next(true)?, (Token::Name(_), _)) {
            return Ok(first);
        }
        Ok(self.name("a name")?.0)
    }

    /// Items between commas, and the bracket that closes them.
    fn list<T>(
        &mut self,
        close: &Token,
        wanted: &str,
        mut item: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        while self.lexer.take(close, true).is_none() {
            if !items.is_empty() {
                self.expect(&Token::Comma, wanted)?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// An expression and the `)` after it.
    fn head(&mut self, context: Context) -> Result<Expression<'a>, Error> {
        let value = self.value(context)?;
        self.expect(&Token::Close, "`)`").map(|()| value)
    }

    fn value(&mut self, context: Context) -> Result<Expression<'a>, Error> {
        let value = expression::parse(&mut self.lexer, context, &self.defined)?;
        self.by_grad.extend(value.grad_variables().map(str::to_owned));
        Ok(value)
    }

    fn name(&mut self, wanted: &str) -> Result<(Cow<'a, str>, Span), Error> {
        match self.lexer.next(true)? {
            (Token::Name(name), span) => Ok((name, span)),
            (_, span) => Err(self.lexer.expected(wanted, span)),
        }
    }

    fn expect(&mut self, token: &Token, wanted: &str) -> Result<(), Error> {
        let (found, span) = self.lexer.next(true)?;
        if found == *token { Ok(()) } else { Err(self.lexer.expected(wanted, span)) }
    }
}

fn not_used(span: Span) -> Error {
    Error::script("this value is not used; only the script's last statement may be a bare expression", span)
}

/// What to say to a keyword where a value is expected.
pub(super) fn misplaced(word: &str) -> Option<String> {
    match word {
        "if" => Some(
            "`if` starts a statement, and is no value; cell by cell, write `ifelse(test, yes, no)`"
                .to_owned(),
        ),
        "for" | "while" | "print" => Some(format!("`{word}` starts a statement, and is no value")),
        "parfor" => {
            Some("there is no `parfor`; write `for`, since each operation is parallel already".to_owned())
        }
        "function" | "return" => Some(FUNCTION_FORM.to_owned()),
        _ => None,
    }
}
