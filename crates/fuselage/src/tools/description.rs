//! Inputs without their data, for planning and compiling without a device.

use fuselage_ir::Argument;
use fuselage_plan::{Buffer, Layout, Placement, Plan, Role, Signature, Sparsity, Target};

use crate::matrix::geometry::Geometry;
use crate::program::names::Names;
use crate::{Error, Format, Graph, Index, Matrix, Order, Precision, Result, Storage, Value};

/// The entries in a row of a sparse matrix whose entries are not stated.
const USUAL_ROW: u64 = 16;

/// An input without its cells.
#[derive(Clone, Copy, Debug)]
pub struct Description(Kind);

#[derive(Clone, Copy, Debug)]
enum Kind {
    Number(f64),
    Matrix { rows: u64, cols: u64, storage: Storage, order: Order, pitch: Option<u64>, address: u64 },
    Sparse(Sketch),
}

#[derive(Clone, Copy, Debug)]
struct Sketch {
    rows: u64,
    cols: u64,
    storage: Storage,
    entries: Option<u64>,
    longest_row: Option<u64>,
    format: Format,
    wide: bool,
}

impl Sketch {
    fn entries(self) -> u64 {
        self.entries.unwrap_or(self.rows.saturating_mul(self.cols.min(USUAL_ROW)))
    }

    fn describe(self) -> Result<(Argument, Placement)> {
        let Self { rows, cols, storage, .. } = self;
        Geometry::check_counts(rows, cols)?;
        let entries = self.entries();
        if entries > rows.saturating_mul(cols) {
            return Err(Error::argument(format!("a {rows} x {cols} matrix cannot have {entries} entries")));
        }
        let longest_row = self.longest_row.unwrap_or(entries.div_ceil(rows.max(1)));
        let wide = self.wide || rows.max(cols).max(entries) > u32::MAX.into();
        let format = self.format.scheme()?.unwrap_or_default().format;
        let layout = Layout::Sparse(Sparsity::new(rows, cols, entries, longest_row, wide, format));
        Ok((Argument::Matrix { rows, cols }, Placement { storage, layout, aligned: true }))
    }
}

impl Description {
    pub(crate) const ZERO: Self = Self(Kind::Number(0.0));

    /// A number. Its value matters only if a size depends on it.
    pub fn number(number: f64) -> Self {
        Self(Kind::Number(number))
    }

    /// A row-major matrix, as an engine allocates it.
    pub fn matrix(rows: u64, cols: u64, storage: Storage) -> Self {
        Self(Kind::Matrix { rows, cols, storage, order: Order::RowMajor, pitch: None, address: 0 })
    }

    /// The same matrix, without gaps, in this order.
    #[must_use]
    pub fn order(mut self, new: Order) -> Self {
        if let Kind::Matrix { order, pitch, .. } = &mut self.0 {
            (*order, *pitch) = (new, None);
        }
        self
    }

    /// A sparse matrix in CSR, with 16 entries in each row and 32-bit indices if those can count it.
    pub fn sparse(rows: u64, cols: u64, storage: Storage) -> Self {
        let (entries, longest_row, format) = (None, None, Format::Csr);
        Self(Kind::Sparse(Sketch { rows, cols, storage, entries, longest_row, format, wide: false }))
    }

    /// The matrix that [`Engine::csr`](crate::Engine::csr) makes of this pattern on a GPU.
    pub fn csr<I: Index>(
        rows: u64,
        cols: u64,
        starts: &[I],
        columns: &[I],
        storage: Storage,
        format: Format,
    ) -> Result<Self> {
        let zeros = fuselage_sparse::zeroed::<f32>(columns.len() as u64)?;
        let (csr, _) = fuselage_sparse::CsrPattern::from_rows(rows, cols, starts, columns, &zeros)?;
        let format = Format::of(format.scheme()?.map_or_else(|| fuselage_sparse::Scheme::choose(&csr), Ok)?);
        let counted = Self::sparse(rows, cols, storage).entries(csr.entries()).longest_row(csr.longest_row());
        Ok(counted.format(format).wide_indices(csr.is_wide()))
    }

    /// The same sparse matrix, with so many stored entries.
    #[must_use]
    pub fn entries(self, count: u64) -> Self {
        self.sketch(|sketch| sketch.entries = Some(count))
    }

    /// The same sparse matrix, with so many entries in its longest row. The default is the mean.
    #[must_use]
    pub fn longest_row(self, count: u64) -> Self {
        self.sketch(|sketch| sketch.longest_row = Some(count))
    }

    /// The same sparse matrix, in this format. Without a pattern to choose from, [`Format::Auto`] is CSR.
    #[must_use]
    pub fn format(self, format: Format) -> Self {
        self.sketch(|sketch| sketch.format = format)
    }

    /// The same sparse matrix, with 64-bit indices even if it does not need them.
    #[must_use]
    pub fn wide_indices(self, wide: bool) -> Self {
        self.sketch(|sketch| sketch.wide = wide)
    }

    /// The row and column counts.
    pub(crate) fn shape(self) -> (u64, u64) {
        match self.0 {
            Kind::Number(_) => (1, 1),
            Kind::Matrix { rows, cols, .. } | Kind::Sparse(Sketch { rows, cols, .. }) => (rows, cols),
        }
    }

    /// The cells that are in memory.
    pub(crate) fn cells(self) -> u64 {
        self.stored_entries().unwrap_or(self.shape().0.saturating_mul(self.shape().1))
    }

    pub(crate) fn as_number(self) -> Option<f64> {
        if let Kind::Number(number) = self.0 { Some(number) } else { None }
    }

