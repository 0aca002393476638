//! One call of a plan, with every address and size worked out. Runs, bound programs and recordings are made of it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fuselage_ir::Argument;
use fuselage_plan::{BufferId, Frame, Memory, Role};
use fuselage_runtime::{Launch, Lifetime, Schedule};

use crate::backend::Core;
use crate::matrix::allocation::{Access, Allocation, Uses};
use crate::matrix::geometry::Geometry;
use crate::matrix::sparse::SparseBindings;
use crate::program::blocks::{self, Place, Turns};
use crate::program::faults::Reporter;
use crate::program::plans::Prepared;
use crate::tools::profile;
use crate::{InlineVec, Matrix, Result, Value};

/// The alignment of each temporary and of the scratch memory, which is what cuBLASLt asks for.
const WORKSPACE_ALIGNMENT: u64 = 256;

/// The matrices that a call writes.
#[derive(Clone, Copy)]
pub(crate) enum Outputs<'a> {
    /// The call's own, which overlap nothing. Temporaries may reuse them, where the plan says so.
    New(&'a [Matrix]),
    Given(&'a [Matrix]),
}

impl Outputs<'_> {
    fn overlap(self, inputs: &[&Value]) -> bool {
        let Self::Given(outputs) = self else { return false };
        inputs
            .iter()
            .any(|input| matches!(input, Value::Matrix(read) if outputs.iter().any(|out| read.overlaps(out))))
    }
}

#[derive(Clone)]
pub(crate) struct Call {
    pub prepared: Arc<Prepared>,
    pub arguments: InlineVec<Argument>,
    pub uses: Uses,
    memory: InlineVec<Memory>,
    bindings: SparseBindings,
    pub schedule: Schedule,
    /// Its launches, if it runs in blocks. Its arguments and memory are then those of the blocks' layout.
    turns: Option<Turns>,
    scratch: u64,
    pub reporter: Reporter,
    /// The output that the plan's check reads, if it has one.
    magnitudes: Option<Matrix>,
}

impl Call {
    /// Gives each of the plan's buffers its address. The plan must admit the inputs and outputs, and the outputs have its shapes.
    pub fn new(
        core: &Arc<Core>,
        prepared: Arc<Prepared>,
        mut arguments: InlineVec<Argument>,
        mut bindings: SparseBindings,
        inputs: &[&Value],
        outputs: Outputs,
    ) -> Result<Self> {
        // Blocks change the order of reads and writes, which an update in place relies on.
        let in_blocks = prepared.plan.wants_blocks(&arguments) && !outputs.overlap(inputs);
        let code = if in_blocks { prepared.blocked(core, &arguments)? } else { None };
        if let Some(code) = &code {
            arguments = code.blocked.arguments(&arguments).into();
        }
        let plan = code.as_ref().map_or(&prepared.plan, |code| &code.blocked.layout);
        let buffers = &plan.buffers;
        let (mut memory, mut uses, exact) = (InlineVec::new(), InlineVec::new(), core.pool.is_exact());
        let reuses_outputs = matches!(outputs, Outputs::New(_)) && !exact;
        let (Outputs::New(outputs) | Outputs::Given(outputs)) = outputs;
        // The bytes of each buffer that lies in its slot.
        let mut in_slot = InlineVec::from_elem(0, buffers.len());
        for (id, buffer) in buffers.iter().enumerate() {
            let mut place = |matrix: &Matrix, access| {
                uses.push((matrix.allocation.clone(), access));
                matrix.target()
            };
            memory.push(match buffer.role {
                Role::Input(input) => match inputs[input.0] {
                    Value::Matrix(matrix) if matrix.is_sparse() => {
                        bindings.values(inputs, input, false, false)?
                    }
                    Value::Matrix(matrix) => place(matrix, Access::Read),
                    Value::Number(_) => Memory::default(),
                },
                Role::Output(output) => place(&outputs[output], Access::Write),
                Role::Rearranged { input, transposed, formatted } => {
                    bindings.values(inputs, input, transposed, formatted)?
                }
                Role::Temporary { .. }
                    if reuses_outputs && let Some(output) = plan.reused_output(BufferId(id), &arguments) =>
                {
                    outputs[output].target()
                }
                Role::Temporary { .. } => {
                    let (rows, cols) = match buffer.pattern {
                        Some(pattern) => (bindings.memory[pattern.0].entries, 1),
                        None => (buffer.shape.rows.of(&arguments), buffer.shape.cols.of(&arguments)),
                    };
                    let bytes = Geometry::packed(rows, cols, buffer.storage)?.bytes().max(1);
                    in_slot[id] = bytes.next_multiple_of(WORKSPACE_ALIGNMENT);
                    let mut address = 0;
                    if exact {
                        let own;
                        (own, address) = Allocation::new(core, bytes)?;
                        uses.push((own, Access::Write));
                    }
                    Memory { address, pitch: cols }
                }
            });
        }
        let (mut offsets, mut temporary_bytes) =
            (plan.slot_bytes::<InlineVec<u64>>(|id| in_slot[id.0]), 0u64);
        for slot in &mut offsets {
            (*slot, temporary_bytes) = (temporary_bytes, temporary_bytes.saturating_add(*slot));
        }
        let reporter = Reporter::new(core, prepared.first_fault)?;
        let (patterns, faults) = (&bindings.memory, reporter.memory);
        let frame = Frame {
            arguments: &arguments,
            buffers,
            memory: &memory,
            formulas: &plan.formulas,
            patterns,
            faults,
        };
        let (turns, schedule) = match &code {
            Some(code) => {
                Turns::new(core, code.clone(), &frame).map(|(turns, total)| (Some(turns), total))?
            }
            None => (None, core.backend.schedule(&prepared.code, &frame)?),
        };
        // The temporaries and then the scratch memory share one block, unless each needs its exact size for a memory checker.
        let shared_bytes = if exact { 0 } else { temporary_bytes };
        let (bytes, mut scratch) = (shared_bytes.saturating_add(schedule.scratch_bytes), 0);
        if bytes > 0 {
            let (workspace, start) = Allocation::new(core, bytes)?;
            for (id, buffer) in buffers.iter().enumerate().filter(|&(id, _)| !exact && in_slot[id] > 0) {
                memory[id].address =
                    start + offsets[buffer.role.slot().expect("only temporaries lie in slots")];
            }
            scratch = start + shared_bytes;
            uses.push((workspace, Access::Write));
        }
        if bytes > 0 || exact {
            core.totals.peak_scratch_bytes.raise(temporary_bytes.saturating_add(schedule.scratch_bytes));
        }
        let magnitudes = plan.check.as_ref().and(outputs.last()).cloned();
        Ok(Self {
            prepared,
            arguments,
            uses: Uses::new(uses),
            memory,
            bindings,
            schedule,
            turns,
            scratch,
            reporter,
            magnitudes,
        })
    }

