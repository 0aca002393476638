//! The native methods of `Pairs`.

use std::sync::{Mutex, PoisonError};

use fuselage::{Engine, ErrorKind, Matrix};
use fuselage_solvers::{Pairs, Products, Schedule, Tally};
use jni::objects::{JClass, JDoubleArray, JLongArray, JObject, JString};
use jni::sys::{jint, jlong};
use jni::{Env, EnvUnowned, jni_mangle};

use super::chosen;
use super::job::{self, Report};
use crate::boundary::{Failure, Result, call};
use crate::convert;
use crate::handles::{self, Id, Kind};

impl Kind for Mutex<Pairs> {
    const NOUN: &str = "the set of vectors or its engine";
}

/// Runs `work` on the vectors of a handle, once other threads are done with them.
fn with<T: Send>(
    env: &mut Env,
    [engine, id]: [Id; 2],
    listener: &JObject,
    work: impl FnOnce(&mut Pairs, Report) -> fuselage_solvers::Result<T> + Send,
) -> Result<T> {
    let (pairs, engine) = (handles::get::<Mutex<Pairs>>(id)?, handles::get::<Engine>(engine)?);
    job::run(env, &engine, listener, |report| {
        work(&mut pairs.lock().unwrap_or_else(PoisonError::into_inner), report)
    })
}

/// In the order of `Pairs.Tally`.
fn java_tally<'a>(env: &mut Env<'a>, tally: Tally) -> Result<JLongArray<'a>> {
    convert::java_longs(
        env,
        &[tally.checksum as jlong, tally.operations.to_bits() as jlong, tally.time.as_nanos() as jlong],
    )
}

/// The rows of `matrix`, or if that is 0 the self-check's vectors.
#[jni_mangle("io.fuselage.Pairs")]
pub fn native_gather(
    env: EnvUnowned,
    _: JClass,
    engine: Id,
    matrix: Id,
    vectors: jlong,
    fields: jlong,
    blocks: jint,
    cell: JString,
) -> Id {
    call(env, |env| {
        let (engine, matrix) = (
            handles::get::<Engine>(engine)?,
            (matrix != 0).then(|| handles::get::<Matrix>(matrix)).transpose()?,
        );
        let (vectors, fields) = (
            convert::count("the number of vectors", vectors)?,
            convert::count("the number of fields", fields)?,
        );
        let (blocks, cell) = (chosen(blocks.into()), cell.try_to_string(env)?.parse()?);
        let pairs = job::run(env, &engine, &JObject::null(), |_| match &matrix {
            Some(matrix) => Pairs::of_rows(&engine, matrix, blocks, cell),
            None => Pairs::self_check(&engine, Schedule::new(vectors, blocks)?, fields, cell),
        })?;
        engine.adopt(Mutex::new(pairs))
    })
}

/// `given` has the number and the matrix of each block.
#[jni_mangle("io.fuselage.Pairs")]
pub fn native_gather_blocks(
    env: EnvUnowned,
    _: JClass,
    engine: Id,
    vectors: jlong,
    blocks: jint,
    given: JLongArray,
    cell: JString,
) -> Id {
    call(env, |env| {
        let (engine, cell) = (handles::get::<Engine>(engine)?, cell.try_to_string(env)?.parse()?);
        let (vectors, mut held) = (convert::count("the number of vectors", vectors)?, Vec::new());
        for &[block, matrix] in convert::numbers(env, &given)?.as_chunks().0 {
            held.push((convert::count("a block", block)?, handles::get::<Matrix>(matrix)?));
        }
        let given: Vec<_> = held.iter().map(|(block, matrix)| (*block, &**matrix)).collect();
        let pairs = job::run(env, &engine, &JObject::null(), |_| {
            Pairs::of_blocks(&engine, Schedule::new(vectors, chosen(blocks.into()))?, &given, cell)
        })?;
        engine.adopt(Mutex::new(pairs))
    })
}

