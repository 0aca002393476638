//! Seeded random graphs.
//!
//! A script grows one statement at a time, beside its reference values. A statement is kept only if rounding
//! hardly moves its result, which keeps the graphs away from jumps, poles and overflow.

mod chains;
mod gradients;
mod index_moves;
mod moves;
mod routine_moves;
mod shapes;
mod sparse_moves;
pub mod wide;

use std::ops::Range;

use fuselage_ir::{Op, Precision};
use fuselage_plan::Placement;
use rayon::prelude::*;

pub use self::gradients::gradients;
use crate::case::{Call, Case, Size};
use crate::data::{Cells, Data, Input};
use crate::random::Random;
use crate::reference::{self, Format, Value};
use crate::sparse::Sparse;
use crate::suite::Half;

const MAX_MOVES: usize = 10;
/// Fewer, as a sparse move adds several statements.
const MAX_SPARSE_MOVES: usize = 6;
const MAX_ATTEMPTS: usize = 200;
const MAX_CELLS: usize = 3 * shapes::MAIN_CELLS;
const MAX_TILE_INNER: usize = 260;
const MAX_MAGNITUDE: f64 = 1e12;
/// How many times the tolerance a cell's noise may be, measured against the typical cell of its matrix.
const MAX_NOISE: f64 = 10.0;

/// The graphs of `seeds`, with dense inputs only or with sparse ones too.
pub fn cases(half: Half, seeds: Range<u64>) -> Vec<Case> {
    seeds.into_par_iter().map(|seed| case(half == Half::Sparse, seed, Mix::Any)).collect()
}

/// The same, but made mostly of products and of linear work on them. No input is of whole numbers: the reference takes
/// their products to be exact, which holds only in the written order.
pub fn chains(half: Half, seeds: Range<u64>) -> Vec<Case> {
    seeds.into_par_iter().map(|seed| case(half == Half::Sparse, seed, Mix::Chains)).collect()
}

/// Dense graphs that start from a wide product, so that they reach the Tile template. A quarter leave that to the cost
/// model.
pub fn tile_cases(seeds: Range<u64>) -> Vec<Case> {
    seeds.into_par_iter().map(|seed| case(false, seed, Mix::Tiles)).collect()
}

/// What a graph is mostly made of.
#[derive(Clone, Copy, PartialEq)]
enum Mix {
    Any,
    Chains,
    Tiles,
}

/// The graph of one seed. Where its shapes allow, it is called again with other row counts.
fn case(sparse: bool, seed: u64, mix: Mix) -> Case {
    let (chains, tiled) = (mix == Mix::Chains, mix == Mix::Tiles);
    let mut random = Random::new(seed);
    let precision = random.pick(&[Precision::F64, Precision::F32]);
    let cols = shapes::count(&mut random, if tiled { MAX_TILE_INNER } else { usize::MAX });
    let row_limit = shapes::MAIN_CELLS / cols.max(1);
    let square = sparse && cols <= row_limit && random.percent(20);
    let rows = if square { cols } else { shapes::count(&mut random, row_limit) };
    let special = random.percent(if sparse { 25 } else { 10 });
    let mut grower = Grower { random, precision, sparse, special, chains, terms: Vec::new() };
    if sparse {
        grower.sparse_matrix(rows, cols);
    } else {
        grower.dense_matrix(rows, cols);
    }
    if tiled {
        grower.wide_product(0);
    }
    let mut moves_left = grower.random.within(1..=if sparse { MAX_SPARSE_MOVES } else { MAX_MOVES });
    for _ in 0..MAX_ATTEMPTS {
        let before = grower.terms.len();
        match if chains { grower.make_chain_move() } else { grower.make_move() } {
            Some(_) => moves_left -= 1,
            None => grower.terms.truncate(before),
        }
        if moves_left == 0 {
            break;
        }
    }
    let kind = if sparse { "sparse " } else { "" };
    let mut case = grower.finish(format!("{}seed {seed}", if tiled { "tile " } else { kind }));
    case.eager_tiles = tiled && !seed.is_multiple_of(4);
    for _ in 0..2 {
        // Any side of a chain may be the count that changes, so its products grow with the cube.
        let limit = if chains { row_limit.min(MAX_CELLS.isqrt()) } else { row_limit };
        let other = shapes::count(&mut grower.random, limit);
        if rows >= 2 && other != rows {
            case.calls.extend(resized(&case, rows, other));
        }
    }
    case
}

