//! Kernels for Tile operators. A block keeps a band of rows and walks along it one tile at a time.
//!
//! In a statement, `r` counts a lane's rows of the tile and `i` its cells in each.

mod config;

use std::collections::{BTreeMap, BTreeSet};

use fuselage_ir::{Agg, Dim, Func, Precision};
use fuselage_plan::{Operator, Plan, Sink, SinkKind, StepId, StepOp, SumsForm, Template, View, Work};

use self::config::{Method, Shape, width};
use crate::TILE_HEADER;
use crate::builder::{
    Cells, KernelBuilder, KernelConfig, MAX_ACCESS_BYTES, Operand, Reduction, Section, State, Value, WARP,
};
use crate::launch::{Items, Parameter};

const EACH_ROW: &str = "FL_FOR(r, ROWS)";
const EACH_CELL: &str = "FL_FOR(r, ROWS) FL_FOR(i, COUNT)";

struct Writer<'a, 'b> {
    builder: &'a mut KernelBuilder<'b>,
    shape: Shape,
    /// Each step's value. Its array is that of row `r`.
    values: Vec<Value>,
    /// The names of the running aggregates and tables that are declared so far.
    running: BTreeSet<String>,
    shared_bytes: u64,
}

pub(crate) fn write(builder: &mut KernelBuilder) -> KernelConfig {
    let (fused, shape) = (builder.fused, Shape::choose(builder));
    builder.specialised = true;
    builder.parameter(Parameter::Count(fused.width()), "u64", "cols".to_owned());
    builder.parameter(Parameter::Parts, "u64", "parts".to_owned());

    if shape.whole_rows {
        builder.line(
            Section::Once,
            format!("cols = {}, parts = 1;", fused.width().fixed().expect("whole rows have a fixed width")),
        );
    }
    let mut writer = Writer { builder, shape, values: Vec::new(), running: BTreeSet::new(), shared_bytes: 0 };
    (0..fused.steps.len()).for_each(|index| writer.step(StepId(index)));
    let mut softmaxes: BTreeMap<StepId, Vec<&Sink>> = BTreeMap::new();
    for sink in &fused.sinks {
        if let SinkKind::ExpSums(step) | SinkKind::TileSums { step, form: SumsForm::Softmax, .. } = sink.kind
        {
            softmaxes.entry(step).or_default().push(sink);
        }
    }
    softmaxes.iter().for_each(|(&scores, sinks)| writer.softmax(scores, sinks));
    for (index, sink) in fused.sinks.iter().enumerate() {
        writer.sink(sink, &format!("sink{index}"), |step| softmaxes.contains_key(&step));
    }

    let (stages, threads) = (writer.shared_bytes > 0, shape.warps * WARP);
    let staged_bytes = writer.shared_bytes;
    let state_bytes = builder.reductions.partials.iter().map(|partials| partials.state_bytes);
    let by_columns = fused.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Columns(..)));
    let states = shape.warps.max(if by_columns { shape.width() } else { 0 });
    let shared_bytes = staged_bytes.max(states * state_bytes.max().unwrap_or(0));
    let (rows, cols) = (shape.height(), shape.width());
    KernelConfig {
        template: "tile.cu",
        summary: match shape.whole_rows {
            true => format!("Blocks take {rows} whole rows at a time."),
            false => format!("Blocks walk along bands of {rows} rows, {cols} columns at a time."),
        },
        headers: vec![TILE_HEADER],
        threads,
        shared_bytes,
        resident: shape.blocks.min(builder.limits.resident_blocks(threads, 1, shared_bytes)),
        persistent: shape.whole_rows || builder.reductions.partials.iter().any(|partials| partials.per_block),
        items: Items::Bands { rows, cols },
        pieces: None,
        numbers: vec![
            ("lane_rows", shape.rows),
            ("lane_cells", shape.cells),
            ("whole_rows", shape.whole_rows.into()),
            ("stages", stages.into()),
            // The code for a last, narrower tile takes as long to compile as all the rest.
            ("edge", fused.width().fixed().is_none_or(|width| width % cols != 0).into()),
        ],
    }
}

