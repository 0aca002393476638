//! Decides whether each node's value is held whole or in blocks. A *need* is a node in one such form, and its
//! *recipe* says how it is computed from other needs.

use std::collections::HashSet;

use fuselage_ir::{Agg, Argument, Axis, Error, Graph, Node, NodeId, Op, Routine, TypedGraph, TypedNode};

use super::Request;
use super::states::MAX_STATE_CELLS;

/// The part of a value that a graph holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    Whole,
    /// The current block of its rows.
    Rows,
    /// The same positions of its columns, as in the transpose of a block.
    Columns,
    /// Those rows and columns of a diagonal matrix.
    Diagonal,
}

impl Form {
    pub fn transposed(self) -> Self {
        match self {
            Self::Rows => Self::Columns,
            Self::Columns => Self::Rows,
            other => other,
        }
    }
}

/// The aggregate that a running total carries from block to block, if the operation is one that can. A product could
/// overflow within a block although the running product does not.
pub(super) fn carried(op: Op) -> Option<Agg> {
    match op {
        Op::Routine(Routine::Cumsum) => Some(Agg::Sum),
        Op::Routine(Routine::Cummin) => Some(Agg::Min),
        Op::Routine(Routine::Cummax) => Some(Agg::Max),
        _ => None,
    }
}

/// Whether it is a routine that works on each column apart.
fn is_by_columns(op: Op) -> bool {
    use Routine::*;
    matches!(op, Op::Routine(Cumsum | Cumprod | Cummin | Cummax | ColMedians | ColMediansOfNumbers))
}

pub(super) type Need = (NodeId, Form);

/// A need, and the rows by which its block lies beyond that of the pass.
pub(super) type Placed = (Need, u64);

/// How a need is met.
#[derive(Clone, Debug)]
pub(super) enum Recipe {
    /// A row or column count of the unsplit program.
    Count(u64),
    /// The node's own operation, on these forms of its operands.
    Apply(Vec<Need>),
    /// A block of a `matrix`, a `seq`, a draw or a replacement, which is made from its place and these operands.
    Generate(Vec<Need>),
    /// A block that is cut from the whole value.
    Cut(Need),
    /// The block of the operand that lies so many rows further on.
    Window(Need, u64),
    /// An aggregate or a product that runs across the blocks, by way of a state.
    Reduce(Vec<Need>),
    /// A whole value that is put together from its blocks.
    Collect(Need),
}

impl Recipe {
    /// The operands of a block that lies `skipped` rows beyond that of the pass.
    pub fn placed_operands(&self, skipped: u64) -> impl DoubleEndedIterator<Item = Placed> {
        let skipped = skipped + if let Self::Window(_, more) = *self { more } else { 0 };
        self.operands().iter().map(move |&need| (need, if need.1 == Form::Whole { 0 } else { skipped }))
    }

