//! Turns a fused operator into a [`Program`]: hoists what all rows share, and gives registers by liveness.

use std::collections::{HashMap, HashSet};

use fuselage_ir::{Agg, Dim, Func, Precision, Top};
use fuselage_plan::{
    Entries, EntryId, Fused, Sink, SinkKind, Step, StepId, StepOp, SumsForm, Template, View,
};

use crate::aggregate::{column_planes, takes_factors};
use crate::costs;
use crate::program::{Aggregate, Instruction, Op, Program, Reach, Register, Store, Value, Width};
use crate::sparse::{Scatter, Total, Walk};
use crate::tile::{Rule, Running, Sums};
use crate::top::Best;

pub(crate) fn lower(fused: &Fused, precision: Precision) -> Program {
    lower_sinks(fused, precision, true)
}

/// The cellwise work of a routine, which takes the value of the one store from its register.
pub(crate) fn lower_operand(fused: &Fused, precision: Precision) -> Program {
    lower_sinks(fused, precision, false)
}

fn lower_sinks(fused: &Fused, precision: Precision, writes: bool) -> Program {
    let sink_width =
        fused.sinks.iter().flat_map(|sink| sink.kind.steps()).map(|id| fused.steps[id.0].width).next();
    let is_cellwise = fused.template != Template::Row && fused.entries.is_none();
    let tiled = sink_width.filter(|&width| is_cellwise && width != Dim::ONE);
    let mut lowering = Lowering {
        fused,
        precision,
        tiled,
        values: Vec::new(),
        factors: HashMap::new(),
        absolutes: HashSet::new(),
        sole_aggregates: sole_aggregates(fused),
        instructions: Vec::new(),
        stores: Vec::new(),
        aggregates: Vec::new(),
        sums: Vec::new(),
        softmaxes: HashMap::new(),
        walks: Vec::new(),
    };
    let mut totals =
        fused.entries.as_ref().map(|entries| lowering.walk(entries)).unwrap_or_default().into_iter();
    // A sink follows its last operand at once, which frees that operand's register early.
    let mut sinks_after = vec![Vec::new(); fused.steps.len()];
    for sink in &fused.sinks {
        sink.kind.steps().max().into_iter().for_each(|last| sinks_after[last.0].push(sink));
    }
    for (step, sinks) in fused.steps.iter().zip(sinks_after) {
        let value = totals.next().flatten().unwrap_or_else(|| lowering.step(step));
        lowering.values.push(value);
        sinks.into_iter().for_each(|sink| lowering.sink(sink));
    }

    let Lowering { mut instructions, stores, aggregates, sums, walks, .. } = lowering;
    let (body, hoisted): (Vec<_>, Vec<_>) = (0..instructions.len()).partition(|&value| {
        instructions[value].size.per_row || matches!(instructions[value].op, Op::Accumulate(_))
    });
    let registers = allocate(&mut instructions, [&hoisted, &body], &stores);
    let is_last_map = |value| body.last() == Some(&value) && matches!(instructions[value].op, Op::Map(_));
    let written = if writes { &stores[..] } else { &[] };
    let direct = written.iter().position(|store| is_last_map(store.value));
    let profile = costs::profile(&instructions, &registers, written, &aggregates);
    costs::share_fetches(&mut instructions, &body, written, &aggregates);
    Program {
        rows: fused.rows,
        tiled,
        instructions,
        registers,
        hoisted,
        body,
        stores,
        direct,
        aggregates,
        sums,
        walks,
        takes: fused.takes.clone(),
        draws: fused.draws.clone(),
        profile,
    }
}

/// A count that the planner has fixed.
fn fixed(dim: Dim) -> usize {
    dim.fixed().expect("the widths beside stored entries and of products' operands are fixed") as usize
}

