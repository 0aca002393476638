//! Selects the Tile template, in which a wide product is computed one tile at a time and never stored.
//!
//! The product is a cellwise leaf, `TileMatMul`. A value that is cellwise work on one is *tiled*. Aggregates of a tiled
//! value become sinks, so a reader that needs both the value and its row aggregate computes the tiles again, unless
//! each row fits one tile. Cellwise work on a long column and a long row can be tiled too, which saves reading the row
//! again for each row.

use fuselage_ir::{Agg, Dim, Func, Shape, Top};

use crate::select::expr::{Expr, ExprId, Exprs, Kind};
use crate::{MAX_HELD_TOP, MAX_PLAIN_SIDE, MAX_WHOLE_ROW, NARROW, SumsForm};

/// A side that is too wide for one operator is cut into strips, each of which computes the tiles again.
const MAX_STRIPS: u64 = 8;
/// Cellwise work on a column and a row may run in tiles if the shorter and the longer of the two exceed these counts.
const MIN_OUTER_COUNTS: (f64, f64) = (64.0, 1024.0);
/// The most cellwise functions between an aggregate of whole rows and its reader in the same tile.
const MAX_REPEATED_DEPTH: usize = 4;
/// A smaller right operand is centred once and stored, which saves each band from doing it again.
const MAX_CENTRED_COPY_BYTES: f64 = (32 << 20) as f64;

/// A product's part in a Tile operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    /// It makes the tiles.
    Source,
    /// It multiplies the tiles of its left operand by the right one.
    LeftSink,
    /// The same, transposed.
    RightSink,
    /// It sums the whole rows of its right operand's tiles, each times a column of the left one.
    RightCross,
    /// The same, transposed.
    LeftCross,
}

