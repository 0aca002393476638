//! The native methods of `Program`, `Results` and `Bound`.
//!
//! Java resolves names, so a call brings no strings. Its inputs come in the program's order, two numbers for each:
//! the id of a matrix and 0, or 0 and the bits of a number. Its outputs come as ids.

use std::sync::{PoisonError, RwLock};

use fuselage::{Bound, Description, Matrix, Program, Results, Value};
use jni::objects::{JLongArray, JObject, JString};
use jni::sys::{jboolean, jdouble, jint, jlong};
use jni::{Env, EnvUnowned, jni_mangle};

use crate::boundary::{Failure, Result, call};
use crate::convert::{self, JStrings};
use crate::handles::{self, Held, Id};
use crate::interrupt::interruptible;
use crate::{Few, stack};

enum Input {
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

    fn value(&self) -> Value<'_> {
        match self {
            Self::Number(number) => Value::Number(*number),
            Self::Matrix(matrix) => Value::Matrix(matrix),
        }
    }
}

fn matrix_for(name: &str, id: Id) -> Result<Held<Matrix>> {
    handles::get(id).map_err(|_| Failure::Closed(format!("the matrix for `{name}`")))
}

/// Looks up a program and its inputs, and runs `work` on them.
fn with_inputs<T>(
    env: &Env,
    id: Id,
    inputs: &JLongArray,
    work: impl FnOnce(&Held<Program>, &[(&str, Value)]) -> Result<T> + Send,
) -> Result<T> {
    let (program, codes) = (handles::get::<Program>(id)?, convert::numbers(env, inputs)?);
    stack::roomy(|| {
        let (names, mut held) = (program.inputs(), Few::new());
        for (name, &[id, bits]) in names.iter().zip(codes.as_chunks().0) {
            held.push(Input::new(name, id, bits)?);
        }
        let inputs: Few<_> = names.iter().map(String::as_str).zip(held.iter().map(Input::value)).collect();
        work(&program, &inputs)
    })
}

/// The same with outputs.
fn with_outputs<T>(
    env: &Env,
    id: Id,
    (inputs, outputs): (&JLongArray, &JLongArray),
    work: impl FnOnce(&Held<Program>, &[(&str, Value)], &[(&str, &Matrix)]) -> Result<T> + Send,
) -> Result<T> {
    let ids = convert::numbers(env, outputs)?;
    with_inputs(env, id, inputs, |program, inputs| {
        let held: Few<_> =
            program.outputs().zip(ids).map(|(name, id)| matrix_for(name, id)).collect::<Result<_>>()?;
        let outputs: Few<_> = program.outputs().zip(held.iter().map(|matrix| &**matrix)).collect();
        work(program, inputs, &outputs)
    })
}

/// The lists are in the order of `Program.NameList`.
#[jni_mangle("io.fuselage.Program")]
pub fn native_names<'a>(env: EnvUnowned<'a>, _: JObject, id: Id, list: jint) -> JStrings<'a> {
    call(env, |env| {
        let program = handles::get::<Program>(id)?;
        let outputs: Vec<_> = program.outputs().map(str::to_owned).collect();
        convert::java_strings(
            env,
            [program.inputs(), program.graph().unused_inputs(), &outputs][list as usize],
        )
    })
}

#[jni_mangle("io.fuselage.Program")]
pub fn native_print<'a>(env: EnvUnowned<'a>, _: JObject, id: Id, json: jboolean) -> JString<'a> {
    call(env, |env| {
        let program = handles::get::<Program>(id)?;
        let text =
            stack::roomy(|| Ok(if json { program.graph().to_json() } else { program.graph().to_string() }))?;
        Ok(JString::new(env, text)?)
    })
}

#[jni_mangle("io.fuselage.Program")]
pub fn native_run(env: EnvUnowned, _: JObject, id: Id, inputs: JLongArray) -> Id {
    call(env, |env| with_inputs(env, id, &inputs, |program, inputs| program.adopt(program.run(inputs)?)))
}

#[jni_mangle("io.fuselage.Program")]
pub fn native_run_into(env: EnvUnowned, _: JObject, id: Id, inputs: JLongArray, outputs: JLongArray) {
    call(env, |env| {
        with_outputs(env, id, (&inputs, &outputs), |program, inputs, outputs| {
            Ok(program.run_into(inputs, outputs)?)
        })
    });
}

