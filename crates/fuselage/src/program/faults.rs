//! Brings the errors that operators find, such as a bad index, back to the caller.
//!
//! A call on the CPU has a record of its own, and fails at once. On a GPU it uses the record of the thread that made
//! it. That record is read at each wait of the thread that launched the call, and whenever a matrix is read that was
//! computed from the call's results. So one thread's error does not surface in another's unrelated work.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};

use fuselage_plan::{Fault, FaultMemory, FaultRecord, Plan};
use fuselage_runtime::FAULT_RECORDS;

use crate::Result;
use crate::backend::Core;
use crate::matrix::allocation::Uses;

/// A set of the device's records, one to a bit.
pub(crate) type Records = u64;

/// The position of this thread's record. Threads take them in turn.
fn own_record() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static OWN: usize = NEXT.fetch_add(1, Relaxed) % FAULT_RECORDS);
    OWN.with(|&own| own)
}

/// What an engine knows of faults.
pub(crate) struct Faults {
    /// The faults of all plans so far, by their numbers from 1. A plan may be gone when its fault is read.
    known: Mutex<Vec<Fault>>,
    /// Whether a call that can fail has been launched on a GPU.
    is_used: AtomicBool,
    /// For each thread, by its own record, the records of the calls that it has launched.
    watched: [AtomicU64; FAULT_RECORDS],
}

impl Default for Faults {
    fn default() -> Self {
        let watched = std::array::from_fn(|_| AtomicU64::new(0));
        Self { known: Mutex::default(), is_used: AtomicBool::new(false), watched }
    }
}

impl Faults {
    /// The number of a plan's first fault. Plans with the same faults share their numbers.
    pub fn enrol(&self, plan: &Plan) -> u64 {
        if !plan.can_fail() {
            return 0;
        }
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let first =
            known.windows(plan.faults.len()).position(|faults| faults == plan.faults).unwrap_or_else(|| {
                known.extend_from_slice(&plan.faults);
                known.len() - plan.faults.len()
            });
        first as u64 + 1
    }

    fn read(&self, record: &FaultRecord) -> Result<()> {
        let Some((number, value)) = record.take() else { return Ok(()) };
        Err(self.known.lock().unwrap_or_else(PoisonError::into_inner)[number as usize - 1]
            .error(value)
            .into())
    }
}

/// The record of one call.
#[derive(Clone, Default)]
pub(crate) struct Reporter {
    pub memory: FaultMemory,
    on_host: Option<Arc<FaultRecord>>,
    on_device: Records,
}

impl Reporter {
    /// For a call of the plan whose first fault has this number.
    pub fn new(core: &Core, first_number: u64) -> Result<Self> {
        if first_number == 0 {
            return Ok(Self::default());
        }
        let memory =
            |record: &FaultRecord| FaultMemory { record: std::ptr::from_ref(record) as u64, first_number };
        Ok(match core.backend.fault_records()? {
            Some(records) => {
                Self { memory: memory(&records[own_record()]), on_host: None, on_device: 1 << own_record() }
            }
            None => {
                let record = Arc::<FaultRecord>::default();
                Self { memory: memory(&record), on_host: Some(record), on_device: 0 }
            }
        })
    }

    /// Follows a launch of the call. On the CPU it gives the call's fault.
    pub fn launched(&self, core: &Core, uses: &Uses) -> Result<()> {
        if self.on_device != 0 {
            core.faults.is_used.store(true, Relaxed);
            core.faults.watched[own_record()].fetch_or(self.on_device, Relaxed);
        }
        if core.faults.is_used.load(Relaxed) {
            uses.pass_on(self.on_device);
        }
        self.on_host.as_deref().map_or(Ok(()), |record| core.faults.read(record))
    }
}

impl Core {
    /// After a wait, gives the fault of a call that this thread launched, or that is in one of the `others`.
    pub fn report_faults(&self, others: Records) -> Result<()> {
        if !self.faults.is_used.load(Relaxed) {
            return Ok(());
        }
        let wanted = others | self.faults.watched[own_record()].load(Relaxed);
        let records = self.backend.fault_records()?.into_iter().flatten().enumerate();
        records.filter(|(at, _)| wanted >> at & 1 == 1).try_for_each(|(_, record)| self.faults.read(record))
    }
}
