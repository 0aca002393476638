//! Number types and shapes.

use std::collections::HashMap;

use crate::{Axis, Condition, InputId, NodeId};

/// The type that a program computes in, and that its results have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    /// IEEE double precision.
    #[default]
    F64,
    /// IEEE single precision.
    F32,
}

impl Precision {
    /// The storage of values of this type.
    pub fn storage(self) -> Storage {
        match self {
            Self::F64 => Storage::F64,
            Self::F32 => Storage::F32,
        }
    }
}

/// The type of a matrix's cells in memory. Cells are converted to the program's precision on load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Storage {
    /// IEEE double precision.
    F64,
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// The upper half of an f32.
    Bf16,
}

impl Storage {
    /// The size of one cell.
    pub fn bytes(self) -> u64 {
        match self {
            Self::F64 => 8,
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }
}

/// What shape inference needs to know of one input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument {
    /// A number held by the host. It is 1 x 1, and sizes may depend on it.
    Number(f64),
    /// A matrix.
    Matrix {
        /// Its row count.
        rows: u64,
        /// Its column count.
        cols: u64,
    },
}

/// A row or column count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dim {
    /// A count that is the same in every call.
    Fixed(u64),
    /// The row count of an input, read at each call. It is at least 2, so it never broadcasts.
    Rows(InputId),
}

impl Dim {
    /// The count that broadcasts.
    pub const ONE: Dim = Dim::Fixed(1);

    /// The count in a call with these arguments.
    pub fn of(self, arguments: &[Argument]) -> u64 {
        match self {
            Self::Fixed(count) => count,
            Self::Rows(input) => match arguments[input.0] {
                Argument::Matrix { rows, .. } => rows,
                Argument::Number(_) => 1,
            },
        }
    }

    /// The count, if it is the same in every call.
    pub fn fixed(self) -> Option<u64> {
        match self {
            Self::Fixed(count) => Some(count),
            Self::Rows(_) => None,
        }
    }
}

/// The shape of a value. Counts that the graph requires to be equal are the same [`Dim`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The row count.
    pub rows: Dim,
    /// The column count.
    pub cols: Dim,
}

impl Shape {
    /// The shape of a scalar.
    pub const SCALAR: Shape = Shape { rows: Dim::ONE, cols: Dim::ONE };

    /// The shape of the transpose.
    pub fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows }
    }

    /// The shape of an aggregate along `axis`.
    pub fn reduced(self, axis: Axis) -> Self {
        match axis {
            Axis::All => Self::SCALAR,
            Axis::Rows => Self { cols: Dim::ONE, ..self },
            Axis::Columns => Self { rows: Dim::ONE, ..self },
        }
    }

    /// The shape that these broadcast to, given that they do.
    pub fn broadcast(shapes: impl Iterator<Item = Self>) -> Self {
        let join = |a, b| if a == Dim::ONE { b } else { a };
        shapes.fold(Self::SCALAR, |a, b| Self { rows: join(a.rows, b.rows), cols: join(a.cols, b.cols) })
    }

    /// The shape with both counts replaced.
    pub fn map(self, size: impl Fn(Dim) -> Dim) -> Self {
        Self { rows: size(self.rows), cols: size(self.cols) }
    }

    /// Whether there are no cells.
    pub fn is_empty(self) -> bool {
        self.rows == Dim::Fixed(0) || self.cols == Dim::Fixed(0)
    }

    /// Whether there is a single row or a single column.
    pub fn is_vector(self) -> bool {
        self.rows == Dim::ONE || self.cols == Dim::ONE
    }
}

/// What an input must be for a [`Typing`] to hold in another call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guard {
    /// Any number.
    AnyNumber,
    /// This very number, because a size depends on it.
    Number(f64),
    /// A matrix of this shape. `Dim::Rows` of the input itself allows any count from 2.
    Matrix(Shape),
}

/// The shapes of a graph's nodes for a family of calls.
///
/// Row counts stay symbolic unless the graph ties them to a fixed count, uses them in arithmetic that gives a
/// size, or makes them the width of a product, of an operand of `cbind` or of a matrix whose columns are taken.
#[derive(Clone, Debug)]
pub struct Typing {
    /// The shape of each node.
    pub shapes: Vec<Shape>,
    /// For each node that needs one, a number worked out on the host: the first row or column, from 0, of a
    /// range in this call, and the step of [`Op::Seq`](crate::Op::Seq). Elsewhere 0.
    pub constants: Vec<f64>,
    /// The condition on each input.
    pub guards: Vec<Guard>,
    /// The conditions on several inputs together.
    pub conditions: Vec<Condition>,
    /// The shape of the block of each [`Op::Replace`](crate::Op::Replace).
    pub blocks: HashMap<NodeId, Shape>,
}

impl Typing {
    /// Whether these shapes hold for a call with `arguments`.
    pub fn admits(&self, arguments: &[Argument]) -> bool {
        self.guards.iter().zip(arguments).all(|(guard, &argument)| guard.admits(argument, arguments))
            && self.conditions.iter().all(|condition| condition.holds(arguments))
    }
}

impl Guard {
    /// Whether `argument`, which is one of a call's `arguments`, meets the condition.
    pub fn admits(self, argument: Argument, arguments: &[Argument]) -> bool {
        match (self, argument) {
            (Self::AnyNumber, Argument::Number(_)) => true,
            (Self::Number(wanted), Argument::Number(given)) => wanted.to_bits() == given.to_bits(),
            (Self::Matrix(shape), Argument::Matrix { rows, cols }) => {
                (rows, cols) == (shape.rows.of(arguments), shape.cols.of(arguments))
                    && (rows >= 2 || shape.rows.fixed().is_some())
            }
            _ => false,
        }
    }
}
