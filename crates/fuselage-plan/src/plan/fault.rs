//! Errors that only running code can find, such as an index that is out of range.
//!
//! An operator that meets one writes it to a [`FaultRecord`], and goes on with a harmless value in its place. Whoever
//! next waits for the device finds the record.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use fuselage_ir::{Error, ErrorKind, Graph, Span, number_text};

use crate::Frame;

/// The position of a fault among those of its plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FaultId(pub usize);

/// What is said when one check fails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The message, with its place in the script.
    error: Error,
    /// Where in the message the offending value goes, if it has one.
    value_at: Option<usize>,
}

impl Fault {
    /// A fault of the operation at `span`. The last `{}` of the message, if any, stands for the offending value.
    pub fn new(message: &str, span: Option<Span>) -> Self {
        let error = Error::new(ErrorKind::Shape, message).at(span);
        Self { value_at: error.message().rfind("{}"), error }
    }

    /// Gives it the line and column that it has in the script of `graph`.
    pub(crate) fn locate(&mut self, graph: &Graph) {
        self.error = graph.located(self.error.clone());
    }

    /// The error for this offending value.
    pub fn error(&self, value: f64) -> Error {
        let mut message = self.error.message().to_owned();
        if let Some(at) = self.value_at {
            message.replace_range(at..at + 2, &number_text(value));
        }
        self.error.reworded(message)
    }
}

/// The first fault since the record was last read. `headers/faults.cuh` has the same layout.
#[derive(Debug, Default)]
#[repr(C, align(16))]
pub struct FaultRecord {
    /// The fault's number, or 0 for none.
    number: AtomicU64,
    value: AtomicU64,
}

impl FaultRecord {
    /// Empties the record, and gives the number and the value that it held.
    pub fn take(&self) -> Option<(u64, f64)> {
        let number = Some(self.number.load(Acquire)).filter(|&number| number != 0)?;
        let value = f64::from_bits(self.value.load(Acquire));
        (self.number.swap(0, Release) != 0).then_some((number, value))
    }
}

/// Where one call reports its faults. A plan without faults needs none.
#[derive(Clone, Copy, Debug, Default)]
pub struct FaultMemory {
    /// The address of a [`FaultRecord`], on the host and on the device.
    pub record: u64,
    /// The number of the plan's first fault, from 1. The others follow it.
    pub first_number: u64,
}

impl Frame<'_> {
    /// The number under which a fault is recorded.
    pub fn fault_number(&self, fault: FaultId) -> u64 {
        self.faults.first_number + fault.0 as u64
    }

    /// Records a fault from code that runs on the host, unless an earlier one is there.
    ///
    /// # Safety
    /// The frame's record must be live host memory, which nothing reads until the call has ended.
    pub unsafe fn raise(&self, fault: FaultId, value: f64) {
        // SAFETY: the caller vouches for the record.
        let record = unsafe { &*(self.faults.record as *const FaultRecord) };
        if record.number.compare_exchange(0, self.fault_number(fault), Relaxed, Relaxed).is_ok() {
            record.value.store(value.to_bits(), Release);
        }
    }
}