    pub fn operands(&self) -> &[Need] {
        match self {
            Self::Count(_) => &[],
            Self::Apply(operands) | Self::Generate(operands) | Self::Reduce(operands) => operands,
            Self::Cut(operand) | Self::Window(operand, _) | Self::Collect(operand) => {
                std::slice::from_ref(operand)
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub rows: u64,
    pub cols: u64,
    pub sparse: bool,
    /// The step of a `seq` that states none.
    pub step: f64,
    /// The form that it has without cutting or gathering.
    pub natural: Form,
    /// Whether it depends on no matrix's cells.
    pub is_number: bool,
    /// For a number, the count of split rows that it is made from.
    pub follows: Option<u64>,
    /// For the end of a range, its value.
    pub value: f64,
    /// Whether its blocks depend on the rows before them, by a running total.
    pub carries: bool,
    /// Whether its blocks are made from those of an input.
    pub is_read: bool,
}

pub(super) struct Forms<'a> {
    pub graph: &'a Graph,
    facts: Vec<Facts>,
    /// Whether a pass may start at any row of an input.
    pub can_skip: bool,
}

impl std::ops::Index<NodeId> for Forms<'_> {
    type Output = Facts;

    fn index(&self, id: NodeId) -> &Facts {
        &self.facts[id.0]
    }
}

impl<'a> Forms<'a> {
    pub fn new(graph: &'a Graph, request: &Request) -> Result<Self, Error> {
        let arguments = request.signature.arguments;
        let (typed, ids) =
            TypedGraph::as_written(graph, arguments, &|input| request.signature.is_sparse(input))?;
        let mut forms = Self { graph, facts: Vec::new(), can_skip: !request.results_last };
        for (node, &id) in graph.nodes().iter().zip(&ids) {
            let TypedNode { shape, sparse, args: ref operands, .. } = typed[id];
            let (rows, cols) = (shape.rows.of(arguments), shape.cols.of(arguments));
            let mut args = node.args.iter().map(|&arg| forms[arg]);
            let (is_number, follows) = match (node.op, args.clone().next()) {
                (Op::Literal(_), _) => (true, None),
                (Op::Input(input), _) => (matches!(arguments[input.0], Argument::Number(_)), None),
                (Op::Nrow, Some(of)) => (true, (of.natural == Form::Rows).then_some(of.rows)),
                (Op::Ncol, Some(of)) => (true, (of.natural == Form::Columns).then_some(of.cols)),
                (Op::Map(_), _) if args.clone().all(|arg| arg.is_number) => {
                    (true, args.clone().find_map(|arg| arg.follows))
                }
                _ => (false, None),
            };
            let natural = match node.op {
                Op::Input(input) if request.split[input.0] && !is_number => Form::Rows,
                _ => forms.natural(node, rows, cols),
            };
            let carries =
                natural != Form::Whole && (carried(node.op).is_some() || args.clone().any(|arg| arg.carries));
            let is_read = natural != Form::Whole && (node.args.is_empty() || args.any(|arg| arg.is_read));
            let step = if node.op == Op::Seq
                && let Op::Literal(step) = typed[operands[1]].op
            {
                step
            } else {
                0.0
            };
            let value = match node.op {
                Op::Map(func) if is_number => {
                    (func.info().eval)(&Vec::from_iter(node.args.iter().map(|&arg| forms[arg].value)))
                }
                _ if is_number => typed.formula(id).map_or(f64::NAN, |number| number.value(arguments)),
                _ => f64::NAN,
            };
            forms.facts.push(Facts {
                rows,
                cols,
                sparse,
                step,
                natural,
                is_number,
                follows,
                value,
                carries,
                is_read,
            });
        }
        Ok(forms)
    }

    pub fn node(&self, id: NodeId) -> &'a Node {
        &self.graph.nodes()[id.0]
    }

    fn natural(&self, node: &Node, rows: u64, cols: u64) -> Form {
        let arg = |position: usize| self[node.args[position]];
        let args = || node.args.iter().map(|&arg| self[arg]);
        let diagonal = |position: usize| self.diagonal_of(node.args[position]).map(|column| self[column]);
        let by_rows = |of: Facts| of.natural == Form::Rows && of.rows == rows;
        let by_columns = |of: Facts| of.natural == Form::Columns && of.cols == cols;
        match node.op {
            Op::Grad | Op::Detach | Op::Variable | Op::AsScalar | Op::Trace => {
                unreachable!("these are written out first")
            }
            _ if self.is_indexing(node) => self.natural_index(node, rows, cols),
            Op::Transpose => arg(0).natural.transposed(),
            Op::Map(_) | Op::Dense | Op::Sparse | Op::Cbind | Op::Aggregate(_, Axis::Rows)
                if args().any(by_rows) =>
            {
                Form::Rows
            }
            Op::Map(_) | Op::Dense | Op::Aggregate(_, Axis::Columns) if args().any(by_columns) => {
                Form::Columns
            }
            Op::Top(_) if by_rows(arg(0)) => Form::Rows,
            Op::Top(_) => Form::Whole,
            Op::MatMul | Op::SqDist if by_rows(arg(0)) => Form::Rows,
            Op::SqDist if arg(1).natural == Form::Rows => Form::Columns,
            Op::MatMul if by_columns(arg(1)) => Form::Columns,
            Op::MatMul if diagonal(0).is_some_and(|column| by_rows(column) || by_rows(arg(1))) => Form::Rows,
            Op::MatMul
                if diagonal(1).is_some_and(|column| column.natural == Form::Rows || by_columns(arg(0))) =>
            {
                Form::Columns
            }
            op if carried(op).is_some() && by_rows(arg(0)) => Form::Rows,
            op if is_by_columns(op) && by_columns(arg(0)) => Form::Columns,
            Op::Routine(Routine::Solve) if by_columns(arg(1)) => Form::Columns,
            Op::Routine(_) => Form::Whole,
            Op::Rows
            | Op::Gather
            | Op::Replace
            | Op::Rbind
            | Op::Rev
            | Op::Reshape
            | Op::LowerTri
            | Op::UpperTri
            | Op::Philox => unreachable!("these are indexing"),
            Op::Sparse | Op::Table => Form::Whole,
            Op::Fill if self.is_reshape(node) => Form::Whole,
            Op::Fill if arg(1).follows == Some(rows) => Form::Rows,
            Op::Fill if arg(2).follows == Some(cols) => Form::Columns,
            Op::Seq if args().any(|arg| arg.follows == Some(rows)) => Form::Rows,
            Op::Input(_) | Op::Literal(_) | Op::Nrow | Op::Ncol | Op::Fill | Op::Seq | Op::Diag => {
                Form::Whole
            }
            Op::Map(_)
            | Op::Dense
            | Op::Cbind
            | Op::Columns
            | Op::Aggregate(..)
            | Op::MatMul
            | Op::SqDist => Form::Whole,
        }
    }

