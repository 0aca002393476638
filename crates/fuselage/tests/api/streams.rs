//! Programs on matrices that do not fit their engine.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fuselage::stream::{self, Source};
use fuselage::{
    Arch, Description, Device, Engine, Error, ErrorKind, Graph, Matrix, Precision, Result, Storage,
};

use crate::support::{assert_fails, cells, counting, options};

on_each_device!(
    a_source_of_many_times_the_limit_goes_through,
    an_output_larger_than_the_limit_leaves_in_blocks,
    crowded_sparse_rows_make_shorter_blocks,
    states_merge_in_f64,
    patterns_from_computed_cells_are_made_block_by_block,
    a_range_moves_through_a_source,
    the_best_rows_and_small_tables_need_no_whole_value,
    a_sparse_result_has_the_engines_precision,
    what_cannot_be_split_is_named,
    failures_and_interrupts_stop_a_stream_and_free_its_memory,
);

const LIMIT: u64 = 1 << 20;
const ROWS: u64 = 160_000;

fn limited(device: Device) -> Engine {
    Engine::with_options(&options(device).memory_limit(LIMIT)).unwrap()
}

/// Three columns, in which each cell is its position from 1.
fn tall() -> impl Source {
    stream::dense(ROWS, 3, counting(3 * ROWS)).unwrap()
}

fn a_source_of_many_times_the_limit_goes_through(device: Device) {
    let (engine, x) = (limited(device), tall());
    let program =
        engine.compile("R = X[, 3] / seq(1, nrow(X)) + X[, 1] - colMeans(X)[, 1]; n = nrow(X)").unwrap();
    for _ in 0..2 {
        let (mut found, mut reports, plans) = (Vec::new(), Vec::new(), engine.statistics().plans);
        let stream = program.stream(&[("X", (&x).into())]).progress(|progress| reports.push(progress));
        let keep = |block: stream::Block| block.matrix.to_vec::<f64>().map(|cells| found.extend(cells));
        let results = stream.sink("R", keep).run().unwrap();
        assert_eq!((results.len(), results["n"].scalar().unwrap()), (1, ROWS as f64));
        assert_eq!(
            found,
            Vec::from_iter((0..ROWS).map(|row| 3.0 + 3.0 * row as f64 - 1.5 * (ROWS - 1) as f64))
        );
        let last = reports[reports.len() - 1];
        assert!(reports.len() > 8 && (last.pass, last.passes, last.rows_done) == (2, 2, ROWS));
        assert!(plans == 0 || engine.statistics().plans == plans, "a second stream plans again");
    }
}

fn an_output_larger_than_the_limit_leaves_in_blocks(device: Device) {
    let engine = limited(device);
    let (x, mut sum) = (engine.matrix(600, 1, &counting(600)).unwrap(), 0.0);
    let program = engine.compile("D = x %*% t(x) / max(x)").unwrap();
    let add = |block: stream::Block| {
        sum += cells(block.matrix).iter().sum::<f64>();
        Ok(())
    };
    program.stream(&[("x", (&x).into())]).sink("D", add).run().unwrap();
    assert!((sum / (180_300f64.powi(2) / 600.0) - 1.0).abs() < 1e-10);
    assert_fails(program.stream(&[("x", (&x).into())]).run(), ErrorKind::Limit, "600 x 600");
}

fn crowded_sparse_rows_make_shorter_blocks(device: Device) {
    let starts: Vec<u32> = (0..=20_000).map(|row| 100 * row.min(2000)).collect();
    let columns: Vec<u32> = (0..200_000).map(|entry| entry % 100).collect();
    let a = stream::csr(20_000, 100, starts, columns, vec![0.5f32; 200_000]).unwrap();
    let program = limited(device).compile("g = t(A) %*% rowSums(A)").unwrap();
    assert_eq!(cells(&program.stream(&[("A", (&a).into())]).run().unwrap()["g"]), [50_000.0; 100]);
}

