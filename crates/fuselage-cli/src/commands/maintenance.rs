//! `fuselage cache`, `doctor` and `completions`, which look after the installation.

use clap::CommandFactory;
use clap_complete::Shell;
use fuselage::{Cache, Device};
use indicatif::HumanBytes;

use crate::args::{Arguments, CacheAction, Common};
use crate::failure::{Failure, Result};
use crate::output::console::{print, print_with};

pub fn cache(action: CacheAction, common: &Common) -> Result<()> {
    let cache = Cache::new(&common.options());
    let path =
        cache.path().ok_or_else(|| Failure::new("there is no cache folder; set FUSELAGE_CACHE_DIR"))?;
    print(match action {
        CacheAction::Path => path.display().to_string(),
        CacheAction::Info => {
            let usage = cache.usage()?;
            let (size, limit) = (HumanBytes(usage.bytes), HumanBytes(usage.limit));
            format!("folder:  {}\nentries: {}\nsize:    {size} of {limit}", path.display(), usage.entries)
        }
        CacheAction::Clear => {
            let removed = cache.clear()?;
            format!("entries removed: {} ({})", removed.entries, HumanBytes(removed.bytes))
        }
    })
}

/// A machine without a GPU is in order, unless a GPU was asked for.
pub fn doctor(common: &Common) -> Result<()> {
    let diagnosis = fuselage::diagnose(&common.options());
    print(&diagnosis)?;
    match common.device {
        Device::Cuda(_) if !diagnosis.gpu_ready() => Err(Failure::new("the GPU back end is not ready")),
        _ => Ok(()),
    }
}

pub fn completions(shell: Shell) -> Result<()> {
    // The generator panics if it cannot write, so it does not get standard output.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "fuselage", &mut script);
    print_with(|out| out.write_all(&script))
}
