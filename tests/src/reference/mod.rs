//! Tier 1: the reference interpreter. It runs one node at a time and shares no arithmetic with the back ends.
//!
//! Each node is computed in f64 and rounded to the program's precision, so overflow comes where it does in a back
//! end. Beside each value goes its noise: a bound on how far a correct back end may be from it.

mod aggregates;
mod cell;
mod factors;
mod functions;
mod index;
mod routines;
mod sparsity;
mod tangents;

use fuselage_ir::{Agg, Axis, Func, Graph, Op, Precision};

pub use cell::{Cell, Format};

use self::sparsity::{Kind, absorbs};
use crate::Result;
use crate::case::Call;
use crate::data::{Cells, Data, Input, Output};
use crate::memory::stored;

/// The value of a node.
#[derive(Clone, Debug)]
pub struct Value {
    /// The row count.
    pub rows: usize,
    /// The column count.
    pub cols: usize,
    /// The cells, by rows.
    pub cells: Vec<Cell>,
    kind: Kind,
}

impl Value {
    fn build(rows: usize, cols: usize, cell: impl Fn(usize, usize) -> Cell) -> Self {
        let cells = (0..rows * cols).map(|index| cell(index / cols, index % cols)).collect();
        Self { rows, cols, cells, kind: Kind::Dense }
    }

    fn scalar(cell: Cell) -> Self {
        Self::build(1, 1, |_, _| cell)
    }

    /// The same cells as a value of another kind. The zeros of a sparse one lose their sign.
    fn into_kind(mut self, kind: Kind) -> Self {
        if kind == Kind::Sparse {
            self.cells.iter_mut().filter(|cell| cell.value == 0.0).for_each(|cell| cell.value = 0.0);
        }
        Self { kind, ..self }
    }

    /// Whether its type is sparse.
    pub fn is_sparse(&self) -> bool {
        self.kind == Kind::Sparse
    }

    /// The value that a program sees of an input.
    pub fn load(input: &Input, format: Format) -> Self {
        match input {
            Input::Number(value) => Self::scalar(format.exact(*value)),
            Input::Matrix(data, placement) => Self::build(data.rows, data.cols, |row, col| {
                format.exact(stored(data.at(row * data.cols + col), placement.storage))
            }),
            Input::Sparse(sparse) => {
                let Data { rows, cols, .. } = sparse.data;
                let cells = sparse.entries().cells(cols);
                Self::build(rows, cols, |row, col| {
                    format.exact(stored(cells[row * cols + col], sparse.storage))
                })
                .into_kind(Kind::Sparse)
            }
        }
    }

    /// The values without their noise.
    pub fn output(&self) -> Output {
        let cells = Cells::Listed(self.cells.iter().map(|cell| cell.value).collect());
        Output { data: Data::new(self.rows, self.cols, cells), sparse: self.is_sparse() }
    }

    /// A cell, where a single row or column stands for any.
    fn at(&self, row: usize, col: usize) -> Cell {
        let row = if self.rows == 1 { 0 } else { row };
        let col = if self.cols == 1 { 0 } else { col };
        self.cells[row * self.cols + col]
    }

    fn only_cell(&self) -> Result<Cell> {
        match self.cells[..] {
            [cell] => Ok(cell),
            _ => Err(format!("{} x {} is not a scalar", self.rows, self.cols).into()),
        }
    }

    fn count(&self) -> Result<usize> {
        let value = self.only_cell()?.value;
        if value >= 0.0 && value.fract() == 0.0 { Ok(value as usize) } else { Err("not a count".into()) }
    }
}

