//! The functions of cuSOLVER that factorise, and those of cuBLAS that work on tiles.

use std::ffi::{c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;

use cudarc::cublaslt::sys::cudaDataType as Type;
use fuselage_ir::Precision;

use crate::driver::context::Handle;
use crate::libraries::locate::{self, Library, Wanted};
use crate::{Error, Result, StreamRef, Target};
use fuselage_runtime::Panel;

const WANTED: Wanted = Wanted {
    title: "cuSOLVER",
    stem: "libcusolver.so",
    behind: 1,
    wheels: ["nvidia-cusolver~=12.0", "nvidia-cusolver-cu12"],
    setting_is_final: false,
};

// The values of cuBLAS's enums.
const PLAIN: c_int = 0;
const TRANSPOSED: c_int = 1;
const WITH_VECTORS: c_int = 1;
const LEFT: c_int = 0;
const RIGHT: c_int = 1;
const LOWER: c_int = 0;
const UPPER: c_int = 1;
const NON_UNIT: c_int = 0;
const UNIT: c_int = 1;

type Raw = *mut c_void;
type Scale = *const c_void;
type Create = unsafe extern "C" fn(*mut Raw) -> c_int;
type SetStream = unsafe extern "C" fn(Raw, Raw) -> c_int;
/// The handle and options; rows, columns, type, cells and pitch; the type to compute in; then the bytes that
/// are needed on the device and on the host.
type Measure =
    unsafe extern "C" fn(Raw, Raw, i64, i64, Type, Raw, i64, Type, *mut usize, *mut usize) -> c_int;
/// The same, with the pivots before the second type; then both workspaces with their sizes, and the status.
#[rustfmt::skip]
type Factor = unsafe extern "C" fn(
    Raw, Raw, i64, i64, Type, Raw, i64, Raw, Type, Raw, usize, Raw, usize, Raw,
) -> c_int;
/// As for LU, with a triangle and a side in place of the counts, and no pivots.
type MeasureCholesky =
    unsafe extern "C" fn(Raw, Raw, c_int, i64, Type, Raw, i64, Type, *mut usize, *mut usize) -> c_int;
type Cholesky =
    unsafe extern "C" fn(Raw, Raw, c_int, i64, Type, Raw, i64, Type, Raw, usize, Raw, usize, Raw) -> c_int;
/// The same, with whether vectors are wanted before the triangle, and the eigenvalues and their type after the pitch.
#[rustfmt::skip]
type MeasureEigen = unsafe extern "C" fn(
    Raw, Raw, c_int, c_int, i64, Type, Raw, i64, Type, Raw, Type, *mut usize, *mut usize,
) -> c_int;
#[rustfmt::skip]
type Eigen = unsafe extern "C" fn(
    Raw, Raw, c_int, c_int, i64, Type, Raw, i64, Type, Raw, Type, Raw, usize, Raw, usize, Raw,
) -> c_int;
/// The handle; side, triangle, transposition and diagonal; the target's counts; a scale; then the triangle and
/// the target, each with its pitch.
#[rustfmt::skip]
type Divide = unsafe extern "C" fn(
    Raw, c_int, c_int, c_int, c_int, c_int, c_int, Scale, Raw, c_int, Raw, c_int,
) -> c_int;
/// The handle; two transpositions; three counts; alpha, A and B; beta and C, each matrix with its pitch.
#[rustfmt::skip]
type Multiply = unsafe extern "C" fn(
    Raw, c_int, c_int, c_int, c_int, c_int, Scale, Raw, c_int, Raw, c_int, Scale, Raw, c_int,
) -> c_int;

/// A factor of a packed LU, and the side from which its inverse is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// L, whose diagonal is 1, from the left.
    LowerLeft,
    /// U from the left.
    UpperLeft,
    /// U from the right.
    UpperRight,
    /// L, whose diagonal is 1, from the right.
    LowerRight,
}

/// The functions of cuSOLVER, and of the cuBLAS that it is linked to.
pub struct SolverLibrary {
    file: PathBuf,
    create_solver: Create,
    create_options: Create,
    set_solver_stream: SetStream,
    measure: Measure,
    factor: Factor,
    measure_cholesky: MeasureCholesky,
    cholesky: Cholesky,
    measure_eigen: MeasureEigen,
    eigen: Eigen,
    create_blas: Create,
    set_blas_stream: SetStream,
    /// For f64 and for f32.
    divide: [Divide; 2],
    multiply: [Multiply; 2],
}

