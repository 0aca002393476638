//! The preconditioners, and the matrices that they need.
//!
//! With S = D^-1/2 and S A S = I - L - U, CG on p(L) S A S p(U) has the iterates of CG on A preconditioned by
//! S p(U) p(L) S. That is p(-D^-1 upper) p(-D^-1 lower) D^-1 for the strict triangles of A itself, which needs no
//! square root, and leaves the residual that of the caller's system.

use std::fmt;
use std::str::FromStr;

use fuselage::{Csr, Element, Engine, ErrorKind, Index, Matrix, Precision};

use crate::{Error, Result};

/// Each degree adds two kernels to an iteration, and far lower ones stop paying.
const HIGHEST_DEGREE: u32 = 100;

const DIAGONAL: &str = "D = dense(diag(A)); d = 1 / D; least = min(D); most = max(D)";
const DENSE_TRIANGLES: &str =
    "i = seq(1, nrow(A)); lower = ifelse(i > t(i), d * A, 0); upper = ifelse(i < t(i), d * A, 0)";

/// What CG multiplies residuals by. It is written `none`, `jacobi` or `neumann:K`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preconditioner {
    /// Nothing.
    #[default]
    None,
    /// The inverse of the diagonal.
    Jacobi,
    /// Neumann polynomials of this degree, at most 100, in both triangles. Degree 0 is Jacobi.
    Neumann(u32),
}

/// `d` is the inverse of the diagonal, by which the rows of both triangles are scaled.
pub(super) enum Parts {
    None,
    Diagonal(Matrix),
    Triangles { d: Matrix, lower: Matrix, upper: Matrix, degree: u32 },
}

impl Preconditioner {
    fn checked(self) -> fuselage::Result<Self> {
        match self {
            Self::Neumann(degree) if degree > HIGHEST_DEGREE => Err(fuselage::Error::new(
                ErrorKind::Argument,
                format!("the degree of `{self}` is over {HIGHEST_DEGREE}"),
            )),
            _ => Ok(self),
        }
    }

    pub(super) fn parts(self, engine: &Engine, a: &Matrix) -> Result<Parts> {
        let degree = match self.checked()? {
            Self::None => return Ok(Parts::None),
            Self::Jacobi => 0,
            Self::Neumann(degree) => degree,
        };
        let diagonal = engine.compile(DIAGONAL)?.run(&[("A", a.into())])?;
        if !diagonal.scalar("most")?.is_finite() {
            return Err(Error::NotFinite("the diagonal of A".into()));
        }
        if diagonal.scalar("least")? <= 0.0 {
            return Err(Error::NotPositiveDefinite { iterations: 0, residual: 1.0 });
        }
        let d = diagonal.get("d")?.clone();
        if degree == 0 {
            return Ok(Parts::Diagonal(d));
        }
        let is_narrow = a.entries().map(|entries| u32::try_from(entries.max(a.rows())).is_ok());
        let [lower, upper] = match (is_narrow, engine.precision()) {
            (Some(true), Precision::F64) => sparse_triangles::<u32, f64>(engine, a, &d)?,
            (Some(true), Precision::F32) => sparse_triangles::<u32, f32>(engine, a, &d)?,
            (Some(false), Precision::F64) => sparse_triangles::<u64, f64>(engine, a, &d)?,
            (Some(false), Precision::F32) => sparse_triangles::<u64, f32>(engine, a, &d)?,
            (None, _) => {
                let both = engine.compile(DENSE_TRIANGLES)?.run(&[("A", a.into()), ("d", (&d).into())])?;
                [both.get("lower")?.clone(), both.get("upper")?.clone()]
            }
        };
        Ok(Parts::Triangles { d, lower, upper, degree })
    }
}

/// The scaled triangles in `a`'s format. A script would keep the other triangle as stored zeros.
fn sparse_triangles<I: Index, T: Element>(engine: &Engine, a: &Matrix, d: &Matrix) -> Result<[Matrix; 2]> {
    let (Csr { starts, columns, values, .. }, d) = (a.to_csr::<I, T>()?, d.to_vec::<f64>()?);
    let triangle = |side| {
        let (mut kept_starts, mut kept_columns, mut kept_values) = (vec![I::of(0)], Vec::new(), Vec::new());
        for (row, ends) in starts.windows(2).enumerate() {
            for entry in (ends[0].at()..ends[1].at()).filter(|&entry| columns[entry].at().cmp(&row) == side) {
                kept_columns.push(columns[entry]);
                kept_values.push(T::narrow(values[entry].widen() * d[row]));
            }
            kept_starts.push(I::of(kept_columns.len() as u64));
        }
        engine.csr(
            a.rows(),
            a.cols(),
            &kept_starts,
            &kept_columns,
            &kept_values,
            a.format().unwrap_or_default(),
        )
    };
    Ok([triangle(std::cmp::Ordering::Less)?, triangle(std::cmp::Ordering::Greater)?])
}

impl FromStr for Preconditioner {
    type Err = fuselage::Error;

    fn from_str(text: &str) -> fuselage::Result<Self> {
        let known = match text.to_ascii_lowercase().as_str() {
            "none" => Some(Self::None),
            "jacobi" => Some(Self::Jacobi),
            other => other.strip_prefix("neumann:").and_then(|degree| degree.parse().ok()).map(Self::Neumann),
        };
        let why = || format!("`{text}` is not a preconditioner: use none, jacobi or neumann:K");
        known.ok_or_else(|| fuselage::Error::new(ErrorKind::Argument, why()))?.checked()
    }
}

impl fmt::Display for Preconditioner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Jacobi => f.write_str("jacobi"),
            Self::Neumann(degree) => write!(f, "neumann:{degree}"),
        }
    }
}