/// The outputs of `graph` for a call.
pub fn run(graph: &Graph, call: &Call, precision: Precision) -> Result<Vec<Value>> {
    let format = Format::of(precision);
    let inputs = call.inputs_of(graph)?;
    let (mut trace, mut ids) = (tangents::Trace::new(format), Vec::new());
    for node in graph.nodes() {
        ids.push(match node.op {
            Op::Input(input) => trace.given(Value::load(inputs[input.0], format)),
            op => trace.run(op, &Vec::from_iter(node.args.iter().map(|arg| ids[arg.0])))?,
        });
    }
    Ok(graph.outputs().iter().map(|(_, node)| trace.values[ids[node.0]].clone()).collect())
}

/// The result of one operation.
pub fn apply(op: Op, args: &[&Value], format: Format) -> Result<Value> {
    Ok(cells_of(op, args, format)?.into_kind(sparsity::kind(op, args, format)))
}

fn cells_of(op: Op, args: &[&Value], format: Format) -> Result<Value> {
    Ok(match (op, args) {
        (Op::Literal(value), []) => Value::scalar(format.exact(value)),
        (Op::Map(func), _) => {
            let rows = broadcast(args.iter().map(|arg| arg.rows))?;
            let cols = broadcast(args.iter().map(|arg| arg.cols))?;
            Value::build(rows, cols, |row, col| {
                let cell = |position: usize| args.get(position).map_or(Cell::ZERO, |arg| arg.at(row, col));
                if (0..sparsity::absorbing_operands(func)).any(|at| absorbs(args[at], cell(at))) {
                    return Cell::ZERO;
                }
                functions::apply(func, std::array::from_fn(cell), format)
            })
        }
        (Op::Aggregate(agg, axis), [x]) => {
            let over = |cells: &[Cell]| aggregates::apply(agg, cells, format);
            match axis {
                Axis::All => Value::scalar(over(&x.cells)),
                Axis::Rows => Value::build(x.rows, 1, |row, _| over(&x.cells[row * x.cols..][..x.cols])),
                Axis::Columns => Value::build(1, x.cols, |_, col| {
                    over(&(0..x.rows).map(|row| x.at(row, col)).collect::<Vec<_>>())
                }),
            }
        }
        (Op::Top(top), [x, k]) if k.count()? <= x.cols => {
            let k = k.count()?;
            let rows = x.cells.chunks(x.cols.max(1)).map(|row| aggregates::best(top, row, k, format));
            Value { rows: x.rows, cols: k, cells: rows.flatten().collect(), kind: Kind::Dense }
        }
        (Op::MatMul, [a, b]) if a.cols == b.rows => Value::build(a.rows, b.cols, |row, col| {
            let pairs = (0..a.cols).map(|inner| (a.at(row, inner), b.at(inner, col)));
            aggregates::dot(pairs.filter(|&(left, right)| !absorbs(a, left) && !absorbs(b, right)), format)
        }),
        (Op::SqDist, [x, y]) if x.cols == y.cols => distances(x, y, format),
        (Op::Routine(routine @ fuselage_ir::any_factorisation!()), _) => {
            factors::apply(routine, args, format)?
        }
        (Op::Routine(routine), _) => routines::apply(routine, args, format)?,
        (Op::Transpose, [x]) => Value::build(x.cols, x.rows, |row, col| x.at(col, row)),
        (Op::Cbind, _) => cbind(args)?,
        (Op::Nrow, [x]) => Value::scalar(format.exact(x.rows as f64)),
        (Op::Ncol, [x]) => Value::scalar(format.exact(x.cols as f64)),
        (Op::Seq, [from, to, by @ ..]) => seq(from, to, by.first().copied(), format)?,
        (Op::Diag, [x]) if x.rows == x.cols => Value::build(x.rows, 1, |row, _| x.at(row, row)),
        (Op::Diag, [x]) if x.cols == 1 => {
            Value::build(x.rows, x.rows, |row, col| if row == col { x.at(row, 0) } else { Cell::ZERO })
        }
        (Op::Sparse, [x, test]) if (x.rows, x.cols) == (test.rows, test.cols) => {
            Value::build(x.rows, x.cols, |row, col| {
                let Cell { value, noise, .. } = test.at(row, col);
                if value == 0.0 && noise == 0.0 { Cell::ZERO } else { x.at(row, col) }
            })
        }
        (Op::Table, _) => index::table(args, format)?,
        (Op::AsScalar, [x]) => Value::scalar(x.only_cell()?),
        (Op::Trace, [x]) if x.rows == x.cols => Value::scalar(aggregates::apply(
            Agg::Sum,
            &Vec::from_iter((0..x.rows).map(|at| x.at(at, at))),
            format,
        )),
        (Op::Dense | Op::Detach | Op::Variable, [x]) => (*x).clone(),
        (Op::Fill, [value, rows, cols, ..]) if value.cells.len() == 1 => {
            Value::build(rows.count()?, cols.count()?, |_, _| value.cells[0])
        }
        _ if op.is_positional() || matches!(op, Op::Fill | Op::Columns) => index::apply(op, args, format)?,
        _ => return Err(format!("the operands of {op:?} do not fit").into()),
    })
}

