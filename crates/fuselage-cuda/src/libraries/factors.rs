//! A plan's large factorisation, or its solve with the factors of one.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use fuselage_codegen::LibraryCall;
use fuselage_ir::{Precision, Routine};
use fuselage_runtime::Panel;

use crate::driver::api::driver;
use crate::driver::context::Context;
use crate::driver::stream::Event;
use crate::libraries::solver::{Factorizer, TileBlas};
use crate::{Error, Gpu, Result, SolverLibrary, StreamRef};

/// The libraries' handles for one device. Making them is slow and destroying them synchronises the whole device, so all
/// engines share them for good.
struct Handles {
    factorizer: Factorizer,
    blas: TileBlas,
    /// The end of the latest call. The next may be on another stream, and uses the same handles.
    used: Event,
}

impl Handles {
    fn shared(gpu: &Gpu) -> Result<&'static Mutex<Self>> {
        type Opened = (Context, Option<PathBuf>, &'static Mutex<Handles>);
        static OPENED: Mutex<Vec<Opened>> = Mutex::new(Vec::new());
        let (context, path) = (gpu.stream.context, &gpu.library_path);
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = opened.iter().find(|known| known.0 == context && known.1 == *path) {
            return Ok(known.2);
        }
        let library = SolverLibrary::find(path.as_deref(), Some(gpu.info().target))?;
        let (library, _current) = (&*Box::leak(Box::new(library)), context.enter()?);
        let blas = gpu.stream.queue(|queue| TileBlas::new(library, queue))?;
        let handles = Self { factorizer: Factorizer::new(library)?, blas, used: Event::new(context)? };
        Ok(opened.push_mut((context, path.clone(), Box::leak(Box::new(Mutex::new(handles))))).2)
    }
}

/// What makes the library call of one routine.
pub(crate) struct LibraryRoutine {
    handles: &'static Mutex<Handles>,
    /// The square matrix, but for its place.
    matrix: Panel,
    /// The bytes that the call needs on the device and on the host.
    workspaces: (usize, usize),
}

impl LibraryRoutine {
    /// The first one loads cuSOLVER.
    pub fn new(gpu: &Gpu, routine: Routine, side: u64, precision: Precision) -> Result<Self> {
        let (handles, _current) = (Handles::shared(gpu)?, gpu.stream.context.enter()?);
        let matrix = Panel { address: 0, rows: side, cols: side, pitch: side, precision };
        let factorizer = &handles.lock().unwrap_or_else(PoisonError::into_inner).factorizer;
        let workspaces = match routine {
            Routine::Lu => factorizer.measure(matrix)?,
            Routine::Cholesky => factorizer.measure_cholesky(matrix)?,
            Routine::Eigen => factorizer.measure_eigen(matrix)?,
            _ => (0, 0),
        };
        Ok(Self { handles, matrix, workspaces })
    }

    pub fn workspace_bytes(&self) -> u64 {
        self.workspaces.0 as u64
    }

    /// # Safety
    /// The call must be one of this routine. The memory that it names, and the workspace, aligned to 256, must stay valid
    /// until the work is done.
    pub unsafe fn launch(&self, stream: StreamRef, call: LibraryCall, workspace: u64) -> Result<()> {
        if stream.is_capturing()? {
            let side = self.matrix.rows;
            return Err(Error::Argument(format!(
                "cuSOLVER factorises a matrix of side {side}, which cannot be captured"
            )));
        }
        let Handles { factorizer, blas, used } =
            &*self.handles.lock().unwrap_or_else(PoisonError::into_inner);
        let (at, mut host) = (|address| Panel { address, ..self.matrix }, vec![0; self.workspaces.1]);
        let device = (workspace, self.workspaces.0);
        used.precede(stream)?;
        // SAFETY: the caller vouches for the device's memory, and the host's is kept until the work is done.
        unsafe {
            let outcome = match call {
                LibraryCall::Lu { matrix, pitch, pivots, status } => factorizer.factor(
                    stream,
                    Panel { pitch, ..at(matrix) },
                    [pivots, status, workspace],
                    &mut host,
                ),
                LibraryCall::Cholesky { matrix, status } => {
                    factorizer.cholesky(stream, at(matrix), status, device, &mut host)
                }
                LibraryCall::Eigen { matrix, values, status } => {
                    factorizer.eigen(stream, at(matrix), [values, status], device, &mut host)
                }
                LibraryCall::Solve { factors, pitch, transposed, columns, cols } => blas.solve(
                    stream,
                    Panel { pitch, ..at(factors) },
                    transposed,
                    Panel { cols, ..at(columns) },
                ),
            };
            if !host.is_empty() {
                driver!(cuStreamSynchronize(stream.raw))?;
            }
            outcome.and(used.record(stream))
        }
    }
}
