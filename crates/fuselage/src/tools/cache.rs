//! Looks at the disk cache of kernels, and empties it.

use std::io;
use std::path::Path;

use fuselage_cuda::{DiskCache, Usage};

use crate::{Error, ErrorKind, Options, Result};

/// The disk cache that engines with the same options use. It may be cleared while they run.
#[derive(Debug)]
pub struct Cache {
    disk: Option<DiskCache>,
    limit: u64,
}

/// An amount of cached kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct CacheUsage {
    /// Their number.
    pub entries: u64,
    /// Their total size.
    pub bytes: u64,
    /// The size above which the least recently used are removed.
    pub limit: u64,
}

impl Cache {
    /// The cache that `options` and the environment name.
    pub fn new(options: &Options) -> Self {
        Self { disk: options.disk_cache(), limit: options.disk_limit() }
    }

    /// Its folder, which may not exist yet. There is none if nothing is set and the user has no home.
    pub fn path(&self) -> Option<&Path> {
        self.disk.as_ref().map(DiskCache::folder)
    }

    /// What it holds.
    pub fn usage(&self) -> Result<CacheUsage> {
        self.measure("read", DiskCache::usage)
    }

    /// Removes every kernel, and no other file. Gives what was removed.
    pub fn clear(&self) -> Result<CacheUsage> {
        self.measure("clear", DiskCache::clear)
    }

    /// What it holds, provided that more can be written.
    pub(crate) fn probe(&self) -> Result<CacheUsage> {
        self.measure("write to", |disk| disk.probe().and_then(|()| disk.usage()))
    }

    fn measure(&self, verb: &str, action: fn(&DiskCache) -> io::Result<Usage>) -> Result<CacheUsage> {
        let Usage { entries, bytes } = match &self.disk {
            None => Usage::default(),
            Some(disk) => action(disk).map_err(|error| {
                Error::new(
                    ErrorKind::Io,
                    format!("cannot {verb} the cache in {}: {error}", disk.folder().display()),
                )
            })?,
        };
        Ok(CacheUsage { entries, bytes, limit: self.limit })
    }
}
