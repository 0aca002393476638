//! Inputs that may be too large to load, as sources of blocks of rows.

use std::ops::Range;
use std::sync::Arc;

use fuselage::stream;
use fuselage::{Description, Element, Engine, ErrorKind, Format, Matrix, Storage, f16};
use fuselage_io::{Cells, Opened, Order, Stored, Value};

use crate::args::{Common, Run};
use crate::failure::{Failure, Result};
use crate::inputs::binding::{Binding, Source};
use crate::inputs::file::InputFile;
use crate::inputs::pattern::Pattern;
use crate::inputs::random::Uniform;
use crate::inputs::{self, Input};

/// Loading copies the inputs, so they are loaded whole only if the memory is this many times their size.
const LOAD_HEADROOM: u64 = 4;
/// The most bytes that a byte of text, or of an archive's arrays, becomes.
const GROWTH: u64 = 8;
/// The compression ratio of gzip: a usual upper bound, and the theoretical maximum.
const COMPRESSION: (u64, u64) = (10, 1032);
/// The bytes of a generated sparse entry, or of a row's start, with their copies.
const ENTRY_BYTES: u64 = 16;

/// An input that is ready for a stream.
pub enum StreamInput {
    Loaded(Input),
    Source(Box<dyn stream::Source>),
}

impl StreamInput {
    pub fn input(&self) -> stream::Input<'_> {
        match self {
            Self::Loaded(Input::Number(number)) => (*number).into(),
            Self::Loaded(Input::Matrix(matrix)) => matrix.into(),
            Self::Source(source) => stream::Input::Source(&**source),
        }
    }
}

/// Loads the inputs if they are small, and else leaves them outside the engine.
pub fn prepare<'a>(
    bindings: &'a [Binding],
    engine: &Engine,
    run: &Run,
    common: &Common,
) -> Result<Vec<(&'a str, StreamInput)>> {
    let memory = common.host_memory().min(engine.available_memory()?);
    if !are_small(bindings, memory, common.memory_limit.is_some()) {
        return open(bindings, common, run.seed);
    }
    let loaded = inputs::load(bindings, engine, common.format, run.seed)?;
    Ok(loaded.into_iter().map(|(name, input)| (name, StreamInput::Loaded(input))).collect())
}

/// As [`inputs::describe`], without loading a large file.
pub fn describe<'a>(bindings: &'a [Binding], common: &Common) -> Result<Vec<(&'a str, Description)>> {
    let is_file = |binding: &&Binding| binding.source.file().is_some();
    let in_files: Vec<Binding> = bindings.iter().filter(is_file).cloned().collect();
    if are_small(&in_files, common.host_memory(), common.memory_limit.is_some()) {
        return inputs::describe(bindings, common.precision(), common.format);
    }
    let mut described = Vec::new();
    for (binding, (_, feed)) in bindings.iter().filter(is_file).zip(open(&in_files, common, 0)?) {
        if let StreamInput::Source(source) = feed {
            described.push((binding.name.as_str(), source.description()));
        }
    }
    for binding in bindings.iter().filter(|binding| !is_file(binding)) {
        described.extend(inputs::describe(std::slice::from_ref(binding), common.precision(), common.format)?);
    }
    Ok(described)
}

/// Whether the inputs may be loaded whole into so much memory. A limit that the user set is kept in the worst case.
fn are_small(bindings: &[Binding], memory: u64, is_limit: bool) -> bool {
    let dense = |(rows, cols): (u64, u64)| rows.saturating_mul(cols).saturating_mul(Storage::F64.bytes());
    let bytes = |binding: &Binding| match &binding.source {
        &Source::Random(rows, cols) => dense((rows, cols)),
        Source::RandomSparse(recipe) => {
            (recipe.rough_entries() + recipe.shape().0).saturating_mul(ENTRY_BYTES)
        }
        Source::File(InputFile { file, .. }) | Source::Labels(InputFile { file, .. }) => {
            match file.path().metadata() {
                Ok(pipe) if !pipe.is_file() && is_limit => u64::MAX,
                Ok(plain) if plain.is_file() => match (file.peek(), file.unpacked_bytes(), is_limit) {
                    (Ok(Some(peek)), ..) => dense(peek.shape),
                    (_, Ok(Some(bytes)), _) => bytes.saturating_mul(GROWTH),
                    (.., false) => plain.len().saturating_mul(GROWTH * COMPRESSION.0),
                    (.., true) => plain.len().saturating_mul(GROWTH * COMPRESSION.1),
                },
                _ => 0,
            }
        }
        _ => 0,
    };
    bindings.iter().map(bytes).fold(0, u64::saturating_add) <= memory / LOAD_HEADROOM
}

