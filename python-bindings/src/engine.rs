//! An engine, and the ways in which cells reach it.

use std::path::PathBuf;
use std::sync::Arc;

use fuselage::{Borrowed, Device, Format, Options, Precision, internal};
use fuselage_runtime::Lifetime;
use pyo3::buffer::{Element, PyBuffer};
use pyo3::prelude::*;

use crate::boundary::{Failure, bad_argument, prepare_for_engine, run};
use crate::dlpack;
use crate::matrix::{Matrix, packed_cells, packed_view, with_element};
use crate::view::View;

/// On a GPU it works on the default stream, as PyTorch and CuPy do unless they are told otherwise.
#[pyclass(frozen, module = "fuselage._native")]
pub struct Engine(pub fuselage::Engine);

/// Whether a `CUstream` is another than the default stream, which is both 0 and 1.
pub fn is_side_stream(stream: u64) -> bool {
    stream > 1
}

/// Makes the engine's stream and the caller's each wait for the other's work so far.
pub fn join(engine: &fuselage::Engine, stream: u64) -> fuselage::Result<()> {
    match internal::gpu(engine) {
        Some(gpu) if is_side_stream(stream) => {
            // SAFETY: the number is a stream that an array library has named for this device, and keeps alive.
            Ok(unsafe { gpu.queue(&[stream], Lifetime::Call, |_| Ok(())) }?)
        }
        _ => Ok(()),
    }
}

impl Engine {
    /// With `waits`, the owner is released only when the device is done with the cells. Without, the owner's
    /// allocator must reuse memory in the order of a stream that is joined with the engine's.
    fn over(
        &self,
        owner: &Bound<'_, PyAny>,
        memory: Borrowed,
        is_read_only: bool,
        waits: bool,
    ) -> PyResult<Matrix> {
        let (py, owner) = (owner.py(), Arc::new(owner.clone().unbind()));
        // SAFETY: the owner keeps the cells alive, and the matrix keeps the owner. As with NumPy's own functions, the
        // user may not write an array from another thread during a call.
        let cells = run(py, || unsafe {
            if waits { self.0.borrow_with_owner(memory, owner.clone()) } else { self.0.borrow(memory) }
        })?;
        Ok(Matrix { cells, engine: self.0.clone(), is_read_only, owner: Some(owner) })
    }

    fn over_view(
        &self,
        owner: &Bound<'_, PyAny>,
        view: Option<View>,
        waits: bool,
    ) -> PyResult<Option<Matrix>> {
        let view = view.filter(|view| view.device == self.0.device());
        view.map(|view| self.over(owner, view.memory(), view.is_read_only, waits)).transpose()
    }

    fn compressed<I: fuselage::Index + Element>(
        &self,
        (rows, cols): (u64, u64),
        [values, columns, starts]: &[Bound<'_, PyAny>; 3],
        format: Format,
    ) -> PyResult<fuselage::Matrix> {
        let (py, view) = (values.py(), packed_view(values)?);
        let indices = |array: &Bound<'_, PyAny>| match array.len()? {
            0 => Ok(Vec::new()),
            _ => PyBuffer::<I>::get(array)?.to_vec(py),
        };
        let (starts, columns) = (indices(starts)?, indices(columns)?);
        run(py, || {
            with_element!(view.storage, T => {
                // SAFETY: the type is the view's, and the caller holds the array.
                let values = unsafe { &*packed_cells::<T>(&view) };
                self.0.csr(rows, cols, &starts, &columns, values, format)
            })
        })
    }
}

#[pymethods]
impl Engine {
    #[new]
    #[pyo3(signature = (device, is_single, *, threads=None, memory_limit=None, allow_atomics=false, regroup="checked", cuda_path=None))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn new(
        py: Python<'_>,
        device: &str,
        is_single: bool,
        threads: Option<usize>,
        memory_limit: Option<u64>,
        allow_atomics: bool,
        regroup: &str,
        cuda_path: Option<PathBuf>,
    ) -> PyResult<Self> {
        let mut options = internal::as_guest(Options::new())
            .device(device.parse::<Device>().map_err(|error| error.raise(py))?)
            .precision(if is_single { Precision::F32 } else { Precision::F64 })
            .allow_atomics(allow_atomics)
            .regroup(regroup.parse().map_err(|why: String| bad_argument(py, why))?);
        options = threads.into_iter().fold(options, Options::threads);
        options = memory_limit.into_iter().fold(options, Options::memory_limit);
        options = cuda_path.into_iter().fold(options, Options::cuda_path);
        prepare_for_engine();
        run(py, || fuselage::Engine::with_options(&options)).map(Self)
    }

    #[getter]
    fn device(&self) -> String {
        self.0.device().to_string()
    }

    #[getter]
    fn is_single(&self) -> bool {
        self.0.precision() == Precision::F32
    }

    /// As JSON.
    fn statistics(&self) -> String {
        serde_json::json!(self.0.statistics()).to_string()
    }

    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        run(py, || self.0.synchronize())
    }

    fn release_memory(&self, py: Python<'_>) -> PyResult<()> {
        run(py, || -> fuselage::Result<()> {
            self.0.release_memory();
            Ok(())
        })
    }

    fn join(&self, py: Python<'_>, stream: u64) -> PyResult<()> {
        run(py, || join(&self.0, stream))
    }

    /// A matrix over a NumPy array, or none if its device, type or strides do not allow one.
    fn borrow_array(&self, array: &Bound<'_, PyAny>) -> PyResult<Option<Matrix>> {
        self.over_view(array, View::of_array(array)?, false)
    }

    /// The same for a capsule of DLPack, which must go to no other consumer.
    fn borrow_capsule(&self, capsule: &Bound<'_, PyAny>, waits: bool) -> PyResult<Option<Matrix>> {
        self.over_view(capsule, dlpack::view(capsule)?, waits)
    }

    /// The same for a matrix of another engine. On one device all engines share a stream.
    fn borrow_matrix(&self, matrix: &Bound<'_, Matrix>) -> PyResult<Option<Matrix>> {
        let Matrix { cells, engine, is_read_only, .. } = matrix.get();
        if cells.is_sparse() || engine.device() != self.0.device() {
            return Ok(None);
        }
        let memory = Borrowed::new(cells.address(), cells.rows(), cells.cols(), cells.storage());
        self.over(matrix.as_any(), memory.order(cells.order()).pitch(cells.pitch()), *is_read_only, false)
            .map(Some)
    }

    /// A copy of a contiguous NumPy array.
    fn upload(&self, array: &Bound<'_, PyAny>) -> PyResult<Matrix> {
        let view = packed_view(array)?;
        let cells = run(array.py(), || {
            with_element!(view.storage, T => {
                // SAFETY: the type is the view's, and the caller holds the array.
                let cells = unsafe { &*packed_cells::<T>(&view) };
                self.0.matrix_in(view.order, view.shape[0], view.shape[1], cells)
            })
        })?;
        Ok(Matrix::owned(&self.0, cells))
    }

    /// A copy of the values, columns and starts of compressed rows. The indices are both uint32 or both uint64.
    fn csr(
        &self,
        py: Python<'_>,
        shape: (u64, u64),
        arrays: [Bound<'_, PyAny>; 3],
        format: &str,
    ) -> PyResult<Matrix> {
        let format = format.parse::<Format>().map_err(|error| error.raise(py))?;
        let cells = match arrays[2].getattr("itemsize")?.extract::<usize>()? {
            4 => self.compressed::<u32>(shape, &arrays, format),
            _ => self.compressed::<u64>(shape, &arrays, format),
        };
        Ok(Matrix::owned(&self.0, cells?))
    }
}
