//! Times queued work on the device, without waiting for it.

use std::time::Duration;

use crate::driver::stream::Event;
use crate::{Gpu, Result, StreamRef};

/// The events before and after some work on a stream.
pub struct EventTimer {
    start: Event,
    end: Event,
}

impl Gpu {
    /// Records events before and after what `work` queues on `stream`.
    pub fn timer(&self, stream: StreamRef, work: impl FnOnce() -> Result<()>) -> Result<EventTimer> {
        let (start, end) = (Event::timed(self.stream.context)?, Event::timed(self.stream.context)?);
        start.record(stream)?;
        work()?;
        end.record(stream)?;
        Ok(EventTimer { start, end })
    }
}

impl EventTimer {
    /// Waits for the work, and gives the time that it took.
    pub fn time(&self) -> Result<Duration> {
        self.end.wait()?;
        self.end.since(&self.start)
    }
}
