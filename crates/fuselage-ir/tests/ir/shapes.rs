//! Shape inference: the shapes, what stays symbolic, and the errors.

use fuselage_ir::Argument::Number;
use fuselage_ir::Dim::Fixed;
use fuselage_ir::{Argument, Dim, ErrorKind, Guard, InputId, Shape};

use crate::parse;

const FIRST: Dim = Dim::Rows(InputId(0));
const SECOND: Dim = Dim::Rows(InputId(1));

fn matrix(rows: u64, cols: u64) -> Argument {
    Argument::Matrix { rows, cols }
}

/// The shape and the constant of a script's first output.
#[track_caller]
fn result(script: &str, arguments: &[Argument]) -> (Dim, Dim, f64) {
    let graph = parse(script);
    let typing = graph.infer(arguments).unwrap_or_else(|error| panic!("{script}: {error}"));
    assert!(typing.admits(arguments), "{script}");
    let node = graph.outputs()[0].1.0;
    (typing.shapes[node].rows, typing.shapes[node].cols, typing.constants[node])
}

#[test]
fn row_counts_stay_symbolic_unless_the_graph_ties_them_down() {
    let x = matrix(5, 3);
    let cases: &[(&str, &[Argument], Dim, Dim)] = &[
        ("X + Y", &[x, x], FIRST, Fixed(3)),
        ("a = X; Y + a", &[x, x], FIRST, Fixed(3)),
        ("s * X - rowSums(X) / colSums(X)", &[Number(2.0), x], SECOND, Fixed(3)),
        ("u + t(v)", &[matrix(5, 1), matrix(4, 1)], FIRST, SECOND),
        ("X + v", &[matrix(0, 3), matrix(1, 3)], Fixed(0), Fixed(3)),
        ("X + t(Y)", &[x, matrix(3, 5)], Fixed(5), Fixed(3)),
        ("X %*% v", &[x, matrix(3, 1)], FIRST, Fixed(1)),
        ("X %*% t(X)", &[x], Fixed(5), Fixed(5)),
        ("X %*% Y", &[matrix(3, 0), matrix(0, 3)], FIRST, Fixed(3)),
        ("rowIndexMax(X)", &[matrix(5, 0)], FIRST, Fixed(1)),
        ("cbind(1, X, y)", &[x, matrix(5, 1)], FIRST, Fixed(5)),
        ("cbind(1, 2)", &[], Fixed(1), Fixed(2)),
        ("cbind(t(X), 1)", &[x], Fixed(3), Fixed(6)),
        ("diag(v)", &[matrix(5, 1)], FIRST, FIRST),
        ("diag(X)", &[matrix(4, 4)], Fixed(4), Fixed(1)),
        ("diag(2)", &[], Fixed(1), Fixed(1)),
        ("matrix(sum(X), nrow(X), ncol(t(X)))", &[x], FIRST, FIRST),
        ("X / (nrow(X) - 1)", &[x], FIRST, Fixed(3)),
        ("R = X; S = matrix(0, nrow(X) - 1, 1)", &[x], Fixed(5), Fixed(3)),
        ("R = X; S = t(X)[, 1]", &[x], Fixed(5), Fixed(3)),
    ];
    for &(script, arguments, rows, cols) in cases {
        assert_eq!(result(script, arguments), (rows, cols, 0.0), "{script}");
    }
}

#[test]
fn guards_tie_equal_counts_and_the_numbers_that_give_sizes() {
    let graph = parse("R = t(X) %*% (w * (X %*% v)) * s; Z = matrix(s, 2 * n, 1)");
    let arguments =
        |rows, weights, s, n| [matrix(rows, 3), matrix(weights, 1), matrix(3, 1), Number(s), Number(n)];
    let typing = graph.infer(&arguments(5, 5, 1.0, 4.0)).unwrap();
    let guard = |rows, cols| Guard::Matrix(Shape { rows, cols: Fixed(cols) });
    let expected =
        [guard(FIRST, 3), guard(FIRST, 1), guard(Fixed(3), 1), Guard::AnyNumber, Guard::Number(4.0)];
    assert_eq!(typing.guards, expected);
    assert!(typing.admits(&arguments(900, 900, 7.0, 4.0)));
    assert!(!typing.admits(&arguments(900, 5, 1.0, 4.0)));
    assert!(!typing.admits(&arguments(1, 1, 1.0, 4.0)));
    assert!(!typing.admits(&arguments(5, 5, 1.0, 3.0)));
}

#[test]
fn sequences_have_the_length_and_step_that_r_gives() {
    let cases = [
        ("seq(1, 5)", 5, 1.0),
        ("seq(5, 1)", 5, -1.0),
        ("seq(1, 0)", 2, -1.0),
        ("seq(1.5, 4)", 3, 1.0),
        ("seq(2, 2, -3)", 1, -3.0),
        ("seq(0, 0.3, 0.1)", 4, 0.1),
        ("seq(10, 1, -4)", 3, -4.0),
    ];
    for (script, length, step) in cases {
        assert_eq!(result(script, &[]), (Fixed(length), Dim::ONE, step), "{script}");
    }
    let x = [matrix(5, 3)];
    assert_eq!(result("seq(1, nrow(X))", &x), (FIRST, Dim::ONE, 1.0));
    assert_eq!(result("seq(1, nrow(X), 1)", &x), (FIRST, Dim::ONE, 1.0));
    assert_eq!(result("seq(0, nrow(X))", &x), (Fixed(6), Dim::ONE, 1.0));
}