/// Whether some operator stores tiles that another reads back. Other templates may then repeat the work on it, and
/// their `exp` differs from that of tiles in the last bit.
fn stores_tiles(plan: &Plan) -> bool {
    let read: BTreeSet<_> = plan.operators.iter().flat_map(Operator::reads).map(|view| view.buffer).collect();
    let is_read_back =
        |sink: &Sink| matches!(sink.kind, SinkKind::Store(_)) && read.contains(&sink.target.buffer);
    plan.operators.iter().any(|operator| {
        matches!(&operator.work, Work::Fused(fused) if fused.template == Template::Tile && fused.sinks.iter().any(is_read_back))
    })
}

impl Writer<'_, '_> {
    /// The template argument that says how many of an operand's cells one instruction moves in a tile.
    fn pack(&self, operand: &Operand) -> String {
        match operand.facts.pack(MAX_ACCESS_BYTES / self.builder.real_bytes()) {
            1 => "1".to_owned(),
            pack => format!("Span::template PACK<{pack}>"),
        }
    }

    /// A product's operand as an `fl::Strided`: its type and its value. Up to `run` cells are loaded at once.
    fn strided(&mut self, view: View, run: u64) -> (String, String) {
        let Operand { facts, pointer, cell_type, row_stride, col_stride } = self.builder.operand(view, false);
        let pack = facts.pack(1 << (run | width(view)).trailing_zeros());
        (format!("fl::Strided<{cell_type}, {pack}>"), format!("{{{pointer}, {row_stride}, {col_stride}}}"))
    }

    /// Reserves shared memory for a staged operand, and gives its offset.
    fn stage(&mut self, bytes: u64) -> u64 {
        let offset = self.shared_bytes;
        self.shared_bytes += bytes;
        offset
    }

    /// Declares a value with a cell for each of a lane's cells of the tile, and fills it by `statement`.
    fn fill(&mut self, section: Section, name: &str, statement: String) -> Value {
        self.builder.line(section, format!("real {name}[ROWS][COUNT];"));
        self.builder.line(section, statement);
        Value::Array(format!("{name}[r]"))
    }

    /// Defines a value with one cell for each of a lane's rows.
    fn column(&mut self, section: Section, name: &str, cell: &str) -> Value {
        self.builder.line(section, format!("real {name}[ROWS];"));
        self.builder.line(section, format!("{EACH_ROW} {name}[r] = {cell};"));
        Value::Number(format!("{name}[r]"))
    }

    fn step(&mut self, id: StepId) {
        let (step, name) = (&self.builder.fused.steps[id.0], self.builder.step_name(id));
        let is_array = step.width != Dim::ONE;
        let cell = match step.op {
            StepOp::TileMatMul { left, right, exchanged, centres } => {
                let value = self.source(&name, [left, right], centres, exchanged);
                return self.values.push(value);
            }
            StepOp::Map(func)
                if is_array
                    && step.per_row
                    && let Some(value) = self.by_rows(func, id, &name) =>
            {
                return self.values.push(value);
            }
            StepOp::Reduce(agg) => {
                let (cells, state) = (self.cells(step.args[0], &name), State::Of(agg).narrow());
                let cell =
                    format!("fl::merged<fl::ROW_LANES>(fl::fold<{state}>({cells}[r], span)).finish(cols)");
                let value = self.column(Section::Inner, &name, &cell);
                return self.values.push(value);
            }
            StepOp::Load(view) if is_array => {
                let value = self.load(&name, view, step.per_row);
                return self.values.push(value);
            }
            StepOp::Load(view) => self.builder.operand(view, false).first_cell("band.row(r)"),
            StepOp::Lookup(view) => self.builder.lookup(view, "band.row(r)", "first + span.column(i)"),
            StepOp::Take(_) | StepOp::Random { .. } => {
                let (array, run) = (&format!("{name}[r]"), self.builder.run(step.width.fixed().unwrap_or(1)));
                let pack = &|pack: u64| format!("Span::template PACK<{pack}>");
                let cells = Cells { array, layout: "span", row: "band.row(r)", first: "first", run, pack };
                if is_array
                    && step.per_row
                    && let Some(load) = self.builder.source_row(id, &cells)
                {
                    let value = self.fill(Section::Inner, &name, format!("{EACH_ROW} {load}"));
                    return self.values.push(value);
                }
                self.builder.source_cell(id, "band.row(r)", "first + span.column(i)")
            }
            StepOp::RowIndex => "real(band.row(r))".to_owned(),
            StepOp::ColumnIndex => "real(first + span.column(i))".to_owned(),
            _ => {
                let args: Vec<Value> = step.args.iter().map(|arg| self.values[arg.0].clone()).collect();
                self.builder.cellwise(id, &args)
            }
        };
        let value = match (step.per_row, is_array) {
            (false, false) => self.builder.define(Section::Once, id, &name, None, cell),
            (false, true) => self.builder.define(Section::Inner, id, &name, Some("span"), cell),
            (true, false) => self.column(Section::Outer, &name, &cell),
            (true, true) => self.fill(Section::Inner, &name, format!("{EACH_CELL} {name}[r][i] = {cell};")),
        };
        self.values.push(value);
    }

