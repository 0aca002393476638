//! An engine's stream, its events, and its ordering with the streams of other libraries.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use cudarc::driver::sys::{self, CUevent_flags, CUresult, CUstreamCaptureStatus};
use smallvec::SmallVec;

use crate::driver::api::{api, driver};
use crate::driver::context::{Context, Handle};
use crate::{Error, Result};
use fuselage_runtime::{Lifetime, interrupt};

/// A wait that can be interrupted spins for this long, so that short waits lose nothing, and then sleeps between polls.
const SPIN: Duration = Duration::from_millis(2);
const POLL_INTERVAL: Duration = Duration::from_micros(50);
/// `CU_STREAM_LEGACY`: the context's default stream, which nobody creates or destroys.
const DEFAULT_STREAM: sys::CUstream = ptr::without_provenance_mut(1);

/// A stream that work may be queued on, while its context is current.
#[derive(Clone, Copy)]
pub struct StreamRef<'a> {
    pub(crate) raw: sys::CUstream,
    _while_entered: PhantomData<&'a ()>,
}

impl StreamRef<'_> {
    pub(crate) fn new(raw: sys::CUstream) -> Self {
        Self { raw, _while_entered: PhantomData }
    }

    pub(crate) fn is_capturing(self) -> Result<bool> {
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: a `StreamRef` is a live stream.
        unsafe { driver!(cuStreamIsCapturing(self.raw, &mut status)) }?;
        Ok(status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }
}

pub(crate) fn not_capturable() -> Error {
    let why = "a borrowed matrix's stream is capturing a graph, and only a bound program can be captured";
    Error::Argument(format!("{why}: bind it before the capture starts"))
}

/// A point in a stream.
pub struct Event {
    context: Context,
    raw: Handle<sys::CUevent_st>,
}

impl Event {
    pub(crate) fn new(context: Context) -> Result<Self> {
        Self::with_flags(context, CUevent_flags::CU_EVENT_DISABLE_TIMING)
    }

    pub(crate) fn timed(context: Context) -> Result<Self> {
        Self::with_flags(context, CUevent_flags::CU_EVENT_DEFAULT)
    }

    fn with_flags(context: Context, flags: CUevent_flags) -> Result<Self> {
        let (_current, mut raw) = (context.enter()?, ptr::null_mut());
        // SAFETY: the context is current.
        unsafe { driver!(cuEventCreate(&mut raw, flags as u32)) }?;
        Ok(Self { context, raw: Handle(raw) })
    }

    pub(crate) fn record(&self, stream: StreamRef) -> Result<()> {
        // SAFETY: both are live.
        unsafe { driver!(cuEventRecord(self.raw.0, stream.raw)) }
    }

    /// Makes later work on `after` wait for the work so far on `before`. The event is free again at once.
    pub(crate) fn order(&self, before: StreamRef, after: StreamRef) -> Result<()> {
        self.record(before).and_then(|()| self.precede(after))
    }

    /// Makes later work on `stream` wait for the last record.
    pub(crate) fn precede(&self, stream: StreamRef) -> Result<()> {
        // SAFETY: both are live.
        unsafe { driver!(cuStreamWaitEvent(stream.raw, self.raw.0, 0)) }
    }

    /// Waits until the stream has passed the last record, if there was one, or until the thread is interrupted.
    pub fn wait(&self) -> Result<()> {
        if !interrupt::is_armed() {
            let _current = self.context.enter()?;
            // SAFETY: the event is live.
            return unsafe { driver!(cuEventSynchronize(self.raw.0)) };
        }
        interrupt::check()?;
        let (_current, start) = (self.context.enter()?, Instant::now());
        loop {
            // SAFETY: the event is live.
            let status = unsafe { (api().cuEventQuery)(self.raw.0) };
            if !status.is(CUresult::CUDA_ERROR_NOT_READY) {
                return status.check("cuEventQuery");
            } else if start.elapsed() < SPIN {
                std::hint::spin_loop();
            } else {
                interrupt::check()?;
                thread::sleep(POLL_INTERVAL);
            }
        }
    }

    /// Waits for this event, and returns the time since `start`. Both must be timed.
    pub(crate) fn since(&self, start: &Event) -> Result<Duration> {
        self.wait()?;
        let (_current, mut milliseconds) = (self.context.enter()?, 0.0);
        // SAFETY: both are live, and the driver writes one number.
        unsafe { driver!(cuEventElapsedTime(&mut milliseconds, start.raw.0, self.raw.0)) }?;
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours. The driver keeps it for as long as queued work needs it.
        self.context.release(|| unsafe { driver!(cuEventDestroy_v2(self.raw.0)) });
    }
}

/// The default stream, or one of our own that does not synchronise with it.
pub(crate) struct Stream {
    pub context: Context,
    raw: Handle<sys::CUstream_st>,
    /// Held while one call's work is queued, so that calls never interleave.
    queuing: Mutex<Queuing>,
}

struct Queuing {
    /// Orders other streams.
    event: Event,
    /// See [`Stream::fence`]. New work ends it.
    fence: Option<Arc<Event>>,
    /// Whether other libraries know the stream, and may queue work that we do not see.
    is_shared: bool,
}

impl Stream {
    pub fn new(context: Context) -> Result<Self> {
        Self::with_priority(context, 0)
    }

    pub fn default_of(context: Context) -> Result<Self> {
        let queuing = Mutex::new(Queuing { event: Event::new(context)?, fence: None, is_shared: true });
        Ok(Self { context, raw: Handle(DEFAULT_STREAM), queuing })
    }

