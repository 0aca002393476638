//! Drives a machine on an engine.
//!
//! A small loop runs ahead of its tests. A test that has kept its outcome for a while is assumed to keep it, and the
//! machine is saved. After a block of turns one transfer brings all their operands to the host, and the run goes back
//! to the first test that was assumed wrongly. Nothing is printed, and no error is raised, before its tests are known.
//! A device's fault does not say which turn it is from, so a block that has one is run again without assumptions.

use std::rc::Rc;
use std::sync::Arc;

use fuselage_ir::{Argument, Step, StepKind};
use fuselage_plan::Sizes;
use fuselage_runtime::interrupt;

use super::Stage;
use super::held::{Data, Held, input, known, named, run_in_place};
use super::machine::{Datum, Machine, Request};
use super::print::print;
use super::tape::{MAX_CALLS, SCALAR_BYTES, Tape, Weight};
use crate::backend::Core;
use crate::program::plans::Prepared;
use crate::stream::{Input, Progress, Source};
use crate::{Engine, Error, ErrorKind, InlineVec, Program, Result, Value};

/// The turns after which calls are taped, and the equal outcomes after which a test is assumed.
const SETTLED_TURNS: u64 = 8;
const BLOCK_TURNS: u64 = 16;
/// The longest call that is taped, the longest block, and the most work that is queued, each in the time of launches.
const SMALL_CALL: f64 = 100.0;
const BLOCK_TIME: f64 = 1000.0;
const QUEUED_TIME: f64 = 100_000.0;
/// The memory that the calls of one block may hold.
const BLOCK_BYTES: u64 = 64 << 20;

type Report<'a> = &'a dyn Fn(Progress);

/// The last stage of a run, which the caller finishes in its own way.
pub(crate) struct Last<'a> {
    pub program: Program,
    inputs: Data<'a>,
}

impl Last<'_> {
    pub fn inputs(&self) -> InlineVec<(&str, Input<'_>)> {
        named(&self.program, self.inputs.iter().map(input))
    }

    /// The inputs of a run that had no source.
    pub fn values(&self) -> InlineVec<(&str, Value<'_>)> {
        self.inputs().into_iter().filter_map(|(name, input)| Some((name, input.value()?))).collect()
    }
}

/// What waits for the host to know some cells.
enum Pending<'a> {
    Test { machine: Machine<'a, Rc<Held<'a>>>, assumed: bool },
    Print(&'a Step, Data<'a>),
}