fn states_merge_in_f64(device: Device) {
    let engine = Engine::with_options(&options(device).precision(Precision::F32)).unwrap();
    let x = stream::dense(5, 1, [16_777_216f32, 1.0, 1.0, 1.0, 1.0]).unwrap();
    let program = engine.compile("sum(X)").unwrap();
    let sum = &program.stream(&[("X", (&x).into())]).block_rows(1).run().unwrap()["result"];
    assert_eq!((sum.scalar().unwrap(), sum.storage()), (16_777_220.0, Storage::F32));
}

fn a_range_moves_through_a_source(device: Device) {
    let (engine, x) = (limited(device), tall());
    let batch = |first: f64| 768.0 * (3.0 * first + 381.5);
    let program = engine.compile("sum(X[a:(a + 255), ])").unwrap();
    let mut plans = Vec::new();
    for first in [300.0, 7.0, 150_000.0, 300.0] {
        let results = program.stream(&[("X", (&x).into()), ("a", first.into())]).run().unwrap();
        assert_eq!(results["result"].scalar().unwrap(), batch(first));
        plans.push(engine.statistics().plans);
    }
    assert_eq!(plans[0], plans[3]);

    let program =
        engine.compile("s = 0; for (a in seq(1, 150001, 50000)) s = s + sum(X[a:(a + 255), ])").unwrap();
    let sum = program.stream(&[("X", (&x).into())]).run().unwrap()["s"].scalar().unwrap();
    assert_eq!(sum, 4.0 * batch(75_001.0));
}

fn the_best_rows_and_small_tables_need_no_whole_value(device: Device) {
    let (engine, x) = (limited(device), tall());
    let script = "near = rowIndexSmallest(sqDist(rbind(cbind(1, 2, 3), cbind(3e5, 3e5, 3e5)), X), 3)
                  counts = table(X[, 1] %% 2 + 1, (X[, 3] > 300) + 1, 1, 2, 2)
                  last = sparse(X)[rowIndexMax(t(X[, 1])), ]";
    let results = engine.compile(script).unwrap().stream(&[("X", (&x).into())]).run().unwrap();
    assert_eq!(cells(&results["near"]), [1.0, 2.0, 3.0, 100_000.0, 100_001.0, 99_999.0]);
    assert_eq!(cells(&results["counts"]), [50.0, 79_950.0, 50.0, 79_950.0]);
    assert_eq!(cells(&results["last"]), [479_998.0, 479_999.0, 480_000.0]);
    assert!(results["counts"].is_sparse() && results["last"].is_sparse());
}

fn patterns_from_computed_cells_are_made_block_by_block(device: Device) {
    let (engine, x, mut kept) = (limited(device), tall(), Vec::new());
    let program =
        engine.compile_with_outputs("R = sparse(X * (X %% 160000 == 0)); s = sum(R)", &["R", "s"]).unwrap();
    let keep = |block: stream::Block| {
        assert!(block.matrix.is_sparse());
        kept.extend(cells(block.matrix).into_iter().filter(|&cell| cell != 0.0));
        Ok(())
    };
    let results = program.stream(&[("X", (&x).into())]).sink("R", keep).run().unwrap();
    assert_eq!((kept, results["s"].scalar().unwrap()), (vec![160_000.0, 320_000.0, 480_000.0], 960_000.0));
}

fn a_sparse_result_has_the_engines_precision(device: Device) {
    let engine = Engine::with_options(&options(device).precision(Precision::F32)).unwrap();
    let a = stream::csr(2, 2, [0u32, 1, 2], [1, 0], [1.0, 3.0]).unwrap();
    let program = engine.compile("R = A / 2").unwrap();
    let r = &program.stream(&[("A", (&a).into())]).block_rows(1).run().unwrap()["R"];
    assert_eq!((r.is_sparse(), r.storage(), cells(r)), (true, Storage::F32, vec![0.0, 0.5, 1.5, 0.0]));
}

