//! The one place where a call from Java ends, and where errors and panics become exceptions.

use std::any::Any;

use fuselage::ErrorKind;
use jni::errors::ErrorPolicy;
use jni::exceptions::JRuntimeException;
use jni::objects::{JClass, JClassLoader, JString, JThread, JThrowable};
use jni::refs::{LoaderContext, Reference};
use jni::strings::{JNIStr, JNIString};
use jni::{Env, EnvUnowned, jni_mangle, jni_str};

use crate::logging;

const BASE_EXCEPTION: &JNIStr = jni_str!("io/fuselage/FuselageException");

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Why a native method throws.
pub enum Failure {
    Fuselage(fuselage::Error),
    /// A handle is closed. The text says which.
    Closed(String),
    Jni(jni::errors::Error),
}

impl Failure {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::Fuselage(fuselage::Error::new(kind, message))
    }

    /// The error with which a callback stops Rust's work.
    pub fn into_error(self) -> fuselage::Error {
        match self {
            Self::Fuselage(error) => error,
            Self::Closed(what) => fuselage::Error::new(ErrorKind::Argument, format!("{what} is closed")),
            Self::Jni(error) => stop(error),
        }
    }

    /// Adds the remedy to a lack of memory for a matrix or for a program's run. Other failures stay as they are.
    pub fn suggest_streaming(failure: impl Into<Self>) -> Self {
        match failure.into() {
            Self::Fuselage(error) if error.kind() == ErrorKind::OutOfMemory => {
                let remedy = "To run a script in blocks of rows, call Program.stream with a RowSource for each large \
                              input and a sink for each large output";
                Self::new(error.kind(), format!("{}. {remedy}", error.to_string().trim_end_matches('.')))
            }
            other => other,
        }
    }
}

impl From<fuselage::Error> for Failure {
    fn from(error: fuselage::Error) -> Self {
        Self::Fuselage(error)
    }
}

impl From<fuselage::GraphError> for Failure {
    fn from(error: fuselage::GraphError) -> Self {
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

/// Makes the `jni` crate look up the classes that it otherwise looks up when a lookup fails. On a nearly full Java
/// stack every lookup fails, so it would recurse until the process dies.
#[jni_mangle("io.fuselage.NativeLibrary")]
pub fn native_prepare(env: EnvUnowned, _: JClass) {
    macro_rules! look_up {
        ($env:expr, $($class:ty),*) => { $(<$class>::lookup_class($env, &LoaderContext::None)?;)* };
    }
    call(env, |env| {
        use jni::exceptions::*;
        look_up!(
            env,
            JNoClassDefFoundError,
            JClassNotFoundException,
            JClassFormatError,
            JClassCircularityError
        );
        look_up!(env, JLinkageError, JExceptionInInitializerError, JNoSuchMethodError, JNoSuchFieldError);
        look_up!(env, JOutOfMemoryError, JRuntimeException, JThrowable, JClass, JThread, JString);
        look_up!(env, JSecurityException, JClassLoader);
        Ok(())
    });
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
    // `throw_new` returns an error even when it succeeds, so the check is whether an exception is pending.
    let message = JNIString::new(message);
    if !env.exception_check() {
        // Given a name, the crate would ask the thread's context class loader, which may have another copy of the jar.
        let _ = env.find_class(class).and_then(|class| env.throw_new(&class, &message));
    }
    if !env.exception_check() {
        // The stack had no room to find the class, and the call must not seem to have worked.
        let known = JRuntimeException::lookup_class(env, &LoaderContext::None)?;
        let _ = env.throw_new(&*known, &message);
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
