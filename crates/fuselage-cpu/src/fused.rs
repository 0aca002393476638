//! Runs one fused operator: hands out its tasks, and merges their aggregates in a fixed order.

use fuselage_plan::{Frame, Pattern};

use crate::Error;
use crate::kernels::Kernels;
use crate::program::Program;
use crate::real::Real;
use crate::scratch::with_scratch;
use crate::sinks;
use crate::sparse::Indices;
use crate::split::{Load, Split};
use crate::task::Call;
use crate::workers::Workers;

/// # Safety
///
/// As for [`crate::Cpu::run`], and `T` is the plan's precision.
pub(crate) unsafe fn run<T: Real>(
    program: &Program,
    patterns: &[Pattern],
    frame: &Frame,
    kernels: &Kernels<T>,
    workers: &Workers,
) -> Result<(), Error> {
    let rows = frame.count(program.rows) as usize;
    let cols = program.tiled.map_or(1, |cols| frame.count(cols) as usize);
    let load = program.walks.first().map(|walk| {
        let memory = &frame.patterns[walk.pattern.0];
        let starts = Indices::new(memory.starts, patterns[walk.pattern.0].wide);
        Load {
            starts,
            entries: memory.entries as usize,
            cost: program.walks.iter().map(|walk| walk.cost).sum(),
        }
    });
    let split = Split::new(program, rows, cols, load, size_of::<T>());
    let call = Call { program, patterns, frame, kernels, split };
    let (tasks, shared) = (split.tasks(), split.shared_states(program));

    // SAFETY: the caller vouches for the frame. Tasks write to cells of their own, and results that several of
    // them add to are written when all have ended.
    unsafe {
        if tasks == 1 {
            return with_scratch(|scratch| {
                call.run_task(0, scratch)?;
                sinks::finish_shared(&call, scratch, &[]);
                Ok(())
            });
        }
        if shared == 0 {
            return workers.each(0..tasks, |task| with_scratch(|scratch| call.run_task(task, scratch)));
        }
        // Each task allocates what it hands on, so that the threads share the page faults.
        let mut packed = vec![Vec::new(); tasks];
        workers.each(packed.iter_mut().enumerate(), |(task, packed)| {
            with_scratch(|scratch| {
                call.run_task(task, scratch)?;
                *packed = sinks::pack_shared(&call, scratch)?;
                Ok(())
            })
        })?;
        with_scratch(|scratch| {
            sinks::init(&call, scratch)?;
            sinks::finish_shared(&call, scratch, &packed);
            Ok(())
        })
    }
}