/// For each step, the aggregate that is its only reader, if there is one.
fn sole_aggregates(fused: &Fused) -> Vec<Option<Agg>> {
    let steps = fused.steps.iter().flat_map(|step| {
        let agg = if let StepOp::Reduce(agg) = step.op { Some(agg) } else { None };
        step.args.iter().map(move |&arg| (arg, agg))
    });
    let sinks = fused.sinks.iter().flat_map(|sink| {
        use SinkKind::{Columns, Full, Rows};
        let agg =
            if let Rows(agg, _) | Columns(agg, _) | Full(agg, _) = sink.kind { Some(agg) } else { None };
        sink.kind.steps().map(move |step| (step, agg))
    });
    let mut readers = vec![None; fused.steps.len()];
    for (step, agg) in steps.chain(sinks) {
        readers[step.0] = Some(agg.filter(|_| readers[step.0].is_none()));
    }
    readers.into_iter().map(Option::flatten).collect()
}

struct Lowering<'a> {
    fused: &'a Fused,
    precision: Precision,
    tiled: Option<Dim>,
    /// The value of each step so far.
    values: Vec<Value>,
    /// The second factor of each product that is left to the sum that reads it. Its first is among `values`.
    factors: HashMap<StepId, Value>,
    /// Each `abs` that is left to the maximum that reads it. Its operand is among `values`.
    absolutes: HashSet<StepId>,
    sole_aggregates: Vec<Option<Agg>>,
    instructions: Vec<Instruction>,
    stores: Vec<Store>,
    aggregates: Vec<Aggregate>,
    sums: Vec<Running>,
    /// For each value `S` that has shifted sums, `exp(S - rowMaxs(S))` and `rowMaxs(S)` within the tile.
    softmaxes: HashMap<Value, (Value, Value)>,
    walks: Vec<Walk>,
}

