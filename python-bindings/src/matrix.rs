//! A matrix, with whatever keeps its memory alive.

use std::ffi::c_int;
use std::sync::Arc;

use fuselage::{Device, Order, Storage};
use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyTuple;
use pyo3::{ffi, intern};

use crate::boundary::{bad_argument, run};
use crate::dlpack::{self, Release};
use crate::engine::is_side_stream;
use crate::view::{View, dtype_name, ndarray};

#[pyclass(frozen, module = "fuselage._native")]
#[derive(Clone)]
pub struct Matrix {
    pub cells: fuselage::Matrix,
    pub engine: fuselage::Engine,
    #[pyo3(get)]
    pub is_read_only: bool,
    /// The owner of borrowed cells. It comes last, so that it is dropped last.
    pub owner: Option<Arc<Py<PyAny>>>,
}

/// Evaluates `$body` with `$T` as a storage's type of cell.
macro_rules! with_element {
    ($storage:expr, $T:ident => $body:expr) => {
        with_element!(@arms $storage, $T, $body, F64 f64, F32 f32, F16 fuselage::f16)
    };
    (@arms $storage:expr, $T:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $storage {
            $(fuselage::Storage::$variant => {
                type $T = $type;
                $body
            })*
            _ => {
                type $T = fuselage::bf16;
                $body
            }
        }
    };
}
pub(crate) use with_element;

/// The cells of a packed array on the host, whose type is `T`.
pub fn packed_cells<T>(view: &View) -> *mut [T] {
    let count = (view.shape[0] * view.shape[1]) as usize;
    std::ptr::slice_from_raw_parts_mut(
        if count == 0 { std::ptr::dangling_mut() } else { view.address as _ },
        count,
    )
}

/// The view of a NumPy array that has no gaps between its rows, or between its columns.
pub fn packed_view(array: &Bound<'_, PyAny>) -> PyResult<View> {
    let is_packed = |view: &View| view.pitch == view.shape[usize::from(view.order == Order::RowMajor)];
    let view = View::of_array(array)?.filter(is_packed);
    view.ok_or_else(|| bad_argument(array.py(), "expected a contiguous NumPy array of floats"))
}

/// A new NumPy array of one dimension.
pub fn to_array<'py, T: Element>(py: Python<'py>, items: &[T], dtype: &str) -> PyResult<Bound<'py, PyAny>> {
    let array = ndarray(py)?.call1((items.len(), dtype))?;
    if !items.is_empty() {
        PyBuffer::get(&array)?.copy_from_slice(py, items)?;
    }
    Ok(array)
}

impl Matrix {
    pub fn owned(engine: &fuselage::Engine, cells: fuselage::Matrix) -> Self {
        Self { cells, engine: engine.clone(), is_read_only: false, owner: None }
    }

    /// Whether an array of so many dimensions can stand for it.
    pub fn has_ndim(&self, ndim: usize) -> bool {
        let (rows, cols) = self.shape();
        ndim <= 2 && usize::from(rows != 1) + usize::from(cols != 1) <= ndim
    }

    /// A NumPy array over a result on the CPU, which it keeps alive.
    pub fn into_numpy(self, py: Python<'_>, ndim: usize) -> PyResult<Bound<'_, PyAny>> {
        static DTYPES: [PyOnceLock<Py<PyAny>>; 2] = [PyOnceLock::new(), PyOnceLock::new()];
        let (storage, (rows, cols)) = (self.cells.storage(), self.shape());
        if !matches!(storage, Storage::F64 | Storage::F32) || !self.has_ndim(ndim) {
            return Err(PyBufferError::new_err(format!(
                "{:?} is no result of {ndim} dimensions",
                self.cells
            )));
        }
        let dtype = DTYPES[usize::from(storage == Storage::F64)].get_or_try_init(py, || {
            py.import("numpy")?.call_method1(intern!(py, "dtype"), (dtype_name(storage),)).map(Bound::unbind)
        })?;
        let lengths = if ndim == 1 { [rows * cols, 1] } else { [rows, cols] };
        ndarray(py)?.call1((PyTuple::new(py, &lengths[..ndim])?, dtype, self))
    }
}

#[pymethods]
impl Matrix {
    #[getter]
    fn shape(&self) -> (u64, u64) {
        (self.cells.rows(), self.cells.cols())
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        dtype_name(self.cells.storage())
    }

    /// The stored entries, if it is sparse.
    #[getter]
    fn entries(&self) -> Option<u64> {
        self.cells.entries()
    }

    #[getter]
    fn address(&self) -> u64 {
        self.cells.address()
    }

    fn transposed(&self) -> Self {
        Self { cells: self.cells.transposed(), ..self.clone() }
    }

    fn numpy<'py>(&self, py: Python<'py>, ndim: usize) -> PyResult<Bound<'py, PyAny>> {
        self.clone().into_numpy(py, ndim)
    }

    /// Copies every cell to a new, row-major array of the same size.
    fn read_into(&self, array: &Bound<'_, PyAny>) -> PyResult<()> {
        let view = packed_view(array)?;
        if view.is_read_only || view.order != Order::RowMajor {
            return Err(bad_argument(array.py(), "expected a writable, row-major array"));
        }
        run(array.py(), || {
            with_element!(view.storage, T => {
                // SAFETY: the type is the view's, and the caller holds the array, which it has shown to nobody yet.
                let cells = unsafe { &mut *packed_cells::<T>(&view) };
                self.cells.read_rows(0, cells)
            })
        })
    }

    /// The values, columns and starts of a sparse matrix.
    fn csr<'py>(&self, py: Python<'py>) -> PyResult<[Bound<'py, PyAny>; 3]> {
        let csr = run(py, || self.cells.to_csr::<u64, f64>())?;
        let indices = |items: &[u64]| to_array(py, items, "uint64");
        Ok([to_array(py, &csr.values, "float64")?, indices(&csr.columns)?, indices(&csr.starts)?])
    }

    /// A capsule for a consumer that works on `stream`. A lasting stream is one that is never destroyed.
    fn dlpack<'py>(
        &self,
        py: Python<'py>,
        ndim: usize,
        is_versioned: bool,
        stream: u64,
        is_lasting: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let mut release = Release::AtOnce;
        if is_side_stream(stream) {
            run(py, || crate::engine::join(&self.engine, stream))?;
            release = if is_lasting { Release::AfterStream(stream) } else { Release::AfterDevice };
        }
        dlpack::export(py, self.clone(), ndim, is_versioned, release)
    }

    /// The bytes of a packed matrix of the CPU's engine.
    unsafe fn __getbuffer__(this: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let Self { cells, engine, owner, .. } = this.get();
        let is_packed =
            !cells.is_sparse() && cells.order() == Order::RowMajor && cells.pitch() == cells.cols();
        if engine.device() != Device::Cpu || owner.is_some() || !is_packed {
            return Err(PyBufferError::new_err("only a dense result on the CPU has a buffer"));
        }
        let bytes = (cells.rows() * cells.cols() * cells.storage().bytes()) as isize;
        // SAFETY: Python passes a view to fill. It takes a reference to the matrix, which owns the bytes.
        let status =
            unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), cells.address() as _, bytes, 0, flags) };
        if status == 0 { Ok(()) } else { Err(PyErr::fetch(this.py())) }
    }
}
