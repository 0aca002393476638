//! Running programs.

use fuselage::ErrorKind::*;
use fuselage::{Builder, Device, Engine, Graph, Order, Precision, Storage, Value};

use crate::support::*;

on_each_device!(
    results_feed_the_next_call_without_a_transfer,
    text_builder_and_json_run_alike,
    wrong_names_and_shapes_are_explained,
    an_output_may_be_an_input_only_where_that_is_safe,
    numbers_and_row_counts_do_not_recompile,
    a_program_outlasts_its_oldest_plans,
    two_programs_share_a_kernel,
    large_products_are_exact_in_every_order,
    f32_products_are_not_tf32,
    thousands_of_inputs_run,
);

fn results_feed_the_next_call_without_a_transfer(device: Device) {
    let engine = engine(device);
    let program = engine.compile_with_outputs("Y = X * k; s = sum(Y); unused = Z", &["Y", "s"]).unwrap();
    let mut x = engine.matrix(2, 2, &counting(4)).unwrap();
    for _ in 0..3 {
        x = program.run(&[("k", 2.0.into()), ("X", (&x).into())]).unwrap().get("Y").unwrap().clone();
    }
    let totals = engine.statistics();
    assert_eq!((totals.uploads, totals.downloads, totals.plans), (1, 0, 1));
    assert!(totals.launches >= 3);
    let results = program.run(&[("X", (&x).into()), ("k", 1.0.into()), ("Z", 0.0.into())]).unwrap();
    assert_eq!(results.scalar("s").unwrap(), 80.0);
}

fn text_builder_and_json_run_alike(device: Device) {
    let engine = engine(device);
    let builder = Builder::new();
    let x = builder.input("X");
    let sums = builder.call("rowSums", &[x]);
    builder.output("R", sums);
    let (built, x) = (builder.finish().unwrap(), engine.matrix(2, 2, &counting(4)).unwrap());
    for graph in [Graph::parse("R = rowSums(X)").unwrap(), Graph::from_json(&built.to_json()).unwrap(), built]
    {
        let results = engine.compile_graph(graph).run(&[("X", (&x).into())]).unwrap();
        assert_eq!(cells(results.get("R").unwrap()), [3.0, 7.0]);
    }
}

fn wrong_names_and_shapes_are_explained(device: Device) {
    let (engine, other) = (engine(device), engine(device));
    assert_eq!(engine.compile("R = X + rowSum(X)").unwrap_err().span().unwrap().start, 8);
    let program = engine.compile("total = X + weights").unwrap();
    let [x, w] = [2, 3].map(|rows| engine.zeros(rows, 2, Storage::F64).unwrap());
    let run = |name, value| program.run(&[("X", (&x).into()), (name, value)]);
    assert_fails(run("weight", 1.0.into()), Argument, "did you mean `weights`");
    assert_fails(run("X", 1.0.into()), Argument, "twice");
    assert_fails(program.run(&[("X", (&x).into())]), Argument, "`weights`");
    assert_fails(run("weights", (&w).into()), Shape, "3 x 2");
    let foreign = other.zeros(2, 2, Storage::F64).unwrap();
    assert_fails(run("weights", (&foreign).into()), Argument, "another engine");
    assert_fails(run("weights", 1.0.into()).unwrap().get("totl"), Argument, "did you mean `total`");
    let into =
        |output| program.run_into(&[("X", (&x).into()), ("weights", 1.0.into())], &[("total", output)]);
    assert_fails(into(&w), Shape, "is 2 x 2, but its matrix is 3 x 2");
    let narrow = engine.zeros(2, 2, Storage::F32).unwrap();
    assert_fails(into(&narrow), Argument, "F64");
}

fn an_output_may_be_an_input_only_where_that_is_safe(device: Device) {
    let engine = engine(device);
    let x = engine.matrix(2, 2, &counting(4)).unwrap();
    let into =
        |script, outputs: &[_]| engine.compile(script).unwrap().run_into(&[("X", (&x).into())], outputs);
    let (turned, y) = (x.transposed(), engine.zeros(2, 2, Storage::F64).unwrap());
    into("R = X + 1", &[("R", &x)]).unwrap();
    assert_fails(into("R = X + t(X)", &[("R", &x)]), Argument, "still read");
    assert_fails(into("R = X + 1", &[("R", &turned)]), Argument, "exactly");
    assert_fails(into("P = X + 1; Q = X + 2", &[("P", &y), ("Q", &y)]), Argument, "overlaps the output");
    assert_eq!(cells(&x), [2.0, 3.0, 4.0, 5.0]);
}

fn numbers_and_row_counts_do_not_recompile(device: Device) {
    let engine = engine(device);
    let program = engine.compile("s = sum(X * k)").unwrap();
    let sum = |rows, k: f64| {
        let x = engine.matrix(rows, 3, &vec![1.0; 3 * rows as usize]).unwrap();
        let results = program.run(&[("X", (&x).into()), ("k", k.into())]).unwrap();
        assert_eq!(results.scalar("s").unwrap(), 3.0 * rows as f64 * k);
    };
    (0..1000).for_each(|k| sum(5, k.into()));
    assert_eq!(
        (engine.statistics().plans, engine.statistics().compiles),
        (1, u64::from(device != Device::Cpu))
    );
    (1..=1000).for_each(|rows| sum(rows, 2.0));
    assert!(engine.statistics().plans <= 8 && engine.statistics().compiles <= 8, "{}", engine.statistics());
}

