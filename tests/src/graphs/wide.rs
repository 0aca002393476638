//! Seeded random graphs that crowd the chip: rows of many widths meet in one operator, with side inputs and
//! accumulators. They have shapes and no values, so they are planned and never run.

use fuselage_ir::{Argument, Graph, Precision};
use fuselage_plan::{Format, Layout, Placement, Sparsity};

use super::shapes;
use crate::planning::Binding;
use crate::random::Random;

const MAX_ROW_CELLS: usize = 16_384;
const MAX_SIDE_COLUMNS: usize = 16;
const MAX_MOVES: usize = 12;

/// A script, and what it is planned for.
pub struct WideGraph {
    /// Its text, with the shape of each input in a comment.
    pub script: String,
    /// Its graph.
    pub graph: Graph,
    /// The type to compute in.
    pub precision: Precision,
    /// Its inputs and outputs.
    pub binding: Binding,
}

/// A matrix that has the graph's row count: its name and its width.
type Term = (String, usize);

struct Grower {
    random: Random,
    precision: Precision,
    rows: usize,
    sparse: bool,
    script: String,
    inputs: Vec<(String, Argument, Placement)>,
    terms: Vec<Term>,
}

impl WideGraph {
    /// The graph of one seed.
    pub fn new(seed: u64) -> Self {
        let mut random = Random::new(seed);
        let precision = random.pick(&[Precision::F64, Precision::F32]);
        let (rows, sparse) = (random.pick(&[100, 300, 5000, 200_000]), random.percent(15));
        let (script, inputs, terms) = Default::default();
        let mut grower = Grower { random, precision, rows, sparse, script, inputs, terms };
        (0..grower.random.within(1..=MAX_MOVES)).for_each(|number| grower.make_move(format!("v{number}")));

        let Grower { mut random, script, inputs, .. } = grower;
        let graph = Graph::parse(&script).expect("the script is well formed");
        let input = |name: &String| inputs.iter().find(|input| input.0 == *name).expect("a declared input");
        let (arguments, inputs) = graph.inputs().iter().map(input).map(|input| (input.1, input.2)).unzip();
        let outputs = graph.outputs().iter().map(|_| shapes::target(&mut random, precision)).collect();
        Self { script, graph, precision, binding: Binding { arguments, inputs, outputs } }
    }
}

impl Grower {
    /// A width of any magnitude, which is often a power of two or next to one.
    fn width(&mut self) -> usize {
        let power = 1 << self.random.within(1..=MAX_ROW_CELLS.ilog2() as usize);
        let any = self.random.within(power / 2..=power);
        self.random.pick(&[any, any, any, power, power, power + 1, power + 2]).min(MAX_ROW_CELLS)
    }

    fn input(&mut self, rows: usize, cols: usize) -> String {
        let (name, rows, cols) = (format!("X{}", self.inputs.len()), rows as u64, cols as u64);
        let mut placement = shapes::placement(&mut self.random, self.precision);
        if self.sparse && self.random.percent(40) {
            let (per_row, longest) = self.random.pick(&[(1, 3), (8, 30), (100, 200), (20, 5000)]);
            let entries = rows * cols.min(per_row);
            placement.layout =
                Layout::Sparse(Sparsity::new(rows, cols, entries, cols.min(longest), false, Format::Csr));
        }
        self.script += &format!("# {name}: {rows} x {cols}, {placement:?}\n");
        self.inputs.push((name.clone(), Argument::Matrix { rows, cols }, placement));
        name
    }

    /// Mostly an earlier term of one of these widths; else a new input of `cols` columns.
    fn term(&mut self, suits: impl Fn(usize) -> bool, cols: usize) -> Term {
        let old: Vec<&Term> = self.terms.iter().filter(|term| suits(term.1)).collect();
        if !old.is_empty() && self.random.percent(70) {
            let first = if self.random.percent(50) { old.len() - 1 } else { 0 };
            return old[self.random.within(first..=old.len() - 1)].clone();
        }
        let term = (self.input(self.rows, cols), cols);
        self.terms.push(term.clone());
        term
    }

    fn any_term(&mut self) -> Term {
        let cols = self.width();
        self.term(|_| true, cols)
    }

    fn make_move(&mut self, name: String) {
        let ((x, cols), side) = (self.any_term(), self.random.within(1..=MAX_SIDE_COLUMNS));
        let aggregate = self.random.pick(&["Sums", "Means", "Vars", "Maxs"]);
        // A result that has other rows than the graph's has no width here, and is read by nothing.
        let (text, width) = match self.random.within(0..=13) {
            0 => (format!("exp({x}) - {}", self.input(1, cols)), Some(cols)),
            1 | 2 => (format!("{x} * {}", self.term(|width| width == cols, cols).0), Some(cols)),
            3 | 4 => (format!("{x} / row{aggregate}({})", self.any_term().0), Some(cols)),
            5..=7 => (format!("abs({x} %*% {})", self.input(cols, side)), Some(side)),
            8 | 9 => {
                let (y, inner) = self.any_term();
                (format!("{x} * row{aggregate}(abs({y} %*% {}))", self.input(inner, side)), Some(cols))
            }
            10 => {
                let (y, more) = self.term(|width| width <= MAX_SIDE_COLUMNS, side);
                let kept = cols.min(side);
                (format!("cbind({x}[, 1:{kept}], {y})"), Some(kept + more))
            }
            11 => (format!("t({x}) %*% {}", self.term(|width| width <= MAX_SIDE_COLUMNS, side).0), None),
            12 => (format!("col{aggregate}({x})"), None),
            _ => (format!("{}({x})", self.random.pick(&["sum", "var", "max"])), None),
        };
        self.script += &format!("{name} = {text}\n");
        self.terms.extend(width.map(|width| (name, width)));
    }
}
