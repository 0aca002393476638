//! The warm call of a jitted function. Python traces, and then enrols what it made with the arguments that it holds
//! for. Later calls with such arguments run no Python code of ours.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use fuselage::{Device, Value};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyTuple, PyType};
use pyo3::{PyTraverseError, PyVisit, intern};
use smallvec::SmallVec;

use crate::boundary::run;
use crate::dlpack::{self, Release};
use crate::engine::{is_side_stream, join};
use crate::matrix::Matrix;
use crate::program::{Given, Program};
use crate::view::{View, dtype_name, ndarray};

/// The entries that one function keeps.
const CAPACITY: usize = 32;

static KEPT: PyOnceLock<Py<PyType>> = PyOnceLock::new();

type InlineVec<T> = SmallVec<[T; 6]>;

/// A library of tensors whose allocator reuses memory in the order of its streams, and never destroys those.
#[pyclass(frozen, module = "fuselage._native")]
pub struct Library {
    types: Vec<Py<PyType>>,
    to_capsule: Py<PyAny>,
    from_capsule: Py<PyAny>,
    /// Takes the number of a GPU.
    current_stream: Py<PyAny>,
}

#[pymethods]
impl Library {
    #[new]
    fn new(
        types: Vec<Py<PyType>>,
        to_capsule: Py<PyAny>,
        from_capsule: Py<PyAny>,
        current_stream: Py<PyAny>,
    ) -> Self {
        Self { types, to_capsule, from_capsule, current_stream }
    }
}

impl Library {
    /// The capsule of a plain tensor that needs no gradient.
    fn capsule<'py>(&self, tensor: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = tensor.py();
        if !self.types.iter().any(|class| tensor.is_exact_instance(class.bind(py)))
            || tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?
            || tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()?
        {
            return Ok(None);
        }
        Ok(self.to_capsule.bind(py).call1((tensor,)).ok())
    }
}

/// What an entry asks of one argument.
#[derive(FromPyObject)]
enum Guard {
    /// Its type of cell or a kept array's text, and the least and the greatest length of each dimension.
    Array(String, Vec<(u64, u64)>),
    /// Its class, and its value if the trace read that.
    Number(Py<PyType>, Option<f64>),
}

enum Argument {
    Array(View),
    /// A `fuselage.Array`: its matrix, and the text that stands for its type, its dimensions and its engine.
    Kept(Py<Matrix>, PyBackedStr),
    Number(f64),
}

impl Argument {
    fn length(&self, axis: usize) -> u64 {
        match self {
            Self::Array(view) => view.shape[axis],
            Self::Kept(matrix, _) => [matrix.get().cells.rows(), matrix.get().cells.cols()][axis],
            Self::Number(_) => 1,
        }
    }
}

impl Guard {
    fn admits(&self, object: &Bound<'_, PyAny>, argument: &Argument, device: Device) -> bool {
        let fits = |ranges: &[(u64, u64)]| {
            ranges
                .iter()
                .enumerate()
                .all(|(axis, &(least, most))| (least..=most).contains(&argument.length(axis)))
        };
        match (self, argument) {
            (Self::Array(dtype, ranges), Argument::Array(view)) => {
                (view.device, dtype_name(view.storage), view.ndim) == (device, dtype, ranges.len())
                    && fits(ranges)
            }
            (Self::Array(wanted, ranges), Argument::Kept(_, signature)) => {
                **wanted == **signature && fits(ranges)
            }
            (Self::Number(class, value), Argument::Number(number)) => {
                object.is_exact_instance(class.bind(object.py()))
                    && value.is_none_or(|value| value.to_bits() == number.to_bits())
            }
            _ => false,
        }
    }
}

/// Where an input of the program comes from.
#[derive(FromPyObject)]
enum Source {
    Argument(usize),
    Constant((Given,)),
}