    /// Kernels on a stream of higher priority are scheduled first. The driver clamps the priority.
    pub fn with_priority(context: Context, priority: u8) -> Result<Self> {
        let queuing = Mutex::new(Queuing { event: Event::new(context)?, fence: None, is_shared: false });
        let (_current, mut raw) = (context.enter()?, ptr::null_mut());
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the context is current.
        unsafe { driver!(cuStreamCreateWithPriority(&mut raw, flags, -i32::from(priority))) }?;
        Ok(Self { context, raw: Handle(raw), queuing })
    }

    /// The `CUstream`, for another library.
    pub fn share(&self) -> u64 {
        self.lock().is_shared = true;
        self.raw.0 as u64
    }

    fn lock(&self) -> MutexGuard<'_, Queuing> {
        self.queuing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_for_work(&self) -> MutexGuard<'_, Queuing> {
        let mut queuing = self.lock();
        queuing.fence = None;
        queuing
    }

    /// Queues `work` on this stream alone.
    pub fn queue<R>(&self, work: impl FnOnce(StreamRef) -> Result<R>) -> Result<R> {
        let _current = self.context.enter()?;
        let _queuing = self.lock_for_work();
        work(StreamRef::new(self.raw.0))
    }

    /// Queues `work` after all that is on the `foreign` streams, and before all that comes on them later.
    ///
    /// # Safety
    /// `foreign` must be live streams of this context.
    pub unsafe fn queue_between<R>(
        &self,
        foreign: &[u64],
        lifetime: Lifetime,
        work: impl FnOnce(StreamRef) -> Result<R>,
    ) -> Result<R> {
        if foreign.is_empty() {
            return self.queue(work);
        }
        let _current = self.context.enter()?;
        let mut others: SmallVec<[StreamRef; 4]> =
            foreign.iter().map(|&raw| StreamRef::new(raw as sys::CUstream)).collect();
        let capturing = others
            .iter()
            .try_fold(0, |count, stream| stream.is_capturing().map(|is| count + usize::from(is)))?;
        let stream = match capturing {
            0 => StreamRef::new(self.raw.0),
            _ if lifetime == Lifetime::Call => return Err(not_capturable()),
            // An event would draw our own stream, with every other thread's work, into the caller's capture.
            all if all == others.len() => others[0],
            _ => {
                let why = "some of the borrowed matrices' streams are capturing a graph, and some are not";
                return Err(Error::Argument(why.into()));
            }
        };
        others.retain(|other| other.raw != stream.raw);
        let event = &self.lock_for_work().event;
        others.iter().try_for_each(|&other| event.order(other, stream))?;
        // Work that failed may have been queued in part, so the streams are ordered either way.
        let outcome = work(stream);
        let ordered = others.iter().try_for_each(|&other| event.order(stream, other));
        outcome.and_then(|value| ordered.map(|()| value))
    }

    /// Makes later work on this stream wait for the work so far on `other`.
    pub fn follow(&self, other: &Self) -> Result<()> {
        let _current = self.context.enter()?;
        let event = &self.lock_for_work().event;
        event.order(StreamRef::new(other.raw.0), StreamRef::new(self.raw.0))
    }

    /// An event after the work so far, which does not wait for the uploads that the stream has followed since.
    ///
    /// An upload that waited for those would wait for the one before it by way of this stream, and the link would idle
    /// for that round trip. Their own stream keeps them in order anyway.
    pub fn fence(&self) -> Result<Arc<Event>> {
        let _current = self.context.enter()?;
        self.fence_under(&mut self.lock())
    }

    fn fence_under(&self, queuing: &mut Queuing) -> Result<Arc<Event>> {
        if let Some(fence) = queuing.fence.as_ref().filter(|_| !queuing.is_shared) {
            return Ok(fence.clone());
        }
        let fence = Event::new(self.context)?;
        fence.record(StreamRef::new(self.raw.0))?;
        Ok(queuing.fence.insert(Arc::new(fence)).clone())
    }

    /// As [`follow`](Self::follow), for the one stream that waits for this one's [fences](Self::fence).
    pub fn follow_uploads(&self, uploads: &Self) -> Result<()> {
        let (_current, mut queuing) = (self.context.enter()?, self.lock());
        let fenced = self.fence_under(&mut queuing).map(drop);
        queuing.event.order(StreamRef::new(uploads.raw.0), StreamRef::new(self.raw.0)).and(fenced)
    }

    /// Waits for the work so far, or until the thread is interrupted.
    pub fn wait(&self) -> Result<()> {
        if !interrupt::is_armed() {
            return self.drain();
        }
        let event = Event::new(self.context)?;
        self.queue(|stream| event.record(stream))?;
        event.wait()
    }

    /// Waits for the work so far, whatever happens.
    pub fn drain(&self) -> Result<()> {
        let _current = self.context.enter()?;
        // SAFETY: the stream is live.
        unsafe { driver!(cuStreamSynchronize(self.raw.0)) }
    }

    /// Runs a destructor's calls once no queued work can need what they free.
    pub fn release_when_idle(&self, calls: impl FnOnce() -> Result<()>) {
        self.context.release(|| self.drain().and(calls()));
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.raw.0 != DEFAULT_STREAM {
            // SAFETY: the stream is ours. The driver lets queued work finish.
            self.context.release(|| unsafe { driver!(cuStreamDestroy_v2(self.raw.0)) });
        }
    }
}
