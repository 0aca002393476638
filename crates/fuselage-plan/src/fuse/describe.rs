//! Writes an operator in the script's notation, for `explain` and for the head of its kernel.

use std::collections::HashMap;

use fuselage_ir::{Agg, Axis, Dim, Func, Notation, Quantity, Shape, TypedGraph, columns_text, number_text};

use crate::buffers::BufferAssignment;
use crate::fuse::cut::{Cut, Cuts};
use crate::fuse::group::{Destination, Group};
use crate::fuse::limits::Outcome;
use crate::plan::memory::{Orientation, Subview};
use crate::select::expr::{ExprId, Exprs, Kind};
use crate::select::index::PositionId;
use crate::select::sparse::Probe;
use crate::{FormulaId, Given, Ingredient, Listing, Origin, Start, SumsForm, Taking};

const MAX_EXPRESSION_CHARS: usize = 160;
const MAX_LINES: usize = 12;

/// An expression's text, and whether it needs brackets as an operand.
#[derive(Clone)]
struct Text {
    text: String,
    compound: bool,
}

impl Text {
    fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), compound: false }
    }

    fn operand(&self) -> String {
        if self.compound { format!("({})", self.text) } else { self.text.clone() }
    }
}

struct Writer<'a> {
    exprs: &'a Exprs<'a>,
    graph: &'a TypedGraph,
    places: &'a BufferAssignment<'a>,
    computed: HashMap<ExprId, Text>,
}

/// The operator's assignments, and why each of its results is stored.
pub(crate) fn describe(
    group: &Group,
    exprs: &Exprs,
    graph: &TypedGraph,
    cuts: &Cuts,
    places: &BufferAssignment,
) -> (String, Vec<String>) {
    let mut writer = Writer { exprs, graph, places, computed: HashMap::new() };
    let mut lines = Vec::new();
    for &id in &group.body.computed {
        let mut text = writer.write(id);
        let stored = group.targets.contains(&Destination::Value(id));
        let name = if stored { Some(writer.stored_name(id)) } else { exprs.name(id).map(str::to_owned) };
        if let Some(name) = name.filter(|_| stored || !exprs[id].args.is_empty()) {
            lines.push(format!("{name} = {}", text.text));
            text = Text::plain(name);
        }
        writer.computed.insert(id, text);
    }

    let mut reasons = Vec::new();
    for (&outcome, &target) in group.body.outcomes.iter().zip(&group.targets) {
        let view = places.target(target);
        let (name, why) = match target {
            Destination::Value(id) | Destination::Part(id, ..) => {
                (writer.stored_name(id), cuts.stored[id.index()])
            }
            Destination::Copy(_) => (places.buffers[view.buffer.0].name.clone(), Some(Cut::Output)),
        };
        reasons.extend(why.map(|why| format!("{name} is stored because {}", why.reason())));
        match (outcome, target) {
            (Outcome::Reduction(id), _) => lines.push(format!("{name} = {}", writer.write(id).text)),
            (Outcome::Store(id), Destination::Part(whole, place, shape)) => {
                let part = writer.block(name, exprs[whole].shape, (place.start, place.origin), shape);
                lines.push(format!("{part} = {}", writer.operand(id).text));
            }
            (Outcome::Store(id), Destination::Copy(_)) => {
                lines.push(format!("{name} = {}", writer.operand(id).text))
            }
            (Outcome::Store(_), Destination::Value(_)) => {}
        }
    }
    if lines.len() > MAX_LINES {
        lines.splice(MAX_LINES / 2..lines.len() - MAX_LINES / 2, ["...".to_owned()]);
    }
    reasons.dedup();
    (lines.join("\n"), reasons)
}

