//! The device's part of CG: fused programs over vectors and scalars that never leave it.
//!
//! Every write of an iteration is under `go`, so the host may queue iterations before it knows that they are needed.

use std::collections::HashMap;

use fuselage::{Bound, Engine, Matrix, Program, Recording, Value, internal};

use super::preconditioner::{Parts, Preconditioner};
use crate::Result;
use crate::system::Largest;

const PRODUCT: &str = "q = A %*% p; pq = sum(p * q)";
const GO: &str = "go = running & pq > 0 & pq < Inf; alpha = rho / pq";
const DESCEND: &str = "r = ifelse(go, r - alpha * q, r); rr = sum(r * r)";
/// `x` moves here, and not with `r`, since `p` is read here anyway.
const TURN: &str = "x = ifelse(go, x + alpha * p, x); p = ifelse(go, z + rz / rho * p, p)";
const COUNT: &str = "
    rho       = ifelse(go, rz, rho)
    curvature = ifelse(running, pq, curvature)
    steps     = steps + go
    running   = go & rr > goal & steps < limit";
const REPORT: &str = "state = cbind(running, steps, rr, curvature)";

const LOAD: &str = "b = dense(given) / scale; x = matrix(0, nrow(b), 1); r = b; rr = sum(r * r)";
const RESIDUAL: &str = "r = b - A %*% x; rr = sum(r * r)";
const BEGIN: &str = "p = z; rho = rz; running = 1; steps = 0; curvature = 1; goal = wanted; limit = allowed";

const VECTORS: [&str; 5] = ["b", "x", "r", "p", "q"];
const SCALARS: [&str; 9] = ["pq", "rr", "rz", "rho", "running", "steps", "curvature", "goal", "limit"];

/// The iterations in a CUDA graph.
const GRAPH_STEPS: u64 = 8;
/// The host looks at the state after a quarter more iterations than it has seen, within these counts of graphs.
const MAX_REPLAYS: u64 = 16;
const MIN_REPLAYS_OF_SMALL_SYSTEMS: u64 = 4;
/// With fewer entries than this, a look at the state costs more than an iteration.
const SMALL_ENTRIES: u64 = 1 << 20;

/// What the host sees of the iteration.
#[derive(Clone, Copy)]
pub(super) struct State {
    pub steps: u64,
    /// The squared norm of the residual that the iteration carries.
    pub squares: f64,
    /// `t(p) A p` of the last iteration that was tried.
    pub curvature: f64,
}

/// Matrices by the names that scripts have for them.
#[derive(Clone)]
struct Scope {
    engine: Engine,
    matrices: HashMap<&'static str, Matrix>,
}

impl Scope {
    fn add(&mut self, name: &'static str, rows: u64, cols: u64) -> Result<()> {
        self.matrices.insert(name, self.engine.zeros(rows, cols, self.engine.precision().storage())?);
        Ok(())
    }

