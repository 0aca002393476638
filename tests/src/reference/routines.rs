//! The routines, each by its definition.

use fuselage_ir::Routine;

use super::{Cell, Format, Value};
use crate::Result;

pub fn apply(routine: Routine, args: &[&Value], format: Format) -> Result<Value> {
    Ok(match (routine, args) {
        (Routine::Cumsum, [x]) => down_columns(x, |cells| running_sums(cells, format)),
        (Routine::Cumprod, [x]) => down_columns(x, |cells| running_products(cells, format)),
        (Routine::Cummin, [x]) => down_columns(x, |cells| running_extremes(cells, -1.0, format)),
        (Routine::Cummax, [x]) => down_columns(x, |cells| running_extremes(cells, 1.0, format)),
        _ => return Err(format!("the operands of {routine:?} do not fit").into()),
    })
}

fn column(x: &Value, col: usize) -> Vec<Cell> {
    (0..x.rows).map(|row| x.at(row, col)).collect()
}

/// Running totals of each column. Those from an unsettled cell on are unsettled.
fn down_columns(x: &Value, totals: impl Fn(&[Cell]) -> Vec<Cell>) -> Value {
    let of_column = |col: usize| {
        let cells = column(x, col);
        let (mut totals, settled) =
            (totals(&cells), cells.iter().take_while(|cell| !cell.is_unsettled()).count());
        totals[settled..].iter_mut().for_each(|total| *total = Cell::unsettled(total.value));
        totals
    };
    let columns: Vec<_> = (0..x.cols).map(of_column).collect();
    Value::build(x.rows, x.cols, |row, col| columns[col][row])
}

/// Back ends add in f64 whatever the precision, and round each total once.
fn running_sums(cells: &[Cell], format: Format) -> Vec<Cell> {
    let (mut sum, mut magnitude, mut inherited, mut is_whole) = (0.0, 0.0, 0.0, true);
    let step = |(count, cell): (usize, &Cell)| {
        sum += cell.value;
        magnitude += if cell.value.is_finite() { cell.value.abs() } else { 0.0 };
        inherited += cell.noise;
        is_whole &= cell.value.fract() == 0.0 && magnitude * f64::EPSILON < 1.0 && inherited == 0.0;
        let rounding = 2.0 * (count + 1) as f64 * f64::EPSILON * magnitude + format.epsilon * sum.abs();
        match magnitude > format.greatest {
            true => Cell::unsettled(format.round(sum)),
            false if is_whole => format.exact(sum),
            false => format.noisy(sum, inherited + rounding + format.tiniest),
        }
    };
    cells.iter().enumerate().map(step).collect()
}

/// No product overflows or underflows before it is rounded to a cell, so the exponent is counted apart.
fn running_products(cells: &[Cell], format: Format) -> Vec<Cell> {
    let times_power = |value: f64, exponent: i64| {
        let third = (exponent.clamp(-3000, 3000) / 3) as i32;
        value
            * 2f64.powi(exponent.clamp(-3000, 3000) as i32 - 2 * third)
            * 2f64.powi(third)
            * 2f64.powi(third)
    };
    let split = |value: f64| {
        let exponent = if value.is_finite() && value != 0.0 { value.abs().log2() as i64 } else { 0 };
        (times_power(value, -exponent), exponent)
    };
    let (mut fraction, mut exponent, mut error) = (1.0, 0, 0.0);
    let step = |cell: &Cell| {
        let (factor, own) = split(cell.value);
        let (product, carried) = split(fraction * factor);
        (fraction, exponent) = (product, exponent + own + carried);
        error += 2.0 * f64::EPSILON + if cell.noise > 0.0 { cell.noise / cell.value.abs() } else { 0.0 };
        let value = times_power(fraction, exponent);
        let is_at_the_limit = (value.abs() / format.greatest - 1.0).abs() <= 2.0 * (error + format.epsilon);
        if error > 0.5 || is_at_the_limit {
            return Cell::unsettled(format.round(value));
        }
        format.noisy(value, (2.0 * error + format.epsilon) * value.abs() + format.tiniest)
    };
    cells.iter().map(step).collect()
}

/// `sign` is 1 for maxima and -1 for minima. Either zero may stand for both.
fn running_extremes(cells: &[Cell], sign: f64, format: Format) -> Vec<Cell> {
    let mut best = Cell { value: -sign * f64::INFINITY, noise: 0.0 };
    let mut zeros = [false; 2];
    let step = |cell: &Cell| {
        zeros[usize::from(cell.value.is_sign_negative())] |= cell.value == 0.0;
        if cell.value.is_nan() || sign * cell.value > sign * best.value {
            best.value = cell.value;
        }
        best.noise = best.noise.max(cell.noise);
        let either = if best.value == 0.0 && zeros == [true; 2] { format.tiniest } else { 0.0 };
        format.noisy(best.value, best.noise + either)
    };
    cells.iter().map(step).collect()
}
