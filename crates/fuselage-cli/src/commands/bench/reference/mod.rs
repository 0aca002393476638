//! A graph evaluated in f64, one operation at a time, sharing neither planner nor kernels with the engine.
//!
//! A workload is too large to materialise each operation. Only small values, and those that are needed whole, are kept.
//! The others are computed a few rows at a time, from inputs that are generated again. A value that is constant
//! wherever the sparse input has no entry is computed at the stored entries alone.

mod cell;
mod entries;
mod factors;
mod index;
mod product;
mod routines;
mod stream;

use fuselage::Graph;
use fuselage_io::parallel;
use fuselage_ir::{Agg, Argument, Axis, InputId, NodeId, Op, Precision};

pub use self::cell::Cell;
use self::cell::Partial;
use self::entries::Line;
pub use self::stream::Part;
use self::stream::Stream;
use crate::failure::Result;
use crate::inputs::pattern::Pattern;
use crate::inputs::random::Uniform;

/// The most operands that a cellwise function has.
const MAX_ARITY: usize = 3;

/// The one sparse input that a workload may have.
#[derive(Clone, Copy)]
pub struct Sparse<'a> {
    pub input: InputId,
    pub pattern: &'a Pattern,
}

pub struct Reference<'a> {
    graph: &'a Graph,
    arguments: &'a [Argument],
    inputs: Vec<Uniform>,
    sparse: Option<Sparse<'a>>,
    precision: Precision,
    tolerance: f64,
    shapes: Vec<(usize, usize)>,
    constants: Vec<f64>,
    /// The values that are kept, row after row.
    whole: Vec<Option<Vec<Cell>>>,
    /// For a product of the pattern's shape, its right side, column after column.
    transposed: Vec<Option<Vec<Cell>>>,
    /// For a product of two values that are 0 outside the pattern, its right side at the entries.
    right_entries: Vec<Option<Vec<Cell>>>,
    /// For the values that have one, their cell wherever the pattern has no entry.
    fill: Vec<Option<Cell>>,
}

impl<'a> Reference<'a> {
    pub fn new(
        graph: &'a Graph,
        arguments: &'a [Argument],
        inputs: Vec<Uniform>,
        sparse: Option<Sparse<'a>>,
        precision: Precision,
    ) -> Result<Self> {
        let tolerance = super::check::tolerance(precision);
        let typing = graph.infer(arguments)?;
        let count = |dim: fuselage_ir::Dim| dim.of(arguments) as usize;
        let shapes = typing.shapes.iter().map(|shape| (count(shape.rows), count(shape.cols))).collect();
        let (whole, fill) = (vec![None; graph.nodes().len()], vec![None; graph.nodes().len()]);
        let (transposed, constants) = (whole.clone(), typing.constants);
        let mut this = Self {
            graph,
            arguments,
            inputs,
            sparse,
            precision,
            tolerance,
            shapes,
            constants,
            right_entries: whole.clone(),
            whole,
            transposed,
            fill,
        };

        // A transpose that only stands on the left of products is never formed.
        let mut read = vec![false; graph.nodes().len()];
        let readers = graph.nodes().iter().flat_map(|node| &node.args[usize::from(node.op == Op::MatMul)..]);
        readers.chain(graph.outputs().iter().map(|(_, node)| node)).for_each(|node| read[node.0] = true);
        for (id, node) in graph.nodes().iter().enumerate() {
            this.fill[id] = this.find_fill(NodeId(id));
            this.whole[id] = match (node.op, &node.args[..]) {
                (Op::Transpose, &[operand]) if read[id] => Some(this.transpose(operand)?),
                (Op::Transpose, _) => None,
                (Op::Routine(routine), operands) => Some(this.routine(NodeId(id), routine, operands)?),
                (Op::Aggregate(agg, axis @ (Axis::All | Axis::Columns)), &[operand]) => {
                    Some(this.aggregate(agg, axis, operand)?)
                }
                (Op::Table, operands) => Some(this.tally(NodeId(id), operands)?),
                (Op::MatMul, &[_, right]) if this.is_sparse_product(NodeId(id)) => {
                    this.right_entries[id] = Some(this.all_entries(right)?);
                    (this.shapes[id].0 == 1).then(|| this.materialize(NodeId(id))).transpose()?
                }
                (Op::MatMul, &[left, right]) if graph.nodes()[left.0].op == Op::Transpose => {
                    Some(this.cross(graph.nodes()[left.0].args[0], right)?)
                }
                (op, operands) => {
                    if this.is_positional(NodeId(id)) {
                        this.keep_operands(NodeId(id))?;
                    }
                    if let (Op::MatMul | Op::SqDist, &[_, right]) = (op, operands) {
                        this.keep(right)?;
                        if op == Op::MatMul && this.has_patterns_shape(NodeId(id)) {
                            this.transposed[id] = Some(this.transpose(right)?);
                        }
                    }
                    (this.shapes[id].0 == 1).then(|| this.materialize(NodeId(id))).transpose()?
                }
            };
        }
        Ok(this)
    }

