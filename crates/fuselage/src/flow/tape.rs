//! The calls of a small loop, kept for a block of turns so that the next block can use them again.
//!
//! Each call has outputs of its own, so any turn of the block can be the last. Two tapes take turns, since a block reads
//! the outputs of the block before. Once blocks repeat their tape exactly, the tape is captured, and from then on a block
//! costs one launch. All 1 x 1 outputs lie in one matrix, so that one transfer brings them to the host.

use std::rc::Rc;
use std::sync::Arc;

use fuselage_runtime::Lifetime;

use super::held::Held;
use crate::backend::Core;
use crate::matrix::allocation::Allocation;
use crate::matrix::geometry::Geometry;
use crate::program::call::{Call, Outputs};
use crate::program::plans::Prepared;
use crate::{InlineVec, Matrix, Program, Recording, Result, Value};

/// The calls of one tape.
pub(super) const MAX_CALLS: usize = 128;

/// The 1 x 1 outputs of one call that can lie in the shared matrix, and the cells between two, which keep each aligned.
const SCALARS: usize = 8;
const SCALAR_PITCH: usize = 4;

/// The memory of that matrix in f64.
pub(super) const SCALAR_BYTES: u64 = (MAX_CALLS * SCALARS * SCALAR_PITCH * size_of::<f64>()) as u64;

/// What makes two inputs the same to a call. The call keeps each allocation alive, so no other can take its address.
#[derive(PartialEq)]
enum Key {
    Number(u64),
    Matrix(*const Allocation, Geometry),
    /// With the place of the matrix itself, since a transpose shares the allocation.
    Sparse(*const Allocation, *const Matrix),
}

fn key(value: &Value) -> Key {
    match value {
        Value::Number(number) => Key::Number(number.to_bits()),
        Value::Matrix(matrix) if matrix.is_sparse() => Key::Sparse(Arc::as_ptr(&matrix.allocation), *matrix),
        Value::Matrix(matrix) => Key::Matrix(Arc::as_ptr(&matrix.allocation), matrix.geometry),
    }
}

/// The time of some calls, in launches, and the memory that they hold.
#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub time: f64,
    pub bytes: u64,
}

struct Entry<'a> {
    program: Program,
    inputs: InlineVec<Key>,
    call: Call,
    weight: Weight,
    outputs: InlineVec<Rc<Held<'a>>>,
}

#[derive(Default)]
pub(super) struct Tape<'a> {
    entries: Vec<Entry<'a>>,
    /// The calls of this block so far, and those of them whose scalars the host has.
    pub used: usize,
    read: usize,
    /// A row for each call.
    scalars: Option<Matrix>,
    recording: Option<Recording>,
    /// Whether the recording has run for this block, and each call so far has been its own.
    is_replayed: bool,
    has_changed: bool,
    /// Whether it has had a call that can fail on the device.
    pub can_fail: bool,
}

