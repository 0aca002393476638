//! The routines, each by its definition.

use fuselage_ir::Routine;

use super::{Cell, Format, Value, aggregates};
use crate::Result;

pub fn apply(routine: Routine, args: &[&Value], format: Format) -> Result<Value> {
    Ok(match (routine, args) {
        (Routine::Cumsum, [x]) => down_columns(x, |cells| running_sums(cells, format)),
        (Routine::Cumprod, [x]) => down_columns(x, |cells| running_products(cells, format)),
        (Routine::Cummin, [x]) => down_columns(x, |cells| running_extremes(cells, -1.0, format)),
        (Routine::Cummax, [x]) => down_columns(x, |cells| running_extremes(cells, 1.0, format)),
        (Routine::Order, [x]) if x.cols == 1 => order(&x.cells, format),
        (Routine::Kept, [mask, _, _]) => {
            if mask.cells.iter().any(|cell| cell.is_near(Cell::ZERO)) {
                return Err("rounding decides what `removeEmpty` keeps".into());
            }
            // The script's count is exact on the host, and not in this precision.
            let kept = Vec::from_iter((0..mask.cells.len()).filter(|&at| mask.cells[at].value != 0.0));
            Value::build(kept.len(), 1, |place, _| format.exact(kept[place] as f64 + 1.0))
        }
        (Routine::Quantile | Routine::QuantileOfNumbers, [x, p]) if p.cols == 1 => {
            if let Some(bad) = p.cells.iter().find(|p| !(0.0..=1.0).contains(&p.value) && !x.cells.is_empty())
            {
                return Err(format!("the probability {} is not from 0 to 1", bad.value).into());
            }
            let sorted = sorted(&x.cells, routine != Routine::Quantile);
            Value::build(p.rows, 1, |row, _| quantile(&sorted, p.cells[row], format))
        }
        (Routine::Median | Routine::MedianOfNumbers, [x]) => {
            Value::scalar(quantile(&sorted(&x.cells, routine != Routine::Median), format.exact(0.5), format))
        }
        (Routine::ColMedians | Routine::ColMediansOfNumbers, [x]) => Value::build(1, x.cols, |_, col| {
            quantile(&sorted(&column(x, col), routine != Routine::ColMedians), format.exact(0.5), format)
        }),
        (Routine::GroupSums, [x, groups, count]) if (groups.rows, groups.cols) == (x.rows, 1) => {
            group_sums(x, &groups.cells, count.count()?, format)?
        }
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

/// A stream adds the total of the earlier blocks in the program's precision, so the noise is that of any sum.
fn running_sums(cells: &[Cell], format: Format) -> Vec<Cell> {
    let (mut sum, mut magnitude, mut inherited, mut is_whole) = (0.0, 0.0, 0.0, true);
    let step = |(count, cell): (usize, &Cell)| {
        sum += cell.value;
        magnitude += if cell.value.is_finite() { cell.value.abs() } else { 0.0 };
        inherited += cell.noise;
        is_whole &= cell.value.fract() == 0.0 && magnitude * format.epsilon <= 2.0 && inherited == 0.0;
        let rounding = format.error_of(count + 1) * magnitude;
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

fn comes_before(a: &Cell, b: &Cell) -> std::cmp::Ordering {
    a.value.partial_cmp(&b.value).unwrap_or_else(|| a.value.is_nan().cmp(&b.value.is_nan()))
}

/// If rounding could exchange any two cells, no position is settled.
fn order(cells: &[Cell], format: Format) -> Value {
    let mut rows: Vec<usize> = (0..cells.len()).collect();
    rows.sort_by(|&a, &b| comes_before(&cells[a], &cells[b]));
    let is_open = cells.iter().any(Cell::is_unsettled)
        || rows.windows(2).any(|pair| cells[pair[0]].is_near(cells[pair[1]]));
    Value::build(rows.len(), 1, |at, _| {
        let position = (rows[at] + 1) as f64;
        if is_open { Cell::unsettled(position) } else { format.exact(position) }
    })
}

/// The cells in order, each with the greatest noise of all.
fn sorted(cells: &[Cell], skips_nan: bool) -> Vec<Cell> {
    let noise = cells.iter().fold(0.0, |noise, cell| cell.noise.max(noise));
    let kept = cells.iter().filter(|cell| !skips_nan || !cell.value.is_nan() || cell.is_unsettled());
    let mut sorted: Vec<Cell> = kept.map(|cell| Cell { value: cell.value + 0.0, noise }).collect();
    sorted.sort_by(comes_before);
    sorted
}

fn quantile(sorted: &[Cell], p: Cell, format: Format) -> Cell {
    let Some(last) = sorted.last() else { return format.exact(f64::NAN) };
    if last.is_unsettled() || p.noise > 0.0 {
        return Cell::unsettled(last.value);
    } else if last.value.is_nan() {
        return format.exact(f64::NAN);
    }
    let position = p.value * (sorted.len() - 1) as f64;
    let (low, high, share) =
        (sorted[position as usize].value, sorted[position.ceil() as usize].value, position.fract());
    if low == high {
        return format.noisy(low, last.noise);
    }
    let rounding = 2.0 * format.epsilon * low.abs().max(high.abs()) + format.tiniest;
    format.noisy(low * (1.0 - share) + high * share, last.noise + rounding)
}

fn group_sums(x: &Value, groups: &[Cell], count: usize, format: Format) -> Result<Value> {
    let mut members = vec![Vec::new(); count];
    for (row, group) in groups.iter().enumerate().filter(|_| count * x.cols > 0) {
        let is_whole = group.value.fract() == 0.0 && group.noise == 0.0;
        let rows = members.get_mut((group.value as usize).wrapping_sub(1)).filter(|_| is_whole);
        rows.ok_or_else(|| format!("there is no group {}", group.value))?.push(row);
    }
    Ok(Value::build(count, x.cols, |group, col| {
        aggregates::dot(members[group].iter().map(|&row| (x.at(row, col), format.exact(1.0))), format)
    }))
}
