//! Fuselage compiles matrix expressions into fused kernels at run time, for NVIDIA GPUs and for the CPU.
//!
//! An [`Engine`] owns a device. It compiles a script into a [`Program`], which runs on any number of
//! [`Matrix`] values. Results stay on the device until they are read.
//!
//! ```
//! # fn main() -> fuselage::Result<()> {
//! let engine = fuselage::Engine::open()?;
//! let program = engine.compile("s = sum(X * k)")?;
//! let x = engine.matrix(2, 2, &[1.0, 2.0, 3.0, 4.0])?;
//! let results = program.run(&[("X", (&x).into()), ("k", 2.0.into())])?;
//! assert_eq!(results.scalar("s")?, 20.0);
//! # Ok(())
//! # }
//! ```
//!
//! Engines, programs and matrices may be shared between threads, and dropped in any order.
//! [`explain`], [`Compiler`], [`Cache`] and [`diagnose`] need no device.
//!
//! What these pages show is stable. Hidden items, and the crates that this one is made of, may change in any release.

mod backend;
mod engine;
mod error;
mod flow;
#[doc(hidden)]
pub mod internal;
mod matrix;
mod options;
mod out_of_core;
mod per_thread;
mod program;
mod statistics;
pub mod stream;
mod tools;

pub use engine::Engine;
pub use error::{Error, ErrorKind, Result};
pub use fuselage_codegen::Arch;
pub use fuselage_ir::{Builder, Error as GraphError, Expr, Graph, Precision, Span, Storage};
pub use fuselage_plan::Regroup;
pub use fuselage_runtime::interrupt::interruptible;
pub use half::{bf16, f16};
pub use matrix::element::Element;
pub use matrix::geometry::Order;
pub use matrix::sparse::{Csr, Format, Index};
pub use matrix::{Borrowed, Matrix};
pub use options::{Device, Options};
pub use program::bound::Bound;
pub use program::recording::Recording;
pub use program::{Program, Results, Value};
pub use statistics::Statistics;
pub use tools::cache::{Cache, CacheUsage};
pub use tools::compiler::{Artifact, Compiler, Emit};
pub use tools::description::Description;
pub use tools::diagnosis::{Check, Diagnosis, diagnose};
pub use tools::explanation::{ExplainedOperator, ExplainedStage, Explanation, Operand, explain, explain_for};

/// A list with one item for each input, output or buffer. Usual programs keep it off the heap.
type InlineVec<T> = smallvec::SmallVec<[T; 8]>;