impl<'a> Tape<'a> {
    /// Runs the next call again if it is this one, and gives its outputs.
    pub fn repeat(&mut self, program: &Program, inputs: &[Value]) -> Result<Option<InlineVec<Rc<Held<'a>>>>> {
        let outputs = || self.entries.iter().flat_map(|entry| &entry.outputs);
        if self.used == 0 && outputs().any(|output| Rc::strong_count(output) > 1) {
            *self = Self::default();
        }
        let is_same = |entry: &&Entry| {
            Arc::ptr_eq(&entry.program.0, &program.0)
                && entry.inputs.iter().zip(inputs).all(|(old, new)| *old == key(new))
        };
        let Some(entry) = self.entries.get(self.used).filter(is_same) else { return Ok(None) };
        if let (0, Some(recording)) = (self.used, &self.recording) {
            // If the block goes another way, the rest has written only outputs that nobody holds.
            recording.replay()?;
            self.is_replayed = true;
        } else if !self.is_replayed {
            entry.call.launch(&program.0.core, Lifetime::Call)?;
        }
        entry.outputs.iter().for_each(|output| output.number.set(None));
        self.used += 1;
        Ok(Some(entry.outputs.clone()))
    }

    /// Runs a call in place of the next one, into that one's outputs if they fit.
    pub fn record(
        &mut self,
        program: &Program,
        (prepared, arguments): (Arc<Prepared>, InlineVec<fuselage_ir::Argument>),
        inputs: &[Value],
        weight: Weight,
    ) -> Result<InlineVec<Rc<Held<'a>>>> {
        self.interrupt();
        (self.recording, self.has_changed) = (None, true);
        self.can_fail |= prepared.plan.can_fail();
        let (core, storage) = (&program.0.core, program.0.precision.storage());
        let mut matrices = InlineVec::new();
        for (output, shape) in prepared.plan.outputs.iter().enumerate() {
            let shape = (shape.rows.of(&arguments), shape.cols.of(&arguments));
            let old = self.entries.get(self.used).and_then(|entry| entry.outputs.get(output)?.matrix());
            matrices.push(match old.filter(|old| (old.rows(), old.cols()) == shape) {
                Some(old) => old.clone(),
                None if shape == (1, 1) && output < SCALARS => self.scalar(core, output)?,
                None => Matrix::allocate(core, shape.0, shape.1, storage)?,
            });
        }
        let call =
            program.new_call(prepared, arguments, &InlineVec::from_iter(inputs), Outputs::New(&matrices))?;
        call.launch(core, Lifetime::Call)?;
        let outputs: InlineVec<_> = matrices.into_iter().map(Held::made).collect();
        let entry = Entry {
            program: program.clone(),
            inputs: inputs.iter().map(key).collect(),
            call,
            weight,
            outputs: outputs.clone(),
        };
        match self.entries.get_mut(self.used) {
            Some(old) => *old = entry,
            None => self.entries.push(entry),
        }
        self.used += 1;
        Ok(outputs)
    }

    fn scalar(&mut self, core: &Arc<Core>, output: usize) -> Result<Matrix> {
        let (width, storage) = ((SCALARS * SCALAR_PITCH) as u64, core.precision.storage());
        let all =
            self.scalars.take().map_or_else(|| Matrix::zeros(core, MAX_CALLS as u64, width, storage), Ok)?;
        let all = self.scalars.insert(all);
        let address =
            all.address() + (self.used as u64 * width + (output * SCALAR_PITCH) as u64) * storage.bytes();
        Ok(Matrix { geometry: Geometry { address, ..Geometry::packed(1, 1, storage)? }, ..all.clone() })
    }

    /// The weight of this block so far.
    pub fn weight(&self) -> Weight {
        let add = |sum: Weight, entry: &Entry| Weight {
            time: sum.time + entry.weight.time,
            bytes: sum.bytes + entry.weight.bytes,
        };
        self.entries[..self.used].iter().fold(Weight::default(), add)
    }

    /// Says that other work has run, which may change what the replayed calls have read.
    pub fn interrupt(&mut self) {
        self.is_replayed = false;
    }

    /// Brings the 1 x 1 outputs so far to the host.
    pub fn read_scalars(&mut self) -> Result<()> {
        let Some(scalars) = self.scalars.as_ref().filter(|_| self.read < self.used) else { return Ok(()) };
        let mut cells = vec![0.0; (self.used - self.read) * SCALARS * SCALAR_PITCH];
        scalars.read_rows(self.read as u64, &mut cells)?;
        for (entry, row) in self.entries[self.read..].iter().zip(cells.chunks(SCALARS * SCALAR_PITCH)) {
            for (output, &cell) in entry.outputs.iter().zip(row.iter().step_by(SCALAR_PITCH)) {
                if output.matrix().is_some_and(|matrix| Arc::ptr_eq(&matrix.allocation, &scalars.allocation))
                {
                    output.number.set(Some(cell));
                }
            }
        }
        self.read = self.used;
        Ok(())
    }

    /// Ends a block.
    pub fn rewind(&mut self, core: &Arc<Core>) -> Result<()> {
        if self.used == 0 {
            // The run may still hold its outputs, which `repeat` finds out at the start of a block.
            return Ok(());
        } else if self.has_changed || self.used < self.entries.len() {
            self.entries.truncate(self.used);
            self.recording = None;
        } else if self.recording.is_none()
            && self.entries.iter().all(|entry| entry.call.prepared.plan.is_capturable())
        {
            let launch = || self.entries.iter().try_for_each(|entry| entry.call.launch(core, Lifetime::Call));
            self.recording = Some(Recording::capture(core, launch)?);
        }
        (self.used, self.read, self.is_replayed, self.has_changed) = Default::default();
        Ok(())
    }
}
