//! Runs long work on a thread of its own, while the Java thread serves its callbacks and watches for an interrupt.
//!
//! So users' code always runs on the thread that made the call, and no thread of ours is attached to the JVM.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{panic, thread};

use fuselage::{Engine, ErrorKind};

use crate::boundary::{Failure, Result};
use crate::interrupt::interruptible;
use crate::stack;

/// The longest time for which the Java thread waits without calling `serve` and checking for an interrupt.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Runs `work`, which uses `engine`, on a new thread. This thread calls `serve` with each message that `work` sends,
/// and with `None` at each poll and at the end.
///
/// An interrupt or a failure of `serve` is returned once `work` has stopped: its waits for the device then fail, and
/// its messages are dropped.
pub fn run<M: Send, T: Send>(
    engine: &Engine,
    work: impl FnOnce(&Sender<M>) -> T + Send,
    serve: impl FnMut(Option<M>) -> Result<()>,
) -> Result<T> {
    // This fails if the calling thread is capturing a recording, which the new thread could not know.
    interruptible(|| engine.synchronize())?;
    let (stop, (sender, receiver)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
    let stopped = stop.clone();
    let job = move || fuselage::interruptible(move || stopped.load(Relaxed), move || work(&sender));
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("fuselage-worker".into()).stack_size(stack::STACK_BYTES);
        let worker = (builder.spawn_scoped(scope, job)).map_err(|error| {
            Failure::new(ErrorKind::OutOfMemory, format!("cannot start a thread: {error}"))
        })?;
        let served = interruptible(|| serve_all(receiver, serve));
        stop.store(true, Relaxed);
        let outcome = worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        served.map(|()| outcome)
    })
}

fn serve_all<M>(messages: Receiver<M>, mut serve: impl FnMut(Option<M>) -> Result<()>) -> Result<()> {
    loop {
        match messages.recv_timeout(POLL_INTERVAL) {
            Err(RecvTimeoutError::Disconnected) => return serve(None),
            message => serve(message.ok())?,
        }
        fuselage_runtime::interrupt::check().map_err(fuselage::Error::from)?;
    }
}