    /// A function of doubles for which `doubles.cuh` has a faster way over a lane's cells in a row, if it has.
    fn by_rows(&mut self, func: Func, id: StepId, name: &str) -> Option<Value> {
        let steps = &self.builder.fused.steps;
        let args = &steps[id.0].args;
        match func {
            _ if self.builder.plan.precision != Precision::F64 => None,
            Func::Exp if self.has_product(id) && !stores_tiles(self.builder.plan) => {
                let negated = steps[args[0].0].op == StepOp::Map(Func::Neg);
                let cells = self.cells(if negated { steps[args[0].0].args[0] } else { args[0] }, name);
                Some(self.exponentials(name, &cells, negated))
            }
            Func::Div
                if let Value::Number(divisor) = self.values[args[1].0].clone()
                    && self.builder.shares_reciprocal(args[1]) =>
            {
                let cells = self.cells(args[0], name);
                Some(self.fill(
                    Section::Inner,
                    name,
                    format!("{EACH_ROW} fl::divide({name}[r], {cells}[r], {divisor});"),
                ))
            }
            Func::Div if steps[args[1].0].per_row && steps[args[1].0].width != Dim::ONE => {
                let (cells, divisors) =
                    (self.cells(args[0], name), self.cells(args[1], &format!("{name}_by")));
                Some(self.fill(Section::Inner, name, format!("fl::divide({name}, {cells}, {divisors});")))
            }
            _ => None,
        }
    }

    /// Whether a step depends on a product that makes tiles.
    fn has_product(&self, id: StepId) -> bool {
        let mut found = Vec::new();
        for step in &self.builder.fused.steps[..=id.0] {
            found.push(
                matches!(step.op, StepOp::TileMatMul { .. }) || step.args.iter().any(|arg| found[arg.0]),
            );
        }
        found[id.0]
    }

    /// Defines `exp` of an array of doubles, or of their negatives.
    fn exponentials(&mut self, name: &str, cells: &str, negated: bool) -> Value {
        if self.running.insert("exponential".to_owned()) {
            self.builder.line(Section::Once, "const fl::Exponential exponential;");
        }
        self.fill(Section::Inner, name, format!("exponential.apply<{negated}>({name}, {cells});"))
    }

