//! Matrix products through cuBLASLt. cudarc's own wrapper has no f64, and computes f32 as TF32.

use std::ffi::{c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::{Mutex, PoisonError};

use cudarc::cublaslt::sys::{
    cublasComputeType_t as Compute, cublasLtMatmulAlgo_t as Algorithm, cublasLtMatmulDescAttributes_t::*,
    cublasLtMatmulHeuristicResult_t as Suggestion, cublasLtMatmulPreferenceAttributes_t::*,
    cublasLtMatrixTransformDescAttributes_t::*, cublasLtReductionScheme_t::*, cublasStatus_t as Status,
    cudaDataType as Type,
};
use fuselage_ir::Precision;

use crate::driver::context::{Context, Handle};
use crate::libraries::gemm::{Array, BlasCall, Piece};
use crate::libraries::locate::{self, Library, Wanted};
use crate::{Error, Result, StreamRef, Target};

const WANTED: Wanted = Wanted {
    title: "cuBLASLt",
    stem: "libcublasLt.so",
    behind: 0,
    wheels: ["nvidia-cublas~=13.0", "nvidia-cublas-cu12"],
    setting_is_final: false,
};
/// cuBLASLt holds counts and pitches in 32-bit integers. This is a round number that leaves it room to pad them.
const MAX_COUNT: u64 = (1 << 31) - (1 << 20);
const WORKSPACE_LIMIT: u64 = 32 << 20;
/// The ways of joining the parts of a split sum that go through the workspace, in a fixed order.
const ORDERED_REDUCTIONS: u32 =
    CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32 | CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE as u32;

type Raw = *mut c_void;
type Create = unsafe extern "C" fn(*mut Raw) -> Status;
type Destroy = unsafe extern "C" fn(Raw) -> Status;
type Set = unsafe extern "C" fn(Raw, u32, *const c_void, usize) -> Status;
type Suggest =
    unsafe extern "C" fn(Raw, Raw, Raw, Raw, Raw, Raw, Raw, c_int, *mut Suggestion, *mut c_int) -> Status;
/// The handle and operation; alpha, A and B; beta, C and D, each matrix with its layout; then algorithm,
/// workspace, its size and stream.
#[rustfmt::skip]
type Multiply = unsafe extern "C" fn(
    Raw, Raw, *const c_void, Raw, Raw, Raw, Raw, *const c_void, Raw, Raw, Raw, Raw, *const Algorithm, Raw, usize, Raw,
) -> Status;

/// The handle and operation; alpha and A; beta and B; C, each matrix with its layout; then the stream.
type Transform =
    unsafe extern "C" fn(Raw, Raw, *const c_void, Raw, Raw, *const c_void, Raw, Raw, Raw, Raw, Raw) -> Status;

/// The functions of cuBLASLt.
pub struct BlasLibrary {
    file: PathBuf,
    create: Create,
    create_operation: unsafe extern "C" fn(*mut Raw, Compute, Type) -> Status,
    set_operation: Set,
    destroy_operation: Destroy,
    create_layout: unsafe extern "C" fn(*mut Raw, Type, u64, u64, i64) -> Status,
    destroy_layout: Destroy,
    create_preference: Create,
    set_preference: Set,
    destroy_preference: Destroy,
    suggest: Suggest,
    multiply: Multiply,
    create_transform: unsafe extern "C" fn(*mut Raw, Type) -> Status,
    set_transform: Set,
    destroy_transform: Destroy,
    transform: Transform,
}

impl BlasLibrary {
    /// Finds a copy that runs on `target`: under `path` first, and then in the usual places.
    pub fn find(path: Option<&Path>, target: Option<Target>) -> Result<Self> {
        locate::find(&WANTED, path, target, |library| Self::load(&library))
    }

    fn load(library: &Library) -> Result<Self, String> {
        // SAFETY: the types are those of cublasLt.h.
        unsafe {
            let create: Create = library.function("cublasLtCreate")?;
            Ok(Self {
                file: locate::file_of(create as *const c_void).unwrap_or_default(),
                create,
                create_operation: library.function("cublasLtMatmulDescCreate")?,
                set_operation: library.function("cublasLtMatmulDescSetAttribute")?,
                destroy_operation: library.function("cublasLtMatmulDescDestroy")?,
                create_layout: library.function("cublasLtMatrixLayoutCreate")?,
                destroy_layout: library.function("cublasLtMatrixLayoutDestroy")?,
                create_preference: library.function("cublasLtMatmulPreferenceCreate")?,
                set_preference: library.function("cublasLtMatmulPreferenceSetAttribute")?,
                destroy_preference: library.function("cublasLtMatmulPreferenceDestroy")?,
                suggest: library.function("cublasLtMatmulAlgoGetHeuristic")?,
                multiply: library.function("cublasLtMatmul")?,
                create_transform: library.function("cublasLtMatrixTransformDescCreate")?,
                set_transform: library.function("cublasLtMatrixTransformDescSetAttribute")?,
                destroy_transform: library.function("cublasLtMatrixTransformDescDestroy")?,
                transform: library.function("cublasLtMatrixTransform")?,
            })
        }
    }

    /// The library's file.
    pub fn file(&self) -> &Path {
        &self.file
    }
}

fn check(status: Status) -> Result<()> {
    match status {
        Status::CUBLAS_STATUS_SUCCESS => Ok(()),
        Status::CUBLAS_STATUS_ALLOC_FAILED => Err(Error::OutOfMemory("cuBLASLt could not allocate".into())),
        _ => Err(Error::Device(format!("cuBLASLt failed with {status:?}"))),
    }
}

/// An object of cuBLASLt, with its destructor.
struct Object(Handle<c_void>, Destroy);

impl Object {
    fn new(create: impl FnOnce(*mut Raw) -> Status, destroy: Destroy) -> Result<Self> {
        let mut raw = ptr::null_mut();
        check(create(&mut raw))?;
        Ok(Self(Handle(raw), destroy))
    }

    fn raw(&self) -> Raw {
        self.0.0
    }

    /// # Safety
    /// `set` must be the setter of this kind of object.
    unsafe fn set<T>(&self, set: Set, attribute: u32, value: T) -> Result<()> {
        // SAFETY: the library checks the size against the attribute, and copies the value.
        check(unsafe { set(self.raw(), attribute, (&raw const value).cast(), size_of::<T>()) })
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: the object is ours, and this is its destructor.
        unsafe { self.1(self.raw()) };
    }
}

/// cuBLASLt, open on one device until the process ends. Closing it would synchronise the whole device, which
/// breaks any graph that another thread is capturing.
pub(crate) struct Blas {
    library: BlasLibrary,
    context: Context,
    handle: Handle<c_void>,
}

/// The types of a product.
#[derive(Clone, Copy)]
pub(crate) struct Arithmetic {
    pub compute: Compute,
    pub operands: Type,
    /// That of the scales too.
    pub result: Type,
}

impl From<Precision> for Arithmetic {
    fn from(precision: Precision) -> Self {
        let (compute, cell) = match precision {
            Precision::F64 => (Compute::CUBLAS_COMPUTE_64F, Type::CUDA_R_64F),
            Precision::F32 => (Compute::CUBLAS_COMPUTE_32F, Type::CUDA_R_32F),
        };
        Self { compute, operands: cell, result: cell }
    }
}

/// A product of given sizes and strides, with the algorithm chosen for it.
pub(crate) struct Matmul {
    pub gemm: BlasCall,
    pub workspace_bytes: u64,
    scale: Type,
    /// There are several only if a count or a pitch is over [`MAX_COUNT`], or if the product is symmetric.
    calls: Vec<Part>,
    blas: &'static Blas,
}

/// One call of `cublasLtMatmul`.
struct Part {
    /// The bytes before its parts of A, B and C.
    offsets: [u64; 3],
    accumulates: bool,
    workspace_bytes: u64,
    algorithm: Algorithm,
    operation: Object,
    layouts: [Object; 3],
    mirror: Option<Mirror>,
}

/// One call of `cublasLtMatrixTransform`, which transposes a block of C into another.
struct Mirror {
    operation: Object,
    /// The layout of each block, and the bytes before it.
    blocks: [(Object, u64); 2],
}

fn cell_bytes(cell: Type) -> u64 {
    match cell {
        Type::CUDA_R_8I => 1,
        Type::CUDA_R_16F => 2,
        Type::CUDA_R_32F | Type::CUDA_R_32I => 4,
        Type::CUDA_R_64F => 8,
        _ => unreachable!("no product has cells of {cell:?}"),
    }
}

impl Blas {
    /// The library for a context and a library path, found and opened at the first call.
    pub fn shared(context: Context, path: Option<&Path>, target: Target) -> Result<&'static Self> {
        static OPEN: Mutex<Vec<(Option<PathBuf>, &Blas)>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, blas)) =
            open.iter().find(|(known, blas)| known.as_deref() == path && blas.context == context)
        {
            return Ok(blas);
        }
        let library = BlasLibrary::find(path, Some(target))?;
        let (_current, mut raw) = (context.enter()?, ptr::null_mut());
        // SAFETY: the context is current.
        check(unsafe { (library.create)(&mut raw) })?;
        let blas = &*Box::leak(Box::new(Self { library, context, handle: Handle(raw) }));
        open.push((path.map(Path::to_owned), blas));
        Ok(blas)
    }

    /// Chooses an algorithm by sizes, strides, alignments and types alone.
    pub fn choose(&'static self, gemm: BlasCall, arithmetic: Arithmetic) -> Result<Matmul> {
        let calls = gemm
            .pieces(MAX_COUNT, gemm.panel_width())
            .into_iter()
            .map(|piece| self.choose_for(piece, arithmetic));
        let calls: Vec<Part> = calls.collect::<Result<_>>()?;
        let workspace_bytes = calls.iter().map(|call| call.workspace_bytes).max().unwrap_or(0);
        Ok(Matmul { gemm, workspace_bytes, scale: arithmetic.result, calls, blas: self })
    }

    fn choose_for(&self, piece: Piece, arithmetic: Arithmetic) -> Result<Part> {
        let (library, _current) = (&self.library, self.context.enter()?);
        let (Piece { mut gemm, mut offsets, accumulates, mirror }, Arithmetic { compute, operands, result }) =
            (piece, arithmetic);
        let arrays = [(&mut gemm.a, operands), (&mut gemm.b, operands), (&mut gemm.c, result)];
        for ((array, cell), offset) in arrays.into_iter().zip(&mut offsets) {
            *offset *= cell_bytes(cell);
            array.alignment = 1 << (*offset | u64::from(array.alignment)).trailing_zeros();
        }
        // SAFETY: each object goes to the functions of its own kind, and all zeros is a valid suggestion.
        unsafe {
            let operation = Object::new(
                |raw| (library.create_operation)(raw, compute, result),
                library.destroy_operation,
            )?;
            for (attribute, array) in
                [(CUBLASLT_MATMUL_DESC_TRANSA, gemm.a), (CUBLASLT_MATMUL_DESC_TRANSB, gemm.b)]
            {
                operation.set(library.set_operation, attribute as u32, i32::from(array.transposed))?;
            }
            let layout = |Array { rows, cols, leading, .. }, cell| {
                Object::new(
                    |raw| (library.create_layout)(raw, cell, rows, cols, leading as i64),
                    library.destroy_layout,
                )
            };
            let layouts = [layout(gemm.a, operands)?, layout(gemm.b, operands)?, layout(gemm.c, result)?];
            let mirror = mirror.map(|blocks| -> Result<_> {
                let operation =
                    Object::new(|raw| (library.create_transform)(raw, result), library.destroy_transform)?;
                operation.set(library.set_transform, CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSA as u32, 1i32)?;
                let [from, to] = blocks.map(|(array, cells)| {
                    Ok::<_, Error>((layout(array, result)?, cells * cell_bytes(result)))
                });
                Ok(Mirror { operation, blocks: [from?, to?] })
            });
            let preference = Object::new(|raw| (library.create_preference)(raw), library.destroy_preference)?;
            preference.set(
                library.set_preference,
                CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES as u32,
                WORKSPACE_LIMIT,
            )?;
            preference.set(
                library.set_preference,
                CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK as u32,
                ORDERED_REDUCTIONS,
            )?;
            for (attribute, array) in [
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, gemm.a),
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, gemm.b),
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, gemm.c),
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, gemm.c),
            ] {
                preference.set(library.set_preference, attribute as u32, array.alignment)?;
            }
            let ([a, b, c], mut best, mut found) =
                (layouts.each_ref().map(Object::raw), std::mem::zeroed(), 0);
            let status = (library.suggest)(
                self.handle.0,
                operation.raw(),
                a,
                b,
                c,
                c,
                preference.raw(),
                1,
                &mut best,
                &mut found,
            );
            if status != Status::CUBLAS_STATUS_NOT_SUPPORTED {
                check(status)?;
            }
            if found == 0 {
                return Err(Error::Device(format!("cuBLASLt has no algorithm for {gemm:?}")));
            }
            let Suggestion { algo: algorithm, workspaceSize: workspace, .. } = best;
            Ok(Part {
                offsets,
                accumulates,
                workspace_bytes: workspace as u64,
                algorithm,
                operation,
                layouts,
                mirror: mirror.transpose()?,
            })
        }
    }
}

