//! The native methods of `Pairs`.

use std::sync::{Mutex, PoisonError};

use fuselage::{Engine, ErrorKind, Matrix};
use fuselage_solvers::{Cell, Pairs, Products, Schedule, Tally};
use jni::objects::{JClass, JDoubleArray, JLongArray, JObject, JString};
use jni::sys::{jint, jlong};
use jni::{Env, EnvUnowned, jni_mangle};

use super::chosen;
use super::job::{self, Report};
use crate::boundary::{Failure, Result, call};
use crate::convert;
use crate::handles::{Handle, Held, Id};

/// Runs `work` on the vectors of a handle, once other threads are done with them.
fn with<T: Send>(
    env: &mut Env,
    pairs: &Held<Mutex<Pairs>>,
    listener: &JObject,
    work: impl FnOnce(&mut Pairs, Report) -> fuselage_solvers::Result<T> + Send,
) -> Result<T> {
    job::run(env, pairs, listener, |_, report| {
        work(&mut pairs.lock().unwrap_or_else(PoisonError::into_inner), report)
    })
}

/// In the order of `Pairs.Tally`.
fn java_tally<'a>(env: &mut Env<'a>, tally: Tally) -> Result<JLongArray<'a>> {
    convert::java_longs(env, &[tally.checksum, tally.operations.to_bits(), tally.time.as_nanos() as u64])
}

fn schedule(env: &mut Env, vectors: jlong, blocks: jint) -> Result<Schedule> {
    let vectors = convert::count("the number of vectors", vectors)?;
    Schedule::new(vectors, chosen(blocks.into())).map_err(|error| job::failure(env, error))
}

/// A handle for the vectors that `make` gives, on the engine of `held`.
fn register_pairs(
    env: &mut Env,
    held: &Held<impl Sized>,
    cell: &JString,
    make: impl FnOnce(&Engine, Cell) -> fuselage_solvers::Result<Pairs> + Send,
) -> Result<Id> {
    let cell = convert::parse(env, cell)?;
    held.register(Mutex::new(job::silent(env, held, |engine| make(engine, cell))?))
}

#[jni_mangle("io.fuselage.Pairs")]
pub fn native_self_check(
    env: EnvUnowned,
    _: JClass,
    engine: Handle<Engine>,
    vectors: jlong,
    fields: jlong,
    blocks: jint,
    cell: JString,
) -> Id {
    engine.call(env, |env, engine| {
        let (schedule, fields) =
            (schedule(env, vectors, blocks)?, convert::count("the number of fields", fields)?);
        register_pairs(env, &engine, &cell, |engine, cell| Pairs::self_check(engine, schedule, fields, cell))
    })
}

#[jni_mangle("io.fuselage.Pairs")]
pub fn native_of_rows(env: EnvUnowned, _: JClass, matrix: Handle<Matrix>, blocks: jint, cell: JString) -> Id {
    matrix.call(env, |env, matrix| {
        register_pairs(env, &matrix, &cell, |engine, cell| {
            Pairs::of_rows(engine, &matrix, chosen(blocks.into()), cell)
        })
    })
}

#[jni_mangle("io.fuselage.Pairs")]
pub fn native_of_blocks(
    env: EnvUnowned,
    _: JClass,
    vectors: jlong,
    blocks: jint,
    left: jint,
    left_rows: Handle<Matrix>,
    right: jint,
    right_rows: Handle<Matrix>,
    cell: JString,
) -> Id {
    left_rows.call(env, |env, left_rows| {
        let (schedule, right_rows) = (schedule(env, vectors, blocks)?, right_rows.get()?);
        let given = [(left as u64, &*left_rows), (right as u64, &*right_rows)];
        register_pairs(env, &left_rows, &cell, |engine, cell| {
            Pairs::of_blocks(engine, schedule, &given, cell)
        })
    })
}

/// Gives the two blocks of each pair.
#[jni_mangle("io.fuselage.Pairs")]
pub fn native_schedule<'a>(env: EnvUnowned<'a>, _: JClass, vectors: jlong, blocks: jint) -> JLongArray<'a> {
    const MAX_PAIRS: usize = 1 << 24;
    call(env, |env| {
        let pairs = schedule(env, vectors, blocks)?.pairs();
        if pairs.len() > MAX_PAIRS {
            return Err(Failure::new(
                ErrorKind::Limit,
                format!("{} pairs of blocks are too many to list", pairs.len()),
            ));
        }
        convert::java_longs(env, &Vec::from_iter(pairs.flat_map(<[u64; 2]>::from)))
    })
}

#[jni_mangle("io.fuselage.Pairs")]
pub fn native_run_all<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    pairs: Handle<Mutex<Pairs>>,
    iterations: jlong,
    listener: JObject,
) -> JLongArray<'a> {
    pairs.call(env, |env, pairs| {
        let tally = with(env, &pairs, &listener, |pairs, report| pairs.run(iterations as u64, report))?;
        java_tally(env, tally)
    })
}

#[jni_mangle("io.fuselage.Pairs")]
pub fn native_run_pair<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    pairs: Handle<Mutex<Pairs>>,
    left: jint,
    right: jint,
) -> JLongArray<'a> {
    pairs.call(env, |env, pairs| {
        let tally =
            with(env, &pairs, &JObject::null(), |pairs, _| pairs.run_pair(left as u64, right as u64))?;
        java_tally(env, tally)
    })
}

#[jni_mangle("io.fuselage.Pairs")]
pub fn native_products<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    pairs: Handle<Mutex<Pairs>>,
    listener: JObject,
) -> JDoubleArray<'a> {
    pairs.call(env, |env, pairs| {
        let all = with(env, &pairs, &listener, |pairs, report| {
            let side = pairs.schedule().vectors();
            let mut all = zeroed_products(side, side)?;
            let place = |products: Products| {
                products.mirrored().for_each(|(i, j, cell)| all[(i * side + j) as usize] = cell)
            };
            pairs.products(place, report).map(|_| all)
        })?;
        convert::java_numbers(env, &all)
    })
}

#[jni_mangle("io.fuselage.Pairs")]
pub fn native_pair_products<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    pairs: Handle<Mutex<Pairs>>,
    left: jint,
    right: jint,
) -> JDoubleArray<'a> {
    pairs.call(env, |env, pairs| {
        let all = with(env, &pairs, &JObject::null(), |pairs, _| {
            let (rows, cols) = (pairs.schedule().block(left as u64)?, pairs.schedule().block(right as u64)?);
            let width = cols.end - cols.start;
            let mut all = zeroed_products(rows.end - rows.start, width)?;
            let place = |products: Products| {
                let inside = products.mirrored().filter(|(i, j, _)| rows.contains(i) && cols.contains(j));
                inside.for_each(|(i, j, cell)| {
                    all[((i - rows.start) * width + j - cols.start) as usize] = cell
                });
            };
            pairs.pair_products(left as u64, right as u64, place).map(|_| all)
        })?;
        convert::java_numbers(env, &all)
    })
}

/// Zeros for so many products, if a Java array can hold them.
fn zeroed_products(rows: u64, cols: u64) -> fuselage::Result<Vec<f64>> {
    let refuse =
        |kind, holder| fuselage::Error::new(kind, format!("{rows} x {cols} products do not fit {holder}"));
    let count = jint::try_from(rows * cols).map_err(|_| refuse(ErrorKind::Limit, "an array"))? as usize;
    let mut all = Vec::new();
    all.try_reserve_exact(count).map_err(|_| refuse(ErrorKind::OutOfMemory, "in memory"))?;
    all.resize(count, 0.0);
    Ok(all)
}