    /// The same scope, where each first name stands for the second's matrix.
    fn with(&self, aliases: [(&'static str, &str); 2]) -> Self {
        let mut scope = self.clone();
        scope.matrices.extend(aliases.map(|(alias, name)| (alias, self.matrices[name].clone())));
        scope
    }

    fn compile(&self, statements: &[&str], outputs: &[&str]) -> Result<Program> {
        Ok(self.engine.compile_with_outputs(&statements.join("\n"), outputs)?)
    }

    /// Binds each name to its matrix, or else to its value in `given`.
    fn bind(&self, program: &Program, given: &[(&str, Value)]) -> Result<Bound> {
        let known = program.inputs().iter().filter_map(|name| self.matrices.get_key_value(name.as_str()));
        let inputs: Vec<_> =
            known.map(|(&name, matrix)| (name, matrix.into())).chain(given.iter().copied()).collect();
        let outputs: Vec<_> = program.outputs().map(|name| (name, &self.matrices[name])).collect();
        Ok(program.bind(&inputs, &outputs)?)
    }

    fn step(&self, statements: &[&str], outputs: &[&str]) -> Result<Bound> {
        self.bind(&self.compile(statements, outputs)?, &[])
    }

    /// The steps from `w0 = d * r` to `z` and `rz`: `degree` sweeps with each triangle, by Horner's rule.
    fn sweeps(&mut self, degree: u32) -> Result<Vec<Bound>> {
        let rows = self.matrices["r"].rows();
        let (mut from, mut spare) = ("w0", ["w1", "w2"]);
        ["w0", "w1", "w2"]
            .into_iter()
            .take(degree as usize + 1)
            .try_for_each(|name| self.add(name, rows, 1))?;
        self.add("z", rows, 1)?;
        let lower = self.compile(&["w = w0 - lower %*% v"], &["w"])?;
        let upper = self.compile(&["w = u - upper %*% v"], &["w"])?;
        let mut steps = Vec::new();
        for _ in 0..degree {
            steps.push(self.with([("v", from), ("w", spare[0])]).bind(&lower, &[])?);
            (from, spare) = (spare[0], [spare[1], spare[0]]);
        }
        self.matrices.insert("u", self.matrices[from].clone());
        spare[1] = "w0";
        for _ in 1..degree {
            steps.push(self.with([("v", from), ("w", spare[0])]).bind(&upper, &[])?);
            (from, spare) = (spare[0], [spare[1], spare[0]]);
        }
        self.matrices.insert("v", self.matrices[from].clone());
        steps.push(self.step(&["z = u - upper %*% v; rz = sum(r * z)"], &["z", "rz"])?);
        Ok(steps)
    }
}

pub(super) struct Iteration {
    scope: Scope,
    largest: Largest,
    load: Program,
    unscale: Program,
    /// From `x` to its true residual.
    residual: Bound,
    /// From `r` to all that the preconditioner makes of it.
    precondition: Vec<Bound>,
    begin: Bound,
    batch: Recording,
    batch_steps: u64,
    replays: (u64, u64),
}

impl Iteration {
    pub fn new(engine: &Engine, a: &Matrix, preconditioner: Preconditioner) -> Result<Self> {
        engine.synchronize()?;
        let mut scope = Scope { engine: engine.clone(), matrices: HashMap::from([("A", a.clone())]) };
        VECTORS.into_iter().try_for_each(|name| scope.add(name, a.rows(), 1))?;
        SCALARS.into_iter().try_for_each(|name| scope.add(name, 1, 1))?;
        scope.add("state", 1, 4)?;

        // What follows from a new `r` in the same pass, its outputs, and how later programs get `z` and `rz`.
        let (along, made, recall, sweeps) = match preconditioner.parts(engine, a)? {
            Parts::None => ("", None, "z = r; rz = rr", Vec::new()),
            Parts::Diagonal(d) => {
                scope.matrices.insert("d", d);
                ("rz = sum(r * (d * r))", Some("rz"), "z = d * r", Vec::new())
            }
            Parts::Triangles { d, lower, upper, degree } => {
                scope.matrices.extend([("d", d), ("lower", lower), ("upper", upper)]);
                ("w0 = d * r", Some("w0"), "", scope.sweeps(degree)?)
            }
        };
        let descended: Vec<_> = ["r", "rr"].into_iter().chain(made).collect();
        let before = [scope.step(&[PRODUCT], &["q", "pq"])?, scope.step(&[GO, DESCEND, along], &descended)?];
        let after = [
            scope.step(&[GO, recall, TURN], &["x", "p"])?,
            scope.step(&[GO, recall, COUNT], &["rho", "curvature", "steps", "running"])?,
        ];
        let report = scope.step(&[REPORT], &["state"])?;

        let is_small = a.entries().unwrap_or(a.rows().saturating_mul(a.cols())) < SMALL_ENTRIES;
        let (batch_steps, replays) = match internal::device(engine).is_host() {
            false => (GRAPH_STEPS, (if is_small { MIN_REPLAYS_OF_SMALL_SYSTEMS } else { 1 }, MAX_REPLAYS)),
            true => (1, (1, 1)),
        };
        let batch = engine.capture(|| {
            let steps = (0..batch_steps).flat_map(|_| before.iter().chain(&sweeps).chain(&after));
            steps.chain([&report]).try_for_each(Bound::launch)
        })?;

        let first = made.map(|made| scope.step(&[along], &[made])).transpose()?;
        let begin = scope
            .compile(&[recall, BEGIN], &["p", "rho", "running", "steps", "curvature", "goal", "limit"])?;
        Ok(Self {
            largest: Largest::new(engine),
            load: scope.compile(&[LOAD], &["b", "x", "r", "rr"])?,
            unscale: engine.compile("x * scale")?,
            residual: scope.step(&[RESIDUAL], &["r", "rr"])?,
            precondition: first.into_iter().chain(sweeps).collect(),
            begin: scope.bind(&begin, &[("wanted", 0.0.into()), ("allowed", 0.0.into())])?,
            batch,
            batch_steps,
            replays,
            scope,
        })
    }

    /// Takes `b`, divided by a power of two that keeps its squares in range. Gives that scale and the new norm.
    pub fn load(&self, b: &Matrix) -> Result<(f64, f64)> {
        let largest = self.largest.of("b", b)?;
        let exponent_bits = f64::INFINITY.to_bits();
        let scale = f64::from_bits(largest.to_bits() & exponent_bits).max(f64::MIN_POSITIVE);
        let scale = if largest == 0.0 { 1.0 } else { scale };
        self.scope.bind(&self.load, &[("given", b.into()), ("scale", scale.into())])?.launch()?;
        Ok((scale, self.scope.matrices["rr"].scalar()?.sqrt()))
    }

    /// Iterates from the present `x` and `r`, until `r`'s squared norm is at most `goal`, `limit` iterations are
    /// made, or one breaks down.
    pub fn run(&mut self, goal: f64, limit: u64, mut observe: impl FnMut(State)) -> Result<State> {
        self.begin.set("wanted", goal)?;
        self.begin.set("allowed", limit as f64)?;
        self.precondition.iter().chain([&self.begin]).try_for_each(Bound::launch)?;
        let mut seen = 0;
        loop {
            let replays = (seen / 4 / self.batch_steps).clamp(self.replays.0, self.replays.1);
            (0..replays.min((limit - seen).div_ceil(self.batch_steps)))
                .try_for_each(|_| self.batch.replay())?;
            let mut cells = [0f64; 4];
            self.scope.matrices["state"].read_rows(0, &mut cells)?;
            let [running, steps, squares, curvature] = cells;
            let state = State { steps: steps as u64, squares, curvature };
            observe(state);
            if running == 0.0 {
                return Ok(state);
            }
            seen = state.steps;
        }
    }

    /// Replaces `r` with the true residual of `x`, and gives its squared norm.
    pub fn true_squares(&self) -> Result<f64> {
        self.residual.launch()?;
        Ok(self.scope.matrices["rr"].scalar()?)
    }

    /// A copy of `x` for the `b` that was loaded with this scale.
    pub fn solution(&self, scale: f64) -> Result<Matrix> {
        let inputs = [("x", (&self.scope.matrices["x"]).into()), ("scale", scale.into())];
        let x = self.unscale.run(&inputs)?.get("result")?.clone();
        self.largest.of("the solution", &x).map(|_| x)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iterations_that_are_queued_after_the_last_change_nothing() {
        let engine = Engine::open().unwrap();
        let a = engine.csr(2, 2, &[0u32, 1, 2], &[0, 1], &[2.0, 2.0], fuselage::Format::Auto).unwrap();
        for preconditioner in [Preconditioner::None, Preconditioner::Jacobi, Preconditioner::Neumann(2)] {
            let mut iteration = Iteration::new(&engine, &a, preconditioner).unwrap();
            iteration.load(&engine.matrix(2, 1, &[1.0, 1.5]).unwrap()).unwrap();
            iteration.run(0.0, 100, |_| {}).unwrap();
            (0..3).for_each(|_| iteration.batch.replay().unwrap());
            let cells = |name: &str| iteration.scope.matrices[name].to_vec::<f64>().unwrap();
            assert_eq!([cells("x"), cells("r"), cells("p")], [[0.5, 0.75], [0.0; 2], [0.0; 2]]);
            assert_eq!(cells("state")[..3], [0.0, 1.0, 0.0]);
        }
    }
}
