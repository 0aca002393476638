//! The implementation of [`crate::stream`]: `schedule` splits a program into passes over blocks of rows, and `pass`
//! runs one of them.

mod explain;
pub(crate) mod footprint;
mod pass;
mod schedule;
mod schedules;
mod source;
mod stack;
mod stages;
mod values;

use std::collections::HashMap;
use std::fmt;

use fuselage_plan::partition::Stage;

pub use self::explain::ExplainedPass;
pub(crate) use self::explain::explain;
use self::pass::Scan;
use self::schedule::{Demand, Schedule};
pub(crate) use self::schedules::Schedules;
pub use self::source::{Source, csr, dense};
pub(crate) use self::values::Parts;
use self::values::Values;
use crate::flow;
use crate::program::recording;
use crate::{Description, Engine, Error, Matrix, Program, Result, Value};

/// What an input of a stream is bound to.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Input<'a> {
    /// A number, or a matrix that is on the device already.
    Value(Value<'a>),
    /// A matrix that is read whole if it fits, and else in blocks.
    Source(&'a dyn Source),
}

impl From<f64> for Input<'_> {
    fn from(number: f64) -> Self {
        Self::Value(number.into())
    }
}

impl<'a> From<&'a Matrix> for Input<'a> {
    fn from(matrix: &'a Matrix) -> Self {
        Self::Value(matrix.into())
    }
}

impl<'a, S: Source> From<&'a S> for Input<'a> {
    fn from(source: &'a S) -> Self {
        Self::Source(source)
    }
}

impl<'a> Input<'a> {
    pub(crate) fn value(self) -> Option<Value<'a>> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }

    pub(crate) fn description(self) -> Description {
        match self {
            Self::Value(value) => value.into(),
            Self::Source(source) => source.description(),
        }
    }
}

/// Some rows of a result.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Block<'a> {
    /// The rows. They count against the engine's memory for as long as a clone is kept.
    pub matrix: &'a Matrix,
    /// The number of rows before them.
    pub first_row: u64,
    /// The rows of the whole result.
    pub total_rows: u64,
}

/// How far a stream has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The current pass, from 1. It is 0 in the report that follows a turn of a loop.
    pub pass: usize,
    /// The number of passes.
    pub passes: usize,
    /// The rows of this pass that are done or queued.
    pub rows_done: u64,
    /// All rows of this pass.
    pub rows: u64,
    /// The turns that the loops have taken.
    pub turns: u64,
}

type Sink<'a> = Box<dyn FnMut(Block) -> Result<()> + 'a>;

/// What bounds the rows of a block, besides the memory.
#[derive(Clone, Copy)]
enum Blocks {
    Free,
    /// No read has more rows. A loop still keeps the sources that fit.
    AtMost(u64),
    /// A source with more rows is read again in each pass.
    Forced(u64),
}

impl Blocks {
    fn rows(self) -> Option<u64> {
        if let Self::AtMost(rows) | Self::Forced(rows) = self { Some(rows) } else { None }
    }
}

/// A call of [`Program::stream`], to be set up and then [run](Self::run).
#[must_use = "nothing happens until `run`"]
pub struct Stream<'a> {
    program: &'a Program,
    inputs: Vec<(&'a str, Input<'a>)>,
    sinks: Vec<(&'a str, Sink<'a>)>,
    progress: Box<dyn FnMut(Progress) + 'a>,
    blocks: Blocks,
    is_stage: bool,
}

impl Program {
    /// Prepares a call whose inputs, outputs and intermediates need not fit the engine's available memory.
    pub fn stream<'a>(&'a self, inputs: &[(&'a str, Input<'a>)]) -> Stream<'a> {
        let (sinks, progress) = (Vec::new(), Box::new(drop));
        Stream {
            program: self,
            inputs: inputs.to_vec(),
            sinks,
            progress,
            blocks: Blocks::Free,
            is_stage: false,
        }
    }
}

impl<'a> Stream<'a> {
    /// Hands an output to `sink` instead of returning it, so that it need not fit. Its blocks come in order, on
    /// the thread that calls `run`. There is at least one.
    pub fn sink(mut self, output: &'a str, sink: impl FnMut(Block) -> Result<()> + 'a) -> Self {
        self.sinks.push((output, Box::new(sink)));
        self
    }

    /// Calls `report` after each block, and after each turn of a loop.
    pub fn progress(self, report: impl FnMut(Progress) + 'a) -> Self {
        Self { progress: Box::new(report), ..self }
    }

    /// Reads every source in blocks of at most so many rows, whether or not it would fit.
    pub fn block_rows(self, rows: u64) -> Self {
        Self { blocks: Blocks::Forced(rows), ..self }
    }

