//! Sparse values whose entries come from other places: ranges, gathers, binds, replaced blocks, tables and `sparse`.
//!
//! Each is a derived pattern, and the values of its source moved to their places in that.

use fuselage_ir::{Agg, Axis, Dim, Func, NodeId, Op, Shape, Storage, TypedGraph, TypedNode};

use super::Probe;
use super::gaps::Known;
use crate::select::dense::is_narrow;
use crate::select::expr::{ExprId, Exprs, Kind};
use crate::{Fault, FormulaId, Given, Listing, Origin};

/// A bind is held by its entries if it has so many cells for each cell of its dense parts.
const MIN_CELLS_PER_DENSE_CELL: f64 = 8.0;

impl Exprs<'_> {
    /// An indexing operation whose first operand has a support, and whose result has cells.
    pub fn sparse_indexing(&mut self, graph: &TypedGraph, node: &TypedNode, args: &[ExprId]) -> ExprId {
        let (x, shape, source) = (args[0], node.shape, self.supports[&args[0]]);
        let mut number = |position: usize| {
            self.formula(graph.formula(node.args[position]).expect("the host knows this operand"))
        };
        let origin = match node.op {
            Op::Rows => Origin::Block(source, number(1), None),
            Op::Replace => {
                let corner = [number(2), number(3)];
                return self.sparse_replace(x, args[1], corner);
            }
            Op::Gather => {
                let cells = self.given(graph, node.args[1]);
                let fault = self.bad_position(graph, node, self.position_limit(cells));
                Origin::Gathered(source, Listing { cells, fault })
            }
            Op::Rev => Origin::Reversed(source),
            Op::Reshape => Origin::Reshaped(source),
            Op::LowerTri | Op::UpperTri => {
                let nearest = i64::from(graph[node.args[1]].op != Op::Map(Func::Ge));
                let (low, high) =
                    if node.op == Op::LowerTri { (i64::MIN, -nearest) } else { (nearest, i64::MAX) };
                Origin::Band(source, low, high)
            }
            op => unreachable!("{op:?} moves no entries"),
        };
        self.moved_to(x, origin, shape)
    }

    /// The entries of `value` at their places in a pattern that is made from its support.
    fn moved_to(&mut self, value: ExprId, origin: Origin, shape: Shape) -> ExprId {
        let (values, pattern) =
            (self.walk(value, self.supports[&value]), self.patterns.derive(origin, shape));
        let moved = self.intern_entries(Kind::Moved, vec![values], pattern);
        self.cells_of(moved)
    }

    /// The whole matrix of some entries.
    pub(super) fn cells_of(&mut self, entries: ExprId) -> ExprId {
        let (shape, pattern) = (self[entries].shape, self[entries].entries.expect("the operand has entries"));
        let cells = self.intern(Kind::Lookup(Probe::at(shape, (0, 0))), vec![entries], shape);
        self.supported(cells, pattern)
    }

    /// The old entries within the block stay in the pattern, as stored zeros.
    fn sparse_replace(&mut self, x: ExprId, value: ExprId, [row, col]: [FormulaId; 2]) -> ExprId {
        let (shape, block, old) = (self[x].shape, self[value].shape, self.supports[&x]);
        if block.is_empty() {
            return x;
        }
        let covered = self.patterns.derive(Origin::Block(old, row, Some(col)), block);
        let covered = self.patterns.derive(Origin::Placed(covered, row, col), shape);
        let [zero, one] = [0.0, 1.0].map(|number| self.literal(number));
        let ones = self.walk(one, covered);
        let (is_covered, new) = (self.cells_of(ones), Origin::Placed(self.supports[&value], row, col));
        let (kept, placed) =
            (self.map(Func::IfElse, &[is_covered, zero, x]), self.moved_to(value, new, shape));
        let (cells, pattern) =
            (self.map(Func::Add, &[kept, placed]), self.patterns.union(old, self.supports[&placed]));
        self.supported(cells, pattern)
    }

    /// Whether a dense `cbind` or `rbind` of these parts is best held by its entries.
    pub fn binds_by_entries(&self, parts: &[(ExprId, bool)], shape: Shape) -> bool {
        let cells = |shape: Shape| self.estimate(shape.rows) * self.estimate(shape.cols);
        let dense = parts.iter().filter(|part| !part.1).map(|part| cells(self[part.0].shape));
        parts.iter().any(|part| part.1)
            && !is_narrow(shape.cols)
            && dense.sum::<f64>() * MIN_CELLS_PER_DENSE_CELL <= cells(shape)
    }

    /// Values side by side, or along `Axis::Rows` one above the other, each with whether it is sparse. Each is looked up
    /// in its own pattern, where the others' cells lie outside.
    pub fn sparse_bind(&mut self, parts: &[(ExprId, bool)], shape: Shape, along: Axis) -> ExprId {
        let (mut before, mut patterns, mut sum, mut dense) = (0, Vec::new(), None, Vec::new());
        for &(part, is_sparse) in parts {
            let Shape { rows, cols } = self[part].shape;
            let (own, count, corner) = match along {
                Axis::Rows => (Shape { rows, ..shape }, rows, (-before, 0)),
                _ => (Shape { cols, ..shape }, cols, (0, -before)),
            };
            if count == Dim::Fixed(0) {
                continue;
            }
            let pattern = match is_sparse {
                true => self.patterns.broadcast(self.supports[&part], own),
                false => self.patterns.derive(Origin::Full, own),
            };
            let look_up = |exprs: &mut Self, value: ExprId| {
                let values = exprs.walk(value, pattern);
                exprs.intern(Kind::Lookup(Probe::at(shape, corner)), vec![values], shape)
            };
            let cells = look_up(self, part);
            if is_sparse {
                sum = Some(sum.map_or(cells, |sum| self.map(Func::Add, &[sum, cells])));
            } else {
                let one = self.literal(1.0);
                dense.push((look_up(self, one), cells));
            }
            before += count.fixed().unwrap_or_default() as i64;
            patterns.push(pattern);
        }
        let (mut cells, zero) = (sum.unwrap_or_else(|| self.constant(0.0, shape)), self.literal(0.0));
        if parts.iter().any(|part| !part.1) {
            // In a dense result, the sparse parts' zeros have no sign, and those of the others keep theirs.
            cells = self.map(Func::Add, &[cells, zero]);
            cells = dense
                .into_iter()
                .fold(cells, |rest, (is_own, own)| self.map(Func::IfElse, &[is_own, own, rest]));
        }
        let origin = if along == Axis::Rows { Origin::Rbind(patterns) } else { Origin::Cbind(patterns) };
        let pattern = self.patterns.derive(origin, shape);
        self.supported(cells, pattern)
    }

    /// `x` where `test` is not 0, as a sparse value.
    pub fn sparse_where(&mut self, x: ExprId, test: ExprId, test_node: &TypedNode) -> ExprId {
        let (shape, settled) = (self[test].shape, self.settle(test));
        let known = self.supports.get(&settled).copied().or_else(|| {
            let matrix = self.has_support_within(settled).then(|| self.with_fill(settled)).flatten()?;
            (matrix.known == Known::Exactly(0.0)).then_some(matrix.pattern)
        });
        let pattern = known.unwrap_or_else(|| match test_node.op {
            Op::Input(input) if shape != Shape::SCALAR => {
                self.patterns.derive(Origin::Nonzeros(input), shape)
            }
            _ => self.patterns.derive(Origin::Full, shape),
        });
        if x == test && known.is_some() {
            return self.supported(x, pattern);
        }
        let zero = self.literal(0.0);
        let cells = self.map(Func::IfElse, &[test, x, zero]);
        self.supported(cells, pattern)
    }

    /// `table(i, j, weights)`. The weights of each entry are summed as a row of a second pattern.
    pub fn table(&mut self, graph: &TypedGraph, node: &TypedNode, weights: ExprId) -> ExprId {
        let (shape, count) = (node.shape, graph[node.args[0]].shape.rows);
        let listings = [("row", 0), ("column", 1)].map(|(noun, operand)| {
            let cells = self.given(graph, node.args[operand]);
            let mut message = format!("the table has no {noun} {{}}; positions are whole numbers from 1");
            if self.estimate(if operand == 0 { shape.rows } else { shape.cols })
                > self.position_limit(cells) as f64
            {
                message += ", and in f32 those that come from cells end at 2^24";
            }
            Listing { cells, fault: self.fault(Fault::new(&message, node.span)) }
        });
        let places = self.estimate(count);
        let per_line = [shape.rows, shape.cols].map(|lines| (places / self.estimate(lines)).ceil() as u64);
        let pattern = self.patterns.table(listings, shape, per_line);
        let runs = self.patterns.derive(Origin::Runs(pattern), Shape { rows: count, cols: count });
        let weights = self.transpose(weights);
        let terms = self.walk(weights, runs);
        let sums = self.entry_reduce(Agg::Sum, terms);
        let values = self.intern_entries(Kind::Moved, vec![sums], pattern);
        self.cells_of(values)
    }

    /// An operand whose cells a pattern is made from. Inference has seen to it that the host has them.
    fn given(&mut self, graph: &TypedGraph, id: NodeId) -> Given {
        match (graph.formula(id), graph[id].op) {
            (Some(number), _) => Given::Number(self.formula(number)),
            (None, Op::Input(input)) => Given::Matrix(input),
            (None, op) => unreachable!("the result of {op:?} is not known before the plan runs"),
        }
    }

    /// The greatest position that such cells can tell from the next.
    fn position_limit(&self, cells: Given) -> u64 {
        match cells {
            Given::Matrix(input) if self.signature.inputs[input.0].storage != Storage::F64 => {
                1 << f32::MANTISSA_DIGITS
            }
            _ => u64::MAX,
        }
    }

    /// How the pattern of some entries is made.
    pub fn origin_of(&self, entries: ExprId) -> &Origin {
        &self.patterns[self[entries].entries.expect("the expression has entries")].origin
    }
}
