//! Indexing in a typed graph.
//!
//! The operands of `Rows` are a matrix and its first row; those of `Replace` are a matrix, a value of the block's shape,
//! and the block's first row and column. Such a position counts from 1, and is made of numbers that the host knows.
//! `Columns` has a fixed offset, so columns that move, or that are gathered, are rows of the transpose.

use std::collections::HashMap;

use super::{Immediate, TypedGraph};
use crate::{Axis, Dim, Formula, Func, Guard, NodeId, Op, Quantity, Shape, Span};

/// Work that several ranges read is done for each on its own, if they have no more rows than this in all.
const FEW_ROWS: u64 = 16;

impl TypedGraph {
    /// The formula of a node, if it depends on no matrix's cells.
    pub fn formula(&self, id: NodeId) -> Option<Formula> {
        if self[id].shape != Shape::SCALAR {
            return None;
        }
        let operands = |id: NodeId| if let Op::Map(_) = self[id].op { &self[id].args[..] } else { &[] };
        Formula::of(id, operands, |formula, id, args| match (self[id].op, self[id].immediate) {
            (Op::Literal(value), _) => Some(formula.literal(value)),
            (Op::Input(input), _) if !matches!(self.inputs[input.0].guard, Guard::Matrix(_)) => {
                Some(formula.leaf(Quantity::Number(input)))
            }
            (Op::Map(func), _) => Some(formula.map(func, args)),
            (_, Immediate::Size(dim)) => Some(formula.count(dim)),
            _ => None,
        })
    }

    /// The nodes of an indexing operation, given the typed forms of its operands. `offset` is that of a range in this call.
    pub(super) fn indexing(
        &mut self,
        op: Op,
        args: &[NodeId],
        shape: Shape,
        offset: f64,
        span: Option<Span>,
    ) -> NodeId {
        let x = args[0];
        match op {
            Op::Rows | Op::Gather => self.take_rows(x, args[1], shape.rows, span),
            Op::Columns => match self.formula(args[1]) {
                Some(first) if first.constant().is_some() => {
                    self.push(op, vec![x], Immediate::Offset(offset as u64), shape)
                }
                _ => {
                    let turned = self.transpose(x);
                    let rows = self.take_rows(turned, args[1], shape.cols, span);
                    self.transpose(rows)
                }
            },
            Op::LowerTri | Op::UpperTri => {
                let one = self.literal(1.0);
                let cells = if self[args[2]].op == Op::Literal(0.0) { self.fill(one, shape) } else { x };
                let triangle = self.triangle(op, cells, self[args[1]].op != Op::Literal(0.0));
                if self[x].sparse && cells != x { self.apply(Op::Sparse, &[triangle; 2]) } else { triangle }
            }
            Op::Fill if self[x].shape == Shape::SCALAR => self.push(op, vec![x], Immediate::None, shape),
            Op::Fill if self[x].shape == shape => x,
            Op::Fill => self.push(Op::Reshape, vec![x], Immediate::None, shape),
            _ => self.push(op, args.to_vec(), Immediate::None, shape),
        }
    }

    /// `rows` rows of `x`: those from a number on, or those at a column of positions.
    fn take_rows(&mut self, x: NodeId, positions: NodeId, rows: Dim, span: Option<Span>) -> NodeId {
        if self.formula(positions).is_some() {
            return self.rows(x, positions, rows);
        }
        let id = self.apply(Op::Gather, &[x, positions]);
        self.suggest_span(id, span);
        id
    }

    /// `rows` rows of `value`, from the row `first` on.
    pub fn rows(&mut self, value: NodeId, first: NodeId, rows: Dim) -> NodeId {
        let shape = Shape { rows, ..self[value].shape };
        if shape == self[value].shape {
            value
        } else {
            self.push(Op::Rows, vec![value, first], Immediate::None, shape)
        }
    }

    /// The operands of a graph's `Replace`, with the shape of its block.
    pub(super) fn replace(&mut self, args: &[NodeId], block: Shape) -> NodeId {
        let value = match args[1] {
            given if self[given].shape == block => given,
            // A fill is dense, and would make the whole result so.
            number if self[number].sparse && self[args[0]].sparse => {
                let one = self.literal(1.0);
                let ones = self.fill(one, block);
                self.map(Func::Mul, &[number, ones])
            }
            number => self.fill(number, block),
        };
        if block == self[args[0]].shape {
            return if self[value].sparse && !self[args[0]].sparse {
                self.apply(Op::Dense, &[value])
            } else {
                value
            };
        }
        self.apply(Op::Replace, &[args[0], value, args[2], args[4]])
    }

