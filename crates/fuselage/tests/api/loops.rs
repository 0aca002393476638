//! Loops, branches and functions.

use std::cell::Cell;
use std::rc::Rc;

use fuselage::ErrorKind::*;
use fuselage::stream::{self, Input};
use fuselage::{Builder, Description, Device, Engine, Graph, Precision, Storage, Value};

use crate::support::*;

on_each_device!(
    scripts_give_their_values,
    faults_name_their_cause_and_place,
    a_steady_turn_plans_nothing_and_seldom_waits,
    a_loop_stops_at_the_turn_of_its_test,
    a_result_of_one_loop_outlasts_later_ones,
    a_small_loop_runs_in_little_memory,
    only_a_turn_that_runs_can_fail,
    what_does_not_change_is_computed_once,
    a_replaced_block_is_written_in_place,
    each_turn_and_call_draws_anew,
    hoisted_work_raises_no_new_error,
    a_carried_value_reuses_its_buffer,
    counters_are_exact_in_f32,
    derivatives_follow_the_path_taken,
    builders_make_loops_and_branches,
    an_endless_loop_can_be_interrupted,
    loops_run_over_streams,
    each_turn_reads_its_own_range_of_a_stream,
    results_are_the_callers_own,
);

/// The cells of `r`, where `X` is [1, 2; 3, 4] and `k` is 2.
fn r(engine: &Engine, script: &str) -> fuselage::Result<Vec<f64>> {
    let (program, x) = (engine.compile_with_outputs(script, &["r"])?, engine.matrix(2, 2, &counting(4))?);
    let inputs = [("X", Value::from(&x)), ("k", 2.0.into())];
    let inputs = Vec::from_iter(
        inputs.into_iter().filter(|(name, _)| program.inputs().iter().any(|input| input == name)),
    );
    program.run(&inputs)?.get("r")?.to_vec()
}

fn scripts_give_their_values(device: Device) {
    let engine = engine(device);
    let cases: &[(&str, &[f64])] = &[
        ("r = 0; for (i in 1:4) r = r * 10 + i", &[1234.0]),
        ("r = 0; for (i in 3:1) r = r * 10 + i", &[321.0]),
        ("r = 0; for (i in seq(1, 2, 0.25)) r = r + i", &[7.5]),
        ("r = 0; for (i in 1:sum(X)) r = r + i", &[55.0]),
        ("r = 0; for (i in min(X):k) { r = r + i; i = 7 }", &[3.0]),
        ("for (i in 1:3) r = X * i", &[3.0, 6.0, 9.0, 12.0]),
        ("for (i in 1:3) X = X + 1; r = i", &[3.0]),
        ("r = 0; for (i in 1:3) for (j in 1:i) r = r + sum(X) * j", &[100.0]),
        ("a = 1; b = X; for (i in 1:3) { c = a; a = b; b = c }; r = a + 10 * b", &[11.0, 12.0, 13.0, 14.0]),
        ("for (i in 1:2) { old = X; X = X * 2 }; r = X - old", &[2.0, 4.0, 6.0, 8.0]),
        ("r = X; while (sum(r) < 50) r = r * 2", &[8.0, 16.0, 24.0, 32.0]),
        ("r = X; while (k < 0) r = r * 2", &[1.0, 2.0, 3.0, 4.0]),
        ("r = X[, 1]; while (ncol(r) < 3) r = cbind(r, rowSums(r))", &[1.0, 1.0, 2.0, 3.0, 3.0, 6.0]),
        ("if (k > 2) r = 1 else if (k > 1) r = t(X) else r = 3", &[1.0, 3.0, 2.0, 4.0]),
        ("if (sum(X) == 10) {\n r = 1\n}\nelse {\n r = 2\n}", &[1.0]),
        ("if (k > 5) X = 0; r = sum(X)", &[10.0]),
        ("r = k > 5 && sum(X[, k + 5]) > 0", &[0.0]),
        ("r = cbind(k || X, 0 || k, k && 0, 0 && k || 3)", &[1.0, 1.0, 0.0, 1.0]),
        ("for (i in 1:3) if (i > 1) r = X * i", &[3.0, 6.0, 9.0, 12.0]),
        ("if (k > 5) r = 1; for (i in 1:3) { n = 1; while (n < i) { n = n + 1; r = n } }", &[3.0]),
        ("r = matrix(7, sum(X > 2), 1)", &[7.0, 7.0]),
        ("r = X[, max(X) / 2]", &[2.0, 4.0]),
        (
            "r = f(b = 1, X)\nf = function(Matrix[Double] A, b, Double c = b + 1) return (Double s) { s = sum(A) * c + b }",
            &[21.0],
        ),
        ("f = function(a) return (p, q) { p = a + 1; q = a * a }\n[k, r] = f(3); r = r + k", &[13.0]),
        ("sum = function(a) return (s) { s = 5 }; r = sum(X)", &[5.0]),
        (
            "f = function(n) return (s) { s = 1; while (n > 1) { s = s * n; n = n - 1 } }; r = f(k + 2) + f(3)",
            &[30.0],
        ),
        (
            "for = 1; if = 2; else = 3; in = 4; function = 5; return = 6; while = 7; print = 8\nr = for + if + else + in + function + return + while + print",
            &[36.0],
        ),
    ];
    for (script, expected) in cases {
        assert_eq!(
            r(&engine, script).unwrap_or_else(|error| panic!("{script}: {error}")),
            *expected,
            "{script}"
        );
    }
}