    /// Loads a row vector or a matrix, before the tile's barrier so that the products hide the wait. Whole rows leave no
    /// registers for that.
    fn load(&mut self, name: &str, view: View, per_row: bool) -> Value {
        let section = if self.shape.whole_rows { Section::Inner } else { Section::Fetches };
        let operand = self.builder.operand(view, false);
        let (pack, stride) = (self.pack(&operand), &operand.col_stride);
        if !per_row {
            let load = format!("fl::load<{pack}>({name}, span, {}, {stride});", operand.at("", "first"));
            return self.builder.fill(section, name, "span", load);
        }
        let (down, pointer, row_stride) = (operand.facts.runs_down(), &operand.pointer, &operand.row_stride);
        self.builder.line(
            Section::Fetches,
            format!("band.prefetch<{down}>({pointer}, {row_stride}, {stride}, first);"),
        );
        let address = operand.at("band.row(r)", "first");
        self.fill(
            section,
            name,
            format!("{EACH_ROW} fl::load<{pack}>({name}[r], span, {address}, {stride});"),
        )
    }

    /// The product that makes a tile.
    fn source(&mut self, name: &str, views: [View; 2], centres: [Option<View>; 2], exchanged: bool) -> Value {
        let (method, inner) = (Method::of_source(self.builder, views, centres), width(views[0]));
        let run = method.map_or(MAX_ACCESS_BYTES / self.builder.real_bytes(), |method| method.run);
        let [(left_type, left), (right_type, right)] = [0, 1].map(|side| {
            let (own_type, own) = self.strided(views[side], run);
            match centres[side].map(|centre| self.strided(centre, run)) {
                Some((row_type, row)) => {
                    (format!("fl::Centred<{own_type}, {row_type}>"), format!("{{{own}, {row}}}"))
                }
                None => (own_type, own),
            }
        });
        let declaration = match method {
            None => format!(
                "fl::PlainProduct<Band, {inner}, {left_type}, {right_type}> {name}_product(band, {left}, {right});"
            ),
            Some(method) => {
                let steps = self.shape.steps(method, inner);
                let (offset, method) = (self.stage(self.shape.source_bytes(method, inner)), method.name);
                format!(
                    "fl::TensorProduct<Band, {method}, {inner}, {steps}, {exchanged}, {left_type}, {right_type}> \
                     {name}_product(band, {left}, {right}, {offset});"
                )
            }
        };
        self.builder.line(Section::Outer, declaration);
        self.fill(Section::Inner, name, format!("{name}_product.compute({name}, span, first);"))
    }

    /// The name of an array with a step's cells in all of a lane's rows.
    fn cells(&mut self, id: StepId, tag: &str) -> String {
        let cell = self.values[id.0].cell();
        if let Some(name) = cell.strip_suffix("[r][i]") {
            return name.to_owned();
        }
        let name = format!("{tag}_cells");
        self.fill(Section::Inner, &name, format!("{EACH_CELL} {name}[r][i] = {cell};"));
        name
    }

    fn reduction(&mut self, state: State, target: View) -> String {
        self.builder.reduction(Reduction { state, target, count: "rows", cells: "cols", per_block: false })
    }

    /// Declares the sums of a `TileSums` or `ExpSums` sink, and has them written with the given shift. Gives their name.
    fn sums(&mut self, sink: &Sink, state: State, shift: &str) -> String {
        let gather = self.reduction(state, sink.target);
        let declaration = match sink.kind {
            SinkKind::TileSums { side, .. } => {
                let (cols, (side_type, operand)) = (width(side), self.strided(side, 1));
                match Method::of_sink(self.builder, side) {
                    None => {
                        format!("fl::PlainSums<Band, {cols}, {side_type}> {gather}_sums(band, {operand});")
                    }
                    Some(method) => {
                        let (offset, method) = (self.stage(self.shape.side_bytes(method, cols)), method.name);
                        format!(
                            "fl::TensorSums<Band, {method}, {cols}, {side_type}> {gather}_sums(band, {operand}, {offset});"
                        )
                    }
                }
            }
            _ => format!("fl::PlainSums<Band, 1, fl::Ones> {gather}_sums(band, {{}});"),
        };
        self.builder.line(Section::Outer, declaration);
        self.builder.line(Section::After, format!("{EACH_ROW} {gather}_sums.put({gather}, r, {shift});"));
        format!("{gather}_sums")
    }

