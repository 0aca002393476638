//! The public API, on the CPU and again on a GPU. This binary needs no file of the checkout.
//!
//! Tests that lack a GPU or NVRTC say so and pass, unless `FUSELAGE_REQUIRE_GPU=1`.

/// Runs each function of a [`Device`](fuselage::Device) as two tests, `cpu::name` and `gpu::name`.
macro_rules! on_each_device {
    ($($name:ident),* $(,)?) => {
        mod cpu {
            $(#[test] fn $name() -> impl std::process::Termination { super::$name(fuselage::Device::Cpu) })*
        }
        mod gpu {
            use std::process::{ExitCode, Termination};
            $(#[test] fn $name() -> ExitCode { crate::support::gpu().map_or(ExitCode::SUCCESS, |gpu| super::$name(gpu).report()) })*
        }
    };
}

mod blocks;
mod borrowed;
mod cache;
mod capture;
mod explain;
mod indexing;
mod libraries;
mod loops;
mod matrices;
mod programs;
mod random_loops;
mod regroup;
mod resources;
mod routines;
mod sparse_calls;
mod sparse_matrices;
mod sparse_structure;
mod streams;
mod support;
mod vendors;