    /// The cells on one side of the diagonal. Its operands are the matrix, and a mask of its shape.
    fn triangle(&mut self, op: Op, x: NodeId, with_diagonal: bool) -> NodeId {
        let (shape, one) = (self[x].shape, self.literal(1.0));
        let [rows, cols] = [shape.rows, shape.cols]
            .map(|rows| self.push(Op::Seq, vec![one, one], Immediate::None, Shape { rows, cols: Dim::ONE }));
        let cols = self.transpose(cols);
        let pair = if op == Op::LowerTri { [rows, cols] } else { [cols, rows] };
        let mask = self.map(if with_diagonal { Func::Ge } else { Func::Gt }, &pair);
        self.apply(op, &[x, mask])
    }

    /// Takes a range of rows before the work that only it reads: `exp(A %*% B)[a:b, ]` becomes `exp(A[a:b, ] %*% B)`.
    pub(super) fn with_early_rows(self) -> Self {
        let (readers, taken) = (self.reader_counts(), self.taken_rows());
        let is_free = |id: NodeId| readers[id.0] == 1 || taken[id.0].is_some_and(|rows| rows <= FEW_ROWS);
        let passes = |id: NodeId, turned: bool| self.row_sources(id, turned).filter(|_| is_free(id));
        let moves = |id: NodeId| {
            let node = &self[id];
            node.op == Op::Rows && node.shape.rows.fixed().is_some() && passes(node.args[0], false).is_some()
        };
        if !self.ids().any(moves) {
            return self;
        }
        let (mut graph, mut ids) =
            (Self { inputs: self.inputs.clone(), ..Self::default() }, Vec::<NodeId>::new());
        for (id, node) in self.ids().zip(&self.nodes) {
            if !moves(id) {
                ids.push(graph.push_like(node, |arg| ids[arg.0], |dim| dim));
                continue;
            }
            // Each value that the range reaches, with whether it takes that value's columns.
            let (mut reached, mut next) = (vec![(node.args[0], false)], 0);
            while let Some(&(id, turned)) = reached.get(next) {
                reached.extend(passes(id, turned).into_iter().flatten().flatten());
                next += 1;
            }
            let (first, count, mut parts) = (ids[node.args[1].0], node.shape.rows, HashMap::new());
            for &(id, turned) in reached.iter().rev() {
                let part = match passes(id, turned) {
                    Some(sources) => {
                        let args = self[id].args.iter().zip(sources);
                        let args =
                            args.map(|(arg, source)| source.map_or(ids[arg.0], |source| parts[&source]));
                        let shape = self[id].shape;
                        let shape = if turned {
                            Shape { cols: count, ..shape }
                        } else {
                            Shape { rows: count, ..shape }
                        };
                        graph.push(self[id].op, args.collect(), Immediate::None, shape)
                    }
                    None if turned => {
                        let whole = graph.transpose(ids[id.0]);
                        let part = graph.rows(whole, first, count);
                        graph.transpose(part)
                    }
                    None => graph.rows(ids[id.0], first, count),
                };
                parts.insert((id, turned), part);
            }
            ids.push(parts[&reached[0]]);
            graph.suggest_name(parts[&reached[0]], node.name.clone());
        }
        graph.outputs = self.outputs.iter().map(|(name, node)| (name.clone(), ids[node.0])).collect();
        graph.pruned()
    }

    /// For each node that is read only by ranges, directly or transposed, the sum of their lengths.
    fn taken_rows(&self) -> Vec<Option<u64>> {
        let mut taken = vec![Some(0u64); self.nodes.len()];
        self.outputs.iter().for_each(|(_, node)| taken[node.0] = None);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            for (position, arg) in node.args.iter().enumerate() {
                let more = match node.op {
                    Op::Rows if position == 0 => node.shape.rows.fixed(),
                    Op::Transpose => taken[id],
                    _ => None,
                };
                taken[arg.0] = taken[arg.0].zip(more).map(|(so_far, more)| so_far.saturating_add(more));
            }
        }
        taken
    }

    /// If some rows of a node, or if `turned` some columns, follow from parts of its operands: for each operand that
    /// is not needed whole, itself and whether the part is of its columns.
    fn row_sources(&self, id: NodeId, turned: bool) -> Option<Vec<Option<(NodeId, bool)>>> {
        let (args, along) = (&self[id].args, if turned { Axis::Columns } else { Axis::Rows });
        let spans =
            |arg: NodeId| if turned { self[arg].shape.cols } else { self[arg].shape.rows } != Dim::ONE;
        let sources: Vec<_> = match self[id].op {
            Op::Transpose => vec![Some((args[0], !turned))],
            Op::MatMul if turned => vec![None, Some((args[1], true))],
            Op::MatMul => vec![Some((args[0], false)), None],
            Op::Aggregate(_, axis) if axis == along => vec![Some((args[0], turned))],
            Op::Map(_) | Op::Fill => args.iter().map(|&arg| spans(arg).then_some((arg, turned))).collect(),
            _ => return None,
        };
        // A sparse value's zeros have rules of their own, and a part of it would need a pattern.
        let is_dense = !self[id].sparse && sources.iter().flatten().all(|&(arg, _)| !self[arg].sparse);
        is_dense.then_some(sources)
    }
}
