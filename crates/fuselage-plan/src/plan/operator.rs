//! The operators of a plan: what each back end has to run.

use fuselage_ir::{Agg, Dim, Func, InputId, Routine, Shape, Top};

use crate::{Draw, Entries, EntryId, EntryOp, FaultId, Side, SparseProduct, SparseView, Take, View};

/// The greatest sides of the matrices that one block of a GPU factorises, and finds the eigenvalues of. Beyond
/// them cuSOLVER is faster.
const MAX_BLOCK_FACTORS: u64 = 128;
const MAX_BLOCK_EIGEN: u64 = 40;

/// One pass over memory.
#[derive(Clone, Debug)]
pub struct Operator {
    /// What it does.
    pub work: Work,
    /// Its results in the script's notation, one assignment to a line. Long expressions are cut short.
    pub text: String,
    /// Why its results go to memory instead of being fused into their readers.
    pub cuts: Vec<String>,
}

/// The ways in which an operator runs.
#[derive(Clone, Debug)]
pub enum Work {
    /// By generated code.
    Fused(Fused),
    /// By a library's matrix product.
    Gemm(Gemm),
    /// By an algorithm of its own.
    Routine(RoutineCall),
    /// As a product of two sparse values. The views are the whole of its two operands and of its target.
    SparseProduct(SparseProduct, [View; 3]),
}

/// The kind of an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Template {
    /// Cellwise work over one shape, stored or aggregated.
    Cell,
    /// Cellwise work over one shape, with several full aggregates.
    MultiAgg,
    /// Work on whole rows, which stay on the chip.
    Row,
    /// Work on the stored entries of a sparse value, for which cells of a dense product are computed.
    Outer,
    /// Cellwise work on the tiles of a wide product, or before one.
    Tile,
    /// A fixed sequence of kernels or library calls.
    Routine,
    /// A library call.
    Library,
}

impl Template {
    /// The name that `explain` prints.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cell => "cell",
            Self::MultiAgg => "multi_agg",
            Self::Row => "row",
            Self::Outer => "outer",
            Self::Tile => "tile",
            Self::Routine => "routine",
            Self::Library => "library",
        }
    }
}

/// `target = routine(operands)`.
///
/// All views but the entries of `EntrySums` are dense. They have the plan's precision and may have any strides. `target` overlaps no operand, and no count is 0.
#[derive(Clone, Debug)]
pub struct RoutineCall {
    /// The algorithm.
    pub routine: Routine,
    /// The operands whose cells it reads.
    pub operands: Vec<View>,
    /// Cellwise work that gives one more operand, which the routine computes as it goes. The work's one sink is a `Store`
    /// that names the step. Its target is the routine's, and it is not written as such.
    pub cellwise: Option<Fused>,
    /// What it raises if it finds an operand unfit.
    pub fault: Option<FaultId>,
    /// The result.
    pub target: View,
}

impl RoutineCall {
    /// The side of its matrix, if it is a factorisation or a solve that is too large for one block of a GPU. cuSOLVER does those.
    pub fn library_side(&self) -> Option<u64> {
        let most = match self.routine {
            Routine::Lu | Routine::LuSolve { .. } | Routine::Cholesky => MAX_BLOCK_FACTORS,
            Routine::Eigen => MAX_BLOCK_EIGEN,
            _ => return None,
        };
        self.operands[0].shape.cols.fixed().filter(|&side| side > most)
    }
}

/// `target = left %*% right`.
///
/// All three have the plan's precision, `target` overlaps neither operand, and no count is 0.
#[derive(Clone, Debug)]
pub struct Gemm {
    /// The left operand.
    pub left: View,
    /// The right operand.
    pub right: View,
    /// The result.
    pub target: View,
}

impl Gemm {
    /// Whether it is `t(X) %*% X`, of which one triangle gives the other.
    pub fn is_symmetric(&self) -> bool {
        self.left == self.right.transposed()
    }
}

