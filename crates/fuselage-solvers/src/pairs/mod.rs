//! The products of all pairs of vectors, one pair of blocks at a time.

mod cpu;
mod gpu;
mod schedule;
mod vectors;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::time::{Duration, Instant};

use fuselage::{Engine, ErrorKind, Matrix, internal};
use fuselage_cuda::Placed;
use gpu::Multiplier;
use rayon::ThreadPool;
pub use schedule::Schedule;
pub use vectors::Cell;
use vectors::Vectors;

use crate::{Error, Progress, Result, host};

/// The host waits for a GPU after queueing about a tenth of a second of work, or so many products.
const OPERATIONS_A_WAIT: f64 = 5e13;
const PRODUCTS_A_WAIT: u64 = 1024;

type Sink<'a> = &'a mut dyn FnMut(Products);

/// A set of vectors whose products are wanted. Each block goes to the device when it is first needed, and stays.
/// The products of only one pair of blocks are there at a time.
pub struct Pairs {
    engine: Engine,
    schedule: Schedule,
    vectors: Vectors,
    blocks: HashMap<u64, (Matrix, Placed)>,
    multiplier: Option<Multiplier>,
    pool: ThreadPool,
}

/// The sums of a run.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tally {
    /// The sum over i < j of 1 + (C_ij * i * j mod 2^40), modulo 2^64, for each iteration. Vectors count from 0, and
    /// each product is cut to a whole number.
    pub checksum: u64,
    /// Two for each field of each product that was computed. A block that is paired with itself is computed whole.
    pub operations: f64,
    /// The time that it took, once the vectors were on the device.
    pub time: Duration,
}

impl Tally {
    /// The operations in a second.
    pub fn rate(&self) -> f64 {
        self.operations / self.time.as_secs_f64()
    }
}

/// A rectangle of products. Its mirror image comes too only if it lies within a block that is paired with itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Products<'a> {
    /// The vectors of its rows.
    pub rows: Range<u64>,
    /// The vectors of its columns.
    pub cols: Range<u64>,
    /// The products, row after row.
    pub cells: &'a [f64],
}

impl Products<'_> {
    /// Each product with its two vectors, in both of their orders.
    pub fn mirrored(&self) -> impl Iterator<Item = (u64, u64, f64)> {
        let pairs = self.rows.clone().flat_map(|i| self.cols.clone().map(move |j| (i, j)));
        pairs.zip(self.cells).flat_map(|((i, j), &product)| [(i, j, product), (j, i, product)])
    }
}

impl Pairs {
    /// The vectors of the self-check. Field f of vector i is 1 where 1 + i mod 499 divides f, and else 0.
    pub fn self_check(engine: &Engine, schedule: Schedule, fields: u64, cell: Cell) -> Result<Self> {
        Self::new(engine, schedule, Vectors::new(Vec::new(), fields, cell, schedule.height())?)
    }

    /// The rows of a dense or sparse matrix, in so many blocks, or as [`Schedule::new`] chooses.
    pub fn of_rows(engine: &Engine, matrix: &Matrix, blocks: Option<u64>, cell: Cell) -> Result<Self> {
        let schedule = Schedule::new(matrix.rows(), blocks)?;
        Self::new(
            engine,
            schedule,
            Vectors::new(vec![(0, matrix.clone())], matrix.cols(), cell, schedule.height())?,
        )
    }

    /// Some blocks of a schedule, each as the rows of a matrix, for a worker that multiplies only those.
    pub fn of_blocks(
        engine: &Engine,
        schedule: Schedule,
        blocks: &[(u64, &Matrix)],
        cell: Cell,
    ) -> Result<Self> {
        let (fields, mut matrices) = (blocks.first().map_or(0, |(_, matrix)| matrix.cols()), Vec::new());
        for &(block, matrix) in blocks {
            let vectors = schedule.block(block)?;
            if (matrix.rows(), matrix.cols()) != (vectors.end - vectors.start, fields) {
                let why = format!(
                    "block {block} has the vectors {vectors:?}, of {fields} fields, so it cannot be {matrix:?}"
                );
                return Err(Error::new(ErrorKind::Shape, why));
            }
            matrices.push((vectors.start, matrix.clone()));
        }
        Self::new(engine, schedule, Vectors::new(matrices, fields, cell, schedule.height())?)
    }

    fn new(engine: &Engine, schedule: Schedule, vectors: Vectors) -> Result<Self> {
        let multiplier =
            internal::gpu(engine).map(|gpu| Multiplier::new(engine, gpu, &vectors)).transpose()?;
        let (engine, pool) = (engine.clone(), host::threads(engine)?);
        Ok(Self { engine, schedule, vectors, blocks: HashMap::new(), multiplier, pool })
    }

    /// Its blocks.
    pub fn schedule(&self) -> Schedule {
        self.schedule
    }

