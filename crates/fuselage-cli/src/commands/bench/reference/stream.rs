//! The operations whose rows follow from the same rows of their operands.

use std::borrow::Cow;
use std::ops::Range;

use fuselage_ir::{Argument, Func, NodeId, Op};

use super::cell::{Cell, Partial, best_of, index_of};
use super::{MAX_ARITY, Reference, add_multiple};
use crate::failure::{Failure, Result};

/// The cells of the widest value that are worked out at a time; few enough to stay in a core's cache.
const PIECE_CELLS: usize = 4096;

/// Some rows of a value; the one row of a value that broadcasts.
type Rows<'a> = Cow<'a, [Cell]>;

/// The most cells that one value may have where each is worked out.
const MAX_CELLS: u64 = 1 << 36;
/// The most terms of dense products in a sample of rows.
const SAMPLE_TERMS: f64 = (1u64 << 31) as f64;

/// A node's rows, whole or only at the entries of the workload's pattern.
#[derive(Clone, Copy, PartialEq)]
pub struct Part {
    pub node: NodeId,
    pub at_entries: bool,
}

impl Part {
    pub fn rows(node: NodeId) -> Self {
        Self { node, at_entries: false }
    }

    fn index(self) -> usize {
        2 * self.node.0 + usize::from(self.at_entries)
    }
}

/// The same rows of all the parts that a stream needs.
pub struct Values<'a>(Vec<Rows<'a>>);

impl Values<'_> {
    pub fn of(&self, part: Part) -> &[Cell] {
        &self.0[part.index()]
    }
}

/// An operand of a cellwise function, which may broadcast either way.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub cells: &'a [Cell],
    down: usize,
    across: usize,
}

impl<'a> Operand<'a> {
    pub fn new(cells: &'a [Cell], (rows, cols): (usize, usize)) -> Self {
        Self { cells, down: if rows == 1 { 0 } else { cols }, across: usize::from(cols != 1) }
    }

    #[inline]
    pub fn at(self, row: usize, col: usize) -> Cell {
        self.cells[row * self.down + col * self.across]
    }
}

pub struct Stream<'a> {
    reference: &'a Reference<'a>,
    /// The parts that the targets need, operands first.
    needed: Vec<Part>,
    step: usize,
    stride: usize,
}

impl Reference<'_> {
    /// The terms that all rows of a part take, if it is a product of dense rows.
    fn dense_terms(&self, part: Part) -> f64 {
        let (node, (rows, cols)) = (&self.graph.nodes()[part.node.0], self.shape(part.node));
        let is_dense = matches!(node.op, Op::MatMul | Op::SqDist)
            && !part.at_entries
            && self.whole[part.node.0].is_none()
            && !self.factor(node.args[0]).at_entries;
        if is_dense { rows as f64 * cols as f64 * self.shape(node.args[0]).1 as f64 } else { 0.0 }
    }

    /// What a part is made from, beside values that are kept.
    fn needs(&self, part: Part) -> Vec<Part> {
        let node = &self.graph.nodes()[part.node.0];
        match node.op {
            _ if part.at_entries => self.needs_at_entries(part.node),
            _ if self.whole[part.node.0].is_some() => Vec::new(),
            _ if self.is_positional(part.node) => Vec::new(),
            _ if self.fill[part.node.0].is_some() => vec![self.term(part.node)],
            Op::Nrow | Op::Ncol => Vec::new(),
            Op::Top(_) => vec![Part::rows(node.args[0])],
            Op::MatMul => vec![self.factor(node.args[0])],
            Op::Aggregate(agg, _) if !agg.is_index() => vec![self.term(node.args[0])],
            Op::Columns | Op::Seq | Op::Fill | Op::SqDist => vec![Part::rows(node.args[0])],
            _ => node.args.iter().copied().map(Part::rows).collect(),
        }
    }
}

