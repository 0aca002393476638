//! Cuts a script into tokens, one at a time, so that the first fault in the text is the one reported.

use std::borrow::Cow;

use crate::graph_builder::check_name;
use crate::{Error, Func, Op, Span};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Number(f64),
    Name(Cow<'a, str>),
    /// An operator that stands between two operands. `-` and `+` may also stand before one.
    Infix(Op),
    /// `&&` or `||`.
    Lazy(Func),
    Not,
    Equals,
    Arrow,
    Open,
    Close,
    OpenIndex,
    CloseIndex,
    OpenBlock,
    CloseBlock,
    Comma,
    Colon,
    Semicolon,
    LineEnd,
    End,
}

const fn infix(func: Func) -> Token<'static> {
    Token::Infix(Op::Map(func))
}

/// Each symbol comes before those that it starts with.
static SYMBOLS: &[(&str, Token<'static>)] = &[
    ("%*%", Token::Infix(Op::MatMul)),
    ("%/%", infix(Func::IntDiv)),
    ("%%", infix(Func::Mod)),
    ("**", infix(Func::Pow)),
    ("<=", infix(Func::Le)),
    (">=", infix(Func::Ge)),
    ("==", infix(Func::Eq)),
    ("!=", infix(Func::Ne)),
    ("<-", Token::Arrow),
    ("&&", Token::Lazy(Func::And)),
    ("||", Token::Lazy(Func::Or)),
    ("+", infix(Func::Add)),
    ("-", infix(Func::Sub)),
    ("*", infix(Func::Mul)),
    ("/", infix(Func::Div)),
    ("^", infix(Func::Pow)),
    ("<", infix(Func::Lt)),
    (">", infix(Func::Gt)),
    ("&", infix(Func::And)),
    ("|", infix(Func::Or)),
    ("!", Token::Not),
    ("=", Token::Equals),
    ("(", Token::Open),
    (")", Token::Close),
    ("[", Token::OpenIndex),
    ("]", Token::CloseIndex),
    ("{", Token::OpenBlock),
    ("}", Token::CloseBlock),
    (",", Token::Comma),
    (":", Token::Colon),
    (";", Token::Semicolon),
    ("\n", Token::LineEnd),
    ("\r", Token::LineEnd),
];

/// Spellings from other languages, and what to say to them.
const FOREIGN: &[(&[&str], &str)] = &[
    (
        &["\"", "'"],
        "a script has no strings; the transpose is `t(X)`, and an unusual name goes in `backquotes`",
    ),
    (&["+=", "-=", "*=", "/="], "there is no compound assignment; write it out, as in `x = x + 1`"),
    (&["->", "<<-"], "assign with `name = value` or `name <- value`"),
    (&["//", "/*"], "a comment starts with `#`, and floored division is `%/%`"),
    (&["@"], "unexpected `@`; the matrix product is `%*%`"),
    (&["$"], "unexpected `$`; a name that is read before it is assigned is an input"),
];

/// The value of a word that is a literal.
pub(super) fn word_value(word: &str) -> Option<f64> {
    match word {
        "TRUE" => Some(1.0),
        "FALSE" => Some(0.0),
        "Inf" => Some(f64::INFINITY),
        "NaN" => Some(f64::NAN),
        _ => None,
    }
}

/// The length of the run of name characters that `text` starts with.
pub(super) fn word_length(text: &str) -> usize {
    text.find(|c: char| !(c.is_alphanumeric() || c == '.' || c == '_')).unwrap_or(text.len())
}

pub(super) fn starts_number(text: &str) -> bool {
    text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit())
}

