//! Indexing and random draws. Their rows are worked out from operands that are kept whole.

use fuselage_ir::{NodeId, Op, Precision};

use super::{Cell, Reference};
use crate::failure::Result;

impl Reference<'_> {
    /// Whether a node is worked out by [`Self::by_position`].
    pub(super) fn is_positional(&self, id: NodeId) -> bool {
        let node = &self.graph.nodes()[id.0];
        match node.op {
            Op::Columns => {
                !matches!(self.graph.nodes()[node.args[1].0].op, Op::Literal(_))
                    && node.args[1] == node.args[2]
            }
            Op::Fill => self.shape(node.args[0]) != (1, 1),
            op => op.is_positional(),
        }
    }

    pub(super) fn keep_operands(&mut self, id: NodeId) -> Result<()> {
        self.graph.nodes()[id.0].args.iter().try_for_each(|&arg| self.keep(arg))
    }

    pub(super) fn by_position(&self, id: NodeId, row: usize, col: usize) -> Cell {
        let (node, cols) = (&self.graph.nodes()[id.0], self.shape(id).1);
        let cells =
            |position: usize| self.whole[node.args[position].0].as_deref().expect("the operands are kept");
        let shape = |position: usize| self.shape(node.args[position]);
        let at = |position: usize, row: usize, col: usize| match cells(position) {
            &[only] => only,
            cells => cells[row * shape(position).1 + col],
        };
        // The engine has run first, and has refused any position that is out of range.
        let offset = |position: usize, place: usize| at(position, place, 0).value as usize - 1;
        match node.op {
            Op::Rows => at(0, offset(1, 0) + row, col),
            Op::Gather => at(0, offset(1, row), col),
            Op::Columns => at(0, row, offset(1, col)),
            Op::Fill => cells(0)[row * cols + col],
            Op::Rev => at(0, shape(0).0 - 1 - row, col),
            Op::Replace
                if (offset(2, 0)..=offset(3, 0)).contains(&row)
                    && (offset(4, 0)..=offset(5, 0)).contains(&col) =>
            {
                at(1, row - offset(2, 0), col - offset(4, 0))
            }
            Op::Replace => at(0, row, col),
            Op::Rbind => {
                let (mut part, mut row) = (0, row);
                while row >= shape(part).0 {
                    (part, row) = (part + 1, row - shape(part).0);
                }
                at(part, row, col)
            }
            Op::LowerTri | Op::UpperTri => {
                let is_on = |flag: usize| at(flag, 0, 0).value != 0.0;
                match if row == col { is_on(1) } else { (row > col) == (node.op == Op::LowerTri) } {
                    true if is_on(2) => at(0, row, col),
                    inside => Cell::exact(f64::from(inside)),
                }
            }
            _ => {
                let number = |position: usize| at(position, 0, 0).value;
                let key = fuselage::internal::philox_key((3..node.args.len()).map(number));
                let word = philox(key, number(2) as u64 + row as u64, col as u64 / 4)[col % 4];
                let bits = if self.precision == Precision::F32 { 23 } else { 32 };
                Cell::exact(((word >> (32 - bits)) as f64 + 0.5) / (1u64 << bits) as f64)
            }
        }
    }
}

/// Philox4x32-10 of the counter that has these halves.
fn philox(key: u64, low: u64, high: u64) -> [u64; 4] {
    const WORD: u64 = u32::MAX as u64;
    (0..10).fold([low & WORD, low >> 32, high & WORD, high >> 32], |[a, b, c, d], round| {
        let (left, right) = (a * 0xd251_1f53, c * 0xcd9e_8d57);
        let keys = [(key & WORD) + round * 0x9e37_79b9, (key >> 32) + round * 0xbb67_ae85];
        [(right >> 32) ^ b ^ keys[0], right, (left >> 32) ^ d ^ keys[1], left].map(|word| word & WORD)
    })
}
