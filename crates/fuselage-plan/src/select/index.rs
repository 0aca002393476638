//! Selects indexing and random draws. A range is a view, a gather is a load, and a replaced block or a stack is
//! written part by part.

use fuselage_ir::{Dim, Formula, Func, NodeId, Op, Routine, Shape, Storage, Term, TypedGraph, TypedNode};

use crate::plan::memory::{Orientation, Subview};
use crate::select::exact::MAX_WHOLE_F32;
use crate::select::expr::{Expr, ExprId, Exprs, Kind};
use crate::{Draw, Fault, FaultId, FormulaId, Ingredient, Position, Taking};

/// A position with more terms, or with more numbers and columns, is computed like any other value.
const MAX_POSITION_TERMS: usize = 32;
const MAX_INGREDIENTS: usize = 6;

/// The position of a [`Position`] among those of a plan's expressions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PositionId(pub usize);

/// The position of `item` in `table`, to which it is added if need be.
fn entry<T: PartialEq>(table: &mut Vec<T>, item: T) -> usize {
    table.iter().rposition(|known| *known == item).unwrap_or_else(|| {
        table.push(item);
        table.len() - 1
    })
}

impl Exprs<'_> {
    /// An indexing operation or a draw whose result is dense and has cells. `lowered` has the expression of each
    /// earlier node, and `args` those of its operands as dense values.
    pub fn indexing(
        &mut self,
        graph: &TypedGraph,
        node: &TypedNode,
        lowered: &[ExprId],
        args: &[ExprId],
    ) -> ExprId {
        let (x, shape) = (args[0], node.shape);
        let number =
            |position: usize| graph.formula(node.args[position]).expect("the host knows this operand");
        match node.op {
            Op::Rows => self.block(x, [Some(number(1)), None], shape),
            Op::Gather => {
                let (mut position, columns) = self.gathered(graph, node.args[1], lowered, args[1]);
                // A sort's own positions cannot be wrong.
                let positions = &graph[node.args[1]];
                let is_sorted =
                    positions.op == Op::Routine(Routine::Order) && shape.rows == self[x].shape.rows;
                if !is_sorted || position.limit < u64::MAX {
                    position.fault = Some(self.bad_position(graph, node, position.limit));
                }
                self.take_rows(x, position, columns, shape)
            }
            Op::Rev if shape.rows == Dim::ONE => x,
            Op::Rev => {
                let (mut rows, mut formula) = (Formula::default(), Formula::default());
                rows.count(shape.rows);
                let ends = [Ingredient::Number(self.formula(rows)), Ingredient::Place]
                    .map(|leaf| formula.leaf(leaf));
                formula.map(Func::Sub, &ends);
                self.take_rows(x, Position { formula, fault: None, limit: u64::MAX }, Vec::new(), shape)
            }
            Op::Reshape if self[x].shape.transposed() == shape && shape.is_vector() => self.transpose(x),
            Op::Reshape => self.intern(Kind::Take(Taking::Reshaped), vec![x], shape),
            Op::Rbind => self.rbind(args, shape),
            Op::Replace => self.replace(x, args[1], [Some(number(2)), Some(number(3))]),
            Op::LowerTri | Op::UpperTri => {
                let zero = self.literal(0.0);
                self.map(Func::IfElse, &[args[1], x, zero])
            }
            Op::Philox => {
                let mut numbers = (0..args.len()).map(|position| self.formula(number(position)));
                let draw =
                    Draw { first_row: numbers.next().expect("it has operands"), key: numbers.collect() };
                let draw = entry(&mut self.draws, draw);
                self.intern(Kind::Random { draw, transposed: false }, Vec::new(), shape)
            }
            op => unreachable!("{op:?} is no indexing"),
        }
    }

    pub fn formula(&mut self, formula: Formula) -> FormulaId {
        FormulaId(entry(&mut self.formulas, formula))
    }

    /// `outer`, moved on so that it starts at this row and column of what it shows. They count from 1.
    fn moved(&mut self, mut outer: Subview, corner: [Option<Formula>; 2]) -> Subview {
        for (first, unit) in corner.iter().zip([(1, 0), (0, 1)]) {
            let Some(first) = first else { continue };
            let (down, across) = Subview { origin: (0, 0), ..outer }.then(Subview::at(unit)).origin;
            if let Some(first) = first.constant() {
                let steps = first as u64 - 1;
                outer.origin = (outer.origin.0 + steps * down, outer.origin.1 + steps * across);
                continue;
            }
            for (start, _) in [(&mut outer.start.0, down), (&mut outer.start.1, across)]
                .into_iter()
                .filter(|way| way.1 == 1)
            {
                let mut sum = first.clone();
                if let Some(earlier) = *start {
                    let ends = [sum.terms().len() - 1, sum.append(&self.formulas[earlier.0])];
                    let terms = [sum.map(Func::Add, &ends), sum.literal(1.0)];
                    sum.map(Func::Sub, &terms);
                }
                *start = Some(self.formula(sum));
            }
        }
        outer
    }

    /// The block of `value` that has this shape, and starts at this row and column.
    pub fn block(&mut self, value: ExprId, corner: [Option<Formula>; 2], shape: Shape) -> ExprId {
        let (base, outer) = self.base(value);
        let subview = self.moved(outer, corner);
        self.subview(base, subview, shape)
    }

    /// `x` with `value` in the place of the block that starts at this row and column.
    fn replace(&mut self, x: ExprId, value: ExprId, corner: [Option<Formula>; 2]) -> ExprId {
        let (shape, block) = (self[x].shape, self[value].shape);
        if block == shape || block.is_empty() {
            return if block == shape { value } else { x };
        }
        let (x, mut value, place) = (self.settle(x), self.settle(value), self.moved(Subview::WHOLE, corner));
        if self[value].kind.is_given() && self.base(value).0 == self.base(x).0 {
            // Only what is computed can be stored, which this must be before the block is overwritten in place.
            value = self.intern(Kind::Broadcast, vec![value], block);
        }
        self.intern(Kind::Replace(place), vec![x, value], shape)
    }

    fn rbind(&mut self, parts: &[ExprId], shape: Shape) -> ExprId {
        let mut args = Vec::new();
        for &part in parts {
            let rows = self[part].shape.rows;
            args.extend((rows != Dim::Fixed(0)).then(|| self.repeat(part, Shape { rows, ..shape })));
        }
        if let [only] = args[..] { only } else { self.intern(Kind::Stack, args, shape) }
    }

    /// The operands of a value that is written part by part, each with its place, in the order of their writing.
    pub fn parts(&self, id: ExprId) -> Vec<(ExprId, Subview)> {
        let (Expr { kind, args, .. }, mut corner) = (&self[id], (0, 0));
        if let Kind::Replace(place) = *kind {
            return vec![(args[0], Subview::WHOLE), (args[1], place)];
        }
        let count = |dim: Dim| dim.fixed().expect("parts have fixed counts");
        let place = |&part: &ExprId| {
            let (place, shape) = (Subview::at(corner), self[part].shape);
            if *kind == Kind::Stack {
                corner.0 += count(shape.rows)
            } else {
                corner.1 += count(shape.cols)
            }
            (part, place)
        };
        args.iter().map(place).collect()
    }

    /// Whether `id`, which is read from memory, shows the very cells that the replacement `whole` overwrites.
    pub fn is_replaced_block(&self, id: ExprId, whole: ExprId) -> bool {
        let [(old, _), (value, place)] = self.parts(whole)[..] else { return false };
        let (base, outer) = self.base(old);
        let is_whole = outer == Subview::WHOLE || outer == Subview::TRANSPOSED;
        is_whole && self.base(id) == (base, outer.then(place)) && self[id].shape == self[value].shape
    }

    fn take_rows(&mut self, x: ExprId, position: Position, columns: Vec<ExprId>, shape: Shape) -> ExprId {
        let position = PositionId(entry(&mut self.positions, position));
        let take = self.intern(Kind::Take(Taking::Rows(position)), [vec![x], columns].concat(), shape);
        // The work on it should run along the source's memory.
        if self.base(x).1.orientation == Orientation::Transposed && !self[x].shape.is_vector() {
            let turned = self.take_through(take, Subview::TRANSPOSED, shape.transposed());
            return self.transpose(turned.expect("a gather has a transpose"));
        }
        take
    }

    /// The gather that gives the transpose of another, or some of its columns, if there is one.
    pub(super) fn take_through(&mut self, id: ExprId, subview: Subview, shape: Shape) -> Option<ExprId> {
        let Expr { kind, mut args, .. } = self[id].clone();
        let (source, transposing) = (self[args[0]].shape, subview == Subview::TRANSPOSED);
        let (how, source) = match kind {
            Kind::Take(Taking::Rows(position)) if transposing => {
                (Taking::Columns(position), source.transposed())
            }
            Kind::Take(Taking::Columns(position)) if transposing => {
                (Taking::Rows(position), source.transposed())
            }
            Kind::Take(how @ Taking::Rows(_)) => (how, Shape { cols: shape.cols, ..source }),
            _ => return None,
        };
        args[0] = self.subview(args[0], subview, source);
        Some(self.intern(Kind::Take(how), args, shape))
    }

    /// The positions that a node gives, and the columns that they read. `cells` are the same as an ordinary value.
    fn gathered(
        &mut self,
        graph: &TypedGraph,
        id: NodeId,
        lowered: &[ExprId],
        cells: ExprId,
    ) -> (Position, Vec<ExprId>) {
        if let Some((formula, columns)) = self.exact_position(graph, id, lowered) {
            return (Position { formula, fault: None, limit: u64::MAX }, columns);
        }
        let (column, mut formula) = (self.settle(cells), Formula::default());
        formula.leaf(Ingredient::Cell(0));
        let limit = if self.storage(column) == Storage::F64 { u64::MAX } else { MAX_WHOLE_F32 };
        (Position { formula, fault: None, limit }, vec![column])
    }

    /// The formula of positions that come from numbers, sequences and index results alone.
    fn exact_position(
        &mut self,
        graph: &TypedGraph,
        root: NodeId,
        lowered: &[ExprId],
    ) -> Option<(Formula<Ingredient>, Vec<ExprId>)> {
        let is_opened = |id: NodeId| match graph[id].op {
            Op::Map(_) => !graph[id].sparse && graph.formula(id).is_none(),
            op => op == Op::Seq,
        };
        let mut columns = Vec::new();
        let operands = |id: NodeId| if is_opened(id) { &graph[id].args[..] } else { &[] };
        let formula = Formula::of(root, operands, |formula, id, args| match (graph[id].op, args) {
            _ if formula.terms().len() > MAX_POSITION_TERMS => None,
            (Op::Map(func), [_, ..]) => Some(formula.map(func, args)),
            (Op::Seq, &[from, by]) => {
                let place = formula.leaf(Ingredient::Place);
                let steps = if graph[id].shape.rows == Dim::ONE { formula.literal(0.0) } else { place };
                let distance = formula.map(Func::Mul, &[steps, by]);
                Some(formula.map(Func::Add, &[from, distance]))
            }
            _ => Some(match graph.formula(id) {
                Some(number) if let Some(value) = number.constant() => formula.literal(value),
                Some(number) => formula.leaf(Ingredient::Number(self.formula(number))),
                None => {
                    let column = self.exact_indices(graph, id, lowered)?;
                    formula.leaf(Ingredient::Cell(entry(&mut columns, column)))
                }
            }),
        })?;
        let leaves = formula.terms().iter().filter(|term| matches!(term, Term::Leaf(_)));
        (leaves.count() <= MAX_INGREDIENTS).then_some((formula, columns))
    }

    pub fn bad_position(&mut self, graph: &TypedGraph, node: &TypedNode, limit: u64) -> FaultId {
        let source = &graph[node.args[0]];
        let (noun, matrix) = match source.op {
            Op::Transpose if source.name.is_none() => ("column", source.args[0]),
            _ => ("row", node.args[0]),
        };
        let mut message =
            format!("`{}` has no {noun} {{}}; positions are whole numbers from 1", graph.label(matrix));
        if limit < u64::MAX && self.may_round(source.shape.rows) {
            message += ", and in f32 those that come from cells end at 2^24";
        }
        self.fault(Fault::new(&message, node.span))
    }
}