fn faults_name_their_cause_and_place(device: Device) {
    let engine = engine(device);
    for (script, kind, words) in [
        (
            "r = 1\nif (X > 0) r = 2",
            Shape,
            "line 2, column 1: a test must be 1 x 1, but is made from `X` of 2 x 2",
        ),
        ("r = 1\nwhile (sum(X) * NaN) r = 2", Shape, "line 2, column 1: the test is NaN"),
        ("r = X; n = 50; while (sqrt(n + sum(r) * 0) + 1) n = n - 1; r = n", Shape, "the test is NaN"),
        ("r = 1; print(X)", Shape, "what `print` shows must be 1 x 1"),
        ("for (i in 1:3) if (i > 5) r = 1", Shape, "`r` has no value"),
        (
            "f = function(n) { for (i in 1:n) if (i > 5) z = 1; print(z) }; f(k); r = 1",
            Shape,
            "`z` has no value",
        ),
        (
            "f = function(n) return (z) { if (n > 5) z = 1; while (z) z = 0 }; r = f(k)",
            Shape,
            "`z` has no value",
        ),
        ("if (k > 5) r = 1", Shape, "`r` has no value"),
        ("r = 0; for (i in seq(1, 5, -1)) r = r + 1", Shape, "the step has the wrong sign"),
        ("r = X; for (i in 1:3)\n  r = cbind(r, r) + X", Shape, "line 2, column 19: `+` cannot combine"),
        ("r = X; for (i in 1:k) r = r * X; r = grad(sum(r), X)", Script, "`grad` cannot pass through a loop"),
    ] {
        assert_fails(r(&engine, script), kind, words);
    }
    let (program, x) =
        (engine.compile("for (i in 1:2) X = X + 1").unwrap(), engine.zeros(1, 1, Storage::F64).unwrap());
    assert_fails(program.bind(&[("X", (&x).into())], &[("X", &x)]), Script, "without loops");
}

fn a_steady_turn_plans_nothing_and_seldom_waits(device: Device) {
    let engine = engine(device);
    let script = "n = 0; size = 1; while (size > 0 && n < turns) { u = A %*% v; size = sqrt(sum(u ^ 2)); v = u / size; n = n + 1 }";
    let program = engine.compile_with_outputs(script, &["size", "n"]).unwrap();
    let (a, v) =
        (engine.matrix(2, 2, &[2.0, 1.0, 1.0, 2.0]).unwrap(), engine.matrix(2, 1, &[1.0, 0.0]).unwrap());
    let run = |turns: f64| {
        let results =
            program.run(&[("A", (&a).into()), ("v", (&v).into()), ("turns", turns.into())]).unwrap();
        assert!(
            (results.scalar("size").unwrap() - 3.0).abs() < 1e-9 && results.scalar("n").unwrap() == turns
        );
        engine.statistics()
    };
    let (short, long) = (run(200.0), run(2000.0));
    assert_eq!((long.plans, long.compiles), (short.plans, short.compiles));
    assert!(long.downloads - short.downloads < 2000 / 10, "{} waits", long.downloads - short.downloads);
    assert_eq!(long.peak_scratch_bytes, short.peak_scratch_bytes);
}

