//! A stack of our own for each calling thread.
//!
//! The JVM promises native code only some tens of kilobytes, and an overflow there kills the process. The parser,
//! the planner and NVRTC can need far more. Switching stacks costs nanoseconds, and only touched pages take memory.

use std::cell::RefCell;

use corosensei::stack::DefaultStack;
use fuselage::ErrorKind;

use crate::boundary::{Failure, Result};

/// The size of a main thread's stack on Linux, which is what libraries are tested with.
pub const STACK_BYTES: usize = 8 << 20;

thread_local! {
    static STACK: RefCell<Option<DefaultStack>> = const { RefCell::new(None) };
}

/// Runs `work` on this thread's large stack.
///
/// The JVM's checks for overflow and its stack walks assume the thread's own stack, so `work` must make no JNI call.
/// The `Send` bound only catches the mistake of capturing an `Env`; any code can get one from `JavaVM::singleton`.
/// The rule holds because the engine calls back into this crate in just two ways: the logger, which only queues its
/// records, and the poll in `interrupt`, which checks [`is_on_large_stack`] first.
pub fn on_large_stack<T>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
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

/// Whether this thread is inside [`on_large_stack`].
pub fn is_on_large_stack() -> bool {
    STACK.with(|stack| stack.try_borrow().is_err())
}
