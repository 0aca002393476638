//! The operations whose shape depends on values: `matrix`, `seq` and draws. The host works those values
//! out, and the typing then holds only while they stay the same.

use super::{Inference, MAX_BYTES, misfit};
use crate::{Argument, Dim, Error, ErrorKind, Need, NodeId, Op, Shape};

/// R's allowance, in steps, for a sequence whose last step falls short of `to` through rounding.
pub(crate) const SEQ_FUZZ: f64 = 1e-10;

impl Inference<'_> {
    /// The value of a node, if it depends on no matrix's cells.
    pub(super) fn number_of(&self, id: NodeId) -> Option<f64> {
        let node = &self.graph.nodes[id.0];
        match node.op {
            Op::Literal(value) => Some(value),
            Op::Input(input) => match self.arguments[input.0] {
                Argument::Number(value) => Some(value),
                Argument::Matrix { .. } => None,
            },
            Op::Detach | Op::Variable | Op::AsScalar => self.numbers[node.args[0].0],
            Op::Map(func) => {
                let operands: Option<Vec<_>> = node.args.iter().map(|arg| self.numbers[arg.0]).collect();
                operands.map(|operands| (func.info().eval)(&operands))
            }
            _ => self.count_read_by(id).map(|dim| self.counts.of(dim) as f64),
        }
    }

    /// The count that a node gives, if it is `nrow` or `ncol`.
    pub(super) fn count_read_by(&self, id: NodeId) -> Option<Dim> {
        let node = &self.graph.nodes[id.0];
        match node.op {
            Op::Nrow => Some(self.shapes[node.args[0].0].rows),
            Op::Ncol => Some(self.shapes[node.args[0].0].cols),
            _ => None,
        }
    }

    /// The value of a node that the host must know. `role` says what it is for.
    pub(super) fn known(&self, id: NodeId, role: &str) -> Result<f64, Error> {
        self.numbers[id.0]
            .ok_or_else(|| self.not_known(id, role).needing(NodeId(self.shapes.len()), id, Need::Number))
    }

    /// The value of a node, which from now on must be the same in every call. `role` says what it is for.
    fn rely_on(&mut self, id: NodeId, role: &str) -> Result<f64, Error> {
        let value = self.known(id, role)?;
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            if std::mem::replace(&mut self.relied_on[id.0], true) {
                continue;
            }
            match self.count_read_by(id) {
                Some(dim) => _ = self.counts.pin(dim),
                None => pending.extend(&self.graph.nodes[id.0].args),
            }
        }
        Ok(value)
    }

    fn not_known(&self, mut id: NodeId, role: &str) -> Error {
        while let Op::Map(_) = self.graph.nodes[id.0].op
            && let Some(&arg) = self.graph.nodes[id.0].args.iter().find(|arg| self.numbers[arg.0].is_none())
        {
            id = arg;
        }
        let source = match self.graph.nodes[id.0].op {
            Op::Input(_) => format!("the cells of the matrix {}", self.describe(id)),
            op => format!("the result of `{}`", op.spelling()),
        };
        misfit(format!(
            "{role} must be known before the program runs, but depends on {source}; it may use only literals, \
             inputs given as numbers, `nrow` and `ncol`"
        ))
    }

    pub(super) fn dimension(&mut self, id: NodeId, role: &str) -> Result<Dim, Error> {
        if let Some(dim) = self.count_read_by(id) {
            return Ok(dim);
        }
        let value = self.rely_on(id, role)?;
        if value < 0.0 || value.fract() != 0.0 {
            return Err(misfit(format!("{role} must be a whole number from 0, not {value}")));
        }
        count(value, role)
    }

    pub(super) fn fill(&mut self, args: &[NodeId]) -> Result<Shape, Error> {
        let (value, given) = (args[0], self.shapes[args[0].0]);
        let shape = Shape {
            rows: self.dimension(args[1], "the row count of `matrix`")?,
            cols: self.dimension(args[2], "the column count of `matrix`")?,
        };
        if given == Shape::SCALAR {
            return Ok(shape);
        }
        let [rows, cols, from_rows, from_cols] =
            [shape.rows, shape.cols, given.rows, given.cols].map(|dim| self.counts.pin(dim));
        let fault = if args.len() > 3 {
            "it reshapes by rows, but with `nrow=` or `ncol=` R would fill by columns; write `rows=` and `cols=`, or add `byrow=TRUE`"
        } else if rows.checked_mul(cols) != Some(from_rows * from_cols) {
            "their cell counts differ"
        } else {
            return Ok(shape);
        };
        Err(misfit(format!("`matrix` cannot reshape {} to {rows} x {cols}: {fault}", self.describe(value))))
    }

    pub(super) fn draw(&mut self, args: &[NodeId]) -> Result<Shape, Error> {
        args[2..].iter().try_for_each(|&arg| self.known(arg, "the seed of `rand`").map(drop))?;
        Ok(Shape {
            rows: self.dimension(args[0], "the row count of `rand`")?,
            cols: self.dimension(args[1], "the column count of `rand`")?,
        })
    }

    pub(super) fn top(&mut self, name: &str, matrix: NodeId, k: NodeId) -> Result<Shape, Error> {
        let (shape, k) = (self.shapes[matrix.0], self.rely_on(k, &format!("the `k` of `{name}`"))?);
        if k.fract() != 0.0 || k < 0.0 || k > self.counts.pin(shape.cols) as f64 {
            return Err(misfit(format!(
                "the `k` of `{name}` must be a whole number from 0 to the column count of {}, not {k}",
                self.describe(matrix)
            )));
        }
        Ok(Shape { cols: Dim::Fixed(k as u64), ..shape })
    }

    pub(super) fn seq(
        &mut self,
        id: NodeId,
        from: NodeId,
        to: NodeId,
        by: Option<NodeId>,
    ) -> Result<Shape, Error> {
        let from = self.rely_on(from, "the start of `seq`")?;
        let by = by.map(|by| self.rely_on(by, "the step of `seq`")).transpose()?;
        if let Some(rows @ Dim::Rows(_)) = self.count_read_by(to)
            && (from, by.unwrap_or(1.0)) == (1.0, 1.0)
        {
            self.constants[id.0] = 1.0;
            return Ok(Shape { rows, cols: Dim::ONE });
        }
        let to = self.rely_on(to, "the end of `seq`")?;
        let by = by.unwrap_or(if to < from { -1.0 } else { 1.0 });
        let steps = (to - from) / by;
        let fault = if ![from, to, by].iter().all(|value| value.is_finite()) {
            "all three must be finite"
        } else if by == 0.0 {
            "the step cannot be 0"
        } else if to != from && (to < from) != (by < 0.0) {
            "the step has the wrong sign"
        } else {
            self.constants[id.0] = by;
            let rows = count((steps + SEQ_FUZZ).floor() + 1.0, "the length of `seq`")?;
            return Ok(Shape { rows, cols: Dim::ONE });
        };
        Err(misfit(format!("`seq` cannot go from {from} to {to} by {by}: {fault}")))
    }
}

/// A whole number from 0 as a count.
fn count(value: f64, role: &str) -> Result<Dim, Error> {
    if value >= MAX_BYTES as f64 {
        let message = format!("{role}, {value:e}, is too large: the size overflows the limit of 2^63 bytes");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(Dim::Fixed(value as u64))
}
