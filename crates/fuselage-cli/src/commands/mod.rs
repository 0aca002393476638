//! The subcommands. Each reads through [`crate::inputs`], calls the engine, and writes through [`crate::output`].

pub mod bench;
pub mod inspect;
pub mod maintenance;
pub mod run;
pub mod solve;
