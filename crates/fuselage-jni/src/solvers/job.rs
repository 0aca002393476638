//! Runs a solver on a [worker](crate::worker), and passes its progress and its errors to Java.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use fuselage::{Engine, ErrorKind};
use fuselage_solvers::{Error, Progress};
use jni::objects::{JObject, JString};
use jni::sys::jlong;
use jni::{Env, jni_sig, jni_str};

use crate::boundary::{Failure, Result};
use crate::handles::Held;
use crate::interrupt::interruptible;
use crate::{stack, worker};

thread_local! {
    /// Whether this thread is making a roofline report, which sees only its own calls.
    pub static MEASURING: Cell<bool> = const { Cell::new(false) };
}

/// The callback for a solver's progress.
pub type Report<'a> = &'a mut dyn FnMut(Progress);

/// Runs `work` with the engine of `held`, without reports of progress.
pub fn silent<T: Send>(
    env: &mut Env,
    held: &Held<impl Sized>,
    work: impl FnOnce(&Engine) -> fuselage_solvers::Result<T> + Send,
) -> Result<T> {
    run(env, held, &JObject::null(), |engine, _| work(engine))
}

/// Runs `work` with the engine of `held`. `listener` is null or a `Progress`; an exception from it ends the work, as
/// an interrupt does.
pub fn run<T: Send>(
    env: &mut Env,
    held: &Held<impl Sized>,
    listener: &JObject,
    work: impl FnOnce(&Engine, Report) -> fuselage_solvers::Result<T> + Send,
) -> Result<T> {
    let engine = &*held.engine()?;
    let outcome = if MEASURING.get() {
        interruptible(|| engine.synchronize())?;
        stack::on_large_stack(|| Ok(work(engine, &mut |_| {})))?
    } else {
        // A solver may report far more often than the Java thread polls, so only the latest report is kept.
        let latest = Mutex::new(None);
        let latest = || latest.lock().unwrap_or_else(PoisonError::into_inner);
        let serve = |_: Option<()>| {
            let progress = latest().take().filter(|_| !listener.is_null());
            progress.map_or(Ok(()), |progress| report(env, listener, progress))
        };
        worker::run(engine, |_| work(engine, &mut |progress| *latest() = Some(progress)), serve)?
    };
    outcome.map_err(|error| failure(env, error))
}

fn report(env: &mut Env, listener: &JObject, progress: Progress) -> Result<()> {
    let [done, total] =
        [progress.done, progress.total].map(|count| jlong::try_from(count).unwrap_or(jlong::MAX));
    let arguments = [done.into(), total.into(), progress.residual.unwrap_or(f64::NAN).into()];
    env.call_method(listener, jni_str!("report"), jni_sig!("(JJD)V"), &arguments)?;
    Ok(())
}

/// A failure of the engine as it is, and any other as a pending `SolverException`.
pub fn failure(env: &mut Env, error: Error) -> Failure {
    let message = error.to_string();
    let (reason, count, residual) = match error {
        Error::Engine(error) => return error.into(),
        Error::NotPositiveDefinite { iterations, residual, .. } => {
            ("NOT_POSITIVE_DEFINITE", iterations, residual)
        }
        Error::NotConverged { iterations, residual, .. } => ("NOT_CONVERGED", iterations, residual),
        Error::Stalled { iterations, residual, .. } => ("STALLED", iterations, residual),
        Error::NotSymmetric { iterations, residual, .. } => ("NOT_SYMMETRIC", iterations, residual),
        Error::Singular { column, .. } => ("SINGULAR", column, f64::NAN),
        Error::ZeroPivot { column, .. } => ("ZERO_PIVOT", column, f64::NAN),
        Error::NotFinite(_) => ("NOT_FINITE", 0, f64::NAN),
        _ => return Failure::new(ErrorKind::Io, message),
    };
    let mut raise = || -> jni::errors::Result<()> {
        let (message, reason) = (JString::new(env, &message)?, JString::new(env, reason)?);
        let arguments = [(&message).into(), (&reason).into(), (count as jlong).into(), residual.into()];
        let signature = jni_sig!("(Ljava/lang/String;Ljava/lang/String;JD)V");
        let class = env.find_class(jni_str!("io/fuselage/SolverException"))?;
        env.call_static_method(&class, jni_str!("raise"), signature, &arguments).map(drop)
    };
    raise().err().map_or_else(|| Failure::new(ErrorKind::Io, message), Failure::Jni)
}
