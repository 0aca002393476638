//! Writing by rename, so that a path holds either its old content or all of the new.

use std::fs::{self, File, OpenOptions};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile, TempPath};

use crate::error::{Error, ErrorKind, Result};

/// A complete file beside its destination. Dropping it leaves the destination untouched.
#[derive(Debug)]
#[must_use = "the destination changes only on `commit`"]
pub struct Staged {
    temporary: TempPath,
    destination: PathBuf,
}

impl Staged {
    /// Stages `bytes` for `path`.
    pub fn new(path: &Path, bytes: &[u8]) -> Result<Self> {
        Self::with(path, |out| Ok(out.write_all(bytes)?))
    }

    /// Checks that `path` can be written, and gives the file that it leads to through any links.
    pub fn probe(path: &Path) -> Result<PathBuf> {
        create_beside(path).map(|(_, destination)| destination).map_err(|error| error.in_file(path))
    }

    pub(crate) fn with(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<Self> {
        let stage = || -> Result<Self> {
            let (temporary, destination) = create_beside(path)?;
            let mut out = BufWriter::new(temporary.as_file());
            fill(&mut out)?;
            out.into_inner().map_err(|error| error.into_error())?.sync_all()?;
            Ok(Self { temporary: temporary.into_temp_path(), destination })
        };
        stage().map_err(|error| error.in_file(path))
    }

    /// Puts the file in its place.
    pub fn commit(self) -> Result<()> {
        let Self { temporary, destination } = self;
        temporary.persist(&destination).map_err(|failure| Error::from(failure.error).in_file(&destination))
    }
}

fn create_beside(path: &Path) -> Result<(NamedTempFile, PathBuf)> {
    let refuse = |why: String| Error::new(ErrorKind::Io, format!("cannot be written: {why}"));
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
    // Made as any new file is, and not private as temporary files are.
    let create = |path: &Path| File::create_new(path);
    let folder = destination.parent().unwrap_or(&destination);
    let temporary = Builder::new().prefix(".fuselage-").make_in(folder, create);
    let temporary = temporary.map_err(|error| refuse(error.to_string()))?;
    if let Some(earlier) = earlier {
        temporary.as_file().set_permissions(earlier.permissions())?;
    }
    Ok((temporary, destination))
}
