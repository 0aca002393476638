//! What plans say to people: the operators' text, and notes.

use fuselage_plan::{Sizes, Target};

use crate::Call;

#[test]
fn an_operator_prints_what_it_computes() {
    let inputs = "X=5x4 Y=5x4 S=6x6 A=5x4:2 k=2";
    for (script, text) in [
        ("R = t(t(X)[, 2])", "R = X[2, ]"),
        ("R = (X[, 1] - t(Y[, 1])) * t(Y[, 2])", "R = (X[, 1] - t(Y[, 1])) * t(Y[, 2])"),
        ("R = t(X[, 2:3])[, 4:5]", "R = t(X)[2:3, 4:5]"),
        ("R = t(diag(S)) + 1", "R = t(diag(S)) + 1"),
        ("R = diag(t(S[, 2:4])[, 1:3])", "R = diag(S[1:3, 2:4])"),
        ("R = X[(k + 1):(k + 2), k]", "R = X[(k + 1):((k + 1) + 1), k]"),
        ("R = X[Y[, 1], ] * rand(5, 4, seed=1)", "R = X[Y[, 1], ] * rand(5, 4)"),
        ("R = A[, 2:3] + X[, 1:2]", "R = A[, 2:3] + X[, 1:2]"),
        ("R = (-2) ^ X", "R = (-2) ^ X"),
    ] {
        let plan = Call::new(script, inputs).plan(Target::default());
        assert_eq!(plan.operators.last().unwrap().text, text, "{script}");
    }
}

#[test]
fn diag_of_a_number_gets_a_note_on_the_identity() {
    let notes = |script| Call::new(script, "X=9x3 v=3x1 s=1x1 n=3").plan(Target::default()).notes;
    for script in ["t(X) %*% X + 0.1 * diag(ncol(X))", "diag(3)", "diag(n + 1)"] {
        assert!(notes(script)[0].contains("write `eye(n)`"), "{script}");
    }
    for script in ["diag(v)", "diag(s)", "diag(sum(X))", "diag(matrix(1, n, 1))"] {
        assert!(notes(script).is_empty(), "{script}");
    }
}

#[test]
fn work_far_beyond_the_inputs_and_results_is_counted_and_noted() {
    let noted = |script, inputs| {
        let call = Call::new(script, inputs);
        let plan = call.plan(Target::default());
        let sizes = Sizes::estimated(&plan, &call.arguments, |_| None);
        (sizes.total().flops(), plan.operators.iter().find_map(|operator| sizes.note_on_excess(operator)))
    };
    let (flops, note) = noted("s = sum(exp(x - t(x)))", "x=1000000x1");
    assert_eq!(flops, 3e12);
    assert_eq!(
        note.unwrap(),
        "`s = sum(exp(x - t(x)))` visits 1.0e12 cells, though the inputs and results have only 1.0e6"
    );
    assert_eq!(noted("A %*% B", "A=20000x20000 B=20000x20000"), (1.6e13, None));
}

#[test]
fn a_matrix_that_grows_by_columns_takes_a_few_times_its_size() {
    for step in ["X[, 1] * $", "rowSums(Y) * $"] {
        let lines = (1..=200).map(|k| format!("\nY = cbind(Y, {})", step.replace('$', &k.to_string())));
        let call = Call::new(&format!("Y = X{}", lines.collect::<String>()), "X=10000x1");
        let plan = call.plan(Target::default());
        let peak = Sizes::estimated(&plan, &call.arguments, |_| None).peak_bytes();
        assert!(peak < 4.0 * 16e6, "{step} takes {peak} bytes");
    }
}
