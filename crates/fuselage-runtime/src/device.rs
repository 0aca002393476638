//! What an engine asks of a back end.
//!
//! A GPU queues work on one stream and returns at once. The CPU does the work on the calling thread, under the locks
//! of the memory that it uses. Either way, work takes effect in the order of the calls.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use fuselage_plan::{FaultRecord, Frame, Plan};
use smallvec::SmallVec;

use crate::{Region, Result, Source};

/// The fault records of a device whose calls return before they are done.
pub const FAULT_RECORDS: usize = 64;

/// Data that only the device that made it can read.
pub type Opaque = Arc<dyn Any + Send + Sync>;
/// Waits for some work, and returns the time that it took on the device.
pub type Timer = Box<dyn FnOnce() -> Result<Duration> + Send>;
/// The `CUstream`s of other libraries.
pub type Streams = SmallVec<[u64; 2]>;

/// How long the memory and kernels of some work stay as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// Until the work is done.
    Call,
    /// For as long as the caller likes, so the caller may capture the work in a graph.
    Bound,
}

/// The memory that one piece of work uses, and the two ways of ordering it with other work on that memory.
pub trait MemoryUse {
    /// The distinct streams on which the owners of borrowed memory use it.
    fn streams(&self) -> Streams;

    /// Runs host code on the memory, while conflicting work waits.
    fn locked(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;
}

/// What a call needs beyond its plan. It depends on the call's sizes, and not on its addresses.
#[derive(Clone, Default)]
pub struct Schedule {
    /// The scratch memory that the operators use in turn.
    pub scratch_bytes: u64,
    /// The number of kernel launches and library calls; on the CPU, of operators.
    pub launches: u64,
    /// The device's own part, such as the sizes of its grids.
    pub details: Option<Opaque>,
}

/// One call of a plan, with all its addresses.
pub struct Launch<'a> {
    /// The result of [`Device::prepare`].
    pub code: &'a Opaque,
    /// The call's numbers and buffers.
    pub frame: Frame<'a>,
    /// The result of [`Device::schedule`] for this code and frame.
    pub schedule: &'a Schedule,
    /// The address of the schedule's scratch memory, aligned to 256.
    pub scratch: u64,
}

/// Launches that were captured, and cost as much as one to start.
pub trait Graph: Send + Sync {
    /// Queues them, ordered with the streams of other libraries.
    ///
    /// # Safety
    /// As for [`Device::launch`] of each.
    unsafe fn replay(&self, foreign: &[u64]) -> Result<()>;
}

/// A back end. Many threads may call it at once.
///
/// Each unsafe method requires that the addresses it is given are memory of this device, which stays valid until the
/// work is done, and that `uses` covers that memory and names only live streams of this device.
pub trait Device: Any + Send + Sync {
    /// Its name, for people to read.
    fn name(&self) -> String;

    /// Whether its memory is the host's, and its work is done when a call returns.
    fn is_host(&self) -> bool;

    /// The size of its memory.
    fn capacity(&self) -> u64;

    /// The bytes that could be allocated now.
    fn free_bytes(&self) -> Result<u64>;

    /// The source for a pool of its memory.
    fn memory(&self) -> Box<dyn Source>;

    /// Whether its kernels can use this address, as far as it can tell.
    fn can_reach(&self, _address: u64) -> Result<bool> {
        Ok(true)
    }

    /// Records that its kernels and the host both reach. None if its work is done when a call returns.
    fn fault_records(&self) -> Result<Option<&[FaultRecord; FAULT_RECORDS]>> {
        Ok(None)
    }

    /// Generates, compiles and loads the code of a plan.
    fn prepare(&self, plan: &Plan) -> Result<Opaque>;

    /// Sizes the launches of one call of prepared code.
    fn schedule(&self, code: &Opaque, frame: &Frame) -> Result<Schedule>;

    /// Runs or queues the operators of a call.
    ///
    /// # Safety
    /// See the trait. The plan must admit the frame, and its buffers may overlap only as the plan allows.
    unsafe fn launch(&self, launch: &Launch, uses: &dyn MemoryUse, lifetime: Lifetime) -> Result<()>;

    /// The same, with a timer for each operator.
    ///
    /// # Safety
    /// As for [`Self::launch`].
    unsafe fn launch_timed(&self, launch: &Launch, uses: &dyn MemoryUse) -> Result<Vec<Timer>>;

    /// Captures calls without running them. Without a graph, the caller replays them one by one.
    ///
    /// # Safety
    /// As for [`Self::launch`], for as long as the graph is replayed.
    unsafe fn capture(&self, _launches: &[Launch]) -> Result<Option<Box<dyn Graph>>> {
        Ok(None)
    }

    /// Fails if another library is capturing a CUDA graph on this stream, and leaves that capture intact.
    ///
    /// # Safety
    /// The stream must be live.
    unsafe fn refuse_capture(&self, _foreign: u64) -> Result<()> {
        Ok(())
    }

    /// Sets bytes to zero.
    ///
    /// # Safety
    /// See the trait. No other thread or library may be using the bytes.
    unsafe fn clear(&self, address: u64, bytes: u64) -> Result<()>;

    /// Copies between regions of one size.
    ///
    /// # Safety
    /// See the trait. The regions must not overlap.
    unsafe fn copy(&self, from: Region, to: Region, uses: &dyn MemoryUse) -> Result<()>;

    /// The size of the largest piece of an upload or a download.
    fn piece_bytes(&self) -> u64;

    /// Has `fill` write the packed bytes of each piece in turn, and copies them to it. No lock is held during `fill`.
    /// With `overlap`, work that other threads queue meanwhile may run beside the copies.
    ///
    /// # Safety
    /// See the trait. No piece may exceed [`Self::piece_bytes`].
    unsafe fn upload(
        &self,
        pieces: &mut dyn Iterator<Item = Region>,
        uses: &dyn MemoryUse,
        overlap: bool,
        fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()>;

    /// Hands `drain` the packed bytes of each piece in turn. No lock is held during `drain`. `overlap` is as for
    /// [`Self::upload`].
    ///
    /// # Safety
    /// As for [`Self::upload`].
    unsafe fn download(
        &self,
        pieces: &mut dyn Iterator<Item = Region>,
        uses: &dyn MemoryUse,
        overlap: bool,
        drain: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()>;

    /// Frees the staging buffers that no transfer is using.
    fn release_staging(&self) {}

    /// Waits for the work so far.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    /// A timer for the work from now until the timer is called.
    fn start_timer(&self) -> Result<Timer>;
}
