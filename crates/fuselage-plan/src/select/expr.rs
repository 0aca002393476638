//! The graph after instruction selection. It is hash-consed, and each product and aggregate names the way that it
//! runs.

use std::collections::HashMap;
use std::ops::Index;

use fuselage_ir::{Agg, Argument, Dim, Formula, Func, InputId, Precision, Routine, Shape, Storage, Top};

use crate::fuse::cut::never_fused;
use crate::plan::memory::Subview;
use crate::select::index::PositionId;
use crate::select::search::Choices;
use crate::select::sparse::{Patterns, Probe};
use crate::signature::{Signature, row_class};
use crate::{Draw, Fault, FaultId, PatternId, Position, SumsForm, Taking};

/// The position of an expression. Operands come before their readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ExprId(u32);

impl ExprId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What an expression computes. Those that share a name with a step or a sink mean the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// The bits of an f64, so that 0 and -0 stay apart.
    Literal(u64),
    ScalarArg(InputId),
    DimSize(Dim),
    RowIndex,
    ColumnIndex,
    Map(Func),
    Broadcast,
    Reduce(Agg),
    /// The rows of the first operand times the whole of the second.
    RowMatMul,
    /// Each cell is a row of the first operand times a row of the second. `exchanged` says that the script has them in
    /// the other order. Each that is `centred` has a further operand: a row that is subtracted from its rows.
    TileMatMul {
        exchanged: bool,
        centred: [bool; 2],
    },
    /// An aggregate of each row of a value whose rows fit one tile, repeated in all their columns.
    TileReduce(Agg),
    Slice(u64),
    Concat,
    /// The cells of a sparse value, whose entries are the operand.
    Lookup(Probe),
    /// Cells of the first operand. The others are the columns that its position reads.
    Take(Taking<PositionId>),
    Random {
        draw: usize,
        transposed: bool,
    },

    Gather,
    Sddmm,
    SparseDot,
    /// The entries of the operand, at their places in a pattern that is made from its own.
    Moved,
    Position,
    /// `ignores_padding` says that the operand is 0 at the cells that a format adds to its pattern.
    EntryReduce {
        agg: Agg,
        ignores_padding: bool,
    },
    /// The entries of the first operand times the second, which is dense unless there is a probe for it.
    Spmm(Option<Probe>),

    /// An input's buffer, in the shape that it is stored in; or its values, for its pattern or that one's transpose.
    Input(InputId),
    /// A part of the operand, read in place. The operand is never a subview itself.
    View(Subview),

    /// An aggregate of rows that are too wide for the chip.
    Rows(Agg),
    Columns(Agg),
    Full(Agg),
    OuterAccumulate,
    SpmmAtomic,
    /// An aggregate of each column of a value whose rows fit one tile.
    TileColumns(Agg),
    TileSums(SumsForm),
    ExpSums,
    /// The same in a Cell operator, for rows that are too wide for a GPU's chip.
    SweptExpSums,
    Top(Top),
    /// The same in a Cell operator, where k is too large for a GPU's tiles.
    SortedTop(Top),
    /// A product by a library.
    Gemm,
    Routine(Routine),
    SparseProduct,
    /// A `cbind` whose parts are each written to their place.
    WideConcat,
    /// An `rbind`, likewise.
    Stack,
    /// The first operand, over which the second is written at this place.
    Replace(Subview),
}

impl Kind {
    /// Whether a reader can compute the value itself, row by row, instead of loading it.
    pub fn is_fusable(self) -> bool {
        !self.is_given() && never_fused(self).is_none()
    }

    /// Whether it is written part by part.
    pub fn has_parts(self) -> bool {
        matches!(self, Self::WideConcat | Self::Stack | Self::Replace(_))
    }

    /// Whether its operator has no other result.
    pub fn stands_alone(self) -> bool {
        matches!(self, Self::Gemm | Self::Routine(_) | Self::SparseProduct)
    }

    /// Whether it is a product that is computed tile by tile.
    pub fn is_tile_source(self) -> bool {
        matches!(self, Self::TileMatMul { .. })
    }

    /// Whether it is a result that only a Tile operator computes.
    pub fn is_tile_sink(self) -> bool {
        matches!(self, Self::TileColumns(_) | Self::TileSums { .. } | Self::ExpSums | Self::Top(_))
    }

