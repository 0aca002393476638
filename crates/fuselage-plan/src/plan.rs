//! A plan: the operators that compute a graph for a family of calls.

use fuselage_ir::{Precision, Shape};

use crate::{Buffer, Operator};

/// The operators that compute a graph, in the order in which they run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The type to compute in.
    pub precision: Precision,
    /// Every buffer: one for each input that is a matrix, one for each output, and the temporaries.
    pub buffers: Vec<Buffer>,
    /// The operators.
    pub operators: Vec<Operator>,
    /// The shape of each output.
    pub outputs: Vec<Shape>,
}
