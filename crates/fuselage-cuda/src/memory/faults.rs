//! The records in which kernels leave their faults. They lie in pinned memory, so reading them takes no copy.

use std::ptr;
use std::sync::Arc;

use fuselage_plan::FaultRecord;
use fuselage_runtime::FAULT_RECORDS;

use crate::Result;
use crate::driver::api::driver;
use crate::driver::context::Handle;
use crate::driver::stream::Stream;

type Records = [FaultRecord; FAULT_RECORDS];

/// With unified addressing, kernels reach the records at the addresses that they have on the host.
pub(crate) struct PinnedRecords {
    stream: Arc<Stream>,
    start: Handle<Records>,
}

impl PinnedRecords {
    pub fn new(stream: &Arc<Stream>) -> Result<Self> {
        let (_current, mut start) = (stream.context.enter()?, ptr::null_mut());
        // SAFETY: the context is current, and the bytes that are zeroed were just allocated.
        unsafe {
            driver!(cuMemHostAlloc(&mut start, size_of::<Records>(), 0))?;
            start.cast::<Records>().write_bytes(0, 1);
        }
        Ok(Self { stream: stream.clone(), start: Handle(start.cast()) })
    }

    pub fn get(&self) -> &Records {
        // SAFETY: the memory is aligned to a page, lives as long as `self`, and holds only atomics.
        unsafe { &*self.start.0 }
    }
}

impl Drop for PinnedRecords {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and the stream is past every kernel that uses it.
        self.stream.release_when_idle(|| unsafe { driver!(cuMemFreeHost(self.start.0.cast())) });
    }
}
