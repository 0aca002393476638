//! What surrounds each call into an engine: the GIL, signals, forks, exceptions and the log.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fuselage::{Error, ErrorKind};
use pyo3::prelude::*;

/// How often a long call takes the GIL, to let Python handle its signals.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

static HAS_ENGINES: AtomicBool = AtomicBool::new(false);
/// Neither threads nor a CUDA context survive a fork, so a child that inherits engines can use none.
static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// An error with a class in `fuselage._errors`.
pub trait Failure {
    fn raise(self, py: Python<'_>) -> PyErr;
}

/// Has `fuselage._errors` make the exception. The details are a span, or a solver's iterations and residual.
fn exception<'py>(py: Python<'py>, kind: &str, message: String, details: impl IntoPyObject<'py>) -> PyErr {
    let errors = py.import("fuselage._errors");
    let made = errors.and_then(|errors| errors.call_method1("from_native", (kind, message, details)));
    made.map_or_else(|error| error, PyErr::from_value)
}

impl Failure for Error {
    fn raise(self, py: Python<'_>) -> PyErr {
        let span = self.span().map(|span| (span.start, span.end));
        exception(py, &format!("{:?}", self.kind()), self.to_string(), (self.message(), span))
    }
}

impl Failure for fuselage_solvers::Error {
    fn raise(self, py: Python<'_>) -> PyErr {
        match self {
            Self::Engine(error) => error.raise(py),
            Self::NotConverged { iterations, residual, .. } | Self::Stalled { iterations, residual, .. } => {
                exception(py, "NotConverged", self.to_string(), (iterations, residual))
            }
            _ => exception(py, "Solver", self.to_string(), ()),
        }
    }
}

pub fn bad_argument(py: Python<'_>, why: impl Into<String>) -> PyErr {
    Error::new(ErrorKind::Argument, why).raise(py)
}

/// Runs `work` without the GIL. If a signal's handler raises meanwhile, the work is interrupted and that is the error.
pub fn run<T: Send, E: Failure + Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, E> + Send,
) -> PyResult<T> {
    if IS_FORKED.load(Relaxed) {
        let why = "this process was forked from one that had used Fuselage, whose threads and devices a fork does \
                   not keep: start it with multiprocessing's `spawn` or `forkserver`";
        return Err(Error::new(ErrorKind::Fatal, why).raise(py));
    }
    let (outcome, raised) = py.detach(|| {
        let raised = Rc::new(RefCell::new(None));
        let (slot, last) = (raised.clone(), Cell::new(None));
        let poll = move || {
            let now = Instant::now();
            if last.get().is_none_or(|last| now - last >= POLL_INTERVAL)
                && last.replace(Some(now)).is_some()
                && slot.borrow().is_none()
            {
                slot.replace(Python::try_attach(|py| py.check_signals().err()).flatten());
            }
            slot.borrow().is_some()
        };
        (fuselage::interruptible(poll, work), raised.take())
    });
    raised.map_or_else(|| outcome.map_err(|error| error.raise(py)), Err)
}

/// Call it before an engine opens. The command has a log of its own, so importing the module may not set one.
pub fn prepare_for_engine() {
    if !HAS_ENGINES.swap(true, Relaxed) && log::set_logger(&Logger).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

/// Python calls it in the child of each fork.
#[pyfunction]
pub fn after_fork() {
    IS_FORKED.store(HAS_ENGINES.load(Relaxed), Relaxed);
}

/// Passes notes on to Python's logger `fuselage`.
struct Logger;

impl log::Log for Logger {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.level() <= log::Level::Warn
    }

    fn log(&self, record: &log::Record) {
        Python::try_attach(|py| {
            let logger =
                py.import("logging").and_then(|module| module.call_method1("getLogger", ("fuselage",)));
            let logged =
                logger.and_then(|logger| logger.call_method1("warning", (record.args().to_string(),)));
            if let Err(error) = logged {
                error.write_unraisable(py, None);
            }
        });
    }

    fn flush(&self) {}
}
