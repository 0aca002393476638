//! `fuselage run`, on the GPU where there is one.

use std::process::Stdio;

use crate::{Folder, shipped};

const X: (&str, &str) = ("x.csv", "a,b\n1,2\n3,4\n");

#[test]
fn one_result_prints_bare_and_several_print_with_names() {
    let folder = Folder::with(&[X, ("s.dml", "\u{feff}a = sum(X)\r\nB = -X * k\r\n")]);
    assert_eq!(folder.ok("run -e 'colMeans(X ^ 2)' X=x.csv"), "5,10\n");
    assert_eq!(folder.ok("run -e '-k' k=-1e-3 --dtype f32"), "0.001\n");
    assert_eq!(folder.ok("run s.dml X=x.csv k=-2"), "# a: 1 x 1\n10\n# B: 2 x 2\n2,4\n6,8\n");
    assert_eq!(folder.ok("run --print a s.dml --device cpu X=x.csv"), "10\n");
}

#[test]
fn results_pass_through_every_dense_format() {
    let folder = Folder::with(&[X]);
    for file in ["r.npy", "r.csv.gz", "r.tsv", "r.mtx", "csv:r.txt"] {
        assert_eq!(folder.ok(&format!("run -e 'R = X / 4' X=x.csv --out R={file} --dtype f32")), "");
        for dtype in ["f32", "f64"] {
            assert_eq!(
                folder.ok(&format!("run -e 'X' X={file} --dtype {dtype}")),
                "0.25,0.5\n0.75,1\n",
                "{file}"
            );
        }
    }
    folder.ok("run -e 'X = t(X)' X=x.csv --out X=x.csv");
    assert_eq!(folder.text("x.csv"), "1,3\n2,4\n");
}

#[test]
fn random_inputs_follow_their_name_and_seed() {
    let folder = Folder::with(&[]);
    let script = "cbind(min(X) >= 0, max(X) < 1, abs(mean(X * Y) - 0.25) < 0.01)";
    assert_eq!(folder.ok(&format!("run -e '{script}' X=rand:5000x9 Y=rand:5000x9")), "1,1,1\n");
    let draw = |seed: u32| folder.ok(&format!("run -e X X=rand:2x2 --seed {seed}"));
    assert!(draw(1) == draw(1) && draw(1) != draw(2));
}

#[test]
fn graph_json_runs_like_its_script() {
    let json = fuselage::Graph::parse("R = rowSums(X)").unwrap().to_json();
    let folder = Folder::with(&[X, ("g.json", &json), ("bad.json", "{\"version\": ")]);
    assert_eq!(folder.ok("run g.json X=x.csv"), "3\n7\n");
    folder.refuses("run g.json X=x.csv --print Q", 1, "no output `Q`");
    folder.refuses("run bad.json", 1, "bad.json");
}

#[test]
fn script_errors_are_drawn_at_their_place() {
    let folder = Folder::with(&[X, ("s.dml", "a = 1\nR = rowsum(X)\n")]);
    for words in ["s.dml:2:5", "R = rowsum(X)", "^^^^^^", "`rowSums`"] {
        folder.refuses("run s.dml X=x.csv", 1, words);
    }
    folder.refuses("run -e 'X %*% Y' X=x.csv Y=rand:3x1", 1, "3 x 1");
    folder.refuses("run -e 'sum(weights)' wieghts=2", 1, "did you mean `wieghts`");
    folder.refuses("run -e 'X.T %*% X' X=x.csv", 1, "the transpose is `t(X)`");
    folder.refuses("run -e '1 + (é'", 1, "^");
    folder.refuses("run -e '1 +'", 1, "^");
}

