//! Sums of products in index notation, and the expansion of a graph's nodes into them.
//!
//! `rowSums(diag(v) %*% t(A))` is the term `v[i] A[j, i]`, summed over `j`. In this form transposes, slices, sums,
//! diagonals and matrices of ones are all only ways of naming indices, so they need no rules of their own.

use fuselage_ir::{Agg, Axis, Dim, Func, Immediate, NodeId, Op, Shape, TypedGraph};

use super::Regrouper;

/// An expansion with more terms than this is given up.
pub(super) const MAX_TERMS: usize = 16;

/// An index that runs over `count` values. A count of one has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Index {
    id: usize,
    pub count: Dim,
}

/// The indices of a value's rows and of its columns.
pub(super) type Indices = [Option<Index>; 2];

/// A row or column number: an index plus an offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Subscript {
    index: Option<Index>,
    offset: u64,
}

impl From<Option<Index>> for Subscript {
    fn from(index: Option<Index>) -> Self {
        Self { index, offset: 0 }
    }
}

/// The cells of a node at two subscripts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Factor {
    pub node: NodeId,
    at: [Subscript; 2],
}

impl Factor {
    pub fn new(node: NodeId, indices: Indices) -> Self {
        Self { node, at: indices.map(Subscript::from) }
    }

    pub fn indices(self) -> Indices {
        self.at.map(|subscript| subscript.index)
    }

    pub fn has(self, index: Index) -> bool {
        self.indices().contains(&Some(index))
    }

    /// The same cells as the whole of a node, with no index twice.
    pub fn sliced(self, graph: &mut TypedGraph) -> Self {
        let count = |subscript: Subscript| subscript.index.map_or(Dim::ONE, |index| index.count);
        let [rows, cols] = self.at;
        let mut node = graph.columns(self.node, cols.offset, count(cols));
        if graph[node].shape.rows != count(rows) {
            let turned = graph.transpose(node);
            let part = graph.columns(turned, rows.offset, count(rows));
            node = graph.transpose(part);
        }
        if rows.index.is_some() && rows.index == cols.index {
            return Self::new(graph.apply(Op::Diag, &[node]), [rows.index, None]);
        }
        Self::new(node, self.indices())
    }
}

/// A product of factors, summed over some of its indices.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Term {
    pub negative: bool,
    pub factors: Vec<Factor>,
    pub summed: Vec<Index>,
}

impl Term {
    fn times(&self, other: &Self) -> Self {
        Self {
            negative: self.negative != other.negative,
            factors: [&self.factors[..], &other.factors].concat(),
            summed: [&self.summed[..], &other.summed].concat(),
        }
    }

    /// Puts `to` in the place of the index `from`, which is then no longer summed.
    fn substitute(&mut self, from: Index, to: Subscript) {
        self.summed.retain(|&index| index != from);
        for subscript in self.factors.iter_mut().flat_map(|factor| &mut factor.at) {
            if subscript.index == Some(from) {
                *subscript = Subscript { index: to.index, offset: subscript.offset + to.offset };
            }
        }
    }

    pub fn rename(&mut self, from: Index, to: Index) {
        self.substitute(from, Some(to).into());
    }
}

/// Which nodes an expansion looks into, where it has a choice.
#[derive(Clone, Copy)]
pub(super) struct Policy {
    /// Whether products are distributed over sums and `cbind`s.
    pub sums: bool,
    /// Whether values that others read too are taken apart.
    pub shared: bool,
    /// Whether the node is under a product. A vector there, such as a residual, is cheap and stays whole.
    pub in_product: bool,
}

