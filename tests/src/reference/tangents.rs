//! `grad` by forward differentiation: one pass for each cell of the variable. The compiler works backwards, and shares
//! no rule with this.
//!
//! Tangents are steps like any other, so they carry noise, and can be differentiated again. An operation that has no rule
//! here is differentiated numerically.

use fuselage_ir::{Agg, Axis, Func, Op, Precision, Routine, Top};

use super::sparsity::Kind;
use super::{Cell, Format, Value};
use crate::Result;

/// How a step follows from its operands.
#[derive(Clone, Debug)]
enum Rule {
    Given,
    Op(Op),
    /// The mean of the second operand's cells where the first has its extreme.
    AtExtreme(Agg, Axis),
    /// The second operand's cells of each row, at the positions in the first.
    AtPositions,
    /// A matrix like the first operand, whose cells are the other operands.
    Assemble,
    /// The numerical derivative of a rule. Its operands are followed by their tangents.
    Along(Box<Rule>),
}

/// The steps of a run, with their values.
pub struct Trace {
    format: Format,
    steps: Vec<(Rule, Vec<usize>)>,
    pub values: Vec<Value>,
}

/// The leading operands in which an operation is linear while the others stay.
fn linear_operands(op: Op) -> Option<usize> {
    match op {
        Op::Transpose | Op::Dense | Op::Variable | Op::Diag | Op::Fill | Op::Columns => Some(1),
        Op::Aggregate(Agg::Sum | Agg::Mean, _) => Some(1),
        Op::Rows | Op::Gather | Op::Rev | Op::AsScalar | Op::Trace => Some(1),
        Op::Routine(Routine::Cumsum | Routine::GroupSums) => Some(1),
        Op::Routine(Routine::Order | Routine::Kept) => Some(0),
        Op::Replace => Some(2),
        Op::Philox => Some(0),
        Op::Top(top) if top.positions => Some(0),
        Op::Cbind | Op::Rbind => Some(usize::MAX),
        Op::Nrow | Op::Ncol | Op::Detach => Some(0),
        Op::Aggregate(agg, _) if agg.is_index() => Some(0),
        _ => None,
    }
}

impl Trace {
    pub fn new(format: Format) -> Self {
        Self { format, steps: Vec::new(), values: Vec::new() }
    }

    /// Adds a value that depends on no other.
    pub fn given(&mut self, value: Value) -> usize {
        self.steps.push((Rule::Given, Vec::new()));
        self.values.push(value);
        self.values.len() - 1
    }

    /// Adds an operation of the program.
    pub fn run(&mut self, op: Op, args: &[usize]) -> Result<usize> {
        if op == Op::Grad { self.gradient(args[0], args[1]) } else { self.step(Rule::Op(op), args) }
    }

    fn step(&mut self, rule: Rule, args: &[usize]) -> Result<usize> {
        let value = evaluate(&rule, &Vec::from_iter(args.iter().map(|&arg| &self.values[arg])), self.format)?;
        self.steps.push((rule, args.to_vec()));
        self.values.push(value);
        Ok(self.values.len() - 1)
    }

    /// A step of a derivative. The compiler orders those otherwise, so none has to give the same bits.
    fn map(&mut self, func: Func, args: &[usize]) -> usize {
        let id = self.step(Rule::Op(Op::Map(func)), args).expect("a derivative's operands broadcast");
        if matches!(func, Func::Add | Func::Sub | Func::Mul | Func::Div | Func::Chain | Func::Sqrt) {
            let rounded = self.values[id].cells.iter_mut().filter(|cell| cell.value.fract().abs() > 0.0);
            rounded.for_each(|cell| cell.noise += 2.0 * self.format.epsilon * cell.value.abs());
        }
        id
    }

    fn number(&mut self, value: f64) -> usize {
        self.given(Value::scalar(self.format.exact(value)))
    }

    fn zeros_like(&mut self, id: usize) -> usize {
        self.given(Value::build(self.values[id].rows, self.values[id].cols, |_, _| Cell::ZERO))
    }

    fn gradient(&mut self, y: usize, x: usize) -> Result<usize> {
        self.values[y].only_cell()?;
        let mut is_needed = vec![false; y + 1];
        is_needed[y] = true;
        for id in (0..=y).rev() {
            if is_needed[id] {
                self.steps[id].1.iter().for_each(|&arg| is_needed[arg] = true);
            }
        }
        let mut parts = vec![x];
        for index in 0..self.values[x].cells.len() {
            let mut tangents = vec![None; y.max(x) + 1];
            if !self.values[x].is_sparse() || self.values[x].cells[index].value != 0.0 {
                let seed = self.zeros_like(x);
                self.values[seed].cells[index] = Cell { value: 1.0, noise: self.format.epsilon };
                tangents[x] = Some(seed);
            }
            for id in (x + 1..=y).filter(|&id| is_needed[id]) {
                tangents[id] = self.tangent(id, &tangents)?;
            }
            parts.push(tangents[y].unwrap_or_else(|| self.number(0.0)));
        }
        self.step(Rule::Assemble, &parts)
    }

