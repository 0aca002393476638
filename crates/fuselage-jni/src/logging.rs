//! Passes Rust's `log` on to `System.Logger`.
//!
//! Records wait in a queue until a native method is about to return. So no thread of ours is attached to the JVM,
//! and a Java handler never runs under one of our locks or inside a critical section. A script's `print` comes between
//! two stages, where there is neither, so it is delivered at once and the loop waits for the handler.

use std::cell::RefCell;
use std::ffi::c_void;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use jni::objects::JString;
use jni::strings::JNIStr;
use jni::sys::{JNI_VERSION_1_8, jint};
use jni::{Env, jni_sig, jni_str};
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::stack;

/// The log target of `print`.
const PRINT: &str = "fuselage::print";

/// The records that may wait. A loop that plans in every turn would otherwise fill the memory with them.
const MAX_WAITING: usize = 1000;

/// Takes a printed line to a Java thread, and says whether it has arrived.
type Relay = Box<dyn Fn(&str) -> bool>;

thread_local! {
    static RELAY: RefCell<Option<Relay>> = const { RefCell::new(None) };
}

struct Queue {
    records: Mutex<Vec<(Level, String)>>,
    /// Spares most calls the lock.
    waiting: AtomicBool,
}

static QUEUE: Queue = Queue { records: Mutex::new(Vec::new()), waiting: AtomicBool::new(false) };

impl Queue {
    fn records(&self) -> MutexGuard<'_, Vec<(Level, String)>> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Log for Queue {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("fuselage")
    }

    fn log(&self, record: &Record) {
        if record.target() == PRINT {
            print(&record.args().to_string());
        } else if self.enabled(record.metadata()) {
            let (text, mut records) = (record.args().to_string(), self.records());
            match records.len() {
                ..MAX_WAITING => records.push((record.level(), text)),
                MAX_WAITING => {
                    records.push((Level::Info, "further log records of this call were dropped".into()))
                }
                _ => {}
            }
            self.waiting.store(true, Relaxed);
        }
    }

    fn flush(&self) {}
}

/// Called by the JVM when it loads the library.
#[unsafe(no_mangle)]
extern "system" fn JNI_OnLoad(_: *mut jni::sys::JavaVM, _: *mut c_void) -> jint {
    // Warm calls log nothing, so the choice of levels can be left to Java.
    if log::set_logger(&QUEUE).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
    JNI_VERSION_1_8
}

/// Runs `work` on a thread that is not Java's, and hands what it prints to `relay`.
pub fn relaying<T>(relay: impl Fn(&str) -> bool + 'static, work: impl FnOnce() -> T) -> T {
    struct End;
    impl Drop for End {
        fn drop(&mut self) {
            RELAY.set(None);
        }
    }
    let _end = End;
    RELAY.set(Some(Box::new(relay)));
    work()
}

/// A line that Java cannot take goes to standard error.
fn print(line: &str) {
    let relayed = RELAY.with_borrow(|relay| relay.as_ref().map(|relay| relay(line)));
    if !relayed.unwrap_or_else(|| stack::in_java(|env| Ok(deliver_print(env, line))).unwrap_or(false)) {
        // A closed standard error must not end the run.
        let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
    }
}

/// Hands a printed line to Java, after the records before it. False if that has failed.
pub fn deliver_print(env: &mut Env, line: &str) -> bool {
    deliver(env);
    !env.exception_check() && send(env, jni_str!("print"), Level::Info, line)
}

/// Hands the queued records to Java. While an exception is pending they are left for the next call.
pub fn deliver(env: &mut Env) {
    if !QUEUE.waiting.load(Relaxed) || env.exception_check() {
        return;
    }
    let records = {
        let mut records = QUEUE.records();
        QUEUE.waiting.store(false, Relaxed);
        std::mem::take(&mut *records)
    };
    for (level, text) in records {
        send(env, jni_str!("fromNative"), level, &text);
    }
}

/// Calls a method of `Log`, and says whether it has returned.
fn send(env: &mut Env, method: &JNIStr, level: Level, text: &str) -> bool {
    let outcome = env.with_local_frame(jni::DEFAULT_LOCAL_FRAME_CAPACITY, |env| {
        let (text, class) = (JString::new(env, text)?, env.find_class(jni_str!("io/fuselage/Log"))?);
        let arguments = [(level as jint).into(), (&text).into()];
        env.call_static_method(&class, method, jni_sig!("(ILjava/lang/String;)V"), &arguments).map(drop)
    });
    if outcome.is_err() {
        // A handler that throws must not cost the caller its result.
        env.exception_clear();
    }
    outcome.is_ok()
}
