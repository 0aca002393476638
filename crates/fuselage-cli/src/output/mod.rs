//! What a command writes: results, reports and messages. No file is replaced until all are complete.

pub mod console;
pub mod destinations;
pub mod progress;
pub mod results;
pub mod roofline;
pub mod signals;
