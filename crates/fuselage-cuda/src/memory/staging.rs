//! Transfers through pinned buffers that are used in turn, so that the host fills or drains one while the
//! device copies another.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{ptr, slice};

use crate::Result;
use crate::driver::api::driver;
use crate::driver::context::Handle;
use crate::driver::stream::{Event, Stream};
use fuselage_runtime::{Lifetime, Region};

/// The size of a pinned buffer, and so of the largest piece of a transfer. Each piece wakes the threads that
/// copy it.
pub const STAGE_BYTES: u64 = 16 << 20;
/// The buffers that one transfer uses in turn.
const STAGES_IN_FLIGHT: usize = 3;

/// A pinned buffer, and the event of the last copy that used it.
pub(super) struct Stage {
    stream: Arc<Stream>,
    start: Handle<u8>,
    size: u64,
    copied: Event,
}

impl Stage {
    pub fn new(stream: &Arc<Stream>, size: u64) -> Result<Self> {
        let copied = Event::new(stream.context)?;
        let (_current, mut start) = (stream.context.enter()?, ptr::null_mut());
        // SAFETY: the context is current, and the bytes that are zeroed were just allocated.
        unsafe {
            driver!(cuMemHostAlloc(&mut start, size as usize, 0))?;
            start.cast::<u8>().write_bytes(0, size as usize);
        }
        Ok(Self { stream: stream.clone(), start: Handle(start.cast()), size, copied })
    }

    /// The first `length` bytes, once the device has finished with them.
    pub fn bytes(&mut self, length: u64) -> Result<&mut [u8]> {
        assert!(length <= self.size);
        self.copied.wait()?;
        // SAFETY: the buffer is initialised and this long, and no copy that uses it is queued.
        Ok(unsafe { slice::from_raw_parts_mut(self.start.0, length as usize) })
    }

    pub fn region(&self, like: &Region) -> Region {
        assert!(like.bytes() <= self.size);
        like.packed_at(self.start.0 as u64)
    }

    /// # Safety
    /// As for [`Staging::upload`].
    pub unsafe fn copy(&self, from: Region, to: Region, foreign: &[u64]) -> Result<()> {
        // SAFETY: the caller vouches for the device's side, and the event guards ours.
        unsafe {
            self.stream.queue_between(foreign, Lifetime::Call, |stream| {
                stream.copy(from, to).and(self.copied.record(stream))
            })
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        // SAFETY: the buffer is ours, and the stream is past every copy that uses it.
        self.stream.release_when_idle(|| unsafe { driver!(cuMemFreeHost(self.start.0.cast())) });
    }
}

/// The pinned buffers of one stream.
pub(crate) struct Staging {
    pub(super) stream: Arc<Stream>,
    spare: Mutex<VecDeque<Stage>>,
}

/// The buffers of one transfer, oldest first. They go back when it ends, even with copies still queued.
struct Ring<'a> {
    staging: &'a Staging,
    stages: VecDeque<Stage>,
}

impl Ring<'_> {
    /// Makes the next buffer the newest.
    fn advance(&mut self) -> Result<&mut Stage> {
        let next = match self.stages.len() {
            STAGES_IN_FLIGHT => self.stages.pop_front(),
            _ => self.staging.spare().pop_front(),
        };
        let next = next.map_or_else(|| Stage::new(&self.staging.stream, STAGE_BYTES), Ok)?;
        Ok(self.stages.push_back_mut(next))
    }
}

impl Drop for Ring<'_> {
    fn drop(&mut self) {
        self.staging.spare().append(&mut self.stages);
    }
}

impl Staging {
    /// Starts with one buffer, so that reading a first result does not pay for pinning.
    pub fn new(stream: Arc<Stream>) -> Result<Self> {
        Ok(Self { spare: Mutex::new([Stage::new(&stream, STAGE_BYTES)?].into()), stream })
    }

    fn spare(&self) -> MutexGuard<'_, VecDeque<Stage>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Frees the buffers that no transfer is using.
    pub fn release(&self) {
        let spare = std::mem::take(&mut *self.spare());
        drop(spare);
    }

    /// # Safety
    /// The regions must be valid device memory, and `foreign` live streams.
    pub unsafe fn upload(
        &self,
        pieces: &mut dyn Iterator<Item = Region>,
        foreign: &[u64],
        fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let mut ring = Ring { staging: self, stages: VecDeque::new() };
        for region in pieces {
            let stage = ring.advance()?;
            fill(stage.bytes(region.bytes())?)?;
            // SAFETY: the caller vouches for the region and the streams.
            unsafe { stage.copy(stage.region(&region), region, foreign) }?;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::upload`].
    pub unsafe fn download(
        &self,
        pieces: &mut dyn Iterator<Item = Region>,
        foreign: &[u64],
        drain: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut ring = Ring { staging: self, stages: VecDeque::new() };
        // The lengths of the pieces that lie in the ring's newest buffers.
        let mut queued = VecDeque::new();
        loop {
            while queued.len() < STAGES_IN_FLIGHT
                && let Some(region) = pieces.next()
            {
                let stage = ring.advance()?;
                // SAFETY: the caller vouches for the region and the streams. Earlier copies of the buffer are
                // ahead of this one on the stream.
                unsafe { stage.copy(region, stage.region(&region), foreign) }?;
                queued.push_back(region.bytes());
            }
            let oldest = ring.stages.len() - queued.len();
            let Some(length) = queued.pop_front() else { return Ok(()) };
            drain(ring.stages[oldest].bytes(length)?)?;
        }
    }
}