impl Matmul {
    /// # Safety
    /// The addresses must be those of matrices with the chosen sizes, strides and alignments, and `workspace` that of
    /// `workspace_bytes` bytes, aligned to 256.
    pub unsafe fn launch(
        &self,
        stream: StreamRef,
        [left, right, target]: [u64; 3],
        workspace: u64,
    ) -> Result<()> {
        static F64: [f64; 2] = [1.0, 0.0];
        static F32: [f32; 2] = [1.0, 0.0];
        static I32: [i32; 2] = [1, 0];
        let [one, zero]: [*const c_void; 2] = match self.scale {
            Type::CUDA_R_32I => I32.each_ref().map(|scale| ptr::from_ref(scale).cast()),
            Type::CUDA_R_64F => F64.each_ref().map(|scale| ptr::from_ref(scale).cast()),
            _ => F32.each_ref().map(|scale| ptr::from_ref(scale).cast()),
        };
        let starts = if self.gemm.swapped { [right, left, target] } else { [left, right, target] };
        self.calls.iter().try_for_each(|call| {
            let [a, b, c] = std::array::from_fn(|index| (starts[index] + call.offsets[index]) as Raw);
            let [a_layout, b_layout, c_layout] = call.layouts.each_ref().map(Object::raw);
            // SAFETY: the caller vouches for the matrices, of which these are parts. With a beta of 0 the target is not
            // read, and with a beta of 1 an earlier call has written it.
            check(unsafe {
                (self.blas.library.multiply)(
                    self.blas.handle.0,
                    call.operation.raw(),
                    one,
                    a,
                    a_layout,
                    b,
                    b_layout,
                    if call.accumulates { one } else { zero },
                    c,
                    c_layout,
                    c,
                    c_layout,
                    &call.algorithm,
                    workspace as Raw,
                    call.workspace_bytes as usize,
                    stream.raw.cast(),
                )
            })?;
            let Some(Mirror { operation, blocks }) = &call.mirror else { return Ok(()) };
            let [(from, from_layout), (to, to_layout)] =
                blocks.each_ref().map(|(layout, offset)| ((target + offset) as Raw, layout.raw()));
            let (transform, none) = (self.blas.library.transform, ptr::null_mut());
            // SAFETY: the blocks are parts of the target that do not overlap. With a beta of 0 there is no B.
            check(unsafe {
                let (handle, stream) = (self.blas.handle.0, stream.raw.cast());
                transform(
                    handle,
                    operation.raw(),
                    one,
                    from,
                    from_layout,
                    zero,
                    none,
                    none,
                    to,
                    to_layout,
                    stream,
                )
            })
        })
    }
}
