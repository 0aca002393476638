//! Indexing and draws in blocks.
//!
//! | Of a value that comes in blocks | Runs |
//! |---|---|
//! | a range or a gather along its other side; a gather at its positions | block by block |
//! | a range of its rows | as a pass over those rows alone, if the caller can start at any row |
//! | any other few of its rows | as a state, which each block adds its own rows to |

use fuselage_ir::{Builder, Expr, InputId, Node, NodeId, Op, Precision};

use super::forms::{Form, Forms, Need, Recipe};
use super::states::MAX_STATE_CELLS;

/// The form whose blocks an operation chooses among.
fn chosen_side(op: Op) -> Form {
    if op == Op::Columns { Form::Columns } else { Form::Rows }
}

impl Forms<'_> {
    /// Whether a node is handled here.
    pub(super) fn is_indexing(&self, node: &Node) -> bool {
        let reshapes = || (self[node.args[0]].rows, self[node.args[0]].cols) != (1, 1);
        node.op.is_positional() || node.op == Op::Columns || node.op == Op::Fill && reshapes()
    }

    /// The natural form of such a node, which has this shape.
    pub(super) fn natural_index(&self, node: &Node, rows: u64, cols: u64) -> Form {
        let (arg, side) = (|position: usize| self[node.args[position]], chosen_side(node.op));
        let mut args = node.args.iter().map(|&arg| self[arg]);
        match node.op {
            Op::Rows | Op::Gather | Op::Columns if arg(0).natural == side.transposed() => arg(0).natural,
            Op::Rows | Op::Gather | Op::Columns => {
                let is_whole = (rows, cols) == (arg(0).rows, arg(0).cols);
                let is_window = arg(1).is_number
                    && arg(0).natural == side
                    && !arg(0).carries
                    && (self.can_skip || is_whole);
                if is_window || arg(1).natural == Form::Rows { side } else { Form::Whole }
            }
            Op::Replace
                if self.replaces_columns(node)
                    && args.clone().take(2).any(|arg| arg.natural == Form::Rows && arg.rows == rows) =>
            {
                Form::Rows
            }
            Op::Rbind | Op::Rev if args.any(|arg| arg.natural == Form::Columns && arg.cols == cols) => {
                Form::Columns
            }
            Op::Philox if arg(0).follows == Some(rows) => Form::Rows,
            _ => Form::Whole,
        }
    }

    /// Whether a `Replace` has all rows in its block.
    fn replaces_columns(&self, node: &Node) -> bool {
        (self[node.args[2]].value, self[node.args[3]].value) == (1.0, self[node.args[0]].rows as f64)
    }

    /// The recipe for a block of such a node, unless it has to be cut from the whole.
    pub(super) fn index_recipe(&self, need @ (id, form): Need) -> Option<Recipe> {
        let (node, length) = (self.node(id), self.length(need));
        let (args, along) = (node.args.as_slice(), |arg: NodeId| self.along(arg, form, length));
        let with_whole = |first: &[Need], rest: &[NodeId]| {
            first.iter().copied().chain(rest.iter().map(|&arg| (arg, Form::Whole))).collect()
        };
        let chooses = matches!(node.op, Op::Rows | Op::Gather | Op::Columns);
        Some(match (node.op, form) {
            _ if chooses && form != chosen_side(node.op) => {
                Recipe::Apply(with_whole(&[along(args[0])], &args[1..]))
            }
            _ if chooses && !self[args[1]].is_number => {
                let positions = args[1..].iter().map(|&arg| (arg, Form::Rows));
                Recipe::Apply([(args[0], Form::Whole)].into_iter().chain(positions).collect())
            }
            _ if chooses && form == self[id].natural => {
                Recipe::Window((args[0], form), self[args[1]].value as u64 - 1)
            }
            (Op::Replace, Form::Rows) if self.replaces_columns(node) => {
                Recipe::Generate(with_whole(&[(args[0], form), along(args[1])], &args[4..]))
            }
            (Op::Rbind | Op::Rev, Form::Columns) => Recipe::Apply(args.iter().copied().map(along).collect()),
            (Op::Philox, Form::Rows) => Recipe::Generate(with_whole(&[], &args[1..])),
            _ => return None,
        })
    }

    /// The inputs from which the starts of the windows among `needs` are worked out.
    pub(super) fn window_inputs(&self, needs: &[(Need, Recipe)]) -> Vec<InputId> {
        let windows = needs.iter().filter(|(_, recipe)| matches!(recipe, Recipe::Window(..)));
        let starts = Vec::from_iter(windows.map(|&((id, _), _)| (self.node(id).args[1], Form::Whole)));
        let input = |((id, _), _)| if let Op::Input(input) = self.node(id).op { Some(input) } else { None };
        self.walk(&starts, |_, _| true).into_iter().filter_map(input).collect()
    }

    /// The operands of a node that picks a few rows from all blocks: the blocks, and the first or all positions.
    pub(super) fn picked(&self, id: NodeId) -> Option<Vec<Need>> {
        let (node, facts) = (self.node(id), self[id]);
        let table = self[*node.args.first()?];
        let picks = matches!(node.op, Op::Rows | Op::Gather)
            && table.natural == Form::Rows
            && table.is_read
            && (1..=MAX_STATE_CELLS).contains(&(facts.rows * facts.cols));
        picks.then(|| vec![(node.args[0], Form::Rows), (node.args[1], Form::Whole)])
    }

    /// The state of such a node in a block of so many `rows`, after so many `before`: a row for each position, and
    /// whether that lies in the block.
    pub(super) fn pick(
        &self,
        b: &Builder,
        id: NodeId,
        operands: &[Expr],
        [before, rows]: [Expr; 2],
        precision: Precision,
    ) -> Vec<Expr> {
        let (node, &[block, given]) = (self.node(id), operands) else { unreachable!("it has these two") };
        let ([zero, one], is_range) =
            ([0.0, 1.0].map(|value| b.literal(value)), self[node.args[1]].is_number);
        let steps = || b.call("seq", &[zero, b.literal(self[id].rows as f64 - 1.0)]);
        let own = b.sub(if is_range { b.add(given, steps()) } else { given }, before);
        let mut nearest = b.call("min", &[b.call("max", &[own, one]), rows]);
        if !is_range {
            // A bad position stays as it is, so that the gather reports it.
            let exact = if precision == Precision::F32 { 1 << f32::MANTISSA_DIGITS } else { u64::MAX };
            let last = b.literal(self[node.args[0]].rows.min(exact) as f64);
            let valid = b.call("min", &[b.call("max", &[b.call("floor", &[given]), one]), last]);
            nearest = b.call("ifelse", &[b.call("==", &[valid, given]), nearest, given]);
        }
        // Unlike a cell, a position is exact in f32. So the answer is looked up rather than computed.
        let side = b.add(b.add(one, b.call(">=", &[own, one])), b.call(">", &[own, rows]));
        let answers = b.call("rbind", &[zero, one, zero]);
        vec![b.call("dense", &[b.call("[rows]", &[block, nearest])]), b.call("[rows]", &[answers, side])]
    }
}
