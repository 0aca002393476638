//! Calls that are recorded once and replayed many times.
//!
//! The calls are first collected on the host, and then captured on a stream of their own. So the engine's stream
//! is never in capture mode, and other threads go on using it.

use std::fmt;
use std::sync::Arc;

use fuselage_runtime::{Graph, Lifetime, MemoryUse};

use crate::backend::Core;
use crate::program::call::Call;
use crate::{Error, Result};

/// Fails if this thread is recording for that engine, since `what` would happen now and not at each replay.
pub(crate) fn refuse(core: &Core, what: &str) -> Result<()> {
    if core.recordings.is_set() {
        return Err(Error::argument(format!(
            "{what} cannot be captured: only programs with dense results can"
        )));
    }
    Ok(())
}

/// The calls of an [`Engine::capture`](crate::Engine::capture). It keeps their matrices and kernels alive.
///
/// [Borrowed](crate::Engine::borrow) memory must outlive it, unless the matrix was given an
/// [owner](crate::Engine::borrow_with_owner).
pub struct Recording {
    graph: Option<Box<dyn Graph>>,
    calls: Vec<Call>,
    streams: Vec<u64>,
    launches: u64,
    core: Arc<Core>,
}

impl Recording {
    pub(crate) fn capture(core: &Arc<Core>, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        if core.recordings.is_set() {
            return Err(Error::argument("this thread is capturing already"));
        }
        let (outcome, calls) = core.recordings.scoped(Some(Vec::new()), work);
        let calls = outcome.map(|()| calls.unwrap_or_default())?;
        let launches = calls.iter().map(|call| call.schedule.launches).sum();
        let places: Vec<_> = calls.iter().map(Call::places).collect();
        let all = calls.iter().zip(&places).flat_map(|(call, places)| call.launches(places));
        let graph = match launches {
            0 => None,
            // SAFETY: see `Call::launches`. The recording keeps the calls for as long as the graph.
            _ => unsafe { core.backend.capture(&Vec::from_iter(all.map(|(launch, _)| launch))) }?,
        };
        let mut streams: Vec<_> = calls.iter().flat_map(|call| call.uses.streams()).collect();
        streams.sort_unstable();
        streams.dedup();
        Ok(Self { graph, calls, streams, launches, core: core.clone() })
    }

    /// Runs the calls again, on what their matrices hold now.
    pub fn replay(&self) -> Result<()> {
        refuse(&self.core, "a replay")?;
        let Some(graph) = self.graph.as_ref().filter(|_| !self.core.profiles.is_set()) else {
            return self.calls.iter().try_for_each(|call| call.launch(&self.core, Lifetime::Call));
        };
        // SAFETY: the calls keep the streams, memory and kernels alive, and those are freed in the stream's order.
        unsafe { graph.replay(&self.streams) }?;
        self.core.totals.launches.add(self.launches);
        self.calls.iter().try_for_each(|call| call.reporter.launched(&self.core, &call.uses))
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Recording").field("calls", &self.calls.len()).finish()
    }
}