impl SolverLibrary {
    /// Finds a copy that runs on `target`: under `path` first, and then in the usual places.
    pub fn find(path: Option<&Path>, target: Option<Target>) -> Result<Self> {
        locate::find(&WANTED, path, target, |library| Self::load(&library))
    }

    fn load(library: &Library) -> Result<Self, String> {
        // SAFETY: the types are those of cusolverDn.h and cublas_api.h. A name is also looked up in the libraries
        // that this one needs.
        unsafe {
            let create_solver: Create = library.function("cusolverDnCreate")?;
            Ok(Self {
                file: locate::file_of(create_solver as *const c_void).unwrap_or_default(),
                create_solver,
                create_options: library.function("cusolverDnCreateParams")?,
                set_solver_stream: library.function("cusolverDnSetStream")?,
                measure: library.function("cusolverDnXgetrf_bufferSize")?,
                factor: library.function("cusolverDnXgetrf")?,
                measure_cholesky: library.function("cusolverDnXpotrf_bufferSize")?,
                cholesky: library.function("cusolverDnXpotrf")?,
                measure_eigen: library.function("cusolverDnXsyevd_bufferSize")?,
                eigen: library.function("cusolverDnXsyevd")?,
                create_blas: library.function("cublasCreate_v2")?,
                set_blas_stream: library.function("cublasSetStream_v2")?,
                divide: [library.function("cublasDtrsm_v2")?, library.function("cublasStrsm_v2")?],
                multiply: [library.function("cublasDgemm_v2")?, library.function("cublasSgemm_v2")?],
            })
        }
    }

    /// The library's file.
    pub fn file(&self) -> &Path {
        &self.file
    }
}

fn check(library: &str, allocation_failed: c_int, status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        _ if status == allocation_failed => Err(Error::OutOfMemory(format!("{library} could not allocate"))),
        _ => Err(Error::Device(format!("{library} failed with status {status}"))),
    }
}

fn check_solver(status: c_int) -> Result<()> {
    check("cuSOLVER", 2, status)
}

fn check_blas(status: c_int) -> Result<()> {
    check("cuBLAS", 3, status)
}

/// A panel in the terms of cuBLAS.
trait BlasPanel {
    fn cell(&self) -> Type;
    /// The rows, columns and pitch.
    fn counts(&self) -> Result<[c_int; 3]>;
    /// The position of the functions for its type, and that type's 1 and -1.
    fn arithmetic(&self) -> (usize, [Scale; 2]);
}

impl BlasPanel for Panel {
    fn cell(&self) -> Type {
        match self.precision {
            Precision::F64 => Type::CUDA_R_64F,
            Precision::F32 => Type::CUDA_R_32F,
        }
    }

    fn counts(&self) -> Result<[c_int; 3]> {
        match [self.rows, self.cols, self.pitch].map(c_int::try_from) {
            [Ok(rows), Ok(cols), Ok(pitch)] => Ok([rows, cols, pitch]),
            _ => Err(Error::Argument(format!("{} x {} is too large for cuBLAS", self.rows, self.cols))),
        }
    }

    fn arithmetic(&self) -> (usize, [Scale; 2]) {
        static F64: [f64; 2] = [1.0, -1.0];
        static F32: [f32; 2] = [1.0, -1.0];
        match self.precision {
            Precision::F64 => (0, F64.each_ref().map(|scale| ptr::from_ref(scale).cast())),
            Precision::F32 => (1, F32.each_ref().map(|scale| ptr::from_ref(scale).cast())),
        }
    }
}

/// A handle of cuSOLVER. It is never destroyed, since that would synchronise the whole device.
pub(crate) struct Factorizer {
    library: &'static SolverLibrary,
    handle: Handle<c_void>,
    options: Handle<c_void>,
}

impl Factorizer {
    /// Opens one in the current context.
    pub fn new(library: &'static SolverLibrary) -> Result<Self> {
        let (mut handle, mut options) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: each call writes one pointer.
        unsafe {
            check_solver((library.create_solver)(&mut handle))?;
            check_solver((library.create_options)(&mut options))?;
        }
        Ok(Self { library, handle: Handle(handle), options: Handle(options) })
    }

