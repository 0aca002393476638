//! NVIDIA's math libraries, which are found and opened at their first use: cuBLASLt for matrix products, and
//! cuSOLVER with cuBLAS for large factorisations.

pub(crate) mod blas;
pub(crate) mod factors;
pub(crate) mod gemm;
pub(crate) mod locate;
pub(crate) mod lu;
pub(crate) mod multiplier;
pub(crate) mod pairs;
pub(crate) mod solver;
