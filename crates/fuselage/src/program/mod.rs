//! A compiled script, and the checks between a caller's names and matrices and a call of its plan.

pub(crate) mod blocks;
pub(crate) mod bound;
pub(crate) mod call;
pub(crate) mod faults;
pub(crate) mod multiply;
pub(crate) mod names;
pub(crate) mod plans;
pub(crate) mod recording;

use std::fmt;
use std::sync::{Arc, OnceLock};

use fuselage_ir::{Argument, InputId};
use fuselage_plan::{Placement, Plan, Regroup, Signature, Target};
use fuselage_runtime::Lifetime;
use smallvec::SmallVec;

use crate::backend::Core;
use crate::flow::{self, Flow, Run};
use crate::matrix::sparse::SparseBindings;
use crate::out_of_core::{Parts, Schedules};
use crate::program::call::{Call, Outputs};
use crate::program::names::Names;
use crate::program::plans::{Plans, Prepared};
use crate::stream::Input;
use crate::tools::description::DescribedInputs;
use crate::{Bound, Description, Error, ErrorKind, Explanation, Graph, InlineVec, Matrix, Precision, Result};

/// What an input is bound to.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Value<'a> {
    /// A number. Changing it compiles nothing, unless a size depends on it.
    Number(f64),
    /// A matrix of the program's engine.
    Matrix(&'a Matrix),
}

impl From<f64> for Value<'_> {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl<'a> From<&'a Matrix> for Value<'a> {
    fn from(matrix: &'a Matrix) -> Self {
        Self::Matrix(matrix)
    }
}

/// A script that is ready to run on inputs of any shape. Clones share its plans.
///
/// The first call with new widths, types or layouts plans and compiles. Later ones only launch.
#[derive(Clone)]
pub struct Program(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub core: Arc<Core>,
    pub inputs: Names,
    pub outputs: Names,
    /// The engine's, but for the merges of a stream.
    pub precision: Precision,
    pub parts: Parts,
    pub schedules: Schedules,
    graph: Graph,
    plans: Plans,
    flow: OnceLock<Flow>,
}

/// The outputs of one run, in the engine's precision. Dense ones are packed and row-major.
#[derive(Clone)]
pub struct Results {
    program: Program,
    matrices: SmallVec<[Matrix; 2]>,
}

impl Program {
    pub(crate) fn new(core: Arc<Core>, graph: Graph) -> Self {
        let precision = core.precision;
        Self::with_plans(core, graph, precision, Plans::default())
    }

    /// A step of a stream.
    pub(crate) fn step(core: Arc<Core>, graph: Graph, precision: Precision) -> Self {
        Self::with_plans(core, graph, precision, Plans::silent())
    }

    fn with_plans(core: Arc<Core>, graph: Graph, precision: Precision, plans: Plans) -> Self {
        let (inputs, outputs, parts) = (Names::inputs(&graph), Names::outputs(&graph), Parts::default());
        Self(Arc::new(Shared {
            core,
            inputs,
            outputs,
            precision,
            parts,
            schedules: Schedules::default(),
            graph,
            plans,
            flow: OnceLock::new(),
        }))
    }

    /// Logs the notes of a call that will not run as a whole.
    pub(crate) fn note(&self, plan: &Plan, arguments: &[Argument]) {
        self.0.plans.note(plan, arguments);
    }

    /// What it computes.
    pub fn graph(&self) -> &Graph {
        &self.0.graph
    }

    /// The names that a call must give. One that draws without a seed also has `rand.seed`, which is 0 unless it is given.
    pub fn inputs(&self) -> &[String] {
        self.0.inputs.all()
    }