/// A trace whose arrays are kept ones, or all NumPy's or all one library's, on the program's device, and whose results are dense.
#[derive(FromPyObject)]
struct Entry {
    guards: Vec<Guard>,
    /// The axes that must have equal lengths, each as the position of an argument and a dimension.
    paired: Vec<[(usize, usize); 2]>,
    /// Takes the arguments, and gives the numbers that are computed from them, which count as further arguments.
    /// It gives `None` if the trace no longer holds.
    prepare: Option<Py<PyAny>>,
    program: Py<Program>,
    sources: Vec<Source>,
    /// The dimensions of each result.
    ndims: Vec<usize>,
    library: Option<Py<Library>>,
    /// Whether `finish` takes matrices in place of NumPy arrays.
    keeps: bool,
    /// Whether to wait for the device, because it may find an error.
    waits: bool,
    /// Makes the function's value of the results. Without it the value is the only result.
    finish: Option<Py<PyAny>>,
}

impl Entry {
    fn call<'py>(&self, py: Python<'py>, arguments: &[Argument]) -> PyResult<Bound<'py, PyAny>> {
        let (Program { program, engine }, library) = (self.program.get(), self.library.as_ref().map(Py::get));
        let stream = match (library, engine.device()) {
            (Some(library), Device::Cuda(ordinal)) => {
                library.current_stream.bind(py).call1((ordinal,))?.extract()?
            }
            _ => 0,
        };
        let results = run(py, || {
            let mut matrices = InlineVec::new();
            for argument in arguments {
                matrices.push(match argument {
                    // SAFETY: the caller holds the arrays, and the guards have checked their device. After the call
                    // their memory is reused only in the order of a stream that is joined with the engine's.
                    Argument::Array(view) => Some(unsafe { engine.borrow(view.memory()) }?),
                    Argument::Kept(..) | Argument::Number(_) => None,
                });
            }
            let values = self.sources.iter().map(|source| match source {
                Source::Constant((given,)) => given.value(),
                Source::Argument(position) => match (&arguments[*position], &matrices[*position]) {
                    (Argument::Number(number), _) => Value::Number(*number),
                    (Argument::Kept(matrix, _), _) => Value::Matrix(&matrix.get().cells),
                    (_, matrix) => Value::Matrix(matrix.as_ref().expect("each array has a matrix")),
                },
            });
            let inputs: InlineVec<_> = program.inputs().iter().map(String::as_str).zip(values).collect();
            join(engine, stream)?;
            let results = program.run(&inputs);
            join(engine, stream)?;
            if self.waits {
                engine.synchronize()?;
            }
            results
        })?;
        let release = if is_side_stream(stream) { Release::AfterStream(stream) } else { Release::AtOnce };
        let mut arrays = InlineVec::new();
        for ((_, cells), &ndim) in results.iter().zip(&self.ndims) {
            let matrix = Matrix::owned(engine, cells.clone());
            arrays.push(match library {
                Some(library) => library
                    .from_capsule
                    .bind(py)
                    .call1((dlpack::export(py, matrix, ndim, false, release)?,))?,
                None if self.keeps => Bound::new(py, matrix)?.into_any(),
                None if ndim == 0 => matrix.into_numpy(py, 0)?.get_item(())?,
                None => matrix.into_numpy(py, ndim)?,
            });
        }
        match &self.finish {
            Some(finish) => finish.bind(py).call1((PyTuple::new(py, arrays)?,)),
            None => Ok(arrays.swap_remove(0)),
        }
    }
}

/// The base of jitted functions. A call that no entry serves goes to the subclass's `_call(args, kwargs)`, and the
/// exception of one that fails goes through its `_failed(error, args)`.
#[pyclass(frozen, subclass, module = "fuselage._native")]
#[derive(Default)]
pub struct Dispatcher {
    /// The newest comes first. No Python code runs while it is locked.
    entries: Mutex<VecDeque<Arc<Entry>>>,
    /// The library that its tensors come from, once it has had some.
    library: OnceLock<Py<Library>>,
}