/// A program that is run for each of `rows` rows. Each step gives that row's vector of a matrix.
///
/// In Cell and MultiAgg operators every sink reads a step of the same width, every step has that width or
/// width 1, and no step is `Reduce`, `RowMatMul`, `Slice` or `Concat`. That width may be huge, or known only at
/// run time. In Row operators all widths are fixed and small enough for the chip. One that is over
/// [`ROW_BYTES`](crate::ROW_BYTES) wide has only cellwise and `Reduce` steps, and `Store` and `Full` sinks.
///
/// A Tile operator is a Cell operator of width over 1 with no `Columns` sink. It may also have two `TileMatMul` steps,
/// and `TileSums`, `ExpSums` and `Top` sinks. At most one side is too wide for plain arithmetic. On tensor cores, one that is at
/// most [`MAX_WHOLE_ROW`](crate::MAX_WHOLE_ROW) wide may also work on whole rows: it may have `Columns` sinks, a `Cross` sink, and
/// `Reduce` steps whose result is repeated across its width. It then has at most one `TileMatMul`.
///
/// An operator with `entries` is built like a Row operator, whatever its template is called. Its rows are at most
/// [`MAX_GATHERED_WIDTH`](crate::MAX_GATHERED_WIDTH) wide, and it may have no steps at all.
///
/// A stored result may lie exactly on a loaded view, so a cell is loaded before it is stored.
#[derive(Clone, Debug)]
pub struct Fused {
    /// Any but Routine and Library.
    pub template: Template,
    /// The number of rows. Neither it nor any width is 0: the planner folds work on empty matrices away.
    pub rows: Dim,
    /// The work on stored entries, if any.
    pub entries: Option<Entries>,
    /// The steps, operands first.
    pub steps: Vec<Step>,
    /// The results.
    pub sinks: Vec<Sink>,
    /// What its `Take` steps load.
    pub takes: Vec<Take>,
    /// What its `Random` steps draw.
    pub draws: Vec<Draw>,
    /// The whole of each sparse buffer that it reads.
    pub(crate) sparse_reads: Vec<View>,
}

/// The position of a step in its operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId(pub usize);

/// One value of a fused operator.
#[derive(Clone, Debug)]
pub struct Step {
    /// What it computes.
    pub op: StepOp,
    /// The steps that it reads.
    pub args: Vec<StepId>,
    /// The length of its vector.
    pub width: Dim,
    /// Whether it can differ from row to row. If not, it may be computed once.
    pub per_row: bool,
    /// The script's name for it. It may be any text.
    pub name: Option<String>,
}

/// What a step computes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "an operator has few steps, and they are copied freely")]
pub enum StepOp {
    /// A number, rounded to the plan's precision.
    Literal(f64),
    /// An input that is a number, rounded to the plan's precision.
    ScalarArg(InputId),
    /// A count, as a number.
    DimSize(Dim),
    /// The current row of a view, or its only row. Cells are converted to the plan's precision.
    Load(View),
    /// The current row of the operator's take at this position.
    Take(usize),
    /// The current row of a draw.
    Random {
        /// Its position among the operator's draws.
        draw: usize,
        /// Whether the step's rows are the draw's columns.
        transposed: bool,
    },
    /// The current row's number, from 0.
    RowIndex,
    /// The vector 0, 1, 2 and so on.
    ColumnIndex,
    /// A cellwise function. Operands of width 1 broadcast.
    Map(Func),
    /// The operand, broadcast to this step's width if its own is 1.
    Broadcast,
    /// An aggregate of the operand's vector.
    Reduce(Agg),
    /// The operand's vector times the whole of a view, which may have any storage.
    RowMatMul(View),
    /// The current row of one view times each row of another. Tile only.
    TileMatMul {
        /// The view with a row for each of the operator's rows. Both may have any storage.
        left: View,
        /// The view with a row for each of the operator's columns.
        right: View,
        /// Whether the script's product is the transpose of this one. The cells of the two must have the same bits.
        exchanged: bool,
        /// For each of the two, a row that is subtracted from its rows as they are read.
        centres: [Option<View>; 2],
    },
    /// The part of the operand's vector that starts at this column, from 0.
    Slice(u64),
    /// The operands' vectors, end to end.
    Concat,
    /// The current row of a sparse value, or its only row, with its zeros.
    Lookup(SparseView),
    /// An aggregate of an entry step over the row's stored entries, and over no others. A mean divides their sum by
    /// the pattern's width. Never a variance or an index aggregate.
    EntryReduce(Agg, EntryId),
    /// The sum, over the row's stored entries, of an entry step times the side's row for the entry's column.
    /// An entry whose step is 0 adds nothing, even against Inf and NaN.
    Spmm(EntryId, Side),
}

