//! Passes Rust's `log` on to `System.Logger`.
//!
//! Records wait in a queue until a native method is about to return. So no thread of ours is attached to the JVM,
//! and a Java handler never runs under one of our locks or inside a critical section.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use jni::objects::JString;
use jni::sys::{JNI_VERSION_1_8, jint};
use jni::{Env, jni_sig, jni_str};
use log::{Level, LevelFilter, Log, Metadata, Record};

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
        if self.enabled(record.metadata()) {
            let (text, mut records) = (record.args().to_string(), self.records());
            records.push((record.level(), text));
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
        let outcome = env.with_local_frame(jni::DEFAULT_LOCAL_FRAME_CAPACITY, |env| {
            let text = JString::new(env, text)?;
            let arguments = [(level as jint).into(), (&text).into()];
            let (class, method) = (env.find_class(jni_str!("io/fuselage/Log"))?, jni_str!("fromNative"));
            env.call_static_method(&class, method, jni_sig!("(ILjava/lang/String;)V"), &arguments).map(drop)
        });
        if outcome.is_err() {
            // A handler that throws must not cost the caller its result.
            env.exception_clear();
        }
    }
}
