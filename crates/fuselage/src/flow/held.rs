//! The matrices of a run on an engine. They are counted, so that a stage can write over one that nobody else holds.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use fuselage_ir::{Argument, InputId};
use fuselage_runtime::Lifetime;

use super::machine::{Datum, Handle};
use crate::program::call::Outputs;
use crate::program::plans::Prepared;
use crate::stream::Input;
use crate::{Description, InlineVec, Matrix, Program, Result, Value};

/// A matrix of a run.
pub(super) struct Held<'a> {
    input: Option<Input<'a>>,
    own: Option<Matrix>,
    /// Its only cell, once the host has that.
    pub number: Cell<Option<f64>>,
}

impl<'a> Held<'a> {
    pub fn given(input: Input<'a>) -> Rc<Self> {
        Rc::new(Self { input: Some(input), own: None, number: Cell::new(None) })
    }

    pub fn made(matrix: Matrix) -> Rc<Self> {
        Rc::new(Self { input: None, own: Some(matrix), number: Cell::new(None) })
    }

    pub fn input(&self) -> Input<'_> {
        self.own.as_ref().map(Input::from).or(self.input).expect("a matrix is given or made")
    }

    pub fn matrix(&self) -> Option<&Matrix> {
        if let Input::Value(Value::Matrix(matrix)) = self.input() { Some(matrix) } else { None }
    }
}

impl Handle for Rc<Held<'_>> {
    fn description(&self) -> Description {
        self.input().description()
    }
}

pub(super) type Data<'a> = InlineVec<Datum<Rc<Held<'a>>>>;

pub(super) fn input<'d>(datum: &'d Datum<Rc<Held>>) -> Input<'d> {
    match datum {
        Datum::Number(number) => (*number).into(),
        Datum::Matrix(held) => held.input(),
    }
}

pub(super) fn named<T>(program: &Program, values: impl IntoIterator<Item = T>) -> InlineVec<(&str, T)> {
    program.inputs().iter().map(String::as_str).zip(values).collect()
}

pub(super) fn known(datum: &Datum<Rc<Held>>) -> Option<f64> {
    match datum {
        Datum::Number(number) => Some(*number),
        Datum::Matrix(held) => held.number.get(),
    }
}

/// Runs a plan with dense outputs, each over a value that nobody else holds, where the plan allows that.
pub(super) fn run_in_place(
    program: &Program,
    (prepared, arguments): (Arc<Prepared>, InlineVec<Argument>),
    values: &[Value],
    data: &Data,
) -> Result<InlineVec<Matrix>> {
    let (core, plan) = (&program.0.core, &prepared.plan);
    let spare = |datum: &'_ Datum<Rc<Held>>| match datum {
        Datum::Matrix(held) if Rc::strong_count(held) == 1 => held
            .own
            .as_ref()
            .filter(|own| !own.is_sparse() && Arc::strong_count(&own.allocation) == 1)
            .cloned(),
        _ => None,
    };
    let (mut spares, mut matrices, mut reuses): (InlineVec<_>, InlineVec<_>, _) =
        (data.iter().map(spare).collect(), InlineVec::new(), false);
    for (output, shape) in plan.outputs.iter().enumerate() {
        let (rows, cols) = (shape.rows.of(&arguments), shape.cols.of(&arguments));
        let fits = |input, spare: &mut Matrix| {
            (spare.rows(), spare.cols()) == (rows, cols) && plan.may_alias(output, InputId(input))
        };
        let spare = spares
            .iter_mut()
            .enumerate()
            .find_map(|(input, spare)| spare.take_if(|spare| fits(input, spare)));
        reuses |= spare.is_some();
        matrices.push(
            spare.map_or_else(|| Matrix::allocate(core, rows, cols, program.0.precision.storage()), Ok)?,
        );
    }
    let outputs = if reuses { Outputs::Given(&matrices) } else { Outputs::New(&matrices) };
    program
        .new_call(prepared, arguments, &InlineVec::from_iter(values), outputs)?
        .launch(core, Lifetime::Call)?;
    Ok(matrices)
}