fn a_loop_stops_at_the_turn_of_its_test(device: Device) {
    let engine = engine(device);
    let script = "best = 0 * X; odd = 0
        while (sum(X) < limit) {
          old = X; X = X + 1
          if (sum(X) %% 23 == 0) best = X
          if (sum(X) < limit / 2) odd = odd + sum(X)
        }";
    let program = engine.compile_with_outputs(script, &["X", "old", "best", "odd"]).unwrap();
    let x = engine.matrix(1, 1, &[0.0]).unwrap();
    for limit in [1, 8, 9, 10, 39, 40, 41, 42, 73, 200, 457] {
        let results = program.run(&[("X", (&x).into()), ("limit", f64::from(limit).into())]).unwrap();
        let below_half: i32 = (1..=limit).filter(|turn| 2 * turn < limit).sum();
        let expected = [limit, limit - 1, limit / 23 * 23, below_half].map(f64::from);
        assert_eq!(["X", "old", "best", "odd"].map(|name| results.scalar(name).unwrap()), expected);
    }
}

fn a_result_of_one_loop_outlasts_later_ones(device: Device) {
    // The second loop ends blocks of turns in which nothing is launched.
    let script = "s = sum(X); for (i in 1:20) s = s + min(X)
        for (j in 1:40) if (j %% 8 == 0) print(j)
        u = j; for (i in 1:40) u = u + min(X) + 0 * s; r = cbind(s, u)";
    assert_eq!(r(&engine(device), script).unwrap(), [30.0, 80.0]);
}

fn a_small_loop_runs_in_little_memory(device: Device) {
    let engine = Engine::with_options(&options(device).memory_limit(24 << 10)).unwrap();
    assert_eq!(r(&engine, "r = 0; for (i in 1:50) r = r + sum(X * i)").unwrap(), [12750.0]);
}

fn only_a_turn_that_runs_can_fail(device: Device) {
    let engine = engine(device);
    // The position is a cell, so a turn past the last reads beyond the table.
    let script = |last: u32| {
        format!(
            "T = seq(1, 300) * max(X); i = min(X); r = 0; while (i <= {last}) {{ r = r + T[i, ]; i = i + 1 }}"
        )
    };
    assert_eq!(r(&engine, &script(300)).unwrap(), [4.0 * 300.0 * 301.0 / 2.0]);
    assert_fails(r(&engine, &script(400)), Shape, "301");
    let before = engine.statistics().downloads;
    assert_eq!(r(&engine, &script(250)).unwrap(), [4.0 * 250.0 * 251.0 / 2.0]);
    assert!(engine.statistics().downloads - before < 40);
    // An endless loop lies beyond the last test.
    let endless =
        "r = sum(X); n = 0; while (r < 40) { r = r + 1; n = n + 1; while (n > 30) n = n + 1 }; r = r + n";
    assert_eq!(r(&engine, endless).unwrap(), [70.0]);
}

fn a_replaced_block_is_written_in_place(device: Device) {
    let bytes = 8 << 20;
    let engine = Engine::with_options(&options(device).memory_limit(bytes * 3 / 2)).unwrap();
    let script = "H = matrix(0, 2 ^ 19, 2); for (i in 1:100) H[i, ] = i * colSums(X); r = colSums(H)";
    assert_eq!(r(&engine, script).unwrap(), [4.0 * 5050.0, 6.0 * 5050.0]);
    assert!(engine.statistics().plans < 6);
}

fn each_turn_and_call_draws_anew(device: Device) {
    let engine = engine(device);
    let draws = |seed: &str| {
        let script = format!(
            "f = function() return (u) {{ u = rand(1, 1{seed}) }}; r = matrix(0, 1, 0); for (i in 1:2) for (j in 1:2) r = cbind(r, f(), f())"
        );
        let mut draws = r(&engine, &script).unwrap();
        draws.sort_by(f64::total_cmp);
        draws.dedup();
        draws
    };
    assert_eq!((draws("").len(), draws(", seed = 1").len()), (8, 1));
    assert_eq!(draws(""), draws(""));
}

