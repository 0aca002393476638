//! The native method of `Streaming`.
//!
//! A stream reads blocks and delivers results on several threads. Each sends its callback to the Java thread as a
//! [`Request`], and waits for the reply.

use std::ops::Range;
use std::sync::mpsc::{self, Sender};

use fuselage::stream::{Input, Progress, Source};
use fuselage::{Description, Engine, Error, ErrorKind, Matrix, Program, Value};
use jni::objects::{JLongArray, JObject};
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, EnvUnowned, jni_mangle, jni_sig, jni_str};

use crate::boundary::{Failure, Result};
use crate::convert::{self, JStrings};
use crate::handles::{Handle, Held, Id};
use crate::program::{self, Outputs};
use crate::{explain, logging, worker};

/// A callback for the Java thread to make. Inputs and outputs are named by their positions in the program.
enum Request {
    Read { input: usize, rows: Range<u64>, reply: Sender<Matrix> },
    CountEntries { input: usize, rows: Range<u64>, reply: Sender<u64> },
    Deliver { output: usize, block: Matrix, first_row: u64, reply: Sender<()> },
    Report { progress: Progress, reply: Sender<()> },
    Print { line: String, reply: Sender<bool> },
}

/// Sends a request and waits for its reply. None comes once a callback has thrown, or the Java thread is interrupted.
fn ask<T>(java: &Sender<Request>, request: impl FnOnce(Sender<T>) -> Request) -> fuselage::Result<T> {
    let (reply, answer) = mpsc::channel();
    _ = java.send(request(reply));
    answer.recv().map_err(|_| Error::new(ErrorKind::Interrupted, "the stream has stopped"))
}

/// A Java `RowSource`.
struct JavaSource<'a> {
    input: usize,
    description: Description,
    java: &'a Sender<Request>,
}

impl Source for JavaSource<'_> {
    fn description(&self) -> Description {
        self.description
    }

    fn read(&self, _: &Engine, rows: Range<u64>) -> fuselage::Result<Matrix> {
        ask(self.java, |reply| Request::Read { input: self.input, rows, reply })
    }

    fn entries(&self, rows: Range<u64>) -> fuselage::Result<u64> {
        ask(self.java, |reply| Request::CountEntries { input: self.input, rows, reply })
    }
}

/// The inputs come as for `explain`, with a shape for each source. `sinks` has the positions of the outputs that go
/// to one. `block_rows` is 0 if only the memory bounds a block, and `is_forced` if the user has set it.
#[jni_mangle("io.fuselage.Streaming")]
pub fn native_run(
    env: EnvUnowned,
    streaming: JObject,
    program: Handle<Program>,
    inputs: JLongArray,
    shapes: JLongArray,
    formats: JStrings,
    sinks: JLongArray,
    block_rows: jlong,
    is_forced: jboolean,
) -> Id {
    program.call(env, |env, program| {
        let held = program::look_up_inputs(&program, &convert::numbers(env, &inputs)?)?;
        let values = Vec::from_iter(held.iter().map(program::Input::value));
        let (shapes, sinks) = (explain::read_shapes(env, &shapes, &formats)?, convert::numbers(env, &sinks)?);
        let outputs = worker::run(
            &*program.engine()?,
            |java| {
                let printer = java.clone();
                let print =
                    move |line: &str| ask(&printer, |reply| Request::Print { line: line.into(), reply });
                logging::relaying(
                    move |line| print(line).unwrap_or(false),
                    || stream(&program, &values, &shapes, &sinks, (block_rows as u64, is_forced), java),
                )
            },
            |request| {
                let Some(request) = request else { return Ok(()) };
                env.with_local_frame(jni::DEFAULT_LOCAL_FRAME_CAPACITY, |env| {
                    serve(env, &streaming, &program, request)
                })
            },
        )?;
        program.register(outputs?)
    })
}

/// The worker's side.
fn stream(
    program: &Program,
    values: &[Value],
    shapes: &[(usize, Description)],
    sinks: &[jlong],
    (block_rows, is_forced): (u64, bool),
    java: &Sender<Request>,
) -> fuselage::Result<Outputs> {
    let sources =
        Vec::from_iter(shapes.iter().map(|&(input, description)| JavaSource { input, description, java }));
    let names = program.inputs().iter().map(String::as_str);
    let mut inputs = Vec::from_iter(names.zip(values.iter().copied().map(Input::Value)));
    sources.iter().for_each(|source| inputs[source.input].1 = source.into());

    let mut stream = program.stream(&inputs).progress(|progress| {
        // The listener hears of blocks, and not of turns.
        if progress.pass > 0 {
            _ = ask(java, |reply| Request::Report { progress, reply });
        }
    });
    if block_rows > 0 {
        stream = if is_forced { stream.block_rows(block_rows) } else { stream.max_read_rows(block_rows) };
    }
    for (output, name) in
        program.outputs().enumerate().filter(|&(output, _)| sinks.contains(&(output as jlong)))
    {
        stream = stream.sink(name, move |block| {
            let (first_row, block) = (block.first_row, block.matrix.clone());
            ask(java, |reply| Request::Deliver { output, block, first_row, reply })
        });
    }
    let mut kept = stream.run()?;
    Ok(program.outputs().map(|name| kept.remove(name)).collect())
}

/// The Java thread's side. If a callback throws, this fails and leaves the exception pending for the caller.
fn serve(env: &mut Env, streaming: &JObject, program: &Held<Program>, request: Request) -> Result<()> {
    let range = |input: usize, rows: Range<u64>| {
        [(input as jint).into(), (rows.start as jlong).into(), ((rows.end - rows.start) as jlong).into()]
    };
    match request {
        Request::Read { input, rows, reply } => {
            let signature = jni_sig!("(IJJ)Lio/fuselage/Matrix;");
            let object = env.call_method(streaming, jni_str!("read"), signature, &range(input, rows))?.l()?;
            let id = env.get_field(&object, jni_str!("id"), jni_sig!("J"))?.j()?;
            let closed = |_| Failure::Closed(format!("the block of `{}`", program.inputs()[input]));
            let block = Matrix::clone(&*Handle::<Matrix>::new(id).get().map_err(closed)?);
            env.call_method(&object, jni_str!("close"), jni_sig!("()V"), &[])?;
            _ = reply.send(block);
        }
        Request::CountEntries { input, rows, reply } => {
            let count =
                env.call_method(streaming, jni_str!("entries"), jni_sig!("(IJJ)J"), &range(input, rows))?;
            _ = reply.send(convert::count("the number of entries in a block", count.j()?)?);
        }
        Request::Deliver { output, block, first_row, reply } => {
            let arguments =
                [(output as jint).into(), program.register(block)?.into(), (first_row as jlong).into()];
            env.call_method(streaming, jni_str!("deliver"), jni_sig!("(IJJ)V"), &arguments)?;
            _ = reply.send(());
        }
        Request::Print { line, reply } => _ = reply.send(logging::deliver_print(env, &line)),
        Request::Report { progress: Progress { pass, passes, rows_done, rows, .. }, reply } => {
            let arguments = [
                (pass as jint).into(),
                (passes as jint).into(),
                (rows_done as jlong).into(),
                (rows as jlong).into(),
            ];
            env.call_method(streaming, jni_str!("report"), jni_sig!("(IIJJ)V"), &arguments)?;
            _ = reply.send(());
        }
    }
    Ok(())
}
