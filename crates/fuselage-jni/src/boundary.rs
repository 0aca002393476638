//! The one place where a call from Java ends, and where errors and panics become exceptions.

use std::any::Any;

use fuselage::ErrorKind;
use jni::errors::ErrorPolicy;
use jni::strings::{JNIStr, JNIString};
use jni::{Env, EnvUnowned, jni_str};

use crate::logging;

const BASE_EXCEPTION: &JNIStr = jni_str!("io/fuselage/FuselageException");

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Why a native method throws.
pub enum Failure {
    Fuselage(fuselage::Error),
    /// An id names nothing. The text says what it should have named.
    Closed(String),
    Jni(jni::errors::Error),
}

impl Failure {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::Fuselage(fuselage::Error::new(kind, message))
    }
}

impl From<fuselage::Error> for Failure {
    fn from(error: fuselage::Error) -> Self {
        Self::Fuselage(error)
    }
}

impl From<fuselage::ir::Error> for Failure {
    fn from(error: fuselage::ir::Error) -> Self {
        Self::Fuselage(error.into())
    }
}

impl From<jni::errors::Error> for Failure {
    fn from(error: jni::errors::Error) -> Self {
        Self::Jni(error)
    }
}

/// Runs the body of a native method.
pub fn call<'a, T: Default>(mut env: EnvUnowned<'a>, body: impl FnOnce(&mut Env<'a>) -> Result<T>) -> T {
    let outcome = env.with_env(|env| {
        let outcome = body(env);
        logging::deliver(env);
        outcome
    });
    outcome.resolve::<Typed>()
}

/// The error with which a callback stops Rust's work. If Java code threw, its exception is still pending, and is
/// what the caller sees.
pub fn stop(error: jni::errors::Error) -> fuselage::Error {
    let kind = match error {
        jni::errors::Error::JniCall(jni::errors::JniError::NoMemory) => ErrorKind::OutOfMemory,
        _ => ErrorKind::Io,
    };
    fuselage::Error::new(kind, error.to_string())
}

fn exception_for(kind: ErrorKind) -> &'static JNIStr {
    match kind {
        ErrorKind::Script => jni_str!("io/fuselage/ScriptException"),
        ErrorKind::Shape => jni_str!("io/fuselage/ShapeException"),
        ErrorKind::Limit => jni_str!("io/fuselage/LimitException"),
        ErrorKind::Argument => jni_str!("java/lang/IllegalArgumentException"),
        ErrorKind::Compile => jni_str!("io/fuselage/CompileException"),
        ErrorKind::MissingLibrary => jni_str!("io/fuselage/MissingLibraryException"),
        ErrorKind::OutOfMemory => jni_str!("io/fuselage/OutOfMemoryException"),
        ErrorKind::Device => jni_str!("io/fuselage/DeviceException"),
        ErrorKind::Fatal => jni_str!("io/fuselage/FatalDeviceException"),
        ErrorKind::Interrupted => jni_str!("io/fuselage/WaitInterruptedException"),
        _ => BASE_EXCEPTION,
    }
}

fn throw<T: Default>(env: &mut Env, class: &JNIStr, message: String) -> jni::errors::Result<T> {
    if !env.exception_check() {
        // It reports success as an error too.
        let _ = env.throw_new(class, JNIString::new(message));
    }
    Ok(T::default())
}

struct Typed;

impl<T: Default> ErrorPolicy<T, Failure> for Typed {
    type Captures<'env: 'call, 'call> = ();

    fn on_error<'env: 'call, 'call>(
        env: &mut Env<'env>,
        (): &mut (),
        failure: Failure,
    ) -> jni::errors::Result<T> {
        match failure {
            Failure::Fuselage(error) => throw(env, exception_for(error.kind()), error.to_string()),
            Failure::Closed(what) => {
                throw(env, jni_str!("java/lang/IllegalStateException"), format!("{what} is closed"))
            }
            Failure::Jni(error) => throw(env, BASE_EXCEPTION, format!("a call into the JVM failed: {error}")),
        }
    }

    fn on_panic<'env: 'call, 'call>(
        env: &mut Env<'env>,
        (): &mut (),
        payload: Box<dyn Any + Send>,
    ) -> jni::errors::Result<T> {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        throw(env, BASE_EXCEPTION, format!("internal error in Fuselage: {text}"))
    }
}
