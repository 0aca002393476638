//! Streams a program that runs in stages. The sources that fit are read once, and each stage streams the others.

use std::collections::HashMap;

use super::footprint::bytes;
use super::schedule::Demand;
use super::values::read;
use super::{Input, Progress, Sink, Stream};
use crate::flow::Run;
use crate::{Engine, Matrix, Program, Result};

pub(super) fn run(
    program: &Program,
    demand: &Demand,
    inputs: &[Input],
    sinks: Vec<Option<Sink>>,
    mut progress: Box<dyn FnMut(Progress) + '_>,
) -> Result<HashMap<String, Matrix>> {
    // A quarter of the memory is left for the work.
    let (mut room, mut loaded) = (demand.memory / 4 * 3, vec![None; inputs.len()]);
    let mut by_size = Vec::from_iter(0..inputs.len());
    by_size.sort_by_key(|&input| bytes(demand.inputs[input]));
    for input in by_size.into_iter().filter(|_| demand.block_rows.is_none()) {
        let (name, described) = (&program.inputs()[input], demand.inputs[input]);
        if let (Input::Source(source), Some(rest)) = (inputs[input], room.checked_sub(bytes(described))) {
            loaded[input] = Some(read(&Engine::of(&program.0.core), name, source, 0..described.shape().0)?);
            room = rest;
        }
    }
    let inputs = inputs.iter().zip(&loaded).map(|(&input, whole)| whole.as_ref().map_or(input, Input::from));
    let (progress, block_rows) = (std::cell::RefCell::new(&mut progress), demand.block_rows);
    let report = |state| progress.borrow_mut()(state);
    let Some(last) = Run::new(program, inputs)?.streaming(block_rows, &report).until_last()? else {
        return Ok(HashMap::new());
    };
    let sinks = program.outputs().zip(sinks).filter_map(|(name, sink)| Some((name, sink? as Sink))).collect();
    Stream {
        program: &last.program,
        inputs: last.inputs().to_vec(),
        sinks,
        progress: Box::new(report),
        block_rows,
    }
    .run()
}
