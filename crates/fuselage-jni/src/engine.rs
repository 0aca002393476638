//! The native methods of `Engine` and `Recording`.

use fuselage::{Borrowed, Engine, ErrorKind, Graph, GraphError, Recording};
use jni::objects::{JClass, JLongArray, JObject, JString};
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, EnvUnowned, jni_mangle, jni_sig, jni_str};

use crate::boundary::{Failure, Result, call, stop};
use crate::cells::{Cells, with_cell};
use crate::convert::{self, JStrings, ORDERS};
use crate::handles::{self, Handle, Held, Id};
use crate::interrupt::interruptible;
use crate::{builder, options, stack};

#[jni_mangle("io.fuselage.Engine")]
pub fn native_open(env: EnvUnowned, _: JClass, settings: JStrings) -> Id {
    call(env, |env| {
        let options = options::read(env, &settings)?;
        stack::on_large_stack(|| handles::add_engine(Engine::with_options(&options)?))
    })
}

#[jni_mangle("io.fuselage.Engine")]
pub fn native_diagnose<'a>(env: EnvUnowned<'a>, _: JClass, settings: JStrings) -> JString<'a> {
    call(env, |env| {
        let options = options::read(env, &settings)?;
        Ok(JString::new(env, stack::on_large_stack(|| Ok(fuselage::diagnose(&options).to_string()))?)?)
    })
}

/// The device, its name, the precision, the architecture and the reason for a fallback. What is absent is empty.
#[jni_mangle("io.fuselage.Engine")]
pub fn native_facts<'a>(env: EnvUnowned<'a>, _: JObject, engine: Handle<Engine>) -> JStrings<'a> {
    engine.call(env, |env, engine| {
        let facts = [
            engine.device().to_string(),
            engine.device_name().to_owned(),
            format!("{:?}", engine.precision()),
            engine.arch().map(|arch| arch.to_string()).unwrap_or_default(),
            engine.fallback_reason().unwrap_or_default().to_owned(),
        ];
        convert::java_strings(env, &facts)
    })
}

#[jni_mangle("io.fuselage.Engine")]
pub fn native_stream(env: EnvUnowned, _: JObject, engine: Handle<Engine>) -> jlong {
    engine.call(env, |_, engine| Ok(engine.stream() as jlong))
}

#[jni_mangle("io.fuselage.Engine")]
pub fn native_available_memory(env: EnvUnowned, _: JObject, engine: Handle<Engine>) -> jlong {
    engine.call(env, |_, engine| Ok(engine.available_memory()?.min(jlong::MAX as u64) as jlong))
}

/// In the order of the names in `Statistics.java`.
#[jni_mangle("io.fuselage.Engine")]
pub fn native_statistics<'a>(env: EnvUnowned<'a>, _: JObject, engine: Handle<Engine>) -> JLongArray<'a> {
    engine.call(env, |env, engine| {
        let totals = engine.statistics();
        let totals = [
            totals.plans,
            totals.compiles,
            totals.memory_hits,
            totals.disk_hits,
            totals.launches,
            totals.uploads,
            totals.upload_bytes,
            totals.downloads,
            totals.download_bytes,
            totals.live_bytes,
            totals.peak_scratch_bytes,
            totals.analyses,
            totals.analysis_nanoseconds,
            totals.analysis_bytes,
            engine.open_handles(),
        ];
        convert::java_longs(env, &totals)
    })
}

fn compile(engine: &Held<Engine>, graph: impl FnOnce() -> Result<Graph, GraphError> + Send) -> Result<Id> {
    stack::on_large_stack(|| engine.register(engine.compile_graph(graph()?)))
}

/// With no `outputs`, the script's own are taken.
#[jni_mangle("io.fuselage.Engine")]
pub fn native_compile(
    env: EnvUnowned,
    _: JObject,
    engine: Handle<Engine>,
    script: JString,
    outputs: JStrings,
) -> Id {
    engine.call(env, |env, engine| {
        let (script, outputs) = (script.try_to_string(env)?, convert::strings(env, &outputs)?);
        let outputs: Vec<_> = outputs.iter().map(String::as_str).collect();
        compile(&engine, || match outputs.is_empty() {
            true => Graph::parse(&script),
            false => Graph::parse_with_outputs(&script, &outputs),
        })
    })
}

#[jni_mangle("io.fuselage.Engine")]
pub fn native_compile_json(env: EnvUnowned, _: JObject, engine: Handle<Engine>, json: JString) -> Id {
    engine.call(env, |env, engine| {
        let json = json.try_to_string(env)?;
        compile(&engine, || Graph::from_json(&json))
    })
}

