//! What a command reads: the script and its inputs. Inputs are loaded into an engine for `run`, or only described
//! for `explain` and `compile`.

pub mod binding;
pub mod file;
pub mod pattern;
pub mod random;
pub mod script;
pub mod sources;
pub mod sparse;

use std::collections::VecDeque;

use fuselage::{Description, Engine, Format, Matrix, Order, Precision, Storage};
use fuselage_io::{Cells, Csr, Dense, Value};

use self::binding::{Binding, Source};
use self::file::InputFile;
use self::pattern::Pattern;
use self::random::Uniform;
use self::sparse::Structure;
use crate::failure::{Failure, Result};

/// An input that is ready for a call.
pub enum Input {
    Number(f64),
    Matrix(Matrix),
}

/// Named inputs, as a program takes them.
pub fn arguments<'a>(inputs: &'a [(&'a str, Input)]) -> Vec<(&'a str, fuselage::Value<'a>)> {
    let value = |input: &'a Input| match input {
        Input::Number(number) => (*number).into(),
        Input::Matrix(matrix) => matrix.into(),
    };
    inputs.iter().map(|(name, input)| (*name, value(input))).collect()
}

/// Refuses what `load` would, as far as that shows without reading a file.
pub fn check(binding: &Binding) -> Result<()> {
    let name = &binding.name;
    match &binding.source {
        Source::Shape(..) | Source::SparseShape(..) => Err(Failure::Usage(format!(
            "`{name}` is only a shape; `run` needs a file or rand:ROWSxCOLS[:DENSITY]"
        ))),
        Source::File(InputFile { file, .. }) | Source::Labels(InputFile { file, .. }) => {
            file.path().metadata().map(drop).map_err(|error| Failure::new(error).about(file.path().display()))
        }
        Source::Number(_) | Source::Random(..) | Source::RandomSparse(_) => Ok(()),
    }
}

pub fn load<'a>(
    bindings: &'a [Binding],
    engine: &Engine,
    format: Format,
    seed: u64,
) -> Result<Vec<(&'a str, Input)>> {
    each(bindings, |binding, value| {
        let drawn = Uniform::new(&binding.name, seed, 0.0, engine.precision());
        Ok(Input::Matrix(match (&binding.source, value) {
            (_, Some(Value::Dense(dense))) => upload(dense, engine)?,
            (_, Some(Value::Sparse(sparse))) => upload_sparse(sparse, engine, format)?,
            (&Source::Number(number), _) => return Ok(Input::Number(number)),
            (&Source::Random(rows, cols), _) => drawn.matrix(engine, rows, cols)?,
            (&Source::RandomSparse(recipe), _) => {
                sparse::generate(&Pattern::new(recipe, &binding.name, seed)?, drawn, engine, format)?
            }
            _ => return Err(Failure::new("a shape has no values")),
        }))
    })
}

/// What `load` would give, so that `compile` makes the very kernels that `run` needs.
pub fn describe(
    bindings: &[Binding],
    precision: Precision,
    format: Format,
) -> Result<Vec<(&str, Description)>> {
    let stored = |(rows, cols): (u64, u64), order, cells: &Cells| {
        Description::matrix(rows, cols, storage(cells, precision)).order(engine_order(order))
    };
    let (mut described, mut unknown) = (Vec::new(), Vec::new());
    for binding in bindings {
        let peek = if let Source::File(input) = &binding.source { input.file.peek()? } else { None };
        match peek {
            Some(peek) => {
                described.push((binding.name.as_str(), stored(peek.shape, peek.order, &peek.storage)))
            }
            None => unknown.push(binding),
        }
    }
    described.extend(each(unknown, |binding, value| {
        Ok(match (&binding.source, value) {
            (_, Some(Value::Dense(dense))) => stored(dense.shape(), dense.order(), dense.cells()),
            (_, Some(Value::Sparse(sparse))) => {
                Structure::of_file(sparse)?.describe(storage(sparse.values(), precision), format)?
            }
            (&Source::Number(number), _) => Description::number(number),
            (&Source::Random(rows, cols), _) => Description::matrix(rows, cols, precision.storage()),
            (&Source::Shape(rows, cols, storage), _) => {
                Description::matrix(rows, cols, storage.unwrap_or(precision.storage()))
            }
            (&Source::RandomSparse(recipe), _) => {
                Structure::of_pattern(&Pattern::new(recipe, &binding.name, 0)?)?
                    .describe(precision.storage(), format)?
            }
            (&Source::SparseShape(rows, cols, density), _) => {
                let shape = Description::sparse(rows, cols, precision.storage()).format(format);
                density.map_or(shape, |density| {
                    shape.entries((rows as f64 * cols as f64 * density).round() as u64)
                })
            }
            (Source::File(_) | Source::Labels(_), None) => {
                return Err(Failure::new("the file has no labels"));
            }
        })
    })?);
    Ok(described)
}

