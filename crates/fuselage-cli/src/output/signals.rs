//! Ctrl-C, and a request to end, leave no half-written file.

use fuselage_io::Staged;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::failure::{Failure, Result};

/// From now on, either signal deletes the files that are being written, and then ends the process as it would have.
pub fn clean_up_on_signal() -> Result<()> {
    let failed = |error| Failure::new(error).about("cannot watch for Ctrl-C");
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(failed)?;
    let watch = move || {
        signals.forever().try_for_each(|signal| Staged::abandon_all(|| emulate_default_handler(signal)))
    };
    std::thread::Builder::new().name("signals".into()).spawn(watch).map(drop).map_err(failed)
}
