//! Arithmetic on numbers that know how large an error they may carry.

use fuselage_ir::{Agg, AggDefinition, AggResult, Func, Top};

/// A value, and the magnitude that its tolerance is relative to: for a sum, the sum of its terms' magnitudes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cell {
    pub value: f64,
    pub scale: f64,
}

impl Cell {
    /// A literal or a count, which no back end disturbs.
    pub fn exact(value: f64) -> Self {
        Self { value, scale: 0.0 }
    }

    #[inline]
    pub fn new(value: f64, scale: f64) -> Self {
        Self { value, scale: if scale > value.abs() { scale } else { value.abs() } }
    }

    #[inline]
    pub fn plus(self, other: Self) -> Self {
        Self::new(self.value + other.value, self.scale + other.scale)
    }

    #[inline]
    pub fn minus(self, other: Self) -> Self {
        self.plus(Self { value: -other.value, ..other })
    }

    #[inline]
    pub fn times(self, other: Self) -> Self {
        let (left, right) = (self.scale * other.value.abs(), other.scale * self.value.abs());
        Self::new(self.value * other.value, if left > right { left } else { right })
    }

    #[inline]
    pub fn over(self, other: Self) -> Self {
        let value = self.value / other.value;
        Self::new(value, self.scale.max(other.scale * value.abs()) / other.value.abs())
    }

    /// This sum with one more term.
    #[inline]
    pub fn with_product(self, a: Self, b: Self) -> Self {
        let term = a.times(b);
        Self { value: self.value + term.value, scale: self.scale + term.scale }
    }

    /// Any function.
    #[inline]
    pub fn of(func: Func, operands: &[Cell], tolerance: f64) -> Self {
        match (func, operands) {
            (Func::Add, &[a, b]) => a.plus(b),
            (Func::Sub, &[a, b]) => a.minus(b),
            (Func::Mul, &[a, b]) => a.times(b),
            (Func::Chain, &[a, b]) if (a.value * b.value).is_finite() => a.times(b),
            (Func::Div, &[a, b]) => a.over(b),
            (Func::Pow, &[base, Cell { value: 2.0, .. }]) => base.times(base),
            _ => Self::probe(func, operands, tolerance),
        }
    }

    /// The scale is how far the function moves when an operand moves by its tolerance, jumps included.
    fn probe(func: Func, operands: &[Cell], tolerance: f64) -> Self {
        let (eval, count) = (func.info().eval, operands.len());
        let mut values = [0.0; super::MAX_ARITY];
        values.iter_mut().zip(operands).for_each(|(value, operand)| *value = operand.value);
        let (value, mut moved) = (eval(&values[..count]), 0f64);
        for (index, operand) in operands.iter().enumerate().filter(|(_, operand)| operand.scale > 0.0) {
            for step in [-tolerance, tolerance] {
                let mut near = values;
                near[index] += step * operand.scale;
                let change = (eval(&near[..count]) - value).abs();
                moved = if change.is_finite() { moved.max(change) } else { moved };
            }
        }
        Self::new(value, moved / tolerance)
    }
}

/// An aggregate of some cells, which can be joined with that of others.
#[derive(Clone, Copy)]
pub struct Partial {
    count: f64,
    /// The sum, product or extreme so far.
    total: Cell,
    /// For a variance, the squared distances from the mean.
    squares: f64,
}

impl Partial {
    pub fn new(agg: Agg) -> Self {
        Self { count: 0.0, total: Cell::exact(agg.definition().start), squares: 0.0 }
    }

    pub fn of(agg: Agg, cells: &[Cell]) -> Self {
        cells.iter().fold(Self::new(agg), |partial, &cell| partial.with(agg, cell))
    }

