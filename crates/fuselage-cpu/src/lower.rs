//! Turns a fused operator into a [`Program`]: hoists what all rows share, and gives registers by liveness.

use std::collections::HashMap;

use fuselage_ir::{Agg, Dim, Func};
use fuselage_plan::{Entries, EntryOp, Fused, Sink, SinkKind, Step, StepOp, Template, View};

use crate::costs;
use crate::program::{Aggregate, Instruction, Op, Program, Reach, Register, Store, Value, Width};
use crate::sparse::{Total, Walk};

pub(crate) fn lower(fused: &Fused) -> Program {
    let sink_width =
        fused.sinks.iter().flat_map(|sink| sink.kind.steps()).map(|id| fused.steps[id.0].width).next();
    let is_cellwise = fused.template != Template::Row && fused.entries.is_none();
    let tiled = sink_width.filter(|&width| is_cellwise && width != Dim::ONE);
    let mut lowering = Lowering {
        fused,
        tiled,
        values: Vec::new(),
        instructions: Vec::new(),
        stores: Vec::new(),
        aggregates: Vec::new(),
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

    let Lowering { mut instructions, stores, aggregates, walks, .. } = lowering;
    let (body, hoisted): (Vec<_>, Vec<_>) = (0..instructions.len()).partition(|&value| {
        instructions[value].size.per_row || matches!(instructions[value].op, Op::Gather(_))
    });
    let registers = allocate(&mut instructions, [&hoisted, &body], &stores);
    let is_last_map = |value| body.last() == Some(&value) && matches!(instructions[value].op, Op::Map(_));
    let direct = stores.iter().copied().find(|store| is_last_map(store.value));
    let profile = costs::profile(&instructions, &registers, &stores);
    costs::share_fetches(&mut instructions, &body, &stores);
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
        walks,
        profile,
    }
}

struct Lowering<'a> {
    fused: &'a Fused,
    tiled: Option<Dim>,
    /// The value of each step so far.
    values: Vec<Value>,
    instructions: Vec<Instruction>,
    stores: Vec<Store>,
    aggregates: Vec<Aggregate>,
    walks: Vec<Walk>,
}

impl Lowering<'_> {
    fn push(&mut self, op: Op, args: Vec<Value>, width: Width, per_row: bool) -> Value {
        let size = Register { width, per_row, planes: 1 };
        self.instructions.push(Instruction { op, args, size, register: 0, fetch: None });
        self.instructions.len() - 1
    }

    fn size(&self, value: Value) -> Register {
        self.instructions[value].size
    }

    /// Adds the walk that comes before all steps, and returns the value of each step that is one of its totals.
    fn walk(&mut self, entries: &Entries) -> Vec<Option<Value>> {
        let (fused, mut args, mut totals) = (self.fused, Vec::new(), Vec::new());
        let fixed = |width: Dim| width.fixed().unwrap_or(1) as usize;
        let rows = entries.steps.iter().map(|step| {
            let EntryOp::Dot(left, _) = step.op else { return None };
            let width = fixed(left.shape.cols);
            args.push(self.push(Op::Load(left), vec![], Width::Fixed(width), true));
            args.last().map(|&value| (value, width))
        });
        let rows = rows.collect();
        let values = fused.steps.iter().map(|&Step { op, width, .. }| {
            let (agg, step, side) = match op {
                StepOp::EntryReduce(agg, step) => (agg, step, None),
                StepOp::EntryProject(step, side) => (Agg::Sum, step, Some(side)),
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
        args.extend(totals.iter().map(|total| total.value));
        self.push(Op::Walk(self.walks.len()), args, Width::ONE, true);
        self.walks.push(Walk::new(entries, rows, totals, stores.collect()));
        values
    }

    fn step(&mut self, step: &Step) -> Value {
        let width = match step.width {
            Dim::Fixed(width) if width == 1 || self.tiled.is_none() => Width::Fixed(width as usize),
            _ => Width::Tile,
        };
        let mut args: Vec<Value> = step.args.iter().map(|id| self.values[id.0]).collect();
        // With a single row there is nothing to hoist out of.
        let per_row = (self.fused.rows == Dim::ONE && width != Width::ONE)
            || args.iter().any(|&arg| self.size(arg).per_row)
            || (args.is_empty() && step.per_row);
        let op = match step.op {
            StepOp::EntryReduce(..) | StepOp::EntryProject(..) => unreachable!("the walk gives its totals"),
            StepOp::Lookup(view) => Op::Lookup(view),
            StepOp::Literal(number) => Op::Literal(number),
            StepOp::Number(input) => Op::Number(input),
            StepOp::Count(dim) => Op::Count(dim),
            StepOp::Load(view) => Op::Load(view),
            StepOp::RowIndex => Op::RowIndex,
            StepOp::ColumnIndex => Op::ColumnIndex,
            StepOp::Map(Func::Pow) if matches!(self.instructions[args[1]].op, Op::Literal(2.0)) => {
                args[1] = args[0];
                Op::Map(Func::Mul)
            }
            StepOp::Map(func) => Op::Map(func),
            StepOp::Repeat if self.size(args[0]).width == width => return args[0],
            StepOp::Repeat => Op::Copy(0),
            StepOp::Slice(start) => Op::Copy(start as usize),
            StepOp::Concat => Op::Concat,
            StepOp::Reduce(agg) => Op::Reduce(agg),
            StepOp::Project(view) => {
                let (inner, cols) = (self.size(args[0]).width.of(0), width.of(0));
                args.push(self.push(
                    Op::Pack { view, inner, cols },
                    vec![],
                    Width::Fixed(inner * cols),
                    false,
                ));
                Op::Project
            }
        };
        self.push(op, args, width, per_row)
    }

    fn sink(&mut self, sink: &Sink) {
        let mut args: Vec<Value> = sink.kind.steps().map(|id| self.values[id.0]).collect();
        let (first, target) = (args[0], sink.target);
        let width = self.size(first).width;
        let (agg, reach) = match sink.kind {
            SinkKind::Entries(_) => unreachable!("the walk stores its entries"),
            SinkKind::Scatter(..) => unreachable!("the CPU plans without atomics"),
            SinkKind::Store(_) => return self.store(first, target),
            SinkKind::Rows(agg, _) if width != Width::Tile => {
                let value = self.push(Op::Reduce(agg), args, Width::ONE, self.size(first).per_row);
                return self.store(value, target);
            }
            SinkKind::Rows(agg, _) => (agg, Reach::Rows),
            SinkKind::Columns(agg, _) if width != Width::ONE => (agg, Reach::Columns(width)),
            SinkKind::Columns(agg, _) | SinkKind::Full(agg, _) => (agg, Reach::Full),
            SinkKind::Cross(..) => (Agg::Sum, Reach::Cross(width.of(0), self.size(args[1]).width.of(0))),
        };
        if reach == Reach::Full && !self.size(first).per_row {
            args[0] = self.push(Op::Copy(0), vec![first], width, true);
        }
        let running = match reach {
            Reach::Full | Reach::Rows => Width::ONE,
            Reach::Columns(width) => width,
            Reach::Cross(left, right) => Width::Fixed(left * right),
        };
        let value = self.push(Op::Gather(self.aggregates.len()), args, running, reach == Reach::Rows);
        if agg == Agg::Var && matches!(reach, Reach::Columns(_)) {
            self.instructions[value].size.planes = 3;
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
        let reused = if matches!(op, Op::Gather(_)) { None } else { free.get_mut(&size).and_then(Vec::pop) };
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
