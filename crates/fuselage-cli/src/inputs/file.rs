//! Reads an input's file under a progress bar, and shows the reader's notes.

use fuselage_io::{Contents, MatrixFile, Opened, ReadOptions};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::args::FileOptions;
use crate::failure::{Failure, Result};

/// Smaller files are read too quickly for a progress bar.
const MIN_PROGRESS_BYTES: u64 = 32 << 20;

/// A file, with the options of the input that it is bound to.
#[derive(Clone, Debug, PartialEq)]
pub struct InputFile {
    pub file: MatrixFile,
    pub options: FileOptions,
}

impl InputFile {
    /// The whole of it, in memory.
    pub fn read(&self) -> Result<Contents> {
        self.with_progress(MatrixFile::read).inspect(|contents| self.show(&contents.notes))
    }

    /// Prepares it to be read in blocks of rows.
    pub fn open(&self) -> Result<Opened> {
        self.with_progress(MatrixFile::open).inspect(|opened| self.show(&opened.notes))
    }

    fn show(&self, notes: &[String]) {
        notes.iter().for_each(|note| log::warn!("{}: {note}", self.file.path().display()));
    }

    fn with_progress<T>(
        &self,
        read: fn(&MatrixFile, &ReadOptions) -> std::result::Result<T, fuselage_io::Error>,
    ) -> Result<T> {
        let path = self.file.path();
        let bar = match path.metadata() {
            Ok(metadata) if metadata.len() >= MIN_PROGRESS_BYTES => ProgressBar::new(metadata.len()),
            _ => ProgressBar::hidden(),
        };
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}")
            .map_err(Failure::new)?;
        let bar = bar
            .with_style(style)
            .with_message(path.display().to_string())
            .with_finish(ProgressFinish::AndClear);
        let advance = move |done, _| bar.set_position(done);
        let mut options = self.options.for_reader();
        options.progress = Some(&advance);
        Ok(read(&self.file, &options)?)
    }
}