    /// Declares the sums of `t(side) %*% tiles`, which last over all of a block's bands. Gives their name.
    fn cross(&mut self, side: View, target: View) -> String {
        let (method, cols) = (Method::of_precision(self.builder.plan.precision), width(side));
        let reduction = Reduction {
            state: State::PlainSum,
            target,
            count: &cols.to_string(),
            cells: "rows",
            per_block: true,
        };
        let (gather, (side_type, operand)) = (self.builder.reduction(reduction), self.strided(side, 2));
        let (offset, method) = (self.stage(self.shape.cross_bytes(method)), method.name);
        self.builder.line(
            Section::Once,
            format!(
                "fl::TensorCross<Band, {method}, {cols}, {side_type}> {gather}_sums{{{operand}, {offset}}};"
            ),
        );
        self.builder.line(Section::Last, format!("{gather}_sums.put({gather}, cols);"));
        format!("{gather}_sums")
    }

    /// Declares a state for each of a lane's columns, which lasts over all of a block's bands. Gives their name.
    fn columns(&mut self, state: State, target: View) -> String {
        let count = width(target).to_string();
        let gather = self.builder.reduction(Reduction::per_block(state, target.transposed(), &count, "rows"));
        self.builder.headers.insert("rows.cuh");
        self.builder.line(Section::Once, format!("{} {gather}_columns[COUNT];", state.wide()));
        self.builder.line(
            Section::Last,
            format!(
                "fl::put_columns<THREADS, fl::ROW_LANES>({gather}, {gather}_columns, Band::Lane{{{count}}});"
            ),
        );
        format!("{gather}_columns")
    }

    /// Writes the sinks that sum `exp(S - rowMaxs(S))` for the step `S`.
    fn softmax(&mut self, scores: StepId, sinks: &[&Sink]) {
        let name = self.builder.step_name(scores);
        let (cells, shift) = (self.cells(scores, &name), format!("{name}_shift[r]"));
        self.builder
            .line(Section::Outer, format!("fl::RunningShift<real, fl::ROW_LANES> {name}_shift[ROWS];"));
        let sums: Vec<String> = sinks.iter().map(|sink| self.sums(sink, State::ShiftedSum, &shift)).collect();
        let rescale =
            sums.iter().map(|sums| format!("{sums}.rescale(r, factor);")).collect::<Vec<_>>().join(" ");
        self.builder.line(
            Section::Inner,
            format!(
                "fl::update_shifts({name}_shift, {cells}, span, [&](int r, real factor) {{ {rescale} }});"
            ),
        );
        let terms = format!("{name}_terms");
        if self.builder.plan.precision == Precision::F64 {
            let gaps = format!("{name}_gaps");
            self.fill(
                Section::Inner,
                &gaps,
                format!("{EACH_CELL} {gaps}[r][i] = {cells}[r][i] - {shift}.shift;"),
            );
            self.exponentials(&terms, &gaps, false);
        } else {
            self.fill(
                Section::Inner,
                &terms,
                format!("{EACH_CELL} {terms}[r][i] = exp({cells}[r][i] - {shift}.shift);"),
            );
        }
        sums.iter()
            .for_each(|sums| self.builder.line(Section::Inner, format!("{sums}.add({terms}, span, first);")));
    }

    /// The aggregate that finds the position of the extreme `agg` in a step's rows, if a sink has it anyway.
    fn position_of(&self, agg: Agg, step: StepId) -> Option<Agg> {
        let position = match agg {
            Agg::Min => Agg::IndexMin,
            Agg::Max => Agg::IndexMax,
            _ => return None,
        };
        self.builder
            .fused
            .sinks
            .iter()
            .any(|sink| sink.kind == SinkKind::Rows(position, step))
            .then_some(position)
    }