    pub(crate) fn argument(self) -> Argument {
        let (rows, cols) = self.shape();
        self.as_number().map_or(Argument::Matrix { rows, cols }, Argument::Number)
    }

    pub(crate) fn cell_bytes(self) -> u64 {
        match self.0 {
            Kind::Number(_) => 0,
            Kind::Matrix { storage, .. } | Kind::Sparse(Sketch { storage, .. }) => storage.bytes(),
        }
    }

    pub(crate) fn index_bytes(self) -> u64 {
        if matches!(self.0, Kind::Sparse(Sketch { wide: true, .. })) { 8 } else { 4 }
    }

    /// The entries of a sparse matrix.
    pub(crate) fn stored_entries(self) -> Option<u64> {
        if let Kind::Sparse(sketch) = self.0 { Some(sketch.entries()) } else { None }
    }

    /// A usual block of so many of its rows.
    pub(crate) fn with_rows(self, rows: u64) -> Self {
        match self.0 {
            Kind::Number(_) => self,
            Kind::Matrix { cols, storage, order, .. } => Self::matrix(rows, cols, storage).order(order),
            Kind::Sparse(whole) => {
                let share =
                    (u128::from(whole.entries()) * u128::from(rows)).div_ceil(whole.rows.max(1).into());
                Self(Kind::Sparse(Sketch { rows, entries: Some(share as u64), longest_row: None, ..whole }))
            }
        }
    }

    /// What the planner is told of it. The placement of a number means nothing.
    fn placed(self) -> Result<(Argument, Placement)> {
        match self.0 {
            Kind::Number(number) => Ok((Argument::Number(number), Placement::packed(Storage::F64))),
            Kind::Sparse(sketch) => sketch.describe(),
            Kind::Matrix { rows, cols, storage, order, pitch, address } => {
                Geometry::new(rows, cols, storage, order, pitch, address)
                    .map(|at| (at.argument(), at.placement()))
            }
        }
    }

    fn sketch(mut self, change: impl FnOnce(&mut Sketch)) -> Self {
        if let Kind::Sparse(sketch) = &mut self.0 {
            change(sketch);
        }
        self
    }
}

impl From<Value<'_>> for Description {
    fn from(value: Value) -> Self {
        match value {
            Value::Number(number) => Self::number(number),
            Value::Matrix(matrix @ Matrix { sparse: Some(sparse), .. }) => Self(Kind::Sparse(Sketch {
                rows: matrix.rows(),
                cols: matrix.cols(),
                storage: matrix.storage(),
                entries: matrix.entries(),
                // A transpose that cannot be made fails in the call that needs it.
                longest_row: sparse.longest_row().ok(),
                format: matrix.format().unwrap_or_default(),
                wide: sparse.is_wide(),
            })),
            Value::Matrix(matrix) => {
                let Geometry { rows, cols, storage, order, pitch, address } = matrix.geometry;
                Self(Kind::Matrix { rows, cols, storage, order, pitch: Some(pitch), address })
            }
        }
    }
}

/// A call of `Program::run` on described inputs, as the planner is told of it.
pub(crate) struct DescribedInputs {
    pub arguments: Vec<Argument>,
    precision: Precision,
    target: Target,
    inputs: Vec<Placement>,
    outputs: Vec<Placement>,
}

impl DescribedInputs {
    /// The inputs are in the graph's order.
    pub fn new<'a>(
        graph: &Graph,
        precision: Precision,
        target: Target,
        inputs: impl IntoIterator<Item = &'a Description>,
    ) -> Result<Self> {
        let (arguments, inputs) = inputs.into_iter().map(|input| input.placed()).collect::<Result<_>>()?;
        let outputs = vec![Placement::packed(precision.storage()); graph.outputs().len()];
        Ok(Self { arguments, precision, target, inputs, outputs })
    }

    pub fn signature(&self) -> Signature<'_> {
        let Self { ref arguments, precision, target, ref inputs, ref outputs } = *self;
        Signature { precision, target, arguments, inputs, outputs }
    }
}

/// The plan that `Program::run` makes for such inputs, and the arguments of that call.
pub(crate) fn plan(
    graph: &Graph,
    precision: Precision,
    target: Target,
    inputs: &[(&str, Description)],
) -> Result<(Plan, Vec<Argument>)> {
    let described = DescribedInputs::new(graph, precision, target, Names::inputs(graph).arrange(inputs)?)?;
    Ok((Plan::new(graph, &described.signature())?, described.arguments))
}

/// What a buffer holds in a call. A sparse one has as many entries as its pattern may have.
pub(crate) fn buffer(plan: &Plan, buffer: &Buffer, arguments: &[Argument]) -> Description {
    let pattern = buffer.pattern.map(|pattern| &plan.patterns[pattern.0]);
    let shape = match buffer.role {
        Role::Output(output) => plan.outputs[output],
        _ => pattern.map_or(buffer.shape, |pattern| pattern.shape),
    };
    let (rows, cols) = (shape.rows.of(arguments), shape.cols.of(arguments));
    let Some(pattern) = pattern else { return Description::matrix(rows, cols, buffer.storage) };
    let by_rows = rows.saturating_mul(pattern.per_row.min(cols));
    let entries = by_rows.min(cols.saturating_mul(pattern.per_column.max(1)));
    Description::sparse(rows, cols, buffer.storage).entries(entries).wide_indices(pattern.wide)
}

/// The same for each output.
pub(crate) fn outputs(plan: &Plan, arguments: &[Argument]) -> Vec<Description> {
    let mut outputs = vec![Description::number(0.0); plan.outputs.len()];
    for each in &plan.buffers {
        if let Role::Output(output) = each.role {
            outputs[output] = buffer(plan, each, arguments);
        }
    }
    outputs
}
