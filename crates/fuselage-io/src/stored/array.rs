//! Arrays of numbers in files, read by ranges.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::spool::{BUFFER_BYTES, Spool};
use crate::Cells;
use crate::error::Result;
use crate::npy::Header;
use crate::source::Watch;

/// The items that a header describes, from an offset in a file.
#[derive(Debug)]
pub(crate) struct Array {
    pub file: File,
    pub offset: u64,
    pub header: Header,
    /// For a user's file, which another process may write to.
    pub watch: Option<Watch>,
}

/// Some ranges of an array's bytes, one after another.
struct Runs<'a, I> {
    file: &'a File,
    current: Range<u64>,
    later: I,
}

impl<I: Iterator<Item = Range<u64>>> Read for Runs<'_, I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(next) = self.later.next() else { return Ok(0) };
            self.current = next;
        }
        let wanted = (self.current.end - self.current.start).min(buffer.len() as u64);
        let count = self.file.read_at(&mut buffer[..wanted as usize], self.current.start)?;
        self.current.start += count as u64;
        Ok(count)
    }
}

impl Array {
    /// A copy of the items that follow a header.
    pub fn copied(header: Header, source: &mut dyn Read) -> Result<Self> {
        let (mut spool, (rows, cols)) = (Spool::new()?, header.flat_shape()?);
        let (mut left, mut buffer) = (rows * cols * header.size as u64, vec![0; BUFFER_BYTES]);
        while left > 0 {
            let bytes = &mut buffer[..left.min(BUFFER_BYTES as u64) as usize];
            source.read_exact(bytes)?;
            spool.push(bytes)?;
            left -= bytes.len() as u64;
        }
        Ok(Self { file: spool.into_file()?, offset: 0, header, watch: None })
    }

    pub fn storage(&self) -> Result<Cells> {
        self.header.storage()
    }

    /// The bytes of some items.
    pub fn bytes(&self, items: impl Iterator<Item = Range<u64>>) -> impl Read {
        let place = |item: u64| self.offset + item * self.header.size as u64;
        Runs {
            file: &self.file,
            current: 0..0,
            later: items.map(move |run| place(run.start)..place(run.end)),
        }
    }

    fn part(&self, count: u64) -> Header {
        Header { shape: vec![count], ..self.header }
    }

    pub fn cells(&self, run: Range<u64>) -> Result<Cells> {
        self.cells_of(std::iter::once(run))
    }

    pub fn cells_of(&self, runs: impl Iterator<Item = Range<u64>> + Clone) -> Result<Cells> {
        let cells =
            self.part(runs.clone().map(|run| run.end - run.start).sum()).read_cells(&mut self.bytes(runs));
        match &self.watch {
            Some(watch) => watch.check(cells),
            None => cells,
        }
    }

    pub fn integers(&self, run: Range<u64>) -> Result<Vec<i64>> {
        self.part(run.end - run.start).read_integers(&mut self.bytes([run].into_iter()))
    }
}
