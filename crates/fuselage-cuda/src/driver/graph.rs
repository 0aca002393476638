//! CUDA graphs: many launches for the price of one.

use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED};

use crate::driver::api::driver;
use crate::driver::api::released;
use crate::driver::context::Handle;
use crate::driver::stream::Stream;
use crate::{Result, StreamRef};
use fuselage_runtime::Lifetime;

/// Captured work, ready to be launched.
pub(crate) struct Graph {
    /// The engine's stream, on which it is replayed.
    stream: Arc<Stream>,
    raw: Handle<sys::CUgraphExec_st>,
}

impl Graph {
    /// Captures on a stream of its own, so that other threads can go on using the engine's.
    pub fn capture(main: &Arc<Stream>, work: impl FnOnce(StreamRef) -> Result<()>) -> Result<Self> {
        Stream::new(main.context)?.queue(|stream| {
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
                outcome.map(|()| Self { stream: main.clone(), raw: Handle(raw) })
            }
        })
    }
}

impl fuselage_runtime::Graph for Graph {
    unsafe fn replay(&self, foreign: &[u64]) -> Result<()> {
        // SAFETY: the caller vouches for the streams and for what the graph uses. The stream's mutex keeps other
        // launches of the graph out.
        unsafe {
            self.stream.queue_between(foreign, Lifetime::Call, |stream| {
                driver!(cuGraphLaunch(self.raw.0, stream.raw))
            })
        }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the graph is ours. The driver lets a launch in flight finish.
        self.stream.context.release(|| unsafe { driver!(cuGraphExecDestroy(self.raw.0)) });
    }
}