    /// As [`block_rows`](Self::block_rows), but a loop reads a source only once if it fits. It spares Java's heap.
    #[doc(hidden)]
    pub fn max_read_rows(self, rows: u64) -> Self {
        Self { blocks: Blocks::AtMost(rows), ..self }
    }

    /// Says that the outputs are kept for later stages, which an error explains.
    pub(crate) fn for_later_stages(self) -> Self {
        Self { is_stage: true, ..self }
    }

    /// Runs the program, and gives the outputs that have no sink. Under [`interruptible`](crate::interruptible) it
    /// stops at the next block.
    pub fn run(self) -> Result<HashMap<String, Matrix>> {
        let Self { program, inputs, sinks, mut progress, blocks, is_stage } = self;
        let (engine, block_rows) = (Engine::of(&program.0.core), blocks.rows());
        recording::refuse(&engine.core, "streaming")?;
        if block_rows == Some(0) {
            return Err(Error::argument("a block must have at least one row"));
        }
        let inputs: Vec<Input> = program.0.inputs.arrange(&inputs)?.into_iter().copied().collect();
        let mut sinks = arrange(program, sinks)?;
        let demand = Demand {
            graph: program.graph(),
            precision: engine.precision(),
            target: engine.core.target,
            inputs: inputs.iter().map(|input| input.description()).collect(),
            present: inputs.iter().map(|input| matches!(input, Input::Value(_))).collect(),
            sunk: sinks.iter().map(Option::is_some).collect(),
            memory: engine.available_memory()?,
            block_rows,
            is_stage,
        };
        let mut values = Values::new(&engine, program, &inputs)?;
        let schedule = schedules::get(program, &demand);
        if schedule.as_ref().is_err_and(|error| flow::is_staged(program.graph(), error)) {
            return stages::run(program, &demand, (&inputs, blocks), sinks, progress);
        }
        let outputs = match schedule? {
            None => values.run(program)?.iter().map(|(_, matrix)| Some(matrix.clone())).collect(),
            Some(schedule) => run_steps(&schedule, &mut values, &mut sinks, &mut progress)?,
        };
        drop(values);

        let mut kept = HashMap::new();
        for ((name, sink), matrix) in program.outputs().zip(sinks).zip(outputs) {
            match (sink, matrix) {
                (Some(mut sink), Some(matrix)) => {
                    sink(Block { matrix: &matrix, first_row: 0, total_rows: matrix.rows() })?;
                }
                (_, matrix) => kept.extend(matrix.map(|matrix| (name.to_owned(), matrix))),
            }
        }
        Ok(kept)
    }
}

/// The sink of each output.
fn arrange<'a>(program: &Program, sinks: Vec<(&str, Sink<'a>)>) -> Result<Vec<Option<Sink<'a>>>> {
    let (names, mut arranged) = (&program.0.outputs, Vec::from_iter(program.outputs().map(|_| None)));
    for (name, sink) in sinks {
        if arranged[names.find(name)?.ok_or_else(|| names.unknown(name))?].replace(sink).is_some() {
            return Err(Error::argument(format!("the output `{name}` has two sinks")));
        }
    }
    Ok(arranged)
}

/// Gives the outputs that did not go to their sinks in blocks.
fn run_steps(
    schedule: &Schedule,
    values: &mut Values,
    sinks: &mut [Option<Sink>],
    report: &mut dyn FnMut(Progress),
) -> Result<Vec<Option<Matrix>>> {
    let split = &schedule.split;
    let passes = split.steps.iter().filter(|step| matches!(step, Stage::Pass(_))).count();
    let mut progress = Progress { passes, ..Progress::default() };
    split.numbers.iter().for_each(|(name, number)| values.set_number(name, *number));
    for (step, sized) in split.steps.iter().zip(&schedule.steps) {
        match step {
            Stage::Whole(graph) => values.compute(graph)?,
            Stage::Pass(pass) => {
                (progress.pass, progress.rows) = (progress.pass + 1, pass.rows);
                Scan { split, pass, block_rows: sized.block_rows }.run(values, |rows, results| {
                    for (output, sink) in split.outputs.iter().zip(&mut *sinks) {
                        if let Some(sink) = sink.as_mut().filter(|_| pass.results.contains(output)) {
                            sink(Block {
                                matrix: results.get(output)?,
                                first_row: rows.start,
                                total_rows: pass.rows,
                            })?;
                        }
                    }
                    report(Progress { rows_done: rows.end, ..progress });
                    Ok(())
                })?;
            }
        }
    }
    Ok(split.outputs.iter().map(|name| values.matrix(name)).collect())
}

impl fmt::Debug for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.description().fmt(f)
    }
}

impl fmt::Debug for Stream<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Stream").field("program", self.program).field("inputs", &self.inputs).finish()
    }
}
