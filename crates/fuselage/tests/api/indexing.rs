//! Ranges that move, blocks that are replaced in place, errors from the device, and seeds.

use fuselage::{Builder, Device, Engine, ErrorKind, Matrix, Precision, Result, Storage};

use crate::support::{engine, options};

on_each_device!(
    batches_share_one_plan_and_are_not_copied,
    a_bound_range_moves_but_keeps_its_length_and_its_limits,
    other_row_counts_compile_nothing,
    an_input_is_updated_in_place,
    ends_and_sizes_may_come_from_cells,
    a_bad_index_reaches_the_caller_and_no_other_thread,
    positions_are_exact_in_f32,
    draws_follow_the_seed_and_differ_in_each_turn_and_call,
);

fn ramp(engine: &Engine, rows: u64, cols: u64) -> Result<Matrix> {
    engine.matrix(rows, cols, &Vec::from_iter((0..rows * cols).map(|cell| cell as f64)))
}

fn batches_share_one_plan_and_are_not_copied(device: Device) -> Result<()> {
    let engine = engine(device);
    let (x, program) = (ramp(&engine, 2255, 3)?, engine.compile("s = sum(X[a:(a + 255), ])")?);
    let before = engine.statistics();
    for first in (0..2000).map(f64::from) {
        let sum = program.run(&[("X", (&x).into()), ("a", (first + 1.0).into())])?.scalar("s")?;
        assert_eq!(sum, 768.0 * (3.0 * first + 383.5));
    }
    let after = engine.statistics();
    assert_eq!(after.plans - before.plans, 1);
    assert!(after.peak_scratch_bytes < 256 * 3 * 8, "{after:?}");
    Ok(())
}

fn a_bound_range_moves_but_keeps_its_length_and_its_limits(device: Device) -> Result<()> {
    let engine = engine(device);
    let (x, w, r) = (ramp(&engine, 50, 41)?, ramp(&engine, 41, 40)?, engine.zeros(20, 40, Storage::F64)?);
    let program = engine.compile("R = X[a:(a + n - 1), ] %*% W")?;
    let inputs = [("X", (&x).into()), ("W", (&w).into()), ("a", 1.0.into()), ("n", 20.0.into())];
    let mut bound = program.bind(&inputs, &[("R", &r)])?;
    bound.set("a", 30.0)?;
    assert!(bound.set("a", 32.0).unwrap_err().to_string().contains("`X` (50 x 41) has no row 51"));
    assert!(bound.set("n", 19.0).unwrap_err().to_string().contains("needs a new binding"));
    bound.launch()?;
    assert_eq!(r.to_vec::<f64>()?[0], (0..41).map(|k| f64::from((29 * 41 + k) * k * 40)).sum::<f64>());
    Ok(())
}

fn other_row_counts_compile_nothing(device: Device) -> Result<()> {
    let engine = engine(device);
    let program = engine.compile("D = X[2:nrow(X), ] - X[1:(nrow(X) - 1), ]; s = colSums(X[1:k, ])")?;
    let mut compiles = Vec::new();
    for rows in 200..210 {
        let x = ramp(&engine, rows, 4)?;
        let results = program.run(&[("X", (&x).into()), ("k", (rows as f64 - 9.0).into())])?;
        assert_eq!(results.get("D")?.to_vec::<f64>()?, vec![4.0; 4 * (rows as usize - 1)]);
        compiles.push(engine.statistics().compiles);
    }
    assert_eq!(compiles[0], compiles[9]);
    Ok(())
}

fn an_input_is_updated_in_place(device: Device) -> Result<()> {
    let engine = engine(device);
    let (x, script) = (ramp(&engine, 3, 2)?, "X[i, ] = X[i - 1, ] * 10; X[1, 2] = X[1, 2] + 7");
    let program = engine.compile(script)?;
    for row in [2.0, 3.0] {
        program.run_into(&[("X", (&x).into()), ("i", row.into())], &[("X", &x)])?;
    }
    assert_eq!(x.to_vec::<f64>()?, [0.0, 15.0, 0.0, 10.0, 0.0, 100.0]);

    let (late, y) = (
        engine.compile_with_outputs("Y = X; X[1, ] = 0; Z = Y * sum(X)", &["X", "Z"])?,
        ramp(&engine, 3, 2)?,
    );
    let refusal = late.run_into(&[("X", (&x).into())], &[("X", &x), ("Z", &y)]).unwrap_err();
    assert!(refusal.message().contains("still read"), "{refusal}");
    Ok(())
}

fn ends_and_sizes_may_come_from_cells(device: Device) -> Result<()> {
    let engine = engine(device);
    let script = "k = sum(X[, 1] > 3); X[k, ] = -1; R = X[2:k, ] + 0 * rand(k - 1, 1, seed=k)";
    let x = ramp(&engine, 5, 2)?;
    let results = engine.compile(script)?.run(&[("X", (&x).into())])?;
    assert_eq!(results.get("R")?.to_vec::<f64>()?, [2.0, 3.0, -1.0, -1.0]);
    Ok(())
}