fn what_does_not_change_is_computed_once(device: Device) {
    let engine = engine(device);
    let stages = |script: &str, rows, cols| {
        let inputs = [("X", Description::matrix(rows, cols, Storage::F64))];
        let plan = engine.compile(script).unwrap().explain(&inputs).unwrap();
        let text = |stage: &fuselage::ExplainedStage| {
            Vec::from_iter(plan.operators[stage.operators.clone()].iter().map(|it| &*it.text)).join(";")
        };
        Vec::from_iter(plan.stages.iter().filter(|stage| stage.when.starts_with("once for")).map(text))
    };
    let gram = stages(
        "w = t(colSums(X)); for (i in 1:9) { G = t(X) %*% X; w = G %*% w - t(colMeans(X)) }",
        100_000,
        20,
    );
    assert!(gram.len() == 1 && gram[0].contains("t(X) %*% X") && gram[0].contains("colMeans(X)"), "{gram:?}");
    // A value that is far larger than its operands stays fused.
    let kernel = stages("v = rowSums(X); K = exp(X %*% t(X)); for (i in 1:9) v = K %*% v", 200_000, 4);
    assert_eq!(kernel, [""; 0]);
}

#[test]
fn shapes_that_need_more_turns_are_explained_as_far_as_they_fit() {
    let (engine, inputs) = (engine(Device::Cpu), [("X", Description::matrix(9, 9, Storage::F64))]);
    let explain = |turns: u32| {
        let script = format!("Q = X[, 1]; for (i in 1:{turns}) Q = cbind(Q, X %*% Q[, i]); r = Q %*% X");
        engine.compile(&script).unwrap().explain(&inputs)
    };
    assert!(explain(8).unwrap().notes.iter().any(|note| note.contains("after two turns")));
    assert_fails(explain(2), Shape, "9 x 3");
}

fn hoisted_work_raises_no_new_error(device: Device) {
    let engine = engine(device);
    assert_eq!(r(&engine, "r = 1; while (k < 0) r = r + sum(X[, 7])").unwrap(), [1.0]);
    assert_eq!(r(&engine, "r = 1; for (i in 1:3) if (i > 5) r = r + sum(X[, 7])").unwrap(), [1.0]);
}

fn a_carried_value_reuses_its_buffer(device: Device) {
    let (rows, bytes) = (1 << 20, 8 << 20);
    let engine = Engine::with_options(&options(device).memory_limit(bytes * 5 / 2)).unwrap();
    let x = engine.zeros(rows, 1, Storage::F64).unwrap();
    assert_eq!(apply(&engine, "for (i in 1:12) X = X + i; s = mean(X)", &x), [78.0]);
    assert_eq!(apply(&engine, "max(X)", &x), [0.0]);
}

fn counters_are_exact_in_f32(device: Device) {
    let engine = Engine::with_options(&options(device).precision(Precision::F32)).unwrap();
    assert_eq!(r(&engine, "r = 0; for (i in 16777216:16777219) r = r + (i == 16777217)").unwrap(), [1.0]);
    assert_eq!(r(&engine, "r = 0; if (sum(X) / 100 == 0.1) r = 1").unwrap(), [1.0]);
    let halving = "r = 0; h = 0.1; for (j in 1:2) { for (i in seq(0, 1, h)) r = r + 1; h = h / 2 }";
    assert_eq!(r(&engine, halving).unwrap(), [11.0 + 21.0]);
    assert_fails(r(&engine, "r = sum(matrix(1, sum(X * 2 ^ 22), 1))"), Shape, "above 2^24");
}