/// A result of a fused operator.
#[derive(Clone, Debug)]
pub struct Sink {
    /// How the result is made from the steps.
    pub kind: SinkKind,
    /// Where it goes. The view has the result's shape and the plan's precision, and may have any strides. Only the
    /// positions in rows of at least 2^17 cells may go to f64 in an f32 plan.
    pub target: View,
}

/// How a result is made from a step of width n, over m rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SinkKind {
    /// Each row's vector: m x n.
    Store(StepId),
    /// An aggregate of each row: m x 1. Cell only; a Row operator stores a `Reduce` step.
    Rows(Agg, StepId),
    /// An aggregate of each column: 1 x n. Never an index aggregate.
    Columns(Agg, StepId),
    /// An aggregate of all cells: 1 x 1. Never an index aggregate.
    Full(Agg, StepId),
    /// `t(A) %*% B`, the sum over rows of the outer products of two steps. Row only.
    OuterAccumulate(StepId, StepId),
    /// A product of a step and the whole of a view. Tile only.
    TileSums {
        /// The step, `S`.
        step: StepId,
        /// The view, `V`, which may have any storage.
        side: View,
        /// How the two are multiplied.
        form: SumsForm,
    },
    /// `rowSums(exp(S - rowMaxs(S)))` of a step `S`. Tile only, but for rows that are too wide for a GPU's chip.
    ExpSums(StepId),
    /// The best cells of each row, as many as the target has columns. Tile only, but for a GPU and more than
    /// [`MAX_HELD_TOP`](crate::MAX_HELD_TOP) cells. It is then in a Cell operator, whose other sink can only differ in `positions`.
    Top(Top, StepId),
    /// An entry step for each stored entry. The target is the whole of a sparse buffer of the walked pattern.
    Entries(EntryId),
    /// `t(A) %*% B`, for a sparse `A` given by an entry step and a narrow `B`, by atomics. An entry whose step is 0
    /// adds nothing. The pattern has no long rows, and the result fits in `Target::atomic_bytes`.
    SpmmAtomic(EntryId, StepId),
}

/// The product of a [`SinkKind::TileSums`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SumsForm {
    /// `S %*% V`.
    Plain,
    /// `exp(S - rowMaxs(S)) %*% V`.
    Softmax,
    /// `t(V) %*% S`. It needs whole rows.
    Cross,
}

impl SinkKind {
    /// The steps that the sink reads.
    pub fn steps(self) -> impl Iterator<Item = StepId> {
        let (first, second) = match self {
            Self::Store(step) | Self::Rows(_, step) | Self::Columns(_, step) | Self::Full(_, step) => {
                (Some(step), None)
            }
            Self::TileSums { step, .. } | Self::ExpSums(step) | Self::Top(_, step) => (Some(step), None),
            Self::OuterAccumulate(left, right) => (Some(left), Some(right)),
            Self::Entries(_) => (None, None),
            Self::SpmmAtomic(_, step) => (Some(step), None),
        };
        first.into_iter().chain(second)
    }
}

impl Fused {
    fn reads(&self) -> impl Iterator<Item = View> {
        (self.steps.iter())
            .filter_map(|step| if let StepOp::Load(view) = step.op { Some(view) } else { None })
            .chain(self.fetches())
            .chain(self.sparse_reads.iter().copied())
    }

    /// Its rows, and the width of its widest step.
    pub fn shape(&self) -> Shape {
        Shape { rows: self.rows, cols: self.width() }
    }

