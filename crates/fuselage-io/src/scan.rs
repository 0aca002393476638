//! The words of one line, for the formats that set numbers apart by blanks.

use crate::error::{Error, Result, quoted};
use crate::{Decimal, ReadOptions};

/// Spreadsheets save such lines with separators and quotes between the words.
fn is_gap(byte: u8) -> bool {
    byte <= b' ' || byte == b';' || byte == b'"'
}

/// The blank of text that was copied from a web page.
const NO_BREAK_SPACE: &[u8] = "\u{a0}".as_bytes();

/// What the commas of a line stand for, where a spreadsheet has saved it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Commas {
    Nothing,
    Gaps,
    DecimalMarks,
}

impl Commas {
    /// Commas are gaps if `word`, which should have ended at the first gap, holds one and then `sign`.
    pub fn of(word: &[u8], sign: impl Fn(&u8) -> bool, options: &ReadOptions) -> Self {
        match word.iter().skip_while(|&&byte| byte != b',').any(sign) {
            true => Self::Gaps,
            false if options.decimal == Some(Decimal::Comma) => Self::DecimalMarks,
            false => Self::Nothing,
        }
    }

    /// The line in the format's own spelling. A comma within quotes is never a gap.
    #[inline]
    pub fn respell<'a>(self, line: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
        if self == Self::Nothing {
            return line;
        }
        let mut is_quoted = false;
        buffer.clear();
        buffer.extend(line.iter().map(|&byte| {
            is_quoted ^= byte == b'"';
            match (byte, self) {
                (b',', Self::DecimalMarks) => b'.',
                (b',', _) if !is_quoted => b' ',
                _ => byte,
            }
        }));
        buffer
    }
}

/// The note for lines of text above a file's matrix.
pub(crate) fn passed_over(count: u64) -> Vec<String> {
    let lines = if count == 1 { "line" } else { "lines" };
    Vec::from_iter((count > 0).then(|| format!("passed over {count} {lines} of text at the top")))
}

/// Digits that always fit 64 bits.
const SAFE_DIGITS: usize = 19;

/// The value and count of the digits that eight bytes start with, found without a branch on their count.
#[inline(always)]
fn leading_digits(bytes: &[u8; 8]) -> (u64, usize) {
    const EACH: u64 = u64::from_le_bytes([1; 8]);
    let digits = u64::from_le_bytes(*bytes) ^ (EACH * b'0' as u64);
    // The top bit of each byte that is over 9. A carry spoils only bytes after the first of them.
    let others = (digits | digits.wrapping_add(EACH * (0x80 - 10))) & (EACH * 0x80);
    let count = others.trailing_zeros() / 8;
    let ones = digits.unbounded_shl(64 - 8 * count);
    let pairs = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    ((fours * 10_000 + (fours >> 32)) & 0xffff_ffff, count as usize)
}

pub(crate) struct Words<'a> {
    rest: &'a [u8],
    line: u64,
    /// Words begun so far.
    count: usize,
}

impl<'a> Words<'a> {
    pub fn new(line: u64, text: &'a [u8]) -> Self {
        Self { rest: text, line, count: 0 }
    }