/// Calls `make` with each binding and, for a file, its value. Bindings that read one file alike share one reading.
fn each<'a, T>(
    bindings: impl IntoIterator<Item = &'a Binding>,
    make: impl Fn(&Binding, Option<&Value>) -> Result<T>,
) -> Result<Vec<(&'a str, T)>> {
    let (mut waiting, mut made): (VecDeque<_>, _) = (bindings.into_iter().collect(), Vec::new());
    while let Some(first) = waiting.pop_front() {
        let file = first.source.file();
        let (value, labels) = match file.map(InputFile::read).transpose()? {
            Some(contents) => (Some(contents.value), contents.labels.map(Value::Dense)),
            None => (None, None),
        };
        let served: VecDeque<&Binding>;
        (served, waiting) =
            waiting.into_iter().partition(|other| file.is_some() && other.source.file() == file);
        for binding in [first].into_iter().chain(served) {
            let value = if matches!(binding.source, Source::Labels(_)) { &labels } else { &value };
            let thing = make(binding, value.as_ref()).map_err(|failure| failure.about(&binding.name))?;
            made.push((binding.name.as_str(), thing));
        }
    }
    Ok(made)
}

pub fn engine_order(order: fuselage_io::Order) -> Order {
    match order {
        fuselage_io::Order::RowMajor => Order::RowMajor,
        fuselage_io::Order::ColumnMajor => Order::ColumnMajor,
    }
}

/// Cells stay as they are stored, unless that is wider than the program can use.
pub fn storage(cells: &Cells, precision: Precision) -> Storage {
    match cells {
        Cells::F64(_) => precision.storage(),
        Cells::F32(_) => Storage::F32,
        Cells::F16(_) => Storage::F16,
    }
}

fn upload(dense: &Dense, engine: &Engine) -> fuselage::Result<Matrix> {
    let ((rows, cols), order) = (dense.shape(), engine_order(dense.order()));
    match dense.cells() {
        Cells::F64(cells) if engine.precision() == Precision::F32 => {
            let narrow = |first: u64, chunk: &mut [f32]| {
                chunk.iter_mut().zip(&cells[first as usize..]).for_each(|(cell, &wide)| *cell = wide as f32);
                Ok(())
            };
            match order {
                Order::ColumnMajor => Ok(engine.matrix_with(cols, rows, narrow)?.transposed()),
                Order::RowMajor => engine.matrix_with(rows, cols, narrow),
            }
        }
        Cells::F64(cells) => engine.matrix_in(order, rows, cols, cells),
        Cells::F32(cells) => engine.matrix_in(order, rows, cols, cells),
        Cells::F16(cells) => engine.matrix_in(order, rows, cols, cells),
    }
}

pub fn upload_sparse(matrix: &Csr, engine: &Engine, format: Format) -> Result<Matrix> {
    let structure = Structure::of_file(matrix)?;
    match matrix.values() {
        Cells::F64(cells) if engine.precision() == Precision::F32 => {
            structure.upload(engine, &sparse::converted(cells, |wide| wide as f32)?, format)
        }
        Cells::F64(cells) => structure.upload(engine, cells, format),
        Cells::F32(cells) => structure.upload(engine, cells, format),
        Cells::F16(cells) => structure.upload(engine, cells, format),
    }
}