    /// The dense views that it reads other than one row at a time.
    pub(crate) fn fetches(&self) -> impl Iterator<Item = View> {
        let sides = self.steps.iter().flat_map(|step| {
            use StepOp::*;
            match step.op {
                RowMatMul(view) | Spmm(_, Side::Dense(view)) => vec![view],
                Take(take) => [&[self.takes[take].source], &self.takes[take].columns[..]].concat(),
                Random { .. } => Vec::new(),
                TileMatMul { left, right, centres, .. } => {
                    [left, right].into_iter().chain(centres.into_iter().flatten()).collect()
                }
                Literal(_) | ScalarArg(_) | DimSize(_) | Load(_) | RowIndex | ColumnIndex | Lookup(_) => {
                    Vec::new()
                }
                Map(_)
                | Broadcast
                | Reduce(_)
                | Slice(_)
                | Concat
                | EntryReduce(..)
                | Spmm(_, Side::Sparse(_)) => Vec::new(),
            }
        });
        let summed = (self.sinks.iter()).filter_map(|sink| {
            if let SinkKind::TileSums { side, .. } = sink.kind { Some(side) } else { None }
        });
        let gathered = self.entries.iter().flat_map(|entries| &entries.steps).flat_map(|step| {
            use EntryOp::*;
            match step.op {
                Gather(view) => vec![view],
                Sddmm(left, right) => vec![left, right],
                Literal(_) | ScalarArg(_) | DimSize(_) | RowIndex | ColumnIndex | Position => Vec::new(),
                Value(_) | Moved(_) | Lookup(_) | SparseDot(..) | Random { .. } | Map(_) => Vec::new(),
            }
        });
        sides.chain(summed).chain(gathered)
    }

    /// Whether it is a Tile operator whose rows must each lie in one tile.
    pub fn needs_whole_rows(&self) -> bool {
        let spans_bands = |sink: &Sink| {
            matches!(sink.kind, SinkKind::Columns(..) | SinkKind::TileSums { form: SumsForm::Cross, .. })
        };
        self.template == Template::Tile
            && (self.steps.iter().any(|step| matches!(step.op, StepOp::Reduce(_)))
                || self.sinks.iter().any(spans_bands))
    }

    /// The inner columns of all products that make its tiles, and the columns of all sides that multiply them.
    pub fn tile_widths(&self) -> (u64, u64) {
        let width = |view: View| view.shape.cols.fixed().unwrap_or(0);
        let inner = |step: &Step| if let StepOp::TileMatMul { left, .. } = step.op { width(left) } else { 0 };
        let side =
            |sink: &Sink| if let SinkKind::TileSums { side, .. } = sink.kind { width(side) } else { 0 };
        (self.steps.iter().map(inner).sum(), self.sinks.iter().map(side).sum())
    }

    /// The width of the widest step; in Cell and MultiAgg, the width that the operator iterates over.
    pub fn width(&self) -> Dim {
        let widths = self.steps.iter().map(|step| step.width).filter(|&width| width != Dim::ONE);
        widths.max_by_key(|width| width.fixed().unwrap_or(u64::MAX)).unwrap_or(Dim::ONE)
    }
}

impl Operator {
    /// The operator's kind.
    pub fn template(&self) -> Template {
        match &self.work {
            Work::Fused(fused) => fused.template,
            Work::Gemm(_) => Template::Library,
            Work::Routine(_) | Work::SparseProduct(..) => Template::Routine,
        }
    }

    /// Whether a GPU runs it by generated kernels rather than by a library.
    pub fn has_kernel(&self) -> bool {
        match &self.work {
            Work::Fused(_) | Work::Routine(_) | Work::SparseProduct(..) => true,
            Work::Gemm(_) => false,
        }
    }

    /// What it loads and where it stores that, if it does nothing else. It need not run if the two are the same memory.
    pub fn copy(&self) -> Option<(View, View)> {
        let Work::Fused(Fused { steps, sinks, entries: None, .. }) = &self.work else { return None };
        match (&steps[..], &sinks[..]) {
            ([Step { op: StepOp::Load(from), .. }], [Sink { kind: SinkKind::Store(_), target }]) => {
                (from.shape == target.shape).then_some((*from, *target))
            }
            _ => None,
        }
    }

    /// The views that it reads. Of a sparse buffer, that is the whole.
    pub fn reads(&self) -> Vec<View> {
        match &self.work {
            Work::Fused(fused) => fused.reads().collect(),
            Work::Gemm(product) => vec![product.left, product.right],
            Work::SparseProduct(_, views) => views[..2].to_vec(),
            Work::Routine(call) => {
                call.cellwise.iter().flat_map(Fused::reads).chain(call.operands.iter().copied()).collect()
            }
        }
    }

    /// The views that it writes.
    pub fn writes(&self) -> Vec<View> {
        match &self.work {
            Work::Fused(fused) => fused.sinks.iter().map(|sink| sink.target).collect(),
            Work::Gemm(product) => vec![product.target],
            Work::Routine(call) => vec![call.target],
            Work::SparseProduct(_, views) => vec![views[2]],
        }
    }
}
