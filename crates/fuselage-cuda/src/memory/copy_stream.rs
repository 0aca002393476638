//! Streams of their own for the transfers of a pass, so that blocks of rows cross the link, in both directions, while
//! others are computed.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::Result;
use crate::driver::stream::Stream;
use crate::memory::staging::{Stage, Staging};
use fuselage_runtime::Region;

/// The smallest pinned buffer of an upload. Larger ones are powers of two.
const MIN_STAGE_BYTES: u64 = 256 << 10;
/// The buffers of one size are used in turn once so many bytes of them, or so many of them, are spare. The host can
/// then run that far ahead of the link, and a buffer has left the cores' caches before it is filled again.
const SPARE: (u64, usize) = (48 << 20, 8);

/// Each stream is made at its first use.
#[derive(Default)]
pub(crate) struct CopyStreams {
    up: OnceLock<Arc<Stream>>,
    /// The spare buffers of uploads by their size, oldest first. A small piece so never waits for a large one's copy.
    spare: Mutex<HashMap<u64, VecDeque<Stage>>>,
    down: OnceLock<Staging>,
}

/// Of two threads that race here, the second drops what it has made.
fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}

impl CopyStreams {
    fn spare(&self) -> MutexGuard<'_, HashMap<u64, VecDeque<Stage>>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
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
        let stream = get_or_make(&self.up, || Stream::new(main.context).map(Arc::new))?;
        let mut earlier_work = Some(main.fence()?);
        let outcome = pieces.map(|region| {
            let size = region.bytes().next_power_of_two().max(MIN_STAGE_BYTES);
            let mut stage = self.oldest(size).map_or_else(|| Stage::new(stream, size), Ok)?;
            let outcome = stage.bytes(region.bytes()).and_then(&mut *fill).and_then(|()| {
                // The wait is queued only now, so that it holds up no copy of another thread.
                earlier_work.take().map_or(Ok(()), |fence| stream.queue(|on| fence.precede(on)))?;
                // SAFETY: the caller vouches for the region.
                unsafe { stage.copy(stage.region(&region), region, &[]) }
            });
            self.spare().entry(size).or_default().push_back(stage);
            outcome
        });
        // A transfer that failed may have been queued in part, so the streams are joined either way.
        outcome.collect::<Result<()>>().and(main.follow_uploads(stream))
    }

    /// A buffer of this size, unless there are too few of them.
    fn oldest(&self, size: u64) -> Option<Stage> {
        let enough = ((SPARE.0 / size) as usize).min(SPARE.1);
        self.spare().get_mut(&size).filter(|spare| spare.len() >= enough)?.pop_front()
    }

    /// Downloads after the work that is on `main` now. Later work does not wait for it.
    ///
    /// # Safety
    /// The regions must be valid device memory.
    pub unsafe fn download(
        &self,
        main: &Stream,
        pieces: &mut dyn Iterator<Item = Region>,
        drain: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let staging = get_or_make(&self.down, || Staging::new(Arc::new(Stream::new(main.context)?)))?;
        staging.stream.follow(main)?;
        // SAFETY: the caller vouches for the regions. A download that ends well has waited for its copies, and after
        // any other the pool's next user of the regions waits for them.
        unsafe { staging.download(pieces, &[], drain) }
            .or_else(|error| main.follow(&staging.stream).and(Err(error)))
    }

    /// Frees the buffers that no transfer is using.
    pub fn release(&self) {
        let spare = std::mem::take(&mut *self.spare());
        drop(spare);
        self.down.get().inspect(|staging| staging.release());
    }
}
