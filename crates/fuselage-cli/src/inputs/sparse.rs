//! Sparse matrices on their way between the host's arrays and the engine.

use std::borrow::Cow;

use fuselage::{Description, Element, Engine, Format, Matrix, Precision, Storage};
use fuselage_io::{Cells, Csr, Indices, parallel, zeroed};

use crate::failure::Result;
use crate::inputs::pattern::Pattern;
use crate::inputs::random::Uniform;

/// Starts and columns in one type, as the engine takes them: 32 bits wherever they fit.
enum IndexArrays<'a> {
    Narrow(Vec<u32>, &'a [u32]),
    Wide(&'a [u64], Cow<'a, [u64]>),
}

/// The positions of a matrix's entries.
pub struct Structure<'a> {
    shape: (u64, u64),
    indices: IndexArrays<'a>,
}

/// Each of `from` in another type.
pub fn converted<F: Copy + Sync, T: bytemuck::Zeroable + Send>(
    from: &[F],
    convert: impl Fn(F) -> T + Sync,
) -> Result<Vec<T>> {
    let mut to = zeroed(from.len() as u64, 1)?;
    parallel::fill(&mut to, |index| convert(from[index]));
    Ok(to)
}

impl<'a> Structure<'a> {
    fn narrowed(shape: (u64, u64), starts: &'a [u64], columns: &'a [u32]) -> Result<Self> {
        let indices = match u32::try_from(columns.len()) {
            Ok(_) => IndexArrays::Narrow(converted(starts, |start| start as u32)?, columns),
            Err(_) => IndexArrays::Wide(starts, converted(columns, u64::from)?.into()),
        };
        Ok(Self { shape, indices })
    }

    pub fn of_file(matrix: &'a Csr) -> Result<Self> {
        let (shape, starts) = (matrix.shape(), matrix.starts());
        match matrix.columns() {
            Indices::U32(columns) => Self::narrowed(shape, starts, columns),
            Indices::U64(columns) => Ok(Self { shape, indices: IndexArrays::Wide(starts, columns.into()) }),
        }
    }

    pub fn of_pattern(pattern: &'a Pattern) -> Result<Self> {
        Self::narrowed(pattern.recipe.shape(), &pattern.starts, &pattern.columns)
    }

    pub fn upload<T: Element>(&self, engine: &Engine, values: &[T], format: Format) -> Result<Matrix> {
        let (rows, cols) = self.shape;
        Ok(match &self.indices {
            IndexArrays::Narrow(starts, columns) => engine.csr(rows, cols, starts, columns, values, format),
            IndexArrays::Wide(starts, columns) => engine.csr(rows, cols, starts, columns, values, format),
        }?)
    }

    pub fn describe(&self, storage: Storage, format: Format) -> Result<Description> {
        let (rows, cols) = self.shape;
        Ok(match &self.indices {
            IndexArrays::Narrow(starts, columns) => {
                Description::csr(rows, cols, starts, columns, storage, format)
            }
            IndexArrays::Wide(starts, columns) => {
                Description::csr(rows, cols, starts, columns, storage, format)
            }
        }?)
    }
}

/// A generated matrix, in the engine's precision.
pub fn generate(pattern: &Pattern, drawn: Uniform, engine: &Engine, format: Format) -> Result<Matrix> {
    let structure = Structure::of_pattern(pattern)?;
    match engine.precision() {
        Precision::F64 => structure.upload(engine, &pattern.values(drawn, |value| value)?, format),
        Precision::F32 => structure.upload(engine, &pattern.values(drawn, |value| value as f32)?, format),
    }
}

/// The stored entries of a sparse result.
pub fn download(matrix: &Matrix) -> Result<Csr> {
    match matrix.storage() {
        Storage::F64 => download_as(matrix, Cells::F64),
        _ => download_as(matrix, Cells::F32),
    }
}

fn download_as<T: Element>(matrix: &Matrix, cells: fn(Vec<T>) -> Cells) -> Result<Csr> {
    let largest = matrix.rows().max(matrix.cols()).max(matrix.entries().unwrap_or(0));
    let (starts, columns, values) = if largest <= u32::MAX.into() {
        let csr = matrix.to_csr::<u32, T>()?;
        (converted(&csr.starts, u64::from)?, Indices::U32(csr.columns), csr.values)
    } else {
        let csr = matrix.to_csr::<u64, T>()?;
        (csr.starts, Indices::U64(csr.columns), csr.values)
    };
    Ok(Csr::new(matrix.cols(), starts, columns, cells(values))?)
}
