//! The built binary, run as a user runs it, in a folder and with a cache of its own.

mod bench;
mod crashes;
mod gallery;
mod inspect;
mod manual;
mod run;
mod solve;
mod sparse;
mod stored;
mod streamed_loops;
mod streaming;

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

struct Folder(TempDir);

struct Outcome {
    status: Option<i32>,
    out: String,
    err: String,
}

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| std::fs::write(folder.path(name), text).unwrap());
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The command for `line`, whose words are split at blanks unless they stand in single quotes.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fuselage"));
        command
            .current_dir(self.0.path())
            .env("FUSELAGE_CACHE_DIR", self.path("cache"))
            .env_remove("RUST_LOG");
        for (index, piece) in line.split('\'').enumerate() {
            if index % 2 == 1 {
                command.arg(piece)
            } else {
                command.args(piece.split_whitespace())
            };
        }
        command
    }

    fn run(&self, line: &str) -> Outcome {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { status: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    fn ok(&self, line: &str) -> String {
        let outcome = self.run(line);
        assert_eq!(outcome.status, Some(0), "{line}: {}", outcome.err);
        outcome.out
    }

    #[track_caller]
    fn refuses(&self, line: &str, status: i32, words: &str) {
        let Outcome { status: found, out, err } = self.run(line);
        assert_eq!((found, out.as_str()), (Some(status), ""), "{line}: {err}");
        assert!(err.contains(words), "{line}: expected `{words}` in: {err}");
    }
}

/// The path of a file in the repository.
fn shipped(path: &str) -> String {
    format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))
}
