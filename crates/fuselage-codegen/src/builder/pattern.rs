//! How a kernel names the arrays of a sparse pattern, and reads single cells of a sparse value.

use fuselage_plan::{
    BufferId, Format, Orientation, PatternId, PatternMemory, SparseBuffer, SparseView, View,
};

use super::{KernelBuilder, Operand};
use crate::launch::Parameter;

/// An address or a count of a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Starts,
    Columns,
    Sources,
    Pieces,
    PieceCount,
    /// The slots of scratch memory for pieces; see `Pieces` in `entries.cuh`.
    Slots,
    FormatStarts,
    FormatColumns,
    Order,
    Lengths,
    Diagonals,
}

impl Field {
    pub fn of(self, memory: &PatternMemory) -> u64 {
        match self {
            Self::Starts => memory.starts,
            Self::Columns => memory.columns,
            Self::Sources => memory.sources,
            Self::Pieces => memory.pieces,
            Self::PieceCount => memory.piece_count,
            Self::Slots if memory.piece_count == 0 => 0,
            Self::Slots => 2 * memory.entries.div_ceil(fuselage_plan::PIECE),
            Self::FormatStarts => memory.format.starts,
            Self::FormatColumns => memory.format.columns,
            Self::Order => memory.format.order,
            Self::Lengths => memory.format.lengths,
            Self::Diagonals => memory.format.diagonals,
        }
    }
}

impl KernelBuilder<'_> {
    fn index_type(&self, id: PatternId) -> &'static str {
        if self.plan.patterns[id.0].wide { "u64" } else { "unsigned" }
    }

    /// The parameters for some of a pattern's arrays of indices, with commas between.
    fn arrays(&mut self, id: PatternId, fields: &[(Field, &str)]) -> String {
        let c_type = format!("const {}*", self.index_type(id));
        let array = |&(field, name): &(Field, &str)| {
            self.parameter(Parameter::Pattern(id, field), &c_type, format!("{name}{}", id.0))
        };
        fields.iter().map(array).collect::<Vec<_>>().join(", ")
    }

    /// The parameters for a pattern's row and column counts.
    fn extent(&mut self, id: PatternId) -> [String; 2] {
        let shape = self.plan.patterns[id.0].shape;
        [(shape.rows, "height"), (shape.cols, "width")]
            .map(|(dim, name)| self.parameter(Parameter::Count(dim), "u64", format!("{name}{}", id.0)))
    }

    /// An expression for a pattern in one of its formats.
    pub fn pattern(&mut self, id: PatternId, format: Format) -> String {
        let index = self.index_type(id);
        let first = [(Field::Starts, "starts"), (Field::Columns, "columns")];
        let second = [(Field::FormatStarts, "format_starts"), (Field::FormatColumns, "format_columns")];
        match format {
            Format::Csr => format!("fl::Csr<{index}>{{{}}}", self.arrays(id, &first)),
            Format::Sell { chunk } => {
                let fields = [second[0], second[1], (Field::Order, "order"), (Field::Lengths, "lengths")];
                format!("fl::Sell<{index}, {chunk}>{{{}}}", self.arrays(id, &fields))
            }
            Format::Bcsr { height, width } => {
                let (arrays, [_, cols]) = (self.arrays(id, &second), self.extent(id));
                format!("fl::Bcsr<{index}, {height}, {width}>{{{arrays}, {cols}}}")
            }
            Format::Banded => {
                let offsets =
                    self.parameter(Parameter::Pattern(id, Field::FormatColumns), "const u64*", "offsets");
                let diagonals = self.parameter(Parameter::Pattern(id, Field::Diagonals), "u64", "diagonals");
                format!("fl::Banded{{{offsets}, {diagonals}, {}}}", self.extent(id).join(", "))
            }
        }
    }

    /// The values in a sparse buffer.
    pub fn values(&mut self, buffer: BufferId, written: bool) -> Operand {
        let shape = self.plan.buffers[buffer.0].shape;
        self.operand(
            View { buffer, start: (None, None), origin: (0, 0), shape, orientation: Orientation::Plain },
            written,
        )
    }

    /// The parameter for the position that each entry of a pattern has in its source.
    pub fn sources(&mut self, id: PatternId) -> String {
        self.arrays(id, &[(Field::Sources, "sources")])
    }

    /// The name of a sparse value as an `fl::Searched`.
    pub fn searched(&mut self, view: SparseBuffer) -> String {
        let (pattern, values) = (self.pattern(view.pattern, Format::Csr), self.values(view.values, false));
        let [rows, cols] = self.extent(view.pattern);
        let name = format!("{}_cells", values.pointer);
        self.headers.insert("patterns.cuh");
        let kind = format!("fl::Searched<{}, {}>", self.index_type(view.pattern), values.cell_type);
        self.declare(format!("const {kind} {name}{{{pattern}, {}, {rows}, {cols}}};", values.pointer));
        name
    }

    /// An expression for one cell of a sparse value.
    pub fn lookup(&mut self, view: SparseView, row: &str, col: &str) -> String {
        let name = self.searched(SparseBuffer { pattern: view.pattern, values: view.values });
        let (row, col) = if view.transposed { (col, row) } else { (row, col) };
        let place = |index: &str, scale: u64, origin: i64| match (scale, origin) {
            (0, _) => format!("u64({origin})"),
            (_, 0) => index.to_owned(),
            _ => format!("{index} + u64({origin})"),
        };
        let (row, col) = (place(row, view.scale.0, view.origin.0), place(col, view.scale.1, view.origin.1));
        format!("{name}.cell<real>({row}, {col})")
    }
}