#[jni_mangle("io.fuselage.Program")]
pub fn native_bind(env: EnvUnowned, _: JObject, id: Id, inputs: JLongArray, outputs: JLongArray) -> Id {
    call(env, |env| {
        with_outputs(env, id, (&inputs, &outputs), |program, inputs, outputs| {
            program.adopt(RwLock::new(program.bind(inputs, outputs)?))
        })
    })
}

/// `shapes` has six numbers for each input that is given as a shape: its position, rows, columns, storage, entries
/// and longest row. `formats` has its format, which is empty if it is dense.
pub fn with_descriptions<T>(
    env: &mut Env,
    id: Id,
    (inputs, shapes, formats): (&JLongArray, &JLongArray, &JStrings),
    work: impl FnOnce(&Held<Program>, &[(&str, Description)]) -> Result<T> + Send,
) -> Result<T> {
    let (shapes, formats) = (convert::numbers(env, shapes)?, convert::strings(env, formats)?);
    with_inputs(env, id, inputs, |program, inputs| {
        let mut inputs: Vec<_> =
            inputs.iter().map(|&(name, value)| (name, Description::from(value))).collect();
        for (&[position, rows, cols, storage, entries, longest_row], format) in
            shapes.as_chunks().0.iter().zip(&formats)
        {
            let ((rows, cols), storage) = (convert::shape(rows, cols)?, convert::storage(storage as jint));
            inputs[position as usize].1 = match format.as_str() {
                "" => Description::matrix(rows, cols, storage),
                format => Description::sparse(rows, cols, storage)
                    .entries(convert::count("the number of entries", entries)?)
                    .longest_row(convert::count("the longest row", longest_row)?)
                    .format(format.parse()?),
            };
        }
        work(program, &inputs)
    })
}

/// Gives the text, the JSON, the drawing, the bytes moved and unfused, and then each operator's template.
#[jni_mangle("io.fuselage.Program")]
pub fn native_explain<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    id: Id,
    inputs: JLongArray,
    shapes: JLongArray,
    formats: JStrings,
) -> JStrings<'a> {
    call(env, |env| {
        let parts = with_descriptions(env, id, (&inputs, &shapes, &formats), |program, inputs| {
            let plan = program.explain(inputs)?;
            let mut parts = vec![plan.to_string(), plan.to_json(), plan.to_graphviz()];
            parts.extend(
                [plan.moved_bytes, plan.unfused_bytes].map(|bytes| bytes.min(jlong::MAX as u64).to_string()),
            );
            parts.extend(plan.operators.iter().map(|operator| operator.template.to_owned()));
            Ok(parts)
        })?;
        convert::java_strings(env, &parts)
    })
}

fn output(results: &Results, position: jint) -> &Matrix {
    results.iter().nth(position as usize).expect("Java has the same outputs").1
}

#[jni_mangle("io.fuselage.Results")]
pub fn native_matrix(env: EnvUnowned, _: JObject, id: Id, position: jint) -> Id {
    call(env, |_| {
        let results = handles::get::<Results>(id)?;
        results.adopt(output(&results, position).clone())
    })
}

#[jni_mangle("io.fuselage.Results")]
pub fn native_scalar(env: EnvUnowned, _: JObject, id: Id, position: jint) -> jdouble {
    call(env, |_| {
        let results = handles::get::<Results>(id)?;
        Ok(interruptible(|| output(&results, position).scalar())?)
    })
}

#[jni_mangle("io.fuselage.Bound")]
pub fn native_launch(env: EnvUnowned, _: JObject, id: Id) {
    call(env, |_| {
        let bound = handles::get::<RwLock<Bound>>(id)?;
        stack::roomy(|| Ok(bound.read().unwrap_or_else(PoisonError::into_inner).launch()?))
    });
}

#[jni_mangle("io.fuselage.Bound")]
pub fn native_set(env: EnvUnowned, _: JObject, id: Id, name: JString, number: jdouble) {
    call(env, |env| {
        let (bound, name) = (handles::get::<RwLock<Bound>>(id)?, name.try_to_string(env)?);
        Ok(bound.write().unwrap_or_else(PoisonError::into_inner).set(&name, number)?)
    });
}