/// A position in a script. Copy it to look ahead.
#[derive(Clone, Copy)]
pub(super) struct Lexer<'a> {
    script: &'a str,
    position: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(script: &'a str) -> Self {
        Self { script, position: 0 }
    }

    /// How a message refers to the token at `span`.
    pub fn describe(&self, span: Span) -> String {
        match &self.script[span.start..span.end] {
            "" => "the end of the script".to_owned(),
            "\n" | "\r" => "the end of the line".to_owned(),
            text => format!("`{text}`"),
        }
    }

    pub fn expected(&self, wanted: &str, span: Span) -> Error {
        Error::script(format!("expected {wanted}, but found {}", self.describe(span)), span)
    }

    /// The text from an earlier position to here, on one line.
    pub fn text_since(&self, start: Self) -> String {
        let words =
            self.script[start.position..self.position].split(|c: char| c.is_whitespace() || c.is_control());
        Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ")
    }

    /// The next token, passing over line ends if `across_lines`.
    pub fn next(&mut self, across_lines: bool) -> Result<(Token<'a>, Span), Error> {
        loop {
            let is_blank = |c: char| (c.is_whitespace() || c == '\u{feff}') && c != '\n' && c != '\r';
            let mut rest = self.script[self.position..].trim_start_matches(is_blank);
            if rest.starts_with('#') {
                rest = rest.trim_start_matches(|c| c != '\n' && c != '\r');
            }
            let start = self.script.len() - rest.len();
            let (token, length) = token_at(rest);
            self.position = start + length;
            let span = Span { start, end: self.position };
            let token = token.map_err(|message| Error::script(message, span))?;
            if !(across_lines && token == Token::LineEnd) {
                return Ok((token, span));
            }
        }
    }

    /// Takes a word in single or double quotes, if one comes next. Only an argument of a call may be one.
    pub fn take_word(&mut self) -> Option<&'a str> {
        let mut ahead = *self;
        let start = ahead.next(true).err()?.span()?.start;
        let quote = self.script[start..].chars().next().filter(|first| matches!(first, '"' | '\''))?;
        let (word, _) =
            self.script[start + 1..].split_once(quote).filter(|(word, _)| !word.contains(['\n', '\r']))?;
        self.position = start + word.len() + 2;
        Some(word)
    }

    /// Takes the next token if it is `wanted`.
    pub fn take(&mut self, wanted: &Token, across_lines: bool) -> Option<Span> {
        let mut ahead = *self;
        let (_, span) = ahead.next(across_lines).ok().filter(|(token, _)| token == wanted)?;
        *self = ahead;
        Some(span)
    }
}

/// The token that `text` starts with, or what is wrong there, and its length.
fn token_at(text: &str) -> (Result<Token<'_>, String>, usize) {
    let Some(first) = text.chars().next() else { return (Ok(Token::End), 0) };
    if starts_number(text) {
        return number(text);
    }
    if first == '`' {
        return quoted_name(text);
    }
    let word = &text[..word_length(text)];
    if !word.is_empty() {
        return (Ok(word_value(word).map_or(Token::Name(word.into()), Token::Number)), word.len());
    }
    for (spellings, advice) in FOREIGN {
        if let Some(spelling) = spellings.iter().find(|&spelling| text.starts_with(spelling)) {
            return (Err((*advice).to_owned()), spelling.len());
        }
    }
    match SYMBOLS.iter().find(|(symbol, _)| text.starts_with(symbol)) {
        Some((symbol, token)) => (Ok(token.clone()), symbol.len()),
        None if first == '%' => {
            (Err("unknown operator; those with `%` are `%*%`, `%%` and `%/%`".to_owned()), 1)
        }
        None => (Err(format!("unexpected character {first:?} (U+{:04X})", first as u32)), first.len_utf8()),
    }
}

fn number(text: &str) -> (Result<Token<'_>, String>, usize) {
    let mut length = word_length(text);
    if text[..length].ends_with(['e', 'E']) && text[length..].starts_with(['+', '-']) {
        length += 1 + word_length(&text[length + 1..]);
    }
    let digits = &text[..length];
    let fault = |_| format!("`{digits}` is not a number; numbers look like `2`, `.5` or `1e-5`");
    (digits.parse().map(Token::Number).map_err(fault), length)
}

/// A name in backquotes, where a backslash takes a backquote or a backslash as it is.
fn quoted_name(text: &str) -> (Result<Token<'_>, String>, usize) {
    let mut name = String::new();
    let mut characters = text.char_indices().skip(1).peekable();
    while let Some((offset, character)) = characters.next() {
        match character {
            '`' => return (check_name(&name).map(|()| Token::Name(name.into())), offset + 1),
            '\n' | '\r' => break,
            '\\' => name.push(characters.next_if(|&(_, c)| c == '`' || c == '\\').map_or('\\', |(_, c)| c)),
            _ => name.push(character),
        }
    }
    (Err("this backquote is not closed on its line".to_owned()), 1)
}
