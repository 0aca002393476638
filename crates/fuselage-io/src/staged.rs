//! Writing by rename, so that a path holds either its old content or all of the new.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::NamedTempFile;

use crate::error::{Error, ErrorKind, Result};
use crate::leftovers;

/// The temporary files that exist now.
fn temporaries() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static PATHS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes a path from the [`temporaries`] when it is dropped.
#[derive(Debug)]
struct Listed(PathBuf);

impl Drop for Listed {
    fn drop(&mut self) {
        temporaries().remove(&self.0);
    }
}

/// A complete file beside its destination. Dropping it leaves the destination untouched.
#[derive(Debug)]
#[must_use = "the destination changes only on `commit`"]
pub struct Staged {
    temporary: NamedTempFile,
    listed: Listed,
    destination: PathBuf,
}

impl Staged {
    /// Stages `bytes` for `path`.
    pub fn new(path: &Path, bytes: &[u8]) -> Result<Self> {
        Self::with(path, |out| Ok(out.write_all(bytes)?))
    }

    /// Checks that `path` can be written, and gives the file that it leads to through any links.
    pub fn probe(path: &Path) -> Result<PathBuf> {
        Ok(Self::empty(path)?.destination)
    }

    pub(crate) fn empty(path: &Path) -> Result<Self> {
        create_beside(path).map_err(|error| error.in_file(path))
    }

    pub(crate) fn with(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<Self> {
        let stage = || -> Result<Self> {
            let staged = create_beside(path)?;
            let mut out = BufWriter::new(staged.file());
            fill(&mut out)?;
            out.into_inner().map_err(|error| error.into_error())?.sync_all()?;
            Ok(staged)
        };
        stage().map_err(|error| error.in_file(path))
    }

    /// Puts the file in its place.
    pub fn commit(self) -> Result<()> {
        let Self { temporary, listed: _listed, destination } = self;
        let moved = temporary.persist(&destination).map(drop);
        moved.map_err(|failure| Error::from(failure.error).in_file(&destination))
    }

    /// Deletes every file that is staged or being written, for a process that is about to end without unwinding.
    /// No other is started while `end` runs.
    pub fn abandon_all<R>(end: impl FnOnce() -> R) -> R {
        let paths = temporaries();
        // One that is gone has just been committed or dropped.
        paths.iter().for_each(|path| _ = fs::remove_file(path));
        end()
    }

    pub(crate) fn file(&self) -> &File {
        self.temporary.as_file()
    }

    pub(crate) fn folder(&self) -> &Path {
        self.destination.parent().unwrap_or(&self.destination)
    }
}

fn create_beside(path: &Path) -> Result<Staged> {
    let refuse = |why: String| Error::new(ErrorKind::Io, format!("cannot be written: {why}"));
    // These lead to a file that is open for someone else, perhaps to append to.
    if ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|open| path.starts_with(open)) {
        return Err(refuse("it is not a plain file".into()));
    }
    let earlier = fs::metadata(path).ok();
    let destination = match (&earlier, path.parent(), path.file_name()) {
        (Some(earlier), ..) if earlier.is_file() => {
            // A rename would pass over the file's own protection.
            OpenOptions::new().write(true).open(path).map_err(|error| refuse(error.to_string()))?;
            path.canonicalize()?
        }
        (None, Some(folder), Some(name)) => {
            let found = Path::new(".").join(folder).canonicalize();
            found.map_err(|error| refuse(format!("the folder {}: {error}", folder.display())))?.join(name)
        }
        _ => return Err(refuse("it is not a plain file".into())),
    };
    let folder = destination.parent().unwrap_or(&destination);
    let mut paths = temporaries();
    let temporary = leftovers::create(folder, destination.file_name().unwrap_or_default());
    let temporary = temporary.map_err(|error| refuse(error.to_string()))?;
    let listed = Listed(temporary.path().to_owned());
    paths.insert(listed.0.clone());
    drop(paths);
    let staged = Staged { temporary, listed, destination };
    if let Some(earlier) = earlier {
        staged.file().set_permissions(earlier.permissions())?;
    }
    Ok(staged)
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_file_behind_an_open_descriptor_is_not_replaced() {
        let log = NamedTempFile::new().unwrap();
        let path = PathBuf::from(format!("/dev/fd/{}", log.as_raw_fd()));
        assert!(Staged::new(&path, b"new").unwrap_err().to_string().contains("not a plain file"));
    }
}
