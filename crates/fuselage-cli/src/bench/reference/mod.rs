//! A graph evaluated in f64, one operation at a time, sharing neither planner nor kernels with the engine.
//!
//! Suites are far larger than is worth holding once for each operation. So only small values, and those that are
//! needed whole, are kept; the others are worked out a few rows at a time, from inputs that are drawn again.

mod cell;
mod stream;

use fuselage::Graph;
use fuselage::ir::{Agg, Argument, Axis, NodeId, Op};
use rayon::prelude::*;

pub use self::cell::Cell;
use self::cell::Partial;
use self::stream::Stream;
use crate::failure::Result;
use crate::random::Uniform;

/// The most operands that a cellwise function has.
const MAX_ARITY: usize = 3;

pub struct Reference<'a> {
    graph: &'a Graph,
    arguments: &'a [Argument],
    inputs: Vec<Uniform>,
    tolerance: f64,
    shapes: Vec<(usize, usize)>,
    constants: Vec<f64>,
    /// The values that are kept, row after row.
    whole: Vec<Option<Vec<Cell>>>,
}

impl<'a> Reference<'a> {
    pub fn new(
        graph: &'a Graph,
        arguments: &'a [Argument],
        inputs: Vec<Uniform>,
        tolerance: f64,
    ) -> Result<Self> {
        let typing = graph.infer(arguments)?;
        let count = |dim: fuselage::ir::Dim| dim.of(arguments) as usize;
        let shapes = typing.shapes.iter().map(|shape| (count(shape.rows), count(shape.cols))).collect();
        let whole = vec![None; graph.nodes().len()];
        let mut this =
            Self { graph, arguments, inputs, tolerance, shapes, constants: typing.constants, whole };

        // A transpose that only stands on the left of products is never formed.
        let mut read = vec![false; graph.nodes().len()];
        let readers = graph.nodes().iter().flat_map(|node| &node.args[usize::from(node.op == Op::MatMul)..]);
        readers.chain(graph.outputs().iter().map(|(_, node)| node)).for_each(|node| read[node.0] = true);
        for (id, node) in graph.nodes().iter().enumerate() {
            this.whole[id] = match (node.op, &node.args[..]) {
                (Op::Transpose, &[operand]) if read[id] => Some(this.transpose(operand)?),
                (Op::Transpose, _) => None,
                (Op::Aggregate(agg, axis @ (Axis::All | Axis::Columns)), &[operand]) => {
                    Some(this.aggregate(agg, axis, operand))
                }
                (Op::MatMul, &[left, right]) if graph.nodes()[left.0].op == Op::Transpose => {
                    Some(this.cross(graph.nodes()[left.0].args[0], right))
                }
                (op, operands) => {
                    if let (Op::MatMul, &[_, right]) = (op, operands) {
                        this.keep(right)?;
                    }
                    (this.shapes[id].0 == 1).then(|| this.gather(NodeId(id))).transpose()?
                }
            };
        }
        Ok(this)
    }

    pub fn shape(&self, node: NodeId) -> (usize, usize) {
        self.shapes[node.0]
    }

    /// The rows of nodes that have the same row count.
    pub fn stream(&self, nodes: &[NodeId]) -> Stream<'_> {
        Stream::new(self, nodes)
    }

    fn keep(&mut self, node: NodeId) -> Result<()> {
        if self.whole[node.0].is_none() {
            self.whole[node.0] = Some(self.gather(node)?);
        }
        Ok(())
    }

    fn room(&self, node: NodeId) -> Result<Vec<Cell>> {
        let (rows, cols) = self.shape(node);
        let pairs: Vec<[f64; 2]> = fuselage_io::zeroed(rows as u64, cols as u64)?;
        Ok(pairs.into_iter().map(|[value, scale]| Cell { value, scale }).collect())
    }

    fn gather(&self, node: NodeId) -> Result<Vec<Cell>> {
        let (stream, mut cells) = (self.stream(&[node]), self.room(node)?);
        let piece = (stream.step() * self.shape(node).1).max(1);
        cells
            .par_chunks_mut(piece)
            .zip(stream.pieces())
            .for_each(|(cells, rows)| cells.copy_from_slice(&rows[0]));
        Ok(cells)
    }

    fn transpose(&self, node: NodeId) -> Result<Vec<Cell>> {
        let ((rows, cols), source, mut cells) = (self.shape(node), self.gather(node)?, self.room(node)?);
        cells.par_iter_mut().enumerate().for_each(|(at, cell)| *cell = source[at % rows * cols + at / rows]);
        Ok(cells)
    }

    fn aggregate(&self, agg: Agg, axis: Axis, node: NodeId) -> Vec<Cell> {
        let width = if axis == Axis::All { 1 } else { self.shape(node).1 };
        let start = || vec![Partial::new(agg); width];
        let step = |mut partials: Vec<Partial>, rows: &[Cell]| {
            match &mut partials[..] {
                [] => {}
                [only] => *only = only.join(agg, Partial::of(agg, rows)),
                columns => rows.chunks(width).for_each(|row| {
                    columns.iter_mut().zip(row).for_each(|(column, &cell)| *column = column.with(agg, cell));
                }),
            }
            partials
        };
        let join = |a: Vec<Partial>, b: Vec<Partial>| a.iter().zip(b).map(|(a, b)| a.join(agg, b)).collect();
        let stream = self.stream(&[node]);
        let partials =
            stream.pieces().fold(start, |partials, rows| step(partials, &rows[0])).reduce(start, join);
        partials.iter().map(|partial| partial.finish(agg)).collect()
    }

    /// `t(left) %*% right`, as a sum over their rows.
    fn cross(&self, left: NodeId, right: NodeId) -> Vec<Cell> {
        let (height, width) = (self.shape(left).1, self.shape(right).1);
        let start = || vec![Cell::default(); height * width];
        if height * width == 0 {
            return start();
        }
        let step = |mut sums: Vec<Cell>, left: &[Cell], right: &[Cell]| {
            for (left, right) in left.chunks(height).zip(right.chunks(width)) {
                sums.chunks_mut(width)
                    .zip(left)
                    .for_each(|(sums, &factor)| add_multiple(sums, factor, right));
            }
            sums
        };
        let join = |a: Vec<Cell>, b: Vec<Cell>| a.iter().zip(b).map(|(a, b)| a.plus(b)).collect();
        let stream = self.stream(&[left, right]);
        stream.pieces().fold(start, |sums, rows| step(sums, &rows[0], &rows[1])).reduce(start, join)
    }
}

#[inline]
fn add_multiple(sums: &mut [Cell], factor: Cell, row: &[Cell]) {
    for (sum, &cell) in sums.iter_mut().zip(row) {
        let term = factor.times(cell);
        *sum = Cell { value: sum.value + term.value, scale: sum.scale + term.scale };
    }
}
