//! A JIT compiler for fused matrix operators.