    /// The tangent of a step, given those of the earlier ones. `None` stands for zeros.
    fn tangent(&mut self, id: usize, tangents: &[Option<usize>]) -> Result<Option<usize>> {
        let (rule, args) = self.steps[id].clone();
        let linear = match rule {
            Rule::Op(op) => linear_operands(op).map(|count| 0..count.min(args.len())),
            Rule::AtExtreme(..) | Rule::AtPositions | Rule::Assemble => Some(1..args.len()),
            Rule::Given | Rule::Along(_) => None,
        };
        if args[linear.clone().unwrap_or(0..args.len())].iter().all(|&arg| tangents[arg].is_none()) {
            return Ok(None);
        }
        let mut filled = |arg: usize| tangents[arg].unwrap_or_else(|| self.zeros_like(arg));
        let moved: Vec<usize> = args.iter().map(|&arg| filled(arg)).collect();
        if let Some(linear) = linear {
            let mut operands = args.clone();
            operands[linear.clone()].copy_from_slice(&moved[linear]);
            return self.step(rule, &operands).map(Some);
        }
        let mut terms = Vec::new();
        match rule {
            Rule::Op(Op::Map(func @ (Func::Min | Func::Max))) => terms = self.extreme(func, id, tangents),
            Rule::Op(Op::Map(func)) if func != Func::Lgamma => {
                for (position, tangent) in args.iter().map(|&arg| tangents[arg]).enumerate() {
                    let slope = tangent.and_then(|_| self.slope(func, position, &args, id));
                    terms.extend(
                        tangent.zip(slope).map(|(tangent, slope)| self.map(Func::Chain, &[tangent, slope])),
                    );
                }
            }
            Rule::Op(Op::MatMul) => {
                let products =
                    [tangents[args[0]].map(|t| [t, args[1]]), tangents[args[1]].map(|t| [args[0], t])];
                for pair in products.into_iter().flatten() {
                    terms.push(self.run(Op::MatMul, &pair)?);
                }
            }
            Rule::Op(Op::Aggregate(agg @ (Agg::Min | Agg::Max), axis)) => {
                terms.push(self.step(Rule::AtExtreme(agg, axis), &[args[0], moved[0]])?);
            }
            Rule::Op(Op::Top(top)) => {
                let positions = self.run(Op::Top(Top { positions: true, ..top }), &args)?;
                terms.push(self.step(Rule::AtPositions, &[positions, moved[0]])?);
            }
            Rule::Op(Op::Aggregate(Agg::Var, axis)) => {
                let (x, result) = (&self.values[args[0]], &self.values[id]);
                let count = x.cells.len() as f64 / result.cells.len() as f64;
                let (factor, mean) =
                    (self.number(2.0 / (count - 1.0)), self.run(Op::Aggregate(Agg::Mean, axis), &args)?);
                let deviations = self.map(Func::Sub, &[args[0], mean]);
                let slopes = self.map(Func::Chain, &[deviations, factor]);
                let moves = self.map(Func::Chain, &[slopes, moved[0]]);
                terms.push(self.run(Op::Aggregate(Agg::Sum, axis), &[moves])?);
            }
            // The matrix has to stay symmetric.
            Rule::Op(Op::Routine(Routine::Cholesky | Routine::EigenValues | Routine::EigenVectors)) => {
                let (mirror, half) = (self.run(Op::Transpose, &moved)?, self.number(0.5));
                let twice = self.map(Func::Add, &[moved[0], mirror]);
                let tangent = self.map(Func::Mul, &[twice, half]);
                terms.push(self.step(Rule::Along(Box::new(rule)), &[args[0], tangent])?);
            }
            rule => terms.push(self.step(Rule::Along(Box::new(rule)), &[args, moved].concat())?),
        }
        let zeros = (!terms.is_empty()).then(|| self.zeros_like(id));
        Ok(zeros.map(|zeros| terms.into_iter().fold(zeros, |sum, term| self.map(Func::Add, &[sum, term]))))
    }

