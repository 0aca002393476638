//! Cubins kept on disk between processes. Any fault here is a miss, never a failed run.
//!
//! An entry is [`MAGIC`], the SHA-256 of its key and cubin, and the cubin. The folder may hold other files, and
//! other users may be able to write to it, so each entry is judged by its own name, owner and mode.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

/// Marks the format and its version.
const MAGIC: &[u8] = b"fuselage kernel 1\n";
const SUFFIX: &str = ".kernel";
const UNFINISHED_PREFIX: &str = ".fuselage-unfinished-";
/// An unfinished entry of this age was left by a process that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// The SHA-256 of all that a cubin depends on.
pub(crate) type Key = [u8; 32];

/// A folder of compiled kernels, capped in size.
#[derive(Debug)]
pub struct DiskCache {
    folder: PathBuf,
    limit: u64,
    warning: Once,
}

/// An amount of cache entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Their number.
    pub entries: u64,
    /// Their total size.
    pub bytes: u64,
}

impl DiskCache {
    /// A cache of at most `limit` bytes. The folder is made at the first store.
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit, warning: Once::new() }
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// What it holds.
    pub fn usage(&self) -> io::Result<Usage> {
        Ok(total(&self.files(is_entry)?))
    }

    /// Removes every entry, and no other file. Gives what was removed.
    pub fn clear(&self) -> io::Result<Usage> {
        let entries = self.files(is_entry)?;
        entries.iter().try_for_each(|(path, _)| remove(path))?;
        self.sweep()?;
        Ok(total(&entries))
    }

    /// Fails if entries cannot be written.
    pub fn probe(&self) -> io::Result<()> {
        self.unfinished()?.write_all(MAGIC)
    }

    pub(crate) fn load(&self, key: &Key) -> Option<Vec<u8>> {
        let mut file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(self.path(key)).ok()?;
        let facts = file.metadata().ok()?;
        // SAFETY: `geteuid` has no conditions.
        let trusted = [0, unsafe { libc::geteuid() }].contains(&facts.uid());
        if !facts.is_file() || !trusted || facts.mode() & WRITABLE_BY_OTHERS != 0 || facts.len() > self.limit
        {
            return None;
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (sum, cubin) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        if *sum != checksum(key, cubin) {
            return None;
        }
        // The time orders evictions. A read-only cache cannot record it, and evicts nothing.
        let _ = file.set_modified(SystemTime::now());
        Some(cubin.to_vec())
    }

    pub(crate) fn store(&self, key: &Key, cubin: &[u8]) {
        let stored = self.unfinished().and_then(|mut file| {
            file.write_all(&[MAGIC, &checksum(key, cubin), cubin].concat())?;
            file.persist(self.path(key))?;
            self.trim()
        });
        if let Err(error) = stored {
            self.warning.call_once(|| {
                let folder = self.folder.display();
                log::warn!(
                    "kernels are not kept in {folder}: {error}. Set FUSELAGE_CACHE_DIR to a writable folder with room"
                );
            });
        }
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.folder.join(key.iter().map(|byte| format!("{byte:02x}")).collect::<String>() + SUFFIX)
    }

    /// A new file that only this user can read.
    fn unfinished(&self) -> io::Result<tempfile::NamedTempFile> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        tempfile::Builder::new().prefix(UNFINISHED_PREFIX).tempfile_in(&self.folder)
    }

    /// Removes the entries that were used longest ago until the rest fit the limit.
    fn trim(&self) -> io::Result<()> {
        let mut entries = self.files(is_entry)?;
        let mut bytes = total(&entries).bytes;
        entries.sort_by_key(|(_, facts)| std::cmp::Reverse(facts.modified().ok()));
        while bytes > self.limit
            && let Some((path, facts)) = entries.pop()
        {
            remove(&path)?;
            bytes -= facts.len();
        }
        self.sweep()
    }

    fn sweep(&self) -> io::Result<()> {
        let age = |facts: &Metadata| facts.modified().ok()?.elapsed().ok();
        (self.files(|name| name.starts_with(UNFINISHED_PREFIX))?.iter())
            .filter(|(_, facts)| age(facts) > Some(ABANDONED_AFTER))
            .try_for_each(|(path, _)| remove(path))
    }

    fn files(&self, wanted: impl Fn(&str) -> bool) -> io::Result<Vec<(PathBuf, Metadata)>> {
        let listing = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing?,
        };
        let named = listing.flatten().filter(|entry| entry.file_name().to_str().is_some_and(&wanted));
        Ok(named
            .filter_map(|entry| Some((entry.path(), entry.metadata().ok().filter(Metadata::is_file)?)))
            .collect())
    }
}