impl Lowering<'_> {
    fn push(&mut self, op: Op, args: Vec<Value>, width: Width, per_row: bool) -> Value {
        let size = Register { width, per_row, planes: 1 };
        let single = Register { width: Width::ONE, per_row: false, planes: 1 };
        let flat = per_row && args.iter().all(|&arg| [size, single].contains(&self.size(arg)));
        self.instructions.push(Instruction {
            op,
            args,
            size,
            flat,
            absolute: false,
            register: 0,
            fetch: None,
        });
        self.instructions.len() - 1
    }

    fn operands(&self, steps: impl Iterator<Item = StepId>) -> Vec<Value> {
        steps.flat_map(|id| [Some(self.values[id.0]), self.factors.get(&id).copied()]).flatten().collect()
    }

    fn size(&self, value: Value) -> Register {
        self.instructions[value].size
    }

    /// Adds the walk that comes before all steps, and returns the value of each step that is one of its totals.
    fn walk(&mut self, entries: &Entries) -> Vec<Option<Value>> {
        let (fused, mut totals) = (self.fused, Vec::new());
        let values = fused.steps.iter().map(|&Step { op, width, .. }| {
            let (agg, step, side) = match op {
                StepOp::EntryReduce(agg, step) => (agg, step, None),
                StepOp::Spmm(step, side) => (Agg::Sum, step, Some(side)),
                _ => return None,
            };
            let value = self.push(Op::Total, vec![], Width::Fixed(fixed(width)), true);
            totals.push(Total { value, agg, step, side, width: fixed(width) });
            Some(value)
        });
        let values = values.collect();
        let stores = fused.sinks.iter().filter_map(|sink| match sink.kind {
            SinkKind::Entries(step) => Some((step, sink.target.buffer)),
            _ => None,
        });
        let (stores, mut args): (Vec<_>, Vec<_>) =
            (stores.collect(), totals.iter().map(|total| total.value).collect());
        if !(totals.is_empty() && stores.is_empty()) {
            let walk = Walk::new(entries, totals, stores, None, |view, width| {
                self.load_into(&mut args, view, width)
            });
            self.push(Op::Walk(self.walks.len()), args, Width::ONE, true);
            self.walks.push(walk);
        }
        values
    }

    /// Adds a load of a block's rows, as one more of `args`.
    fn load_into(&mut self, args: &mut Vec<Value>, view: View, width: usize) -> Value {
        let value = self.push(Op::Load(view), vec![], Width::Fixed(width), true);
        args.push(value);
        value
    }

    /// Adds an aggregate that walks the block's entries once more, now that each row's vector is known.
    fn scatter(&mut self, step: EntryId, rows: Value, target: View) {
        let Some(entries) = &self.fused.entries else { unreachable!("only entries are scattered") };
        let (width, mut args) = (self.size(rows).width.of(0), vec![rows]);
        let mut walk = Walk::new(
            entries,
            vec![],
            vec![],
            Some(Scatter { step, rows, width, table: 0 }),
            |view, width| self.load_into(&mut args, view, width),
        );
        let cells = fixed(target.shape.rows) * width;
        let value = self.push(Op::Accumulate(self.aggregates.len()), args, Width::Fixed(cells), false);
        // Two planes hold f64 in either precision.
        self.instructions[value].size.planes = 2;
        walk.scatter.iter_mut().for_each(|scatter| scatter.table = value);
        let reach = Reach::SpmmAtomic { walk: self.walks.len(), cells, width };
        self.aggregates.push(Aggregate { agg: Agg::Sum, reach, value, target });
        self.walks.push(walk);
    }

    fn step(&mut self, step: &Step) -> Value {
        let width = match step.width {
            Dim::Fixed(width) if width == 1 || self.tiled.is_none() => Width::Fixed(width as usize),
            _ => Width::Tile,
        };
        let mut args: Vec<Value> = self.operands(step.args.iter().copied());
        // With a single row there is nothing to hoist out of.
        let per_row = (self.fused.rows == Dim::ONE && width != Width::ONE)
            || args.iter().any(|&arg| self.size(arg).per_row)
            || (args.is_empty() && step.per_row);
        let op = match step.op {
            StepOp::EntryReduce(..) | StepOp::Spmm(..) => unreachable!("the walk gives its totals"),
            StepOp::Lookup(view) => Op::Lookup(view),
            StepOp::Take(take) => Op::Take(take, step.width),
            StepOp::Random { draw, transposed } => Op::Random { draw, transposed },
            StepOp::Literal(number) => Op::Literal(number),
            StepOp::ScalarArg(input) => Op::ScalarArg(input),
            StepOp::DimSize(dim) => Op::DimSize(dim),
            StepOp::Load(view) => Op::Load(view),
            StepOp::RowIndex => Op::RowIndex,
            StepOp::ColumnIndex => Op::ColumnIndex,
            StepOp::Map(Func::Pow) if matches!(self.instructions[args[1]].op, Op::Literal(2.0)) => {
                args[1] = args[0];
                Op::Map(Func::Mul)
            }
            StepOp::Map(func) => Op::Map(func),
            StepOp::Broadcast if self.size(args[0]).width == width => return args[0],
            StepOp::Broadcast => Op::Copy(0),
            StepOp::Slice(start) => Op::Copy(start as usize),
            StepOp::Concat => Op::Concat,
            StepOp::Reduce(agg) => Op::Reduce(agg),
            StepOp::TileMatMul { left, right, centres, .. } => {
                let inner = fixed(left.shape.cols);
                let width = Width::Fixed(inner);
                let [left_centre, right_centre] = centres.map(|centre| {
                    Some(self.push(Op::Pack { view: centre?, inner: 1, cols: inner }, vec![], width, false))
                });
                let mut rows = self.push(Op::LeftRows(left), vec![], width, true);
                if let Some(centre) = left_centre {
                    rows = self.push(Op::Map(Func::Sub), vec![rows, centre], width, true);
                }
                let packed = self.pack(Op::RightRows(right), right);
                self.instructions[packed].args.extend(right_centre);
                args = vec![rows, packed];
                Op::TileMatMul
            }
            StepOp::RowMatMul(view) => {
                let (inner, cols) = (self.size(args[0]).width.of(0), width.of(0));
                args.push(self.push(
                    Op::Pack { view, inner, cols },
                    vec![],
                    Width::Fixed(inner * cols),
                    false,
                ));
                Op::RowMatMul
            }
        };
        let (id, size) = (StepId(self.values.len()), Register { width, per_row: true, planes: 1 });
        // A fold can do the last step of its operand as it loads.
        let reader = self.sole_aggregates[id.0].filter(|_| args.iter().all(|&arg| self.size(arg) == size));
        if matches!(op, Op::Map(Func::Mul)) && reader.is_some_and(takes_factors) {
            self.factors.insert(id, args[1]);
            return args[0];
        }
        if matches!(op, Op::Map(Func::Abs)) && reader == Some(Agg::Max) {
            self.absolutes.insert(id);
            return args[0];
        }
        self.push_reader(op, step.args.iter().copied(), args, width, per_row)
    }

    /// Adds an instruction that may be a fold, and whose `args` are the values of these steps.
    fn push_reader(
        &mut self,
        op: Op,
        mut steps: impl Iterator<Item = StepId>,
        args: Vec<Value>,
        width: Width,
        per_row: bool,
    ) -> Value {
        let value = self.push(op, args, width, per_row);
        self.instructions[value].absolute = steps.any(|step| self.absolutes.contains(&step));
        value
    }

    /// Adds an instruction that packs a row of `view` for each column of the tile.
    fn pack(&mut self, op: Op, view: View) -> Value {
        let value = self.push(op, vec![], Width::Tile, false);
        self.instructions[value].size.planes = fixed(view.shape.cols);
        value
    }

    /// Adds a sink that sums `cells` along each row, times a side if there is one.
    fn tile_sums(&mut self, cells: Value, side: Option<View>, shifted: bool, target: View) {
        let cells = self.whole_tile(cells);
        let (terms, peak) = if shifted { self.softmax(cells) } else { (cells, cells) };
        let width = fixed(target.shape.cols);
        let sums = match side {
            Some(side) => {
                let packed = self.pack(Op::SideRows(side), side);
                self.push(Op::RowMatMul, vec![terms, packed], Width::Fixed(width), true)
            }
            None => self.push(Op::Reduce(Agg::Sum), vec![terms], Width::ONE, true),
        };
        let args = if shifted { vec![sums, peak] } else { vec![sums] };
        self.push(Op::AddSums(self.sums.len()), args, Width::ONE, true);
        self.sums.push(Running { rule: Rule::Sums(Sums { width, shifted }), target });
    }

    /// Adds a top-k sink. A vector pass finds each row's best cell in the tile, by which most rows can skip the tile.
    fn top(&mut self, top: Top, cells: Value, target: View) {
        let cells = self.whole_tile(cells);
        let extreme = self.push(
            Op::Reduce(if top.largest { Agg::Max } else { Agg::Min }),
            vec![cells],
            Width::ONE,
            true,
        );
        self.push(Op::AddSums(self.sums.len()), vec![cells, extreme], Width::ONE, true);
        self.sums.push(Running { rule: Rule::Best(Best { top, k: fixed(target.shape.cols) }), target });
    }

    /// A value of the tile's width, with a row for each row of a block.
    fn whole_tile(&mut self, cells: Value) -> Value {
        if self.size(cells).per_row { cells } else { self.push(Op::Copy(0), vec![cells], Width::Tile, true) }
    }

    fn softmax(&mut self, scores: Value) -> (Value, Value) {
        if let Some(&known) = self.softmaxes.get(&scores) {
            return known;
        }
        // The shift is finite, so that a tile of nothing but -Inf adds 0.
        let lowest = if self.precision == Precision::F32 { f32::MIN.into() } else { f64::MIN };
        let lowest = self.push(Op::Literal(lowest), vec![], Width::ONE, false);
        let peak = self.push(Op::Reduce(Agg::Max), vec![scores], Width::ONE, true);
        let shift = self.push(Op::Map(Func::Max), vec![peak, lowest], Width::ONE, true);
        let shifted = self.push(Op::Map(Func::Sub), vec![scores, shift], Width::Tile, true);
        let terms = self.push(Op::Map(Func::Exp), vec![shifted], Width::Tile, true);
        self.softmaxes.insert(scores, (terms, peak));
        (terms, peak)
    }

    fn sink(&mut self, sink: &Sink) {
        let mut args: Vec<Value> = self.operands(sink.kind.steps());
        let (first, target) = (args[0], sink.target);
        let width = self.size(first).width;
        let (agg, reach) = match sink.kind {
            SinkKind::Entries(_) => unreachable!("the walk stores its entries"),
            SinkKind::SpmmAtomic(step, _) => return self.scatter(step, first, target),
            SinkKind::TileSums { form: SumsForm::Cross, .. } => {
                unreachable!("it is planned only for tensor cores")
            }
            SinkKind::TileSums { side, form, .. } => {
                return self.tile_sums(first, Some(side), form == SumsForm::Softmax, target);
            }
            SinkKind::ExpSums(_) => return self.tile_sums(first, None, true, target),
            SinkKind::Top(top, _) => return self.top(top, first, target),
            SinkKind::Store(_) => return self.store(first, target),
            SinkKind::Rows(agg, _) if width != Width::Tile => {
                let value = self.push_reader(
                    Op::Reduce(agg),
                    sink.kind.steps(),
                    args,
                    Width::ONE,
                    self.size(first).per_row,
                );
                return self.store(value, target);
            }
            SinkKind::Rows(agg, _) => (agg, Reach::Rows),
            SinkKind::Columns(agg, _) if width != Width::ONE => (agg, Reach::Columns(width)),
            SinkKind::Columns(agg, _) | SinkKind::Full(agg, _) => (agg, Reach::Full),
            SinkKind::OuterAccumulate(..) => {
                (Agg::Sum, Reach::OuterAccumulate(width.of(0), self.size(args[1]).width.of(0)))
            }
        };
        if reach == Reach::Full && !self.size(first).per_row {
            args[0] = self.push(Op::Copy(0), vec![first], width, true);
        }
        let running = match reach {
            Reach::Full | Reach::Rows => Width::ONE,
            Reach::Columns(width) => width,
            Reach::OuterAccumulate(left, right) => Width::Fixed(left * right),
            Reach::SpmmAtomic { cells, .. } => Width::Fixed(cells),
        };
        let value = self.push_reader(
            Op::Accumulate(self.aggregates.len()),
            sink.kind.steps(),
            args,
            running,
            reach == Reach::Rows,
        );
        if matches!(reach, Reach::Columns(_)) {
            self.instructions[value].size.planes = column_planes(agg);
        }
        self.aggregates.push(Aggregate { agg, reach, value, target });
    }

    fn store(&mut self, mut value: Value, target: View) {
        // A load may be read in place, and another result may be written there first.
        if matches!(self.instructions[value].op, Op::Load(_)) && self.fused.sinks.len() > 1 {
            let Register { width, per_row, .. } = self.size(value);
            value = self.push(Op::Copy(0), vec![value], width, per_row);
        }
        self.stores.push(Store { value, target });
    }
}