    /// Whether a call of `matrix` is given more than a number to repeat.
    fn is_reshape(&self, node: &Node) -> bool {
        (self[node.args[0]].rows, self[node.args[0]].cols) != (1, 1)
    }

    /// The column `v`, if the node is `diag(v)`.
    fn diagonal_of(&self, id: NodeId) -> Option<NodeId> {
        let node = self.node(id);
        node.args.first().copied().filter(|&column| node.op == Op::Diag && self[column].cols == 1)
    }

    /// The count that the blocks of a need divide.
    pub fn length(&self, (id, form): Need) -> u64 {
        if form == Form::Columns { self[id].cols } else { self[id].rows }
    }

    /// An operand in the form that goes with blocks of `length` positions in all, unless it broadcasts.
    pub fn along(&self, id: NodeId, form: Form, length: u64) -> Need {
        let is_cut = self.length((id, form)) == length && (length != 1 || self[id].natural == form);
        (id, if is_cut { form } else { Form::Whole })
    }

    /// The operands of a node that joins cells across the blocks.
    fn reduced(&self, id: NodeId) -> Option<Vec<Need>> {
        let node = self.node(id);
        let natural = |position: usize| self[node.args[position]].natural;
        let cells = self[id].rows * self[id].cols;
        match node.op {
            _ if self[id].natural != Form::Whole => None,
            Op::Aggregate(..) if natural(0) != Form::Whole => Some(vec![(node.args[0], natural(0))]),
            Op::MatMul if natural(0) == Form::Columns || natural(1) == Form::Rows => {
                Some(vec![(node.args[0], Form::Columns), (node.args[1], Form::Rows)])
            }
            Op::Routine(Routine::GroupSums) if natural(0) == Form::Rows || natural(1) == Form::Rows => {
                Some(vec![
                    (node.args[0], Form::Rows),
                    (node.args[1], Form::Rows),
                    (node.args[2], Form::Whole),
                ])
            }
            Op::Top(_) if natural(0) == Form::Columns && cells > 0 => {
                Some(vec![(node.args[0], Form::Columns)])
            }
            // A table with more cells than positions takes less memory if those are gathered.
            Op::Table
                if (0..3).any(|position| natural(position) == Form::Rows)
                    && (1..=self[node.args[0]].rows.min(MAX_STATE_CELLS)).contains(&cells) =>
            {
                let (columns, size) = node.args.split_at(3);
                let blocks =
                    columns.iter().map(|&column| self.along(column, Form::Rows, self[columns[0]].rows));
                Some(blocks.chain(size.iter().map(|&count| (count, Form::Whole))).collect())
            }
            _ => self.picked(id),
        }
    }

