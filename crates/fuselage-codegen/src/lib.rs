//! Turns Fuselage operators into CUDA source and launch recipes. Nothing here knows of the driver.

mod recipe;

pub use recipe::{Kernel, Launch, Pass};
