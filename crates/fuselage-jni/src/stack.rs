//! A stack of our own for each calling thread.
//!
//! The JVM promises native code only some tens of kilobytes, and an overflow there kills the process. The parser,
//! the planner and NVRTC can need far more. Switching stacks costs nanoseconds, and only touched pages take memory.

use std::cell::RefCell;

use corosensei::stack::DefaultStack;
use fuselage::ErrorKind;

use crate::boundary::{Failure, Result};

/// That of a main thread on Linux, which is what libraries are tested with.
pub const STACK_BYTES: usize = 8 << 20;

thread_local! {
    static STACK: RefCell<Option<DefaultStack>> = const { RefCell::new(None) };
}

/// Runs `work` on this thread's large stack. The JVM does not know that stack, so `work` must make no JNI call;
/// `Send` keeps an `Env` out of it.
pub fn roomy<T>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    STACK.with_borrow_mut(|stack| {
        let stack = match stack {
            Some(stack) => stack,
            None => stack.insert(DefaultStack::new(STACK_BYTES).map_err(|error| {
                Failure::new(ErrorKind::OutOfMemory, format!("out of memory: no room for a stack: {error}"))
            })?),
        };
        corosensei::on_stack(stack, work)
    })
}

/// Whether this thread is inside [`roomy`].
pub fn is_switched() -> bool {
    STACK.with(|stack| stack.try_borrow().is_err())
}
