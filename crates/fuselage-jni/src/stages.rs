//! The native method of `Stages`, which goes through a program's steps and lets Java compute each stage.

use fuselage::internal::distributed::{self, Operand, Runner};
use fuselage::{Description, Precision, Program, Storage};
use jni::objects::{JLongArray, JObject};
use jni::refs::Global;
use jni::sys::{jboolean, jlong};
use jni::{EnvUnowned, jni_mangle, jni_sig, jni_str};

use crate::boundary::Failure;
use crate::convert::{self, JStrings};
use crate::explain::with_descriptions;
use crate::handles::{Handle, Held};
use crate::interrupt::interruptible;
use crate::stack::in_java;

struct JavaRunner<'a> {
    stages: &'a Global<JObject<'static>>,
    program: &'a Held<Program>,
}

impl Runner for JavaRunner<'_> {
    fn run(
        &mut self,
        stage: &Program,
        inputs: &[Operand],
        live: &[u64],
        is_last: bool,
    ) -> fuselage::Result<Vec<Description>> {
        let codes = Vec::from_iter(inputs.iter().flat_map(|&input| match input {
            Operand::Number(number) => [-1, number.to_bits() as jlong],
            Operand::Matrix(id) => [id as jlong, 0],
        }));
        let sizes = in_java(|env| {
            let (codes, live) = (convert::java_numbers(env, &codes)?, convert::java_longs(env, live)?);
            let stage = self.program.register(stage.clone())?;
            let arguments = [stage.into(), (&codes).into(), (&live).into(), is_last.into()];
            let sizes =
                env.call_method(self.stages, jni_str!("run"), jni_sig!("(J[J[JZ)[J"), &arguments)?.l()?;
            let sizes = env.cast_local::<JLongArray>(sizes)?;
            convert::numbers(env, &sizes)
        });
        let describe = |&[rows, cols, entries]: &[jlong; 3]| match u64::try_from(entries) {
            Ok(entries) => Description::sparse(rows as u64, cols as u64, Storage::F64).entries(entries),
            Err(_) => Description::matrix(rows as u64, cols as u64, Storage::F64),
        };
        Ok(sizes.map_err(Failure::into_error)?.as_chunks().0.iter().map(describe).collect())
    }

    fn scalar(&mut self, matrix: u64) -> fuselage::Result<f64> {
        in_java(|env| {
            let arguments = [(matrix as jlong).into()];
            Ok(env.call_method(self.stages, jni_str!("scalar"), jni_sig!("(J)D"), &arguments)?.d()?)
        })
        .map_err(Failure::into_error)
    }
}

/// The inputs come as for `explain`.
#[jni_mangle("io.fuselage.Stages")]
pub fn native_drive(
    env: EnvUnowned,
    stages: JObject,
    program: Handle<Program>,
    inputs: JLongArray,
    shapes: JLongArray,
    formats: JStrings,
    is_f32: jboolean,
    spread_rows: jlong,
) {
    program.call(env, |env, program| {
        let mut runner = JavaRunner { stages: &env.new_global_ref(&stages)?, program: &program };
        let precision = if is_f32 { Precision::F32 } else { Precision::F64 };
        with_descriptions(env, &program, (&inputs, &shapes, &formats), |inputs| {
            Ok(interruptible(|| {
                distributed::drive(&program, inputs, (precision, spread_rows as u64), &mut runner)
            })?)
        })
    });
}
