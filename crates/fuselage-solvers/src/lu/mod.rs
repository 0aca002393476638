//! LU factorisation. Fused programs copy the matrix into column-major order and check the factors. The factorisation
//! itself is in `cpu` and `gpu`.

mod condition;
mod cpu;
mod gpu;
mod queue;
mod tasks;

use std::fmt;
use std::sync::OnceLock;

use condition::Transpose;
use fuselage::{Engine, Format, Matrix, Program, internal};
use fuselage_runtime::Panel;
use tasks::Tiling;
pub use tasks::{TaskKind, Tasks};

use crate::system::Largest;
use crate::{Error, Progress, Result, system};

/// For each pivot, the summed magnitudes of the products that elimination subtracted from it.
const CANCELLED: &str = "i = seq(1, nrow(LU)); rowSums(ifelse(i > t(i), abs(LU * t(LU)), 0))";
/// A pivot within so many typical rounding errors of 0 counts as 0.
const ROUNDING_ERRORS: f64 = 4.0;
/// The 1-norm over the side, which overflows for no finite matrix.
const MEAN_NORM: &str = "max(colSums(abs(A) * (1 / nrow(A))))";
/// The condition number times epsilon bounds the relative error of a solution. From this bound on there is a warning.
const DOUBTFUL_ERROR: f64 = 0.1;

/// A way to factorise square matrices on one engine.
#[derive(Clone)]
pub struct Lu {
    engine: Engine,
    method: Method,
    copy: Program,
    diagonal: Program,
    mean_norm: Program,
    largest: Largest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Pivoted,
    Tiled(Option<u64>),
}

/// `L` and `U`, whose product is `A` with its rows in the order of [`rows`](Self::rows).
#[derive(Clone, Debug)]
pub struct Factors {
    engine: Engine,
    packed: Matrix,
    rows: Vec<u64>,
    tasks: Option<Tasks>,
    /// [`MEAN_NORM`] of `A`.
    mean_norm: f64,
    condition: OnceLock<f64>,
}

impl Lu {
    /// LU with partial pivoting, through cuSOLVER on a GPU.
    pub fn pivoted(engine: &Engine) -> Self {
        Self::new(engine, Method::Pivoted)
    }

    /// LU without pivoting, as a graph of tasks on square tiles of this side, or of one that suits the device.
    /// It is stable for matrices that are diagonally dominant or positive definite.
    pub fn tiled(engine: &Engine, tile: Option<u64>) -> Self {
        Self::new(engine, Method::Tiled(tile))
    }

    fn new(engine: &Engine, method: Method) -> Self {
        let compile = |script| engine.compile(script).expect("the script is valid");
        Self {
            engine: engine.clone(),
            method,
            copy: compile("dense(A)"),
            diagonal: compile("dense(diag(LU))"),
            mean_norm: compile(MEAN_NORM),
            largest: Largest::new(engine),
        }
    }

    /// Factorises a dense copy of `a`, which may be sparse, in the engine's precision.
    pub fn factor(&self, a: &Matrix) -> Result<Factors> {
        self.factor_with(a, |_| {})
    }

    /// The same, with reports of the columns that are done.
    pub fn factor_with(&self, a: &Matrix, mut progress: impl FnMut(Progress)) -> Result<Factors> {
        let (engine, side, device) = (&self.engine, system::side(a)?, internal::gpu(&self.engine));
        let tiling = match self.method {
            Method::Pivoted => None,
            Method::Tiled(tile) => Some(Tiling::new(side, tile, device.is_some())?),
        };
        engine.synchronize()?;
        let packed = by_columns(engine, side, side)?;
        self.copy.run_into(&[("A", a.into())], &[("result", &packed)])?;
        let mean_norm = self.mean_norm.run(&[("A", (&packed).into())])?.scalar("result")?;
        // cuSOLVER's search for a pivot skips NaN, so the check of the pivots could miss one.
        if !mean_norm.is_finite() {
            return Err(Error::NotFinite("A".into()));
        }

        let (cells, mut report) = (panel(engine, &packed), |done| progress(Progress::new(done, side)));
        let (mut rows, mut tasks) = (Vec::from_iter(0..side), None);
        // SAFETY: the cells are those of a new matrix on the engine's device, which nobody else has.
        unsafe {
            match (device, tiling) {
                (Some(device), None) => gpu::pivoted(engine, device, cells, &mut rows)?,
                (Some(device), Some(tiling)) => {
                    tasks = Some(gpu::tiled(engine, device, cells, tiling, &mut report)?)
                }
                (None, None) => cpu::pivoted(engine, cells, &mut rows, &mut report)?,
                (None, Some(tiling)) => tasks = Some(cpu::tiled(engine, cells, tiling, &mut report)?),
            }
        }
        self.check_pivots(&packed)?;
        self.largest.of("a factor", &packed)?;
        report(side);
        Ok(Factors { engine: engine.clone(), packed, rows, tasks, mean_norm, condition: OnceLock::new() })
    }

