//! Shape inference. It checks one call, and keeps row counts symbolic where it can, so that the result holds for
//! many other calls.

mod counts;
mod index;
mod routines;
mod sizes;

use counts::Counts;
pub(crate) use sizes::SEQ_FUZZ;

use crate::{Argument, Dim, Error, ErrorKind, Graph, Guard, InputId, NodeId, Op, Shape, Storage, Typing};

/// The size of the largest value. Byte offsets are signed 64-bit numbers.
const MAX_BYTES: u64 = i64::MAX as u64;

impl Graph {
    /// Works out every node's shape for a call with `arguments`, one for each of [`Graph::inputs`].
    #[doc(hidden)]
    pub fn infer(&self, arguments: &[Argument]) -> Result<Typing, Error> {
        if let Some(step) = self.steps.first() {
            let message = "this needs a script without loops, branches or `print`";
            return Err(self.located(Error::new(ErrorKind::Script, message).at(step.span)));
        } else if arguments.len() != self.inputs.len() {
            let message =
                format!("the program has {} inputs, but was given {}", self.inputs.len(), arguments.len());
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let mut inference = Inference {
            graph: self,
            arguments,
            counts: Counts::new(arguments),
            shapes: Vec::with_capacity(self.nodes.len()),
            numbers: Vec::with_capacity(self.nodes.len()),
            relied_on: vec![false; self.nodes.len()],
            constants: vec![0.0; self.nodes.len()],
            ranges: Vec::new(),
            blocks: Vec::new(),
        };
        for (index, node) in self.nodes.iter().enumerate() {
            inference.visit(NodeId(index)).map_err(|error| self.located(error.at(node.span)))?;
        }
        Ok(inference.into_typing())
    }
}

struct Inference<'a> {
    graph: &'a Graph,
    arguments: &'a [Argument],
    counts: Counts<'a>,
    /// The shapes of the nodes visited so far, not yet resolved.
    shapes: Vec<Shape>,
    /// Their values, where the host can work them out.
    numbers: Vec<Option<f64>>,
    /// Whether a size depends on the node's value.
    relied_on: Vec<bool>,
    constants: Vec<f64>,
    ranges: Vec<index::Range>,
    blocks: Vec<(NodeId, Shape)>,
}

fn misfit(message: String) -> Error {
    Error::new(ErrorKind::Shape, message)
}

