//! Loops over inputs that are larger than `--memory-limit`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::Folder;
use crate::streaming::assert_close;

const DESCENT: &str = "w = matrix(0, ncol(X), 1)
    for (i in 1:turns) { loss = mean((X %*% w - y) ^ 2); w = w - grad(loss, w) / (i + 3) }";

#[test]
fn a_file_is_decoded_once() {
    // The printed lines overfill a pipe, so the command cannot end before its file is emptied.
    let long = "s".repeat(40_000);
    let script =
        format!("m = 0; for (i in 1:6) {{ m = colMeans(X * (m + i)); {long} = sum(m); print({long}) }}");
    let folder = Folder::with(&[("loop.dml", &script)]);
    for (made, format) in [("900x6", "csv"), ("900x6", "csv.gz"), ("900x6:0.6", "svm"), ("900x6:0.6", "npz")]
    {
        let file = format!("x.{format}");
        folder.ok(&format!("run --device cpu -e 'R = X' X=rand:{made} --out R={file}"));
        let call = format!("run --device cpu loop.dml X={file} --print m");
        let expected = folder.ok(&call);
        let mut command = folder.command(&format!("{call} --memory-limit 16KiB"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let printed = lines.map(Result::unwrap).filter(|line| line.contains(&long));
        assert_eq!(printed.map(|_| fs::write(folder.path(&file), "").unwrap()).count(), 6);
        assert_close(&String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap(), &expected);
    }
}

#[test]
fn a_further_turn_plans_nothing_and_reads_only_what_does_not_fit() {
    let folder = Folder::with(&[("descent.dml", DESCENT)]);
    let call =
        |turns: u64| format!("run --device cpu descent.dml X=rand:2000x50 y=rand:2000x1 turns={turns}");
    let [few, many] = [3, 43].map(|turns| {
        let mut command = folder.command(&format!("{} --memory-limit 256KiB --stats", call(turns)));
        let output = command.env("RUST_LOG", "fuselage_plan=trace").output().unwrap();
        assert_close(&String::from_utf8(output.stdout).unwrap(), &folder.ok(&call(turns)));
        let log = String::from_utf8(output.stderr).unwrap();
        let uploads = log.lines().find_map(|line| line.strip_prefix("uploads: ")).unwrap();
        let bytes = uploads.split(|c: char| !c.is_ascii_digit()).rfind(|word| !word.is_empty()).unwrap();
        (log.matches("after infer").count(), bytes.parse::<u64>().unwrap())
    });
    assert!(few.0 > 0);
    assert_eq!((many.0, many.1 - few.1), (few.0, 40 * 2000 * 50 * 8));
}

#[test]
fn a_carried_value_with_the_rows_of_a_stream_works_if_it_fits() {
    let script =
        "U = X[, 1:8]\nfor (i in 1:3) U = U / 2 + X %*% (t(X) %*% U) / sum(U ^ 2) / 50\ns = colMeans(U)";
    let folder = Folder::with(&[("loop.dml", script)]);
    let call = |cols| format!("run --device cpu loop.dml X=rand:4096x{cols}");
    // `U` has 256 KiB. The narrow `X` would fit alone, but not beside two of them.
    for (cols, limit) in [(100, "720KiB"), (16, "720KiB"), (100, "2MiB")] {
        assert_close(&folder.ok(&format!("{} --memory-limit {limit}", call(cols))), &folder.ok(&call(cols)));
    }
    for limit in ["200KiB", "500KiB"] {
        let words = "`U` (4096 x 8, 262.1 kB) is kept for a later turn";
        folder.refuses(&format!("{} --memory-limit {limit}", call(100)), 1, words);
    }
}

#[test]
fn a_value_that_turns_share_is_stored_or_computed_again() {
    let script =
        "-e 'n = rowSums(exp(X)); m = 0; for (i in 1:4) m = sum(n * (X[, 1] > m)) / sum(n) / 2; R = n * m'";
    let (folder, call) = (Folder::with(&[]), format!("run --device cpu {script} X=rand:4096x20"));
    for limit in ["24KiB", "300KiB"] {
        assert_close(&folder.ok(&format!("{call} --memory-limit {limit}")), &folder.ok(&call));
    }
}
