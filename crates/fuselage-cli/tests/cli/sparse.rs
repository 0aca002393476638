//! Sparse inputs and results, through `run`, `explain` and `compile`.

use std::io::Write;

use crate::{Folder, shipped};

/// The rows are (0, 2, 0), (0, 0, 0) and (-1, 0, 4).
const A: (&str, &str) =
    ("a.mtx", "%%MatrixMarket matrix coordinate real general\n3 3 4\n3 3 1\n1 2 2\n3 1 -1\n3 3 3\n");
/// A dense copy of this would take eight terabytes.
const HUGE: (&str, &str) =
    ("huge.mtx", "%%MatrixMarket matrix coordinate real general\n1000000 1000000 2\n1 1000000 3\n7 5 -4\n");

fn numbers(text: &str) -> Vec<f64> {
    text.trim().split([',', '\n']).map(|cell| cell.parse().unwrap()).collect()
}

#[test]
fn every_format_gives_the_same_products() {
    let folder = Folder::with(&[A, ("x.csv", "1\nInf\n3\n")]);
    for format in [
        "auto",
        "csr",
        "sell",
        "sell:2:4",
        "bcsr",
        "bcsr:2x3",
        "banded",
        "csr --allow-atomics",
        "sell --dtype f32",
    ] {
        let line = format!("run -e 'cbind(A %*% x, t(A) %*% x, sum(A))' A=a.mtx x=x.csv --format {format}");
        assert_eq!(folder.ok(&line), "Inf,-3,5\n0,2,5\n11,12,5\n", "{format}");
    }
    for format in ["ell", "sell:0", "sell:4:6", "bcsr:0x2"] {
        folder.refuses(&format!("run -e A A=a.mtx --format {format}"), 2, "--format");
    }
}

#[test]
fn a_sparse_result_passes_through_every_file_format_and_dense_ones_get_a_note() {
    let folder = Folder::with(&[A]);
    for (file, stays_sparse) in [
        ("r.mtx", true),
        ("r.mtx.gz", true),
        ("r.npz", true),
        ("r.svm", true),
        ("r.npy", false),
        ("r.csv", false),
    ] {
        for dtype in ["f32", "f64"] {
            let outcome =
                folder.run(&format!("run -e 'R = t(A) / 4' A=a.mtx --out R={file} --dtype {dtype}"));
            assert_eq!(
                (outcome.status, outcome.err.contains("`R` is sparse")),
                (Some(0), !stays_sparse),
                "{file}"
            );
            assert_eq!(folder.ok(&format!("run -e X X={file}")), "0,0,-0.25\n0.5,0,0\n0,0,1\n", "{file}");
            let zero_times_inf = folder.ok(&format!("run -e 'max(X * Inf)' X={file}"));
            assert_eq!(zero_times_inf, if stays_sparse { "Inf\n" } else { "NaN\n" }, "{file}");
        }
    }
}

#[test]
fn a_huge_sparse_result_is_printed_and_saved_as_its_entries() {
    let folder = Folder::with(&[HUGE, ("r.npy", "old")]);
    let outcome = folder.run("run -e 't(A) ^ 2' A=huge.mtx");
    let expected = "%%MatrixMarket matrix coordinate real general\n1000000 1000000 2\n5 7 16\n1000000 1 9\n";
    assert!(outcome.out == expected && outcome.err.contains("as Matrix Market"), "{}", outcome.err);
    folder.ok("run -e 'R = -A' A=huge.mtx --out R=r.npz");
    assert_eq!(folder.ok("run -e 'cbind(max(R), sum(R + 1))' R=r.npz"), "4,1000000000001\n");
    folder.refuses("run -e 'R = -A' A=huge.mtx --out R=r.npy", 1, "more than the disk has");
    folder.refuses("run -e 'A + 1' A=huge.mtx", 1, "memory");
    assert_eq!(folder.text("r.npy"), "old");
}

#[test]
fn columns_beyond_32_bits_pass_through() {
    let text = "%%MatrixMarket matrix coordinate real general\n2 5000000000 1\n2 5000000000 3\n";
    assert_eq!(Folder::with(&[("a.mtx", text)]).ok("run -e 'A * A / 3' A=a.mtx"), text);
}

#[test]
#[cfg(unix)]
fn a_libsvm_file_gives_features_and_labels_from_one_reading() {
    let folder = Folder::with(&[]);
    let mut command = folder.command("run -e 't(X_labels) %*% X' X=libsvm:/dev/stdin");
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"1 1:5 3:7\n-1 3:2\n").unwrap();
    drop(writer);
    assert_eq!(command.stdin(reader).output().unwrap().stdout, b"5,0,5\n");
}