    /// Whether the results of a launch stand. If the plan has a check, this waits for the device.
    pub fn passes_check(&self) -> Result<bool> {
        let Prepared { plan, has_objected, .. } = &*self.prepared;
        let (Some(check), Some(magnitudes)) = (&plan.check, &self.magnitudes) else { return Ok(true) };
        let objection = check.objection(&magnitudes.to_vec()?, &self.arguments, plan.precision);
        if let Some(why) = &objection
            && !has_objected.swap(true, Relaxed)
        {
            log::warn!("products are computed in the written order, which is slower, because {why}");
        }
        Ok(objection.is_none())
    }

    pub fn frame(&self) -> Frame<'_> {
        Frame {
            arguments: &self.arguments,
            buffers: &self.prepared.plan.buffers,
            memory: &self.memory,
            formulas: &self.prepared.plan.formulas,
            patterns: &self.bindings.memory,
            faults: self.reporter.memory,
        }
    }

    /// What [`Self::launches`] borrow beside the call.
    pub fn places(&self) -> Vec<Place> {
        self.turns.as_ref().map_or_else(Vec::new, |turns| turns.places(&self.frame()))
    }

    /// The call as its device takes it. Each launch comes with the positions of its operators in the plan, unless it is
    /// the whole plan. Their plans admit them, and their buffers overlap only as those allow. The buffers stay valid
    /// while the call lives, and after that are reused or freed only in the order of the device's work.
    pub fn launches<'a>(&'a self, places: &'a [Place]) -> Vec<(Launch<'a>, &'a [usize])> {
        match &self.turns {
            Some(turns) => turns.launches(self.as_launch(), places),
            None => vec![(self.as_launch(), &[])],
        }
    }

    fn as_launch(&self) -> Launch<'_> {
        Launch {
            code: &self.prepared.code,
            frame: self.frame(),
            schedule: &self.schedule,
            scratch: self.scratch,
        }
    }

    /// Runs the call, queues it, or adds it to the recording that this thread is making.
    pub fn launch(&self, core: &Core, lifetime: Lifetime) -> Result<()> {
        if core.recordings.with(|calls| calls.push(self.clone())).is_some() {
            return Ok(());
        } else if core.profiles.is_set() {
            profile::launch(core, self)?;
        } else if self.turns.is_some() {
            let places = self.places();
            blocks::as_one(core, &self.uses, |uses| {
                // SAFETY: as below.
                self.launches(&places)
                    .iter()
                    .try_for_each(|(launch, _)| unsafe { core.backend.launch(launch, uses, lifetime) })
            })?;
        } else {
            // SAFETY: see `launches`. The streams are those of live borrowed matrices.
            unsafe { core.backend.launch(&self.as_launch(), &self.uses, lifetime) }?;
        }
        core.totals.launches.add(self.schedule.launches);
        self.reporter.launched(core, &self.uses)
    }
}
