//! Lets a caller end the waits of its own thread, as a JVM does when a thread is interrupted.

use std::cell::RefCell;
use std::rc::Rc;

use crate::{Error, Result};

type Poll = Option<Rc<dyn Fn() -> bool>>;

thread_local! {
    static POLL: RefCell<Poll> = const { RefCell::new(None) };
}

/// Runs `work`. Once `poll` returns true, each transfer or wait for the device that `work` makes on this thread
/// ends with an "interrupted" error. Queued work goes on, and the engine stays usable.
pub fn interruptible<R>(poll: impl Fn() -> bool + 'static, work: impl FnOnce() -> R) -> R {
    struct Restore(Poll);
    impl Drop for Restore {
        fn drop(&mut self) {
            POLL.set(self.0.take());
        }
    }
    let _restore = Restore(POLL.replace(Some(Rc::new(poll))));
    work()
}

/// Whether this thread is inside [`interruptible`].
pub fn is_armed() -> bool {
    POLL.with_borrow(Option::is_some)
}

/// Fails if this thread's poll asks to stop.
pub fn check() -> Result<()> {
    match POLL.with_borrow(Clone::clone) {
        Some(poll) if poll() => Err(Error::Interrupted),
        _ => Ok(()),
    }
}
