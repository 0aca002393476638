//! CUDA graphs: many launches for the price of one.

use std::ptr;

use cudarc::driver::sys::{self, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED};

use crate::driver::api::driver;
use crate::driver::context::{Context, Handle};
use crate::driver::stream::Stream;
use crate::error::released;
use crate::{Result, StreamRef};

/// Captured work, ready to be launched.
pub struct Graph {
    context: Context,
    raw: Handle<sys::CUgraphExec_st>,
}

impl Graph {
    /// Captures on a stream of its own, so that other threads can go on using the engine's.
    pub(crate) fn capture(context: Context, work: impl FnOnce(StreamRef) -> Result<()>) -> Result<Self> {
        Stream::new(context)?.queue(|stream| {
            let (mut graph, mut raw) = (ptr::null_mut(), ptr::null_mut());
            // SAFETY: the stream is ours alone. The capture is ended, and its graph destroyed, on every path.
            unsafe {
                driver!(cuStreamBeginCapture_v2(stream.raw, CU_STREAM_CAPTURE_MODE_RELAXED))?;
                let outcome = work(stream)
                    .and(driver!(cuStreamEndCapture(stream.raw, &mut graph)))
                    .and_then(|()| driver!(cuGraphInstantiateWithFlags(&mut raw, graph, 0)));
                if !graph.is_null() {
                    released(driver!(cuGraphDestroy(graph)));
                }
                outcome.map(|()| Self { context, raw: Handle(raw) })
            }
        })
    }

    /// Queues the captured work.
    ///
    /// # Safety
    /// All memory and kernels that it uses must stay valid until it is done.
    pub unsafe fn launch(&self, stream: StreamRef) -> Result<()> {
        // SAFETY: the caller vouches for what the graph uses, and the stream's mutex keeps other launches out.
        unsafe { driver!(cuGraphLaunch(self.raw.0, stream.raw)) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the graph is ours. The driver lets a launch in flight finish.
        self.context.release(|| unsafe { driver!(cuGraphExecDestroy(self.raw.0)) });
    }
}