pub(crate) struct Run<'a> {
    program: &'a Program,
    core: &'a Arc<Core>,
    machine: Machine<'a, Rc<Held<'a>>>,
    /// For a stream, its limit on a block's rows and its report.
    stream: Option<(Option<u64>, Report<'a>)>,
    pending: Vec<Pending<'a>>,
    /// The machine before the first taped call of this block that can fail on the device, and whether one has failed.
    checkpoint: Option<Machine<'a, Rc<Held<'a>>>>,
    has_failed: bool,
    /// The last outcome of each test, and how often in a row it has come.
    streaks: Vec<(bool, u64)>,
    /// The first is in use.
    tapes: [Tape<'a>; 2],
    /// The latest plans, each with the row counts of a call and its weight.
    weights: Vec<(Arc<Prepared>, InlineVec<u64>, Weight)>,
    block_turns: u64,
    queued: f64,
    turns: u64,
    /// Whether the last stage was taped.
    is_small: bool,
}

impl<'a> Run<'a> {
    /// The inputs are in the graph's order.
    pub fn new(program: &'a Program, inputs: impl IntoIterator<Item = Input<'a>>) -> Result<Self> {
        let (core, flow, mut data) = (&program.0.core, program.flow(), Data::new());
        for (input, name) in inputs.into_iter().zip(program.inputs()) {
            if let Input::Value(Value::Matrix(matrix)) = input {
                matrix.check_engine(core, name)?;
            }
            data.push(match input {
                Input::Value(Value::Number(number)) => Datum::Number(number),
                _ => Datum::Matrix(Held::given(input)),
            });
        }
        let (machine, streaks) = (Machine::new(flow, &data), vec![(false, 0); flow.stops.len()]);
        let (stream, pending, tapes, weights, block_turns, queued, turns, is_small) = Default::default();
        Ok(Self {
            program,
            core,
            machine,
            stream,
            pending,
            checkpoint: None,
            has_failed: false,
            streaks,
            tapes,
            weights,
            block_turns,
            queued,
            turns,
            is_small,
        })
    }

    /// Lets each stage stream what does not fit.
    pub fn streaming(self, block_rows: Option<u64>, report: Report<'a>) -> Self {
        Self { stream: Some((block_rows, report)), ..self }
    }

    /// Runs every stage but the last. A program that only prints has none.
    pub fn until_last(mut self) -> Result<Option<Last<'a>>> {
        loop {
            match self.advance() {
                Ok(None) => {}
                Ok(Some(stage)) if stage.outputs.is_empty() => return Ok(None),
                Ok(Some(stage)) => {
                    return Ok(Some(Last {
                        program: self.program_of(&stage).clone(),
                        inputs: self.machine.inputs(&stage),
                    }));
                }
                Err(error) => self.recover(error)?,
            }
        }
    }

    /// Goes back if the error may be from a turn that should not have run.
    fn recover(&mut self, error: Error) -> Result<()> {
        if error.kind() == ErrorKind::Interrupted {
            return Err(error);
        }
        let Some(machine) = self.checkpoint.take() else {
            return if self.settle()? { Err(error) } else { Ok(()) };
        };
        (self.machine, self.has_failed, self.is_small) = (machine, true, false);
        (self.pending, self.tapes) = Default::default();
        // The fault of a call that is still queued is dropped too.
        self.wait().or_else(|error| if error.kind() == ErrorKind::Shape { Ok(()) } else { Err(error) })
    }

    fn wait(&mut self) -> Result<()> {
        self.queued = 0.0;
        Engine::of(self.core).synchronize()
    }

    /// Makes ready for taped calls that can fail. False if the machine has gone back.
    fn save(&mut self) -> Result<bool> {
        if self.checkpoint.is_none() && self.settle()? {
            self.wait()?;
            self.checkpoint = Some(self.machine.clone());
        }
        Ok(self.checkpoint.is_some())
    }

    /// Serves one request, and gives the last stage at the end.
    fn advance(&mut self) -> Result<Option<Arc<Stage>>> {
        match self.machine.next()? {
            Request::Run(stage) => self.run(&stage)?,
            Request::Test(step) => self.test(step)?,
            Request::Print(step) => {
                self.pending.push(Pending::Print(
                    step,
                    step.args.iter().map(|&arg| self.machine.get(arg).clone()).collect(),
                ));
                self.machine.skip();
                if self.pending.len() >= MAX_CALLS || !self.is_small {
                    self.settle()?;
                }
            }
            Request::Read(node) => {
                if self.settle()? {
                    let number = self.read(&self.machine.get(node).clone())?;
                    self.machine.set_size(node, number)?;
                }
            }
            Request::Finish(stage) => return Ok(self.settle()?.then_some(stage)),
        }
        Ok(None)
    }

    fn program_of<'s>(&self, stage: &'s Stage) -> &'s Program {
        stage.program.get_or_init(|| {
            self.program
                .0
                .parts
                .get(&stage.part.graph, self.core.precision, |graph| Program::new(self.core.clone(), graph))
        })
    }

    fn run(&mut self, stage: &Stage) -> Result<()> {
        let (program, data) = (self.program_of(stage), self.machine.inputs(stage));
        let values: Option<InlineVec<_>> = data.iter().map(|datum| input(datum).value()).collect();
        let may_tape = self.turns >= SETTLED_TURNS
            && self.tapes[0].used < MAX_CALLS
            && SCALAR_BYTES <= self.block_bytes()
            && !(self.has_failed || self.core.is_observed());
        if may_tape && self.tapes[0].can_fail && !self.save()? {
            return Ok(());
        }
        let mut planned = None;
        if let Some(values) = &values {
            let mut outputs = if may_tape { self.tapes[0].repeat(program, values)? } else { None };
            if outputs.is_none() {
                let (prepared, arguments) =
                    program.plan_new(&InlineVec::from_iter(values), program.regroup())?;
                let (weight, plan) = (self.weigh(&prepared, &arguments, &data), &prepared.plan);
                let is_plain = plan.check.is_none()
                    && (0..plan.outputs.len()).all(|output| prepared.output_pattern(output).is_none());
                let fits = weight.time <= SMALL_CALL && weight.bytes <= self.block_bytes() / 4;
                if may_tape && is_plain && fits && plan.has_steady_patterns() {
                    if plan.can_fail() && !self.save()? {
                        return Ok(());
                    }
                    outputs = Some(self.tapes[0].record(program, (prepared, arguments), values, weight)?);
                } else {
                    self.queued += weight.time;
                    planned = is_plain.then_some((prepared, arguments));
                }
            }
            if let Some(outputs) = outputs {
                self.is_small = true;
                self.machine.store(stage, outputs);
                return Ok(());
            }
        }
        if !self.settle()? {
            return Ok(());
        }
        self.is_small = false;
        self.tapes[0].interrupt();
        self.machine.clear(&stage.dead);
        let whole = values.as_ref().map(|values| match planned {
            Some(planned) => run_in_place(program, planned, values, &data),
            None => Ok(program
                .run(&named(program, values.iter().copied()))?
                .iter()
                .map(|(_, matrix)| matrix.clone())
                .collect()),
        });
        let outputs = match (whole, self.stream) {
            (Some(outputs), stream)
                if stream.is_none()
                    || !outputs.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory) =>
            {
                outputs?
            }
            (_, stream) => {
                let (block_rows, report) = stream.expect("only a stream has sources");
                let (inputs, turns) = (named(program, data.iter().map(input)), self.turns);
                let stream = program
                    .stream(&inputs)
                    .for_later_stages()
                    .progress(|progress| report(Progress { turns, ..progress }));
                let mut outputs =
                    block_rows.iter().fold(stream, |stream, &rows| stream.block_rows(rows)).run()?;
                program.outputs().filter_map(|name| outputs.remove(name)).collect()
            }
        };
        self.machine.store(stage, outputs.into_iter().map(Held::made));
        Ok(())
    }

    fn block_bytes(&self) -> u64 {
        BLOCK_BYTES.min(self.machine.flow.max_spare_bytes)
    }

    fn weigh(&mut self, prepared: &Arc<Prepared>, arguments: &[Argument], data: &Data) -> Weight {
        let rows: InlineVec<_> = data.iter().map(|datum| datum.description().shape().0).collect();
        let is_known = |known: &&(_, _, _)| Arc::ptr_eq(&known.0, prepared) && known.1 == rows;
        if let Some(&(.., weight)) = self.weights.iter().rev().find(is_known) {
            return weight;
        }
        let cost =
            Sizes::estimated(&prepared.plan, arguments, |input| data[input.0].description().stored_entries())
                .total();
        let rates = self.core.target.rates;
        let weight = Weight {
            time: rates.time(cost) / rates.launch_bytes.max(1) as f64,
            bytes: cost.stored_bytes as u64,
        };
        self.weights.drain(..self.weights.len().saturating_sub(MAX_CALLS));
        self.weights.push((prepared.clone(), rows, weight));
        weight
    }

    fn test(&mut self, step: &Step) -> Result<()> {
        let (machine, (last, streak)) = (&self.machine, self.streaks[self.machine.position]);
        let known: Option<InlineVec<_>> =
            machine.operands().iter().map(|&node| known(machine.get(node))).collect();
        let holds = match known {
            Some(numbers) => machine.holds(&numbers)?,
            None if self.is_small && streak >= SETTLED_TURNS && self.pending.len() < MAX_CALLS => {
                self.pending.push(Pending::Test { machine: machine.clone(), assumed: last });
                last
            }
            None if self.settle()? => self.outcome(&self.machine.clone())?,
            None => return Ok(()),
        };
        self.machine.decide(holds);
        if step.kind == StepKind::While && holds { self.count_turn() } else { Ok(()) }
    }

    /// Reads the operands of a machine's test.
    fn outcome(&mut self, machine: &Machine<'a, Rc<Held<'a>>>) -> Result<bool> {
        let numbers: Result<InlineVec<_>> =
            machine.operands().iter().map(|&node| self.read(machine.get(node))).collect();
        let (holds, (last, streak)) = (machine.holds(&numbers?)?, &mut self.streaks[machine.position]);
        (*last, *streak) = (holds, if *last == holds { *streak + 1 } else { 1 });
        Ok(holds)
    }

    fn read(&mut self, datum: &Datum<Rc<Held>>) -> Result<f64> {
        let (Datum::Matrix(held), None) = (datum, known(datum)) else {
            return Ok(known(datum).unwrap_or_default());
        };
        self.tapes[0].read_scalars()?;
        let number = match (held.number.get(), held.input()) {
            (Some(number), _) | (_, Input::Value(Value::Number(number))) => number,
            (_, Input::Value(Value::Matrix(matrix))) => matrix.scalar()?,
            (_, Input::Source(source)) => Source::read(source, &Engine::of(self.core), 0..1)?.scalar()?,
        };
        held.number.set(Some(number));
        self.queued = 0.0;
        Ok(number)
    }

    fn count_turn(&mut self) -> Result<()> {
        interrupt::check()?;
        (self.turns, self.block_turns) = (self.turns + 1, self.block_turns + 1);
        if let Some((_, report)) = self.stream {
            report(Progress { turns: self.turns, ..Progress::default() });
        }
        let (used, block) = (self.tapes[0].used, self.tapes[0].weight());
        let is_full =
            used >= MAX_CALLS * 3 / 4 || block.time >= BLOCK_TIME || block.bytes >= self.block_bytes();
        if used == 0 && self.pending.is_empty() {
            self.block_turns = 0;
        } else if self.block_turns >= BLOCK_TURNS || is_full {
            self.settle()?;
            self.tapes[0].rewind(self.core)?;
            self.tapes.swap(0, 1);
            (self.block_turns, self.queued) = (0, self.queued + block.time);
        }
        // A loop that the host counts would otherwise be queued whole, and could not be stopped.
        if self.queued >= QUEUED_TIME && !self.core.is_observed() {
            self.wait()?;
        }
        Ok(())
    }

    /// Checks the assumed tests and prints what has waited. False if a test was wrong, and the machine has gone back.
    fn settle(&mut self) -> Result<bool> {
        if self.checkpoint.is_some() {
            self.wait()?;
            self.checkpoint = None;
        }
        for pending in std::mem::take(&mut self.pending) {
            match pending {
                Pending::Test { machine, assumed } => {
                    if self.outcome(&machine)? != assumed {
                        self.machine = machine;
                        return Ok(false);
                    }
                }
                Pending::Print(step, values) => {
                    let numbers: Vec<_> =
                        values.iter().map(|value| self.read(value)).collect::<Result<_>>()?;
                    print(step, &numbers, self.core.precision);
                }
            }
        }
        Ok(true)
    }
}
