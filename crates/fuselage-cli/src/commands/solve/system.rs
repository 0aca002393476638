//! The `A` and `b` of `fuselage solve`, and the files of its results.

use std::fmt;

use clap::Args;
use fuselage::{Engine, Matrix};
use fuselage_io::{MatrixFile, Staged};

use crate::args::{Common, Files};
use crate::failure::{Failure, Result};
use crate::inputs::binding::{self, Binding, Source};
use crate::inputs::{self, Input};
use crate::output::console::device_line;
use crate::output::results;

const LAPLACE: &str = "A=laplace:";

#[derive(Args)]
pub struct Given {
    /// A is a file, or laplace:NXxNY for the 5-point Laplacian. b is a file, or a number for all its cells
    /// [default: b=1]. Either may be rand:ROWSxCOLS
    #[arg(value_name = "A=VALUE | b=VALUE", required = true)]
    words: Vec<String>,
    /// Save a result; the extension or a prefix such as `csv:` gives the format
    #[arg(long, value_name = "NAME=FILE")]
    pub out: Vec<String>,
    #[command(flatten)]
    files: Files,
}

pub struct System {
    pub engine: Engine,
    pub a: Matrix,
    pub b: Matrix,
}

pub fn stage(
    saved: &[(&str, MatrixFile)],
    result: impl Fn(&str) -> fuselage::Result<Matrix>,
) -> Result<Vec<Staged>> {
    saved.iter().map(|(name, file)| results::stage(name, &result(name)?, file)).collect()
}

fn grid(word: &str) -> Result<(u64, u64)> {
    let counts = word[LAPLACE.len()..]
        .split_once(['x', 'X'])
        .and_then(|(nx, ny)| nx.parse().ok().zip(ny.parse().ok()));
    counts.ok_or_else(|| Failure::Usage(format!("expected {LAPLACE}NXxNY, found `{word}`")))
}

fn check(binding: &Binding) -> Result<()> {
    match (binding.name.as_str(), &binding.source) {
        ("A", Source::Number(_)) | ("A" | "b", Source::Shape(..) | Source::SparseShape(..)) => {
            Err(Failure::Usage(format!("`{}` needs cells: give a file", binding.name)))
        }
        ("A" | "b", _) => inputs::check(binding),
        (name, _) => Err(Failure::Usage(format!("there is no input `{name}`: a system has A and b"))),
    }
}

impl Given {
    pub fn load(&self, common: &Common) -> Result<System> {
        let (grids, words): (Vec<_>, Vec<_>) =
            self.words.iter().cloned().partition(|word| word.starts_with(LAPLACE));
        let (grid, bindings) =
            (grids.first().map(|word| grid(word)).transpose()?, binding::parse(&words, &self.files)?);
        bindings.iter().try_for_each(check)?;
        if grids.len() + bindings.iter().filter(|binding| binding.name == "A").count() != 1 {
            return Err(Failure::Usage("give the matrix once, as A=FILE or A=laplace:NXxNY".into()));
        }

        let engine = Engine::with_options(&common.options())?;
        let loaded = inputs::load(&bindings, &engine, common.format, 0)?;
        let input = |wanted| loaded.iter().find(|(name, _)| *name == wanted).map(|(_, input)| input);
        let a = match (grid, input("A")) {
            (Some((nx, ny)), _) => fuselage_solvers::laplace(&engine, nx, ny, common.format)?,
            (None, Some(Input::Matrix(matrix))) => matrix.clone(),
            _ => unreachable!("A is given, and is no number"),
        };
        let b = match input("b").unwrap_or(&Input::Number(1.0)) {
            Input::Matrix(row) if row.rows() == 1 && row.cols() == a.rows() => row.transposed(),
            Input::Matrix(matrix) => matrix.clone(),
            &Input::Number(cell) => engine.matrix_with(a.rows(), 1, |_, cells: &mut [f64]| {
                cells.fill(cell);
                Ok(())
            })?,
        };
        Ok(System { engine, a, b })
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\nmatrix: {} x {}, ", device_line(&self.engine), self.a.rows(), self.a.cols())?;
        match self.a.entries().zip(self.a.format()) {
            Some((entries, format)) => write!(f, "{entries} entries, {format}"),
            None => f.write_str("dense"),
        }
    }
}
