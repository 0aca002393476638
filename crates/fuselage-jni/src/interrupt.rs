//! Ends a wait or a loop when its Java thread is interrupted.

use std::cell::Cell;
use std::time::{Duration, Instant};

use jni::objects::JThread;
use jni::{jni_sig, jni_str};

use crate::boundary::Result;
use crate::stack;

/// How often the JVM is asked. Java checks before each call, so a short wait need not ask at all.
const INTERVAL: Duration = Duration::from_millis(1);

/// Runs `work`, whose waits, transfers and loops fail once the thread is interrupted. The thread stays interrupted.
pub fn interruptible<T>(work: impl FnOnce() -> T) -> T {
    let asked = Cell::new(Instant::now());
    let poll = move || {
        if asked.get().elapsed() < INTERVAL {
            return false;
        }
        asked.set(Instant::now());
        // If the JVM cannot answer, its exception is pending, and the call should end too.
        is_interrupted().unwrap_or(true)
    };
    fuselage::interruptible(poll, work)
}

fn is_interrupted() -> Result<bool> {
    stack::in_java(|env| {
        let thread = JThread::current_thread(env)?;
        Ok(env.call_method(&thread, jni_str!("isInterrupted"), jni_sig!("()Z"), &[])?.z()?)
    })
}