#[test]
fn wrong_usage_exits_with_2() {
    let folder = Folder::with(&[X]);
    for (line, words) in [
        ("run", "no script"),
        ("run X=x.csv", "no script"),
        ("run -e X x.csv", "NAME=VALUE"),
        ("run -e X X=1 X=2", "twice"),
        ("run -e X X=rand:3", "ROWSxCOLS"),
        ("run -e X X=3x3", "only a shape"),
        ("run -e 'a = 1; b = 2' --out a=r.npy --out b=./r.npy", "two results"),
        ("run -e 1 --out r.npy", "NAME=FILE"),
        ("run -e 1 --device tpu", "tpu"),
    ] {
        folder.refuses(line, 2, words);
    }
}

#[test]
fn other_failures_exit_with_1_and_name_the_cause() {
    let sparse = "%%MatrixMarket matrix coordinate real general\n1 1 1\n1 2 1\n";
    let long = "x = 1\n".repeat(200_000);
    let folder = Folder::with(&[("bad.csv", "1,2\n3,x\n"), ("a.mtx", sparse), ("long.dml", &long)]);
    for (line, words) in [
        ("run none.dml", "none.dml"),
        ("run long.dml", "1 MiB"),
        ("run -e X X=none.npy", "none.npy"),
        ("run -e X X=x.xlsx", "unknown format"),
        ("run -e X X=bad.csv", "bad.csv, line 2, column 2"),
        ("run -e X X=a.mtx", "a.mtx, line 3, column 2"),
        ("run -e X X=rand:4294967296x4294967296", "overflows"),
        ("run -e X X=rand:100000000x1000000", "memory"),
        ("run -e 1 --device cuda:999", "error"),
    ] {
        folder.refuses(line, 1, words);
    }
}

#[test]
fn outputs_are_checked_before_inputs_are_read_and_old_files_survive_failure() {
    let folder = Folder::with(&[("bad.csv", "1,2\n3,x\n"), ("r.csv", "old")]);
    folder.refuses("run -e 'R = X' X=bad.csv --out R=none/r.npy", 1, "cannot be written");
    folder.refuses("run -e 'R = X' X=bad.csv --out Q=r.csv", 1, "`Q`");
    folder.refuses("run -e 'R = X' X=bad.csv --out R=r.csv", 1, "line 2");
    assert_eq!(folder.text("r.csv"), "old");
}

#[test]
fn options_reach_the_readers() {
    let folder = Folder::with(&[("x.csv", "id;2024;kind\n1;1,250;rose\n"), ("a.svm", "3 0:1\n4 2:1\n")]);
    assert_eq!(folder.ok("run -e X X=x.csv --header yes --decimal comma --skip-columns 3"), "1,1.25\n");
    assert_eq!(folder.ok("run -e 'sum(A_labels)' A=a.svm"), "7\n");
    folder.refuses("run -e A_labels A=a.svm --libsvm-base 1", 1, "index 0");
    folder.refuses("run -e A_labels A=a.svm --libsvm-width 2", 1, "width 2");
}

