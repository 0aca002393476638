//! Parses a script into its statements.

use super::expression;
use super::lexer::{Lexer, Token};
use super::tree::Statement;
use crate::{Error, ErrorKind, Func, Op};

/// The name of a bare last expression.
const RESULT: &str = "result";

/// The error is the first fault in the text.
pub(super) fn parse(script: &str) -> Result<Vec<Statement<'_>>, Error> {
    let mut statements = Vec::new();
    let mut lexer = Lexer::new(script);
    let mut bare_expression = None;
    loop {
        while lexer.take(&Token::Semicolon, true).is_some() {}
        let mut ahead = lexer;
        let (first, span) = ahead.next(true)?;
        match (&first, bare_expression) {
            (Token::End, _) if statements.is_empty() => {
                return Err(Error::new(ErrorKind::Script, "the script has no statements"));
            }
            (Token::End, _) => return Ok(statements),
            (&Token::Infix(op), _) if !statements.is_empty() && op != Op::Map(Func::Sub) => {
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
        statements.push(Statement { target, value: expression::parse(&mut lexer)? });
    }
}