    /// Fails at the first pivot that is 0, or not finite, or tiny beside the others and lost in its own rounding
    /// errors. A matrix that is only badly scaled passes.
    fn check_pivots(&self, packed: &Matrix) -> Result<()> {
        let inputs = [("LU", packed.into())];
        let pivots: Vec<f64> = self.diagonal.run(&inputs)?.get("result")?.to_vec()?;
        let usable = pivots.iter().take_while(|pivot| pivot.is_finite() && **pivot != 0.0).count();
        let epsilon = system::epsilon(self.engine.precision());
        let tiny = pivots[..usable].iter().fold(0.0, |most, pivot| pivot.abs().max(most)) * epsilon.sqrt();
        let mut failed = usable;
        if pivots[..usable].iter().any(|pivot| pivot.abs() <= tiny) {
            let cancelled: Vec<f64> =
                self.engine.compile(CANCELLED)?.run(&inputs)?.get("result")?.to_vec()?;
            let noise =
                |column: usize| ROUNDING_ERRORS * (column as f64).sqrt() * epsilon * cancelled[column];
            failed =
                (0..usable).find(|&column| pivots[column].abs() <= noise(column).min(tiny)).unwrap_or(usable);
        }
        let column = failed as u64 + 1;
        match pivots.get(failed) {
            None => Ok(()),
            Some(pivot) if !pivot.is_finite() => {
                Err(Error::NotFinite(format!("the pivot of column {column}")))
            }
            Some(_) if self.method == Method::Pivoted => Err(Error::Singular { column }),
            Some(_) => Err(Error::ZeroPivot { column }),
        }
    }
}

impl Factors {
    /// Both factors in one matrix, as LAPACK packs them: `U` on and above the diagonal, and below it `L`, whose
    /// own diagonal is 1.
    pub fn packed(&self) -> &Matrix {
        &self.packed
    }

    /// For each row of `L U`, the row of `A` that it is, from 0.
    pub fn rows(&self) -> &[u64] {
        &self.rows
    }

    /// Who did what in a tiled factorisation.
    pub fn tasks(&self) -> Option<&Tasks> {
        self.tasks.as_ref()
    }

    /// An estimate of the condition number of `A` in the 1-norm. Times the precision's epsilon, it bounds the relative
    /// error of a solution. If that bound is 0.1 or more, a warning is logged.
    ///
    /// It is computed once, by about five solves with one column.
    pub fn condition(&self) -> Result<f64> {
        if let Some(&condition) = self.condition.get() {
            return Ok(condition);
        }
        let (engine, side) = (&self.engine, self.packed.rows());
        // With vectors of this size, no step of a solve overflows just because A's entries are huge or tiny.
        let scale = self.mean_norm.sqrt();
        let x = by_columns(engine, side, 1)?;
        // The order of the rows does not change the norm of the inverse, so it is left out.
        let inverse_norm = condition::one_norm(side as usize, |transpose, vector| {
            x.write_rows(0, &Vec::from_iter(vector.iter().map(|cell| cell * scale)))?;
            // SAFETY: `x` is a new column from `by_columns`, which nobody else has.
            unsafe { self.substitute(transpose, &x) }?;
            Ok(x.to_vec()?)
        })?;
        let condition = inverse_norm * scale * side as f64;
        if self.condition.set(condition).is_ok()
            && condition * system::epsilon(engine.precision()) >= DOUBTFUL_ERROR
        {
            log::warn!(
                "the matrix is ill-conditioned or badly scaled: its condition number is about {condition:.1e}, so in \
                 this precision the solution may have no correct digit"
            );
        }
        Ok(condition)
    }

    /// The solution of `A x = b`, for any number of columns. The first one also estimates the
    /// [condition](Self::condition), and logs a warning if that makes it doubtful.
    pub fn solve(&self, b: &Matrix) -> Result<Matrix> {
        let (engine, side) = (&self.engine, self.packed.rows());
        system::check_rows("b", b, side)?;
        let (starts, ones) = (Vec::from_iter(0..=side), vec![1f32; side as usize]);
        let order = engine.csr(side, side, &starts, &self.rows, &ones, Format::Csr)?;
        let x = by_columns(engine, side, b.cols())?;
        let inputs = [("P", (&order).into()), ("b", b.into())];
        engine.compile("x = P %*% dense(b)")?.run_into(&inputs, &[("x", &x)])?;
        // SAFETY: `x` is a new matrix from `by_columns`, which nobody else has.
        unsafe { self.substitute(Transpose::No, &x) }?;
        Largest::new(engine).of("the solution", &x)?;
        self.condition()?;
        Ok(x)
    }

    /// Overwrites `x` with its product with the inverse of `L U`, or of the transpose of that.
    ///
    /// # Safety
    /// `x` must come from [`by_columns`], with the factors' engine and row count, and be used by nobody else. With
    /// the transpose it must have one column.
    unsafe fn substitute(&self, transpose: Transpose, x: &Matrix) -> Result<()> {
        let engine = &self.engine;
        let (factors, target) = (panel(engine, &self.packed), panel(engine, x));
        // SAFETY: the caller vouches for `x`. The stream or the read lock keeps writers of the factors out.
        unsafe {
            match internal::gpu(engine) {
                Some(device) => gpu::substitute(device, factors, transpose, target),
                None => {
                    internal::reading(&self.packed, || cpu::substitute(engine, factors, transpose, target))
                }
            }
        }
    }
}

/// A packed, column-major matrix whose cells have any values.
fn by_columns(engine: &Engine, rows: u64, cols: u64) -> Result<Matrix> {
    Ok(internal::allocate(engine, cols, rows, engine.precision().storage())?.transposed())
}

/// The cells of a matrix from [`by_columns`].
fn panel(engine: &Engine, matrix: &Matrix) -> Panel {
    let (rows, cols, precision) = (matrix.rows(), matrix.cols(), engine.precision());
    Panel { address: matrix.address(), rows, cols, pitch: rows, precision }
}

impl fmt::Debug for Lu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Lu").field(&self.method).finish()
    }
}
