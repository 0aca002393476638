//! Files and results that are larger than `--memory-limit`.

use std::fs;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::Folder;

fn numbers(text: &str) -> Vec<f64> {
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(|line| line.split(',')).map(|cell| cell.parse().unwrap()).collect()
}

#[track_caller]
pub fn assert_close(found: &str, expected: &str) {
    let (found, expected) = (numbers(found), numbers(expected));
    assert!(found.len() == expected.len() && !found.is_empty());
    assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-10 * b.abs()), "{found:?}");
}

#[test]
fn every_format_streams_in_and_out() {
    let folder = Folder::with(&[]);
    let script = "-e 'R = X * seq(1, nrow(X)) / max(X); v = colVars(X)'";
    for (made, formats) in [("900x6", &["npy", "csv.gz", "mtx"][..]), ("900x6:0.6", &["mtx", "npz", "svm"])] {
        let expected = folder.ok(&format!("run --device cpu {script} X=rand:{made}"));
        let limited = "run --device cpu --memory-limit 16KiB";
        assert_close(&folder.ok(&format!("{limited} {script} X=rand:{made}")), &expected);
        for format in formats {
            folder.ok(&format!("{limited} -e 'R = X' X=rand:{made} --out R=x.{format}"));
            let variances =
                folder.ok(&format!("{limited} {script} X=x.{format} --out R=r.{format} --print v"));
            let rows = folder.ok(&format!("{limited} -e R R=r.{format}"));
            assert_close(&(rows + &variances), &expected);
        }
    }
}

#[test]
fn labels_and_the_entries_of_a_sparse_result_stream() {
    let rows: String = (1..=3000).map(|row| format!("{row} {}:2\n", row % 500 + 1)).collect();
    let folder = Folder::with(&[("x.svm", &rows)]);
    let call = "run --device cpu -e 'X * X_labels' X=x.svm";
    assert_eq!(folder.ok(&format!("{call} --memory-limit 32KiB")), folder.ok(call));
}

#[test]
fn an_archive_goes_through_the_disk_only_if_its_arrays_may_not_fit() {
    let folder = Folder::with(&[]);
    folder.ok("run --device cpu -e 'R = X' X=rand:900x6:0.6 --out R=x.npz");
    let without_a_disk = |limit: &str| {
        let mut command =
            folder.command(&format!("run --device cpu -e 'nrow(X)' X=x.npz --memory-limit {limit}"));
        command.env("TMPDIR", folder.path("missing")).output().unwrap()
    };
    assert_eq!(without_a_disk("4MiB").stdout, b"900\n");
    assert!(String::from_utf8_lossy(&without_a_disk("16KiB").stderr).contains("a temporary file in"));
}

/// The limit on the data segment counts all private memory that can be written, whether or not it is touched.
#[test]
fn a_file_of_ten_times_the_limit_runs_under_a_cap() {
    const LIMIT_MIB: u64 = 12;
    const CAP_MIB: u64 = LIMIT_MIB + 100;
    let folder = Folder::with(&[]);
    folder.ok("run --device cpu -e 'R = matrix(1, 1000000, 16)' --out R=x.npy");
    assert!(fs::metadata(folder.path("x.npy")).unwrap().len() > (10 * LIMIT_MIB).max(CAP_MIB) << 20);
    let capped = |arguments: &str| {
        let call = format!(
            "run --device cpu --threads 2 -e 'R = X; s = sum(X)' X=x.npy --out R=r.npy --print s {arguments}"
        );
        let line = format!("ulimit -d {} && exec \"$0\" {call}", CAP_MIB << 10);
        let mut shell = Command::new("bash");
        shell.args(["-c", &line, env!("CARGO_BIN_EXE_fuselage")]).env("RAYON_NUM_THREADS", "2");
        shell.current_dir(folder.path("")).output().unwrap()
    };
    // Without a limit, the command finds the cap itself.
    for arguments in ["", &format!("--memory-limit {LIMIT_MIB}MiB")] {
        let streamed = capped(arguments);
        assert_eq!(streamed.stdout, b"16000000\n", "{}", String::from_utf8_lossy(&streamed.stderr));
        assert!(fs::read(folder.path("x.npy")).unwrap() == fs::read(folder.path("r.npy")).unwrap());
        fs::remove_file(folder.path("r.npy")).unwrap();
    }
}

