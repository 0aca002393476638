//! The files that a command will write, checked before it does any work.

use std::path::Path;

use fuselage_io::{MatrixFile, Staged};

use crate::failure::{Failure, Result};
use crate::inputs::binding;

/// The result and file of each `--out`. These files and the `reports` can all be written, and are distinct.
pub fn parse<'a>(words: &'a [String], reports: &[&Path]) -> Result<Vec<(&'a str, MatrixFile)>> {
    let destination = |word: &'a String| {
        let (name, file) = binding::split(word, "--out NAME=FILE")?;
        Ok((name, MatrixFile::new(file)?))
    };
    let saved = words.iter().map(destination).collect::<Result<Vec<_>>>()?;
    let mut taken = Vec::new();
    for path in saved.iter().map(|(_, file)| file.path()).chain(reports.iter().copied()) {
        let resolved = Staged::probe(path)?;
        if taken.contains(&resolved) {
            return Err(Failure::Usage(format!("two results would be written to {}", path.display())));
        }
        taken.push(resolved);
    }
    Ok(saved)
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
