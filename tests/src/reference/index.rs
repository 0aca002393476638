//! Indexing, stacks, triangles and random draws.

use fuselage_ir::{Agg, Op, Precision};

use super::{Cell, Format, Value, aggregates, broadcast};
use crate::Result;

/// The offsets, from 0, of a column of positions among `count`.
fn offsets(positions: &Value, count: usize) -> Result<Vec<usize>> {
    let offset =
        |&Cell { value, .. }: &Cell| match value.fract() == 0.0 && value >= 1.0 && value <= count as f64 {
            true => Ok(value as usize - 1),
            false => Err(format!("position {value} of {count}").into()),
        };
    if positions.cols == 1 {
        positions.cells.iter().map(offset).collect()
    } else {
        Err("positions are a column".into())
    }
}

/// The offsets of `first:last`, or of the positions that both are.
fn range(first: &Value, last: &Value, count: usize) -> Result<Vec<usize>> {
    if std::ptr::eq(first, last) {
        return offsets(first, count);
    }
    if count == 0 && (first.count()?, last.count()?) == (1, 0) {
        return Ok(Vec::new());
    }
    match (&offsets(first, count)?[..], &offsets(last, count)?[..]) {
        (&[first], &[last]) if first <= last => Ok((first..=last).collect()),
        _ => Err("not a range".into()),
    }
}

pub(super) fn apply(op: Op, args: &[&Value], format: Format) -> Result<Value> {
    let x = args[0];
    Ok(match (op, &args[1..]) {
        (Op::Rows | Op::Gather, &[first, ..]) => {
            let rows = range(first, args[args.len() - 1], x.rows)?;
            Value::build(rows.len(), x.cols, |row, col| x.at(rows[row], col))
        }
        (Op::Columns, &[first, last]) => {
            let cols = range(first, last, x.cols)?;
            Value::build(x.rows, cols.len(), |row, col| x.at(row, cols[col]))
        }
        (Op::Replace, &[value, top, bottom, left, right]) => {
            let (rows, cols) = (range(top, bottom, x.rows)?, range(left, right, x.cols)?);
            if value.cells.len() != 1 && (value.rows, value.cols) != (rows.len(), cols.len()) {
                return Err("the value does not fit the block".into());
            }
            let within = |places: &[usize], place: usize| {
                place.checked_sub(*places.first()?).filter(|&at| at < places.len())
            };
            Value::build(x.rows, x.cols, |row, col| match (within(&rows, row), within(&cols, col)) {
                (Some(row), Some(col)) => value.at(row, col),
                _ => x.at(row, col),
            })
        }
        (Op::Rbind, _) => {
            let cols = broadcast(args.iter().map(|part| part.cols))?;
            if args.iter().any(|part| part.cols != cols && part.rows != 1) {
                return Err("rbind of unequal column counts".into());
            }
            let rows: Vec<_> =
                args.iter().flat_map(|part| (0..part.rows).map(move |row| (part, row))).collect();
            Value::build(rows.len(), cols, |row, col| rows[row].0.at(rows[row].1, col))
        }
        (Op::Rev, []) => Value::build(x.rows, x.cols, |row, col| x.at(x.rows - 1 - row, col)),
        (Op::Fill, &[rows, cols]) if rows.count()? * cols.count()? == x.cells.len() => {
            let cols = cols.count()?;
            Value::build(rows.count()?, cols, |row, col| x.cells[row * cols + col])
        }
        (Op::LowerTri | Op::UpperTri, &[diagonal, values]) => {
            let (diagonal, values) = (diagonal.count()? == 1, values.count()? == 1);
            Value::build(x.rows, x.cols, |row, col| {
                match if row == col { diagonal } else { (row > col) == (op == Op::LowerTri) } {
                    true if values => x.at(row, col),
                    inside => format.exact(f64::from(inside)),
                }
            })
        }
        (Op::Philox, &[cols, skipped, ref key @ ..]) => {
            let key = fuselage_plan::philox_key(key.iter().map(|part| part.cells[0].value));
            let (skipped, bits) =
                (skipped.count()?, if format.precision == Precision::F32 { 23 } else { 32 });
            Value::build(x.count()?, cols.count()?, |row, col| {
                let word = philox(key, ((col / 4) as u128) << 64 | (skipped + row) as u128)[col % 4];
                format.exact((f64::from(word >> (32 - bits)) + 0.5) / 2f64.powi(bits))
            })
        }
        _ => return Err(format!("the operands of {op:?} do not fit").into()),
    })
}

pub(super) fn table(args: &[&Value], format: Format) -> Result<Value> {
    let (rows, cols) = (args[3].count()?, args[4].count()?);
    let (down, across, mut terms) =
        (offsets(args[0], rows)?, offsets(args[1], cols)?, vec![Vec::new(); rows * cols]);
    if across.len() != down.len() || args[2].cols != 1 || ![1, down.len()].contains(&args[2].rows) {
        return Err("the columns of a table differ in length".into());
    }
    (0..down.len()).for_each(|at| terms[down[at] * cols + across[at]].push(args[2].at(at, 0)));
    Ok(Value::build(rows, cols, |row, col| aggregates::apply(Agg::Sum, &terms[row * cols + col], format)))
}

/// Philox4x32-10.
fn philox(key: u64, counter: u128) -> [u32; 4] {
    let (mut key, mut x) =
        ([key as u32, (key >> 32) as u32], [0, 32, 64, 96].map(|shift| (counter >> shift) as u32));
    for _ in 0..10 {
        let (p, q) = (0xD251_1F53 * u64::from(x[0]), 0xCD9E_8D57 * u64::from(x[2]));
        x = [(q >> 32) as u32 ^ x[1] ^ key[0], q as u32, (p >> 32) as u32 ^ x[3] ^ key[1], p as u32];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    x
}
