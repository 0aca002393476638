//! Numbers, matrices and sweep lists as the text files write them.

use fuselage_ir::{Precision, Storage};
use fuselage_plan::{Layout, Placement};

use crate::Result;
use crate::data::{Cells, Data, Input, Output};
use crate::sparse::{Form, Mask, Sparse};

/// The values at which functions have edges, ties and limits, in either precision.
#[rustfmt::skip]
const SPECIAL: &[f64] = &[
    f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, -1.5, 2.0, -2.0, 2.5, -2.5, 3.0,
    -3.0, 0.1, -0.1, 0.49999997, 0.999, 7.0, -7.0, 12.0, 37.5, -37.5, 88.0, -88.0, 100.0, -100.0, 705.0, -705.0,
    800.0, -800.0, 1e-8, -1e-8, 1e-30, 1e-40, 1e-310, 16777215.0, 4503599627370497.0, 1e19, -1e19, 1e30, 1e300,
];

/// Where the seeds of masks start, well above those of values.
const MASK_SEEDS: u64 = 1_000_000;

/// A number, with `+ - * / ^` in their usual precedence and no brackets.
fn number(text: &str) -> Result<f64> {
    let text = text.trim();
    if let Ok(value) = text.parse() {
        return Ok(value);
    }
    let follows_operand = |place: usize| text[..place].trim_end().ends_with(|c: char| c.is_ascii_digit());
    for operators in ["+-", "*/", "^"] {
        let mut places =
            text.match_indices(|c| operators.contains(c)).filter(|&(place, _)| follows_operand(place));
        let Some((place, operator)) = places.next_back() else { continue };
        if let (Some(rest), "^") = (text.strip_prefix('-'), operator) {
            return Ok(-number(rest)?);
        }
        let (left, right) = (number(&text[..place])?, number(&text[place + 1..])?);
        return Ok(match operator {
            "+" => left + right,
            "-" => left - right,
            "*" => left * right,
            "/" => left / right,
            _ => left.powf(right),
        });
    }
    Err(format!("{text:?} is not a number").into())
}

fn numbers(text: &str) -> Result<Vec<f64>> {
    text.split(',').map(number).collect()
}

fn listed(text: &str) -> Result<Data> {
    let rows: Vec<Vec<f64>> = text.split(';').map(numbers).collect::<Result<_>>()?;
    if rows.iter().any(|row| row.len() != rows[0].len()) {
        return Err("the rows differ in length".into());
    }
    Ok(Data::new(rows.len(), rows[0].len(), Cells::Listed(rows.concat())))
}

fn generated(name: &str, arguments: &str, seed: u64) -> Result<Data> {
    match (name, arguments) {
        ("special", "row") => return Ok(Data::new(1, SPECIAL.len(), Cells::Listed(SPECIAL.to_vec()))),
        ("special", "column") => return Ok(Data::new(SPECIAL.len(), 1, Cells::Listed(SPECIAL.to_vec()))),
        _ => {}
    }
    let [rows, cols, ref rest @ ..] = numbers(arguments)?[..] else {
        return Err("a shape is missing".into());
    };
    let cells = match (name, rest) {
        ("zeros", []) => Cells::Constant(0.0),
        ("ones", []) => Cells::Constant(1.0),
        ("fill", &[value]) => Cells::Constant(value),
        ("ramp", []) => Cells::Ramp,
        ("identity", []) => Cells::Diagonal(1.0),
        ("rand", []) => Cells::Uniform(seed, 0.5, 1.5),
        ("rand", &[low, high]) => Cells::Uniform(seed, low, high),
        ("ints", &[low, high]) => Cells::Whole(seed, low, high),
        _ => return Err(format!("unknown generator {name}({arguments})").into()),
    };
    Ok(Data::new(rows as usize, cols as usize, cells))
}

/// A matrix, and the words after it that are not patches.
fn matrix(text: &str, seed: u64) -> Result<Option<(Data, Vec<&str>)>> {
    let Some((head, tail)) = text.split_once([']', ')']) else { return Ok(None) };
    let mut data = match (head.strip_prefix('['), head.split_once('(')) {
        (Some(cells), _) => listed(cells)?,
        (_, Some((name, arguments))) => generated(name, arguments, seed)?,
        _ => return Err("an opening bracket is missing".into()),
    };
    let mut words = Vec::new();
    for word in tail.split_whitespace() {
        let count = data.rows * data.cols;
        match word.split_once('=') {
            Some(("first", value)) => data.patches.push((0, number(value)?)),
            Some(("middle", value)) => data.patches.push((count / 2, number(value)?)),
            Some(("last", value)) => data.patches.push((count - 1, number(value)?)),
            _ => words.push(word),
        }
    }
    Ok(Some((data, words)))
}