fn derivatives_follow_the_path_taken(device: Device) {
    let engine = engine(device);
    let cases: &[(&str, &[f64])] = &[
        ("Y = X ^ 2; r = grad(sum(sparseWhere(Y, Y)), X)", &[2.0, 4.0, 6.0, 8.0]),
        ("n = sum(X); r = grad(sum(matrix(n, n, 1)), X)", &[10.0; 4]),
        ("n = sum(X); Y = matrix(0, 20, 1); Y[n, 1] = n; r = grad(sum(Y), X)", &[1.0; 4]),
        ("i = rowSums(X); r = grad(sum(table(i, i, i, 7, 7)), X)", &[1.0; 4]),
        ("if (sum(X) > 5) Y = X ^ 2 else Y = X; r = grad(sum(Y), X)", &[2.0, 4.0, 6.0, 8.0]),
        ("Y = X ^ 2; if (sum(Y) > 50) Y = 3 * Y; r = grad(sum(Y), X)", &[2.0, 4.0, 6.0, 8.0]),
        ("if (k > 1) { w = X; y = sum(w * X) } else { w = 1; y = 0 }; r = grad(y, w)", &[1.0, 2.0, 3.0, 4.0]),
        (
            "f = function(a, b) return (g) { g = grad(sum(a * a * b), a) }; r = f(X, X)",
            &[2.0, 8.0, 18.0, 32.0],
        ),
        (
            "f = function(a) return (s) { s = sum(a ^ 3) }; r = grad(sum(grad(f(X), X)), X)",
            &[6.0, 12.0, 18.0, 24.0],
        ),
        ("Y = X; for (i in 1:2) Y = Y * X; r = grad(sum(Y), X)", &[3.0, 12.0, 27.0, 48.0]),
        ("r = X; for (i in 1:k) r = r - 0.25 * grad(sum(r ^ 2), r)", &[0.25, 0.5, 0.75, 1.0]),
        ("w = X; for (i in 1:2) w = w - 0.25 * grad(sum(w ^ 2), w); r = grad(sum(w), X)", &[0.25; 4]),
        (
            "a = 1; b = 2; for (i in 1:k) { a = a - grad(a * b, a); b = b - grad(a * b, b) }; r = cbind(a, b)",
            &[-6.0, 16.0],
        ),
        ("w = X; while (sum(w) > 3) w = w / 2; r = grad(sum(w ^ 2), w)", &[0.5, 1.0, 1.5, 2.0]),
        ("s = sum(X); r = grad(sum(matrix(s, s / 5, 1)), X)", &[2.0; 4]),
        (
            "n = 2 * min(X); if (sum(matrix(1, n, 1)) > 0) Y = n * X else Y = X; r = grad(sum(Y), X)",
            &[22.0, 2.0, 2.0, 2.0],
        ),
        ("s = sum(X); r = grad(sum(seq(s, 12)), s)", &[3.0]),
        (
            "r = X; y = sum(r ^ 2); for (i in 1:2) { r = r - 0.25 * grad(y, r); y = sum(r ^ 2) }",
            &[0.25, 0.5, 0.75, 1.0],
        ),
        (
            "r = X; z = 2 * r; for (i in 1:2) { r = r - grad(sum(z * r), r) / 8; z = 2 * r }; r = grad(sum(r), X)",
            &[0.25; 4],
        ),
        (
            "r = X; m = r > 2; for (i in 1:k) { r = r - grad(sum(m * r), r); m = r > 2 }",
            &[1.0, 2.0, 2.0, 2.0],
        ),
        ("m = X; for (i in 1:k) m = round(m * X) > 2; r = grad(sum(m * X), X)", &[0.0, 0.0, 1.0, 1.0]),
        (
            "r = X; for (i in 1:20) { y = sum(r ^ 2); if (y < 0) print(y); r = r - grad(y, r) }",
            &[1.0, 2.0, 3.0, 4.0],
        ),
    ];
    for (script, expected) in cases {
        assert_eq!(
            r(&engine, script).unwrap_or_else(|error| panic!("{script}: {error}")),
            *expected,
            "{script}"
        );
    }
}

