//! The values of bindings: loaded into an engine for `run`, or only described for `explain` and `compile`.

use fuselage::{Description, Engine, Matrix, Order, Precision, Storage};
use fuselage_io::{Cells, Contents, Dense, MatrixFile, Value};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::args::Files;
use crate::binding::{Binding, Source};
use crate::failure::{Failure, Result};
use crate::random::Uniform;

/// Smaller files are read too quickly for a progress bar.
const PROGRESS_FROM_BYTES: u64 = 32 << 20;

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

fn no_sparse() -> Failure {
    Failure::new("sparse matrices are not supported as inputs; save it as .npy, CSV or a Matrix Market array")
}

/// Refuses what `load` would, as far as that shows without reading a file.
pub fn check(binding: &Binding) -> Result<()> {
    let name = &binding.name;
    match &binding.source {
        Source::Shape(..) | Source::SparseShape => {
            Err(Failure::Usage(format!("`{name}` is only a shape; `run` needs a file or rand:ROWSxCOLS")))
        }
        Source::File(file) | Source::Labels(file) => {
            file.path().metadata().map(drop).map_err(|error| Failure::new(error).about(file.path().display()))
        }
        Source::Number(_) | Source::Random(..) => Ok(()),
    }
}

pub fn load(binding: &Binding, engine: &Engine, files: &Files, seed: u64) -> Result<Input> {
    let matrix = match &binding.source {
        &Source::Number(number) => return Ok(Input::Number(number)),
        &Source::Random(rows, cols) => {
            Uniform::new(&binding.name, seed, 0.0, engine.precision()).matrix(engine, rows, cols)
        }
        Source::File(file) => upload(&dense(file, files)?, engine),
        Source::Labels(file) => upload(&labels(file, files)?, engine),
        Source::Shape(..) | Source::SparseShape => return Err(Failure::new("a shape has no values")),
    };
    matrix.map(Input::Matrix).map_err(|error| Failure::from(error).about(&binding.name))
}

/// What `load` would give, so that `compile` makes the very kernels that `run` needs.
pub fn describe(binding: &Binding, precision: Precision, files: &Files) -> Result<Description> {
    let stored = |(rows, cols): (u64, u64), order, cells: &Cells| {
        Description::matrix(rows, cols, storage(cells, precision)).order(engine_order(order))
    };
    let read = |dense: Dense| stored(dense.shape(), dense.order(), dense.cells());
    Ok(match &binding.source {
        &Source::Number(number) => Description::number(number),
        &Source::Random(rows, cols) => Description::matrix(rows, cols, precision.storage()),
        &Source::Shape(rows, cols, storage) => {
            Description::matrix(rows, cols, storage.unwrap_or(precision.storage()))
        }
        Source::SparseShape => return Err(no_sparse().about(&binding.name)),
        Source::Labels(file) => read(labels(file, files)?),
        Source::File(file) => match file.peek()? {
            Some(peek) => stored(peek.shape, peek.order, &peek.storage),
            None => read(dense(file, files)?),
        },
    })
}

fn engine_order(order: fuselage_io::Order) -> Order {
    match order {
        fuselage_io::Order::RowMajor => Order::RowMajor,
        fuselage_io::Order::ColumnMajor => Order::ColumnMajor,
    }
}

/// Cells stay as they are stored, unless that is wider than the program can use.
fn storage(cells: &Cells, precision: Precision) -> Storage {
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

fn dense(file: &MatrixFile, files: &Files) -> Result<Dense> {
    match read(file, files)?.value {
        Value::Dense(dense) => Ok(dense),
        Value::Sparse(_) => Err(no_sparse().about(file.path().display())),
    }
}

fn labels(file: &MatrixFile, files: &Files) -> Result<Dense> {
    read(file, files)?
        .labels
        .ok_or_else(|| Failure::new("the file has no labels").about(file.path().display()))
}

fn read(file: &MatrixFile, files: &Files) -> Result<Contents> {
    let path = file.path().display();
    let bar = match file.path().metadata() {
        Ok(metadata) if metadata.len() >= PROGRESS_FROM_BYTES => ProgressBar::new(metadata.len()),
        _ => ProgressBar::hidden(),
    };
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}").map_err(Failure::new)?;
    let bar = bar.with_style(style).with_message(path.to_string()).with_finish(ProgressFinish::AndClear);
    let advance = move |done, _| bar.set_position(done);
    let mut options = files.options();
    options.progress = Some(&advance);
    let contents = file.read(&options)?;
    drop(advance);
    contents.notes.iter().for_each(|note| log::warn!("{path}: {note}"));
    Ok(contents)
}