/// The placement that `words` make of a packed matrix in `precision`.
pub fn placement<'a>(words: impl IntoIterator<Item = &'a str>, precision: Precision) -> Result<Placement> {
    let mut placement = Placement::packed(precision.storage());
    for word in words {
        match word {
            "f64" => placement.storage = Storage::F64,
            "f32" => placement.storage = Storage::F32,
            "f16" => placement.storage = Storage::F16,
            "bf16" => placement.storage = Storage::Bf16,
            "packed" => placement.layout = Layout::Packed,
            "pitched" => placement.layout = Layout::Pitched,
            "column-major" => placement.layout = Layout::ColumnMajor,
            "aligned" => placement.aligned = true,
            "misaligned" => placement.aligned = false,
            _ => return Err(format!("unknown word {word}").into()),
        }
    }
    Ok(placement)
}

/// A word's name, and the numbers after its `=`.
fn setting(word: &str) -> Result<(&str, Vec<f64>)> {
    word.split_once('=').map_or(Ok((word, Vec::new())), |(name, list)| Ok((name, numbers(list)?)))
}

/// The input that `words` make of `data`. It is sparse if one of them says which cells are stored.
fn placed(data: Data, words: Vec<&str>, seed: u64, precision: Precision) -> Result<Input> {
    // Which cells are stored must not depend on their values.
    let seed = seed + MASK_SEEDS;
    let (mut mask, mut form, mut wide, mut others) = (None, Form::Csr, false, Vec::new());
    for &word in &words {
        let (name, numbers) = setting(word)?;
        match (name, &numbers[..]) {
            ("sparse", []) => mask = Some(Mask::NonZero),
            ("density", &[density]) => mask = Some(Mask::Density(seed, density)),
            ("lengths", [_, ..]) => {
                mask = Some(Mask::Lengths(seed, numbers.iter().map(|&n| n as usize).collect()))
            }
            ("power-law", []) => mask = Some(Mask::PowerLaw(seed)),
            ("band", [_, ..]) => mask = Some(Mask::Band(numbers.iter().map(|&n| n as isize).collect())),
            ("blocks", &[height, width]) => mask = Some(Mask::Blocks(seed, height as usize, width as usize)),
            ("csr", []) => form = Form::Csr,
            ("sell", &[chunk, sigma]) => form = Form::Sell(chunk as u32, sigma as u32),
            ("bcsr", &[height, width]) => form = Form::Bcsr(height as u32, width as u32),
            ("banded", []) => form = Form::Banded,
            ("u32" | "u64", []) => wide = name == "u64",
            _ => others.push(word),
        }
    }
    let Some(mask) = mask else { return Ok(Input::Matrix(data, placement(words, precision)?)) };
    let storage = placement(others, precision)?.storage;
    Ok(Input::Sparse(Sparse { data, mask, storage, wide, form }))
}

/// The right side of an `in` line.
pub fn input(text: &str, seed: u64, precision: Precision) -> Result<Input> {
    Ok(match matrix(text, seed)? {
        Some((data, words)) => placed(data, words, seed, precision)?,
        None => Input::Number(number(text)?),
    })
}

/// The right side of an `out` line.
pub fn expected(text: &str) -> Result<Output> {
    match matrix(text, 0)? {
        Some((data, words)) if matches!(words[..], [] | ["sparse"]) => {
            Ok(Output { data, sparse: !words.is_empty() })
        }
        Some(_) => Err("a result has no placement; use `into`".into()),
        None => Ok(Output { data: Data::new(1, 1, Cells::Constant(number(text)?)), sparse: false }),
    }
}

/// The right side of an `each` line: words, where `~8` stands for 7, 8 and 9, and `~8..32` for `~8 ~16 ~32`.
pub fn sweep(list: &str) -> Result<Vec<String>> {
    let mut choices = Vec::new();
    for word in list.split_whitespace() {
        let Some(range) = word.strip_prefix('~') else {
            choices.push(word.to_owned());
            continue;
        };
        let (first, last) = range.split_once("..").unwrap_or((range, range));
        let (first, last): (std::num::NonZeroU64, u64) = (first.parse()?, last.parse()?);
        let centres = std::iter::successors(Some(first.get()), |centre| Some(centre * 2));
        let sizes = centres.take_while(|&centre| centre <= last).flat_map(|centre| centre - 1..=centre + 1);
        choices.extend(sizes.map(|size| size.to_string()));
    }
    Ok(choices)
}