fn builders_make_loops_and_branches(device: Device) {
    let (engine, b) = (engine(device), Builder::new());
    let (x, [one, two, three]) = (b.input("X"), [1.0, 2.0, 3.0].map(|number| b.literal(number)));
    let is_odd = |n| b.call("%%", &[n, two]);
    let collatz = b.repeat_while(
        &[x, b.literal(0.0)],
        |now| b.call(">", &[now[0], one]),
        |now| {
            let next = b.branch(
                is_odd(now[0]),
                || vec![b.add(b.mul(now[0], three), one)],
                || vec![b.div(now[0], two)],
            );
            vec![next[0], b.add(now[1], one)]
        },
    );
    b.output("steps", collatz[1]);
    let (graph, x) = (b.finish().unwrap(), engine.matrix(1, 1, &[27.0]).unwrap());
    for graph in
        [Graph::from_json(&graph.to_json()).unwrap(), Graph::parse(&graph.to_string()).unwrap(), graph]
    {
        assert_eq!(
            engine.compile_graph(graph).run(&[("X", (&x).into())]).unwrap().scalar("steps").unwrap(),
            111.0
        );
    }
    let b = Builder::new();
    b.output("r", b.repeat_while(&[b.input("a")], |now| now[0], |_| Vec::new())[0]);
    assert!(b.finish().unwrap_err().message().contains("as many values"));
}

fn an_endless_loop_can_be_interrupted(device: Device) {
    let engine = engine(device);
    for script in [
        "r = X; while (TRUE) r = r + 1",
        "r = 0; while (r >= 0) r = r + 1",
        "r = X; while (sum(r) > 0) r = r + 1",
    ] {
        let polls = Rc::new(Cell::new(0));
        let poll = move || polls.replace(polls.get() + 1) > 500;
        assert_fails(fuselage::interruptible(poll, || r(&engine, script)), Interrupted, "interrupted");
        assert_eq!(r(&engine, "r = sum(X)").unwrap(), [10.0]);
    }
}

fn loops_run_over_streams(device: Device) {
    let engine = engine(device);
    let script = "m = 0; for (i in 1:3) m = m + colMeans(X - m) / 2; Y = X - m";
    let (program, cells) = (engine.compile(script).unwrap(), counting(20));
    let (source, mut rows, mut turns) = (stream::dense(10, 2, &cells).unwrap(), Vec::new(), 0);
    let stream = program
        .stream(&[("X", Input::from(&source))])
        .block_rows(3)
        .progress(|now| turns = now.turns.max(turns));
    let sink = |block: stream::Block| block.matrix.to_vec::<f64>().map(|cells| rows.push(cells));
    stream.sink("Y", sink).run().unwrap();
    let means = [10.0 * 0.875, 11.0 * 0.875];
    assert_eq!(
        rows.concat(),
        Vec::from_iter(cells.iter().zip(means.iter().cycle()).map(|(cell, mean)| cell - mean))
    );
    assert_eq!((rows.len(), turns), (4, 2));
    // A source that fits is read once.
    let before = engine.statistics().uploads;
    assert_eq!(
        self::cells(&program.stream(&[("X", Input::from(&source))]).run().unwrap()["Y"]),
        rows.concat()
    );
    assert_eq!(engine.statistics().uploads - before, 1);
}

fn each_turn_reads_its_own_range_of_a_stream(device: Device) {
    let (engine, cells) = (engine(device), counting(12));
    let source = stream::dense(12, 1, &cells).unwrap();
    for (batch, expected) in [
        ("sum(X[a:(a + 3), ])", 102_642.0),
        ("sum(t(X)[, a:(a + 3)])", 102_642.0),
        ("X[a, ]", 10_509.0),
        ("X[13 - a, ]", 120_804.0),
    ] {
        let program =
            engine.compile(&format!("r = 0; for (a in seq(1, 12, 4)) r = 100 * r + {batch}")).unwrap();
        let results = program.stream(&[("X", Input::from(&source))]).block_rows(3).run().unwrap();
        assert_eq!(self::cells(&results["r"]), [expected], "{batch}");
    }
}

fn results_are_the_callers_own(device: Device) {
    let engine = engine(device);
    let program = engine.compile("for (i in 1:20) X = X + 1").unwrap();
    let x = engine.matrix(1, 2, &[1.0, 2.0]).unwrap();
    let first = program.run(&[("X", (&x).into())]).unwrap();
    program.run_into(&[("X", (&x).into())], &[("X", &x)]).unwrap();
    let recording = engine.capture(|| program.run_into(&[("X", (&x).into())], &[("X", &x)])).unwrap();
    (0..2).for_each(|_| recording.replay().unwrap());
    assert_eq!((cells(first.get("X").unwrap()), cells(&x)), (vec![21.0, 22.0], vec![61.0, 62.0]));
}
