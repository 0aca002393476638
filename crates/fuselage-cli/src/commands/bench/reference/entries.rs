//! Values taken only at the stored entries of a workload's sparse input, so that a check costs what they cost.

use std::ops::Range;

use fuselage_ir::{Func, NodeId, Op};

use super::cell::Cell;
use super::stream::{Operand, Part, Values};
use super::{MAX_ARITY, Reference, Sparse};

/// One row of a [`Part`].
#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// The columns of the cells, unless the row is whole.
    pub columns: Option<&'a [u32]>,
    pub cells: &'a [Cell],
}

impl Line<'_> {
    /// Visits each cell with its column.
    #[inline]
    pub fn each(self, mut visit: impl FnMut(usize, Cell)) {
        match self.columns {
            Some(columns) => {
                columns.iter().zip(self.cells).for_each(|(&col, &cell)| visit(col as usize, cell))
            }
            None => self.cells.iter().enumerate().for_each(|(col, &cell)| visit(col, cell)),
        }
    }
}

impl Reference<'_> {
    fn sparse(&self) -> &Sparse<'_> {
        self.sparse.as_ref().expect("only a workload with a pattern has values at entries")
    }

    pub(super) fn has_patterns_shape(&self, node: NodeId) -> bool {
        let (rows, cols) = self.shape(node);
        self.sparse.is_some_and(|sparse| sparse.pattern.recipe.shape() == (rows as u64, cols as u64))
    }

    /// The value that a node has wherever the pattern has no entry, if it has just one.
    pub(super) fn find_fill(&self, id: NodeId) -> Option<Cell> {
        let node = &self.graph.nodes()[id.0];
        match node.op {
            Op::Input(input) => self.sparse.filter(|sparse| sparse.input == input).map(|_| Cell::default()),
            Op::Map(_) if !self.has_patterns_shape(id) => None,
            Op::Map(func) if self.absorbing(func, &node.args).next().is_some() => Some(Cell::default()),
            Op::Map(func) if node.args.iter().any(|arg| self.fill[arg.0].is_some()) => {
                let scalar = |arg: NodeId| self.whole[arg.0].as_ref().filter(|cells| cells.len() == 1);
                let fills = node.args.iter().map(|&arg| self.fill[arg.0].or_else(|| Some(scalar(arg)?[0])));
                Some(Cell::of(func, &fills.collect::<Option<Vec<_>>>()?, self.tolerance))
            }
            _ => None,
        }
    }

    /// The positions of the operands whose zeros stay 0 whatever the other operand is.
    fn absorbing(&self, func: Func, args: &[NodeId]) -> impl Iterator<Item = usize> {
        let count = match func {
            Func::Mul | Func::Chain => 2,
            Func::Div => 1,
            _ => 0,
        };
        (0..count).filter(move |&position| self.factor(args[position]).at_entries)
    }

    /// The cheapest part that, with the node's fill, gives all of it.
    pub fn term(&self, node: NodeId) -> Part {
        Part { node, at_entries: self.fill[node.0].is_some() }
    }

    /// The cheapest part that has all of the node but zeros.
    pub fn factor(&self, node: NodeId) -> Part {
        Part { node, at_entries: self.fill[node.0].is_some_and(|fill| fill.value == 0.0) }
    }

    /// A row of a part, whose `cells` start at the row `first`.
    #[inline]
    pub fn line<'s>(&'s self, part: Part, cells: &'s [Cell], first: usize, row: usize) -> Line<'s> {
        if part.at_entries {
            let pattern = self.sparse().pattern;
            let (columns, start) = (pattern.row(row), pattern.entries(first..row).len());
            return Line { columns: Some(columns), cells: &cells[start..][..columns.len()] };
        }
        let cols = self.shape(part.node).1;
        Line { columns: None, cells: &cells[(row - first) * cols..][..cols] }
    }

    /// What a node's cells at the entries are made from.
    pub(super) fn needs_at_entries(&self, id: NodeId) -> Vec<Part> {
        let node = &self.graph.nodes()[id.0];
        let operand = |&node: &NodeId| Part { node, at_entries: self.has_patterns_shape(node) };
        match node.op {
            Op::Input(_) if self.fill[id.0].is_some() => Vec::new(),
            Op::Map(_) if self.fill[id.0].is_some() || self.whole[id.0].is_none() => {
                node.args.iter().map(operand).collect()
            }
            Op::MatMul if self.is_sparse_product(id) => vec![self.factor(node.args[0])],
            Op::MatMul if self.transposed[id.0].is_some() => vec![Part::rows(node.args[0])],
            _ => vec![Part::rows(id)],
        }
    }

    /// A node's cells at the entries of some rows.
    pub(super) fn at_entries(&self, id: NodeId, rows: Range<usize>, values: &Values) -> Vec<Cell> {
        let (node, needs, pattern) =
            (&self.graph.nodes()[id.0], self.needs_at_entries(id), self.sparse().pattern);
        let operand = |part: Part| Operand::new(values.of(part), self.shape(part.node));
        match (node.op, &needs[..]) {
            (Op::Input(input), []) => {
                let (drawn, first) = (self.inputs[input.0], pattern.starts[rows.start] as usize);
                self.table(rows.clone(), |at, row, _| {
                    Cell::new(pattern.value(rows.start + row, first + at, drawn), 0.0)
                })
            }
            (_, &[whole]) if whole.node == id => self.table(rows, |_, row, col| operand(whole).at(row, col)),
            (Op::Map(func), _) => {
                let absorbing: Vec<_> = self.absorbing(func, &node.args).collect();
                let operands: Vec<_> = needs.iter().map(|&part| (part.at_entries, operand(part))).collect();
                self.table(rows, |at, row, col| {
                    let mut cells = [Cell::default(); MAX_ARITY];
                    for (cell, (at_entries, operand)) in cells.iter_mut().zip(&operands) {
                        *cell = if *at_entries { operand.cells[at] } else { operand.at(row, col) };
                    }
                    match Cell::of(func, &cells[..operands.len()], self.tolerance) {
                        cell if cell.value.is_nan() && absorbing.iter().any(|&at| cells[at].value == 0.0) => {
                            Cell::default()
                        }
                        cell => cell,
                    }
                })
            }
            (_, &[left]) if self.is_sparse_product(id) => {
                let at_entries = |row: usize| {
                    let sums = self.product_row(id, self.line(left, values.of(left), rows.start, row));
                    pattern.row(row).iter().map(move |&col| {
                        let place = sums.binary_search_by_key(&(col as usize), |sum| sum.0);
                        place.map_or(Cell::default(), |at| sums[at].1)
                    })
                };
                rows.clone().flat_map(at_entries).collect()
            }
            _ => {
                let (left, depth) = (values.of(needs[0]), self.shape(node.args[0]).1);
                let right =
                    self.transposed[id.0].as_deref().expect("the right side of a sampled product is kept");
                self.table(rows, |_, row, col| {
                    let terms = left[row * depth..][..depth].iter().zip(&right[col * depth..]);
                    terms.fold(Cell::default(), |sum, (&a, &b)| sum.with_product(a, b))
                })
            }
        }
    }

    /// A cell for each entry of some rows, from its position and row among them, and its column.
    fn table(&self, rows: Range<usize>, cell: impl Fn(usize, usize, usize) -> Cell) -> Vec<Cell> {
        let pattern = self.sparse().pattern;
        let mut cells = Vec::with_capacity(pattern.entries(rows.clone()).len());
        for (index, row) in rows.enumerate() {
            let positions = cells.len()..;
            cells.extend(
                pattern.row(row).iter().zip(positions).map(|(&col, at)| cell(at, index, col as usize)),
            );
        }
        cells
    }
}
