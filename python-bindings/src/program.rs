//! Graphs, and their programs on an engine.

use fuselage::{Description, Error, Value};
use pyo3::prelude::*;

use crate::boundary::{Failure, bad_argument, run};
use crate::engine::Engine;
use crate::matrix::Matrix;

#[pyclass(frozen, module = "fuselage._native")]
pub struct Graph(fuselage::Graph);

#[pymethods]
impl Graph {
    #[staticmethod]
    fn parse(py: Python<'_>, script: &str, outputs: Option<Vec<String>>) -> PyResult<Self> {
        let graph = py.detach(|| match &outputs {
            Some(names) => {
                fuselage::Graph::parse_with_outputs(script, &Vec::from_iter(names.iter().map(|name| &**name)))
            }
            None => fuselage::Graph::parse(script),
        });
        graph.map(Self).map_err(|error| Error::from(error).raise(py))
    }

    #[staticmethod]
    fn from_json(py: Python<'_>, text: &str) -> PyResult<Self> {
        fuselage::Graph::from_json(text).map(Self).map_err(|error| Error::from(error).raise(py))
    }

    fn to_json(&self) -> String {
        self.0.to_json()
    }

    #[getter]
    fn inputs(&self) -> Vec<String> {
        self.0.inputs().to_vec()
    }

    #[getter]
    fn outputs(&self) -> Vec<&str> {
        self.0.output_names().collect()
    }
}

/// What an input is bound to.
#[derive(FromPyObject)]
pub enum Given {
    Matrix(Py<Matrix>),
    Number(f64),
}

impl Given {
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Matrix(matrix) => Value::Matrix(&matrix.get().cells),
            Self::Number(number) => Value::Number(*number),
        }
    }
}

fn values(inputs: &[(String, Given)]) -> Vec<(&str, Value<'_>)> {
    inputs.iter().map(|(name, given)| (name.as_str(), given.value())).collect()
}

#[pyclass(frozen, module = "fuselage._native")]
pub struct Program {
    pub program: fuselage::Program,
    pub engine: fuselage::Engine,
}

#[pymethods]
impl Program {
    #[new]
    fn new(engine: &Engine, graph: &Graph) -> Self {
        Self { program: engine.0.compile_graph(graph.0.clone()), engine: engine.0.clone() }
    }

    fn run(&self, py: Python<'_>, inputs: Vec<(String, Given)>) -> PyResult<Vec<Matrix>> {
        let results = run(py, || self.program.run(&values(&inputs)))?;
        Ok(results.iter().map(|(_, cells)| Matrix::owned(&self.engine, cells.clone())).collect())
    }

    fn run_into(
        &self,
        py: Python<'_>,
        inputs: Vec<(String, Given)>,
        outputs: Vec<(String, Py<Matrix>)>,
    ) -> PyResult<()> {
        if let Some((name, _)) = outputs.iter().find(|(_, matrix)| matrix.get().is_read_only) {
            return Err(bad_argument(py, format!("the array for the output `{name}` is read-only")));
        }
        let outputs =
            Vec::from_iter(outputs.iter().map(|(name, matrix)| (name.as_str(), &matrix.get().cells)));
        run(py, || self.program.run_into(&values(&inputs), &outputs))
    }

    fn explain(&self, py: Python<'_>, inputs: Vec<(String, Given)>) -> PyResult<String> {
        run(py, || {
            let described = values(&inputs).into_iter().map(|(name, value)| (name, Description::from(value)));
            self.program.explain(&Vec::from_iter(described)).map(|explanation| explanation.to_string())
        })
    }
}