/// An `int` is a number only while a float holds it exactly.
fn number(object: &Bound<'_, PyAny>) -> Option<f64> {
    if let Ok(float) = object.cast::<PyFloat>() {
        return Some(float.value());
    }
    let is_whole = object.is_exact_instance_of::<PyInt>() || object.is_exact_instance_of::<PyBool>();
    let whole: i64 = is_whole.then(|| object.extract().ok())??;
    (whole.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS).then_some(whole as f64)
}

impl Dispatcher {
    fn entries(&self) -> MutexGuard<'_, VecDeque<Arc<Entry>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn warm_call<'py>(&self, args: &Bound<'py, PyTuple>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (py, mut arguments, mut capsules, mut arrays) =
            (args.py(), InlineVec::new(), InlineVec::new(), 0);
        for object in args {
            let argument = if object.is_exact_instance(ndarray(py)?) {
                arrays += 1;
                View::of_array(&object)?.map(Argument::Array)
            } else if let Some(number) = number(&object) {
                Some(Argument::Number(number))
            } else if object.is_exact_instance(KEPT.import(py, "fuselage", "Array")?) {
                let (matrix, signature) = object.getattr(intern!(py, "_warm"))?.extract()?;
                Some(Argument::Kept(matrix, signature))
            } else if let Some(library) = self.library.get()
                && let Some(capsule) = library.get().capsule(&object)?
            {
                let view = dlpack::view(&capsule)?;
                capsules.push(capsule);
                view.map(Argument::Array)
            } else {
                None
            };
            let Some(argument) = argument.filter(|_| arrays == 0 || capsules.is_empty()) else {
                return Ok(None);
            };
            arguments.push(argument);
        }
        let length = |(position, axis): (usize, usize)| arguments[position].length(axis);
        let admits = |entry: &&Arc<Entry>| {
            let device = entry.program.get().engine.device();
            let mut checks = entry.guards.iter().zip(args).zip(&arguments);
            entry.guards.len() == arguments.len()
                && entry.library.is_none() == capsules.is_empty()
                && checks.all(|((guard, object), argument)| guard.admits(&object, argument, device))
                && entry.paired.iter().all(|&[one, other]| length(one) == length(other))
        };
        let Some(entry) = self.entries().iter().find(admits).cloned() else { return Ok(None) };
        if let Some(prepare) = &entry.prepare {
            let numbers: Option<Vec<f64>> = prepare.bind(py).call1((args,))?.extract()?;
            let Some(numbers) = numbers else { return Ok(None) };
            arguments.extend(numbers.into_iter().map(Argument::Number));
        }
        entry.call(py, &arguments).map(Some)
    }
}

#[pymethods]
impl Dispatcher {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self::default()
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = this.py();
        let warm =
            if kwargs.is_none_or(|kwargs| kwargs.is_empty()) { this.get().warm_call(args) } else { Ok(None) };
        match warm {
            Ok(Some(value)) => Ok(value),
            Ok(None) => this.call_method1(intern!(py, "_call"), (args, kwargs)),
            Err(error) => this.call_method1("_failed", (error.into_value(py), args)),
        }
    }

    fn _enrol(&self, py: Python<'_>, entry: Entry) {
        if let Some(library) = &entry.library {
            self.library.get_or_init(|| library.clone_ref(py));
        }
        let mut entries = self.entries();
        entries.push_front(Arc::new(entry));
        let evicted = (entries.len() > CAPACITY).then(|| entries.pop_back());
        drop(entries);
        drop(evicted);
    }

    /// An entry's `prepare` holds what the function read from outside, which may hold the function in turn.
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let Ok(entries) = self.entries.try_lock() else { return Ok(()) };
        entries.iter().try_for_each(|entry| visit.call(&entry.prepare))
    }

    fn __clear__(&self) {
        self._forget();
    }

    fn _forget(&self) {
        let entries = std::mem::take(&mut *self.entries());
        drop(entries);
    }
}