    /// The bytes that a factorisation needs on the device and on the host.
    pub fn measure(&self, matrix: Panel) -> Result<(usize, usize)> {
        let (mut device, mut host) = (0, 0);
        // SAFETY: the library writes two sizes, and does not follow the address.
        check_solver(unsafe {
            (self.library.measure)(
                self.handle.0,
                self.options.0,
                matrix.rows as i64,
                matrix.cols as i64,
                matrix.cell(),
                matrix.address as Raw,
                matrix.pitch as i64,
                matrix.cell(),
                &mut device,
                &mut host,
            )
        })?;
        Ok((device, host))
    }

    /// # Safety
    /// The matrix, an i64 for each row at `pivots` unless that is 0, an int at `status`, and both workspaces, of
    /// the sizes that `measure` gives, must stay valid until the work is done.
    pub unsafe fn factor(
        &self,
        stream: StreamRef,
        matrix: Panel,
        [pivots, status, workspace]: [u64; 3],
        host: &mut [u8],
    ) -> Result<()> {
        let (device_bytes, _) = self.measure(matrix)?;
        // SAFETY: the caller vouches for the memory.
        unsafe {
            check_solver((self.library.set_solver_stream)(self.handle.0, stream.raw.cast()))?;
            check_solver((self.library.factor)(
                self.handle.0,
                self.options.0,
                matrix.rows as i64,
                matrix.cols as i64,
                matrix.cell(),
                matrix.address as Raw,
                matrix.pitch as i64,
                pivots as Raw,
                matrix.cell(),
                workspace as Raw,
                device_bytes,
                if host.is_empty() { ptr::null_mut() } else { host.as_mut_ptr().cast() },
                host.len(),
                status as Raw,
            ))
        }
    }

    /// The same as [`Self::measure`], for [`Self::cholesky`].
    pub fn measure_cholesky(&self, matrix: Panel) -> Result<(usize, usize)> {
        let (handle, options, side, cell) = self.packed(matrix);
        let (measure, mut device, mut host) = (self.library.measure_cholesky, 0, 0);
        // SAFETY: the library writes two sizes, and does not follow the address.
        check_solver(unsafe {
            measure(handle, options, LOWER, side, cell, ptr::null_mut(), side, cell, &mut device, &mut host)
        })?;
        Ok((device, host))
    }

    /// # Safety
    /// The packed matrix, an int at `status`, and both workspaces must stay valid until the work is done.
    pub unsafe fn cholesky(
        &self,
        stream: StreamRef,
        matrix: Panel,
        status: u64,
        (device, bytes): (u64, usize),
        host: &mut [u8],
    ) -> Result<()> {
        let ((handle, options, side, cell), factor) = (self.packed(matrix), self.library.cholesky);
        let ([a, device, status], room) = ([matrix.address, device, status].map(|at| at as Raw), host.len());
        let host = host.as_mut_ptr().cast();
        // SAFETY: the caller vouches for the memory.
        unsafe {
            check_solver((self.library.set_solver_stream)(handle, stream.raw.cast()))?;
            check_solver(factor(
                handle, options, LOWER, side, cell, a, side, cell, device, bytes, host, room, status,
            ))
        }
    }

    /// The same as [`Self::measure`], for [`Self::eigen`].
    pub fn measure_eigen(&self, matrix: Panel) -> Result<(usize, usize)> {
        let ((handle, options, side, cell), none) = (self.packed(matrix), ptr::null_mut());
        let (measure, mut device, mut host) = (self.library.measure_eigen, 0, 0);
        // SAFETY: the library writes two sizes, and does not follow the addresses.
        check_solver(unsafe {
            measure(
                handle,
                options,
                WITH_VECTORS,
                LOWER,
                side,
                cell,
                none,
                side,
                cell,
                none,
                cell,
                &mut device,
                &mut host,
            )
        })?;
        Ok((device, host))
    }

    /// # Safety
    /// As for [`Self::cholesky`], and there must be a cell for each row at `values`.
    pub unsafe fn eigen(
        &self,
        stream: StreamRef,
        matrix: Panel,
        [values, status]: [u64; 2],
        (device, bytes): (u64, usize),
        host: &mut [u8],
    ) -> Result<()> {
        let ((handle, options, side, cell), eigen) = (self.packed(matrix), self.library.eigen);
        let [a, values, device, status] = [matrix.address, values, device, status].map(|at| at as Raw);
        let (room, host) = (host.len(), host.as_mut_ptr().cast());
        // SAFETY: the caller vouches for the memory.
        unsafe {
            check_solver((self.library.set_solver_stream)(handle, stream.raw.cast()))?;
            #[rustfmt::skip]
            let outcome = eigen(
                handle, options, WITH_VECTORS, LOWER, side, cell, a, side, cell, values, cell, device, bytes, host, room, status,
            );
            check_solver(outcome)
        }
    }