#[test]
fn a_reading_option_may_name_one_input() {
    let folder = Folder::with(&[("x.csv", "1,2,3\n4,5,6\n"), ("y.csv", "7,8,9\n"), ("a.svm", "3 1:1\n")]);
    folder.ok("run -e 'R = X' X=x.csv --out R=x.csv.gz");
    for (words, out, notes) in [
        ("-e 'cbind(sum(X), Y)' X=x.csv Y=y.csv --skip-columns X=1,3", "7,7,8,9\n", ""),
        ("-e 'X + Y' X=x.csv Y=y.csv --header X=yes", "11,13,15\n", ""),
        ("-e 'X + Y' X=x.csv Y=y.csv --skip-lines X=1", "11,13,15\n", ""),
        ("-e 'X * y' X=x.csv y=x.csv --skip-columns X=3 --skip-columns y=1,2", "3,6\n24,30\n", ""),
        ("-e 'X + Y' X=x.csv Y=y.csv --skip-columns 3", "8,10\n11,13\n", "x.csv y.csv"),
        ("-e 'X + Y' X=x.csv Y=y.csv --skip-columns 3 --skip-columns Y=1", "9,11\n12,14\n", "x.csv"),
        ("-e 'cbind(A, B) * A_labels' A=a.svm B=a.svm --libsvm-base A=0 --libsvm-width B=2", "0,3,3,0\n", ""),
    ] {
        // Under a limit, a gzipped file is streamed, since it may hold a thousand times its size.
        for (limit, files) in [("1GiB", words.to_owned()), ("64KiB", words.replace("=x.csv", "=x.csv.gz"))] {
            let outcome = folder.run(&format!("run --device cpu --memory-limit {limit} {files}"));
            let noted = outcome.err.lines().filter(|line| line.contains("given for all inputs"));
            let noted: Vec<_> =
                noted.map(|line| line.split(": ").nth(1).unwrap().trim_end_matches(".gz")).collect();
            assert_eq!((&*outcome.out, &*noted.join(" ")), (out, notes), "{words}: {}", outcome.err);
        }
    }
    for (options, words) in [
        ("--skip-columns Z=1", "names `Z`, but the inputs that it can apply to are: X"),
        ("--skip-columns A=1", "names `A`"),
        ("--header k=yes", "names `k`"),
        ("--header X=yes --header X=no", "twice for `X`"),
        ("--decimal X=dot", "point, comma"),
    ] {
        folder.refuses(&format!("run -e X X=x.csv A=a.svm k=1 {options}"), 2, words);
    }
    assert!(folder.run("run -e A A=a.svm --header yes").err.contains("applies to none"));
}

#[test]
fn notes_and_statistics_stay_off_standard_output() {
    let outcome = Folder::with(&[("x.csv", "1,NA\n")]).run("run -e 'X + 1' X=x.csv spare=3 --stats");
    assert_eq!(outcome.out, "2,NaN\n");
    for words in ["became NaN", "`spare`", "launches"] {
        assert!(outcome.err.contains(words), "{}", outcome.err);
    }
}

#[test]
fn closed_streams_are_no_failure() {
    let folder = Folder::with(&[]);
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    let status = |line| folder.command(line).stdout(closed()).stderr(closed()).status().unwrap().code();
    assert_eq!(status("run -e 'R = X + 1' X=rand:9x9 --print R --out R=r.npy --stats"), Some(0));
    assert!(folder.path("r.npy").exists());
    assert_eq!(status("explain -e 'X + 1' X=9x9"), Some(0));
    assert_eq!(status("run -e '1 +'"), Some(1));
}

#[test]
fn the_shipped_examples_run() {
    let folder = Folder::with(&[]);
    let (script, table) = (shipped("examples/correlation.dml"), shipped("examples/boxes.csv"));
    let out = folder.ok(&format!("run '{script}' 'X={table}'"));
    let cells: Vec<f64> = out.trim().split([',', '\n']).map(|cell| cell.parse().unwrap()).collect();
    assert!(cells.len() == 16 && cells.iter().step_by(5).all(|cell| (cell - 1.0).abs() < 1e-12), "{out}");
    let script = shipped("examples/logistic_step.dml");
    let out = folder.ok(&format!("run '{script}' X=rand:100x8 y=rand:100x1 w=rand:8x1 rate=0.5"));
    assert!(out.contains("# loss: 1 x 1\n") && out.contains("# next_w: 8 x 1\n"), "{out}");
}

#[test]
fn the_logistic_loss_stays_finite_on_large_features() {
    let folder = Folder::with(&[("x.csv", "1000\n-1000\n1000\n0\n"), ("y.csv", "1\n0\n0\n1\n")]);
    let script = shipped("examples/logistic_step.dml");
    for dtype in ["f32", "f64"] {
        let out = folder.ok(&format!("run '{script}' X=x.csv y=y.csv w=1 --print loss --dtype {dtype}"));
        assert!((out.trim().parse::<f64>().unwrap() - (1000.0 + 2f64.ln()) / 4.0).abs() < 1e-4, "{out}");
    }
}
