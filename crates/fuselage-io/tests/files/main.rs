//! The readers and writers, through the crate's public surface.

mod agreement;
mod binary;
mod blocks;
mod notes;
mod real;
mod round_trip;
mod sparse_text;
mod tables;

use fuselage_io::{Contents, Error, MatrixFile, ReadOptions};

use crate::agreement::{assert_same, rows};

/// Reads `bytes` as a file called `name`, and checks that reading it from disk by rows gives the same.
fn read_with(name: &str, bytes: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Contents, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    let file = MatrixFile::new(path)?;
    let whole = file.read(options);
    let mut quiet = *options;
    quiet.progress = None;
    assert_same(&whole, file.open(&quiet));
    whole
}

fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<Contents, Error> {
    read_with(name, bytes, &ReadOptions::default())
}

/// The matrix as `1,2;3,4`, or the error's message.
fn shown(outcome: Result<Contents, Error>) -> String {
    let row = |row: &Vec<f64>| row.iter().map(f64::to_string).collect::<Vec<_>>().join(",");
    match outcome {
        Ok(contents) => rows(&contents.value).iter().map(row).collect::<Vec<_>>().join(";"),
        Err(error) => error.to_string(),
    }
}

#[track_caller]
fn assert_refused(outcome: Result<Contents, Error>, words: &str) {
    match outcome {
        Ok(contents) => panic!("expected `{words}`, but read {contents:?}"),
        Err(error) => assert!(error.to_string().contains(words), "expected `{words}` in: {error}"),
    }
}
