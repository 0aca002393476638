//! The native methods of `Cg`, `Lu`, `Solvers` and `Roofline`. Those of `Pairs` are in [`pairs`].

mod job;
mod pairs;

use std::sync::{Mutex, PoisonError};

use fuselage::{Engine, Matrix};
use fuselage_solvers::{Cg, Factors, Lu, Roof, Roofline, TaskKind, laplace, power, residual};
use jni::objects::{JClass, JLongArray, JObject, JString};
use jni::sys::{jboolean, jdouble, jlong};
use jni::{EnvUnowned, jni_mangle};

use crate::convert::{self, JStrings};
use crate::handles::{Handle, Id};
use crate::{engine, stack};

/// A size that Java has checked. 0 stands for the default.
fn chosen(size: jlong) -> Option<u64> {
    (size > 0).then_some(size as u64)
}

#[jni_mangle("io.fuselage.Cg")]
pub fn native_prepare(env: EnvUnowned, _: JClass, a: Handle<Matrix>, preconditioner: JString) -> Id {
    a.call(env, |env, a| {
        let preconditioner = convert::parse(env, &preconditioner)?;
        a.register(Mutex::new(job::silent(env, &a, |engine| Cg::new(engine, &a, preconditioner))?))
    })
}

/// Gives the id of `x`, the iterations and the bits of the residual.
#[jni_mangle("io.fuselage.Cg")]
pub fn native_iterate<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    cg: Handle<Mutex<Cg>>,
    b: Handle<Matrix>,
    tolerance: jdouble,
    max_iterations: jlong,
    listener: JObject,
) -> JLongArray<'a> {
    cg.call(env, |env, cg| {
        let b = b.get()?;
        let solution = job::run(env, &cg, &listener, |_, report| {
            let mut cg = cg.lock().unwrap_or_else(PoisonError::into_inner);
            cg.tolerance(tolerance).max_iterations(max_iterations as u64).solve_with(&b, report)
        })?;
        convert::java_longs(
            env,
            &[cg.register(solution.x)? as u64, solution.iterations, solution.residual.to_bits()],
        )
    })
}

#[jni_mangle("io.fuselage.Lu")]
pub fn native_factor(
    env: EnvUnowned,
    _: JClass,
    a: Handle<Matrix>,
    tiled: jboolean,
    tile: jlong,
    listener: JObject,
) -> Id {
    a.call(env, |env, a| {
        a.register(job::run(env, &a, &listener, |engine, report| {
            if tiled { Lu::tiled(engine, chosen(tile)) } else { Lu::pivoted(engine) }.factor_with(&a, report)
        })?)
    })
}

#[jni_mangle("io.fuselage.Lu")]
pub fn native_substitute(env: EnvUnowned, _: JObject, factors: Handle<Factors>, b: Handle<Matrix>) -> Id {
    factors.call(env, |env, factors| {
        let b = b.get()?;
        factors.register(job::silent(env, &factors, |_| factors.solve(&b))?)
    })
}

#[jni_mangle("io.fuselage.Lu")]
pub fn native_condition(env: EnvUnowned, _: JObject, factors: Handle<Factors>) -> jdouble {
    factors.call(env, |env, factors| job::silent(env, &factors, |_| factors.condition()))
}

#[jni_mangle("io.fuselage.Lu")]
pub fn native_packed(env: EnvUnowned, _: JObject, factors: Handle<Factors>) -> Id {
    factors.call(env, |_, factors| factors.register(factors.packed().clone()))
}

#[jni_mangle("io.fuselage.Lu")]
pub fn native_rows<'a>(env: EnvUnowned<'a>, _: JObject, factors: Handle<Factors>) -> JLongArray<'a> {
    factors.call(env, |env, factors| convert::java_longs(env, factors.rows()))
}

/// Gives four counts for each worker, in the order of `Lu.Tasks`.
#[jni_mangle("io.fuselage.Lu")]
pub fn native_tasks<'a>(env: EnvUnowned<'a>, _: JObject, factors: Handle<Factors>) -> JLongArray<'a> {
    const KINDS: [TaskKind; 4] = [TaskKind::Diagonal, TaskKind::Row, TaskKind::Column, TaskKind::Update];
    factors.call(env, |env, factors| {
        let counts = factors.tasks().into_iter().flat_map(|tasks| {
            (0..tasks.workers()).flat_map(|worker| KINDS.map(|kind| tasks.count(worker, kind)))
        });
        convert::java_longs(env, &Vec::from_iter(counts))
    })
}

#[jni_mangle("io.fuselage.Solvers")]
pub fn native_laplace(
    env: EnvUnowned,
    _: JClass,
    engine: Handle<Engine>,
    nx: jlong,
    ny: jlong,
    format: JString,
) -> Id {
    engine.call(env, |env, engine| {
        let (nx, ny, format) =
            (convert::count("nx", nx)?, convert::count("ny", ny)?, convert::parse(env, &format)?);
        engine.register(job::silent(env, &engine, |engine| laplace(engine, nx, ny, format))?)
    })
}

#[jni_mangle("io.fuselage.Solvers")]
pub fn native_power(
    env: EnvUnowned,
    _: JClass,
    a: Handle<Matrix>,
    x: Handle<Matrix>,
    exponent: jlong,
    listener: JObject,
) -> Id {
    a.call(env, |env, a| {
        let x = x.get()?;
        a.register(job::run(env, &a, &listener, |engine, report| {
            power(engine, &a, &x, exponent as u64, report)
        })?)
    })
}

#[jni_mangle("io.fuselage.Solvers")]
pub fn native_residual(
    env: EnvUnowned,
    _: JClass,
    a: Handle<Matrix>,
    x: Handle<Matrix>,
    b: Handle<Matrix>,
) -> jdouble {
    a.call(env, |env, a| {
        let (x, b) = (x.get()?, b.get()?);
        job::silent(env, &a, |engine| residual(engine, &a, &x, &b))
    })
}

/// Gives the table, the JSON and the SVG.
#[jni_mangle("io.fuselage.Roofline")]
pub fn native_record<'a>(
    env: EnvUnowned<'a>,
    _: JClass,
    engine: Handle<Engine>,
    calls: JObject,
) -> JStrings<'a> {
    engine.call(env, |env, engine| {
        let roof = stack::on_large_stack(|| Ok(Roof::measure(&engine)))?;
        let outer = job::MEASURING.replace(true);
        let recorded = roof.and_then(|roof| Roofline::record(&engine, roof, || engine::run(env, &calls)));
        job::MEASURING.set(outer);
        let (outcome, report) = recorded.map_err(|error| job::failure(env, error))?;
        outcome?;
        convert::java_strings(env, &[report.to_string(), report.to_json(), report.to_svg()])
    })
}
