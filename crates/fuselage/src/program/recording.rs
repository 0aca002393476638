//! Calls that are recorded once and replayed many times.
//!
//! The calls are first collected on the host, and then captured on a stream of their own. So the engine's stream
//! is never in capture mode, and other threads go on using it.

use std::cell::RefCell;
use std::sync::Arc;
use std::{fmt, ptr};

use fuselage_cuda::Lifetime;

use crate::backend::Core;
use crate::program::call::Call;
use crate::tools::profile;
use crate::{Error, Result};

thread_local! {
    /// The engine that this thread is recording, and its calls so far.
    static OPEN: RefCell<Option<(*const Core, Vec<Call>)>> = const { RefCell::new(None) };
}

/// Adds a call to this thread's recording, if it is making one for that engine.
pub(crate) fn record(core: &Core, call: &Call) -> bool {
    OPEN.with_borrow_mut(|open| {
        open.as_mut()
            .filter(|(engine, _)| ptr::eq(*engine, core))
            .map(|(_, calls)| calls.push(call.clone()))
            .is_some()
    })
}

/// Fails if this thread is recording for that engine, since `what` would happen now and not at each replay.
pub(crate) fn refuse(core: &Core, what: &str) -> Result<()> {
    if OPEN.with_borrow(|open| open.as_ref().is_some_and(|(engine, _)| ptr::eq(*engine, core))) {
        return Err(Error::argument(format!(
            "{what} cannot be captured: only programs with dense results can"
        )));
    }
    Ok(())
}

/// Runs `work` as if this thread were not recording.
pub(crate) fn aside<R>(work: impl FnOnce() -> R) -> R {
    let open = OPEN.take();
    let outcome = work();
    OPEN.set(open);
    outcome
}

/// The calls of an [`Engine::capture`](crate::Engine::capture). It keeps their matrices and kernels alive.
pub struct Recording {
    graph: Option<fuselage_cuda::Graph>,
    calls: Vec<Call>,
    streams: Vec<u64>,
    launches: u64,
    core: Arc<Core>,
}

impl Recording {
    pub(crate) fn capture(core: &Arc<Core>, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        /// Ends the recording even if the caller's code panics.
        struct Close;
        impl Drop for Close {
            fn drop(&mut self) {
                OPEN.take();
            }
        }
        if OPEN.with_borrow(Option::is_some) {
            return Err(Error::argument("this thread is capturing already"));
        }
        OPEN.set(Some((Arc::as_ptr(core), Vec::new())));
        let _close = Close;
        work()?;
        let calls = OPEN.take().map(|(_, calls)| calls).unwrap_or_default();
        let launches = calls.iter().map(Call::launches).sum();
        let graph = core.gpu().filter(|_| launches > 0).map(|gpu| {
            // SAFETY: the recording keeps the calls for as long as the graph.
            gpu.capture(|stream| calls.iter().try_for_each(|call| unsafe { call.queue(stream) }))
        });
        let mut streams: Vec<_> = calls.iter().flat_map(|call| call.uses.streams()).collect();
        streams.sort_unstable();
        streams.dedup();
        Ok(Self { graph: graph.transpose()?, calls, streams, launches, core: core.clone() })
    }

    /// Runs the calls again, on what their matrices hold now.
    pub fn replay(&self) -> Result<()> {
        refuse(&self.core, "a replay")?;
        let (Some(gpu), Some(graph)) =
            (self.core.gpu().filter(|_| !profile::is_open(&self.core)), &self.graph)
        else {
            return self.calls.iter().try_for_each(|call| call.launch(&self.core, Lifetime::Call));
        };
        // SAFETY: the calls keep the streams, memory and kernels alive, and those are freed in the stream's order.
        unsafe { gpu.queue(&self.streams, Lifetime::Call, |stream| graph.launch(stream)) }?;
        self.core.totals.launches.add(self.launches);
        Ok(())
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Recording").field("calls", &self.calls.len()).finish()
    }
}