    pub fn shape(&self, node: NodeId) -> (usize, usize) {
        self.shapes[node.0]
    }

    /// The rows of parts that have the same row count.
    pub fn stream(&self, parts: &[Part]) -> Result<Stream<'_>> {
        Stream::new(self, parts, false)
    }

    /// The same, for a reader that takes only a sample of the rows if their products are large.
    pub fn sampled_stream(&self, parts: &[Part]) -> Result<Stream<'_>> {
        Stream::new(self, parts, true)
    }

    fn keep(&mut self, node: NodeId) -> Result<()> {
        if self.whole[node.0].is_none() {
            self.whole[node.0] = Some(self.materialize(node)?);
        }
        Ok(())
    }

    fn zeros((rows, cols): (usize, usize)) -> Result<Vec<Cell>> {
        let pairs: Vec<[f64; 2]> = fuselage_io::zeroed(rows as u64, cols as u64)?;
        Ok(pairs.into_iter().map(|[value, scale]| Cell { value, scale }).collect())
    }

    fn materialize(&self, node: NodeId) -> Result<Vec<Cell>> {
        let (stream, mut cells) = (self.stream(&[Part::rows(node)])?, Self::zeros(self.shape(node))?);
        let (cols, step) = (self.shape(node).1, stream.step());
        parallel::map(cells.chunks_mut((step * cols).max(1)).enumerate(), |(index, cells)| {
            let values = stream.rows(index * step..index * step + cells.len() / cols);
            cells.copy_from_slice(values.of(Part::rows(node)));
        });
        Ok(cells)
    }

    fn transpose(&self, node: NodeId) -> Result<Vec<Cell>> {
        let ((rows, cols), source, mut cells) =
            (self.shape(node), self.materialize(node)?, Self::zeros(self.shape(node))?);
        parallel::fill(&mut cells, |at| source[at % rows * cols + at / rows]);
        Ok(cells)
    }

    /// Folds all rows of `parts` into one state for each thread, since a state may be as wide as a sparse matrix.
    fn fold<T: Send>(
        &self,
        parts: &[Part],
        start: impl Fn() -> Result<Vec<T>> + Sync,
        step: impl Fn(&mut [T], &[Line]) + Sync,
        join: impl Fn(T, T) -> T,
    ) -> Result<Vec<T>> {
        let stream = self.stream(parts)?;
        let (rows, threads) = (self.shape(parts[0].node).0, parallel::threads());
        let share = |thread: usize| {
            let mut state = start()?;
            for first in (0..rows).step_by(stream.step()).skip(thread).step_by(threads) {
                let range = first..rows.min(first + stream.step());
                let values = stream.rows(range.clone());
                let mut lines = [Line { columns: None, cells: &[] }; 2];
                for row in range {
                    for (line, &part) in lines.iter_mut().zip(parts) {
                        *line = self.line(part, values.of(part), first, row);
                    }
                    step(&mut state, &lines);
                }
            }
            Ok(state)
        };
        let states = parallel::map(0..threads, share).into_iter().collect::<Result<Vec<_>>>()?;
        let join = |a: Vec<T>, b: Vec<T>| a.into_iter().zip(b).map(|(a, b)| join(a, b)).collect();
        Ok(states.into_iter().reduce(join).unwrap_or_default())
    }

    fn aggregate(&self, agg: Agg, axis: Axis, node: NodeId) -> Result<Vec<Cell>> {
        let (rows, cols) = self.shape(node);
        let (width, count) =
            if axis == Axis::All { (1, rows as f64 * cols as f64) } else { (cols, rows as f64) };
        let step = |partials: &mut [Partial], lines: &[Line]| match partials {
            [only] => *only = only.join(agg, Partial::of(agg, lines[0].cells)),
            columns => lines[0].each(|col, cell| columns[col] = columns[col].with(agg, cell)),
        };
        let start = || Ok(vec![Partial::new(agg); width]);
        let partials = self.fold(&[self.term(node)], start, step, |a, b| a.join(agg, b))?;
        Ok(partials.iter().map(|partial| partial.padded(agg, self.fill[node.0], count).finish(agg)).collect())
    }

    /// `t(left) %*% right`, as a sum over their rows.
    fn cross(&self, left: NodeId, right: NodeId) -> Result<Vec<Cell>> {
        let (height, width) = (self.shape(left).1, self.shape(right).1);
        let step = |sums: &mut [Cell], lines: &[Line]| {
            lines[0].each(|row, factor| {
                let sums = &mut sums[row * width..][..width];
                match lines[1] {
                    Line { columns: None, cells } => add_multiple(sums, factor, cells),
                    line => line.each(|col, cell| sums[col] = sums[col].with_product(factor, cell)),
                }
            });
        };
        self.fold(&[self.factor(left), self.factor(right)], || Self::zeros((height, width)), step, Cell::plus)
    }
}

#[inline]
fn add_multiple(sums: &mut [Cell], factor: Cell, row: &[Cell]) {
    sums.iter_mut().zip(row).for_each(|(sum, &cell)| *sum = sum.with_product(factor, cell));
}