#[test]
fn random_sparse_inputs_have_their_density() {
    let folder = Folder::with(&[]);
    let found =
        numbers(&folder.ok("run -e 'cbind(mean(A != 0), sum(A) / sum(A != 0))' A=rand:100000x100000:1e-5"));
    assert!((found[0] / 1e-5 - 1.0).abs() < 0.02 && (found[1] - 0.5).abs() < 0.01, "{found:?}");
    let draw = |seed: u32| folder.ok(&format!("run -e 'A != 0' A=rand:9x9:0.5 --seed {seed}"));
    assert!(draw(1) == draw(1) && draw(1) != draw(2));
    assert_eq!(
        folder.ok("run -e 'cbind(sum(A), sum(B), sum(C))' A=rand:0x5:1 B=rand:5x0:1 C=rand:5x5:0"),
        "0,0,0\n"
    );
    folder.refuses("run -e A A=rand:9x9:5%", 2, "a density from 0 to 1");
    folder.refuses("run -e A A=csr:9x9", 2, "only a shape");
    folder.refuses("run -e A A=rand:100000000x100000000:0.5", 1, "memory");
}

#[test]
fn explain_shows_the_outer_template_and_what_turns_dense() {
    let folder = Folder::with(&[A]);
    let plan = |line: &str| -> serde_json::Value {
        serde_json::from_str(&folder.ok(&format!("explain {line} --json"))).unwrap()
    };
    let loss = plan("-e 'sum(A * log(U %*% t(V)))' A=csr:500000x100000:0.001 U=500000x32 V=100000x32");
    assert_eq!(loss["operators"][0]["template"], "outer");
    assert!(folder.ok("explain -e 'R = A + 1' A=a.mtx").contains("`R` is dense"));
    assert!(!folder.ok("explain -e 'R = A * 2' A=a.mtx").contains("is dense"));
    let chain = "-e 't(A) %*% (w * (A %*% x))' A=csr:100000x2000 w=100000x1 x=2000x1";
    let count = |line: &str| plan(line)["operators"].as_array().unwrap().len();
    assert_eq!((count(chain), count(&format!("{chain} --allow-atomics"))), (2, 1));
}

#[test]
fn compile_chooses_the_format_from_a_files_pattern() {
    let folder = Folder::with(&[]);
    folder.ok("run -e 'A = eye(2 ^ 24)' --dtype f32 --out A=a.npz");
    let source = |format: &str| {
        let a = if format == "auto" { "a.npz" } else { "csr:16777216x16777216:5.96e-8" };
        let call = format!("-e 'A %*% x' A={a} x=16777216x1 --dtype f32");
        let paths =
            folder.ok(&format!("compile {call} --format {format} --arch sm_90 --emit cu --out-dir out"));
        folder.text(paths.trim())
    };
    assert!(source("auto") == source("banded") && source("auto") != source("csr"));
}

#[test]
fn the_shipped_sparse_example_runs() {
    let (script, links) = (shipped("examples/pagerank_step.dml"), shipped("examples/links.mtx"));
    let ranks = numbers(&Folder::with(&[]).ok(&format!("run '{script}' 'A={links}' damping=0.85")));
    let received = [1.0, 0.5, 2.5, 0.0, 0.5, 0.5];
    assert_eq!(ranks.len(), received.len());
    for (rank, received) in ranks.iter().zip(received) {
        assert!((rank - (0.85 * (received + 1.0 / 6.0) + 0.15) / 6.0).abs() < 1e-14, "{ranks:?}");
    }
}

/// Public data sets, from the folder that `FUSELAGE_TEST_DATA` names. Its `expected.tsv` has figures from SciPy.
#[test]
fn every_listed_file_gives_its_expected_figures() {
    let Some(data) = std::env::var_os("FUSELAGE_TEST_DATA").map(|data| std::path::absolute(data).unwrap())
    else {
        // Written directly, so that the test harness does not hide it.
        return writeln!(std::io::stderr(), "skipped: FUSELAGE_TEST_DATA is not set").unwrap();
    };
    let (folder, table) = (Folder::with(&[]), std::fs::read_to_string(data.join("expected.tsv")).unwrap());
    assert!(
        table.starts_with("file\trows\tcols\tnnz\tsum\tsum_sq\tmax_abs_row_sum\t")
            && table.lines().count() > 1
    );
    let script =
        "cbind(nrow(A), ncol(A), sum(A != 0), sum(A), sum(A ^ 2), max(rowSums(abs(A))), sum(abs(A)))";
    for line in table.lines().skip(1) {
        let (name, figures) = line.split_once('\t').unwrap();
        let prefix = if name.ends_with(".mtx") || name.ends_with(".csv") { "" } else { "libsvm:" };
        let call = format!("run -e '{script}' 'A={prefix}{}'", data.join(name).display());
        let Ok(expected) = figures.split('\t').map(str::parse).collect::<Result<Vec<f64>, _>>() else {
            folder.refuses(&call, 1, "complex");
            continue;
        };
        for format in ["auto", "sell", "bcsr", "banded"] {
            let found = numbers(&folder.ok(&format!("{call} --format {format}")));
            let scales = [0.0, 0.0, 0.0, found[6], expected[4], expected[5]];
            for ((found, expected), scale) in found.iter().zip(&expected).zip(scales) {
                assert!(
                    (found - expected).abs() <= 1e-10 * scale,
                    "{name} as {format}: {found}, not {expected}"
                );
            }
        }
    }
}
