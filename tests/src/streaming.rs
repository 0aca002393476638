//! Cases run in blocks of rows, with a seeded choice of the inputs that are split and the outputs that have sinks.

use std::cell::RefCell;

use fuselage::stream::{self, Input, Source};
use fuselage::{Matrix, Program, Storage, Value};

use crate::case::{Call, Case, check_all};
use crate::data::{Cells, Data, Output};
use crate::engine::Engines;
use crate::random::Random;
use crate::upload::Uploaded;
use crate::{Result, compare};

/// The most blocks that the tallest input is cut into.
const MAX_BLOCKS: usize = 5;

/// Streams `cases`, and panics if any fails.
pub fn check(engines: &Engines, cases: &[Case]) {
    check_all(cases, |position, case| {
        let (engine, program) = engines.compile(case)?;
        let check = |index: usize, call: &Call| {
            let random = Random::new((position * case.calls.len() + index) as u64);
            let inputs = Uploaded::new(engine, &program, call)?;
            let results = run(&program, &inputs.values(), case.precision.storage(), random);
            compare::check_outcome(case, program.graph(), call, results)
        };
        case.each_call(check).map(drop)
    });
}

fn on_host(matrix: &Matrix) -> Result<Box<dyn Source>> {
    let (rows, cols) = (matrix.rows(), matrix.cols());
    if !matrix.is_sparse() {
        return Ok(Box::new(stream::dense(rows, cols, matrix.to_vec::<f64>()?)?));
    }
    let csr = matrix.to_csr::<u32, f64>()?;
    Ok(Box::new(stream::csr::<u32, f64>(rows, cols, csr.starts, csr.columns, csr.values)?))
}

fn run(
    program: &Program,
    values: &[(&str, Value)],
    storage: Storage,
    mut random: Random,
) -> Result<Vec<Output>> {
    let (mut sources, mut tallest) = (Vec::new(), 1);
    for (_, value) in values {
        sources.push(match value {
            Value::Matrix(matrix) if random.percent(75) => {
                tallest = tallest.max(matrix.rows());
                Some(on_host(matrix)?)
            }
            _ => None,
        });
    }
    let mut inputs = Vec::new();
    for (&(name, value), source) in values.iter().zip(&sources) {
        inputs.push((name, source.as_deref().map_or(Input::Value(value), Input::Source)));
    }
    let blocks: Vec<RefCell<Vec<Matrix>>> = program.outputs().map(|_| RefCell::default()).collect();
    let mut stream =
        program.stream(&inputs).block_rows(tallest.div_ceil(random.within(2..=MAX_BLOCKS) as u64));
    for (name, blocks) in program.outputs().zip(&blocks).filter(|_| random.percent(75)) {
        stream = stream.sink(name, |block| {
            assert_eq!(block.first_row, blocks.borrow().iter().map(Matrix::rows).sum::<u64>());
            blocks.borrow_mut().push(block.matrix.clone());
            Ok(())
        });
    }
    let mut kept = stream.run()?;
    let stack = |(name, blocks): (&str, &RefCell<Vec<Matrix>>)| {
        let blocks = kept.remove(name).map_or_else(|| blocks.take(), |whole| vec![whole]);
        assert!(blocks.iter().all(|block| block.storage() == storage), "{name} is {blocks:?}");
        let cells = blocks.iter().map(Matrix::to_vec).collect::<fuselage::Result<Vec<Vec<f64>>>>()?.concat();
        let rows = blocks.iter().map(Matrix::rows).sum::<u64>() as usize;
        let data = Data::new(rows, blocks[0].cols() as usize, Cells::Listed(cells));
        Ok(Output { data, sparse: blocks.iter().any(Matrix::is_sparse) })
    };
    program.outputs().zip(&blocks).map(stack).collect()
}