impl Inference<'_> {
    fn visit(&mut self, id: NodeId) -> Result<(), Error> {
        let shape = self.shape_of(id)?;
        self.shapes.push(shape);
        self.numbers.push(self.number_of(id));
        let cells = self.counts.of(shape.rows).max(1).checked_mul(self.counts.of(shape.cols).max(1));
        if cells.is_none_or(|cells| cells > MAX_BYTES / Storage::F64.bytes()) {
            let message =
                format!("{} is too large: its size overflows the limit of 2^63 bytes", self.describe(id));
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(())
    }

    fn shape_of(&mut self, id: NodeId) -> Result<Shape, Error> {
        let node = &self.graph.nodes[id.0];
        let args = node.args.as_slice();
        let first = args.first().map_or(Shape::SCALAR, |arg| self.shapes[arg.0]);
        Ok(match node.op {
            Op::Input(input) => self.input(input),
            Op::Literal(_) | Op::Nrow | Op::Ncol => Shape::SCALAR,
            Op::Aggregate(_, axis) => first.reduced(axis),
            Op::Routine(routine) => self.routine(routine, args)?,
            Op::Top(top) => self.top(top.spelling(), args[0], args[1])?,
            Op::Transpose => first.transposed(),
            Op::Dense | Op::Detach | Op::Variable => first,
            Op::AsScalar if first == Shape::SCALAR => first,
            Op::AsScalar => {
                return Err(misfit(format!(
                    "`as.scalar` takes a 1 x 1 value, not {}",
                    self.describe(args[0])
                )));
            }
            Op::Trace => self.side(node.op, args[0]).map(|_| Shape::SCALAR)?,
            Op::Grad if first == Shape::SCALAR => self.shapes[args[1].0],
            Op::Grad => {
                let y = self.describe(args[0]);
                return Err(misfit(format!("`grad` takes a 1 x 1 value, such as a `sum`, not {y}")));
            }
            Op::Map(_) => self.map(node.op, args)?,
            Op::MatMul => self.product(args[0], args[1])?,
            Op::SqDist => self.distances(args[0], args[1])?,
            Op::Cbind => self.cbind(args)?,
            Op::Diag => self.diag(args[0])?,
            Op::Fill => self.fill(args)?,
            Op::Rows | Op::Gather => self.rows(id, args)?,
            Op::Replace => self.replace(id, args)?,
            Op::Rbind => self.rbind(args)?,
            Op::Rev | Op::LowerTri | Op::UpperTri => first,
            Op::Sparse => self.sparse_where(args[0], args[1])?,
            Op::Table => self.table(args)?,
            Op::Philox => self.draw(args)?,
            Op::Reshape => unreachable!("only a typed graph has it"),
            Op::Seq => self.seq(id, args[0], args[1], args.get(2).copied())?,
            Op::Columns => self.columns(id, args[0], args[1], args[2])?,
        })
    }

    fn input(&self, input: InputId) -> Shape {
        match self.arguments[input.0] {
            Argument::Number(_) => Shape::SCALAR,
            Argument::Matrix { rows, cols } => Shape {
                rows: if rows >= 2 { Dim::Rows(input) } else { Dim::Fixed(rows) },
                cols: Dim::Fixed(cols),
            },
        }
    }

    fn map(&mut self, op: Op, args: &[NodeId]) -> Result<Shape, Error> {
        let mut shape = Shape::SCALAR;
        for arg in args {
            shape = self
                .counts
                .broadcast(shape, self.shapes[arg.0])
                .ok_or_else(|| self.no_broadcast(op, args))?;
        }
        Ok(shape)
    }

    fn no_broadcast(&self, op: Op, args: &[NodeId]) -> Error {
        let operands: Vec<_> = args.iter().map(|&arg| self.describe(arg)).collect();
        let mut advice = "row counts must be equal or 1, and so must column counts".to_owned();
        if let &[a, b] = args {
            let (left, right) = (self.size(a), self.size(b));
            let fits = |a: u64, b: u64| a == b || a == 1 || b == 1;
            if right.0.min(right.1) == 1 && fits(left.0, right.1) && fits(left.1, right.0) {
                advice += &self.suggest_transpose(b, "right");
            } else if left.0.min(left.1) == 1 && fits(left.1, right.0) && fits(left.0, right.1) {
                advice += &self.suggest_transpose(a, "left");
            } else if op.spelling() == "*" && left.1 == right.0 {
                advice += "; the matrix product is `%*%`";
            }
        }
        misfit(format!("`{}` cannot combine {}: {advice}", op.spelling(), operands.join(" with ")))
    }

    fn product(&mut self, a: NodeId, b: NodeId) -> Result<Shape, Error> {
        let (left, right) = (self.shapes[a.0], self.shapes[b.0]);
        if self.counts.unify(left.cols, right.rows).is_some() {
            return Ok(Shape { rows: left.rows, cols: Dim::Fixed(self.counts.pin(right.cols)) });
        }
        let (left, right) = (self.size(a), self.size(b));
        let advice = if left == (1, 1) || right == (1, 1) {
            "; to scale by a number, write `*`".to_owned()
        } else if left.0 == right.0 {
            self.suggest_transpose(a, "left")
        } else if left.1 == right.1 {
            self.suggest_transpose(b, "right")
        } else {
            String::new()
        };
        Err(misfit(format!(
            "`%*%` cannot multiply {} by {}: the left's column count must be the right's row count{advice}",
            self.describe(a),
            self.describe(b)
        )))
    }

    fn distances(&mut self, x: NodeId, y: NodeId) -> Result<Shape, Error> {
        let (left, right) = (self.shapes[x.0], self.shapes[y.0]);
        if self.counts.pin(left.cols) == self.counts.pin(right.cols) {
            return Ok(Shape { rows: left.rows, cols: Dim::Fixed(self.counts.pin(right.rows)) });
        }
        let advice =
            if self.size(x).1 == self.size(y).0 { self.suggest_transpose(y, "right") } else { String::new() };
        let (x, y) = (self.describe(x), self.describe(y));
        Err(misfit(format!(
            "`sqDist` cannot compare the rows of {x} and {y}: their column counts differ{advice}"
        )))
    }

    fn cbind(&mut self, args: &[NodeId]) -> Result<Shape, Error> {
        let tall = args.iter().copied().find(|arg| self.shapes[arg.0] != Shape::SCALAR).unwrap_or(args[0]);
        let rows = self.shapes[tall.0].rows;
        let mut cols = 0u64;
        for &arg in args {
            let shape = self.shapes[arg.0];
            if shape != Shape::SCALAR && self.counts.unify(rows, shape.rows).is_none() {
                let (tall, other) = (self.describe(tall), self.describe(arg));
                return Err(misfit(format!(
                    "`cbind` cannot join {tall} and {other}: their row counts differ"
                )));
            }
            cols = cols.saturating_add(self.counts.pin(shape.cols));
        }
        Ok(Shape { rows, cols: Dim::Fixed(cols) })
    }

    /// The side of an operand of `op`, which must be square.
    fn side(&mut self, op: Op, arg: NodeId) -> Result<Dim, Error> {
        let Shape { rows, cols } = self.shapes[arg.0];
        let side = self.counts.unify(rows, cols);
        side.ok_or_else(|| {
            misfit(format!("`{}` takes a square matrix, not {}", op.spelling(), self.describe(arg)))
        })
    }

    fn diag(&mut self, arg: NodeId) -> Result<Shape, Error> {
        let Shape { rows, cols } = self.shapes[arg.0];
        if cols == Dim::ONE {
            Ok(Shape { rows, cols: rows })
        } else if self.counts.unify(rows, cols).is_some() {
            Ok(Shape { rows, cols: Dim::ONE })
        } else {
            Err(misfit(format!("`diag` takes a column or a square matrix, not {}", self.describe(arg))))
        }
    }

    fn into_typing(mut self) -> Typing {
        let shapes: Vec<_> = self.shapes.iter().map(|&shape| self.counts.resolve(shape)).collect();
        let mut guards = vec![Guard::AnyNumber; self.arguments.len()];
        for (index, node) in self.graph.nodes.iter().enumerate() {
            let Op::Input(input) = node.op else { continue };
            guards[input.0] = match self.arguments[input.0] {
                Argument::Matrix { .. } => Guard::Matrix(shapes[index]),
                Argument::Number(value) if self.relied_on[index] => Guard::Number(value),
                Argument::Number(_) => Guard::AnyNumber,
            };
        }
        let conditions = self.conditions(&shapes);
        let blocks = self.blocks.iter().map(|&(id, shape)| (id, self.counts.resolve(shape))).collect();
        Typing { shapes, constants: self.constants, blocks, guards, conditions }
    }

    /// The row and column counts of a node in this call.
    fn size(&self, id: NodeId) -> (u64, u64) {
        (self.counts.of(self.shapes[id.0].rows), self.counts.of(self.shapes[id.0].cols))
    }

    fn name(&self, id: NodeId) -> Option<&str> {
        let node = &self.graph.nodes[id.0];
        match node.op {
            Op::Input(input) => Some(&self.graph.inputs[input.0]),
            _ => node.name.as_deref(),
        }
    }

    /// A node as messages give it: its shape, and its name if it has one.
    fn describe(&self, id: NodeId) -> String {
        let (rows, cols) = self.size(id);
        let node = &self.graph.nodes[id.0];
        match (self.name(id), node.op) {
            (Some(name), _) => format!("`{name}` ({rows} x {cols})"),
            (None, Op::Transpose) if let Some(name) = self.name(node.args[0]) => {
                format!("`t({name})` ({rows} x {cols})")
            }
            _ => format!("a {rows} x {cols} value"),
        }
    }

    fn suggest_transpose(&self, id: NodeId, side: &str) -> String {
        match self.name(id) {
            Some(name) => format!("; did you mean `t({name})`?"),
            None => format!("; the transpose of the {side} side would fit"),
        }
    }
}