    /// The name of the lane's running aggregates of a step's rows, which are declared at the first call.
    fn running(&mut self, agg: Agg, step: StepId) -> String {
        let name = format!("{}_{agg:?}", self.builder.step_name(step));
        if self.running.insert(name.clone()) {
            let cells = self.cells(step, &name);
            self.builder
                .line(Section::Outer, format!("fl::Running<{}> {name}[ROWS];", State::Of(agg).narrow()));
            self.builder.line(
                Section::Inner,
                format!("{EACH_ROW} {name}[r].add({cells}[r], span, int(first - band.begin));"),
            );
        }
        name
    }

    /// The name of the lists of the best `k` cells in a step's rows, which are declared at the first call.
    fn best(&mut self, largest: bool, k: u64, step: StepId) -> String {
        let name =
            format!("{}_{}{k}", self.builder.step_name(step), if largest { "largest" } else { "smallest" });
        if self.running.insert(name.clone()) {
            let cells = self.cells(step, &name);
            self.builder.line(Section::Outer, format!("fl::Best<real, {k}, {largest}> {name}[ROWS];"));
            self.builder.line(
                Section::Inner,
                format!("fl::update_best({name}, {cells}, span, int(first - band.begin));"),
            );
        }
        name
    }

    /// Writes any other sink.
    fn sink(&mut self, sink: &Sink, tag: &str, has_shift: impl Fn(StepId) -> bool) {
        let statement = match sink.kind {
            SinkKind::ExpSums(_) | SinkKind::TileSums { form: SumsForm::Softmax, .. } => return,
            SinkKind::Rows(agg, step) => {
                let state = match self.position_of(agg, step) {
                    _ if agg == Agg::Max && has_shift(step) => {
                        format!("{}_shift[r].widen(0)", self.builder.step_name(step))
                    }
                    Some(position) => format!("{}[r].extreme()", self.running(position, step)),
                    None => format!("{}[r].widen(band.begin)", self.running(agg, step)),
                };
                let gather = self.reduction(State::Of(agg), sink.target);
                return self
                    .builder
                    .line(Section::After, format!("{EACH_ROW} fl::put_row(band, {gather}, r, {state});"));
            }
            SinkKind::Top(top, step) => {
                let (best, gather) =
                    (self.best(top.largest, width(sink.target), step), self.builder.top(top, sink.target));
                return self
                    .builder
                    .line(Section::After, format!("{EACH_ROW} {gather}.put(band, r, {best}[r]);"));
            }
            SinkKind::TileSums { step, side, form: SumsForm::Cross } => {
                let (cells, sums) = (self.cells(step, tag), self.cross(side, sink.target));
                format!("{sums}.add(band, {cells});")
            }
            SinkKind::TileSums { step, .. } => {
                let (cells, sums) =
                    (self.cells(step, tag), self.sums(sink, State::PlainSum, "fl::NoShift()"));
                format!("{sums}.add({cells}, span, first);")
            }
            SinkKind::Full(agg, step) => {
                let row = Value::Array(format!("{}[r]", self.cells(step, tag)));
                let add = self.builder.full_aggregate(agg, sink.target, "rows * cols", &row, "span");
                format!("{EACH_ROW} if (band.has(r)) {add}")
            }
            SinkKind::Store(step) => {
                let (cells, operand) = (self.cells(step, tag), self.builder.operand(sink.target, true));
                let (pack, address) = (self.pack(&operand), operand.at("band.row(r)", "first"));
                format!(
                    "{EACH_ROW} if (band.has(r)) fl::store<{pack}>({cells}[r], span, {address}, {});",
                    operand.col_stride
                )
            }
            SinkKind::Columns(agg, step) => {
                let (cells, states) = (self.cells(step, tag), self.columns(State::Of(agg), sink.target));
                format!("{EACH_CELL} if (band.has(r)) {states}[i].step({cells}[r][i], 0);")
            }
            SinkKind::OuterAccumulate(..) | SinkKind::Entries(_) | SinkKind::SpmmAtomic(..) => {
                unreachable!("a Tile operator has no such sink")
            }
        };
        self.builder.line(Section::Inner, statement);
    }
}
