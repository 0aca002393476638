//! A second stream for uploads, so that a block of rows crosses the link while the last one is computed.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::Result;
use crate::driver::stream::Stream;
use crate::memory::staging::Staging;
use fuselage_runtime::Region;

type Opened = Arc<(Arc<Stream>, Staging)>;

/// The stream and its pinned buffers, which are made at the first use.
#[derive(Default)]
pub(crate) struct CopyStream(Mutex<Option<Opened>>);

impl CopyStream {
    fn slot(&self) -> MutexGuard<'_, Option<Opened>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn open(&self, main: &Stream) -> Result<Opened> {
        let mut slot = self.slot();
        if let Some(opened) = &*slot {
            return Ok(opened.clone());
        }
        let stream = Arc::new(Stream::new(main.context)?);
        let staging = Staging::new(stream.clone())?;
        staging.fill_ring()?;
        Ok(slot.insert(Arc::new((stream, staging))).clone())
    }

    /// Uploads after the work that is on `main` now, and before the work that comes on it after the return. So
    /// the pool may treat the regions as if only `main` had used them.
    ///
    /// # Safety
    /// The regions must be valid device memory.
    pub unsafe fn upload(
        &self,
        main: &Stream,
        pieces: &mut dyn Iterator<Item = Region>,
        fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (stream, staging) = &*self.open(main)?;
        stream.follow(main)?;
        // SAFETY: the caller vouches for the regions.
        let outcome = unsafe { staging.upload(pieces, &[], fill) };
        // A transfer that failed may have been queued in part, so the streams are joined either way.
        let joined = main.follow(stream);
        outcome.and(joined)
    }

    /// Frees the stream and its buffers, once no transfer is using them.
    pub fn release(&self) {
        let opened = self.slot().take();
        drop(opened);
    }
}
