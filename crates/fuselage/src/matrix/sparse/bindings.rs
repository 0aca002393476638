//! The patterns and rearranged values of one call.

use std::sync::Arc;

use fuselage_ir::{Argument, InputId};
use fuselage_plan::{FaultId, Format, Given, Memory, Origin, PatternId, PatternMemory, Plan};
use fuselage_sparse::{Recipe, Scheme};
use smallvec::SmallVec;

use super::arrays::{self, Purpose};
use super::derived::Request;
use super::pattern::Pattern;
use super::values::Values;
use crate::backend::Core;
use crate::program::plans::Prepared;
use crate::program::recording;
use crate::{Engine, Error, InlineVec, Matrix, Result, Value};

/// What a call needs of sparse matrices, kept alive. It is empty for a dense call.
#[derive(Clone, Default)]
pub(crate) struct SparseBindings {
    /// The place of each of the plan's patterns.
    pub memory: SmallVec<[PatternMemory; 2]>,
    patterns: SmallVec<[Arc<Pattern>; 2]>,
    values: SmallVec<[Arc<Values>; 2]>,
}

impl SparseBindings {
    /// Finds or makes the patterns of a plan that admits these inputs.
    pub fn new(
        core: &Arc<Core>,
        prepared: &Prepared,
        arguments: &[Argument],
        inputs: &[&Value],
    ) -> Result<Self> {
        let mut bindings = Self::default();
        for (index, wanted) in prepared.plan.patterns.iter().enumerate() {
            let pattern = match wanted.origin {
                Origin::Input(input) => input_values(inputs, input)?.pattern.clone(),
                Origin::Transposed(of) => bindings.patterns[of.0].transposed()?,
                Origin::Runs(of) => bindings.patterns[of.0].runs.clone().expect("a table has its runs"),
                ref origin => {
                    let plan = &prepared.plan;
                    let recipe =
                        Recipe::of(plan, PatternId(index), arguments).expect("the pattern is derived");
                    let sources =
                        InlineVec::from_iter(origin.sources().iter().map(|id| &bindings.patterns[id.0]));
                    let request = Request { recipe, sources: &sources, moves: plan.moves(origin) };
                    match origin.cells()[..] {
                        [] => request.serve(core, &prepared.sourceless, index)?,
                        ref cells => of_cells(core, plan, &request, cells, (arguments, inputs))?,
                    }
                }
            };
            let mut memory = pattern.memory;
            if wanted.format != Format::Csr {
                let values = pattern_values(&prepared.plan, inputs, PatternId(index))?;
                memory.format = values.converted()?.memory;
                bindings.values.push(values);
            }
            bindings.memory.push(memory);
            bindings.patterns.push(pattern);
        }
        Ok(bindings)
    }

    /// The place of a sparse input's values in some order.
    pub fn values(
        &mut self,
        inputs: &[&Value],
        input: InputId,
        transposed: bool,
        formatted: bool,
    ) -> Result<Memory> {
        let values = input_values(inputs, input)?;
        let values = if transposed { values.transposed()? } else { values };
        let memory = if formatted { &values.converted()?.cells } else { &values.cells }.geometry.memory();
        self.values.push(values);
        Ok(memory)
    }

    /// A new matrix of one of the patterns, for the call to fill.
    pub fn result(&self, core: &Arc<Core>, pattern: PatternId) -> Result<Matrix> {
        // A replay would change the values under all that was worked out from them.
        recording::refuse(core, "a sparse result, unlike `dense()` of it,")?;
        let pattern = self.patterns[pattern.0].clone();
        let cells = arrays::allocate(
            core,
            pattern.extent.entries,
            core.precision.storage(),
            Purpose::Rows(pattern.extent),
        )?;
        Ok(Matrix::from_values(Values::new(pattern, cells, Scheme::default())))
    }
}

impl Matrix {
    /// The place of the cells that a call writes.
    pub(crate) fn target(&self) -> Memory {
        self.sparse.as_ref().map_or(self, |sparse| &sparse.stored.cells).geometry.memory()
    }
}

/// A pattern that is made from the cells of dense values. They may have changed, so each call makes its own.
fn of_cells(
    core: &Arc<Core>,
    plan: &Plan,
    request: &Request,
    cells: &[(Given, Option<FaultId>)],
    (arguments, inputs): (&[Argument], &[&Value]),
) -> Result<Arc<Pattern>> {
    recording::refuse(core, "a sparse value whose pattern depends on cells")?;
    let matrix = |&(given, _): &(Given, _)| match given {
        Given::Number(number) => Engine::of(core).matrix(1, 1, &[plan.formulas[number.0].value(arguments)]),
        Given::Matrix(input) => match inputs[input.0] {
            Value::Matrix(column) if column.is_sparse() => {
                Engine::of(core).matrix(column.rows(), 1, &column.to_vec::<f64>()?)
            }
            Value::Matrix(matrix) => Ok((*matrix).clone()),
            Value::Number(_) => unreachable!("the plan admits only a matrix here"),
        },
    };
    let dense = cells.iter().map(matrix).collect::<Result<Vec<_>>>()?;
    let explain = |error| match error {
        fuselage_sparse::Error::Position { operand, value, .. } if let Some(fault) = cells[operand].1 => {
            plan.faults[fault.0].error(value).into()
        }
        other => Error::from(other),
    };
    Pattern::derive(core, &request.recipe, request.sources, &Vec::from_iter(&dense), &explain).map(Arc::new)
}

fn input_values(inputs: &[&Value], input: InputId) -> Result<Arc<Values>> {
    match inputs[input.0] {
        Value::Matrix(Matrix { sparse: Some(sparse), .. }) => sparse.values(),
        _ => unreachable!("the plan admits only a sparse matrix here"),
    }
}

fn pattern_values(plan: &Plan, inputs: &[&Value], pattern: PatternId) -> Result<Arc<Values>> {
    match plan.patterns[pattern.0].origin {
        Origin::Input(input) => input_values(inputs, input),
        Origin::Transposed(of) => pattern_values(plan, inputs, of)?.transposed(),
        _ => unreachable!("only an input and its transpose have a second format"),
    }
}