fn what_cannot_be_split_is_named(device: Device) {
    let (engine, x) = (limited(device), tall());
    for (script, culprit) in [
        ("sum(X %*% t(X * 2))", "`%*%`"),
        ("sum(X[X[, 1] %% 7 + 1, ] * X)", "this choice of rows"),
        ("t(X)", "`t`"),
        ("sum(order(X, index.return=TRUE) * X)", "`order`"),
        ("median(X, na.rm=TRUE)", "`median`"),
        ("X[5, ] = 0; sum(X)", "replacing this block"),
    ] {
        let program = engine.compile(script).unwrap();
        let outcome = program.stream(&[("X", (&x).into())]).sink("result", |_| Ok(())).run();
        assert!(outcome.as_ref().is_err_and(|error| error.span().is_some()), "{script}: {outcome:?}");
        assert_fails(outcome, ErrorKind::Limit, &format!("{culprit} prevents a split by rows"));
    }
}

/// A source that fails at its third block, or gives it too few rows.
struct Faulty {
    reads: AtomicU64,
    lies: bool,
}

impl Source for Faulty {
    fn description(&self) -> Description {
        Description::matrix(ROWS, 3, Storage::F64)
    }

    fn read(&self, engine: &Engine, rows: Range<u64>) -> Result<Matrix> {
        match (self.reads.fetch_add(1, Relaxed), self.lies) {
            (2, true) => engine.zeros(1, 3, Storage::F64),
            (2, false) => Err(Error::new(ErrorKind::Io, "the disk is gone")),
            _ => engine.zeros(rows.end - rows.start, 3, Storage::F64),
        }
    }
}

fn failures_and_interrupts_stop_a_stream_and_free_its_memory(device: Device) {
    let (engine, x) = (limited(device), tall());
    let program = engine.compile("s = sum(X); R = -X").unwrap();
    for (lies, kind, words) in
        [(false, ErrorKind::Io, "disk is gone"), (true, ErrorKind::Shape, "source of `X`")]
    {
        let faulty = Faulty { reads: AtomicU64::new(0), lies };
        assert_fails(program.stream(&[("X", (&faulty).into())]).sink("R", |_| Ok(())).run(), kind, words);
    }
    let stream = || program.stream(&[("X", (&x).into())]);
    assert_fails(stream().sink("R", |_| Err(Error::new(ErrorKind::Io, "full"))).run(), ErrorKind::Io, "full");
    assert_fails(stream().sink("r", |_| Ok(())).run(), ErrorKind::Argument, "did you mean `R`?");
    assert_fails(stream().block_rows(0).run(), ErrorKind::Argument, "at least one row");

    let blocks = Rc::new(Cell::new(0));
    let (seen, counted) =
        (blocks.clone(), stream().sink("R", |_| Ok(())).progress(|_| blocks.set(blocks.get() + 1)));
    assert_fails(
        fuselage::interruptible(move || seen.get() == 2, || counted.run()),
        ErrorKind::Interrupted,
        "",
    );
    assert_eq!((blocks.get(), engine.statistics().live_bytes), (2, 0));
}

#[test]
fn host_arrays_are_checked() {
    assert_fails(stream::dense(2, 2, [1.0; 3]).map(drop), ErrorKind::Shape, "3 cells");
    for starts in [&[][..], &[0u32, 1], &[0, 3, 2], &[1, 1, 2]] {
        assert_fails(
            stream::csr(2, 2, starts, [0, 1], [1.0; 2]).map(drop),
            ErrorKind::Argument,
            "compressed rows",
        );
    }
}

#[test]
fn explain_shows_a_pass_for_each_round_of_aggregates() {
    let passes = |script: &str, rows: u64| {
        let inputs = [("X", Description::matrix(rows, 8, Storage::F64))];
        let options = options(Device::Cpu).memory_limit(LIMIT);
        fuselage::explain_for(&Graph::parse(script).unwrap(), &options, Arch(90), &inputs)
            .unwrap()
            .passes
            .len()
    };
    assert_eq!(passes("R = X / sum(X)", 100), 0);
    assert_eq!(passes("a = var(X); b = t(X) %*% diag(rowSums(X)) %*% X; R = X / nrow(X)", 1 << 29), 1);
    assert_eq!(passes("R = X / sum(X)", 1 << 40), 2);
    assert_eq!(passes("E = exp(X - max(X)); R = E / sum(E)", 1 << 40), 3);
}
