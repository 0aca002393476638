//! Text cut into blocks of whole lines, which threads parse side by side while the file is still being read.

use std::io::Read;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr, memchr_iter, memrchr};

use crate::error::Result;
use crate::{memory, parallel};

/// Small enough to stay in a core's cache from reading to parsing. A fuzzer's short inputs must span blocks too.
const BLOCK_BYTES: usize = if cfg!(fuzzing) { 32 } else { 256 << 10 };
/// The blocks that are parsed side by side where memory is bounded.
const BATCH: usize = 8;

/// Whole lines, each ending in a line feed.
pub(crate) struct Block {
    text: Vec<u8>,
    first_line: u64,
    line_count: usize,
}

impl Block {
    fn new(text: Vec<u8>, first_line: u64) -> Self {
        Self { line_count: memchr_iter(b'\n', &text).count(), text, first_line }
    }

    /// Each line's number and its text, which may still end in a carriage return.
    pub fn lines(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let mut start = 0;
        let line = move |end| &self.text[std::mem::replace(&mut start, end + 1)..end];
        (self.first_line..).zip(memchr_iter(b'\n', &self.text).map(line))
    }

    /// The count of lines.
    pub fn line_count(&self) -> usize {
        self.line_count
    }
}

/// The result of parsing one block.
pub(crate) trait Part: Send {
    /// The memory that it holds.
    fn bytes(&self) -> usize;
}

impl<T: Send> Part for Vec<T> {
    fn bytes(&self) -> usize {
        size_of_val(self.as_slice())
    }
}

/// The unread rest of a text file.
pub(crate) struct Blocks<'a> {
    source: Box<dyn Read + Send + 'a>,
    /// The start of a line whose end has not been read.
    carry: Vec<u8>,
    next_line: u64,
    returned: Option<Block>,
}

impl<'a> Blocks<'a> {
    pub fn new(source: impl Read + Send + 'a) -> Self {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        Self { source: Box::new(decoded), carry: Vec::new(), next_line: 1, returned: None }
    }

    fn next(&mut self) -> Result<Option<Block>> {
        if let Some(block) = self.returned.take() {
            return Ok(Some(block));
        }
        let mut text = std::mem::take(&mut self.carry);
        let end = loop {
            let start = text.len();
            // A long line is copied as its buffer grows, and its parsed numbers need memory too.
            memory::admit(format_args!("line {}", self.next_line), 8 * start as u64)?;
            text.reserve(BLOCK_BYTES);
            if self.source.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut text)? == 0 {
                if text.is_empty() {
                    return Ok(None);
                }
                text.push(b'\n');
                break text.len();
            }
            let fresh = start.saturating_sub(1);
            convert_lone_returns(&mut text[fresh..]);
            if let Some(last) = memrchr(b'\n', &text[fresh..]) {
                break fresh + last + 1;
            }
        };
        self.carry = text.split_off(end);
        let block = Block::new(text, self.next_line);
        self.next_line += block.line_count() as u64;
        Ok(Some(block))
    }

    /// Shows lines to `visit` until it gives something. That line and the later ones stay unread.
    pub fn find<T>(&mut self, mut visit: impl FnMut(u64, &[u8]) -> Result<Option<T>>) -> Result<Option<T>> {
        while let Some(block) = self.next()? {
            let mut start = 0;
            for (number, line) in block.lines() {
                if let Some(found) = visit(number, line)? {
                    self.returned = Some(Block::new(block.text[start..].to_vec(), number));
                    return Ok(Some(found));
                }
                start += line.len() + 1;
            }
        }
        Ok(None)
    }

    /// Parses the remaining blocks. The parts are in the file's order, and an error is the file's first.
    pub fn parse<T: Part>(mut self, parse: impl Fn(&Block) -> Result<T> + Sync) -> Result<Vec<T>> {
        let (failed, held) = (AtomicBool::new(false), AtomicU64::new(0));
        let blocks = std::iter::from_fn(|| if failed.load(Relaxed) { None } else { self.next().transpose() });
        let work = |block: Result<Block>| {
            let part = parse(&block?)?;
            // The parts are still held while the matrix is put together from them.
            let bytes = 2 * part.bytes() as u64;
            memory::admit("reading this far", held.fetch_add(bytes, Relaxed) + bytes)?;
            Ok(part)
        };
        let parts = parallel::map(blocks, |block| work(block).inspect_err(|_| failed.store(true, Relaxed)));
        parts.into_iter().collect()
    }

    /// As [`parse`](Self::parse), but hands each part to `consume`, so that only a few are held at once.
    pub fn parse_each<T: Send>(
        mut self,
        parse: impl Fn(&Block) -> Result<T> + Sync,
        mut consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let (mut blocks, mut parts) = (Vec::<Result<Block>>::new(), Vec::<Result<T>>::new());
        loop {
            let (mut read, mut parsed) = (Ok(Vec::new()), Vec::new());
            let mut consume_and_read = || {
                let consumed = parts.drain(..).try_for_each(|part| consume(part?));
                read =
                    consumed.map(|()| std::iter::from_fn(|| self.next().transpose()).take(BATCH).collect());
            };
            let mut parse_all =
                || parsed = parallel::map(std::mem::take(&mut blocks).into_iter(), |block| parse(&block?));
            parallel::join(&mut consume_and_read, &mut parse_all);
            (blocks, parts) = (read?, parsed);
            if blocks.is_empty() && parts.is_empty() {
                return Ok(());
            }
        }
    }
}

/// Makes a line feed of each carriage return that is known to stand alone.
fn convert_lone_returns(text: &mut [u8]) {
    let mut from = 0;
    while let Some(offset) = memchr(b'\r', &text[from..]) {
        from += offset + 1;
        if text.get(from).is_some_and(|&next| next != b'\n') {
            text[from - 1] = b'\n';
        }
    }
}
