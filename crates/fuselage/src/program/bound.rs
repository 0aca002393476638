//! A program tied to its matrices.

use std::fmt;

use fuselage_ir::Argument;
use fuselage_plan::PatternId;
use fuselage_runtime::Lifetime;
use fuselage_sparse::Recipe;

use crate::program::call::Call;
use crate::{Error, Program, Result};

/// A program with its inputs, outputs and working memory, all of which it keeps alive.
///
/// If the stream of a borrowed matrix is capturing a CUDA graph, a launch goes into that graph. The caller must
/// then keep this value for as long as the graph runs, and order those runs with other uses of the matrices.
pub struct Bound {
    program: Program,
    call: Call,
}

impl Bound {
    pub(crate) fn new(program: Program, call: Call) -> Self {
        Self { program, call }
    }

    /// Runs the program. On a GPU this neither allocates nor waits.
    pub fn launch(&self) -> Result<()> {
        self.call.launch(&self.program.0.core, Lifetime::Bound)
    }

    /// Changes an input that is a number, for later launches. That may move a dense range, but may not change a size. A
    /// recording keeps the numbers that it was made with.
    pub fn set(&mut self, name: &str, number: f64) -> Result<()> {
        let Some(input) = self.program.0.inputs.find(name)? else { return Ok(()) };
        let Call { arguments, prepared, .. } = &mut self.call;
        let old @ Argument::Number(_) = arguments[input] else {
            return Err(Error::argument(format!("the input `{name}` is bound to a matrix, not to a number")));
        };
        let recipes = |arguments: &[Argument]| {
            let moving = (0..prepared.plan.patterns.len())
                .filter(|&id| prepared.plan.moves(&prepared.plan.patterns[id].origin));
            Vec::from_iter(moving.map(|id| Recipe::of(&prepared.plan, PatternId(id), arguments)))
        };
        let before = recipes(arguments);
        arguments[input] = Argument::Number(number);
        if prepared.admits(arguments) && recipes(arguments) != before {
            arguments[input] = old;
            return Err(Error::argument(format!(
                "the pattern of a sparse value depends on `{name}`, so changing it needs a new binding"
            )));
        }
        if !prepared.admits(arguments) {
            let fault = self.program.graph().infer(arguments).err();
            arguments[input] = old;
            fault.map_or(Ok(()), Err)?;
            return Err(Error::argument(format!(
                "a size depends on `{name}`, so changing it needs a new binding"
            )));
        }
        Ok(())
    }
}

impl fmt::Debug for Bound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Bound").field(&self.program).finish()
    }
}