fn is_entry(name: &str) -> bool {
    let is_key =
        |stem: &str| stem.len() == 2 * size_of::<Key>() && stem.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.strip_suffix(SUFFIX).is_some_and(is_key)
}

fn total(files: &[(PathBuf, Metadata)]) -> Usage {
    Usage { entries: files.len() as u64, bytes: files.iter().map(|(_, facts)| facts.len()).sum() }
}

/// Removes a file, unless another process was first.
fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn checksum(key: &Key, cubin: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(key).chain_update(cubin).finalize().into()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn cache(limit: u64) -> (tempfile::TempDir, DiskCache) {
        let root = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(root.path().join("cache"), limit);
        (root, cache)
    }

    #[test]
    fn an_entry_cut_or_flipped_anywhere_is_a_miss() {
        let (_root, cache) = cache(1000);
        cache.store(&[1; 32], b"cubin");
        assert_eq!(cache.load(&[1; 32]).unwrap(), b"cubin");
        let path = cache.path(&[1; 32]);
        let whole = fs::read(&path).unwrap();
        for place in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[place] ^= 1;
            for damaged in [&whole[..place], &flipped] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(cache.load(&[1; 32]), None);
            }
        }
    }

    #[test]
    fn an_entry_under_another_key_is_a_miss() {
        let (_root, cache) = cache(1000);
        cache.store(&[1; 32], b"cubin");
        fs::rename(cache.path(&[1; 32]), cache.path(&[2; 32])).unwrap();
        assert_eq!(cache.load(&[2; 32]), None);
    }

    #[test]
    fn entries_are_private_and_others_are_not_trusted() {
        let (_root, cache) = cache(1000);
        cache.store(&[1; 32], b"cubin");
        let path = cache.path(&[1; 32]);
        assert_eq!([cache.folder(), &path].map(|path| fs::metadata(path).unwrap().mode() & 0o077), [0, 0]);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
        assert_eq!(cache.load(&[1; 32]), None);
    }

    #[test]
    fn the_entry_used_longest_ago_goes_first() {
        let (_root, cache) = cache(2500);
        for key in [1, 2] {
            cache.store(&[key; 32], &[0; 1000]);
            let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(key.into());
            File::open(cache.path(&[key; 32])).unwrap().set_modified(long_ago).unwrap();
        }
        cache.load(&[1; 32]).unwrap();
        cache.store(&[3; 32], &[0; 1000]);
        assert_eq!([1, 2, 3].map(|key| cache.load(&[key; 32]).is_some()), [true, false, true]);
    }

    #[test]
    fn clearing_leaves_other_files() {
        let (_root, cache) = cache(1000);
        cache.store(&[1; 32], b"cubin");
        let other = cache.folder().join("notes.kernel");
        fs::write(&other, "mine").unwrap();
        assert_eq!(cache.clear().unwrap().entries, 1);
        assert_eq!(cache.usage().unwrap(), Usage::default());
        assert!(other.exists());
    }

    #[test]
    fn a_folder_that_cannot_be_written_only_misses() {
        let (_root, cache) = cache(1000);
        fs::write(cache.folder(), "a file is in the way").unwrap();
        cache.store(&[1; 32], b"cubin");
        assert!(cache.load(&[1; 32]).is_none() && cache.probe().is_err());
    }
}
