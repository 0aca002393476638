//! Where the cells of another library's array lie.

use std::ffi::CStr;
use std::mem::MaybeUninit;

use fuselage::{Borrowed, Device, Order, Storage};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

/// An array of up to two dimensions as a matrix. One dimension makes a column.
#[derive(Clone, Copy)]
pub struct View {
    pub address: u64,
    pub ndim: usize,
    pub shape: [u64; 2],
    pub storage: Storage,
    pub order: Order,
    pub pitch: u64,
    pub device: Device,
    pub is_read_only: bool,
}

pub fn ndarray(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static NDARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    NDARRAY.import(py, "numpy", "ndarray")
}

impl View {
    /// A writable view on the host, unless no matrix has such strides. They count cells.
    pub fn new(
        address: u64,
        storage: Storage,
        axes: impl ExactSizeIterator<Item = (i64, i64)>,
    ) -> Option<Self> {
        let (ndim, mut shape, mut strides) = (axes.len(), [1; 2], [1; 2]);
        for (axis, (length, stride)) in axes.enumerate() {
            *shape.get_mut(axis)? = u64::try_from(length).ok()?;
            // CuPy gives a negative stride as a huge one, whose bytes overflow.
            let is_forwards = stride.checked_mul(storage.bytes() as i64).is_some_and(|bytes| bytes > 0);
            strides[axis] = if is_forwards { stride as u64 } else { 0 };
        }
        let pitch_along = |outer: usize, inner: usize| {
            let pitch = if shape[outer] > 1 { strides[outer] } else { shape[inner] };
            ((shape[inner] == 1 || strides[inner] == 1) && pitch >= shape[inner]).then_some(pitch)
        };
        let (order, pitch) = match (pitch_along(0, 1), pitch_along(1, 0)) {
            _ if shape.contains(&0) => (Order::RowMajor, shape[1]),
            _ if !address.is_multiple_of(storage.bytes()) => return None,
            (Some(pitch), _) => (Order::RowMajor, pitch),
            (None, pitch) => (Order::ColumnMajor, pitch?),
        };
        Some(Self { address, ndim, shape, storage, order, pitch, device: Device::Cpu, is_read_only: false })
    }

    /// The cells of a NumPy array, if a matrix can lie over them. They stay where they are while the array lives.
    pub fn of_array(array: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        if !array.is_instance(ndarray(array.py())?)? {
            return Ok(None);
        }
        let mut buffer = MaybeUninit::<ffi::Py_buffer>::uninit();
        // SAFETY: the call fills the buffer if it succeeds. With these flags it has a format, and a length and a
        // stride for each dimension. They are read before the release.
        unsafe {
            if ffi::PyObject_GetBuffer(array.as_ptr(), buffer.as_mut_ptr(), ffi::PyBUF_RECORDS_RO) != 0 {
                // Types such as dates have no buffer.
                drop(PyErr::take(array.py()));
                return Ok(None);
            }
            let buffer = buffer.assume_init_mut();
            let storage = match CStr::from_ptr(buffer.format).to_bytes() {
                b"d" => Some(Storage::F64),
                b"f" => Some(Storage::F32),
                b"e" => Some(Storage::F16),
                _ => None,
            };
            let axes = (0..buffer.ndim as usize).map(|axis| {
                let (length, bytes) = (*buffer.shape.add(axis), *buffer.strides.add(axis));
                (
                    length as i64,
                    if bytes % buffer.itemsize == 0 { (bytes / buffer.itemsize) as i64 } else { 0 },
                )
            });
            let view = storage.and_then(|storage| Self::new(buffer.buf as u64, storage, axes));
            let is_read_only = buffer.readonly != 0;
            ffi::PyBuffer_Release(buffer);
            Ok(view.map(|view| Self { is_read_only, ..view }))
        }
    }

    pub fn memory(&self) -> Borrowed {
        let [rows, cols] = self.shape;
        Borrowed::new(self.address, rows, cols, self.storage).order(self.order).pitch(self.pitch)
    }
}

/// NumPy's name for a type of cell.
pub fn dtype_name(storage: Storage) -> &'static str {
    match storage {
        Storage::F64 => "float64",
        Storage::F32 => "float32",
        Storage::F16 => "float16",
        _ => "bfloat16",
    }
}
