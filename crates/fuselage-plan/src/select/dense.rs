//! Constructors that simplify as they build. No rewrite here changes a NaN, an infinity or the sign of a zero.
//!
//! A transpose starts as a subview. Cellwise work on transposes is done on the stored matrices and transposed
//! afterwards; a transpose that cannot move outwards like that moves inwards to the leaves, where it is a way of
//! loading. Either way it costs no pass of its own.

use fuselage_ir::{Agg, Axis, Dim, Func, Shape};

use crate::fuse::limits::{self, NARROW};
use crate::plan::memory::{Orientation, Subview};
use crate::select::expr::{ExprId, Exprs, Kind};

/// Up to this width a column-major input is read row by row, so that it fuses as a row-major one does.
const MAX_COLUMN_MAJOR_ROW: u64 = 256;

/// Moving subviews to the leaves copies expressions. Past this many, subviews stay where they are.
const MAX_EXPRESSIONS: usize = 60_000;

impl Exprs<'_> {
    /// `value`, broadcast to `shape`.
    pub fn repeat(&mut self, value: ExprId, shape: Shape) -> ExprId {
        let value = self.settle(value);
        if self[value].shape == shape { value } else { self.intern(Kind::Broadcast, vec![value], shape) }
    }

    pub fn constant(&mut self, value: f64, shape: Shape) -> ExprId {
        let value = self.literal(value);
        self.repeat(value, shape)
    }

    pub fn map(&mut self, func: Func, args: &[ExprId]) -> ExprId {
        if let Some(simpler) = self.simplify(func, args) {
            return simpler;
        }
        let turns = args.iter().any(|&arg| self.prefers_stored_order(arg))
            && args.iter().all(|&arg| self[arg].shape.is_vector() || self.transpose_of(arg).is_some());
        let args: Vec<ExprId> = (args.iter())
            .map(|&arg| {
                let arg = if turns { self.transpose(arg) } else { arg };
                self.settle(arg)
            })
            .collect();
        let args = self.with_tile_aggregates(args);
        let widest = |dim: fn(Shape) -> Dim| {
            args.iter().map(|&arg| dim(self[arg].shape)).find(|&dim| dim != Dim::ONE).unwrap_or(Dim::ONE)
        };
        let shape = Shape { rows: widest(|shape| shape.rows), cols: widest(|shape| shape.cols) };
        let result = self.intern(Kind::Map(func), args, shape);
        if turns { self.transpose(result) } else { result }
    }

    fn simplify(&mut self, func: Func, args: &[ExprId]) -> Option<ExprId> {
        let Kind::Literal(bits) = self[*args.last()?].kind else { return None };
        let x = args[0];
        Some(match (func, f64::from_bits(bits)) {
            (Func::Neg, value) => self.literal(-value),
            (Func::Pow | Func::Mul | Func::Div, 1.0) => x,
            (Func::Pow, 2.0) => self.map(Func::Mul, &[x, x]),
            (Func::Pow, power @ (3.0 | 4.0)) => {
                let square = self.map(Func::Mul, &[x, x]);
                self.map(Func::Mul, &[square, if power == 3.0 { x } else { square }])
            }
            (Func::Pow, -1.0) => {
                let one = self.literal(1.0);
                self.map(Func::Div, &[one, x])
            }
            (Func::Pow, 0.5) => {
                // Unlike the square root, the power is 0 at -0 and Inf at -Inf.
                let [low, high, zero] =
                    [f64::NEG_INFINITY, f64::INFINITY, 0.0].map(|value| self.literal(value));
                let x = self.map(Func::Replace, &[x, low, high]);
                let root = self.map(Func::Sqrt, &[x]);
                self.map(Func::Add, &[root, zero])
            }
            _ => return None,
        })
    }

    /// An aggregate of a value that has cells.
    pub fn aggregate(&mut self, agg: Agg, axis: Axis, value: ExprId) -> ExprId {
        if axis == Axis::Columns
            && let Some(columns) = self.tile_columns(agg, value)
        {
            return columns;
        }
        // Any other Tile operator has no column aggregates, but can work on the transpose at no cost.
        let is_tiled = self.has_tiles(value);
        let turns = match axis {
            Axis::Rows | Axis::Columns if is_tiled => axis == Axis::Columns,
            _ => !agg.is_index() && self.prefers_stored_order(value),
        };
        let (value, axis) = if turns { (self.transpose(value), axis.transposed()) } else { (value, axis) };
        let value = self.settle(value);
        let Shape { rows, cols } = self[value].shape;
        let shape = match axis {
            Axis::All => Shape::SCALAR,
            Axis::Rows => Shape { rows, cols: Dim::ONE },
            Axis::Columns => Shape { rows: Dim::ONE, cols },
        };
        if axis == Axis::Rows && self.is_tiled(value) {
            let result = self.tile_rows(agg, value);
            return if turns { self.transpose(result) } else { result };
        }
        let sweeps = (agg, axis) == (Agg::Sum, Axis::Rows) && self.signature.target.arch.is_some();
        if sweeps && let Some(scores) = self.shifted_by_maxima(value) {
            let result = self.intern(Kind::SweptExpSums, vec![scores], shape);
            return if turns { self.transpose(result) } else { result };
        }
        let kind = match axis {
            Axis::Rows if limits::reduction_fits(cols, self) => Kind::Reduce(agg),
            _ if shape == Shape::SCALAR && !agg.is_index() => Kind::Full(agg),
            Axis::Rows => Kind::Rows(agg),
            _ => Kind::Columns(agg),
        };
        let result = self.intern(kind, vec![value], shape);
        if turns { self.transpose(result) } else { result }
    }

    /// `S`, if `value` is `exp(S - rowMaxs(S))` and those maxima take a pass of their own.
    pub(super) fn shifted_by_maxima(&self, value: ExprId) -> Option<ExprId> {
        let operands = |id: ExprId, kind: Kind| (self[id].kind == kind).then_some(&self[id].args);
        let difference = operands(operands(value, Kind::Map(Func::Exp))?[0], Kind::Map(Func::Sub))?;
        let scores = operands(difference[1], Kind::Rows(Agg::Max))?[0];
        (scores == difference[0]).then_some(scores)
    }

    pub fn transpose(&mut self, value: ExprId) -> ExprId {
        self.subview(value, Subview::TRANSPOSED, self[value].shape.transposed())
    }

    /// `width` columns of `value`, starting at `first`.
    pub fn columns(&mut self, value: ExprId, first: u64, width: Dim) -> ExprId {
        let value = self.settle(value);
        if self[value].shape.cols == width {
            value
        } else {
            self.push(value, Subview::from_column(first), width)
        }
    }

    pub fn cbind(&mut self, parts: &[ExprId], shape: Shape) -> ExprId {
        let mut args = Vec::new();
        for &part in parts {
            let cols = self[part].shape.cols;
            if cols != Dim::Fixed(0) {
                args.push(self.repeat(part, Shape { rows: shape.rows, cols }));
            }
        }
        match args[..] {
            [only] => only,
            _ => {
                self.intern(if is_narrow(shape.cols) { Kind::Concat } else { Kind::WideConcat }, args, shape)
            }
        }
    }

    pub fn subview(&mut self, value: ExprId, subview: Subview, shape: Shape) -> ExprId {
        let (base, outer) = self.base(value);
        let subview = outer.then(subview);
        if self[base].shape == shape && (subview == Subview::WHOLE || shape == Shape::SCALAR) {
            return base;
        }
        self.intern(Kind::View(subview), vec![base], shape)
    }

    /// The expression that `value` is the whole transpose of.
    pub fn transpose_of(&self, value: ExprId) -> Option<ExprId> {
        let (base, subview) = self.base(value);
        (subview == Subview::TRANSPOSED && self[base].shape.transposed() == self[value].shape).then_some(base)
    }

    /// Whether `value` is a transpose whose readers do better to work on the matrix beneath it.
    fn prefers_stored_order(&self, value: ExprId) -> bool {
        let shape = self[value].shape;
        self.transpose_of(value).is_some_and(|base| match self[base].kind {
            kind if kind.is_fusable() => true,
            _ if shape.is_vector() => false,
            Kind::Input(_) => shape.cols.fixed().is_none_or(|cols| cols > MAX_COLUMN_MAJOR_ROW),
            _ => true,
        })
    }

    /// `value` in a form that its reader can fuse: a transpose of cellwise work is moved to the leaves.
    pub fn settle(&mut self, value: ExprId) -> ExprId {
        match self.transpose_of(value) {
            Some(base) => self.push(base, Subview::TRANSPOSED, Dim::ONE),
            None => value,
        }
    }

    /// Applies a transposing subview, or one that takes `width` columns, to the leaves of cellwise work.
    fn push(&mut self, root: ExprId, subview: Subview, width: Dim) -> ExprId {
        let transposing = subview.orientation == Orientation::Transposed;
        let mut pending = vec![root];
        while let Some(&id) = pending.last() {
            if self.pushed.contains_key(&(id, subview, width)) {
                pending.pop();
                continue;
            }
            let expr = self[id].clone();
            let shape =
                if transposing { expr.shape.transposed() } else { Shape { cols: width, ..expr.shape } };
            let unchanged =
                if transposing { expr.shape == Shape::SCALAR } else { expr.shape.cols == Dim::ONE };
            let result = match expr.kind {
                _ if unchanged => id,
                Kind::Map(_) | Kind::Broadcast if self.len() < MAX_EXPRESSIONS => {
                    let done = |arg: &ExprId| self.pushed.get(&(*arg, subview, width)).copied();
                    let Some(args) = expr.args.iter().map(done).collect() else {
                        pending.extend(&expr.args);
                        continue;
                    };
                    self.intern(expr.kind, args, shape)
                }
                Kind::Lookup(probe) => {
                    self.intern(Kind::Lookup(probe.through(subview, shape)), expr.args, shape)
                }
                Kind::TileMatMul { exchanged, centred: [left, right] } if transposing => {
                    let (operands, centres) = expr.args.split_at(2);
                    let args = operands.iter().rev().chain(centres.iter().rev()).copied().collect();
                    self.intern(
                        Kind::TileMatMul { exchanged: !exchanged, centred: [right, left] },
                        args,
                        shape,
                    )
                }
                Kind::Take(_) if let Some(take) = self.take_through(id, subview, shape) => take,
                Kind::Random { draw, transposed } if transposing => {
                    self.intern(Kind::Random { draw, transposed: !transposed }, Vec::new(), shape)
                }
                Kind::RowIndex => self.intern(Kind::ColumnIndex, Vec::new(), shape),
                Kind::ColumnIndex if transposing => self.intern(Kind::RowIndex, Vec::new(), shape),
                kind if !transposing && kind.is_fusable() && is_narrow(expr.shape.cols) => {
                    self.intern(Kind::Slice(subview.origin.1), vec![id], shape)
                }
                _ => self.subview(id, subview, shape),
            };
            if let Some(&support) = self.supports.get(&id).filter(|_| !unchanged) {
                let support = self.patterns.through(support, subview, shape);
                self.supports.entry(result).or_insert(support);
            }
            self.pushed.insert((id, subview, width), result);
        }
        self.pushed[&(root, subview, width)]
    }
}

pub(crate) fn is_narrow(width: Dim) -> bool {
    width.fixed().is_some_and(|width| width <= NARROW)
}
