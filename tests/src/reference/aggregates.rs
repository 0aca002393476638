//! The aggregates and the dot product, with noise that covers every order of their operations.

use fuselage_ir::{Agg, Top};

use super::{Cell, Format};

/// An aggregate of `cells`.
pub fn apply(agg: Agg, cells: &[Cell], format: Format) -> Cell {
    let result = match agg {
        Agg::Sum => sum(cells, format),
        Agg::SumRemainder => format.noisy(0.0, sum(cells, format).noise),
        Agg::Prod => product(cells, format),
        Agg::Mean => mean(cells, format),
        Agg::Var => variance(cells, format),
        Agg::Min => extreme(cells, -1.0, format),
        Agg::Max => extreme(cells, 1.0, format),
        Agg::IndexMin => position(cells, -1.0, false, format),
        Agg::IndexMax => position(cells, 1.0, false, format),
        Agg::LastIndexMin => position(cells, -1.0, true, format),
        Agg::LastIndexMax => position(cells, 1.0, true, format),
    };
    if cells.iter().any(Cell::is_unsettled) { Cell::unsettled(result.value) } else { result }
}

/// The sum of the products of `pairs`.
pub fn dot(pairs: impl Iterator<Item = (Cell, Cell)>, format: Format) -> Cell {
    let term = |(a, b): (Cell, Cell)| {
        let (a, b) = (format.as_factor(a), format.as_factor(b));
        let value = a.value * b.value;
        if a.is_unsettled() || b.is_unsettled() {
            Cell::unsettled(value)
        } else if value.is_finite() {
            Cell { value, noise: a.noise * b.value.abs() + b.noise * a.value.abs() + a.noise * b.noise }
        } else if a.is_near(Cell::ZERO) || b.is_near(Cell::ZERO) {
            Cell::unsettled(value)
        } else {
            format.exact(value)
        }
    };
    sum(&pairs.map(term).collect::<Vec<_>>(), format)
}

/// A power of two by which huge terms are divided, so that their sum cannot overflow.
const HEADROOM: f64 = (1u64 << 40) as f64;

/// Neumaier's compensated sum: the running sum, and the sum of its rounding errors.
fn compensated(terms: impl Iterator<Item = f64>) -> (f64, f64) {
    let (sum, error) = terms.fold((0f64, 0f64), |(sum, error), term| {
        let (large, small) = if sum.abs() >= term.abs() { (sum, term) } else { (term, sum) };
        (sum + term, error + (large - (sum + term) + small))
    });
    (sum, if sum.is_finite() { error } else { 0.0 })
}

fn total(terms: impl Iterator<Item = f64>) -> f64 {
    let (sum, error) = compensated(terms);
    sum + error
}

/// The mean, rounded once. It is finite if all cells are.
fn average(cells: &[Cell]) -> f64 {
    let count = cells.len() as f64;
    let scaled = |scale: f64| {
        let (sum, error) = compensated(cells.iter().map(|cell| cell.value / scale));
        let (sum, error) = compensated([sum, error].into_iter());
        let quotient = sum / count;
        let remainder = if sum.is_finite() { quotient.mul_add(-count, sum) + error } else { 0.0 };
        (quotient + remainder / count) * scale
    };
    Some(scaled(1.0)).filter(|mean| mean.is_finite()).unwrap_or_else(|| scaled(HEADROOM))
}

fn sum(cells: &[Cell], format: Format) -> Cell {
    let values = || cells.iter().map(|cell| cell.value);
    let value = total(values());
    let magnitude: f64 = values().filter(|value| value.is_finite()).map(f64::abs).sum();
    let inherited: f64 = cells.iter().map(|cell| cell.noise).sum();
    if magnitude > format.greatest || !inherited.is_finite() {
        return Cell::unsettled(format.round(value));
    }
    let small_whole_numbers = magnitude * format.epsilon <= 2.0 && values().all(|value| value.fract() == 0.0);
    // A sum of negative zeros has the sign of the zero that it started from.
    let only_negative = !cells.is_empty() && values().all(f64::is_sign_negative);
    if small_whole_numbers && inherited == 0.0 && !(value == 0.0 && only_negative) {
        return format.exact(value);
    }
    let underflow = cells.len() as f64 * format.tiniest;
    format.noisy(value, inherited + format.error_of(cells.len()) * magnitude + underflow)
}

fn mean(cells: &[Cell], format: Format) -> Cell {
    let (sum, count) = (sum(cells, format), cells.len() as f64);
    if sum.is_unsettled() {
        return Cell::unsettled(format.round(average(cells)));
    }
    let magnitude: f64 = cells.iter().map(|cell| cell.value.abs()).sum();
    format.noisy(average(cells), (sum.noise + format.error_of(0) * magnitude) / count + format.tiniest)
}