    /// Whether each cell depends only on its own place and the operands' cells there, or on its own tile.
    pub fn is_cellwise(self) -> bool {
        use Kind::{Broadcast, ColumnIndex, DimSize, Literal, Lookup, Map, RowIndex, ScalarArg};
        matches!(
            self,
            Literal(_) | ScalarArg(_) | DimSize(_) | RowIndex | ColumnIndex | Map(_) | Broadcast | Lookup(_)
        ) || matches!(
            self,
            Self::TileMatMul { .. } | Self::TileReduce(_) | Self::Take(_) | Self::Random { .. }
        )
    }

    /// Whether the value is there to be loaded without any operator writing it.
    pub fn is_given(self) -> bool {
        matches!(self, Self::Input(_) | Self::View(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Expr {
    pub kind: Kind,
    pub args: Vec<ExprId>,
    pub shape: Shape,
    /// If it has a value only at the stored entries of a pattern, that pattern.
    pub entries: Option<PatternId>,
    /// Whether it is stored in f64 although the plan computes in f32. Only positions are.
    pub is_exact: bool,
}

impl Expr {
    /// The operands that may be computed in the same operator.
    pub fn fused_args(&self) -> &[ExprId] {
        &self.args[..self.first_loaded()]
    }

    /// The operands that must be in memory before the operator starts.
    pub fn loaded_args(&self) -> &[ExprId] {
        &self.args[self.first_loaded()..]
    }

    fn first_loaded(&self) -> usize {
        use Kind::*;
        match self.kind {
            View(_) | Gemm | Lookup(_) | Gather | Sddmm | TileMatMul { .. } => 0,
            Take(_) | Random { .. } | SparseProduct | SparseDot | Moved => 0,
            Stack | Replace(_) => self.args.len(),
            Routine(routine) => usize::from(routine == fuselage_ir::Routine::GroupSums),
            RowMatMul | Spmm(_) | TileSums { .. } | Top(_) | SortedTop(_) => 1,
            Literal(_) | ScalarArg(_) | DimSize(_) | RowIndex | ColumnIndex | Position | Input(_) => 0,
            Map(_)
            | Broadcast
            | Reduce(_)
            | TileReduce(_)
            | TileColumns(_)
            | Slice(_)
            | Concat
            | EntryReduce { .. }
            | WideConcat => self.args.len(),
            Rows(_) | Columns(_) | Full(_) | OuterAccumulate | SpmmAtomic | ExpSums | SweptExpSums => {
                self.args.len()
            }
        }
    }
}

/// The expressions of one plan, with common subexpressions shared.
pub(crate) struct Exprs<'a> {
    pub signature: &'a Signature<'a>,
    list: Vec<Expr>,
    names: Vec<Option<&'a str>>,
    known: HashMap<Expr, ExprId>,
    /// What a subview with a shape shows of a cellwise expression, once it has been moved to the leaves.
    pub pushed: HashMap<(ExprId, Subview, Dim), ExprId>,
    /// The operands of each product of dense matrices, whichever way it runs. A sparse mask takes single cells of it.
    pub products: HashMap<ExprId, (ExprId, ExprId)>,
    /// The same for the stored entries of each product of sparse matrices.
    pub sparse_products: HashMap<ExprId, (ExprId, ExprId)>,
    pub patterns: Patterns,
    /// For expressions that are known to be 0 outside a pattern, that pattern.
    pub supports: HashMap<ExprId, PatternId>,
    /// Each expression's form for the entries of a pattern.
    pub walked: HashMap<(ExprId, PatternId), ExprId>,
    /// Whether each expression is cellwise work on one that has a support.
    over_support: Vec<bool>,
    /// Whether each expression is computed in tiles.
    tiled: Vec<bool>,
    pub choices: Choices,
    pub faults: Vec<Fault>,
    pub formulas: Vec<Formula>,
    pub positions: Vec<Position>,
    pub draws: Vec<Draw>,
    /// The fault that each routine may raise.
    pub routine_faults: HashMap<ExprId, FaultId>,
    /// Whether cellwise work on a column and a row is tiled, once that has come up.
    pub tiles_outer_work: Option<bool>,
    /// Whether rows that fit one tile are aggregated within it, once that has come up.
    pub reduces_in_tiles: Option<bool>,
}

impl<'a> Exprs<'a> {
    pub fn new(signature: &'a Signature<'a>) -> Self {
        Self {
            signature,
            list: Vec::new(),
            names: Vec::new(),
            known: HashMap::new(),
            pushed: HashMap::new(),
            products: HashMap::new(),
            sparse_products: HashMap::new(),
            patterns: Patterns::default(),
            supports: HashMap::new(),
            walked: HashMap::new(),
            over_support: Vec::new(),
            tiled: Vec::new(),
            choices: Choices::default(),
            faults: Vec::new(),
            formulas: Vec::new(),
            positions: Vec::new(),
            draws: Vec::new(),
            routine_faults: HashMap::new(),
            tiles_outer_work: None,
            reduces_in_tiles: None,
        }
    }

    pub fn intern(&mut self, kind: Kind, args: Vec<ExprId>, shape: Shape) -> ExprId {
        self.add(Expr { kind, args, shape, entries: None, is_exact: false })
    }

    pub fn intern_entries(&mut self, kind: Kind, args: Vec<ExprId>, pattern: PatternId) -> ExprId {
        self.add(Expr {
            kind,
            args,
            shape: self.patterns[pattern].shape,
            entries: Some(pattern),
            is_exact: false,
        })
    }

    /// The same result, stored in f64.
    pub fn in_f64(&mut self, id: ExprId) -> ExprId {
        self.add(Expr { is_exact: true, ..self[id].clone() })
    }

    /// Whether the expression has a support, or is cellwise work on one that has.
    pub fn has_support_within(&self, id: ExprId) -> bool {
        self.over_support[id.index()] || self.supports.contains_key(&id)
    }

    pub fn is_tiled(&self, id: ExprId) -> bool {
        self.tiled[id.index()]
    }

    fn add(&mut self, expr: Expr) -> ExprId {
        let over_support = expr.kind.is_cellwise()
            && !expr.kind.is_tile_source()
            && !matches!(expr.kind, Kind::Take(_))
            && expr.args.iter().any(|&arg| self.has_support_within(arg));
        let tiled = self.will_be_tiled(&expr);
        *self.known.entry(expr).or_insert_with_key(|expr| {
            self.over_support.push(over_support);
            self.tiled.push(tiled);
            self.list.push(expr.clone());
            self.names.push(None);
            ExprId(self.list.len() as u32 - 1)
        })
    }

    pub fn literal(&mut self, value: f64) -> ExprId {
        self.intern(Kind::Literal(value.to_bits()), Vec::new(), Shape::SCALAR)
    }

    /// Adds a fault that an operator of the plan may raise.
    pub fn fault(&mut self, fault: Fault) -> FaultId {
        self.faults.push(fault);
        FaultId(self.faults.len() - 1)
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = ExprId> + use<> {
        (0..self.list.len() as u32).map(ExprId)
    }

    pub fn name(&self, id: ExprId) -> Option<&'a str> {
        self.names[id.index()]
    }

    /// Gives an expression a name, unless it has one.
    pub fn suggest_name(&mut self, id: ExprId, name: &'a str) {
        self.names[id.index()].get_or_insert(name);
    }

    pub fn precision(&self) -> Precision {
        self.signature.precision
    }

    /// The expression whose buffer holds `id`, and the offset and orientation of `id` within it.
    pub fn base(&self, id: ExprId) -> (ExprId, Subview) {
        match self[id].kind {
            Kind::View(subview) => (self[id].args[0], subview),
            _ => (id, Subview::WHOLE),
        }
    }

    /// The type of the expression's cells, were it in memory.
    pub fn storage(&self, id: ExprId) -> Storage {
        match self[self.base(id).0].kind {
            Kind::Input(input) => self.signature.inputs[input.0].storage,
            _ if self[self.base(id).0].is_exact => Storage::F64,
            _ => self.precision().storage(),
        }
    }

    /// The count that the cost model assumes: a row count is replaced by that of its class.
    pub fn estimate(&self, dim: Dim) -> f64 {
        let arguments: &[Argument] = self.signature.arguments;
        dim.fixed().unwrap_or_else(|| row_class(dim.of(arguments))) as f64
    }

    /// The estimated number of cells or stored entries of an expression.
    pub fn cells(&self, id: ExprId) -> f64 {
        let Expr { shape, entries, .. } = self[id];
        let per_row = entries
            .map_or_else(|| self.estimate(shape.cols), |pattern| self.patterns[pattern].per_row as f64);
        self.estimate(shape.rows) * per_row
    }

    pub fn bytes(&self, id: ExprId) -> f64 {
        self.cells(id) * self.storage(id).bytes() as f64
    }
}

impl Index<ExprId> for Exprs<'_> {
    type Output = Expr;

    fn index(&self, id: ExprId) -> &Expr {
        &self.list[id.index()]
    }
}