    pub fn recipe(&self, (id, form): Need) -> Recipe {
        let (node, facts) = (self.node(id), self[id]);
        let (args, length) = (node.args.as_slice(), self.length((id, form)));
        let whole = |ids: &[NodeId]| ids.iter().map(|&id| (id, Form::Whole)).collect();
        let along = |id: NodeId| self.along(id, form, length);
        match (node.op, form, self.reduced(id)) {
            (Op::Nrow, Form::Whole, _) => Recipe::Count(self[args[0]].rows),
            (Op::Ncol, Form::Whole, _) => Recipe::Count(self[args[0]].cols),
            (_, Form::Whole, Some(operands)) => Recipe::Reduce(operands),
            (_, _, Some(_)) => Recipe::Cut((id, Form::Whole)),
            (Op::Transpose, ..) => Recipe::Apply(vec![(args[0], form.transposed())]),
            (_, Form::Whole, _) if facts.is_read && !args.is_empty() => Recipe::Collect((id, facts.natural)),
            (_, Form::Whole, _) => Recipe::Apply(whole(args)),
            (_, Form::Diagonal, _) => Recipe::Apply(vec![(args[0], Form::Rows)]),
            (Op::Map(_) | Op::Dense | Op::Sparse, ..)
            | (Op::Cbind | Op::Aggregate(_, Axis::Rows), Form::Rows, _)
            | (Op::Aggregate(_, Axis::Columns), Form::Columns, _) => {
                Recipe::Apply(args.iter().copied().map(along).collect())
            }
            (Op::Routine(Routine::Solve), Form::Columns, _) => {
                Recipe::Apply(vec![(args[0], Form::Whole), (args[1], form)])
            }
            (Op::Routine(_), ..) if form == facts.natural => Recipe::Apply(vec![(args[0], form)]),
            _ if self.is_indexing(node) => {
                self.index_recipe((id, form)).unwrap_or(Recipe::Cut((id, Form::Whole)))
            }
            (Op::SqDist | Op::Top(_), Form::Rows, _) => {
                Recipe::Apply(vec![(args[0], Form::Rows), (args[1], Form::Whole)])
            }
            (Op::SqDist, Form::Columns, _) => {
                Recipe::Apply(vec![(args[0], Form::Whole), (args[1], Form::Rows)])
            }
            (Op::MatMul, ..) => {
                let (near, far) = if form == Form::Rows { (0, 1) } else { (1, 0) };
                let mut operands: Vec<Need> = whole(args);
                match self.diagonal_of(args[near]) {
                    Some(_) => (operands[near].1, operands[far].1) = (Form::Diagonal, form),
                    None => operands[near].1 = form,
                }
                Recipe::Apply(operands)
            }
            (Op::Fill, ..) if self.is_reshape(node) => Recipe::Cut((id, Form::Whole)),
            (Op::Fill, Form::Rows, _) => Recipe::Generate(whole(&[args[0], args[2]])),
            (Op::Fill, Form::Columns, _) => Recipe::Generate(whole(&args[..2])),
            (Op::Seq, Form::Rows, _) => Recipe::Generate(whole(&[&args[..1], &args[2..]].concat())),
            _ => Recipe::Cut((id, Form::Whole)),
        }
    }

    /// What `roots` need, operands first. The operands of a need are left out unless `enters` holds for it.
    pub fn walk(&self, roots: &[Need], enters: impl Fn(Need, &Recipe) -> bool) -> Vec<(Need, Recipe)> {
        let needs = self.walk_placed(roots, enters, false);
        needs.into_iter().map(|((need, _), recipe)| (need, recipe)).collect()
    }

    /// The same. If it `tells_places`, a block that windows need at several distances is a need at each.
    pub fn walk_placed(
        &self,
        roots: &[Need],
        enters: impl Fn(Need, &Recipe) -> bool,
        tells_places: bool,
    ) -> Vec<(Placed, Recipe)> {
        let (mut order, mut seen) = (Vec::new(), HashSet::new());
        let mut stack: Vec<(Placed, Option<Recipe>)> =
            roots.iter().rev().map(|&need| ((need, 0), None)).collect();
        while let Some((placed @ (need, skipped), entered)) = stack.pop() {
            if let Some(recipe) = entered {
                order.push((placed, recipe));
            } else if seen.insert(placed) {
                let recipe = self.recipe(need);
                stack.push((placed, Some(recipe.clone())));
                if enters(need, &recipe) {
                    let operands = recipe.placed_operands(skipped).rev();
                    stack.extend(
                        operands
                            .map(|(need, skipped)| ((need, if tells_places { skipped } else { 0 }), None)),
                    );
                }
            }
        }
        order
    }
}
