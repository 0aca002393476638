//! The named values that the steps of a split program read and write, and the programs of those steps.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::{Input, Source};
use crate::{Engine, Error, ErrorKind, Graph, Matrix, Precision, Program, Result, Results, Value};

/// The programs of steps that one program keeps.
const MAX_PARTS: usize = 64;

/// The programs of a program's steps or stages, kept so that running it again compiles nothing. The newest come last.
#[derive(Default)]
pub(crate) struct Parts(Mutex<Vec<Program>>);

impl Parts {
    /// The program of a graph, which `make` makes if there is none.
    pub fn get(&self, graph: &Graph, precision: Precision, make: impl FnOnce(Graph) -> Program) -> Program {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = kept.iter().position(|part| part.0.precision == precision && part.graph() == graph);
        let part = known.map_or_else(|| make(graph.clone()), |position| kept.remove(position));
        if kept.len() == MAX_PARTS {
            kept.remove(0);
        }
        kept.push_mut(part).clone()
    }
}

/// Numbers and matrices by name.
#[derive(Clone, Default)]
pub(super) struct Bindings {
    pub numbers: HashMap<String, f64>,
    pub matrices: HashMap<String, Matrix>,
}

impl Bindings {
    /// Runs a program on the values that it names.
    pub fn run(&self, program: &Program) -> Result<Results> {
        let value = |name: &String| match self.numbers.get(name) {
            Some(&number) => Some(Value::Number(number)),
            None => self.matrices.get(name).map(Value::Matrix),
        };
        let inputs: Vec<_> =
            program.inputs().iter().filter_map(|name| Some((name.as_str(), value(name)?))).collect();
        program.run(&inputs)
    }

    pub fn keep(&mut self, results: &Results) {
        self.matrices.extend(results.iter().map(|(name, matrix)| (name.to_owned(), matrix.clone())));
    }
}

pub(super) struct Values<'a> {
    pub engine: &'a Engine,
    pub bound: Bindings,
    pub sources: HashMap<&'a str, &'a dyn Source>,
    program: &'a Program,
}

impl<'a> Values<'a> {
    pub fn new(engine: &'a Engine, program: &'a Program, inputs: &[Input<'a>]) -> Result<Self> {
        let mut values = Self { engine, bound: Bindings::default(), sources: HashMap::new(), program };
        for (name, &input) in program.inputs().iter().zip(inputs) {
            match input {
                Input::Value(Value::Number(number)) => values.set_number(name, number),
                Input::Value(Value::Matrix(matrix)) => {
                    matrix.check_engine(&engine.core, name)?;
                    values.bound.matrices.insert(name.clone(), matrix.clone());
                }
                Input::Source(source) => _ = values.sources.insert(name, source),
            }
        }
        Ok(values)
    }

    pub fn set_number(&mut self, name: &str, number: f64) {
        self.bound.numbers.insert(name.to_owned(), number);
    }

    pub fn matrix(&self, name: &str) -> Option<Matrix> {
        self.bound.matrices.get(name).cloned()
    }

    /// The program of a step.
    pub fn part(&self, graph: &Graph, precision: Precision) -> Program {
        self.program
            .0
            .parts
            .get(graph, precision, |graph| Program::step(self.engine.core.clone(), graph, precision))
    }

    /// Reads the sources that a program needs whole.
    pub fn load(&mut self, program: &Program) -> Result<()> {
        for name in program.inputs() {
            if let Some(&source) = self.sources.get(name.as_str())
                && !self.bound.matrices.contains_key(name)
            {
                let matrix = read(self.engine, name, source, 0..source.description().shape().0)?;
                self.bound.matrices.insert(name.clone(), matrix);
            }
        }
        Ok(())
    }

    pub fn run(&mut self, program: &Program) -> Result<Results> {
        self.load(program)?;
        self.bound.run(program)
    }

    /// Runs a step on whole values, and keeps its outputs.
    pub fn compute(&mut self, graph: &Graph) -> Result<()> {
        let results = self.run(&self.part(graph, self.engine.precision()))?;
        self.bound.keep(&results);
        Ok(())
    }
}

/// Some rows of a source, which must keep its word.
pub(super) fn read(engine: &Engine, name: &str, source: &dyn Source, rows: Range<u64>) -> Result<Matrix> {
    let description = source.description();
    let wanted = (rows.end - rows.start, description.shape().1, description.stored_entries().is_some());
    let matrix = source.read(engine, rows.clone())?;
    if (matrix.rows(), matrix.cols(), matrix.is_sparse()) != wanted {
        let why =
            format!("the source of `{name}` gave {matrix:?} for the rows {rows:?}, against its description");
        return Err(Error::new(ErrorKind::Shape, why));
    }
    Ok(matrix)
}
