//! Drives a machine whose matrices lie outside the engine, as Spark's do. A runner computes each stage, and knows the
//! matrices by number: an input's is its position, and the outputs of stages take the next ones in turn.

use std::rc::Rc;

use fuselage_ir::NodeId;
use fuselage_runtime::interrupt;

use super::Flow;
use super::machine::{Datum, Handle, Machine, Request};
use super::print::print;
use crate::{Description, Precision, Program, Result};

/// The memory that is assumed for values in one place. It bounds those that are stored only to save work.
const LOCAL_MEMORY: u64 = 512 << 20;

/// An input of a stage.
#[derive(Clone, Copy, Debug)]
pub enum Operand {
    /// A number.
    Number(f64),
    /// The matrix that the runner knows by this number.
    Matrix(u64),
}

/// What holds the matrices of a run, and computes its stages.
pub trait Runner {
    /// Computes a stage, and describes its outputs unless it is the last, which gives the program's. No matrix but the
    /// `live` ones is used again.
    fn run(
        &mut self,
        stage: &Program,
        inputs: &[Operand],
        live: &[u64],
        is_last: bool,
    ) -> Result<Vec<Description>>;

    /// The only cell of a matrix.
    fn scalar(&mut self, matrix: u64) -> Result<f64>;
}

struct Remote {
    id: u64,
    description: Description,
}

impl Handle for Rc<Remote> {
    fn description(&self) -> Description {
        self.description
    }
}

/// Goes through a program's steps. A value with `spread_rows` rows or columns is stored only if a step needs it.
pub fn drive(
    program: &Program,
    inputs: &[(&str, Description)],
    (precision, spread_rows): (Precision, u64),
    runner: &mut dyn Runner,
) -> Result<()> {
    let mut flow = Flow::new(program.graph().clone(), precision, program.0.core.target, LOCAL_MEMORY);
    flow.spread_rows = Some(spread_rows);
    let (mut ids, mut matrices) = (0.., Vec::new());
    let mut enrol = |description| Rc::new(Remote { id: ids.next().unwrap_or_default(), description });
    matrices.extend(program.0.inputs.arrange(inputs)?.into_iter().copied().map(&mut enrol));
    let datum = |input: &Rc<Remote>| {
        input.description.as_number().map_or(Datum::Matrix(input.clone()), Datum::Number)
    };
    let mut machine = Machine::new(&flow, &Vec::from_iter(matrices.iter().map(datum)));
    loop {
        interrupt::check()?;
        let request = machine.next()?;
        let mut numbers = |nodes: &[NodeId]| -> Result<Vec<f64>> {
            let number = |&node| match machine.get(node) {
                Datum::Number(number) => Ok(*number),
                Datum::Matrix(matrix) => runner.scalar(matrix.id),
            };
            nodes.iter().map(number).collect()
        };
        let (stage, is_last) = match request {
            Request::Run(stage) => (stage, false),
            Request::Finish(stage) if stage.outputs.is_empty() => return Ok(()),
            Request::Finish(stage) => (stage, true),
            Request::Read(node) => {
                let number = numbers(&[node])?[0];
                machine.set_size(node, number)?;
                continue;
            }
            Request::Test(_) => {
                let holds = machine.holds(&numbers(machine.operands())?)?;
                machine.decide(holds);
                continue;
            }
            Request::Print(step) => {
                print(step, &numbers(&step.args)?, precision);
                machine.skip();
                continue;
            }
        };
        let operand = |&node: &NodeId| match machine.get(node) {
            Datum::Number(number) => Operand::Number(*number),
            Datum::Matrix(matrix) => Operand::Matrix(matrix.id),
        };
        matrices.retain(|matrix| Rc::strong_count(matrix) > 1);
        let (operands, live) =
            (stage.part.inputs.iter().map(operand), matrices.iter().map(|matrix| matrix.id));
        let part =
            stage.program.get_or_init(|| Program::new(program.0.core.clone(), stage.part.graph.clone()));
        let outputs = runner.run(part, &Vec::from_iter(operands), &Vec::from_iter(live), is_last)?;
        if is_last {
            return Ok(());
        }
        machine.store(&stage, outputs.into_iter().map(|output| matrices.push_mut(enrol(output)).clone()));
    }
}