/// The first call of `case` with `new` for every count that was `old`, if the reference can judge that.
fn resized(case: &Case, old: usize, new: usize) -> Option<Call> {
    let mut call = Call { label: format!("with {new} rows"), ..case.calls[0].clone() };
    for (_, input) in &mut call.inputs {
        let (Input::Matrix(data, _) | Input::Sparse(Sparse { data, .. })) = input else { continue };
        for count in [&mut data.rows, &mut data.cols].into_iter().filter(|count| **count == old) {
            *count = new;
        }
        if data.rows * data.cols > MAX_CELLS {
            return None;
        }
        data.patches.retain(|patch| patch.0 < data.rows * data.cols);
    }
    // Products may grow with the square of the count.
    if new > old && new * new > MAX_CELLS && (case.script.contains("t(") || case.script.contains("diag(")) {
        return None;
    }
    let outputs = reference::run(&case.graph().ok()?, &call, case.precision).ok()?;
    // A square that shrinks to one cell is a column, whose `diag` is sparse and cannot go to the caller's memory.
    if outputs.iter().any(Value::is_sparse) {
        call.targets.clear();
    }
    outputs.iter().all(|value| is_steady(value, Format::of(case.precision))).then_some(call)
}

/// Whether a value is of modest size and so little moved by rounding that a comparison with it means something.
fn is_steady(value: &Value, format: Format) -> bool {
    let sizes = || value.cells.iter().map(|cell| cell.value.abs()).filter(|size| size.is_finite());
    let typical = sizes().sum::<f64>() / sizes().count().max(1) as f64;
    let allowed = |size: f64| MAX_NOISE * format.tolerance * size.max(typical) + format.least_normal;
    sizes().all(|size| size <= MAX_MAGNITUDE)
        && value.cells.iter().all(|cell| !cell.is_unsettled() && cell.noise <= allowed(cell.value.abs()))
}

/// The position of a term in its script.
type TermId = usize;

enum Origin {
    Literal,
    Input(Input),
    /// An expression, and the terms that it reads.
    Statement(String, Vec<TermId>),
}

/// Something that a statement can read.
struct Term {
    /// Its name, or a literal's digits.
    text: String,
    origin: Origin,
    value: Value,
}

/// A script in the making.
struct Grower {
    random: Random,
    precision: Precision,
    /// Whether inputs may be sparse.
    sparse: bool,
    /// Whether inputs have a few cells of NaN or Inf.
    special: bool,
    /// Whether the graph is meant to be regrouped.
    chains: bool,
    terms: Vec<Term>,
}

impl Grower {
    fn add(&mut self, text: String, origin: Origin, value: Value) -> TermId {
        self.terms.push(Term { text, origin, value });
        self.terms.len() - 1
    }

    fn shape(&self, term: TermId) -> (usize, usize) {
        (self.terms[term].value.rows, self.terms[term].value.cols)
    }

    fn literal(&mut self, number: f64) -> TermId {
        let text = if number.is_sign_negative() { format!("({number})") } else { number.to_string() };
        let value = reference::apply(Op::Literal(number), &[], Format::of(self.precision));
        self.add(text, Origin::Literal, value.expect("a literal has no operands"))
    }

    fn input(&mut self, prefix: &str, input: Input) -> TermId {
        let value = Value::load(&input, Format::of(self.precision));
        self.add(format!("{prefix}{}", self.terms.len()), Origin::Input(input), value)
    }

    /// A new input matrix.
    fn matrix(&mut self, rows: usize, cols: usize) -> TermId {
        if self.sparse && self.random.percent(25) {
            self.sparse_matrix(rows, cols)
        } else {
            self.dense_matrix(rows, cols)
        }
    }

