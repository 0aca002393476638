//! DLPack's capsules, in both directions. The structures are those of its ABI.

use std::ffi::{CStr, c_void};
use std::ptr;

use fuselage::{Device, Order, Storage};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::matrix::Matrix;
use crate::view::View;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const PINNED: i32 = 3;
const MANAGED: i32 = 13;
const READ_ONLY: u64 = 1;
/// Each type of cell, with its code and its bits.
const TYPES: [(Storage, u8, u8); 4] =
    [(Storage::F64, 2, 64), (Storage::F32, 2, 32), (Storage::F16, 2, 16), (Storage::Bf16, 4, 16)];

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Self),
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Self),
    flags: u64,
    tensor: Tensor,
}

/// The two forms of a tensor with its deleter.
trait Managed: Sized {
    const NAME: &CStr;
    fn new(tensor: Tensor, flags: u64) -> Self;
}

impl Managed for Legacy {
    const NAME: &CStr = c"dltensor";
    fn new(tensor: Tensor, _: u64) -> Self {
        Self { tensor, context: ptr::null_mut(), deleter: delete::<Self> }
    }
}

impl Managed for Versioned {
    const NAME: &CStr = c"dltensor_versioned";
    fn new(tensor: Tensor, flags: u64) -> Self {
        Self { version: [1, 0], context: ptr::null_mut(), deleter: delete::<Self>, flags, tensor }
    }
}

/// The content of a capsule, if it has this form and nobody has consumed it.
fn content<M: Managed>(capsule: *mut ffi::PyObject) -> Option<*mut M> {
    // SAFETY: callers pass a live object and hold the GIL. Neither call raises when used so.
    unsafe {
        (ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) != 0)
            .then(|| ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast())
    }
}

/// The cells of a capsule, if a matrix can lie over them. The capsule is not consumed, so it goes on owning them.
pub fn view(capsule: &Bound<'_, PyAny>) -> PyResult<Option<View>> {
    // SAFETY: a capsule of these names holds such a structure, with a length for each dimension, and with either no
    // strides or as many. Only the version is read of a later major version.
    unsafe {
        let (tensor, flags) =
            match (content::<Legacy>(capsule.as_ptr()), content::<Versioned>(capsule.as_ptr())) {
                (Some(legacy), _) => (&(*legacy).tensor, 0),
                (_, Some(managed)) if (*managed).version[0] == 1 => (&(*managed).tensor, (*managed).flags),
                _ => return Err(PyTypeError::new_err("expected an unused capsule of DLPack 0 or 1")),
            };
        let device = match tensor.device_type {
            CPU | PINNED => Device::Cpu,
            CUDA | MANAGED => Device::Cuda(tensor.device_id as usize),
            _ => return Ok(None),
        };
        let known = TYPES
            .iter()
            .find(|&&(_, code, bits)| (code, bits, 1) == (tensor.code, tensor.bits, tensor.lanes));
        let (Some(&(storage, ..)), Ok(ndim @ ..=2)) = (known, usize::try_from(tensor.ndim)) else {
            return Ok(None);
        };
        let stride = |axis: usize| match tensor.strides.is_null() {
            true if axis + 1 < ndim => *tensor.shape.add(1),
            true => 1,
            false => *tensor.strides.add(axis),
        };
        let axes = (0..ndim).map(|axis| (*tensor.shape.add(axis), stride(axis)));
        let view = View::new(tensor.data as u64 + tensor.byte_offset, storage, axes);
        Ok(view.map(|view| View { device, is_read_only: flags & READ_ONLY != 0, ..view }))
    }
}

/// What must happen before the engine may reuse exported memory.
#[derive(Clone, Copy)]
pub enum Release {
    /// Nothing: the consumer works on the host or on the default stream.
    AtOnce,
    /// The engine's stream follows this one, which is never destroyed.
    AfterStream(u64),
    /// A wait for the whole device, since the consumer's stream may be gone by then.
    AfterDevice,
}

/// The consumer is given a pointer to the first field, whose tensor points into the last.
#[repr(C)]
struct Export<M> {
    managed: M,
    matrix: Matrix,
    release: Release,
    axes: [[i64; 2]; 2],
}

/// Consumers call it on any thread, with or without the GIL.
unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: the pointer is that of `wrap`'s box, and DLPack calls a deleter once.
    let export = unsafe { Box::from_raw(managed.cast::<Export<M>>()) };
    let engine = &export.matrix.engine;
    // A failure here means that the device is lost or the process is ending. Later calls report the first.
    drop(match export.release {
        Release::AtOnce => Ok(()),
        Release::AfterStream(stream) => crate::engine::join(engine, stream),
        Release::AfterDevice => {
            fuselage::internal::gpu(engine).map_or(Ok(()), |gpu| Ok(gpu.synchronize_context()?))
        }
    });
}

unsafe extern "C" fn delete_unless_consumed<M: Managed>(capsule: *mut ffi::PyObject) {
    if let Some(managed) = content::<M>(capsule) {
        // SAFETY: a consumer would have renamed the capsule, so it still owns the export.
        unsafe { delete(managed) };
    }
}

fn wrap<'py, M: Managed>(
    py: Python<'py>,
    matrix: Matrix,
    ndim: usize,
    release: Release,
) -> PyResult<Bound<'py, PyAny>> {
    let cells = &matrix.cells;
    let (rows, cols, pitch) = (cells.rows() as i64, cells.cols() as i64, cells.pitch().max(1) as i64);
    let strides = if cells.order() == Order::RowMajor { [pitch, 1] } else { [1, pitch] };
    let axes = match ndim {
        1 if cols != 1 => [[cols, 1], [strides[1], 1]],
        _ => [[rows, cols], strides],
    };
    let known = TYPES.iter().find(|(storage, ..)| *storage == cells.storage());
    let Some(&(_, code, bits)) = known.filter(|_| !cells.is_sparse() && matrix.has_ndim(ndim)) else {
        return Err(PyBufferError::new_err(format!("DLPack cannot give {cells:?} in {ndim} dimensions")));
    };
    let (device_type, device_id) = match matrix.engine.device() {
        Device::Cuda(ordinal) => (CUDA, ordinal as i32),
        _ => (CPU, 0),
    };
    let (data, flags) = (cells.address() as *mut c_void, if matrix.is_read_only { READ_ONLY } else { 0 });
    let export = Box::into_raw(Box::<Export<M>>::new_uninit()).cast::<Export<M>>();
    // SAFETY: the box is new and is filled whole. The capsule owns it from then on, unless it cannot be made.
    unsafe {
        let shape = (&raw const (*export).axes).cast::<i64>();
        let (ndim, strides) = (ndim as i32, shape.add(2));
        let tensor = Tensor {
            data,
            device_type,
            device_id,
            ndim,
            code,
            bits,
            lanes: 1,
            shape,
            strides,
            byte_offset: 0,
        };
        export.write(Export { managed: M::new(tensor, flags), matrix, release, axes });
        let capsule = ffi::PyCapsule_New(export.cast(), M::NAME.as_ptr(), Some(delete_unless_consumed::<M>));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete(export.cast::<M>()))
    }
}

/// A capsule that keeps a dense matrix alive.
pub fn export(
    py: Python<'_>,
    matrix: Matrix,
    ndim: usize,
    is_versioned: bool,
    release: Release,
) -> PyResult<Bound<'_, PyAny>> {
    match is_versioned {
        true => wrap::<Versioned>(py, matrix, ndim, release),
        false if matrix.is_read_only => Err(PyBufferError::new_err("a read-only array needs DLPack 1.0")),
        false => wrap::<Legacy>(py, matrix, ndim, release),
    }
}