    /// The names of its results.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.outputs.all().iter().map(String::as_str)
    }

    /// Runs it into new matrices.
    ///
    /// On a GPU it does not wait for the device, unless it has to [check](crate::Regroup::Checked) a regrouping.
    pub fn run(&self, inputs: &[(&str, Value)]) -> Result<Results> {
        match self.checked(|regroup| self.run_new(inputs, regroup)) {
            Err(error) if flow::is_staged(self.graph(), &error) => {
                let last = self.in_stages(inputs, |last, inputs| last.run(inputs))?;
                Ok(Results {
                    program: self.clone(),
                    matrices: last.map(|last| last.matrices).unwrap_or_default(),
                })
            }
            outcome => outcome,
        }
    }

    pub(crate) fn flow(&self) -> &Flow {
        let Shared { core, graph, precision, flow, .. } = &*self.0;
        flow.get_or_init(|| Flow::new(graph.clone(), *precision, core.target, core.pool.limit()))
    }

    /// Runs all stages but the last, and hands that to `finish`.
    fn in_stages<R>(
        &self,
        inputs: &[(&str, Value)],
        finish: impl FnOnce(&Self, &[(&str, Value)]) -> Result<R>,
    ) -> Result<Option<R>> {
        let inputs = self.0.inputs.arrange(inputs)?.into_iter().map(|&value| Input::Value(value));
        Run::new(self, inputs)?.until_last()?.map(|last| finish(&last.program, &last.values())).transpose()
    }

    /// Makes a call with the engine's regrouping, and again as written if the check objects to its results.
    fn checked<R>(&self, call: impl Fn(Regroup) -> Result<Option<R>>) -> Result<R> {
        match call(self.regroup())? {
            Some(outcome) => Ok(outcome),
            None => Ok(call(Regroup::Never)?.expect("a plan as written has no check")),
        }
    }

    pub(crate) fn regroup(&self) -> Regroup {
        if self.0.core.recordings.is_set() { self.regroup_without_wait() } else { self.0.core.target.regroup }
    }

    fn regroup_without_wait(&self) -> Regroup {
        Some(self.0.core.target.regroup).filter(|&mode| mode != Regroup::Checked).unwrap_or(Regroup::Never)
    }

    /// The plan of a call that makes its own outputs.
    pub(crate) fn plan_new(
        &self,
        inputs: &[&Value],
        regroup: Regroup,
    ) -> Result<(Arc<Prepared>, InlineVec<Argument>)> {
        let packed = Placement::packed(self.0.precision.storage());
        let target = Target { regroup, ..self.0.core.target };
        self.plan(inputs, &InlineVec::from_elem(packed, self.outputs().len()), target)
    }

    /// A call of a plan whose outputs are all dense.
    pub(crate) fn new_call(
        &self,
        prepared: Arc<Prepared>,
        arguments: InlineVec<Argument>,
        inputs: &[&Value],
        outputs: Outputs,
    ) -> Result<Call> {
        let bindings = SparseBindings::new(&self.0.core, &prepared, &arguments, inputs)?;
        Call::new(&self.0.core, prepared, arguments, bindings, inputs, outputs)
    }

    fn run_new(&self, inputs: &[(&str, Value)], regroup: Regroup) -> Result<Option<Results>> {
        let (core, inputs) = (&self.0.core, self.0.inputs.arrange(inputs)?);
        let storage = self.0.precision.storage();
        let (prepared, arguments) = self.plan_new(&inputs, regroup)?;
        let (bindings, mut matrices) =
            (SparseBindings::new(core, &prepared, &arguments, &inputs)?, SmallVec::new());
        for (output, shape) in prepared.plan.outputs.iter().enumerate() {
            matrices.push(match prepared.output_pattern(output) {
                Some(pattern) => bindings.result(core, pattern)?,
                None => {
                    Matrix::allocate(core, shape.rows.of(&arguments), shape.cols.of(&arguments), storage)?
                }
            });
        }
        let call = Call::new(core, prepared, arguments, bindings, &inputs, Outputs::New(&matrices))?;
        call.launch(core, Lifetime::Call)?;
        matrices.truncate(self.outputs().len());
        Ok(call.passes_check()?.then(|| Results { program: self.clone(), matrices }))
    }

    /// Runs it into the caller's matrices: one for each output, of its shape and in the engine's precision.
    ///
    /// An output may be exactly one of the inputs if the plan reads each cell for the last time before it writes
    /// it, as in `X = X + 1`. Any other overlap is an error. So is a sparse output, since sparse matrices never
    /// change.
    pub fn run_into(&self, inputs: &[(&str, Value)], outputs: &[(&str, &Matrix)]) -> Result<()> {
        let whole = self.checked(|regroup| {
            let call = self.call(inputs, outputs, regroup)?;
            call.launch(&self.0.core, Lifetime::Call)?;
            Ok(call.passes_check()?.then_some(()))
        });
        match whole {
            Err(error) if flow::is_staged(self.graph(), &error) => {
                self.0.outputs.arrange(outputs)?;
                self.in_stages(inputs, |last, inputs| last.run_into(inputs, outputs)).map(drop)
            }
            outcome => outcome,
        }
    }

    /// Does all the work of [`run_into`](Self::run_into) but the launch, with all analysis of sparse inputs.
    /// A launch cannot wait for a check, so products are regrouped only with [`Regroup::Always`]. A script with
    /// loops or branches cannot be bound.
    pub fn bind(&self, inputs: &[(&str, Value)], outputs: &[(&str, &Matrix)]) -> Result<Bound> {
        let call = self.call(inputs, outputs, self.regroup_without_wait())?;
        if call.prepared.plan.has_patterns_of_cells() {
            return Err(Error::argument(
                "a sparse value whose pattern depends on cells cannot be bound: use `run`",
            ));
        }
        Ok(Bound::new(self.clone(), call))
    }

    /// Plans and compiles what [`run`](Self::run) needs for such inputs, and runs nothing. A call that comes meanwhile from
    /// another thread waits for this work, and does not repeat it.
    ///
    /// A script with loops or branches, or with a size that depends on cells, is planned only as it runs, so it is refused.
    pub fn prepare(&self, inputs: &[(&str, Description)]) -> Result<()> {
        let Shared { core, graph, plans, precision, .. } = &*self.0;
        let described = DescribedInputs::new(graph, *precision, core.target, self.0.inputs.arrange(inputs)?)?;
        let prepared = plans.get(core, graph, &described.signature())?;
        if prepared.plan.wants_blocks(&described.arguments) {
            prepared.blocked(core, &described.arguments)?;
        }
        Ok(())
    }

    /// The operators that [`run`](Self::run) uses for such inputs.
    pub fn explain(&self, inputs: &[(&str, Description)]) -> Result<Explanation> {
        let core = &self.0.core;
        Explanation::of_program(&self.0.graph, core.precision, core.target, None, inputs)
    }

    fn plan(
        &self,
        inputs: &[&Value],
        outputs: &[Placement],
        target: Target,
    ) -> Result<(Arc<Prepared>, InlineVec<Argument>)> {
        let Shared { core, graph, plans, .. } = &*self.0;
        for (value, name) in inputs.iter().zip(self.inputs()) {
            if let Value::Matrix(matrix) = value {
                matrix.check_engine(core, name)?;
                core.refuse_foreign_capture(matrix.allocation.stream)?;
            }
        }
        let (mut arguments, mut placements) = (InlineVec::new(), InlineVec::new());
        for value in inputs {
            let (argument, placement) = match value {
                Value::Number(number) => {
                    (Argument::Number(*number), Placement::packed(core.precision.storage()))
                }
                Value::Matrix(Matrix { geometry, sparse: Some(sparse), .. }) => {
                    (geometry.argument(), sparse.placement()?)
                }
                Value::Matrix(Matrix { geometry, .. }) => (geometry.argument(), geometry.placement()),
            };
            arguments.push(argument);
            placements.push(placement);
        }
        let signature = Signature {
            precision: self.0.precision,
            target,
            arguments: &arguments,
            inputs: &placements,
            outputs,
        };
        Ok((plans.get(core, graph, &signature)?, arguments))
    }

    fn call(&self, inputs: &[(&str, Value)], outputs: &[(&str, &Matrix)], regroup: Regroup) -> Result<Call> {
        let (core, inputs) = (&self.0.core, self.0.inputs.arrange(inputs)?);
        let mut outputs: InlineVec<Matrix> =
            self.0.outputs.arrange(outputs)?.into_iter().map(|&matrix| matrix.clone()).collect();
        for (matrix, name) in outputs.iter().zip(self.outputs()) {
            matrix.check_engine(core, name)?;
            matrix.check_dense("an output")?;
            core.refuse_foreign_capture(matrix.allocation.stream)?;
            let (wanted, given) = (core.precision.storage(), matrix.storage());
            if given != wanted {
                return Err(Error::argument(format!(
                    "the output `{name}` must be stored as {wanted:?}, not {given:?}"
                )));
            }
        }
        let placements: InlineVec<_> = outputs.iter().map(|matrix| matrix.geometry.placement()).collect();
        // Only the written form is known to allow an update in place, and a second run would need the old values.
        let is_overwritten = |value: &&Value| matches!(value, Value::Matrix(read) if outputs.iter().any(|out| read.overlaps(out)));
        let in_place = inputs.iter().any(is_overwritten);
        let target = Target { regroup: if in_place { Regroup::Never } else { regroup }, ..core.target };
        let (mut prepared, arguments) = self.plan(&inputs, &placements, target)?;
        if in_place && self.check_overlaps(&prepared, &inputs, &outputs).is_err() {
            prepared = self.plan(&inputs, &placements, Target { no_tiles: true, ..target })?.0;
        }
        if let Some((_, name)) =
            self.outputs().enumerate().find(|&(output, _)| prepared.output_pattern(output).is_some())
        {
            return Err(Error::argument(format!(
                "the output `{name}` is sparse, so only `run` can make it: write `dense()` around it to fill a matrix"
            )));
        }
        for ((matrix, name), shape) in outputs.iter().zip(self.outputs()).zip(&prepared.plan.outputs) {
            let (rows, cols) = (shape.rows.of(&arguments), shape.cols.of(&arguments));
            if (rows, cols) != (matrix.rows(), matrix.cols()) {
                let why = format!(
                    "the output `{name}` is {rows} x {cols}, but its matrix is {} x {}",
                    matrix.rows(),
                    matrix.cols()
                );
                return Err(Error::new(ErrorKind::Shape, why));
            }
        }
        self.check_overlaps(&prepared, &inputs, &outputs)?;
        for shape in &prepared.plan.outputs[outputs.len()..] {
            outputs.push(Matrix::allocate(core, 1, shape.cols.of(&arguments), core.precision.storage())?);
        }
        self.new_call(prepared, arguments, &inputs, Outputs::Given(&outputs))
    }

    fn check_overlaps(&self, prepared: &Prepared, inputs: &[&Value], outputs: &[Matrix]) -> Result<()> {
        let names = self.0.outputs.all();
        for (output, written) in outputs.iter().enumerate() {
            let refuse =
                |why: String| Err(Error::argument(format!("the output `{}` overlaps {why}", names[output])));
            if let Some(other) = outputs[..output].iter().position(|other| other.overlaps(written)) {
                return refuse(format!("the output `{}`", names[other]));
            }
            for (input, (value, name)) in inputs.iter().zip(self.inputs()).enumerate() {
                match value {
                    Value::Matrix(read) if !read.overlaps(written) => {}
                    Value::Matrix(read) if read.geometry != written.geometry => {
                        return refuse(format!("the input `{name}` without being exactly that matrix"));
                    }
                    Value::Matrix(_) if !prepared.plan.may_alias(output, InputId(input)) => {
                        return refuse(format!(
                            "the input `{name}`, which is still read after the output is written"
                        ));
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

impl Results {
    /// The output of this name.
    pub fn get(&self, name: &str) -> Result<&Matrix> {
        let names = &self.program.0.outputs;
        Ok(&self.matrices[names.find(name)?.ok_or_else(|| names.unknown(name))?])
    }

    /// The value of a 1 x 1 output. It waits for the run.
    pub fn scalar(&self, name: &str) -> Result<f64> {
        self.get(name)?.scalar()
    }

    /// Each output, with its name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Matrix)> {
        self.program.outputs().zip(&self.matrices)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Program")
            .field("inputs", &self.inputs())
            .field("outputs", &self.0.outputs.all())
            .finish()
    }
}

impl fmt::Debug for Results {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