    fn dense_matrix(&mut self, rows: usize, cols: usize) -> TermId {
        let data = self.data(rows, cols);
        let placement = shapes::placement(&mut self.random, self.precision);
        self.input("X", Input::Matrix(data, placement))
    }

    fn sparse_matrix(&mut self, rows: usize, cols: usize) -> TermId {
        let mut data = self.data(rows, cols);
        if rows * cols > 0 && self.random.percent(30) {
            data.patches.push((self.random.within(0..=rows * cols - 1), self.random.pick(&[0.0, -0.0])));
        }
        let sparse = shapes::sparse(&mut self.random, data, self.precision);
        self.input("A", Input::Sparse(sparse))
    }

    fn data(&mut self, rows: usize, cols: usize) -> Data {
        let seed = self.random.bits() % 1_000_000;
        let cells = match self.random.within(0..=4) {
            0 if !self.chains => Cells::Whole(seed, -3.0, 3.0),
            0..=2 => Cells::Uniform(seed, -1.0, 1.0),
            _ => Cells::Uniform(seed, 0.5, 1.5),
        };
        let mut data = Data::new(rows, cols, cells);
        if self.special && rows * cols > 1 && self.random.percent(50) {
            let (last, anywhere) = (rows * cols - 1, self.random.within(0..=rows * cols - 1));
            let place = self.random.pick(&[0, last, anywhere]);
            data.patches.push((place, self.random.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY])));
        }
        data
    }

    /// Adds the statement `pattern`, whose `@` stand for `args` in order, unless its value makes a poor test.
    fn statement(&mut self, op: Op, pattern: &str, args: &[TermId]) -> Option<TermId> {
        let format = Format::of(self.precision);
        let operands: Vec<&Value> = args.iter().map(|&arg| &self.terms[arg].value).collect();
        let value = reference::apply(op, &operands, format).ok()?;
        let mostly_finite =
            2 * value.cells.iter().filter(|cell| cell.value.is_finite()).count() >= value.cells.len();
        let over_nothing = operands.iter().any(|operand| operand.cells.is_empty());
        if value.cells.len() > MAX_CELLS || !is_steady(&value, format) || !(mostly_finite || over_nothing) {
            return None;
        }
        let text =
            args.iter().fold(pattern.to_owned(), |text, &arg| text.replacen('@', &self.terms[arg].text, 1));
        Some(self.add(format!("v{}", self.terms.len()), Origin::Statement(text, args.to_vec()), value))
    }

    /// The case. Its outputs are the statements that nothing reads, and a few that something does.
    fn finish(&mut self, name: String) -> Case {
        let (mut script, mut outputs, mut call) = (String::new(), Vec::new(), Call::default());
        let is_read = |id: TermId| {
            self.terms
                .iter()
                .any(|term| matches!(&term.origin, Origin::Statement(_, args) if args.contains(&id)))
        };
        for (id, term) in self.terms.iter().enumerate() {
            match &term.origin {
                Origin::Literal => {}
                Origin::Input(input) => call.inputs.push((term.text.clone(), input.clone())),
                Origin::Statement(text, _) => {
                    script += &format!("{} = {text}\n", term.text);
                    if !is_read(id) || self.random.percent(10) {
                        outputs.push(term.text.clone());
                    }
                }
            }
        }
        // The caller gives memory for all outputs or for none, and has none to give for a sparse one.
        let all_dense =
            self.terms.iter().all(|term| !term.value.is_sparse() || !outputs.contains(&term.text));
        for output in outputs.iter().filter(|_| all_dense) {
            let target = shapes::target(&mut self.random, self.precision);
            if target != Placement::packed(self.precision.storage()) {
                call.targets.push((output.clone(), target));
            }
        }
        let atomics = self.sparse && self.random.percent(30);
        Case {
            name,
            script,
            outputs,
            precision: self.precision,
            atomics,
            eager_tiles: false,
            is_staged: false,
            size: Size::Small,
            calls: vec![call],
        }
    }
}