fn a_program_outlasts_its_oldest_plans(device: Device) {
    let engine = engine(device);
    let (program, x) =
        (engine.compile("s = max(X[, 1:j])").unwrap(), engine.matrix(1, 100, &counting(100)).unwrap());
    for j in (1..=100).flat_map(|j| [f64::from(j), 1.0]).chain([2.0]) {
        assert_eq!(program.run(&[("X", (&x).into()), ("j", j.into())]).unwrap().scalar("s").unwrap(), j);
    }
    // Only the plan for two columns was made twice: that for one stayed in use.
    assert_eq!(engine.statistics().plans, 101);
}

fn two_programs_share_a_kernel(device: Device) {
    let engine = engine(device);
    let x = engine.matrix(1, 1, &[1.0]).unwrap();
    let zeros =
        ["1 / (X * -0.0)", "1 / (X * 0.0)", "1 / (X * -0.0)"].map(|script| apply(&engine, script, &x)[0]);
    assert_eq!(zeros, [f64::NEG_INFINITY, f64::INFINITY, f64::NEG_INFINITY]);
    let totals = engine.statistics();
    assert_eq!((totals.compiles, totals.memory_hits), if device == Device::Cpu { (0, 0) } else { (2, 1) });
}

fn large_products_are_exact_in_every_order(device: Device) {
    for precision in [Precision::F64, Precision::F32] {
        let engine = Engine::with_options(&options(device).precision(precision)).unwrap();
        let program = engine.compile("C = A %*% B").unwrap();
        let matrix = |rows, cols, column_major: bool| match column_major {
            false => engine.zeros(rows, cols, precision.storage()).unwrap(),
            true => engine.zeros(cols, rows, precision.storage()).unwrap().transposed(),
        };
        for [m, k, n] in [[131, 257, 193], [1, 301, 203], [3, 70_001, 1], [0, 301, 203]] {
            let [left, right] =
                [m * k, k * n].map(|count| (0..count).map(|cell| (cell % 7) as f64).collect::<Vec<_>>());
            let dot = |cell| {
                (0..k)
                    .map(|at| left[(cell / n * k + at) as usize] * right[(at * n + cell % n) as usize])
                    .sum()
            };
            let expected: Vec<f64> = (0..m * n).map(dot).collect();
            for orders in 0..8 {
                let (a, b, c) = (
                    matrix(m, k, orders & 1 > 0),
                    matrix(k, n, orders & 2 > 0),
                    matrix(m, n, orders & 4 > 0),
                );
                a.write_rows(0, &left).and(b.write_rows(0, &right)).unwrap();
                program.run_into(&[("A", (&a).into()), ("B", (&b).into())], &[("C", &c)]).unwrap();
                assert!(cells(&c) == expected, "{a:?} {b:?} {c:?}");
            }
        }
        assert!(engine.statistics().peak_scratch_bytes < 64 << 20);
    }
}

fn f32_products_are_not_tf32(device: Device) {
    let engine = Engine::with_options(&options(device).precision(Precision::F32)).unwrap();
    let given = vec![1.0 + 2f32.powi(-12); 256 * 256];
    let identity: Vec<f32> = (0..256 * 256).map(|cell| f32::from(cell % 257 == 0)).collect();
    let [a, b] = [&given, &identity].map(|cells| engine.matrix_in(Order::RowMajor, 256, 256, cells).unwrap());
    let (program, inputs) =
        (engine.compile("C = A %*% B").unwrap(), [("A", Value::from(&a)), ("B", (&b).into())]);
    assert_eq!(
        program.explain(&inputs.map(|(name, value)| (name, value.into()))).unwrap().operators[0].template,
        "library"
    );
    assert!(program.run(&inputs).unwrap().get("C").unwrap().to_vec::<f32>().unwrap() == given);
}

fn thousands_of_inputs_run(device: Device) {
    let engine = engine(device);
    let (names, one): (Vec<_>, _) =
        ((0..5000).map(|index| format!("X{index}")).collect(), engine.matrix(2, 1, &[1.0; 2]).unwrap());
    let inputs: Vec<_> = names.iter().rev().map(|name| (name.as_str(), Value::from(&one))).collect();
    let results = engine.compile(&names.join(" + ")).unwrap().run(&inputs).unwrap();
    assert_eq!(cells(results.get("result").unwrap()), [5000.0; 2]);
}

#[test]
fn devices_are_read_as_they_are_written() {
    for device in [Device::Auto, Device::Cpu, Device::Cuda(3)] {
        assert_eq!(device.to_string().parse::<Device>().unwrap(), device);
    }
    assert_eq!("cuda".parse::<Device>().unwrap(), Device::Cuda(0));
    assert_fails("cuda:-1".parse::<Device>(), Argument, "cuda:N");
}