/// Makes a source of each matrix. A file that serves several bindings is decoded once.
fn open<'a>(bindings: &'a [Binding], common: &Common, seed: u64) -> Result<Vec<(&'a str, StreamInput)>> {
    let (precision, format, mut opened) = (common.precision(), common.format, Vec::new());
    let mut open = |binding: &Binding| {
        let drawn = Uniform::new(&binding.name, seed, 0.0, precision);
        Ok(StreamInput::Source(match &binding.source {
            &Source::Number(number) => return Ok(StreamInput::Loaded(Input::Number(number))),
            &Source::Random(rows, cols) => {
                Box::new(RandomSource { rows, cols, drawn, storage: precision.storage() })
            }
            &Source::RandomSparse(recipe) => {
                sparse_source(Pattern::new(recipe, &binding.name, seed)?, drawn)?
            }
            Source::File(input) | Source::Labels(input) => {
                let index = opened.iter().position(|(other, _)| other == input).unwrap_or(opened.len());
                if index == opened.len() {
                    let Opened { value, labels, .. } = input.open()?;
                    opened.push((input.clone(), [Some(Arc::new(value)), labels.map(Arc::new)]));
                }
                let stored =
                    opened[index].1[usize::from(matches!(binding.source, Source::Labels(_)))].clone();
                let stored = stored.ok_or_else(|| Failure::new("the file has no labels"))?;
                let entries = stored.entries(0..stored.peek().shape.0)?;
                let storage = inputs::storage(&stored.peek().storage, precision);
                Box::new(FileSource {
                    stored,
                    entries,
                    storage,
                    format,
                    path: input.file.path().display().to_string(),
                })
            }
            Source::Shape(..) | Source::SparseShape(..) => return Err(Failure::new("a shape has no values")),
        }))
    };
    bindings.iter().map(|binding| Ok((binding.name.as_str(), open(binding)?))).collect()
}

fn sparse_source(pattern: Pattern, drawn: Uniform) -> Result<Box<dyn stream::Source>> {
    let ((rows, cols), values) = (pattern.recipe.shape(), pattern.values(drawn, |value| value)?);
    let columns = crate::inputs::sparse::converted(&pattern.columns, u64::from)?;
    Ok(Box::new(stream::csr::<u64, f64>(rows, cols, pattern.starts, columns, values)?))
}

struct RandomSource {
    rows: u64,
    cols: u64,
    drawn: Uniform,
    storage: Storage,
}

impl stream::Source for RandomSource {
    fn description(&self) -> Description {
        Description::matrix(self.rows, self.cols, self.storage)
    }

    fn read(&self, engine: &Engine, rows: Range<u64>) -> fuselage::Result<Matrix> {
        self.drawn.after(rows.start * self.cols).matrix(engine, rows.end - rows.start, self.cols)
    }
}

struct FileSource {
    stored: Arc<Stored>,
    entries: Option<u64>,
    storage: Storage,
    format: Format,
    path: String,
}

impl FileSource {
    fn failed(&self, error: impl std::fmt::Display) -> fuselage::Error {
        fuselage::Error::new(ErrorKind::Io, format!("{}: {error}", self.path))
    }

    /// Reads piece by piece, so that the host never holds a whole block. `put` copies one.
    fn dense<T: Element>(
        &self,
        engine: &Engine,
        rows: Range<u64>,
        put: fn(&Cells, &mut [T]),
    ) -> fuselage::Result<Matrix> {
        let (count, cols) = (rows.end - rows.start, self.stored.peek().shape.1);
        let fill = |first: u64, piece: &mut [T]| {
            let cells = self.stored.cells(rows.clone(), first..first + piece.len() as u64);
            cells.map(|cells| put(&cells, piece)).map_err(|error| self.failed(error))
        };
        match self.stored.peek().order {
            Order::RowMajor => engine.matrix_with(count, cols, fill),
            Order::ColumnMajor => Ok(engine.matrix_with(cols, count, fill)?.transposed()),
        }
    }
}

impl stream::Source for FileSource {
    fn description(&self) -> Description {
        let ((rows, cols), order) = (self.stored.peek().shape, self.stored.peek().order);
        match self.entries {
            Some(entries) => {
                Description::sparse(rows, cols, self.storage).entries(entries).format(self.format)
            }
            None => Description::matrix(rows, cols, self.storage).order(inputs::engine_order(order)),
        }
    }

    fn read(&self, engine: &Engine, rows: Range<u64>) -> fuselage::Result<Matrix> {
        match self.storage {
            _ if self.entries.is_some() => {
                // A block is used once, which does not repay a conversion that nobody asked for.
                let is_whole = rows.end - rows.start == self.stored.peek().shape.0;
                let format = if self.format == Format::Auto && !is_whole { Format::Csr } else { self.format };
                let Value::Sparse(block) = self.stored.read(rows).map_err(|error| self.failed(error))? else {
                    unreachable!("a matrix with entries is sparse")
                };
                inputs::upload_sparse(&block, engine, format).map_err(|failure| self.failed(failure.text()))
            }
            Storage::F64 => self.dense(engine, rows, |cells, piece| match cells {
                Cells::F64(cells) => fuselage::internal::copy_cells(cells, piece),
                _ => convert(cells, piece, |wide| wide),
            }),
            Storage::F32 => self.dense(engine, rows, |cells, piece| match cells {
                Cells::F32(cells) => fuselage::internal::copy_cells(cells, piece),
                _ => convert(cells, piece, |wide| wide as f32),
            }),
            _ => self.dense(engine, rows, |cells, piece| convert(cells, piece, f16::from_f64)),
        }
    }

    fn entries(&self, rows: Range<u64>) -> fuselage::Result<u64> {
        Ok(self.stored.entries(rows).map_err(|error| self.failed(error))?.unwrap_or(0))
    }
}

fn convert<T>(cells: &Cells, piece: &mut [T], narrow: impl Fn(f64) -> T) {
    piece.iter_mut().enumerate().for_each(|(at, cell)| *cell = narrow(cells.at(at)));
}
