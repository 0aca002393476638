//! Writes that are cut short. A limit on the size of files ends the process in the middle of one, with no chance to
//! clean up; if its signal is ignored, the write fails as on a full disk.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};

use crate::Folder;

const SIGXFSZ: i32 = 25;
const DIES: &str = "ulimit -c 0 -f 1";
const FAILS: &str = "trap '' XFSZ; ulimit -f 1";

impl Folder {
    /// Runs `line` after some words of the shell.
    fn under(&self, limit: &str, line: &str) -> Output {
        let (plain, mut shell) = (self.command(line), Command::new("bash"));
        shell.args(["-c", &format!("{limit}; exec \"$@\""), "bash"]).arg(plain.get_program());
        shell.args(plain.get_args()).current_dir(self.path("")).env("FUSELAGE_CACHE_DIR", self.path("cache"));
        shell.output().unwrap()
    }

    fn count(&self, folder: &str) -> usize {
        self.path(folder).read_dir().unwrap().count()
    }
}

#[test]
fn an_output_that_is_cut_short_keeps_the_old_file_and_no_leftover_stays() {
    for file in ["r.npy", "r.csv", "r.csv.gz", "r.mtx", "r.libsvm", "r.npz"] {
        for options in ["", "--memory-limit 16KiB"] {
            let folder = Folder::with(&[(file, "old")]);
            let line = format!("run --device cpu {options} -e 'R = sqrt(seq(1, 3000))' --out R={file}");
            for _ in 0..2 {
                assert_eq!(folder.under(DIES, &line).status.signal(), Some(SIGXFSZ), "{line}");
                assert_eq!((folder.text(file).as_str(), folder.count("")), ("old", 2), "{line}");
            }

            let failed = folder.under(FAILS, &line);
            let error = String::from_utf8_lossy(&failed.stderr);
            assert!(
                failed.status.code() == Some(1) && error.starts_with(&format!("error: {file}")),
                "{line}: {error}"
            );
            assert!(error.contains("File too large"), "{line}: {error}");
            assert_eq!((folder.text(file).as_str(), folder.count("")), ("old", 1), "{line}");

            folder.ok(&line);
            assert_eq!(folder.ok(&format!("run --device cpu -e 'sum(round(R ^ 2))' R={file}")), "4501500\n");
        }
    }
}

#[test]
fn there_may_be_more_outputs_than_the_soft_limit_on_open_files() {
    let folder = Folder::with(&[]);
    let outputs: String = (0..100).map(|index| format!(" --out R={index}.csv")).collect();
    let output = folder.under("ulimit -Sn 64", &format!("run --device cpu -e 'R = 2' {outputs}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!((folder.count(""), folder.text("99.csv").as_str()), (100, "2\n"));
}

#[test]
fn a_cache_entry_that_is_cut_short_costs_no_other_and_is_compiled_again() {
    let folder = Folder::with(&[]);
    let compile =
        |script: &str| format!("compile -e '{script}' X=4x4 --arch sm_90 --emit cubin --out-dir out");
    let first = folder.run(&compile("X + 1"));
    if first.err.contains("pip install nvidia-cuda-nvrtc") {
        return eprintln!("skipped: there is no NVRTC");
    }
    let (usage, line) = (folder.ok("cache info"), compile("exp(X)"));

    assert_eq!(folder.under(DIES, &line).status.signal(), Some(SIGXFSZ));
    assert_eq!((folder.ok("cache info"), folder.count("cache")), (usage.clone(), 2));
    let error = String::from_utf8(folder.under(FAILS, &line).stderr).unwrap();
    assert!(error.contains("kernels are not kept in") && error.contains("File too large"), "{error}");
    assert_eq!(folder.ok("cache info"), usage);

    // The dead process's file is removed once it is too old to be a live one's.
    for entry in folder.path("cache").read_dir().unwrap() {
        let file = std::fs::File::open(entry.unwrap().path()).unwrap();
        file.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
    }
    let cubin = std::fs::read(folder.path(folder.ok(&line).trim())).unwrap();
    assert!(cubin.starts_with(b"\x7fELF") && folder.count("cache") == 2);
}
