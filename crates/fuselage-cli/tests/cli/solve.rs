//! `solve` and `pairs`.

use crate::Folder;

fn folder() -> Folder {
    Folder::with(&[
        ("spd.csv", "4,0\n0,4\n"),
        ("swap.csv", "0,2\n4,1\n"),
        ("plain.csv", "2,1\n4,5\n"),
        ("singular.csv", "1,2\n2,4\n"),
        ("b.csv", "6,7\n"),
    ])
}

/// The number after `key: ` in a summary.
fn figure(summary: &str, key: &str) -> f64 {
    let line = summary.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": "));
    line.unwrap_or_else(|| panic!("no {key} in {summary}")).parse().unwrap()
}

#[test]
fn cg_prints_its_residual_and_saves_x() {
    let folder = folder();
    assert_eq!(figure(&folder.ok("solve cg A=spd.csv b=b.csv --out x=x.csv"), "iterations"), 1.0);
    assert_eq!(folder.text("x.csv"), "1.5\n1.75\n");
    let summary = folder.ok("solve cg A=laplace:9x7 --format sell:4 --precondition neumann:1 --tol 1e-11");
    assert!(
        figure(&summary, "residual") <= 1e-11 && summary.contains("63 x 63, 283 entries, sell:4"),
        "{summary}"
    );
    assert_eq!(folder.ok("solve power A=plain.csv --power 2"), "15\n57\n");

    folder.refuses("solve cg A=laplace:9x7 --max-iterations 2 --out x=x.csv", 1, "the residual reached is");
    assert_eq!(folder.text("x.csv"), "1.5\n1.75\n");
    folder.refuses("solve cg A=swap.csv --precondition jacobi", 1, "not positive definite");
}

#[test]
fn lu_saves_its_factors_or_names_the_column() {
    let folder = folder();
    assert_eq!(
        figure(&folder.ok("solve lu A=swap.csv b=b.csv --out x=x.csv --out rows=p.csv"), "residual"),
        0.0
    );
    assert_eq!([folder.text("x.csv"), folder.text("p.csv")], ["1\n3\n", "2\n1\n"]);
    let summary = folder.ok("solve lu A=plain.csv --no-pivot --tile 1 --out LU=lu.csv");
    assert!(summary.contains("column solve") && summary.contains("2 (100%)"), "{summary}");
    assert_eq!(folder.text("lu.csv"), "2,1\n2,3\n");
    folder.refuses("solve lu A=swap.csv --no-pivot", 1, "zero pivot in column 1");
    folder.refuses("solve lu A=singular.csv", 1, "singular: column 2");
}

#[test]
fn lu_notes_a_bad_condition_and_cg_names_a_lack_of_symmetry() {
    let row =
        |i: u32| Vec::from_iter((1..=14).map(|j| (1.0 / f64::from(i + j)).to_string())).join(",") + "\n";
    let hilbert = String::from_iter((0..14).map(row));
    let folder = Folder::with(&[("hilbert.csv", &hilbert), ("upper.csv", "2,3,0\n0,2,0\n0,0,2\n")]);
    for (a, is_noted) in [("hilbert.csv", true), ("hilbert.csv --no-pivot", true), ("upper.csv", false)] {
        let outcome = folder.run(&format!("solve lu A={a}"));
        let found = (outcome.status, outcome.err.contains("condition number"));
        assert_eq!(found, (Some(0), is_noted), "{a}: {}", outcome.err);
    }
    folder.refuses("solve cg A=upper.csv", 1, "not symmetric");
}

#[test]
fn pairs_prints_the_checksum_or_the_products() {
    let folder = folder();
    let summary = folder.ok("pairs --vectors 100 --fields 1000 --blocks 3 --iterations 2 --dtype int8");
    assert_eq!(figure(&summary, "checksum"), 2.0 * 19630468.0);
    assert_eq!(folder.ok("pairs plain.csv --blocks 2"), "5,13\n13,41\n");
    folder.ok("pairs --vectors 2 --fields 5 --out C=c.csv");
    assert_eq!(folder.text("c.csv"), "5,3\n3,3\n");
}

#[test]
fn run_and_cg_give_a_roofline_report() {
    let folder = folder();
    // The limit keeps the measuring of the roof short.
    let options = "--device cpu --memory-limit 4M --roofline --roofline-json r.json --roofline-svg r.svg";
    for (line, kernel) in
        [("run -e 'sum(exp(X))' X=plain.csv", "sum(exp(X))"), ("solve cg A=spd.csv", "A %*% p")]
    {
        let outcome = folder.run(&format!("{line} {options}"));
        assert!(outcome.status == Some(0) && outcome.err.contains(kernel), "{}", outcome.err);
        assert!(folder.text("r.json").contains(kernel) && folder.text("r.svg").contains(kernel));
    }
}

#[test]
fn wrong_usage_is_told_before_any_work() {
    let folder = folder();
    for (line, words) in [
        ("solve cg b=b.csv", "give the matrix once"),
        ("solve cg A=laplace:9", "laplace:NXxNY"),
        ("solve cg A=spd.csv B=b.csv", "no input `B`"),
        ("solve cg A=spd.csv --out LU=x.csv", "no result `LU`"),
        ("solve cg A=spd.csv --tol -1", "from 0 up"),
        ("solve cg A=spd.csv --precondition ilu", "neumann:K"),
        ("solve cg A=spd.csv --out x=x.csv --roofline-svg x.csv", "two results"),
        ("solve lu A=spd.csv --dtype int8", "only `pairs`"),
        ("pairs --vectors 4", "--fields"),
        ("pairs plain.csv --dtype f64", "f16, int8 or f32"),
    ] {
        folder.refuses(line, 2, words);
    }
}

#[test]
fn bench_times_each_job() {
    let folder = folder();
    folder.ok("solve bench --grids 4 --side 9 --tiles 4 --vectors 3 --fields 5 --json times.json");
    let times: serde_json::Value = serde_json::from_str(&folder.text("times.json")).unwrap();
    assert_eq!(times["ms"].as_object().unwrap().values().filter(|ms| ms.as_f64() > Some(0.0)).count(), 8);
}
