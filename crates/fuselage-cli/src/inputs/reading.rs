//! Reading a matrix file in sight of the user: under a progress bar, and with its notes shown.

use fuselage_io::{Contents, MatrixFile, Opened, ReadOptions};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::args::Files;
use crate::failure::{Failure, Result};

/// Smaller files are read too quickly for a progress bar.
const PROGRESS_FROM_BYTES: u64 = 32 << 20;

/// The whole of a file, in memory.
pub fn read(file: &MatrixFile, files: &Files) -> Result<Contents> {
    watched(file, files, |options| file.read(options)).inspect(|contents| note(file, &contents.notes))
}

/// A file made ready to be read in blocks of rows.
pub fn open(file: &MatrixFile, files: &Files) -> Result<Opened> {
    watched(file, files, |options| file.open(options)).inspect(|opened| note(file, &opened.notes))
}

fn note(file: &MatrixFile, notes: &[String]) {
    notes.iter().for_each(|note| log::warn!("{}: {note}", file.path().display()));
}

/// Reads a file in some way, with the user's options and under a progress bar.
fn watched<T>(
    file: &MatrixFile,
    files: &Files,
    read: impl FnOnce(&ReadOptions) -> std::result::Result<T, fuselage_io::Error>,
) -> Result<T> {
    let path = file.path().display();
    let bar = match file.path().metadata() {
        Ok(metadata) if metadata.len() >= PROGRESS_FROM_BYTES => ProgressBar::new(metadata.len()),
        _ => ProgressBar::hidden(),
    };
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}").map_err(Failure::new)?;
    let bar = bar.with_style(style).with_message(path.to_string()).with_finish(ProgressFinish::AndClear);
    let advance = move |done, _| bar.set_position(done);
    let mut options = files.options();
    options.progress = Some(&advance);
    Ok(read(&options)?)
}
