//! The files that a command will write, checked before it does any work.

use std::collections::HashSet;
use std::path::Path;

use fuselage_io::{MatrixFile, Staged};

use crate::failure::{Failure, Result};
use crate::inputs::binding;
use crate::output::signals;

/// The result and file of each `--out`. These files and the `reports` can all be written, and are distinct.
pub fn parse<'a>(words: &'a [String], reports: &[&Path]) -> Result<Vec<(&'a str, MatrixFile)>> {
    let destination = |word: &'a String| {
        let (name, file) = binding::split(word, "--out NAME=FILE")?;
        Ok((name, MatrixFile::new(file)?))
    };
    let saved = words.iter().map(destination).collect::<Result<Vec<_>>>()?;
    prepare(saved.iter().map(|(_, file)| file.path()).chain(reports.iter().copied()))?;
    Ok(saved)
}

/// Checks that `paths` are distinct and can be written, and sees to it that no unfinished file stays beside them.
pub fn prepare<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let (mut paths, mut taken) = (paths.into_iter().peekable(), HashSet::new());
    if paths.peek().is_some() {
        signals::clean_up_on_signal()?;
        raise_open_file_limit();
    }
    for path in paths {
        if !taken.insert(Staged::probe(path)?) {
            return Err(Failure::Usage(format!("two results would be written to {}", path.display())));
        }
    }
    fuselage_io::remove_leftovers(&Vec::from_iter(taken));
    Ok(())
}

/// Each file stays open until all are complete, and the usual soft limit is 1024. If this fails, that limit stays.
fn raise_open_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a pointer to a live `rlimit`, and keep nothing.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        }
    }
}

/// As [`parse`], for a command whose results have these `names`.
pub fn among<'a>(
    names: &[&str],
    words: &'a [String],
    reports: &[&Path],
) -> Result<Vec<(&'a str, MatrixFile)>> {
    let saved = parse(words, reports)?;
    match saved.iter().find(|(name, _)| !names.contains(name)) {
        Some((name, _)) => {
            Err(Failure::Usage(format!("there is no result `{name}`: --out takes {}", names.join(", "))))
        }
        None => Ok(saved),
    }
}
