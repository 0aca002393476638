//! Bound programs, recordings and other libraries' captures.

use std::ptr;

use cudarc::driver::sys;
use fuselage::ErrorKind::*;
use fuselage::{Borrowed, Device, Storage};

use crate::support::*;

on_each_device!(
    a_bound_program_takes_new_numbers_and_no_memory,
    a_recording_runs_only_when_replayed,
    a_recording_may_hold_a_library_product,
    other_threads_run_during_a_capture,
    transfers_cannot_be_captured,
);

fn a_bound_program_takes_new_numbers_and_no_memory(device: Device) {
    let engine = engine(device);
    let (x, r) = (engine.matrix(2, 2, &counting(4)).unwrap(), engine.zeros(2, 1, Storage::F64).unwrap());
    let program = engine.compile("R = X[, i] * sum(X[, 1:j]) * k").unwrap();
    let inputs = [("X", (&x).into()), ("i", 1.0.into()), ("j", 2.0.into()), ("k", 1.0.into())];
    let mut bound = program.bind(&inputs, &[("R", &r)]).unwrap();
    let before = engine.statistics();
    bound.set("k", 3.0).unwrap();
    bound.set("i", 2.0).unwrap();
    assert_fails(bound.set("j", 1.0), Argument, "new binding");
    assert_fails(bound.set("X", 1.0), Argument, "matrix");
    assert!(!engine.time(|| bound.launch()).unwrap().is_zero());
    assert_eq!((engine.statistics().live_bytes, engine.statistics().plans), (before.live_bytes, 1));
    assert_eq!(cells(&r), [60.0, 120.0]);
}

fn a_recording_runs_only_when_replayed(device: Device) {
    let engine = engine(device);
    let x = engine.matrix(1, 2, &[1.0, 2.0]).unwrap();
    let recording = engine.capture(|| {
        let mut bound =
            engine.compile("R = X * k")?.bind(&[("X", (&x).into()), ("k", 2.0.into())], &[("R", &x)])?;
        bound.launch()?;
        bound.set("k", 5.0)?;
        bound.launch()?;
        let total = engine.compile("s = sum(X)")?.run(&[("X", (&x).into())])?;
        engine
            .compile("R = X + s")?
            .run_into(&[("X", (&x).into()), ("s", total.get("s")?.into())], &[("R", &x)])
    });
    let recording = recording.unwrap();
    assert_eq!((cells(&x), engine.statistics().launches), (vec![1.0, 2.0], 0));
    recording.replay().and(recording.replay()).unwrap();
    drop(recording);
    assert_eq!(cells(&x), [1300.0, 1400.0]);
    engine.capture(|| Ok(())).unwrap().replay().unwrap();
}

fn a_recording_may_hold_a_library_product(device: Device) {
    let engine = engine(device);
    let (x, r) = (engine.zeros(200, 200, Storage::F64).unwrap(), engine.zeros(1, 1, Storage::F64).unwrap());
    let bound =
        engine.compile("R = max(X %*% X)").unwrap().bind(&[("X", (&x).into())], &[("R", &r)]).unwrap();
    let recording = engine.capture(|| bound.launch()).unwrap();
    x.write_rows(0, &vec![2.0; 200 * 200]).unwrap();
    recording.replay().unwrap();
    assert_eq!(r.scalar().unwrap(), 800.0);
}

fn other_threads_run_during_a_capture(device: Device) {
    let engine = engine(device);
    let x = engine.matrix(1, 2, &[1.0, 2.0]).unwrap();
    let elsewhere =
        || std::thread::scope(|scope| scope.spawn(|| apply(&engine, "sum(X)", &x)).join().unwrap());
    let recording = engine.capture(|| {
        assert_eq!(elsewhere(), [3.0]);
        Ok(())
    });
    recording.unwrap();
}

fn transfers_cannot_be_captured(device: Device) {
    let engine = engine(device);
    let x = engine.matrix(1, 1, &[7.0]).unwrap();
    assert_fails(engine.capture(|| x.scalar().map(drop)), Argument, "cannot be captured");
    assert_fails(engine.capture(|| engine.capture(|| Ok(())).map(drop)), Argument, "already");
    assert_eq!(x.scalar().unwrap(), 7.0);
}

#[test]
fn a_bound_program_goes_into_the_graph_that_a_foreign_gpu_stream_captures() {
    let Some(device) = crate::support::gpu() else { return };
    let (library, engine) = (engine(device), engine(device));
    let owner = library.matrix(1, 2, &[1.0, 2.0]).unwrap();
    // SAFETY: the owner outlives the view, and uses its cells on this stream only.
    let x =
        unsafe { engine.borrow(Borrowed::new(owner.address(), 1, 2, Storage::F64).stream(library.stream())) }
            .unwrap();
    let program = engine.compile("R = X + sum(X)").unwrap();
    let (inputs, outputs) = ([("X", (&x).into())], [("R", &x)]);
    let bound = program.bind(&inputs, &outputs).unwrap();
    let (stream, mut graph, mut executable) =
        (library.stream() as sys::CUstream, ptr::null_mut(), ptr::null_mut());
    // SAFETY: the stream is live, the engines have made its context current, and `bound` outlives the graph.
    unsafe {
        sys::cuStreamBeginCapture_v2(stream, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
            .result()
            .unwrap();
        bound.launch().unwrap();
        assert_fails(program.run_into(&inputs, &outputs), Argument, "only a bound program");
        // Each of these would allocate, load or wait, and so end the capture, if it were refused any later.
        assert_fails(engine.compile("X * 3").unwrap().run(&inputs), Argument, "only a bound program");
        assert_fails(program.bind(&inputs, &outputs), Argument, "before the capture starts");
        assert_fails(x.to_vec::<f64>(), Argument, "only a bound program");
        sys::cuStreamEndCapture(stream, &mut graph).result().unwrap();
        assert_eq!(cells(&owner), [1.0, 2.0]);
        sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0).result().unwrap();
        (0..2).for_each(|_| sys::cuGraphLaunch(executable, stream).result().unwrap());
        assert_eq!(cells(&owner), [13.0, 14.0]);
        sys::cuGraphExecDestroy(executable).result().unwrap();
        sys::cuGraphDestroy(graph).result().unwrap();
    }
}