    /// The terms of the tangent of `max(a, b, ...)`: the mean tangent of the operands that no other beats.
    fn extreme(&mut self, func: Func, id: usize, tangents: &[Option<usize>]) -> Vec<usize> {
        let mut operands = vec![id];
        while matches!(self.steps[operands[0]].0, Rule::Op(op) if op == Op::Map(func)) {
            operands.splice(..1, self.steps[operands[0]].1.clone());
        }
        let (holds, one) = (if func == Func::Min { Func::Le } else { Func::Ge }, self.number(1.0));
        let (mut count, mut terms) = (self.number(0.0), Vec::new());
        for &operand in &operands {
            let wins = operands.iter().filter(|&&other| other != operand).fold(one, |wins, &other| {
                let beats = self.map(holds, &[operand, other]);
                self.map(Func::And, &[wins, beats])
            });
            count = self.map(Func::Add, &[count, wins]);
            terms.extend(tangents[operand].map(|tangent| self.map(Func::Chain, &[tangent, wins])));
        }
        terms.into_iter().map(|term| self.map(Func::Div, &[term, count])).collect()
    }

    /// The slope of a function, whose value is `y`, by one operand.
    fn slope(&mut self, func: Func, position: usize, args: &[usize], y: usize) -> Option<usize> {
        use Func::*;
        let formula = match (func, position) {
            (Add, _) | (Sub | Mod, 0) => "1",
            (Sub | Neg, _) => "-1",
            (Mul | Chain, 0) => "b",
            (Mul | Chain, _) => "a",
            (Div, 0) => "1 / b",
            (Div, _) => "chain(-a, 1 / b / b)",
            (Pow, 0) => "chain(b, a ^ (b - 1))",
            (Pow, _) => "chain(a ^ b, log(a))",
            (Mod, _) => "-(a %/% b)",
            (IfElse, 1) => "a != 0",
            (IfElse, 2) => "a == 0",
            (Abs, _) => "(a > 0) - (a < 0)",
            (Sqrt, _) => "1 / (2 * sqrt(a))",
            (Exp | Expm1, _) => "exp(a)",
            (Log, _) => "a ^ -1",
            (Log1p, _) => "(a + 1) ^ -1",
            (LogBase, 0) => "1 / (a * log(b))",
            (LogBase, _) => "-log(a) / log(b) ^ 2 / b",
            (Log2, _) => "1 / (a * log(2))",
            (Log10, _) => "1 / (a * log(10))",
            (Erf, _) => "exp(-a ^ 2) / sqrt(atan(1))",
            (Atan2, 0) => "chain(b, 1 / (a ^ 2 + b ^ 2))",
            (Atan2, _) => "chain(-a, 1 / (a ^ 2 + b ^ 2))",
            (Sin, _) => "cos(a)",
            (Cos, _) => "-sin(a)",
            (Tan, _) => "cos(a) ^ -2",
            (Asin, _) => "(1 - a * a) ^ -0.5",
            (Acos, _) => "-(1 - a * a) ^ -0.5",
            (Atan, _) => "(1 + a ^ 2) ^ -1",
            (Sinh, _) => "cosh(a)",
            (Cosh, _) => "sinh(a)",
            (Tanh, _) => "(1 - y) * (1 + y)",
            (Sigmoid, _) => "y - y * y",
            (Softplus, _) => "-expm1(-y)",
            (Replace, 0) => "!(a == b | is.nan(a) & is.nan(b))",
            (Replace, 2) => "a == b | is.nan(a) & is.nan(b)",
            (IfElse | Replace | IntDiv | Sign | Floor | Ceil | Trunc | Round | BitAnd, _) => return None,
            (Lt | Le | Gt | Ge | Eq | Ne | And | Or | Not | Xor | IsNan | IsFinite, _) => return None,
            (Min | Max | Lgamma, _) => unreachable!("{func:?} has a rule of its own"),
        };
        let (formula, mut ids) = (fuselage_ir::Graph::parse(formula).expect("a formula"), Vec::new());
        for node in formula.nodes() {
            ids.push(match node.op {
                Op::Input(input) => match formula.inputs()[input.0].as_str() {
                    "a" => args[0],
                    "b" => args[1],
                    _ => y,
                },
                Op::Literal(value) => self.number(value),
                Op::Map(func) => self.map(func, &Vec::from_iter(node.args.iter().map(|arg| ids[arg.0]))),
                op => unreachable!("a formula has {op:?}"),
            });
        }
        ids.pop()
    }
}