    /// The first byte of the next word, if there is one.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        while let [first, rest @ ..] = self.rest {
            if is_gap(*first) {
                self.rest = rest;
            } else if *first == b',' && rest.iter().all(|&byte| byte == b',' || is_gap(byte)) {
                // Any other comma is left to be refused, since it may be a decimal mark.
                self.rest = &[];
            } else if first.is_ascii() || !self.eat(NO_BREAK_SPACE) {
                return Some(*first);
            }
        }
        None
    }

    /// Whether the line is neither blank, nor a comment that starts with `comment`, nor a Markdown fence.
    #[inline(always)]
    pub fn has_data(&mut self, comment: u8) -> bool {
        self.peek().is_some_and(|first| first != comment) && !self.rest.starts_with(b"```")
    }

    /// Passes over `prefix` if it comes next.
    pub fn eat(&mut self, prefix: &[u8]) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// The next word, or nothing at the end of the line.
    pub fn word(&mut self) -> &'a [u8] {
        self.peek();
        let is_end = |rest: &[u8]| is_gap(rest[0]) || rest[0] == b'#' || rest.starts_with(NO_BREAK_SPACE);
        let end = (0..self.rest.len()).find(|&at| is_end(&self.rest[at..]));
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        &word[..word.iter().rposition(|&byte| byte != b',').map_or(0, |last| last + 1)]
    }

    /// A whole number, ended by a gap or by `colon`, which is passed over.
    #[inline(always)]
    pub fn index(&mut self, what: &str, colon: bool) -> Result<u64> {
        self.peek();
        self.count += 1;
        let (mut value, mut length) = self.rest.first_chunk().map_or((0, 0), leading_digits);
        while let Some(digit @ b'0'..=b'9') = self.rest.get(length).filter(|_| length < SAFE_DIGITS) {
            value = value * 10 + u64::from(digit - b'0');
            length += 1;
        }
        let next = self.rest.get(length).copied();
        if length > 0 && if colon { next == Some(b':') } else { next.is_none_or(is_gap) } {
            self.rest = &self.rest[length + usize::from(colon)..];
            return Ok(value);
        }
        self.unusual_index(what, colon)
    }

    /// `12.0` and `1.2e1`, as tools that know only floats write them.
    #[cold]
    fn unusual_index(&mut self, what: &str, colon: bool) -> Result<u64> {
        const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        let word = self.word();
        match fast_float2::parse::<f64, _>(word) {
            Ok(value) if !colon && value.fract() == 0.0 && (0.0..EXACT).contains(&value) => Ok(value as u64),
            _ => Err(self.expected(what, word)),
        }
    }

    /// A number that is a word of its own.
    #[inline(always)]
    pub fn number(&mut self, what: &str) -> Result<f64> {
        self.peek();
        self.count += 1;
        self.attached_number(what)
    }

    /// A number that starts right here.
    #[inline(always)]
    pub fn attached_number(&mut self, what: &str) -> Result<f64> {
        match fast_float2::parse_partial(self.rest) {
            Ok((value, length)) if self.rest.get(length).copied().is_none_or(is_gap) => {
                self.rest = &self.rest[length..];
                Ok(value)
            }
            _ => self.unusual_number(what),
        }
    }

    /// Fortran's `1.5D+3`, and the minus sign of a word processor.
    #[cold]
    fn unusual_number(&mut self, what: &str) -> Result<f64> {
        let word = self.word();
        let plain = String::from_utf8_lossy(word).replace(['d', 'D'], "e").replace('\u{2212}', "-");
        fast_float2::parse(&plain).map_err(|_| match fast_float2::parse::<f64, _>(plain.replace(',', ".")) {
            Ok(_) => self.error(format!(
                "expected {what}, found {}; if the comma is a decimal mark, say so with --decimal comma",
                quoted(word)
            )),
            Err(_) => self.expected(what, word),
        })
    }

    /// Refuses anything but a comment that starts with `comment`.
    #[inline]
    pub fn finish(&mut self, comment: u8) -> Result<()> {
        if self.peek().is_none_or(|first| first == comment) {
            return Ok(());
        }
        self.count += 1;
        Err(self.expected("the end of the line", self.rest.trim_ascii()))
    }

    fn expected(&self, what: &str, word: &[u8]) -> Error {
        let found = if word.is_empty() { "nothing".into() } else { quoted(word) };
        self.error(format!("expected {what}, found {found}"))
    }

    /// An error at the latest word.
    #[cold]
    pub fn error(&self, message: String) -> Error {
        Error::malformed(message).at_line(self.line).at_field(self.count.saturating_sub(1))
    }
}