    /// This aggregate, brought to `count` cells by copies of `fill`, if there is one.
    pub fn padded(mut self, agg: Agg, fill: Option<Cell>, count: f64) -> Self {
        let Some(fill) = fill else { return self };
        // The copies are doubled, and joined where the missing count has a bit.
        let (mut missing, mut copies) = ((count - self.count) as u64, Self::new(agg).with(agg, fill));
        while missing > 0 {
            self = if missing % 2 == 1 { self.join(agg, copies) } else { self };
            (missing, copies) = (missing / 2, copies.join(agg, copies));
        }
        self
    }

    #[inline]
    pub fn with(self, agg: Agg, cell: Cell) -> Self {
        self.join(agg, Self { count: 1.0, total: cell, squares: 0.0 })
    }

    #[inline]
    pub fn join(self, agg: Agg, other: Self) -> Self {
        let (ours, theirs, count) = (self.total, other.total, self.count + other.count);
        let AggDefinition { join, result, .. } = agg.definition();
        let total = match join {
            Func::Add => ours.plus(theirs),
            Func::Mul => ours.times(theirs),
            _ => {
                // A function that picks one operand keeps that one's scale.
                let value = (join.info().eval)(&[ours.value, theirs.value]);
                let picked = [ours, theirs].into_iter().find(|cell| cell.value == value);
                picked.unwrap_or(Cell::new(value, ours.scale + theirs.scale))
            }
        };
        let mut squares = self.squares + other.squares;
        if matches!(result, AggResult::OfSquares(_)) && self.count > 0.0 && other.count > 0.0 {
            let gap = ours.value / self.count - theirs.value / other.count;
            squares += gap * gap * self.count * other.count / count;
        }
        Self { count, total, squares }
    }

    pub fn finish(self, agg: Agg) -> Cell {
        let Self { count, total, squares } = self;
        match agg.definition().result {
            AggResult::OfTotal(finish) => Cell::new(finish(total.value, count), finish(total.scale, count)),
            AggResult::OfSquares(finish) => {
                let scale = (squares * (count - 1.0)).sqrt() * total.scale / count;
                Cell::new(finish(squares, count), finish(scale, count))
            }
            AggResult::FirstPosition | AggResult::LastPosition => total,
        }
    }
}

/// An index aggregate of one row.
pub fn index_of(agg: Agg, row: &[Cell], tolerance: f64) -> Cell {
    let best = Partial::of(agg, row).finish(agg);
    let found = if best.value.is_nan() {
        row.iter().position(|cell| cell.value.is_nan())
    } else if matches!(agg.definition().result, AggResult::LastPosition) {
        row.iter().rposition(|cell| cell.value == best.value)
    } else {
        row.iter().position(|cell| cell.value == best.value)
    };
    let Some(found) = found else { return Cell::exact(f64::NAN) };
    position(row, found, tolerance)
}

/// The `k` best cells of one row, or their positions.
pub fn best_of(top: Top, row: &[Cell], k: usize, tolerance: f64) -> Vec<Cell> {
    let order = |a: &usize, b: &usize| top.compare(row[*a].value, row[*b].value).then(a.cmp(b));
    let mut places: Vec<usize> = (0..row.len()).collect();
    if k < places.len() {
        places.select_nth_unstable_by(k, order);
        places.truncate(k);
    }
    places.sort_unstable_by(order);
    places.into_iter().map(|at| if top.positions { position(row, at, tolerance) } else { row[at] }).collect()
}

/// The position of a cell that was picked by its value. Rounding may hand the place to any cell that is as good as tied.
fn position(row: &[Cell], found: usize, tolerance: f64) -> Cell {
    let best = row[found];
    let is_tied =
        |&at: &usize| (row[at].value - best.value).abs() <= tolerance * (row[at].scale + best.scale);
    let reach = (0..row.len()).filter(is_tied).map(|at| at.abs_diff(found)).max().unwrap_or(0);
    Cell { value: found as f64 + 1.0, scale: if reach > 0 { (reach as f64 + 0.5) / tolerance } else { 0.0 } }
}