impl Exprs<'_> {
    /// Whether an expression that is about to be added is tiled.
    pub(super) fn will_be_tiled(&mut self, expr: &Expr) -> bool {
        let args = expr.fused_args();
        if expr.kind.is_tile_source()
            || matches!(expr.kind, Kind::TileReduce(_))
            || expr.kind.is_cellwise() && args.iter().any(|&arg| self.is_tiled(arg))
        {
            return true;
        }
        let (rows, cols) = (self.estimate(expr.shape.rows), self.estimate(expr.shape.cols));
        let is_outer = matches!(expr.kind, Kind::Map(_))
            && expr.entries.is_none()
            && args.iter().all(|&arg| self[arg].shape.is_vector() && !self.has_support_within(arg))
            && rows.min(cols) > MIN_OUTER_COUNTS.0
            && rows.max(cols) > MIN_OUTER_COUNTS.1;
        is_outer && *self.tiles_outer_work.get_or_insert_with(|| self.choices.pick(2) == 0)
    }

    /// Whether only a Tile operator computes a value, even if its operands are in memory.
    pub fn needs_tiles(&self, id: ExprId) -> bool {
        let starts = self.is_tiled(id) && !self[id].fused_args().iter().any(|&arg| self.is_tiled(arg));
        starts || matches!(self[id].kind, Kind::TileReduce(_))
    }

    /// Whether a value is tiled, and its rows can each lie in one tile.
    fn has_whole_rows(&self, id: ExprId) -> bool {
        self.is_tiled(id) && self.fits_one_tile(self[id].shape.cols)
    }

    fn fits_one_tile(&self, cols: Dim) -> bool {
        self.signature.target.limits().is_some_and(|limits| limits.tensor_cores)
            && cols.fixed().is_some_and(|cols| cols <= MAX_WHOLE_ROW)
    }

    /// The operands of a cellwise function. If its rows fit one tile, aggregates of tiled values of its shape are
    /// computed within the tile, in place of being read from an earlier pass.
    pub(super) fn with_tile_aggregates(&mut self, args: Vec<ExprId>) -> Vec<ExprId> {
        let matrix = args.iter().map(|&arg| self[arg].shape).find(|shape| !shape.is_vector());
        let Some(shape) = matrix.filter(|shape| self.fits_one_tile(shape.cols)) else { return args };
        let joins = self.reduces_in_tiles == Some(true) && args.iter().any(|&arg| self.is_tiled(arg));
        args.into_iter().map(|arg| self.repeated(arg, shape, joins, MAX_REPEATED_DEPTH)).collect()
    }

    /// A column that comes from aggregates of tiled values of `shape`, repeated in that shape. Any other value stays.
    /// `joins` says that the reader has whole rows in its tiles anyway, so that it can aggregate those of an input too.
    fn repeated(&mut self, value: ExprId, shape: Shape, joins: bool, depth: usize) -> ExprId {
        let Expr { kind, args, .. } = self[value].clone();
        let id = match kind {
            Kind::Rows(agg) if self.is_tiled(args[0]) && self[args[0]].shape == shape => {
                if !*self.reduces_in_tiles.get_or_insert_with(|| self.choices.pick(2) == 0) {
                    return value;
                }
                self.intern(Kind::TileReduce(agg), args, shape)
            }
            Kind::Reduce(agg) if joins && self[args[0]].shape == shape && self[args[0]].kind.is_given() => {
                self.intern(Kind::TileReduce(agg), args, shape)
            }
            Kind::Map(_) if depth > 0 && self[value].shape.cols == Dim::ONE => {
                let repeated: Vec<ExprId> =
                    args.iter().map(|&arg| self.repeated(arg, shape, joins, depth - 1)).collect();
                if repeated == args {
                    return value;
                }
                self.intern(kind, repeated, shape)
            }
            _ => return value,
        };
        if let Some(name) = self.name(value) {
            self.suggest_name(id, name);
        }
        id
    }

    /// Whether `value` is tiled, or the transpose of a tiled value.
    pub fn has_tiles(&self, value: ExprId) -> bool {
        self.is_tiled(self.transpose_of(value).unwrap_or(value))
    }

    /// `left %*% right` as part of a Tile operator, if that is the way picked for it. `is_wide` says that a library would
    /// compute it otherwise.
    pub fn tile_product(&mut self, left: ExprId, right: ExprId, is_wide: bool) -> Option<ExprId> {
        let (Shape { rows, cols: inner }, cols) = (self[left].shape, self[right].shape.cols);
        let (most_inner, strip) = self.signature.target.max_tile_widths();
        let within = |count: Dim, most: u64| count.fixed().is_some_and(|count| count <= most);
        let sinks = [(Part::LeftSink, left, cols), (Part::RightSink, right, rows)]
            .into_iter()
            .filter(|&(_, tiles, width)| within(width, MAX_STRIPS * strip) && !self[tiles].shape.is_vector());
        let is_computed =
            |value: ExprId| matches!(self[self.transpose_of(value).unwrap_or(value)].kind, Kind::Map(_));
        let (tiled, other): (Vec<_>, Vec<_>) = sinks.partition(|sink| self.has_tiles(sink.1));
        let crosses =
            [(Part::RightCross, Some(right), rows), (Part::LeftCross, self.transpose_of(left), cols)]
                .into_iter()
                .filter(|&(_, tiles, width)| {
                    within(width, strip) && tiles.is_some_and(|tiles| self.has_whole_rows(tiles))
                });
        // The Row template takes narrow products too, but it is slow from a few columns on.
        let rivals_row = !within(cols, MAX_PLAIN_SIDE)
            && self.fits_one_tile(cols)
            && rows.fixed().is_none_or(|rows| rows > NARROW);
        let parts: Vec<Part> = (crosses.map(|cross| cross.0))
            .chain(tiled.iter().map(|sink| sink.0))
            .chain(((is_wide || rivals_row) && within(inner, most_inner)).then_some(Part::Source))
            .chain(other.iter().filter(|sink| is_wide && is_computed(sink.1)).map(|sink| sink.0))
            .collect();

        Some(match *parts.get(self.choices.pick(parts.len() + 1))? {
            Part::Source => {
                let (operands, centres): (Vec<_>, Vec<_>) = [left, self.transpose(right)]
                    .into_iter()
                    .map(|operand| self.split_centre(operand))
                    .unzip();
                let centred = [centres[0].is_some(), centres[1].is_some()];
                let args = operands.into_iter().chain(centres.into_iter().flatten()).collect();
                self.intern(Kind::TileMatMul { exchanged: false, centred }, args, Shape { rows, cols })
            }
            Part::RightCross => {
                let args = vec![right, self.transpose(left)];
                self.intern(Kind::TileSums(SumsForm::Cross), args, Shape { rows, cols })
            }
            Part::LeftCross => {
                let args = vec![self.transpose(left), right];
                let sums =
                    self.intern(Kind::TileSums(SumsForm::Cross), args, Shape { rows: cols, cols: rows });
                self.transpose(sums)
            }
            Part::LeftSink => self.tile_sums(left, right),
            Part::RightSink => {
                let (tiles, side) = (self.transpose(right), self.transpose(left));
                let sums = self.tile_sums(tiles, side);
                self.transpose(sums)
            }
        })
    }

    /// `X` and `m`, if an operand is `X - m` for a row `m` and an `X` that is in memory anyway, and may be large.
    fn split_centre(&mut self, operand: ExprId) -> (ExprId, Option<ExprId>) {
        let shape = self[operand].shape;
        if shape.rows.fixed().is_some() && self.bytes(operand) <= MAX_CENTRED_COPY_BYTES {
            return (operand, None);
        }
        let settled = self.settle(operand);
        match self[settled].args[..] {
            [points, centre]
                if self[settled].kind == Kind::Map(Func::Sub)
                    && !self[points].kind.is_fusable()
                    && self[points].shape == shape
                    && self[centre].shape == Shape { rows: Dim::ONE, ..shape } =>
            {
                (points, Some(centre))
            }
            _ => (operand, None),
        }
    }

    /// `tiles %*% side`. A softmax takes one pass, and is divided by its row sums afterwards.
    fn tile_sums(&mut self, tiles: ExprId, side: ExprId) -> ExprId {
        let tiles = self.settle(tiles);
        let (terms, divisor) = match self[tiles].args[..] {
            [terms, sums] if self[tiles].kind == Kind::Map(Func::Div) && self.is_exp_sums(sums, terms) => {
                (terms, Some(sums))
            }
            _ => (tiles, None),
        };
        let scores = self.softmax_scores(terms);
        let (kind, tiles) =
            (Kind::TileSums(scores.map_or(SumsForm::Plain, |_| SumsForm::Softmax)), scores.unwrap_or(terms));

        let shape = Shape { rows: self[tiles].shape.rows, cols: self[side].shape.cols };
        let width = shape.cols.fixed().expect("a side has a fixed width");
        let (_, strip) = self.signature.target.max_tile_widths();
        let strips: Vec<ExprId> = (0..width)
            .step_by(strip as usize)
            .map(|first| {
                let cols = Dim::Fixed(strip.min(width - first));
                let side = if width <= strip { side } else { self.columns(side, first, cols) };
                self.intern(kind, vec![tiles, side], Shape { cols, ..shape })
            })
            .collect();
        let sums = self.cbind(&strips, shape);
        divisor.map_or(sums, |divisor| self.map(Func::Div, &[sums, divisor]))
    }

    /// An aggregate of each row of a tiled value.
    pub fn tile_rows(&mut self, agg: Agg, value: ExprId) -> ExprId {
        let shape = Shape { cols: Dim::ONE, ..self[value].shape };
        match self.softmax_scores(value).filter(|_| agg == Agg::Sum) {
            Some(scores) => self.intern(Kind::ExpSums, vec![scores], shape),
            None => self.intern(Kind::Rows(agg), vec![value], shape),
        }
    }

    /// An aggregate of each column in the pass that aggregates whole rows within their tiles, if there is such a pass.
    /// A variance's state is too large for that.
    pub(super) fn tile_columns(&mut self, agg: Agg, value: ExprId) -> Option<ExprId> {
        let shape = Shape { rows: Dim::ONE, ..self[value].shape };
        let is_small = agg != Agg::Var && !agg.is_index();
        (is_small && self.reduces_in_tiles == Some(true) && self.has_whole_rows(value))
            .then(|| self.intern(Kind::TileColumns(agg), vec![value], shape))
    }

    /// The best cells of each row, for a result that has cells.
    pub fn top(&mut self, top: Top, value: ExprId, shape: Shape) -> ExprId {
        if self[value].shape.cols == Dim::ONE {
            return if top.positions { self.constant(1.0, shape) } else { value };
        }
        let value = self.settle(value);
        let is_held = self.signature.target.arch.is_none() || shape.cols.fixed() <= Some(MAX_HELD_TOP);
        self.intern(if is_held { Kind::Top(top) } else { Kind::SortedTop(top) }, vec![value], shape)
    }

    /// `S`, if it is tiled and `value` is `exp(S - rowMaxs(S))`.
    fn softmax_scores(&self, value: ExprId) -> Option<ExprId> {
        self.shifted_by_maxima(value).filter(|&scores| self.is_tiled(scores))
    }

    fn is_exp_sums(&self, sums: ExprId, terms: ExprId) -> bool {
        self[sums].kind == Kind::ExpSums && self.softmax_scores(terms) == Some(self[sums].args[0])
    }
}