impl Writer<'_> {
    fn stored_name(&self, id: ExprId) -> String {
        let view = self.places.view(id);
        let name = &self.places.buffers[view.buffer.0].name;
        let transposed =
            (view.orientation == Orientation::Transposed) != self.places.column_major.contains(&view.buffer);
        if transposed { format!("t({name})") } else { name.clone() }
    }

    fn operand(&self, id: ExprId) -> Text {
        if let Some(text) = self.computed.get(&id) {
            return text.clone();
        }
        let (base, Subview { start, origin, orientation }) = self.exprs.base(id);
        let (name, whole, shape) = (self.stored_name(base), self.exprs[base].shape, self.exprs[id].shape);
        Text::plain(match orientation {
            Orientation::Plain => self.block(name, whole, (start, origin), shape),
            Orientation::Transposed if shape.cols == whole.rows => {
                transpose(&self.block(name, whole, (start, origin), shape.transposed()))
            }
            Orientation::Transposed => self.block(
                transpose(&name),
                whole.transposed(),
                ((start.1, start.0), (origin.1, origin.0)),
                shape,
            ),
            Orientation::Diagonal => {
                let side = if shape.cols == Dim::ONE { shape.rows } else { shape.cols };
                let column = format!(
                    "diag({})",
                    self.block(name, whole, (start, origin), Shape { rows: side, cols: side })
                );
                if shape.cols == Dim::ONE { column } else { transpose(&column) }
            }
        })
    }

    fn formula(&self, id: FormulaId) -> String {
        self.exprs.formulas[id.0].text(|quantity| match quantity {
            Quantity::Number(input) => self.graph.inputs[input.0].name.clone(),
            Quantity::Count(dim) => self.graph.size_text(dim),
        })
    }

    /// The block of a matrix that has this place and shape.
    fn block(
        &self,
        text: String,
        whole: Shape,
        (start, origin): (Start, (u64, u64)),
        shape: Shape,
    ) -> String {
        let range = |start: Option<FormulaId>, skipped: u64, count: Dim, all: Dim| {
            let position = |steps: u64| match start {
                None => (1 + steps).to_string(),
                Some(start) if steps == 0 => self.formula(start),
                Some(start) => format!("({} + {steps})", self.formula(start)),
            };
            match count {
                _ if count == all => String::new(),
                Dim::ONE => position(skipped),
                Dim::Fixed(count) => format!("{}:{}", position(skipped), position(skipped + count - 1)),
                Dim::Rows(_) => format!("{}:{}", position(skipped), self.graph.size_text(count)),
            }
        };
        let rows = range(start.0, origin.0, shape.rows, whole.rows);
        let cols = range(start.1, origin.1, shape.cols, whole.cols);
        if shape == whole { text } else { format!("{text}[{rows}, {cols}]") }
    }

    /// The `count` positions of a gather whose operands have these texts.
    fn positions(&self, position: PositionId, count: Dim, args: &[Text]) -> String {
        self.exprs.positions[position.0].formula.text(|ingredient| match ingredient {
            Ingredient::Place => format!("seq(0, {} - 1)", self.graph.size_text(count)),
            Ingredient::Cell(column) => args[1 + column].operand(),
            Ingredient::Number(number) => self.formula(number),
        })
    }

    /// The entries `id`, which have moved to another pattern from an operand with this text.
    fn moved(&self, id: ExprId, from: &Text) -> String {
        let (shape, whole) = (self.exprs[id].shape, self.exprs[self.exprs[id].args[0]].shape);
        let given = |listing: &Listing| match listing.cells {
            Given::Matrix(input) => self.graph.inputs[input.0].name.clone(),
            Given::Number(number) => self.formula(number),
        };
        let size = || format!("{}, {}", self.graph.size_text(shape.rows), self.graph.size_text(shape.cols));
        match self.exprs.origin_of(id) {
            &Origin::Block(_, row, col) => {
                self.block(from.operand(), whole, ((Some(row), col), (0, 0)), shape)
            }
            Origin::Gathered(_, listing) => format!("{}[{}, ]", from.operand(), given(listing)),
            Origin::Reversed(_) => format!("rev({})", from.text),
            Origin::Band(_, i64::MIN, _) => format!("lower.tri({}, ...)", from.text),
            Origin::Band(..) => format!("upper.tri({}, ...)", from.text),
            Origin::Reshaped(_) => format!("matrix({}, {})", from.text, size()),
            Origin::Table([i, j]) => format!("table({}, {}, ..., {})", given(i), given(j), size()),
            Origin::Placed(..) => format!("cbind(..., rbind(..., {}, ...), ...)", from.text),
            _ => transpose(&from.text),
        }
    }

    /// The part of the sparse `values` that a lookup of this shape shows.
    fn lookup(&self, probe: Probe, values: ExprId, text: &Text, shape: Shape) -> Text {
        let (whole, stored) =
            (self.exprs[values].shape, if probe.transposed { shape.transposed() } else { shape });
        let fits = |first: i64, count: Dim, all: Dim| {
            first >= 0
                && (count == all && first == 0
                    || count.fixed().zip(all.fixed()).is_some_and(|(count, all)| first as u64 + count <= all))
        };
        let (row, col) = probe.origin;
        let part = if whole == stored && (row, col) == (0, 0) {
            text.clone()
        } else if fits(row, stored.rows, whole.rows) && fits(col, stored.cols, whole.cols) {
            Text::plain(self.block(text.operand(), whole, ((None, None), (row as u64, col as u64)), stored))
        } else {
            // A part of a bind, with zeros in the place of the others.
            let bind = if whole.cols == stored.cols && col == 0 { "rbind" } else { "cbind" };
            Text::plain(format!("{bind}(..., {}, ...)", text.text))
        };
        if probe.transposed { Text::plain(transpose(&part.text)) } else { part }
    }

    /// Whether `id` is work on a sparse value whose operand `zero` is the literal 0. The rules for sparse zeros
    /// add such work, which the script does not have.
    fn is_sparse_rule(&self, id: ExprId, zero: ExprId) -> bool {
        self.exprs[zero].kind == Kind::Literal(0)
            && (self.exprs[id].entries.is_some() || self.exprs.has_support_within(id))
    }

    /// Whether an `ifelse` tests an operand of the product or quotient that it gives.
    fn guards_product(&self, id: ExprId) -> bool {
        let (test, mut result) = (self.exprs[id].args[0], &self.exprs[self.exprs[id].args[1]]);
        if result.kind == Kind::Map(Func::IfElse) {
            result = &self.exprs[result.args[1]];
        }
        matches!(result.kind, Kind::Map(Func::Mul | Func::Div)) && result.args.contains(&test)
    }

    fn write(&self, id: ExprId) -> Text {
        let expr = &self.exprs[id];
        let args: Vec<Text> = expr.args.iter().map(|&arg| self.operand(arg)).collect();
        let call = |name: &str| {
            Text::plain(format!(
                "{name}({})",
                args.iter().map(|arg| arg.text.as_str()).collect::<Vec<_>>().join(", ")
            ))
        };
        let aggregate = |agg: Agg, axis: Axis| call(agg.spelling(axis).unwrap_or("aggregate"));
        let compound = |text: String| Text { text, compound: true };
        let text = match expr.kind {
            Kind::Literal(bits) => Text::plain(number_text(f64::from_bits(bits))),
            Kind::ScalarArg(input) => Text::plain(&self.graph.inputs[input.0].name),
            Kind::DimSize(dim) => Text::plain(self.graph.size_text(dim)),
            Kind::RowIndex => Text::plain(format!("seq(0, {} - 1)", self.graph.size_text(expr.shape.rows))),
            Kind::ColumnIndex => {
                Text::plain(format!("t(seq(0, {} - 1))", self.graph.size_text(expr.shape.cols)))
            }
            Kind::Map(Func::Add) if self.is_sparse_rule(id, expr.args[1]) => args[0].clone(),
            Kind::Map(Func::IfElse) if self.is_sparse_rule(id, expr.args[2]) && self.guards_product(id) => {
                args[1].clone()
            }
            Kind::Map(Func::Pow) if args[0].text.starts_with('-') => {
                compound(format!("({}) ^ {}", args[0].text, args[1].operand()))
            }
            Kind::Map(Func::Mul) if expr.args[0] == expr.args[1] && !args[0].text.starts_with('-') => {
                compound(format!("{} ^ 2", args[0].operand()))
            }
            Kind::Map(func) => match (func.info().notation, func.info().spelling) {
                (Notation::Call, name) => call(name),
                (Notation::Infix, sign) => {
                    compound(format!("{} {sign} {}", args[0].operand(), args[1].operand()))
                }
                (Notation::Prefix, sign) => compound(format!("{sign}{}", args[0].operand())),
            },
            Kind::Broadcast if self.exprs[expr.args[0]].shape == expr.shape => args[0].clone(),
            Kind::Broadcast | Kind::Take(Taking::Reshaped) => {
                let (rows, cols) =
                    (self.graph.size_text(expr.shape.rows), self.graph.size_text(expr.shape.cols));
                Text::plain(format!("matrix({}, {rows}, {cols})", args[0].text))
            }
            Kind::Reduce(agg) | Kind::Rows(agg) | Kind::TileReduce(agg) => aggregate(agg, Axis::Rows),
            Kind::EntryReduce { agg, .. } => aggregate(agg, Axis::Rows),
            Kind::Lookup(probe) => self.lookup(probe, expr.args[0], &args[0], expr.shape),
            Kind::Gather => args[0].clone(),
            Kind::TileMatMul { centred, .. } => {
                let mut centres = args[2..].iter();
                let [left, right] =
                    [0, 1].map(|side| match centred[side].then(|| centres.next()).flatten() {
                        Some(centre) => compound(format!("{} - {}", args[side].operand(), centre.operand())),
                        None => args[side].clone(),
                    });
                compound(format!("{} %*% {}", left.operand(), transpose(&right.text)))
            }
            Kind::Moved => Text::plain(self.moved(id, &args[0])),
            Kind::Sddmm | Kind::SparseDot => {
                compound(format!("{} %*% {}", args[0].operand(), transpose(&args[1].text)))
            }
            Kind::Position => Text::plain("position"),
            Kind::Columns(agg) | Kind::TileColumns(agg) => aggregate(agg, Axis::Columns),
            Kind::Full(agg) => aggregate(agg, Axis::All),
            Kind::Top(top) | Kind::SortedTop(top) => Text::plain(format!(
                "{}({}, {})",
                top.spelling(),
                args[0].text,
                self.graph.size_text(expr.shape.cols)
            )),
            Kind::ExpSums | Kind::SweptExpSums => Text::plain(format!("rowSums({})", shifted_exp(&args[0]))),
            Kind::TileSums(SumsForm::Cross) => {
                compound(format!("{} %*% {}", transpose(&args[1].text), args[0].operand()))
            }
            Kind::TileSums(SumsForm::Softmax) => {
                compound(format!("{} %*% {}", shifted_exp(&args[0]), args[1].operand()))
            }
            Kind::Spmm(_)
            | Kind::SparseProduct
            | Kind::RowMatMul
            | Kind::Gemm
            | Kind::TileSums(SumsForm::Plain) => {
                compound(format!("{} %*% {}", args[0].operand(), args[1].operand()))
            }
            Kind::OuterAccumulate | Kind::SpmmAtomic => {
                compound(format!("{} %*% {}", transpose(&args[0].text), args[1].operand()))
            }
            Kind::Slice(first) => Text::plain(columns(&args[0].operand(), first, expr.shape.cols)),
            Kind::Routine(routine) => call(routine.spelling()),
            Kind::Concat | Kind::WideConcat => call("cbind"),
            Kind::Stack => call("rbind"),
            Kind::Replace(_) => call("`[<-`"),
            Kind::Take(Taking::Rows(at)) => Text::plain(format!(
                "{}[{}, ]",
                args[0].operand(),
                self.positions(at, expr.shape.rows, &args)
            )),
            Kind::Take(Taking::Columns(at)) => Text::plain(format!(
                "{}[, {}]",
                args[0].operand(),
                self.positions(at, expr.shape.cols, &args)
            )),
            Kind::Random { transposed, .. } => {
                let shape = if transposed { expr.shape.transposed() } else { expr.shape };
                let text = format!(
                    "rand({}, {})",
                    self.graph.size_text(shape.rows),
                    self.graph.size_text(shape.cols)
                );
                Text::plain(if transposed { format!("t({text})") } else { text })
            }
            Kind::Input(_) | Kind::View(_) => self.operand(id),
        };
        match text.text.char_indices().nth(MAX_EXPRESSION_CHARS) {
            Some((end, _)) => Text::plain(format!("{} ...", &text.text[..end])),
            None => text,
        }
    }
}

fn shifted_exp(scores: &Text) -> String {
    format!("exp({} - rowMaxs({}))", scores.operand(), scores.text)
}

fn transpose(text: &str) -> String {
    match text.strip_prefix("t(").and_then(|rest| rest.strip_suffix(')')) {
        Some(inner) if !inner.contains(['(', ')']) => inner.to_owned(),
        _ => format!("t({text})"),
    }
}

fn columns(name: &str, first: u64, width: Dim) -> String {
    format!("{name}{}", columns_text(first, width))
}
