//! Reading a file, with reports of progress and a check that it does not change meanwhile.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::Progress;
use crate::error::{Error, ErrorKind, Result};

/// An open file with its metadata at the time of opening, to detect a write to it.
#[derive(Debug)]
pub(crate) struct Watch(File, Box<Metadata>);

impl Watch {
    /// `outcome`, unless the file has changed, which makes a value wrong and any other error misleading.
    pub fn check<T>(&self, outcome: Result<T>) -> Result<T> {
        let (then, now) = (&*self.1, &self.0.metadata()?);
        let written = |file: &Metadata| (file.len(), file.mtime(), file.mtime_nsec());
        // A writer can restore the time of modification, but not that of the last change of status. That one also
        // moves when the path is given to a new file or the mode is set, which leaves the content as it was.
        let is_status_unexplained = (then.ctime(), then.ctime_nsec()) != (now.ctime(), now.ctime_nsec())
            && (then.nlink(), then.mode()) == (now.nlink(), now.mode());
        if then.is_file() && (written(then) != written(now) || is_status_unexplained) {
            return Err(Error::new(ErrorKind::Io, "the file changed while it was being read"));
        }
        outcome
    }
}

/// An open file that reports how much of it has been read.
pub(crate) struct Source<'a> {
    pub file: File,
    /// `None` for a pipe.
    pub size: Option<u64>,
    pub done: u64,
    progress: Option<Progress<'a>>,
}

impl<'a> Source<'a> {
    /// The most that is read between two reports.
    const STEP: usize = 16 << 20;

    pub fn open(path: &Path, progress: Option<Progress<'a>>) -> Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        Ok(Self { file, size: metadata.is_file().then_some(metadata.len()), done: 0, progress })
    }

    pub fn watch(&self) -> Result<Watch> {
        Ok(Watch(self.file.try_clone()?, self.file.metadata()?.into()))
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min(Self::STEP);
        let count = self.file.read(&mut buffer[..wanted])?;
        self.done += count as u64;
        if let Some(progress) = self.progress {
            // An archive's directory is read more than once.
            progress(self.done.min(self.size.unwrap_or(u64::MAX)), self.size.unwrap_or(0));
        }
        Ok(count)
    }
}

impl Seek for Source<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}