fn product(cells: &[Cell], format: Format) -> Cell {
    let value: f64 = cells.iter().map(|cell| cell.value).product();
    let sizes =
        || cells.iter().map(|cell| cell.value.abs()).filter(|size| size.is_normal() || size.is_subnormal());
    let highest: f64 = sizes().filter(|&size| size > 1.0).product();
    let lowest: f64 = sizes().filter(|&size| size < 1.0).product();
    let some_order_leaves_the_range = highest > format.greatest || lowest < format.least_normal;
    if some_order_leaves_the_range || cells.iter().any(|cell| cell.is_near(Cell::ZERO)) {
        return Cell::unsettled(format.round(value));
    }
    let inherited: f64 =
        cells.iter().filter(|cell| cell.noise > 0.0).map(|cell| cell.noise / cell.value.abs()).sum();
    format.noisy(value, value.abs() * (inherited.exp_m1() + format.error_of(cells.len())))
}

fn variance(cells: &[Cell], format: Format) -> Cell {
    if cells.len() < 2 {
        return format.exact(f64::NAN);
    }
    let count = cells.len() as f64;
    let mean = average(cells);
    let scaled_squares = |scale: f64| total(cells.iter().map(|cell| ((cell.value - mean) / scale).powi(2)));
    let squares = scaled_squares(1.0);
    let value = match squares.is_finite() {
        true => squares / (count - 1.0),
        false => scaled_squares(HEADROOM) / (count - 1.0) * HEADROOM * HEADROOM,
    };
    // A stable method acts as if each cell were off by a few roundings.
    let blur = |cell: &Cell| {
        let shift = cell.noise + format.error_of(0) * cell.value.abs();
        shift * (2.0 * (cell.value - mean).abs() + shift)
    };
    let noise = cells.iter().map(blur).sum::<f64>() + format.error_of(cells.len()) * squares;
    format.noisy(value, noise / (count - 1.0) + format.tiniest)
}

/// The place of the first NaN, else of the first or last cell that is greatest when multiplied by `sign`.
fn winner(cells: &[Cell], sign: f64, last: bool) -> Option<usize> {
    let best = cells.iter().map(|cell| sign * cell.value).fold(f64::NEG_INFINITY, f64::max);
    let is_best = |cell: &Cell| sign * cell.value == best;
    let best = if last { cells.iter().rposition(is_best) } else { cells.iter().position(is_best) };
    cells.iter().position(|cell| cell.value.is_nan()).or(best)
}

fn extreme(cells: &[Cell], sign: f64, format: Format) -> Cell {
    let Some(place) = winner(cells, sign, false) else { return format.exact(-sign * f64::INFINITY) };
    let best = cells[place];
    let rival = |cell: &Cell| match cell {
        _ if cell.is_near(best) => cell.noise,
        _ if cell.value == best.value && cell.value.to_bits() != best.value.to_bits() => format.tiniest,
        _ => 0.0,
    };
    format.noisy(best.value, cells.iter().map(rival).fold(0.0, f64::max))
}

fn position(cells: &[Cell], sign: f64, last: bool, format: Format) -> Cell {
    let Some(place) = winner(cells, sign, last) else { return format.exact(f64::NAN) };
    let contested =
        cells.iter().enumerate().any(|(other, cell)| other != place && cell.is_near(cells[place]));
    if contested { Cell::unsettled((place + 1) as f64) } else { format.exact((place + 1) as f64) }
}

/// The best `k` cells of a row, or their positions. Each is what the extreme or its position would be without the cells
/// before it.
pub fn best(top: Top, cells: &[Cell], k: usize, format: Format) -> Vec<Cell> {
    let sign = if top.largest { 1.0 } else { -1.0 };
    let (nans, mut numbers): (Vec<usize>, Vec<usize>) =
        (0..cells.len()).partition(|&at| cells[at].value.is_nan());
    // Adding 0 makes -0 and 0 a tie, and the sort is stable.
    numbers.sort_by(|&a, &b| (sign * cells[b].value + 0.0).total_cmp(&(sign * cells[a].value + 0.0)));
    let noisy: Vec<usize> = (0..cells.len()).filter(|&at| cells[at].noise != 0.0).collect();
    let ranked = |place: usize| {
        let (own, position) = (cells[place], (place + 1) as f64);
        let others = if own.noise == 0.0 { noisy.clone() } else { (0..cells.len()).collect() };
        let rivals = others
            .into_iter()
            .filter(|&at| at != place && (cells[at].is_unsettled() || cells[at].is_near(own)));
        match rivals.map(|at| cells[at].noise).reduce(f64::max) {
            None if top.positions => format.exact(position),
            None => own,
            Some(_) if top.positions => Cell::unsettled(position),
            Some(noise) => Cell { value: own.value, noise: noise.max(own.noise) },
        }
    };
    nans.into_iter().chain(numbers).take(k).map(ranked).collect()
}
