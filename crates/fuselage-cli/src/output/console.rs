//! Standard output and standard error, either of which may be closed at any time.

use std::fmt::Display;
use std::io::{self, Write};

use fuselage::Engine;

use crate::failure::{Failure, Result};

/// Sends warnings, and whatever else `RUST_LOG` asks for, to standard error.
pub fn start_log() {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("warn"))
        .format(|out, record| match record.level() {
            log::Level::Error => writeln!(out, "error: {}", record.args()),
            log::Level::Warn => writeln!(out, "note: {}", record.args()),
            level => writeln!(out, "{level} {}: {}", record.target(), record.args()),
        })
        .init();
}

/// Writes a line to standard error. If that fails there is nobody left to tell.
pub fn tell(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", message.to_string().trim_end());
}

/// Writes results to standard output.
pub fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::stdout().lock();
    write(&mut out).and_then(|()| out.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::OutputClosed,
        _ => Failure::new(error).about("standard output"),
    })
}

/// Writes a line to standard output.
pub fn print(text: impl Display) -> Result<()> {
    print_with(|out| writeln!(out, "{}", text.to_string().trim_end()))
}

/// The line of a report that says where the work ran.
pub fn device_line(engine: &Engine) -> String {
    format!("device: {} ({})", engine.device(), engine.device_name())
}