impl<'a> Stream<'a> {
    pub(super) fn new(reference: &'a Reference<'a>, targets: &[Part], may_sample: bool) -> Result<Self> {
        let mut is_needed = vec![false; 2 * reference.shapes.len()];
        targets.iter().for_each(|target| is_needed[target.index()] = true);
        let (mut needed, mut widest, mut terms, mut too_large) = (Vec::new(), 1, 0.0, None);
        for node in (0..reference.shapes.len()).rev().map(NodeId) {
            // One form of a node may be made from the other.
            let (first, (rows, cols)) = (reference.term(node), reference.shape(node));
            for part in [Part { at_entries: !first.at_entries, ..first }, first] {
                if !is_needed[part.index()] {
                    continue;
                }
                let cells = match reference.sparse {
                    Some(sparse) if part.at_entries => sparse.pattern.columns.len(),
                    _ => rows * cols,
                };
                if cells as u64 > MAX_CELLS {
                    too_large.get_or_insert((rows, cols));
                }
                terms += reference.dense_terms(part);
                widest = widest.max(cells / rows.max(1));
                reference.needs(part).iter().for_each(|operand| is_needed[operand.index()] = true);
                needed.push(part);
            }
        }
        let stride = if may_sample { ((terms / SAMPLE_TERMS).ceil() as usize).max(1) } else { 1 };
        if let (Some((rows, cols)), 1) = (too_large, stride) {
            return Err(Failure::new(format!(
                "checking would take each cell of a {rows} x {cols} value; use --no-check"
            )));
        }
        needed.reverse();
        Ok(Self { reference, needed, step: (PIECE_CELLS / widest).max(1), stride })
    }

    /// A sample takes one in so many steps. It is 1 if all rows are affordable.
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// The rows that are best taken at a time.
    pub fn step(&self) -> usize {
        self.step
    }