/// Gives the two blocks of each pair.
#[jni_mangle("io.fuselage.Pairs")]
pub fn native_schedule<'a>(env: EnvUnowned<'a>, _: JClass, vectors: jlong, blocks: jint) -> JLongArray<'a> {
    const MOST_PAIRS: usize = 1 << 24;
    call(env, |env| {
        let schedule =
            Schedule::new(convert::count("the number of vectors", vectors)?, chosen(blocks.into()));
        let pairs = schedule.map_err(|error| job::failure(env, error))?.pairs();
        if pairs.len() > MOST_PAIRS {
            return Err(Failure::new(
                ErrorKind::Limit,
                format!("{} pairs of blocks are too many to list", pairs.len()),
            ));
        }
        convert::java_longs(
            env,
            &Vec::from_iter(pairs.flat_map(|(left, right)| [left as jlong, right as jlong])),
        )
    })
}

#[jni_mangle("io.fuselage.Pairs")]
pub fn native_run_all<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    engine: Id,
    id: Id,
    iterations: jlong,
    listener: JObject,
) -> JLongArray<'a> {
    call(env, |env| {
        let tally = with(env, [engine, id], &listener, |pairs, report| pairs.run(iterations as u64, report))?;
        java_tally(env, tally)
    })
}

#[jni_mangle("io.fuselage.Pairs")]
pub fn native_run_pair<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    engine: Id,
    id: Id,
    left: jint,
    right: jint,
) -> JLongArray<'a> {
    call(env, |env| {
        let tally =
            with(env, [engine, id], &JObject::null(), |pairs, _| pairs.run_pair(left as u64, right as u64))?;
        java_tally(env, tally)
    })
}

#[jni_mangle("io.fuselage.Pairs")]
pub fn native_products<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    engine: Id,
    id: Id,
    listener: JObject,
) -> JDoubleArray<'a> {
    call(env, |env| {
        let all = with(env, [engine, id], &listener, |pairs, report| {
            let side = pairs.schedule().vectors();
            let mut all = room(side, side)?;
            let place = |products: Products| {
                products.mirrored().for_each(|(i, j, cell)| all[(i * side + j) as usize] = cell)
            };
            pairs.products(place, report).map(|_| all)
        })?;
        java_doubles(env, &all)
    })
}

#[jni_mangle("io.fuselage.Pairs")]
pub fn native_pair_products<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    engine: Id,
    id: Id,
    left: jint,
    right: jint,
) -> JDoubleArray<'a> {
    call(env, |env| {
        let all = with(env, [engine, id], &JObject::null(), |pairs, _| {
            let (rows, cols) = (pairs.schedule().block(left as u64)?, pairs.schedule().block(right as u64)?);
            let width = cols.end - cols.start;
            let mut all = room(rows.end - rows.start, width)?;
            let place = |products: Products| {
                let inside = products.mirrored().filter(|(i, j, _)| rows.contains(i) && cols.contains(j));
                inside.for_each(|(i, j, cell)| {
                    all[((i - rows.start) * width + j - cols.start) as usize] = cell
                });
            };
            pairs.pair_products(left as u64, right as u64, place).map(|_| all)
        })?;
        java_doubles(env, &all)
    })
}

/// Zeros for so many products, if a Java array can hold them.
fn room(rows: u64, cols: u64) -> fuselage::Result<Vec<f64>> {
    let refuse =
        |kind, holder| fuselage::Error::new(kind, format!("{rows} x {cols} products do not fit {holder}"));
    let count = jint::try_from(rows * cols).map_err(|_| refuse(ErrorKind::Limit, "an array"))? as usize;
    let mut all = Vec::new();
    all.try_reserve_exact(count).map_err(|_| refuse(ErrorKind::OutOfMemory, "in memory"))?;
    all.resize(count, 0.0);
    Ok(all)
}

fn java_doubles<'a>(env: &mut Env<'a>, numbers: &[f64]) -> Result<JDoubleArray<'a>> {
    let array = JDoubleArray::new(env, numbers.len())?;
    array.set_region(env, 0, numbers)?;
    Ok(array)
}
