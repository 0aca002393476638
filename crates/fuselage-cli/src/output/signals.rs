//! Ctrl-C, a closed terminal and a request to end leave no half-written file.

use fuselage_io::Staged;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::failure::{Failure, Result};

/// From now on, each of these signals deletes the files that are being written, and then ends the process as it would have.
pub fn clean_up_on_signal() -> Result<()> {
    let failed = |error| Failure::new(error).about("cannot watch for Ctrl-C");
    // `nohup` ignores SIGHUP so that the command outlives its terminal, and a shell ignores SIGQUIT for a background job.
    let unless_ignored = [SIGHUP, SIGQUIT].into_iter().filter(|&signal| !is_ignored(signal));
    let mut signals = Signals::new(unless_ignored.chain([SIGINT, SIGTERM])).map_err(failed)?;
    let watch = move || {
        signals.forever().try_for_each(|signal| Staged::abandon_all(|| emulate_default_handler(signal)))
    };
    std::thread::Builder::new().name("signals".into()).spawn(watch).map(drop).map_err(failed)
}

fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`. With no new action, the call only writes the current one into it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