    /// Multiplies all pairs so many times. Progress counts thousandths of a pair of blocks.
    pub fn run(&mut self, iterations: u64, mut progress: impl FnMut(Progress)) -> Result<Tally> {
        let schedule = self.schedule;
        let count = (schedule.pairs().len() as u64).checked_mul(iterations).filter(|&count| count > 0);
        let why = || Error::new(ErrorKind::Argument, format!("there cannot be {iterations} iterations"));
        let (count, pairs) = (count.ok_or_else(why)?, (0..iterations).flat_map(|_| schedule.pairs()));
        self.load_all()?;
        self.multiply(pairs, count, None, &mut progress)
    }

    /// Multiplies all pairs once, and hands `sink` their products.
    pub fn products(
        &mut self,
        mut sink: impl FnMut(Products),
        mut progress: impl FnMut(Progress),
    ) -> Result<Tally> {
        let pairs = self.schedule.pairs();
        let count = pairs.len() as u64;
        self.load_all()?;
        self.multiply(pairs, count, Some(&mut sink), &mut progress)
    }

    /// Multiplies two blocks, and needs no others. The checksums of [`Schedule::pairs`] add up, modulo 2^64, to
    /// that of a run.
    pub fn run_pair(&mut self, left: u64, right: u64) -> Result<Tally> {
        self.load([left, right])?;
        self.multiply([(left, right)].into_iter(), 1, None, &mut |_| {})
    }

    /// As [`run_pair`](Self::run_pair), and hands `sink` the products.
    pub fn pair_products(&mut self, left: u64, right: u64, mut sink: impl FnMut(Products)) -> Result<Tally> {
        self.load([left, right])?;
        self.multiply([(left, right)].into_iter(), 1, Some(&mut sink), &mut |_| {})
    }

    /// Fails at once, and not after filling the memory, if the blocks cannot fit.
    fn load_all(&mut self) -> Result<()> {
        let (blocks, limit) = (self.schedule.blocks(), internal::memory_limit(&self.engine));
        let bytes = (blocks * self.vectors.height).saturating_mul(self.vectors.pitch);
        if bytes > limit {
            let why = format!("out of memory: the vectors need {bytes} bytes, and the limit is {limit}");
            return Err(Error::new(ErrorKind::OutOfMemory, why));
        }
        self.load(0..blocks)
    }

    fn load(&mut self, blocks: impl IntoIterator<Item = u64>) -> Result<()> {
        for block in blocks {
            if !self.blocks.contains_key(&block) {
                let vectors = self.schedule.block(block)?;
                let matrix = self.vectors.block(&self.engine, vectors.clone(), &self.pool)?;
                let placed = Placed { address: matrix.address(), vectors };
                self.blocks.insert(block, (matrix, placed));
            }
        }
        Ok(())
    }

    /// Multiplies `count` pairs of loaded blocks.
    fn multiply(
        &self,
        pairs: impl Iterator<Item = (u64, u64)>,
        count: u64,
        mut sink: Option<Sink>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Tally> {
        let device = internal::gpu(&self.engine).zip(self.multiplier.as_ref());
        self.multiplier.iter().try_for_each(Multiplier::clear)?;
        self.engine.synchronize()?;
        let mut report =
            |pairs: f64| progress(Progress::new((pairs * 1e3) as u64, count.saturating_mul(1000)));
        let (start, mut checksum, mut operations, mut awaited) = (Instant::now(), 0u64, 0.0, 0.0);
        for (done, (left, right)) in (0u64..).zip(pairs) {
            let blocks = [left, right].map(|block| &self.blocks[&block].1);
            let [rows, cols] = blocks.map(|block| block.vectors.end - block.vectors.start);
            operations += 2.0 * rows as f64 * cols as f64 * self.vectors.fields as f64;
            let Some((gpu, multiplier)) = device else {
                let deliver = |products: Products| sink.iter_mut().for_each(|sink| sink(products.clone()));
                let report = |share| report(done as f64 + share);
                // SAFETY: the blocks are this value's own, on the CPU.
                let part = unsafe { cpu::multiply(&self.vectors, blocks, &self.pool, deliver, report) }?;
                checksum = checksum.wrapping_add(part);
                continue;
            };
            // SAFETY: the blocks are this value's own, as the multiplier is.
            unsafe { multiplier.multiply(gpu, blocks) }?;
            sink.iter_mut().try_for_each(|sink| multiplier.deliver(blocks, sink))?;
            let done = done + 1;
            if sink.is_some()
                || operations - awaited >= OPERATIONS_A_WAIT
                || done.is_multiple_of(PRODUCTS_A_WAIT)
            {
                self.engine.synchronize()?;
                awaited = operations;
                report(done as f64);
            }
        }
        let checksum = self.multiplier.as_ref().map_or(Ok(checksum), Multiplier::checksum)?;
        let time = start.elapsed();
        report(count as f64);
        Ok(Tally { checksum, operations, time })
    }
}

impl fmt::Debug for Pairs {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Pairs").field("schedule", &self.schedule).field("cell", &self.vectors.cell).finish()
    }
}
