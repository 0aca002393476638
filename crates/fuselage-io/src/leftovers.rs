//! Names and locks unfinished files, so that those of a killed process are known, and removed by a later write.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, DirEntry, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::{Builder, NamedTempFile};

const MARKER: &str = ".fuselage-unfinished-";
const RANDOM_CHARS: usize = 6;
/// The destination's name is cut to this length, so that the whole name fits in 255 bytes.
const NAME_CHARS: usize = 50;
/// On some shared file systems a machine cannot see another's locks, so the unfinished file of another
/// destination is removed only when it is this old.
const GRACE_PERIOD: Duration = Duration::from_secs(24 * 3600);

fn prefix(name: &OsStr) -> String {
    format!(".{}{MARKER}", name.to_string_lossy().chars().take(NAME_CHARS).collect::<String>())
}

/// A new file in `folder` that is to become `name`. It is locked for as long as it is open.
pub(crate) fn create(folder: &Path, name: &OsStr) -> io::Result<NamedTempFile> {
    Builder::new().prefix(&prefix(name)).rand_bytes(RANDOM_CHARS).make_in(folder, |path| {
        // Made as any new file is, and not private as temporary files are.
        let file = File::create_new(path)?;
        // Where there are no locks, nothing is swept either.
        _ = file.lock();
        // If a sweep came before the lock, this error asks for another name.
        if file.metadata()?.nlink() == 0 { Err(io::ErrorKind::AlreadyExists.into()) } else { Ok(file) }
    })
}

/// Removes the unfinished files that no process holds from the folders of `destinations`: their own, and old ones.
/// Each folder is listed once. A failure leaves the files.
pub fn remove_leftovers(destinations: &[PathBuf]) {
    let mut folders = HashMap::<_, HashSet<_>>::new();
    for (folder, name) in destinations.iter().filter_map(|path| path.parent().zip(path.file_name())) {
        folders.entry(folder).or_default().insert(prefix(name));
    }
    folders.iter().for_each(|(folder, own)| sweep(folder, own));
}

fn sweep(folder: &Path, own: &HashSet<String>) {
    let remove = |entry: DirEntry| {
        let name = entry.file_name();
        let (start, _random) = name.to_str()?.split_at_checked(name.len().checked_sub(RANDOM_CHARS)?)?;
        (start.starts_with('.') && start.ends_with(MARKER)).then_some(())?;
        let facts = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        (own.contains(start) || facts.modified().ok()?.elapsed().ok()? > GRACE_PERIOD).then_some(())?;
        let file = File::options().write(true).open(entry.path()).ok()?;
        file.try_lock().ok()?;
        fs::remove_file(entry.path()).ok()
    };
    folder.read_dir().into_iter().flatten().flatten().for_each(|entry| _ = remove(entry));
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_sweep_takes_only_abandoned_files_of_the_same_name_or_of_old() {
        let folder = tempfile::tempdir().unwrap();
        let long = "é".repeat(120);
        let make = |name: &str, is_old: bool| {
            let (file, path) = create(folder.path(), name.as_ref()).unwrap().keep().unwrap();
            file.set_modified(if is_old { SystemTime::UNIX_EPOCH } else { SystemTime::now() }).unwrap();
            (file, path)
        };
        let (_open, held) = make(&long, true);
        let [same, other, old] = [(&*long, false), ("b", false), ("b", true)].map(|(name, is_old)| {
            let (file, path) = make(name, is_old);
            file.unlock().unwrap();
            path
        });
        let users = folder.path().join(".notes-123456");
        File::create(&users).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        remove_leftovers(&[folder.path().join(&long)]);
        assert_eq!(
            [held, same, other, old, users].map(|path| path.exists()),
            [true, false, true, false, true]
        );
    }
}
