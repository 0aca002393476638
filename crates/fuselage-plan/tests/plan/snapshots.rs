//! Snapshots of plans, so that a change to the planner shows every plan that it alters.

use std::fmt::Write;

use fuselage_plan::{Arch, Target, View, Work};

use crate::Call;

fn snapshot(calls: &[(&str, &str)]) -> String {
    snapshot_for(Target::default(), calls)
}

fn snapshot_for(target: Target, calls: &[(&str, &str)]) -> String {
    let mut text = String::new();
    for (script, inputs) in calls {
        let call = Call::new(script, inputs);
        let plan = call.plan(target);
        let view = |view: &View| {
            let View { buffer, origin, shape, orientation, .. } = view;
            let (rows, cols) = (shape.rows.of(&call.arguments), shape.cols.of(&call.arguments));
            format!("{} {rows}x{cols} {orientation:?} at {origin:?}", plan.buffers[buffer.0].name)
        };
        writeln!(text, "## {script}\n   with {inputs}").unwrap();
        for operator in &plan.operators {
            writeln!(text, "{}: {}", operator.template().name(), operator.text.replace('\n', "; ")).unwrap();
            for (verb, views) in [("reads", operator.reads()), ("writes", operator.writes())] {
                writeln!(text, "  {verb} {}", views.iter().map(view).collect::<Vec<_>>().join(", ")).unwrap();
            }
            if let Work::Fused(fused) = &operator.work {
                let on_entries = fused.entries.as_ref().map_or(0, |entries| entries.steps.len());
                writeln!(text, "  {} steps on rows, {on_entries} on entries", fused.steps.len()).unwrap();
            }
        }
        text.push('\n');
    }
    text
}

#[test]
fn cellwise_work_and_aggregates() {
    insta::assert_snapshot!(snapshot(&[
        ("R = 1 / (1 + exp(-(X * Y + k)))", "X=4096x512 Y=4096x512 k=2"),
        ("a = sum(X * Y); b = max(X ^ 2)", "X=100000x1000 Y=100000x1000"),
        ("R = colVars(X - m)", "X=200000x101 m=1x101"),
        ("E = exp(X - rowMaxs(X)); R = E / rowSums(E)", "X=20000x1000"),
        ("E = exp(X - rowMaxs(X)); R = E / rowSums(E)", "X=100x1000000"),
        ("C = X - colMeans(X); R = C / sqrt(colSums(C ^ 2) / (nrow(X) - 1))", "X=200000x30"),
        ("R = t(X) + Y", "X=2000x3000 Y=3000x2000"),
        ("R = rowSums(X * X)", "X=2000x3000:columns"),
        ("R = cbind(X[, 2:3] * 2, 1, seq(1, nrow(X)))", "X=5000x8"),
        ("R = cbind(X, exp(X))", "X=5000x100"),
        ("R = diag(X) + matrix(k, nrow(X), 1)", "X=500x500 k=3"),
    ]));
}

#[test]
fn wide_products() {
    let softmax = "S = X %*% t(Y); E = exp(S - rowMaxs(S)); P = E / rowSums(E)";
    insta::assert_snapshot!(snapshot_for(
        Target::gpu(Arch(90)),
        &[
            (
                "D = t(rowSums(C ^ 2)) - 2 * (X %*% t(C)); i = rowIndexMin(D); s = sum(rowMins(D))",
                "X=1000000x64 C=1000x64"
            ),
            ("R = exp(-sqDist(X, Y)) %*% b", "X=1000000x3 Y=1000000x3 b=1000000x1"),
            ("R = exp(-sqDist(X, Y)) %*% b", "X=1000000x32 Y=1000000x32 b=1000000x1"),
            (&format!("{softmax}; R = P %*% V"), "X=30000x64 Y=30000x64 V=30000x64"),
            (&format!("{softmax}; R = P %*% V"), "X=1000000x64 Y=1001x64 V=1001x64"),
            (&format!("{softmax}; R = t(P - Z) %*% X"), "X=1000000x64 Y=50x64 Z=1000000x50"),
            ("D = X %*% t(C); R = t(D <= rowMins(D)) %*% X", "X=1000000x20 C=1000x20"),
            ("R = t(X) %*% (w * X)", "X=1000000x100 w=1000000x1"),
            ("R = rowMaxs(X %*% t(Y))", "X=10000x1000 Y=10000x1000"),
            ("R = rowMaxs(X %*% t(Y))", "X=1000000x1000 Y=1000000x1000"),
        ]
    ));
}

#[test]
fn dense_products() {
    insta::assert_snapshot!(snapshot(&[
        ("R = t(X) %*% (w * (X %*% v))", "X=1000000x256 w=1000000x1 v=256x1"),
        ("R = t(X) %*% (w * (X %*% v))", "X=1000x100000 w=1000x1 v=100000x1"),
        ("Q = P * (X %*% V); R = t(X) %*% (Q - P * rowSums(Q))", "X=2000000x128 P=2000000x4 V=128x4"),
        ("R = sum(rowMins(-2 * (X %*% C) + n))", "X=4000000x50 C=50x8 n=1x8"),
        ("R = t(x) %*% y", "x=100000x1 y=100000x1"),
        ("R = x %*% t(y)", "x=1000x1 y=2000x1"),
        ("R = exp(A) %*% t(B)", "A=2000x3000 B=4000x3000"),
    ]));
}

#[test]
fn sparse_values() {
    insta::assert_snapshot!(snapshot(&[
        ("R = A %*% x", "A=1000000x1000000:7 x=1000000x1"),
        ("R = t(A) %*% (w * (A %*% v))", "A=1000000x20000:16 w=1000000x1 v=20000x1"),
        ("R = sum(A * log(U %*% t(V)))", "A=100000x50000:32 U=100000x32 V=50000x32"),
        ("R = ((A != 0) * (U %*% t(V))) %*% V", "A=100000x50000:32 U=100000x32 V=50000x32"),
        ("R = A / rowSums(A)", "A=100000x100000:8"),
        ("R = rowMaxs(A + B)", "A=100000x100000:8 B=100000x100000:4"),
        ("R = A + X", "A=1000x1000:8 X=1000x1000"),
        ("R = X %*% A", "X=8x100000 A=100000x50000:8"),
    ]));
}