/// Gives each instruction a register that none of its operands has, and returns the registers' sizes.
fn allocate(instructions: &mut [Instruction], phases: [&[Value]; 2], stores: &[Store]) -> Vec<Register> {
    const FOR_EVER: Value = Value::MAX;
    let mut last_reader = vec![FOR_EVER; instructions.len()];
    for (number, phase) in phases.into_iter().enumerate() {
        for &reader in phase {
            for &arg in &instructions[reader].args {
                let read_by_every_block = number == 1 && !instructions[arg].size.per_row;
                last_reader[arg] = if read_by_every_block { FOR_EVER } else { reader };
            }
        }
    }
    stores.iter().for_each(|store| last_reader[store.value] = FOR_EVER);

    let mut registers = Vec::new();
    let mut free: HashMap<Register, Vec<usize>> = HashMap::new();
    for value in phases.concat() {
        let Instruction { op, size, .. } = instructions[value];
        // Running values outlive the hoisted instructions of later tiles, so they share with nothing.
        let reused =
            if matches!(op, Op::Accumulate(_)) { None } else { free.get_mut(&size).and_then(Vec::pop) };
        instructions[value].register = reused.unwrap_or_else(|| {
            registers.push(size);
            registers.len() - 1
        });
        for &arg in &instructions[value].args {
            if last_reader[arg] == value {
                last_reader[arg] = FOR_EVER;
                free.entry(instructions[arg].size).or_default().push(instructions[arg].register);
            }
        }
    }
    registers
}
