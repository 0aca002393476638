//! One pass, as a pipeline: threads read the next blocks while another computes, and the caller's thread hands
//! on the results of the block before.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, Scope, ScopedJoinHandle};

use fuselage_plan::partition::{Carry, Pass, Split};
use fuselage_runtime::interrupt;

use super::Source;
use super::source::resident;
use super::stack::Stack;
use super::values::{Bindings, Values, read};
use crate::{Engine, Error, ErrorKind, Matrix, Precision, Program, Result, Results};

/// A block is made shorter if it has over this many times the entries of a usual one.
const MAX_ENTRIES_RATIO: f64 = 1.5;

/// With two readers in turn, one copies while the other waits for a disk, the driver or the next stage.
pub(super) const READERS: usize = 2;

/// Some rows, and that block of each input.
type Blocks = (Range<u64>, Vec<Matrix>);

#[derive(Clone, Copy)]
pub(super) struct Scan<'a> {
    pub split: &'a Split,
    pub pass: &'a Pass,
    pub block_rows: u64,
}

impl Scan<'_> {
    /// Runs the pass, shows `deliver` the outputs of each block, and leaves the states and gathered values.
    pub fn run(
        self,
        values: &mut Values,
        mut deliver: impl FnMut(Range<u64>, &Results) -> Result<()>,
    ) -> Result<()> {
        let (engine, pass) = (values.engine, self.pass);
        let block = values.part(&pass.block, engine.precision());
        let merge = pass.merge.as_ref().map(|graph| values.part(graph, Precision::F64));
        let carry = pass.carry.as_ref().map(|carry| values.part(&carry.merge, Precision::F64));
        values.load(&block)?;
        let mut copies = HashMap::new();
        for (_, whole) in pass.cuts.iter().filter(|(_, whole)| !values.sources.contains_key(whole.as_str())) {
            copies.insert(whole, resident(&values.bound.matrices[whole])?);
        }
        let source =
            |whole: &String| copies.get(whole).map_or_else(|| values.sources[whole.as_str()], |copy| &**copy);
        let sources: Vec<&dyn Source> = pass.cuts.iter().map(|(_, whole)| source(whole)).collect();
        let mut stacks: Vec<Stack> = pass.gathered.iter().map(|_| Stack::Empty).collect();

        let mut take = |rows: Range<u64>, results: Results| {
            interrupt::check()?;
            for (stack, name) in stacks.iter_mut().zip(&pass.gathered) {
                stack.push(engine, results.get(name)?, rows.start, pass.rows)?;
            }
            deliver(rows, &results)
        };
        let (programs, bound) = ((&block, merge.as_ref(), carry.as_ref()), values.bound.clone());
        // A stage that fails drops its ends of the channels, which stops the others.
        let mut bound = thread::scope(|scope| {
            let (mut readers, mut queues, (to_take, outputs)) = (Vec::new(), Vec::new(), sync_channel(0));
            for turn in 0..READERS {
                let ((to_compute, queue), sources) = (sync_channel(0), &sources);
                readers.push(spawn(scope, "fuselage-read", move || {
                    engine.core.movers.scoped(Some(()), || self.read(engine, sources, turn, to_compute)).0
                })?);
                queues.push(queue);
            }
            let blocks = (0..READERS).cycle().map_while(move |turn| queues[turn].recv().ok());
            let read = || readers.into_iter().try_for_each(join);
            if engine.core.profiles.is_set() {
                // A profile sees the calls of its own thread only.
                let computed = self.compute(programs, bound, blocks, &mut take);
                return read().and(computed);
            }
            let computer = spawn(scope, "fuselage-compute", move || {
                let stopped = |_| Error::new(ErrorKind::Interrupted, "the stream has stopped");
                self.compute(programs, bound, blocks, &mut |rows, results| {
                    to_take.send((rows, results)).map_err(stopped)
                })
            })?;
            let take_all = || outputs.into_iter().try_for_each(|(rows, results)| take(rows, results));
            let taken = engine.core.movers.scoped(Some(()), take_all).0;
            let (computed, read) = (join(computer), read());
            taken.and(read).and(computed)
        })?;
        for (stack, name) in stacks.into_iter().zip(&pass.gathered) {
            bound.matrices.insert(name.clone(), stack.finish(engine)?);
        }
        values.bound = bound;
        Ok(())
    }

    /// Reads the blocks that are this reader's turn.
    fn read(
        self,
        engine: &Engine,
        sources: &[&dyn Source],
        turn: usize,
        outlet: SyncSender<Blocks>,
    ) -> Result<()> {
        let mut start = 0;
        for reader in (0..READERS).cycle() {
            let rows = self.block_from(start, sources)?;
            start = rows.end;
            if reader == turn {
                let read = |(((_, whole), skipped), &source): ((&(String, String), &u64), _)| {
                    read(engine, whole, source, skipped + rows.start..skipped + rows.end)
                };
                let blocks = self
                    .pass
                    .cuts
                    .iter()
                    .zip(&self.pass.skipped)
                    .zip(sources)
                    .map(read)
                    .collect::<Result<_>>()?;
                if outlet.send((rows, blocks)).is_err() {
                    break;
                }
            }
            if start == self.pass.rows {
                break;
            }
        }
        Ok(())
    }

    fn block_from(self, start: u64, sources: &[&dyn Source]) -> Result<Range<u64>> {
        let mut count = self.block_rows.min(self.pass.rows - start);
        for (source, skipped) in sources.iter().zip(&self.pass.skipped) {
            let (described, first) = (source.description(), skipped + start);
            let Some(entries) = described.stored_entries() else { continue };
            let most = MAX_ENTRIES_RATIO
                * (entries as f64 / described.shape().0 as f64).max(1.0)
                * self.block_rows as f64;
            while count > 1 && source.entries(first..first + count)? as f64 > most {
                count = count.div_ceil(2);
            }
        }
        Ok(start..start + count)
    }

    /// Gives `bound` back, with the merged states.
    fn compute(
        self,
        (block, merge, carry): (&Program, Option<&Program>, Option<&Program>),
        mut bound: Bindings,
        blocks: impl Iterator<Item = Blocks>,
        pass_on: &mut dyn FnMut(Range<u64>, Results) -> Result<()>,
    ) -> Result<Bindings> {
        let Self { split, pass, .. } = self;
        for (rows, matrices) in blocks {
            bound.numbers.insert(split.offset.clone(), rows.start as f64);
            bound.numbers.insert(split.block_rows.clone(), (rows.end - rows.start) as f64);
            bound.matrices.extend(pass.cuts.iter().map(|(name, _)| name.clone()).zip(matrices));
            let results = bound.run(block)?;
            pass.cuts.iter().for_each(|(name, _)| _ = bound.matrices.remove(name));
            for (state, next) in &pass.states {
                let name = if rows.start == 0 { state } else { next };
                bound.matrices.insert(name.clone(), results.get(state)?.clone());
            }
            if let Some(merge) = merge.filter(|_| rows.start > 0) {
                bound.keep(&bound.run(merge)?);
                pass.states.iter().for_each(|(_, next)| _ = bound.matrices.remove(next));
            }
            if let Some((program, Carry { totals, .. })) = carry.zip(pass.carry.as_ref()) {
                for (_, own) in totals {
                    bound.matrices.insert(own.clone(), results.get(own)?.clone());
                }
                bound.keep(&bound.run(program)?);
                totals.iter().for_each(|(before, _)| _ = bound.numbers.remove(before));
            }
            pass_on(rows, results)?;
        }
        Ok(bound)
    }
}

fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    let started = thread::Builder::new().name(name.into()).spawn_scoped(scope, work);
    started
        .map_err(|error| Error::new(ErrorKind::Device, format!("cannot start a thread to stream: {error}")))
}

fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause))
}
