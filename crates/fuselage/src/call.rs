//! One call of a plan, with every address and size worked out. Runs, bound programs and recordings are made of it.

use std::sync::Arc;

use fuselage_cuda::{Lane, Lifetime, Schedule};
use fuselage_ir::Argument;
use fuselage_plan::{Frame, Memory, Role};

use crate::allocation::{Access, Allocation, Uses};
use crate::backend::{Backend, Core};
use crate::geometry::Geometry;
use crate::plans::{Code, Prepared};
use crate::{Few, Matrix, Result, Value, recording};

/// The alignment of each temporary and of the scratch memory, which is what cuBLASLt asks for.
const WORKSPACE_ALIGNMENT: u64 = 256;

#[derive(Clone)]
pub(crate) struct Call {
    pub prepared: Arc<Prepared>,
    pub arguments: Few<Argument>,
    pub uses: Uses,
    memory: Few<Memory>,
    schedule: Schedule,
    scratch: u64,
}

impl Call {
    /// Places the plan's buffers. The plan must admit the inputs and outputs, and the outputs have its shapes.
    pub fn new(
        core: &Arc<Core>,
        prepared: Arc<Prepared>,
        arguments: Few<Argument>,
        inputs: &[&Value],
        outputs: &[Matrix],
    ) -> Result<Self> {
        let buffers = &prepared.plan.buffers;
        let (mut memory, mut uses, mut temporary_bytes) = (Few::new(), Few::new(), 0u64);
        for buffer in buffers {
            let mut place = |matrix: &Matrix, access| {
                uses.push((matrix.allocation.clone(), access));
                matrix.geometry.memory()
            };
            memory.push(match buffer.role {
                Role::Input(input) => match inputs[input.0] {
                    Value::Matrix(matrix) => place(matrix, Access::Read),
                    Value::Number(_) => Memory::default(),
                },
                Role::Output(output) => place(&outputs[output], Access::Write),
                Role::Rearranged { .. } => unreachable!("no input is sparse"),
                Role::Temporary => {
                    let (rows, cols) = (buffer.shape.rows.of(&arguments), buffer.shape.cols.of(&arguments));
                    let bytes = Geometry::packed(rows, cols, buffer.storage)?.bytes().max(1);
                    let offset = temporary_bytes;
                    temporary_bytes = offset.saturating_add(bytes.next_multiple_of(WORKSPACE_ALIGNMENT));
                    Memory { address: offset, pitch: cols }
                }
            });
        }
        let schedule = match &prepared.code {
            Code::Gpu(code) => {
                code.schedule(&Frame { arguments: &arguments, buffers, memory: &memory, patterns: &[] })?
            }
            Code::Cpu(_) => Schedule::default(),
        };
        // The temporaries and then the scratch memory share one block.
        let (bytes, mut scratch) = (temporary_bytes.saturating_add(schedule.scratch_bytes), 0);
        if bytes > 0 {
            let (workspace, start) = Allocation::new(core, bytes)?;
            let temporaries =
                memory.iter_mut().zip(buffers).filter(|(_, buffer)| buffer.role == Role::Temporary);
            temporaries.for_each(|(place, _)| place.address += start);
            scratch = start + temporary_bytes;
            uses.push((workspace, Access::Write));
            core.totals.peak_scratch_bytes.raise(bytes);
        }
        Ok(Self { prepared, arguments, uses: Uses::new(uses), memory, schedule, scratch })
    }

    fn frame(&self) -> Frame<'_> {
        Frame {
            arguments: &self.arguments,
            buffers: &self.prepared.plan.buffers,
            memory: &self.memory,
            patterns: &[],
        }
    }

    /// The launches that one run makes.
    pub fn launches(&self) -> u64 {
        match &self.prepared.code {
            Code::Gpu(_) => self.schedule.launches,
            Code::Cpu(_) => self.prepared.plan.operators.len() as u64,
        }
    }

    /// Runs the call, queues it, or adds it to the recording that this thread is making.
    pub fn launch(&self, core: &Core, lifetime: Lifetime) -> Result<()> {
        if recording::record(core, self) {
            return Ok(());
        }
        match (&core.backend, &self.prepared.code) {
            (Backend::Cpu(cpu), Code::Cpu(code)) => {
                // SAFETY: the plan admits the call, whose memory is alive, locked, and overlaps only as allowed.
                self.uses.locked(|| unsafe { cpu.run(code, &self.frame()) })?;
            }
            (Backend::Gpu(gpu), _) => {
                // SAFETY: the streams are those of live borrowed matrices.
                unsafe { gpu.queue(&self.uses.streams(), lifetime, |lane| self.queue(lane)) }?;
            }
            (Backend::Cpu(_), Code::Gpu(_)) => unreachable!("a plan is prepared by its own engine"),
        }
        core.totals.launches.add(self.launches());
        Ok(())
    }

    /// Queues the call on a GPU.
    ///
    /// # Safety
    /// The lane must be the engine's stream, or else the call must be kept for as long as its work may run.
    pub unsafe fn queue(&self, lane: Lane) -> fuselage_cuda::Result<()> {
        let Code::Gpu(code) = &self.prepared.code else {
            unreachable!("a plan is prepared by its own engine")
        };
        // SAFETY: the plan admits the call. Its memory and kernels are reused or freed only in the stream's order.
        unsafe { code.launch(lane, &self.frame(), &self.schedule, self.scratch) }
    }
}