fn evaluate(rule: &Rule, args: &[&Value], format: Format) -> Result<Value> {
    match *rule {
        Rule::Given => unreachable!("a given value is not computed"),
        Rule::Op(op) => super::apply(op, args, format),
        Rule::AtExtreme(agg, axis) => at_extreme(agg, axis, args[0], args[1], format),
        Rule::AtPositions => {
            Ok(Value::build(args[0].rows, args[0].cols, |row, col| match args[0].at(row, col) {
                position if position.is_unsettled() => Cell::unsettled(0.0),
                position => args[1].at(row, position.value as usize - 1),
            }))
        }
        Rule::Along(ref rule) => along(rule, args.split_at(args.len() / 2), format),
        Rule::Assemble => {
            let like = args[0];
            let cell = |row: usize, col: usize| {
                let cell = args[1 + row * like.cols + col].cells[0];
                let is_absent = like.is_sparse() && like.at(row, col).value == 0.0;
                Cell {
                    noise: cell.noise
                        + if is_absent { like.at(row, col).noise * f64::MAX } else { format.tiniest },
                    ..cell
                }
            };
            Ok(Value::build(like.rows, like.cols, cell).into_kind(if like.is_sparse() {
                Kind::Sparse
            } else {
                Kind::Dense
            }))
        }
    }
}

fn at_extreme(agg: Agg, axis: Axis, x: &Value, tangent: &Value, format: Format) -> Result<Value> {
    let best = super::apply(Op::Aggregate(agg, axis), &[x], format)?;
    let of_line = |row: usize, col: usize| {
        let rows = if axis == Axis::Rows { row..row + 1 } else { 0..x.rows };
        let cols = if axis == Axis::Columns { col..col + 1 } else { 0..x.cols };
        let (best, places) =
            (best.at(row, col), rows.flat_map(|row| cols.clone().map(move |col| (row, col))));
        let rivals: Vec<_> = places
            .filter(|&(row, col)| x.at(row, col).value == best.value || x.at(row, col).is_near(best))
            .collect();
        let moves: Vec<Cell> = rivals.iter().map(|&(row, col)| tangent.at(row, col)).collect();
        match moves.len() {
            0 => Cell::ZERO,
            2.. if best.noise > format.tiniest => Cell::unsettled(0.0),
            _ => super::aggregates::apply(Agg::Mean, &moves, format),
        }
    };
    Ok(Value::build(best.rows, best.cols, of_line))
}

/// A derivative by central differences in f64, extrapolated to a step of 0. Its noise is what three step sizes disagree
/// on, which is large at a kink.
fn along(rule: &Rule, (points, tangents): (&[&Value], &[&Value]), format: Format) -> Result<Value> {
    let most = |values: &[&Value], size: fn(&Cell) -> f64| {
        let sizes = values.iter().flat_map(|value| &value.cells).map(size);
        sizes.filter(|size| size.is_finite()).fold(f64::MIN_POSITIVE, f64::max)
    };
    let (size, speed) = (most(points, |cell| cell.value.abs()), most(tangents, |cell| cell.value.abs()));
    let step = 2f64.powi(-13) * size.clamp(2f64.powi(-6), 1.0) / speed;
    let at = |distance: f64| {
        let moved = |(point, tangent): (&&Value, &&Value)| {
            let cell = |row, col| point.at(row, col).value + distance * step * tangent.at(row, col).value;
            Value::build(point.rows, point.cols, |row, col| Cell { value: cell(row, col), noise: 0.0 })
        };
        let moved: Vec<Value> = points.iter().zip(tangents).map(moved).collect();
        evaluate(rule, &Vec::from_iter(&moved), Format::of(Precision::F64))
    };
    let values = [0.0, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0].map(at).into_iter().collect::<Result<Vec<_>>>()?;
    let mut result = Value::build(values[0].rows, values[0].cols, |row, col| {
        let f = |index: usize| values[index].at(row, col).value;
        let slope = |index: usize| (f(2 * index + 1) - f(2 * index + 2)) / (step * f64::from(2 << index));
        let bend = |index: usize| (f(2 * index + 1) - 2.0 * f(0) + f(2 * index + 2)) / step;
        let [fine, coarse] = [0, 1].map(|index| (4.0 * slope(index) - slope(index + 1)) / 3.0);
        let rounding = (values[0].at(row, col).noise + f64::EPSILON * (f(0).abs() + size)) / step;
        let is_still = (1..values.len()).all(|index| f(index) == f(0));
        let noise = (fine - coarse).abs()
            + (bend(0) - bend(1) / 4.0).abs()
            + if is_still { 0.0 } else { 4.0 * rounding };
        if noise.is_finite() { Cell { value: fine, noise } } else { Cell::unsettled(fine) }
    });
    let blur = most(points, |cell| cell.noise) / size + most(tangents, |cell| cell.noise) / speed;
    let noise = (8.0 * blur + 64.0 * format.epsilon) * most(&[&result], |cell| cell.value.abs());
    let is_unsettled = points.iter().chain(tangents).flat_map(|value| &value.cells).any(Cell::is_unsettled);
    for cell in &mut result.cells {
        *cell = if is_unsettled {
            Cell::unsettled(cell.value)
        } else {
            format.noisy(cell.value, cell.noise + noise)
        };
    }
    Ok(result)
}