fn a_bad_index_reaches_the_caller_and_no_other_thread(device: Device) -> Result<()> {
    let engine = engine(device);
    let (script, x) = ("n = 1\ny = x[i, ] * n", ramp(&engine, 3, 1)?);
    let (program, bad, good) =
        (engine.compile(script)?, engine.matrix(2, 1, &[1.0, 4.0])?, engine.matrix(2, 1, &[3.0, 1.0])?);
    let call = |i: &Matrix| program.run(&[("x", (&x).into()), ("i", i.into())]);
    let queued = call(&bad);
    let other = std::thread::scope(|scope| scope.spawn(|| call(&good)?.get("y")?.to_vec::<f64>()).join());
    assert_eq!(other.expect("no panic")?, [2.0, 0.0]);

    let error = queued.and_then(|_| engine.synchronize()).unwrap_err();
    assert!(error.to_string().starts_with("line 2, column 6: `x` has no row 4;"), "{error}");
    assert_eq!(
        (error.kind(), error.span().map(|span| &script[span.start..span.end])),
        (ErrorKind::Shape, Some("[i, ]"))
    );
    assert_eq!(call(&good)?.get("y")?.to_vec::<f64>()?, [2.0, 0.0]);

    let handed = std::thread::scope(|scope| scope.spawn(|| call(&bad)).join()).expect("no panic");
    assert!(handed.and_then(|results| results.get("y")?.to_vec::<f64>()).is_err());

    let (y, inputs) = (engine.zeros(2, 1, Storage::F64)?, [("x", (&x).into()), ("i", (&bad).into())]);
    let recording = engine.capture(|| program.run_into(&inputs, &[("y", &y)]))?;
    assert!(recording.replay().and_then(|()| engine.synchronize()).is_err());
    engine.synchronize()?;
    Ok(())
}

fn positions_are_exact_in_f32(device: Device) -> Result<()> {
    const ROWS: u64 = (1 << 24) + 4;
    let engine = Engine::with_options(&options(device).precision(Precision::F32))?;
    let x = engine.zeros(ROWS, 1, Storage::F32)?;
    x.write_rows(ROWS - 4, &[9f32, 2.0, 3.0, 4.0])?;
    let run =
        |script: &str| engine.compile(script)?.run(&[("x", (&x).into())])?.get("result")?.to_vec::<f32>();
    assert_eq!(run("x[2^24 + 1, ]")?, [9.0]);
    assert_eq!(run("x[seq(2^24 + 3, 2^24 + 1), ]")?, [3.0, 2.0, 9.0]);
    assert_eq!(run("x[nrow(x) - 2 * seq(0, 1) - 1, ]")?, [3.0, 9.0]);
    assert_eq!(run("rev(x)[2:4, ]")?, [3.0, 2.0, 9.0]);
    assert_eq!(run("x[rowIndexMax(t(x)), ]")?, [9.0]);
    assert_eq!(
        run("i = rowIndexMax(t(x)); cbind(x[i + seq(0, 2), ], i)")?,
        [9.0, 16777216.0, 2.0, 16777216.0, 3.0, 16777216.0]
    );
    // A debug build of the CPU takes a minute for these.
    if device != Device::Cpu {
        assert_eq!(run("x[order(x, decreasing=TRUE, index.return=TRUE)[1:3, ], ]")?, [9.0, 4.0, 3.0]);
        assert_eq!(run("removeEmpty(x, margin=\"rows\")")?, [9.0, 2.0, 3.0, 4.0]);
    }
    let error = run("x[2^24 + x[nrow(x), ], ]").unwrap_err();
    assert!(error.message().contains("no row 16777220") && error.message().ends_with("2^24"), "{error}");
    Ok(())
}

fn draws_follow_the_seed_and_differ_in_each_turn_and_call(device: Device) -> Result<()> {
    let engine = engine(device);
    let script = "draw = function() return (u) { u = rand(1, 2) }
                      R = rbind(draw(), draw(), matrix(0, 3, 2))
                      for (i in 3:5) R[i, ] = draw()";
    let program = engine.compile(script)?;
    let draws = |seed: &[(&str, fuselage::Value)]| program.run(seed)?.get("R")?.to_vec::<f64>();
    let mut all = draws(&[])?;
    assert_eq!(all, draws(&[("rand.seed", 0.0.into())])?);
    let plans = engine.statistics().plans;
    all.extend(draws(&[("rand.seed", 1.0.into())])?);
    assert_eq!(engine.statistics().plans, plans);
    all.sort_by(f64::total_cmp);
    assert!(all[0] > 0.0 && all[19] < 1.0 && all.windows(2).all(|pair| pair[0] < pair[1]), "{all:?}");
    Ok(())
}

#[test]
fn a_builder_indexes_and_draws() -> Result<()> {
    let (b, script) = (Builder::new(), r#"X[2:3, 1] = rand(2, 1, pdf="normal", seed=7); R = X[i, ][1:2, ]"#);
    let [one, two, three, seven] = [1.0, 2.0, 3.0, 7.0].map(|number| b.literal(number));
    let draw = b.call("rand", &[two, one, b.named("pdf", b.word("normal")), b.named("seed", seven)]);
    let x = b.call("[<-", &[b.input("X"), draw, two, three, one, one]);
    b.output("R", b.call("[rows]", &[b.call("[rows]", &[x, b.input("i")]), one, two]));
    let graph = b.finish()?;
    assert_eq!(graph, fuselage::Graph::parse(script)?);
    assert_eq!(graph, fuselage::Graph::parse(&graph.to_string())?);
    assert_eq!(graph, fuselage::Graph::from_json(&graph.to_json())?);
    Ok(())
}
