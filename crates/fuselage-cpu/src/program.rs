//! A fused operator as the CPU runs it: primitives over blocks of rows, with numbered registers.

use fuselage_ir::{Agg, Dim, Func, InputId};
use fuselage_plan::{Draw, SparseView, Take, View};

use crate::sparse::Walk;
use crate::tile::Running;

/// The number of columns of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Width {
    Fixed(usize),
    /// Those of the current tile. Only cellwise operators cut their columns into tiles.
    Tile,
}

impl Width {
    pub const ONE: Self = Self::Fixed(1);

    #[inline]
    pub fn of(self, tile: usize) -> usize {
        match self {
            Self::Fixed(width) => width,
            Self::Tile => tile,
        }
    }
}

/// The size of a register: working memory for one value at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Register {
    pub width: Width,
    /// Whether it has a row for each row of a block, or only one.
    pub per_row: bool,
    /// How many such vectors or blocks it holds.
    pub planes: usize,
}

/// The position of an instruction, which stands for its result.
pub(crate) type Value = usize;

/// One primitive. Its result is always packed, in its register or in place in a buffer.
#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    pub op: Op,
    pub args: Vec<Value>,
    pub size: Register,
    pub register: usize,
    /// Whether each operand is a single number or has the result's size, so that a block is one long row.
    pub flat: bool,
    /// Whether it is a maximum that takes the absolute values of its operand itself.
    pub absolute: bool,
    pub fetch: Option<Fetch>,
}

/// The part of the next block of some matrix that an instruction fetches while it runs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fetch {
    pub view: View,
    /// A second matrix of that width, which no other instruction is left to fetch.
    pub twin: Option<View>,
    pub width: Width,
    /// Where the part starts and ends, in units of which the block has `Fetch::WHOLE`.
    pub part: (usize, usize),
}

impl Fetch {
    pub const WHOLE: usize = 256;
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    Literal(f64),
    ScalarArg(InputId),
    DimSize(Dim),
    Load(View),
    Lookup(SparseView),
    /// The program's take at this position, and the width of its result.
    Take(usize, Dim),
    Random {
        draw: usize,
        transposed: bool,
    },
    /// A register that a later `Walk` fills.
    Total,
    /// Runs the walk at this position. The operands are the values that it reads or fills.
    Walk(usize),
    RowIndex,
    ColumnIndex,
    Map(Func),
    /// The operand from this column on, broadcast to the result's size.
    Copy(usize),
    Concat,
    /// An aggregate of each row. A sum may have a second operand, and is then of their products.
    Reduce(Agg),
    /// The whole of a view, laid out for `RowMatMul`.
    Pack {
        view: View,
        inner: usize,
        cols: usize,
    },
    /// The first operand times the second, a `Pack`.
    RowMatMul,
    /// The block's rows of a view, whatever the tile.
    LeftRows(View),
    /// The rows of a view for the tile's columns, laid out for `TileMatMul`. An operand is subtracted from each.
    RightRows(View),
    /// The first operand, a `LeftRows`, times the transpose of the second, a `RightRows`.
    TileMatMul,
    /// The rows of a view for the tile's columns, laid out for `RowMatMul`.
    SideRows(View),
    /// Takes the first operand into the running result at this position. The second, if any, is each row's extreme.
    AddSums(usize),
    /// Takes the operands into the aggregate at this position, as `Reduce` does unless it is a `OuterAccumulate`. The
    /// register holds its running values.
    Accumulate(usize),
}

/// Which cells an aggregate joins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Full,
    Rows,
    Columns(Width),
    /// The sum of outer products of two operands of these widths.
    OuterAccumulate(usize, usize),
    /// A table of so many cells, in rows of this width, that the walk at this position adds to.
    SpmmAtomic {
        walk: usize,
        cells: usize,
        width: usize,
    },
}

/// A result that takes more than one block to compute.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Aggregate {
    pub agg: Agg,
    pub reach: Reach,
    /// Its `Gather` instruction.
    pub value: Value,
    pub target: View,
}

/// A result that is written block by block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Store {
    pub value: Value,
    pub target: View,
}

#[derive(Debug)]
pub(crate) struct Program {
    pub rows: Dim,
    /// The columns that are cut into tiles, if any are.
    pub tiled: Option<Dim>,
    pub instructions: Vec<Instruction>,
    pub registers: Vec<Register>,
    /// The instructions that are the same for every row. They run once for each tile.
    pub hoisted: Vec<Value>,
    /// The instructions that run for each block.
    pub body: Vec<Value>,
    /// These run after the body, because a target may lie on a view that the body reads.
    pub stores: Vec<Store>,
    /// The position of the store whose value is computed last, cell by cell, and so may be computed in its target.
    pub direct: Option<usize>,
    pub aggregates: Vec<Aggregate>,
    pub sums: Vec<Running>,
    /// The programs over stored entries, all of one pattern.
    pub walks: Vec<Walk>,
    pub takes: Vec<Take>,
    pub draws: Vec<Draw>,
    pub profile: Profile,
}

/// What the choice of block and task sizes needs to know of a program.
#[derive(Debug, Default)]
pub(crate) struct Profile {
    /// The width of the widest value of fixed width that differs from row to row.
    pub widest: usize,
    /// The same without the loads, which are mostly read in place.
    pub widest_computed: usize,
    /// The cells in one row of all registers: so many, and so many for each column of a tile.
    pub held: (usize, usize),
    /// The rough cost of one row: so much, and so much for each tiled column.
    pub cost: (usize, usize),
    /// Whether some matrix is read or written across its memory.
    pub transposes: bool,
    /// Whether there is a `RowMatMul` or a `OuterAccumulate`.
    pub multiplies: bool,
    /// The cells of products' operands that are packed for each column of a tile.
    pub packed: usize,
    /// Whether some hoisted vector is computed, not merely loaded.
    pub hoists_work: bool,
}