/// Starts a command with `hangup` as its action for SIGHUP, and waits until it has begun to write its output.
fn start_writing(folder: &Folder, line: &str, hangup: libc::sighandler_t) -> Child {
    let mut command = folder.command(line);
    // SAFETY: `signal` may be called between `fork` and `exec`.
    unsafe {
        command.pre_exec(move || {
            libc::signal(libc::SIGHUP, hangup);
            Ok(())
        })
    };
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    wait_for_output(folder, &mut child, 0);
    child
}

/// The size of the unfinished file, once it is over `bytes`.
fn wait_for_output(folder: &Folder, child: &mut Child, bytes: u64) -> u64 {
    loop {
        let files = fs::read_dir(folder.path("")).unwrap().flatten();
        let unfinished = files.filter(|file| file.file_name().to_string_lossy().contains("unfinished"));
        match unfinished.filter_map(|file| Some(file.metadata().ok()?.len())).max() {
            Some(size) if size > bytes => return size,
            _ => assert_eq!(child.try_wait().unwrap(), None),
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn send(signal: i32, child: &Child) {
    Command::new("bash").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap();
}

const ENDLESS: &str = "run --device cpu --memory-limit 64KiB -e 'R = X + 1' X=rand:100000000x2 --out R=r.csv";

#[test]
fn a_signal_leaves_the_old_file_and_no_other() {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        let folder = Folder::with(&[("r.csv", "old")]);
        let mut child = start_writing(&folder, ENDLESS, libc::SIG_DFL);
        send(signal, &child);
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert_eq!((folder.path("").read_dir().unwrap().count(), folder.text("r.csv").as_str()), (1, "old"));
    }
}

#[test]
fn under_nohup_a_hangup_ends_nothing() {
    let folder = Folder::with(&[]);
    let mut child = start_writing(&folder, ENDLESS, libc::SIG_IGN);
    send(libc::SIGHUP, &child);
    let size = wait_for_output(&folder, &mut child, 0);
    wait_for_output(&folder, &mut child, size + 100_000);
    send(libc::SIGTERM, &child);
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn an_input_that_is_overwritten_between_passes_replaces_no_output() {
    let folder = Folder::with(&[("r.csv", "old")]);
    folder.ok("run --device cpu -e 'R = X' X=rand:200000x2 --out R=x.npy");
    // The result is written in the second pass, which takes hundreds of blocks.
    let line = "run --device cpu --memory-limit 64KiB -e 'R = X - colMeans(X)' X=x.npy --out R=r.csv";
    let child = start_writing(&folder, line, libc::SIG_DFL);
    fs::File::options().write(true).open(folder.path("x.npy")).unwrap().write_all_at(&[0; 8], 128).unwrap();
    let output = child.wait_with_output().unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && error.contains("x.npy: the file changed"), "{error}");
    assert_eq!((folder.path("").read_dir().unwrap().count(), folder.text("r.csv").as_str()), (2, "old"));
}

#[test]
fn explain_shows_the_passes_and_run_names_what_prevents_them() {
    let folder = Folder::with(&[]);
    let call = "--memory-limit 64MiB -e 'R = X - colMeans(X)' X=100000000x20";
    let text = folder.ok(&format!("explain {call}"));
    assert!(text.contains("pass 1 of 2: 100000000 rows") && text.contains("reads X; writes R"), "{text}");
    let json: serde_json::Value =
        serde_json::from_str(&folder.ok(&format!("explain --json {call}"))).unwrap();
    assert_eq!(json["passes"].as_array().unwrap().len(), 2);
    let call = "run --device cpu -e 'diag(X)' X=rand:2000x2000 --memory-limit";
    folder.refuses(&format!("{call} 1MiB"), 1, "`diag` prevents a split by rows: it needs all of `X`");
    folder.refuses(&format!("{call} 64"), 2, "counts bytes");
}

#[test]
fn bench_times_a_stream_beside_an_upload() {
    let suite = r#"{"dense": [{"name": "centre", "script": "R = X - k * colMeans(X)",
        "inputs": {"X": [3000, 4], "k": 2}, "traffic": []}]}"#;
    let folder = Folder::with(&[("suite.json", suite)]);
    folder.ok("bench suite.json --streaming --device cpu --dtype f64 --memory-limit 64KiB --json out.json");
    let report: serde_json::Value = serde_json::from_str(&folder.text("out.json")).unwrap();
    assert!(report["rows"][0]["passes"] == 2 && report["rows"][0]["stream_gb_s"].is_number());
}
