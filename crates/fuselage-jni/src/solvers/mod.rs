//! The native methods of `Cg`, `Lu`, `Solvers` and `Roofline`. Those of `Pairs` are in [`pairs`].

mod job;
mod pairs;

use std::sync::{Mutex, PoisonError};

use fuselage::{Engine, Matrix};
use fuselage_solvers::{Cg, Factors, Lu, Roof, Roofline, TaskKind};
use jni::objects::{JClass, JLongArray, JObject, JString};
use jni::sys::{jboolean, jdouble, jlong};
use jni::{EnvUnowned, jni_mangle};

use crate::boundary::call;
use crate::convert::{self, JStrings};
use crate::handles::{self, Id, Kind};
use crate::{engine, stack};

impl Kind for Mutex<Cg> {
    const NOUN: &str = "the solver or its engine";
}

impl Kind for Factors {
    const NOUN: &str = "the factorisation or its engine";
}

/// Java's sizes are checked there, and 0 asks for the default.
fn chosen(size: jlong) -> Option<u64> {
    (size > 0).then_some(size as u64)
}

#[jni_mangle("io.fuselage.Cg")]
pub fn native_prepare(env: EnvUnowned, _: JClass, engine: Id, a: Id, preconditioner: JString) -> Id {
    call(env, |env| {
        let (engine, a) = (handles::get::<Engine>(engine)?, handles::get::<Matrix>(a)?);
        let preconditioner = preconditioner.try_to_string(env)?.parse()?;
        let cg = job::run(env, &engine, &JObject::null(), |_| Cg::new(&engine, &a, preconditioner))?;
        engine.adopt(Mutex::new(cg))
    })
}

/// Gives the id of `x`, the iterations and the bits of the residual.
#[jni_mangle("io.fuselage.Cg")]
pub fn native_iterate<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    engine: Id,
    id: Id,
    b: Id,
    tolerance: jdouble,
    max_iterations: jlong,
    listener: JObject,
) -> JLongArray<'a> {
    call(env, |env| {
        let (cg, b) = (handles::get::<Mutex<Cg>>(id)?, handles::get::<Matrix>(b)?);
        let solution = job::run(env, &*handles::get::<Engine>(engine)?, &listener, |report| {
            let mut cg = cg.lock().unwrap_or_else(PoisonError::into_inner);
            cg.tolerance(tolerance).max_iterations(max_iterations as u64).solve_with(&b, report)
        })?;
        let facts =
            [cg.adopt(solution.x)?, solution.iterations as jlong, solution.residual.to_bits() as jlong];
        convert::java_longs(env, &facts)
    })
}

#[jni_mangle("io.fuselage.Lu")]
pub fn native_factor(
    env: EnvUnowned,
    _: JClass,
    engine: Id,
    a: Id,
    tiled: jboolean,
    tile: jlong,
    listener: JObject,
) -> Id {
    call(env, |env| {
        let (engine, a) = (handles::get::<Engine>(engine)?, handles::get::<Matrix>(a)?);
        engine.adopt(job::run(env, &engine, &listener, |report| {
            if tiled { Lu::tiled(&engine, chosen(tile)) } else { Lu::pivoted(&engine) }
                .factor_with(&a, report)
        })?)
    })
}

#[jni_mangle("io.fuselage.Lu")]
pub fn native_substitute(env: EnvUnowned, _: JObject, engine: Id, id: Id, b: Id) -> Id {
    call(env, |env| {
        let (factors, b) = (handles::get::<Factors>(id)?, handles::get::<Matrix>(b)?);
        factors
            .adopt(job::run(env, &*handles::get::<Engine>(engine)?, &JObject::null(), |_| factors.solve(&b))?)
    })
}

#[jni_mangle("io.fuselage.Lu")]
pub fn native_packed(env: EnvUnowned, _: JObject, id: Id) -> Id {
    call(env, |_| handles::get::<Factors>(id).and_then(|factors| factors.adopt(factors.packed().clone())))
}

#[jni_mangle("io.fuselage.Lu")]
pub fn native_rows<'a>(env: EnvUnowned<'a>, _: JObject, id: Id) -> JLongArray<'a> {
    call(env, |env| {
        convert::java_longs(
            env,
            &Vec::from_iter(handles::get::<Factors>(id)?.rows().iter().map(|&row| row as jlong)),
        )
    })
}

/// Gives four counts for each worker, in the order of `Lu.Tasks`.
#[jni_mangle("io.fuselage.Lu")]
pub fn native_tasks<'a>(env: EnvUnowned<'a>, _: JObject, id: Id) -> JLongArray<'a> {
    const KINDS: [TaskKind; 4] = [TaskKind::Diagonal, TaskKind::Row, TaskKind::Column, TaskKind::Update];
    call(env, |env| {
        let factors = handles::get::<Factors>(id)?;
        let counts = factors.tasks().into_iter().flat_map(|tasks| {
            (0..tasks.workers()).flat_map(|worker| KINDS.map(|kind| tasks.count(worker, kind) as jlong))
        });
        convert::java_longs(env, &Vec::from_iter(counts))
    })
}

#[jni_mangle("io.fuselage.Solvers")]
pub fn native_laplace(env: EnvUnowned, _: JClass, engine: Id, nx: jlong, ny: jlong, format: JString) -> Id {
    call(env, |env| {
        let (engine, format) = (handles::get::<Engine>(engine)?, format.try_to_string(env)?.parse()?);
        let (nx, ny) = (convert::count("nx", nx)?, convert::count("ny", ny)?);
        engine.adopt(job::run(env, &engine, &JObject::null(), |_| {
            fuselage_solvers::laplace(&engine, nx, ny, format)
        })?)
    })
}

#[jni_mangle("io.fuselage.Solvers")]
pub fn native_power(
    env: EnvUnowned,
    _: JClass,
    engine: Id,
    a: Id,
    x: Id,
    exponent: jlong,
    listener: JObject,
) -> Id {
    call(env, |env| {
        let (engine, a, x) =
            (handles::get::<Engine>(engine)?, handles::get::<Matrix>(a)?, handles::get::<Matrix>(x)?);
        engine.adopt(job::run(env, &engine, &listener, |report| {
            fuselage_solvers::power(&engine, &a, &x, exponent as u64, report)
        })?)
    })
}

#[jni_mangle("io.fuselage.Solvers")]
pub fn native_residual(env: EnvUnowned, _: JClass, engine: Id, a: Id, x: Id, b: Id) -> jdouble {
    call(env, |env| {
        let (engine, [a, x, b]) = (handles::get::<Engine>(engine)?, [a, x, b].map(handles::get::<Matrix>));
        let (a, x, b) = (a?, x?, b?);
        job::run(env, &engine, &JObject::null(), |_| fuselage_solvers::residual(&engine, &a, &x, &b))
    })
}

/// Gives the table, the JSON and the SVG.
#[jni_mangle("io.fuselage.Roofline")]
pub fn native_record<'a>(env: EnvUnowned<'a>, _: JClass, engine: Id, calls: JObject) -> JStrings<'a> {
    call(env, |env| {
        let engine = handles::get::<Engine>(engine)?;
        let roof = stack::roomy(|| Ok(Roof::measure(&engine)))?;
        let outer = job::MEASURING.replace(true);
        let recorded = roof.and_then(|roof| Roofline::record(&engine, roof, || engine::run(env, &calls)));
        job::MEASURING.set(outer);
        let (outcome, report) = recorded.map_err(|error| job::failure(env, error))?;
        outcome?;
        convert::java_strings(env, &[report.to_string(), report.to_json(), report.to_svg()])
    })
}
