//! Times queued work on the device, without waiting for it.

use std::time::Duration;

use crate::stream::Event;
use crate::{Gpu, Lane, Result};

/// The two ends of some work on a stream.
pub struct Lap {
    start: Event,
    end: Event,
}

impl Gpu {
    /// Marks the ends of what `work` queues on `lane`.
    pub fn lap(&self, lane: Lane, work: impl FnOnce() -> Result<()>) -> Result<Lap> {
        let (start, end) = (Event::timed(self.stream.context)?, Event::timed(self.stream.context)?);
        start.record(lane)?;
        work()?;
        end.record(lane)?;
        Ok(Lap { start, end })
    }
}

impl Lap {
    /// Waits for the work, and gives the time that it took.
    pub fn time(&self) -> Result<Duration> {
        self.end.wait()?;
        self.end.since(&self.start)
    }
}
