//! The module `fuselage._native`: a thin shell over the Rust API. Tracing, and all that knows another array library
//! by name, is in Python. `_native.pyi` has the signatures.

mod boundary;
mod dispatch;
mod dlpack;
mod engine;
mod matrix;
mod program;
mod solvers;
mod view;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `fuselage` command, and gives its exit status.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| fuselage_cli::run(arguments))
}

#[pymodule(name = "_native", gil_used = true)]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<dispatch::Dispatcher>()?;
    module.add_class::<dispatch::Library>()?;
    module.add_class::<engine::Engine>()?;
    module.add_class::<matrix::Matrix>()?;
    module.add_class::<program::Graph>()?;
    module.add_class::<program::Program>()?;
    module.add_class::<solvers::Factors>()?;
    module.add_function(wrap_pyfunction!(boundary::after_fork, module)?)?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(solvers::cg, module)?)?;
    module.add_function(wrap_pyfunction!(solvers::pairs, module)?)?;
    module.add_function(wrap_pyfunction!(solvers::power, module)?)
}
