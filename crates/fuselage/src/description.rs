//! Inputs without their data, for planning and compiling without a device.

use fuselage_ir::Argument;
use fuselage_plan::{Placement, Plan, Signature};

use crate::geometry::Geometry;
use crate::names::Names;
use crate::{Graph, Order, Precision, Result, Storage, Value};

/// An input without its cells.
#[derive(Clone, Copy, Debug)]
pub struct Description(Kind);

#[derive(Clone, Copy, Debug)]
enum Kind {
    Number(f64),
    Matrix { rows: u64, cols: u64, storage: Storage, order: Order, pitch: Option<u64>, address: u64 },
}

impl Description {
    /// A number. Its value matters only if a size depends on it.
    pub fn number(number: f64) -> Self {
        Self(Kind::Number(number))
    }

    /// A row-major matrix, as an engine allocates it.
    pub fn matrix(rows: u64, cols: u64, storage: Storage) -> Self {
        Self(Kind::Matrix { rows, cols, storage, order: Order::RowMajor, pitch: None, address: 0 })
    }

    /// The same matrix, without gaps, in this order.
    #[must_use]
    pub fn order(mut self, new: Order) -> Self {
        if let Kind::Matrix { order, pitch, .. } = &mut self.0 {
            (*order, *pitch) = (new, None);
        }
        self
    }
}

impl From<Value<'_>> for Description {
    fn from(value: Value) -> Self {
        match value {
            Value::Number(number) => Self::number(number),
            Value::Matrix(matrix) => {
                let Geometry { rows, cols, storage, order, pitch, address } = matrix.geometry;
                Self(Kind::Matrix { rows, cols, storage, order, pitch: Some(pitch), address })
            }
        }
    }
}

/// The plan that `Program::run` makes for such inputs, and the arguments of that call.
pub(crate) fn plan(
    graph: &Graph,
    precision: Precision,
    inputs: &[(&str, Description)],
) -> Result<(Plan, Vec<Argument>)> {
    let packed = Placement::packed(precision.storage());
    let describe = |description: &Description| match description.0 {
        Kind::Number(number) => Ok((Argument::Number(number), packed)),
        Kind::Matrix { rows, cols, storage, order, pitch, address } => {
            Geometry::new(rows, cols, storage, order, pitch, address)
                .map(|at| (at.argument(), at.placement()))
        }
    };
    let (arguments, placements): (Vec<_>, Vec<_>) =
        Names::inputs(graph).arrange(inputs)?.into_iter().map(describe).collect::<Result<_>>()?;
    let outputs = vec![packed; graph.outputs().len()];
    let plan = Plan::new(
        graph,
        &Signature {
            precision,
            atomic_bytes: 0,
            arguments: &arguments,
            inputs: &placements,
            outputs: &outputs,
        },
    )?;
    Ok((plan, arguments))
}
