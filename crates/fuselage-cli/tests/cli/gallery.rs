//! Each algorithm in `examples/`, run by the command in its first lines.

use crate::{Folder, shipped};

/// The numbers that an example prints, after `extra` arguments.
fn printed(name: &str, extra: &str) -> Vec<f64> {
    let (folder, script) =
        (Folder::with(&[]), std::fs::read_to_string(shipped(&format!("examples/{name}.dml"))).unwrap());
    std::os::unix::fs::symlink(shipped("examples"), folder.path("examples")).unwrap();
    let command = script.lines().find_map(|line| line.strip_prefix("#     fuselage ")).unwrap();
    let out = folder.ok(&format!("{command} {extra}"));
    out.lines()
        .filter(|line| !line.starts_with('#'))
        .flat_map(|line| line.split(','))
        .map(|cell| cell.parse().unwrap())
        .collect()
}

/// The last numbers that it prints are these, in f64 and in f32.
#[track_caller]
fn finds(name: &str, expected: &[f64]) {
    for (dtype, tolerance) in [("f64", 1e-5), ("f32", 2e-3)] {
        let found = printed(name, &format!("--dtype {dtype}"));
        let agrees =
            |(found, expected): (&f64, &f64)| (found - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(
            found.len() >= expected.len() && found.iter().rev().zip(expected.iter().rev()).all(agrees),
            "{dtype}: {found:?}"
        );
    }
}

// Unless a test says otherwise, its values are those of scikit-learn, from the same start.

#[test]
fn logistic() {
    finds("logistic", &[0.72618107, -0.81833008, 0.84122333, 0.51593945, -0.59832389, 0.76]);
}

#[test]
fn kmeans() {
    finds("kmeans", &[292.82132066]);
}

#[test]
fn pca() {
    finds("pca", &[12.45692712, 1.25790659, 0.93978932]);
}

#[test]
fn mixture() {
    finds("mixture", &[0.33333325, 0.33041713, 0.33624962, -5.14275956]);
}

#[test]
fn kernel_ridge() {
    finds("kernel_ridge", &[0.21395575]);
}

#[test]
fn neighbours() {
    finds("neighbours", &[148.0 / 150.0]);
}

/// The solution of its linear system.
#[test]
fn pagerank() {
    finds("pagerank", &[0.21966433, 0.14504206, 0.32159539, 0.05168472, 0.07365073, 0.18836276]);
}

/// They are 1 2 3, 1 3 5 and 3 4 5.
#[test]
fn triangles() {
    finds("triangles", &[2.0 / 3.0, 1.0, 0.3, 1.0, 2.0 / 3.0, 0.0, 3.0]);
}

/// From a loop over the points in NumPy.
#[test]
fn graph_attention() {
    finds("graph_attention", &[2.53412734, 1.60541226]);
}

/// The ratings are of rank 2, and the one that was left out of the first cell is 3.75.
#[test]
fn factorisation() {
    finds("factorisation", &[0.0, 3.75]);
}

/// Two of the classes overlap a little, so even the best rule errs on about one row in a hundred.
#[test]
fn network() {
    assert!(matches!(printed("network", "")[..], [accuracy] if accuracy > 0.97));
}

#[test]
fn print_shows_each_turn_that_ran_and_no_other() {
    let outcome = Folder::with(&[("x.csv", "0\n")])
        .run("run -e 'while (sum(X) < 50) { X = X + 1; print(X, X / 10) }' X=x.csv --dtype f32");
    let expected: String =
        (1..=50).map(|turn| format!("X = {turn}, X / 10 = {}\n", turn as f32 / 10.0)).collect();
    assert!(outcome.err.ends_with(&expected), "{}", outcome.err);
    assert_eq!(outcome.out, "50\n");
    // What comes before an error is printed, and a script may have no other result.
    let folder = Folder::with(&[]);
    folder.refuses("run -e 'print(sum(X)); print(sum(X %*% X))' X=rand:2x3", 1, "sum(X) = ");
    for (script, line) in [
        ("print(sum(X ^ 0)); print(sum(inv(X * 0)))", "sum(X ^ 0) = 4"),
        ("s = sum(X ^ 0); for (i in 1:5) { print(s); s = s + sum(X[i, ] ^ 0) }", "s = 8"),
        ("s = sum(X ^ 0); for (i in 1:5) { if (i > 1) print(s); s = s - 1; X = inv(X * s) }; r = X", "s = 1"),
    ] {
        folder.refuses(&format!("run -e '{script}' X=rand:2x2"), 1, line);
    }
    folder.refuses("run -e 'while (k > 0) { m = k; k = k - 1 }; m' k=2", 1, "Assign it earlier too");
    assert!(folder.run("run -e 'print(k)' k=2").err.ends_with("k = 2\n"));
}
