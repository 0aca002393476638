//! The patterns and rearranged values of one call.

use std::sync::Arc;

use fuselage_ir::{Argument, InputId};
use fuselage_plan::{Format, Memory, Origin, PatternId, PatternMemory, Plan};
use fuselage_sparse::{Recipe, Scheme};
use smallvec::SmallVec;

use super::arrays::{self, Purpose};
use super::derived::Request;
use super::pattern::Pattern;
use super::values::Values;
use crate::backend::Core;
use crate::program::plans::Prepared;
use crate::program::recording;
use crate::{InlineVec, Matrix, Result, Value};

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
                ref origin => {
                    let recipe = Recipe::of(&prepared.plan.patterns, PatternId(index), arguments);
                    let sources =
                        InlineVec::from_iter(origin.sources().iter().map(|id| &bindings.patterns[id.0]));
                    let request =
                        Request { recipe: recipe.expect("the pattern is derived"), sources: &sources };
                    request.serve(core, &prepared.sourceless, index)?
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