impl Regrouper<'_> {
    pub(super) fn index(&mut self, count: Dim) -> Option<Index> {
        self.indices += 1;
        (count != Dim::ONE).then_some(Index { id: self.indices, count })
    }

    /// A node of the written graph as a sum of terms, unless they are too many.
    pub(super) fn expand(&mut self, root: NodeId, free: Indices, policy: Policy) -> Option<Vec<Term>> {
        let mut pending = self.open(root, free.map(Subscript::from), policy)?;
        let mut terms = Vec::new();
        pending.reverse();
        while let Some(mut term) = pending.pop() {
            self.remove_diagonals(&mut term);
            let summed = |index| term.summed.contains(&index);
            match self.concatenated(&term, summed).filter(|_| policy.sums) {
                Some(cbind) => {
                    for (mut part, index) in self.split(&[term], cbind).into_iter().rev() {
                        part[0].summed.extend(index);
                        pending.append(&mut part);
                    }
                }
                None => terms.push(term),
            }
            if terms.len() + pending.len() > MAX_TERMS {
                return None;
            }
        }
        Some(terms)
    }

    fn operand(&mut self, id: NodeId, at: [Subscript; 2], policy: Policy) -> Option<Vec<Term>> {
        let (node, facts) = (&self.written[id], self.facts[id.0]);
        // An operand broadcasts along its counts of one.
        let along = |count, subscript| if count == Dim::ONE { Subscript::default() } else { subscript };
        let at = [along(node.shape.rows, at[0]), along(node.shape.cols, at[1])];
        let distributes = policy.sums && !(policy.in_product && node.shape.is_vector());
        let is_sum = matches!(node.op, Op::Map(Func::Add | Func::Sub));
        let opens = facts.is_linear() && (distributes || !is_sum) && (policy.shared || !facts.is_shared());
        if opens || node.op == Op::Transpose {
            self.open(id, at, policy)
        } else if node.op == Op::Literal(1.0) {
            Some(vec![Term::default()])
        } else {
            Some(single(self.current[id.0], at))
        }
    }

    fn open(&mut self, id: NodeId, at: [Subscript; 2], policy: Policy) -> Option<Vec<Term>> {
        let written = self.written;
        let (node, [row, col]) = (&written[id], at);
        let (args, first) = (&node.args, written[node.args[0]].shape);
        let scales =
            node.op == Op::Map(Func::Mul) && args.iter().all(|&arg| written[arg].shape != Shape::SCALAR);
        let policy = Policy { in_product: policy.in_product || scales || node.op == Op::MatMul, ..policy };
        let negated =
            |terms: Vec<Term>| terms.into_iter().map(|term| Term { negative: !term.negative, ..term });
        let summing = |indices: &[Option<Index>]| {
            vec![Term { summed: indices.iter().flatten().copied().collect(), ..Term::default() }]
        };
        let parts = match node.op {
            Op::Transpose => vec![self.operand(args[0], [col, row], policy)?],
            Op::Dense | Op::Fill => vec![self.operand(args[0], at, policy)?],
            Op::Columns => {
                let Immediate::Offset(first) = node.immediate else { return None };
                vec![self.operand(args[0], [row, Subscript { offset: col.offset + first, ..col }], policy)?]
            }
            Op::Diag if !node.sparse => vec![self.operand(args[0], [row, row], policy)?],
            // These are taken apart once the term's other factors are known.
            Op::Diag | Op::Cbind => vec![single(self.current[id.0], at)],
            Op::MatMul => {
                let inner = self.index(first.cols);
                let left = self.operand(args[0], [row, inner.into()], policy)?;
                vec![left, self.operand(args[1], [inner.into(), col], policy)?, summing(&[inner])]
            }
            Op::Aggregate(agg, axis) => {
                let rows = if axis == Axis::Rows { None } else { self.index(first.rows) };
                let cols = if axis == Axis::Columns { None } else { self.index(first.cols) };
                let at = [rows.map_or(row, |_| rows.into()), cols.map_or(col, |_| cols.into())];
                let mut parts = vec![self.operand(args[0], at, policy)?, summing(&[rows, cols])];
                for index in [rows, cols].into_iter().flatten().filter(|_| agg == Agg::Mean) {
                    let count = self.graph.size(index.count);
                    parts.push(self.reciprocal(count, at));
                }
                parts
            }
            Op::Map(Func::Neg) => vec![negated(self.operand(args[0], at, policy)?).collect()],
            Op::Map(Func::Mul) => {
                vec![self.operand(args[0], at, policy)?, self.operand(args[1], at, policy)?]
            }
            Op::Top(_) => return None,
            Op::Map(Func::Div) => {
                vec![self.operand(args[0], at, policy)?, self.reciprocal(self.current[args[1].0], at)]
            }
            Op::Map(func @ (Func::Add | Func::Sub)) => {
                let (mut terms, right) =
                    (self.operand(args[0], at, policy)?, self.operand(args[1], at, policy)?);
                terms.extend(if func == Func::Sub { negated(right).collect() } else { right });
                vec![terms]
            }
            Op::Routine(_) => return None,
            Op::Grad | Op::Detach | Op::Variable | Op::AsScalar | Op::Trace => {
                unreachable!("these are written out first")
            }
            Op::Rows
            | Op::Gather
            | Op::Replace
            | Op::Rbind
            | Op::Rev
            | Op::Reshape
            | Op::LowerTri
            | Op::UpperTri
            | Op::Sparse
            | Op::Table
            | Op::Philox => return None,
            Op::Map(_) | Op::Input(_) | Op::Literal(_) | Op::Nrow | Op::Ncol | Op::SqDist | Op::Seq => {
                return None;
            }
        };
        parts.into_iter().try_fold(vec![Term::default()], |left, right| {
            let products = left.iter().flat_map(|left| right.iter().map(|right| left.times(right)));
            (left.len() * right.len() <= MAX_TERMS).then(|| products.collect())
        })
    }

    fn reciprocal(&mut self, divisor: NodeId, [row, col]: [Subscript; 2]) -> Vec<Term> {
        let (one, shape) = (self.graph.literal(1.0), self.graph[divisor].shape);
        let along = |count, subscript| if count == Dim::ONE { Subscript::default() } else { subscript };
        single(self.graph.map(Func::Div, &[one, divisor]), [along(shape.rows, row), along(shape.cols, col)])
    }

    /// A sum over one subscript of a diagonal matrix has one term, where it equals the other.
    fn remove_diagonals(&mut self, term: &mut Term) {
        for position in (0..term.factors.len()).rev() {
            let Factor { node, at } = term.factors[position];
            let node = &self.graph[node];
            if node.op != Op::Diag || !node.sparse || node.shape.rows == Dim::ONE {
                continue;
            }
            let spans = |index: &Index| index.count == node.shape.rows && term.summed.contains(index);
            let kept = match at.map(|subscript| subscript.index.filter(spans)) {
                _ if at[0] == at[1] => at[0],
                [Some(index), _] => {
                    term.substitute(index, at[1]);
                    at[1]
                }
                [_, Some(index)] => {
                    term.substitute(index, at[0]);
                    at[0]
                }
                [None, None] => continue,
            };
            let column = &self.graph[node.args[0]];
            term.factors[position] = Factor { node: node.args[0], at: [kept, Subscript::default()] };
            if column.op == Op::Fill {
                term.factors[position] = Factor::new(column.args[0], [None; 2]);
            }
            if self.graph[term.factors[position].node].op == Op::Literal(1.0) {
                term.factors.remove(position);
            }
        }
    }

    /// A factor that is a dense `cbind`, whose columns one index that is `wanted` runs over.
    pub(super) fn concatenated(&self, term: &Term, wanted: impl Fn(Index) -> bool) -> Option<Factor> {
        term.factors.iter().copied().find(|&Factor { node: id, at: [row, col] }| {
            let node = &self.graph[id];
            let spans = col.index.is_some_and(|index| index.count == node.shape.cols && wanted(index));
            let opens = node.op == Op::Cbind && !self.is_operand(id) && node.args.len() <= MAX_TERMS;
            opens && spans && row.index != col.index
        })
    }

    /// The terms for the columns of each part of a `cbind`, with the index that runs over those.
    pub(super) fn split(&mut self, terms: &[Term], cbind: Factor) -> Vec<(Vec<Term>, Option<Index>)> {
        let (whole, mut offset, mut pieces) = (cbind.at[1].index.expect("an index spans it"), 0, Vec::new());
        for part in self.graph[cbind.node].args.clone() {
            let shape = self.graph[part].shape;
            if shape.is_empty() {
                continue;
            }
            let (index, mut terms) = (self.index(shape.cols), terms.to_vec());
            for term in &mut terms {
                for factor in &mut term.factors {
                    if (factor.node, factor.at[1]) == (cbind.node, cbind.at[1]) {
                        let row = if shape.rows == Dim::ONE { Subscript::default() } else { factor.at[0] };
                        *factor = match &self.graph[part] {
                            fill if fill.op == Op::Fill => Factor::new(fill.args[0], [None; 2]),
                            _ => Factor { node: part, at: [row, index.into()] },
                        };
                    }
                }
                term.factors.retain(|factor| self.graph[factor.node].op != Op::Literal(1.0));
                term.substitute(whole, Subscript { index, offset });
            }
            offset += shape.cols.fixed().unwrap_or_default();
            pieces.push((terms, index));
        }
        pieces
    }
}

fn single(node: NodeId, at: [Subscript; 2]) -> Vec<Term> {
    vec![Term { factors: vec![Factor { node, at }], ..Term::default() }]
}
