//! The operations whose rows follow from the same rows of their operands.

use std::borrow::Cow;
use std::ops::Range;

use fuselage::ir::{Argument, Func, NodeId, Op};
use rayon::prelude::*;

use super::cell::{Cell, aggregate};
use super::{MAX_ARITY, Reference, add_multiple};

/// The cells of the widest value that are worked out at a time; few enough to stay in a core's cache.
const PIECE_CELLS: usize = 4096;

/// Some rows of a value; the one row of a value that broadcasts.
type Rows<'a> = Cow<'a, [Cell]>;

/// An operand of a cellwise function, which may broadcast either way.
#[derive(Clone, Copy)]
struct Operand<'a> {
    cells: &'a [Cell],
    down: usize,
    across: usize,
}

impl Operand<'_> {
    #[inline]
    fn at(self, row: usize, col: usize) -> Cell {
        self.cells[row * self.down + col * self.across]
    }
}

pub struct Stream<'a> {
    reference: &'a Reference<'a>,
    targets: Vec<NodeId>,
    /// The nodes whose rows the targets need, operands first.
    needed: Vec<usize>,
    step: usize,
}

impl<'a> Stream<'a> {
    pub(super) fn new(reference: &'a Reference<'a>, targets: &[NodeId]) -> Self {
        let nodes = reference.graph.nodes();
        let mut is_needed = vec![false; nodes.len()];
        targets.iter().for_each(|target| is_needed[target.0] = true);
        for (id, node) in nodes.iter().enumerate().rev() {
            let operands = match node.op {
                _ if !is_needed[id] || reference.whole[id].is_some() => &[],
                Op::Nrow | Op::Ncol => &[],
                Op::MatMul | Op::Columns | Op::Seq | Op::Fill => &node.args[..1],
                _ => &node.args[..],
            };
            operands.iter().for_each(|operand| is_needed[operand.0] = true);
        }
        let needed: Vec<_> = (0..nodes.len()).filter(|&id| is_needed[id]).collect();
        let widest = needed.iter().map(|&id| reference.shapes[id].1).fold(1, usize::max);
        Self { reference, targets: targets.to_vec(), needed, step: (PIECE_CELLS / widest).max(1) }
    }

    /// The rows that are best taken at a time.
    pub fn step(&self) -> usize {
        self.step
    }

    /// All rows of the targets, a step at a time.
    pub(super) fn pieces(&self) -> impl IndexedParallelIterator<Item = Vec<Rows<'a>>> {
        let rows = self.reference.shape(self.targets[0]).0;
        (0..rows)
            .into_par_iter()
            .step_by(self.step)
            .map(move |start| self.rows(start..rows.min(start + self.step)))
    }

    /// These rows of each target.
    pub fn rows(&self, range: Range<usize>) -> Vec<Rows<'a>> {
        let mut values = vec![Rows::default(); self.reference.shapes.len()];
        for &id in &self.needed {
            values[id] = match (&self.reference.whole[id], self.reference.shapes[id]) {
                (Some(whole), (1, _)) => whole.into(),
                (Some(whole), (_, cols)) => whole[range.start * cols..range.end * cols].into(),
                (None, _) => self.compute(id, range.clone(), &values).into(),
            };
        }
        self.targets.iter().map(|target| values[target.0].clone()).collect()
    }

    fn compute(&self, id: usize, range: Range<usize>, values: &[Rows]) -> Vec<Cell> {
        let Reference { graph, arguments, inputs, tolerance, shapes, constants, whole } = self.reference;
        let node = &graph.nodes()[id];
        let (rows, cols) = (range.len(), shapes[id].1);
        let shape = |position: usize| shapes[node.args[position].0];
        let operand = |position: usize| {
            let (height, width) = shape(position);
            let (down, across) = (if height == 1 { 0 } else { width }, usize::from(width != 1));
            Operand { cells: &values[node.args[position].0], down, across }
        };
        let row_of = |position: usize, row: usize| {
            let Operand { cells, down, .. } = operand(position);
            &cells[row * down..][..shape(position).1]
        };
        match node.op {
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
            Op::Aggregate(agg, _) => {
                (0..rows).map(|row| aggregate(agg, row_of(0, row), *tolerance)).collect()
            }
            Op::MatMul => {
                let right = whole[node.args[1].0].as_deref().expect("the right side of a product is kept");
                let mut sums = vec![Cell::default(); rows * cols];
                for (row, sums) in sums.chunks_mut(cols.max(1)).enumerate() {
                    let terms = row_of(0, row).iter().zip(right.chunks(cols));
                    terms.for_each(|(&factor, right)| add_multiple(sums, factor, right));
                }
                sums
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
            Cell::apply(func, &cells[..operands.len()], tolerance)
        }),
    }
}