#[jni_mangle("io.fuselage.Engine")]
pub fn native_compile_steps(
    env: EnvUnowned,
    _: JObject,
    engine: Handle<Engine>,
    names: JStrings,
    code: JLongArray,
) -> Id {
    engine.call(env, |env, engine| {
        let (names, code) = (convert::strings(env, &names)?, convert::numbers(env, &code)?);
        compile(&engine, || builder::replay(&names, &code))
    })
}

#[jni_mangle("io.fuselage.Engine")]
pub fn native_matrix<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    engine: Handle<Engine>,
    rows: jlong,
    cols: jlong,
    cells: JObject<'a>,
) -> Id {
    engine.call(env, |env, engine| {
        let ((rows, cols), cells) = (convert::shape(rows, cols)?, Cells::new(env, cells)?);
        let (wanted, given) = (u128::from(rows) * u128::from(cols), cells.count);
        if wanted != given.into() {
            let why = format!("a {rows} x {cols} matrix has {wanted} cells, but {given} were given");
            return Err(Failure::new(ErrorKind::Shape, why));
        }
        engine.register(interruptible(|| {
            with_cell!(cells, T => engine.matrix_with::<T>(rows, cols, |first, piece| cells.fill(env, first, piece)))
        }).map_err(Failure::suggest_streaming)?)
    })
}

#[jni_mangle("io.fuselage.Engine")]
pub fn native_zeros(
    env: EnvUnowned,
    _: JObject,
    engine: Handle<Engine>,
    rows: jlong,
    cols: jlong,
    storage: jint,
) -> Id {
    engine.on_large_stack(env, |engine| {
        let (rows, cols) = convert::shape(rows, cols)?;
        engine.register(
            engine.zeros(rows, cols, convert::storage(storage)).map_err(Failure::suggest_streaming)?,
        )
    })
}

/// A `pitch` below 0 stands for packed cells.
#[jni_mangle("io.fuselage.Engine")]
pub fn native_borrow(
    env: EnvUnowned,
    _: JObject,
    engine: Handle<Engine>,
    address: jlong,
    rows: jlong,
    cols: jlong,
    storage: jint,
    order: jint,
    pitch: jlong,
    has_stream: jboolean,
    stream: jlong,
) -> Id {
    engine.on_large_stack(env, |engine| {
        let (rows, cols) = convert::shape(rows, cols)?;
        let memory = Borrowed::new(address as u64, rows, cols, convert::storage(storage))
            .order(ORDERS[order as usize]);
        let memory = u64::try_from(pitch).map_or(memory, |pitch| memory.pitch(pitch));
        let memory = if has_stream { memory.stream(stream as u64) } else { memory };
        // SAFETY: `Engine.unsafeBorrow` documents the contract of `borrow` for its own caller.
        engine.register(unsafe { engine.borrow(memory) }?)
    })
}

#[jni_mangle("io.fuselage.Engine")]
pub fn native_synchronize(env: EnvUnowned, _: JObject, engine: Handle<Engine>) {
    engine.call(env, |_, engine| Ok(interruptible(|| engine.synchronize())?));
}

#[jni_mangle("io.fuselage.Engine")]
pub fn native_release_memory(env: EnvUnowned, _: JObject, engine: Handle<Engine>) {
    engine.on_large_stack(env, |engine| {
        engine.release_memory();
        Ok(())
    });
}

pub fn run(env: &mut Env, runnable: &JObject) -> fuselage::Result<()> {
    env.call_method(runnable, jni_str!("run"), jni_sig!("()V"), &[]).map(drop).map_err(stop)
}

/// Gives nanoseconds.
#[jni_mangle("io.fuselage.Engine")]
pub fn native_time(env: EnvUnowned, _: JObject, engine: Handle<Engine>, calls: JObject) -> jlong {
    engine
        .call(env, |env, engine| Ok(interruptible(|| engine.time(|| run(env, &calls)))?.as_nanos() as jlong))
}

#[jni_mangle("io.fuselage.Engine")]
pub fn native_capture(env: EnvUnowned, _: JObject, engine: Handle<Engine>, calls: JObject) -> Id {
    engine.call(env, |env, engine| engine.register(engine.capture(|| run(env, &calls))?))
}

#[jni_mangle("io.fuselage.Recording")]
pub fn native_replay(env: EnvUnowned, _: JObject, recording: Handle<Recording>) {
    recording.on_large_stack(env, |recording| Ok(recording.replay()?));
}