/// The one count besides 1 among `counts`.
fn broadcast(counts: impl Iterator<Item = usize>) -> Result<usize> {
    let mut others = counts.filter(|&count| count != 1);
    let common = others.next().unwrap_or(1);
    if others.all(|count| count == common) { Ok(common) } else { Err("the shapes do not broadcast".into()) }
}

/// Distances by differences. Past 8 columns a back end takes products about a centre among the rows of `y`, so its error
/// goes with the row's greatest distance. Sparse points stay where they are, so the origin counts as one of those rows.
fn distances(x: &Value, y: &Value, format: Format) -> Value {
    let between = |row: usize, other: &dyn Fn(usize) -> Cell| {
        let difference = |col| functions::apply(Func::Sub, [x.at(row, col), other(col), Cell::ZERO], format);
        aggregates::dot((0..x.cols).map(difference).map(|cell| (cell, cell)), format)
    };
    let mut result = Value::build(x.rows, y.rows, |row, other| between(row, &|col| y.at(other, col)));
    for (row, cells) in result.cells.chunks_mut(y.rows.max(1)).enumerate().filter(|_| x.cols > 8) {
        let origin = (x.is_sparse() || y.is_sparse()).then(|| between(row, &|_| Cell::ZERO));
        let finite = cells.iter().chain(&origin).map(|cell| cell.value).filter(|value| value.is_finite());
        let noise = format.tolerance * finite.fold(0.0, f64::max);
        cells.iter_mut().filter(|cell| cell.value.is_finite()).for_each(|cell| cell.noise += noise);
    }
    result
}

fn cbind(parts: &[&Value]) -> Result<Value> {
    let rows = broadcast(parts.iter().map(|part| part.rows))?;
    if parts.iter().any(|part| part.rows != rows && part.cols != 1) {
        return Err("cbind of unequal row counts".into());
    }
    let columns: Vec<_> = parts.iter().flat_map(|part| (0..part.cols).map(move |col| (part, col))).collect();
    Ok(Value::build(rows, columns.len(), |row, col| columns[col].0.at(row, columns[col].1)))
}

fn seq(from: &Value, to: &Value, by: Option<&Value>, format: Format) -> Result<Value> {
    let (from, to) = (from.only_cell()?, to.only_cell()?.value);
    let by = match by {
        Some(by) => by.only_cell()?,
        None => format.exact(if to < from.value { -1.0 } else { 1.0 }),
    };
    // An end that the steps miss only by rounding is reached.
    let steps = ((to - from.value) / by.value + format.tolerance).floor();
    if !steps.is_finite() || steps < 0.0 {
        return Err("seq does not reach its end".into());
    }
    Ok(Value::build(steps as usize + 1, 1, |row, _| {
        aggregates::dot([(from, format.exact(1.0)), (by, format.exact(row as f64))].into_iter(), format)
    }))
}
