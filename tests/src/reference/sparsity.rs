//! Sparsity as a type: which results have it, and what it does to their zeros.

use fuselage_ir::{Func, Op};

use super::{Cell, Format, Value, functions};

/// What the rules of sparsity ask of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A number that is written in the script.
    Literal,
    /// Any other value whose zeros are IEEE zeros.
    Dense,
    /// A value whose zeros have no sign, and outlast `*`, `%*%` and being divided.
    Sparse,
}

/// The kind of the result of an operation.
pub fn kind(op: Op, args: &[&Value], format: Format) -> Kind {
    let sparse = match (op, args) {
        (Op::Literal(_), _) => return Kind::Literal,
        (Op::Detach | Op::Variable | Op::AsScalar, [x]) => return x.kind,
        (Op::Map(Func::Mul | Func::Chain), [a, b]) => a.is_sparse() || b.is_sparse(),
        (Op::Map(Func::Div) | Op::Transpose | Op::Columns, [first, ..]) => first.is_sparse(),
        (Op::Rows | Op::Gather | Op::Rev | Op::LowerTri | Op::UpperTri, [first, ..]) => first.is_sparse(),
        (Op::Fill, [first, ..]) => first.is_sparse() && first.cells.len() != 1,
        (Op::Replace, [whole, block, ..]) => whole.is_sparse() && block.is_sparse(),
        (Op::Sparse | Op::Table, _) => true,
        (Op::Map(Func::Add | Func::Sub) | Op::Cbind | Op::Rbind, _) => args.iter().all(|arg| arg.is_sparse()),
        (Op::Map(func), _) => keeps_zero(func, args, format),
        // A 1 x 1 operand counts as a column, so that the type does not hang on a column's length.
        (Op::Diag, [x]) => x.cols == 1,
        _ => false,
    };
    if sparse { Kind::Sparse } else { Kind::Dense }
}

/// Whether a function of one sparse value, and otherwise of literals, is 0 at 0.
fn keeps_zero(func: Func, args: &[&Value], format: Format) -> bool {
    let variables: Vec<_> = args.iter().filter(|arg| arg.kind != Kind::Literal).collect();
    let at_zero = |position: usize| match args.get(position) {
        Some(arg) if arg.kind == Kind::Literal => arg.cells[0],
        _ => Cell::ZERO,
    };
    matches!(variables[..], [only] if only.is_sparse())
        && functions::apply(func, std::array::from_fn(at_zero), format).value == 0.0
}

/// Whether `cell`, of `value`, makes a product 0 whatever the other factor is.
pub fn absorbs(value: &Value, cell: Cell) -> bool {
    value.is_sparse() && cell.value == 0.0 && cell.noise == 0.0
}

/// The operands of a function, counted from the first, whose sparse zeros make its result 0.
pub fn absorbing_operands(func: Func) -> usize {
    match func {
        Func::Mul => 2,
        Func::Div => 1,
        _ => 0,
    }
}