    /// The arguments that all calls on a square matrix share.
    fn packed(&self, matrix: Panel) -> (Raw, Raw, i64, Type) {
        (self.handle.0, self.options.0, matrix.rows as i64, matrix.cell())
    }
}

/// A handle of cuBLAS on one stream, which gives that stream a workspace of its own. It is never destroyed either.
pub(crate) struct TileBlas {
    library: &'static SolverLibrary,
    handle: Handle<c_void>,
}

impl TileBlas {
    /// Opens one for a stream that outlives it.
    pub fn new(library: &'static SolverLibrary, stream: StreamRef) -> Result<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: a `StreamRef` is a live stream of the current context.
        unsafe {
            check_blas((library.create_blas)(&mut handle))?;
            check_blas((library.set_blas_stream)(handle, stream.raw.cast()))?;
        }
        Ok(Self { library, handle: Handle(handle) })
    }

    /// # Safety
    /// The panels must fit together, and stay valid until the work is done.
    pub unsafe fn divide(&self, triangle: Triangle, factors: Panel, target: Panel) -> Result<()> {
        let (side, half, diagonal) = match triangle {
            Triangle::LowerLeft => (LEFT, LOWER, UNIT),
            Triangle::UpperLeft => (LEFT, UPPER, NON_UNIT),
            Triangle::UpperRight => (RIGHT, UPPER, NON_UNIT),
            Triangle::LowerRight => (RIGHT, LOWER, UNIT),
        };
        let ([rows, cols, pitch], [.., factor_pitch]) = (target.counts()?, factors.counts()?);
        let (form, [one, _]) = target.arithmetic();
        let (handle, a, b) = (self.handle.0, factors.address as Raw, target.address as Raw);
        let divide = self.library.divide[form];
        // SAFETY: the caller vouches for the panels, and the function is that of their type.
        check_blas(unsafe {
            divide(handle, side, half, PLAIN, diagonal, rows, cols, one, a, factor_pitch, b, pitch)
        })
    }

    /// Moves the handle to a stream, and there divides `target` by both factors of a packed LU, or by their transposes.
    ///
    /// # Safety
    /// As for `divide`.
    pub unsafe fn solve(
        &self,
        stream: StreamRef,
        factors: Panel,
        transposed: bool,
        target: Panel,
    ) -> Result<()> {
        let ([rows, cols, pitch], [.., factor_pitch]) = (target.counts()?, factors.counts()?);
        let ((form, [one, _]), mut steps) = (target.arithmetic(), [(LOWER, UNIT), (UPPER, NON_UNIT)]);
        let (handle, a, b) = (self.handle.0, factors.address as Raw, target.address as Raw);
        let (divide, way) = (self.library.divide[form], if transposed { TRANSPOSED } else { PLAIN });
        steps.rotate_left(transposed.into());
        // SAFETY: the caller vouches for the panels, and the function is that of their type.
        unsafe {
            check_blas((self.library.set_blas_stream)(handle, stream.raw.cast()))?;
            steps.into_iter().try_for_each(|(half, diagonal)| {
                check_blas(divide(
                    handle,
                    LEFT,
                    half,
                    way,
                    diagonal,
                    rows,
                    cols,
                    one,
                    a,
                    factor_pitch,
                    b,
                    pitch,
                ))
            })
        }
    }

    /// # Safety
    /// As for `divide`.
    pub unsafe fn subtract(&self, left: Panel, right: Panel, target: Panel) -> Result<()> {
        let ([_, k, lda], [.., ldb], [m, n, ldc]) = (left.counts()?, right.counts()?, target.counts()?);
        let (form, [one, minus_one]) = target.arithmetic();
        let [a, b, c] = [left, right, target].map(|panel| panel.address as Raw);
        let (handle, multiply) = (self.handle.0, self.library.multiply[form]);
        // SAFETY: the caller vouches for the panels, and the function is that of their type.
        check_blas(unsafe { multiply(handle, PLAIN, PLAIN, m, n, k, minus_one, a, lda, b, ldb, one, c, ldc) })
    }
}