    /// These rows of each target.
    pub fn rows(&self, range: Range<usize>) -> Values<'a> {
        let mut values = Values(vec![Rows::default(); 2 * self.reference.shapes.len()]);
        for &part in &self.needed {
            values.0[part.index()] =
                match (&self.reference.whole[part.node.0], self.reference.shape(part.node)) {
                    _ if part.at_entries => {
                        self.reference.at_entries(part.node, range.clone(), &values).into()
                    }
                    (Some(whole), (1, _)) => whole.into(),
                    (Some(whole), (_, cols)) => whole[range.start * cols..range.end * cols].into(),
                    (None, _) => self.compute(part.node.0, range.clone(), &values).into(),
                };
        }
        values
    }

    fn compute(&self, id: usize, range: Range<usize>, values: &Values) -> Vec<Cell> {
        let Reference { graph, arguments, inputs, tolerance, shapes, constants, whole, fill, .. } =
            self.reference;
        let node = &graph.nodes()[id];
        let (rows, cols) = (range.len(), shapes[id].1);
        let shape = |position: usize| shapes[node.args[position].0];
        let operand =
            |position: usize| Operand::new(values.of(Part::rows(node.args[position])), shape(position));
        let line = |part: Part, row: usize| {
            self.reference.line(part, values.of(part), range.start, range.start + row)
        };
        if let Some(fill) = fill[id] {
            let (stored, mut cells) = (self.reference.term(NodeId(id)), vec![fill; rows * cols]);
            (0..rows).for_each(|row| line(stored, row).each(|col, cell| cells[row * cols + col] = cell));
            return cells;
        }
        let row_of = |position: usize, row: usize| {
            let Operand { cells, down, .. } = operand(position);
            &cells[row * down..][..shape(position).1]
        };
        let by_position =
            || table((rows, cols), |row, col| self.reference.by_position(NodeId(id), range.start + row, col));
        match node.op {
            Op::Columns | Op::Fill if self.reference.is_positional(NodeId(id)) => by_position(),
            Op::Rows
            | Op::Gather
            | Op::Replace
            | Op::Rbind
            | Op::Rev
            | Op::Reshape
            | Op::LowerTri
            | Op::UpperTri
            | Op::Philox => by_position(),
            Op::Input(input) => match arguments[input.0] {
                Argument::Number(number) => vec![Cell::exact(number)],
                Argument::Matrix { .. } => {
                    let (drawn, cells) = (inputs[input.0], range.start * cols..range.end * cols);
                    cells.map(|cell| Cell::new(drawn.at(cell as u64), 0.0)).collect()
                }
            },
            Op::Literal(number) => vec![Cell::exact(number)],
            Op::Nrow => vec![Cell::exact(shape(0).0 as f64)],
            Op::Ncol => vec![Cell::exact(shape(0).1 as f64)],
            Op::Map(func) => {
                let operands: Vec<_> = (0..node.args.len()).map(operand).collect();
                map(func, &operands, (rows, cols), *tolerance)
            }
            Op::Top(top) => {
                (0..rows).flat_map(|row| best_of(top, row_of(0, row), cols, *tolerance)).collect()
            }
            Op::Aggregate(agg, _) if agg.is_index() => {
                (0..rows).map(|row| index_of(agg, row_of(0, row), *tolerance)).collect()
            }
            Op::Aggregate(agg, _) => {
                let (term, fill) = (self.reference.term(node.args[0]), fill[node.args[0].0]);
                let partial =
                    |row| Partial::of(agg, line(term, row).cells).padded(agg, fill, shape(0).1 as f64);
                (0..rows).map(|row| partial(row).finish(agg)).collect()
            }
            Op::MatMul if self.reference.is_sparse_product(NodeId(id)) => {
                let (left, mut sums) =
                    (self.reference.factor(node.args[0]), vec![Cell::default(); rows * cols]);
                for row in 0..rows {
                    let cells = self.reference.product_row(NodeId(id), line(left, row));
                    cells.into_iter().for_each(|(col, cell)| sums[row * cols + col] = cell);
                }
                sums
            }
            Op::MatMul => {
                let right = whole[node.args[1].0].as_deref().expect("the right side of a product is kept");
                let (left, mut sums) =
                    (self.reference.factor(node.args[0]), vec![Cell::default(); rows * cols]);
                for (row, sums) in sums.chunks_mut(cols.max(1)).enumerate() {
                    line(left, row).each(|inner, factor| add_multiple(sums, factor, &right[inner * cols..]));
                }
                sums
            }
            Op::Grad | Op::Detach | Op::Variable | Op::AsScalar | Op::Trace => {
                unreachable!("these are written out first")
            }
            Op::SqDist => {
                let (points, width) =
                    (whole[node.args[1].0].as_deref().expect("the right side is kept"), shape(0).1);
                let term = |(a, b): (&Cell, &Cell)| {
                    Cell::new((a.value - b.value).powi(2), a.scale.powi(2) + b.scale.powi(2))
                };
                table((rows, cols), |row, col| {
                    row_of(0, row)
                        .iter()
                        .zip(&points[col * width..])
                        .map(term)
                        .fold(Cell::default(), Cell::plus)
                })
            }
            Op::Cbind => {
                let row = |row| (0..node.args.len()).flat_map(move |position| row_of(position, row));
                (0..rows).flat_map(row).copied().collect()
            }
            Op::Columns => table((rows, cols), |row, col| row_of(0, row)[constants[id] as usize + col]),
            Op::Seq => {
                range.map(|row| operand(0).at(0, 0).plus(Cell::exact(row as f64 * constants[id]))).collect()
            }
            Op::Diag if cols == 1 => table((rows, 1), |row, _| row_of(0, row)[range.start + row]),
            Op::Diag => table((rows, cols), |row, col| match range.start + row == col {
                true => operand(0).at(row, 0),
                false => Cell::default(),
            }),
            Op::Dense | Op::Fill => table((rows, cols), |row, col| operand(0).at(row, col)),
            Op::Sparse => map(
                Func::IfElse,
                &[operand(1), operand(0), Operand::new(&[Cell::default()], (1, 1))],
                (rows, cols),
                *tolerance,
            ),
            Op::Routine(_) | Op::Table => unreachable!("the result of a routine or a table is kept"),
            Op::Transpose => unreachable!("a transpose whose rows are read is kept"),
        }
    }
}

fn table((rows, cols): (usize, usize), cell: impl Fn(usize, usize) -> Cell) -> Vec<Cell> {
    let mut cells = Vec::with_capacity(rows * cols);
    (0..rows).for_each(|row| cells.extend((0..cols).map(|col| cell(row, col))));
    cells
}

fn map(func: Func, operands: &[Operand], shape: (usize, usize), tolerance: f64) -> Vec<Cell> {
    match (func, operands) {
        (Func::Add, &[a, b]) => table(shape, |row, col| a.at(row, col).plus(b.at(row, col))),
        (Func::Sub, &[a, b]) => table(shape, |row, col| a.at(row, col).minus(b.at(row, col))),
        (Func::Mul, &[a, b]) => table(shape, |row, col| a.at(row, col).times(b.at(row, col))),
        (Func::Div, &[a, b]) => table(shape, |row, col| a.at(row, col).over(b.at(row, col))),
        _ => table(shape, |row, col| {
            let mut cells = [Cell::default(); MAX_ARITY];
            cells.iter_mut().zip(operands).for_each(|(cell, operand)| *cell = operand.at(row, col));
            Cell::of(func, &cells[..operands.len()], tolerance)
        }),
    }
}
