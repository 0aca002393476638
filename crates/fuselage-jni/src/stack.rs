//! A stack of our own for each calling thread.
//!
//! The JVM promises native code only some tens of kilobytes, and an overflow there kills the process. The parser,
//! the planner and NVRTC can need far more. Switching stacks costs nanoseconds, and only touched pages take memory.

use std::cell::Cell;
use std::ptr::NonNull;

use corosensei::stack::DefaultStack;
use corosensei::{ScopedCoroutine, Yielder};
use fuselage::ErrorKind;
use jni::{Env, JavaVM};

use crate::boundary::{Failure, Result};

/// The size of a main thread's stack on Linux, which is what libraries are tested with.
pub const STACK_BYTES: usize = 8 << 20;

type WayBack = Option<NonNull<Yielder<(), ()>>>;

thread_local! {
    /// A stack that is not in use. Java code that is called back may call us again, and then needs another.
    static SPARE: Cell<Option<DefaultStack>> = const { Cell::new(None) };
    /// Leads to the thread's own stack, and is set exactly while the thread runs on a large one.
    static WAY_BACK: Cell<WayBack> = const { Cell::new(None) };
}

/// Puts the way back as it was, also after a panic.
struct Restore(WayBack);

impl Drop for Restore {
    fn drop(&mut self) {
        WAY_BACK.set(self.0);
    }
}

/// Runs `work` on a large stack.
///
/// The JVM's checks for overflow and its stack walks assume the thread's own stack, so `work` must make its JNI calls
/// through [`in_java`]. The `Send` bound catches the mistake of capturing an `Env`.
pub fn on_large_stack<T>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let mut stack = SPARE.take().map_or_else(|| DefaultStack::new(STACK_BYTES), Ok).map_err(|error| {
        Failure::new(ErrorKind::OutOfMemory, format!("out of memory: no room for a stack: {error}"))
    })?;
    let coroutine = ScopedCoroutine::with_stack(&mut stack, |yielder: &Yielder<(), ()>, ()| {
        let _restore = Restore(WAY_BACK.replace(Some(yielder.into())));
        work()
    });
    let outcome = coroutine.scope(|mut coroutine| coroutine.resume(()).as_return());
    SPARE.set(Some(stack));
    outcome.expect("the work is never suspended")
}

/// Makes JNI calls on the thread's own stack, from whichever it is on. It fails on a thread that is not Java's.
pub fn in_java<T>(work: impl FnOnce(&mut Env) -> Result<T> + Send) -> Result<T> {
    let call = || JavaVM::singleton()?.with_local_frame(jni::DEFAULT_LOCAL_FRAME_CAPACITY, work);
    let restore = Restore(WAY_BACK.take());
    match restore.0 {
        // SAFETY: the pointer is set only while this thread runs in the coroutine whose yielder it is.
        Some(yielder) => unsafe { yielder.as_ref() }.on_parent_stack(call),
        None => call(),
    }
}
