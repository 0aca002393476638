//! Runs a program on matrices that do not fit its engine, in blocks of rows.
//!
//! ```
//! # fn main() -> fuselage::Result<()> {
//! use fuselage::{Engine, Options, stream};
//!
//! let engine = Engine::with_options(&Options::new().memory_limit(16 << 20))?;
//! let cells = vec![0.5; 4_000_000];
//! let x = stream::dense(1_000_000, 4, &cells)?;
//! let program = engine.compile("s = sum(X * k)")?;
//! let results = program.stream(&[("X", (&x).into()), ("k", 2.0.into())]).run()?;
//! assert_eq!(results["s"].scalar()?, 4e6);
//! # Ok(())
//! # }
//! ```

pub use crate::out_of_core::{Block, ExplainedPass, Input, Progress, Source, Stream, csr, dense};
