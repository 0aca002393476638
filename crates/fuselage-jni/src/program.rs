//! The native methods of `Program`, `Results` and `Bound`.
//!
//! Java resolves names, so a call brings no strings. Its inputs come in the program's order, two numbers for each:
//! the id of a matrix and 0, or 0 and the bits of a number. Its outputs come as ids.

use std::sync::{PoisonError, RwLock};

use fuselage::{Bound, ErrorKind, Matrix, Program, Value};
use jni::objects::{JLongArray, JObject, JString};
use jni::sys::{jboolean, jdouble, jint, jlong};
use jni::{Env, EnvUnowned, jni_mangle};

use crate::boundary::{Failure, Result};
use crate::convert::{self, JStrings};
use crate::handles::{Handle, Held, Id};
use crate::interrupt::interruptible;
use crate::{InlineVec, stack};

/// The value of a Java `Results`: each output in the program's order, or `None` if it went to a stream's sink.
pub type Outputs = Vec<Option<Matrix>>;

pub enum Input {
    Number(f64),
    Matrix(Held<Matrix>),
}

impl Input {
    fn new(name: &str, id: Id, bits: jlong) -> Result<Self> {
        if id == 0 {
            Ok(Self::Number(f64::from_bits(bits as u64)))
        } else {
            matrix_for(name, id).map(Self::Matrix)
        }
    }

    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Number(number) => Value::Number(*number),
            Self::Matrix(matrix) => Value::Matrix(matrix),
        }
    }
}

fn matrix_for(name: &str, id: Id) -> Result<Held<Matrix>> {
    Handle::new(id).get().map_err(|_| Failure::Closed(format!("the matrix for `{name}`")))
}

/// The inputs of a program, from their two numbers each.
pub fn look_up_inputs(program: &Program, codes: &[jlong]) -> Result<InlineVec<Input>> {
    let mut held = InlineVec::new();
    for (name, &[id, bits]) in program.inputs().iter().zip(codes.as_chunks().0) {
        held.push(Input::new(name, id, bits)?);
    }
    Ok(held)
}

/// Looks up the inputs of a program, and runs `work` on them on the large stack.
pub fn with_inputs<T>(
    env: &Env,
    program: &Program,
    inputs: &JLongArray,
    work: impl FnOnce(&[(&str, Value)]) -> Result<T> + Send,
) -> Result<T> {
    let codes = convert::numbers(env, inputs)?;
    stack::on_large_stack(|| {
        let (names, held) = (program.inputs(), look_up_inputs(program, &codes)?);
        let inputs: InlineVec<_> =
            names.iter().map(String::as_str).zip(held.iter().map(Input::value)).collect();
        work(&inputs).map_err(Failure::suggest_streaming)
    })
}

/// The same with outputs.
fn with_outputs<T>(
    env: &Env,
    program: &Program,
    (inputs, outputs): (&JLongArray, &JLongArray),
    work: impl FnOnce(&[(&str, Value)], &[(&str, &Matrix)]) -> Result<T> + Send,
) -> Result<T> {
    let ids = convert::numbers(env, outputs)?;
    with_inputs(env, program, inputs, |inputs| {
        let held: InlineVec<_> =
            program.outputs().zip(ids).map(|(name, id)| matrix_for(name, id)).collect::<Result<_>>()?;
        let outputs: InlineVec<_> = program.outputs().zip(held.iter().map(|matrix| &**matrix)).collect();
        work(inputs, &outputs)
    })
}

/// Makes a call that an interrupt ends if the program has steps. Any other runs to its end, and pays for no poll.
fn stoppable<T>(program: &Program, call: impl FnOnce() -> T) -> T {
    if program.graph().steps().is_empty() { call() } else { interruptible(call) }
}

/// The lists are in the order of `Program.NameList`.
#[jni_mangle("io.fuselage.Program")]
pub fn native_names<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    program: Handle<Program>,
    list: jint,
) -> JStrings<'a> {
    program.call(env, |env, program| {
        let outputs: Vec<_> = program.outputs().map(str::to_owned).collect();
        convert::java_strings(
            env,
            [program.inputs(), program.graph().unused_inputs(), &outputs][list as usize],
        )
    })
}

#[jni_mangle("io.fuselage.Program")]
pub fn native_print<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    program: Handle<Program>,
    json: jboolean,
) -> JString<'a> {
    program.call(env, |env, program| {
        let text = stack::on_large_stack(|| {
            Ok(if json { program.graph().to_json() } else { program.graph().to_string() })
        })?;
        Ok(JString::new(env, text)?)
    })
}

#[jni_mangle("io.fuselage.Program")]
pub fn native_run(env: EnvUnowned, _: JObject, program: Handle<Program>, inputs: JLongArray) -> Id {
    program.call(env, |env, program| {
        with_inputs(env, &program, &inputs, |inputs| {
            program.register(Outputs::from_iter(
                stoppable(&program, || program.run(inputs))?.iter().map(|(_, matrix)| Some(matrix.clone())),
            ))
        })
    })
}

#[jni_mangle("io.fuselage.Program")]
pub fn native_run_into(
    env: EnvUnowned,
    _: JObject,
    program: Handle<Program>,
    inputs: JLongArray,
    outputs: JLongArray,
) {
    program.call(env, |env, program| {
        with_outputs(env, &program, (&inputs, &outputs), |inputs, outputs| {
            Ok(stoppable(&program, || program.run_into(inputs, outputs))?)
        })
    });
}

#[jni_mangle("io.fuselage.Program")]
pub fn native_bind(
    env: EnvUnowned,
    _: JObject,
    program: Handle<Program>,
    inputs: JLongArray,
    outputs: JLongArray,
) -> Id {
    program.call(env, |env, program| {
        with_outputs(env, &program, (&inputs, &outputs), |inputs, outputs| {
            program.register(RwLock::new(program.bind(inputs, outputs)?))
        })
    })
}

fn output(outputs: &Outputs, position: jint) -> Result<&Matrix> {
    let sunk =
        || Failure::new(ErrorKind::Argument, "this output went to its sink, so the results do not have it");
    outputs[position as usize].as_ref().ok_or_else(sunk)
}

#[jni_mangle("io.fuselage.Results")]
pub fn native_matrix(env: EnvUnowned, _: JObject, results: Handle<Outputs>, position: jint) -> Id {
    results.call(env, |_, results| results.register(output(&results, position)?.clone()))
}

#[jni_mangle("io.fuselage.Results")]
pub fn native_scalar(env: EnvUnowned, _: JObject, results: Handle<Outputs>, position: jint) -> jdouble {
    results.call(env, |_, results| {
        let matrix = output(&results, position)?;
        Ok(interruptible(|| matrix.scalar())?)
    })
}

#[jni_mangle("io.fuselage.Bound")]
pub fn native_launch(env: EnvUnowned, _: JObject, bound: Handle<RwLock<Bound>>) {
    bound.on_large_stack(env, |bound| Ok(bound.read().unwrap_or_else(PoisonError::into_inner).launch()?));
}

#[jni_mangle("io.fuselage.Bound")]
pub fn native_set(env: EnvUnowned, _: JObject, bound: Handle<RwLock<Bound>>, name: JString, number: jdouble) {
    bound.call(env, |env, bound| {
        let name = name.try_to_string(env)?;
        Ok(bound.write().unwrap_or_else(PoisonError::into_inner).set(&name, number)?)
    });
}