#[test]
fn column_indices_count_from_1() {
    assert_eq!(result("X[, 2:ncol(X)]", &[matrix(5, 4)]), (FIRST, Fixed(3), 1.0));
    assert_eq!(result("X[, j + 1]", &[matrix(5, 4), Number(3.0)]), (FIRST, Fixed(1), 3.0));
}

#[test]
fn misfits_give_the_shapes_and_point_at_the_operator() {
    let x = matrix(5, 3);
    let cases: &[(&str, &[Argument], &str, &str)] = &[
        ("X + Y", &[x, matrix(4, 3)], "+", "`X` (5 x 3) with `Y` (4 x 3)"),
        ("X - v", &[x, matrix(3, 1)], "-", "did you mean `t(v)`?"),
        ("ifelse(X, 0, t(X))", &[x], "ifelse", "a 1 x 1 value with `t(X)` (3 x 5)"),
        ("X %*% y", &[x, matrix(5, 1)], "%*%", "did you mean `t(X)`?"),
        ("E = exp(X); E %*% 2", &[x], "%*%", "`E` (5 x 3) by a 1 x 1 value"),
        ("cbind(X, colSums(X))", &[x], "cbind", "`X` (5 x 3) and a 1 x 3 value"),
        (
            "rowSmallest(X, 99)",
            &[x],
            "rowSmallest",
            "must be a whole number from 0 to the column count of `X`",
        ),
        ("rowIndexLargest(X, 1.5)", &[x], "rowIndexLargest", "not 1.5"),
        ("sqDist(X, Y)", &[x, matrix(3, 9)], "sqDist", "column counts differ; did you mean `t(Y)`?"),
        ("trace(v)", &[matrix(3, 1)], "trace", "square matrix, not `v` (3 x 1)"),
        ("inv(X)", &[x], "inv", "square matrix, not `X` (5 x 3)"),
        ("solve(A, b)", &[matrix(3, 3), matrix(1, 3)], "solve", "as in `A` (3 x 3); did you mean `t(b)`?"),
        ("[w, V] = eigen(X)", &[x], "eigen", "square matrix"),
        ("as.scalar(X)", &[x], "as.scalar", "not `X` (5 x 3)"),
        ("grad(exp(X), X)", &[x], "grad", "such as a `sum`, not a 5 x 3 value"),
        ("diag(X)", &[x], "diag", "not `X` (5 x 3)"),
        ("matrix(X, 4, 5)", &[x], "matrix", "cell counts differ"),
        ("matrix(X, nrow=3, ncol=5)", &[x], "matrix", "R would fill by columns"),
        ("rbind(X, t(X))", &[x], "rbind", "column counts differ"),
        ("X[6, ]", &[x], "[6, ]", "`X` (5 x 3) has no row 6"),
        ("X[a:(a + 1), ]", &[x, Number(5.0)], "[a:(a + 1), ]", "no row 6"),
        ("X[X[, 1] > 0, ]", &[x], "[X[, 1] > 0, ]", "write `removeEmpty(X, margin=\"rows\""),
        ("X[NaN, ]", &[x], "[NaN, ]", "whole number, not NaN"),
        ("X[X, ]", &[x], "[X, ]", "must be a column, not `X` (5 x 3)"),
        ("`[<-`(X, X, 1, 2, 1, 3)", &[x], "`[<-`", "cannot replace a block of 2 x 3"),
        ("matrix(0, -1, 1)", &[], "matrix", "not -1"),
        ("matrix(0, 1, 2.5)", &[], "matrix", "not 2.5"),
        ("matrix(0, NaN, 1)", &[], "matrix", "not NaN"),
        ("matrix(0, Inf, 1)", &[], "matrix", "not inf"),
        ("matrix(0, 1 + max(X), 1)", &[x], "matrix", "the result of `max`"),
        ("seq(1, n)", &[matrix(1, 1)], "seq", "the cells of the matrix `n`"),
        ("seq(1, 5, -1)", &[], "seq", "wrong sign"),
        ("seq(1, 5, 0)", &[], "seq", "cannot be 0"),
        ("seq(1, Inf)", &[], "seq", "finite"),
        ("X[, 0]", &[x], "[, 0]", "no column 0"),
        ("X[, 2:4]", &[x], "[, 2:4]", "`X` (5 x 3) has no column 4"),
        ("X[, 1.5]", &[x], "[, 1.5]", "whole number"),
        ("X[, 3:2]", &[x], "[, 3:2]", "backwards"),
    ];
    for &(script, arguments, place, words) in cases {
        let error = parse(script).infer(arguments).expect_err(script);
        let span = error.span().expect(script);
        assert_eq!((error.kind(), &script[span.start..span.end]), (ErrorKind::Shape, place), "{error}");
        assert!(error.message().contains(words), "{script}: {error}");
        assert!(error.to_string().starts_with(&format!("line 1, column {}: ", span.start + 1)), "{error}");
    }
    assert_eq!(parse("X").infer(&[]).unwrap_err().kind(), ErrorKind::Shape);
}

#[test]
fn sizes_that_overflow_are_refused() {
    let cases: &[(&str, &[Argument])] = &[
        ("X", &[matrix(1 << 32, 1 << 32)]),
        ("v + t(v)", &[matrix(1 << 31, 1)]),
        ("matrix(0, 2^32, 2^32)", &[]),
        ("matrix(0, 1e300, 0)", &[]),
        ("seq(0, 1, 1e-300)", &[]),
        ("seq(-1e308, 1e308)", &[]),
        ("X = matrix(0, 1, 2^59); cbind(X, X)", &[]),
    ];
    for &(script, arguments) in cases {
        assert_eq!(parse(script).infer(arguments).expect_err(script).kind(), ErrorKind::Limit, "{script}");
    }
}
