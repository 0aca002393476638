//! Streams a program that runs in stages. The sources that fit are read once, and each stage streams the others.

use std::cell::RefCell;
use std::collections::HashMap;

use fuselage_runtime::interrupt;

use super::footprint::{bytes, total};
use super::schedule::{Demand, SMALL_SHARE};
use super::stack::Stack;
use super::values::read;
use super::{Blocks, Input, Progress, Sink, Source, Stream};
use crate::flow::{self, Run};
use crate::{Engine, Matrix, Program, Result};

pub(super) fn run(
    program: &Program,
    demand: &Demand,
    (inputs, blocks): (&[Input], Blocks),
    sinks: Vec<Option<Sink>>,
    mut progress: Box<dyn FnMut(Progress) + '_>,
) -> Result<HashMap<String, Matrix>> {
    let loaded = load(program, demand, inputs, blocks)?;
    let inputs = inputs.iter().zip(&loaded).map(|(&input, whole)| whole.as_ref().map_or(input, Input::from));
    let progress = RefCell::new(&mut progress);
    let report = |state| progress.borrow_mut()(state);
    let Some(last) = Run::new(program, inputs)?.streaming(blocks.rows(), &report).until_last()? else {
        return Ok(HashMap::new());
    };
    let sinks = program.outputs().zip(sinks).filter_map(|(name, sink)| Some((name, sink? as Sink))).collect();
    Stream { sinks, progress: Box::new(report), blocks, ..last.program.stream(&last.inputs()) }.run()
}

/// The sources that stay in the engine for the whole run: the smallest, as far as they fit beside the values that the
/// stages keep.
fn load(program: &Program, demand: &Demand, inputs: &[Input], blocks: Blocks) -> Result<Vec<Option<Matrix>>> {
    let size = |&(input, _): &(usize, _)| bytes(demand.inputs[input]);
    let source = |(position, input): (usize, &_)| match (*input, blocks) {
        (Input::Source(source), Blocks::Forced(rows)) if source.description().shape().0 > rows => None,
        (Input::Source(source), _) => Some((position, source)),
        (Input::Value(_), _) => None,
    };
    let mut sources = Vec::from_iter(inputs.iter().enumerate().filter_map(source));
    sources.sort_by_key(size);
    let are_small = total(sources.iter().map(size)) <= demand.memory / SMALL_SHARE;
    // A quarter of the rest is left for the work.
    let mut room = demand.memory.saturating_sub(if are_small { 0 } else { kept_bytes(demand) }) / 4 * 3;
    let (engine, mut loaded) = (Engine::of(&program.0.core), vec![None; inputs.len()]);
    for each @ (input, source) in sources {
        let Some(rest) = room.checked_sub(size(&each)) else { break };
        loaded[input] = Some(read_whole(&engine, &program.inputs()[input], source, blocks)?);
        room = rest;
    }
    Ok(loaded)
}

/// The most memory that the results of stages take at once, as far as shapes tell. An error is left for the run to meet.
fn kept_bytes(demand: &Demand) -> u64 {
    let inputs = demand.named_inputs();
    let stages = flow::describe(demand.graph, demand.precision, demand.target, Some(demand.memory), &inputs);
    stages.map_or(0, |(stages, _)| stages.iter().map(|stage| stage.kept_bytes).max().unwrap_or(0))
}

fn read_whole(engine: &Engine, name: &str, source: &dyn Source, blocks: Blocks) -> Result<Matrix> {
    let rows = source.description().shape().0;
    let Some(most) = blocks.rows().filter(|&most| most < rows) else {
        return read(engine, name, source, 0..rows);
    };
    let mut stack = Stack::Empty;
    for first in (0..rows).step_by(most as usize) {
        interrupt::check()?;
        stack.push(engine, &read(engine, name, source, first..rows.min(first + most))?, first, rows)?;
    }
    stack.finish(engine)
}
