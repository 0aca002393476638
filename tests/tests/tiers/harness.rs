//! The harness itself: it must notice the faults that it is there to find.

use std::collections::HashSet;

use fuselage_codegen::{Arch, Pass};
use fuselage_ir::{Agg, Func, Graph, NodeId, Op, Routine, Storage, Top};
use fuselage_tests::case::Case;
use fuselage_tests::data::{Cells, Data, Output};
use fuselage_tests::host::build::{Workshop, device_program};
use fuselage_tests::host::device::Device;
use fuselage_tests::memory::decode;
use fuselage_tests::suite::Half;
use fuselage_tests::{Result, compare, graphs, suite};

const THREADS: usize = 64;

/// Runs `body` in one block over `in` = 0, 1, 2, ... and gives `out`. They and `shared` have a float a thread.
fn run_block(body: &str, descending: bool) -> Result<Vec<f64>> {
    run_block_on(Arch(90), 4 * THREADS as u32, body, descending)
}

fn run_block_on(arch: Arch, shared_bytes: u32, body: &str, descending: bool) -> Result<Vec<f64>> {
    let source = format!(
        "FL_KERNEL({THREADS}, 1) probe(const float* in, double half, float* out) {{\n\
         const unsigned id = threadIdx.x; float* shared = (float*)fl::shared_memory();\n{body}\n}}"
    );
    let passes = [Pass {
        entry: "probe".into(),
        threads: THREADS as u32,
        cluster: 1,
        shared_percent: 100,
        shared_bytes,
        starts_early: false,
    }];
    let root = crate::host::build_folder();
    let workshop = Workshop::build(&root, &[], &[(&source, &passes)])?;
    let mut device = Device::start(&device_program(&root)?, arch)?;
    let (input, output) = (device.allocate(4 * THREADS)?, device.allocate(4 * THREADS)?);
    device.write(input, &(0..THREADS).flat_map(|id| (id as f32).to_ne_bytes()).collect::<Vec<_>>())?;
    device.launch(&workshop, (&source, &passes[0]), 1, descending, &[input, 0.5f64.to_bits(), output])?;
    Ok(device.read(output, 4 * THREADS)?.chunks(4).map(|cell| decode(cell, Storage::F32)).collect())
}

fn has_poison(body: &str, descending: bool) -> Result<bool> {
    Ok(run_block(body, descending)?.iter().any(|cell| cell.is_nan()))
}

#[test]
fn the_simulated_device_runs_barriers_shuffles_and_copies() -> Result {
    let body = "fl::copy_async<4>(shared + id, in + id); fl::commit_copies(); fl::await_copies<0>(); fl::sync_block();
                out[id] = fl::exchange(shared[63 - id], 1) + fl::read_lane(half * id, 2);";
    let expected: Vec<f64> = (0..THREADS).map(|id| (63 - (id ^ 1) + id / 32 * 16 + 1) as f64).collect();
    assert_eq!(run_block(body, false)?, expected);
    assert_eq!(run_block(body, true)?, expected);
    Ok(())
}

#[test]
fn the_simulated_device_has_the_shared_memory_of_its_architecture() -> Result {
    for (arch, bytes) in [(61, 48 << 10), (75, 64 << 10), (86, 99 << 10), (90, 227 << 10)] {
        run_block_on(Arch(arch), bytes, "out[id] = 0;", false)?;
        let refusal = run_block_on(Arch(arch), bytes + 1, "out[id] = 0;", false).unwrap_err().to_string();
        assert!(refusal.contains("more shared memory"), "{refusal}");
    }
    Ok(())
}

#[test]
fn the_simulated_device_exposes_missing_waits() -> Result {
    assert!(has_poison("if (id == 0) *shared = 1; fl::sync_warp(); out[id] = *shared;", true)?);
    assert!(has_poison("shared[id] = 1; out[id] = shared[id ^ 1];", false)?);
    let early = "fl::copy_async<4>(shared + id, in); fl::commit_copies(); fl::await_copies<1>(); out[id] = shared[id];";
    assert!(has_poison(early, false)?);
    Ok(())
}

#[test]
fn the_simulated_device_reports_faults() {
    for (body, report) in [
        ("if (id < 32) fl::sync_block();", "diverge"),
        ("if (id % 2) fl::exchange(id, 1); else fl::exchange(id, 2);", "diverge"),
        ("out[id] = in[id + 1];", "heap-buffer-overflow"),
        ("shared[id + 1] = 0;", "heap-buffer-overflow"),
        ("float cells[2] = {}; out[id] = cells[id];", "out of bounds"),
        (
            "struct alignas(16) Four { float at[4]; }; Four four = *(Four*)(in + 1); *out = four.at[0];",
            "misaligned",
        ),
        ("fl::copy_async<16>(shared, in + 1);", "misaligned"),
        ("fl::add_atomically(out, 1.0f);", "outside shared memory"),
        ("if (id < 32) fl::sync_cluster(); else fl::sync_block();", "diverge"),
        ("*fl::in_block(shared, 1) = 0;", "not running"),
        ("nonsense;", "g++ refuses"),
    ] {
        let failure = run_block(body, false).expect_err(body).to_string();
        assert!(failure.contains(report), "{body}: {failure}");
    }
}

/// Whether `got` passes as the one result of a case in f64.
fn accepts(lines: &str, got: f64) -> bool {
    accepts_as(lines, got, false)
}

fn accepts_as(lines: &str, got: f64, sparse: bool) -> bool {
    let case = &suite::parse("inline", &format!("case probe\nprecision f64\n{lines}")).expect("a case")[0];
    let results = [Output { data: Data::new(1, 1, Cells::Constant(got)), sparse }];
    compare::check(case, &case.graph().expect("a script"), &case.calls[0], &results).is_ok()
}

#[test]
fn comparison_allows_rounding_and_no_more() {
    let library = "in x = 1\nrun exp(x)";
    assert!(accepts(library, 1f64.exp() * (1.0 + 5e-11)) && !accepts(library, 1f64.exp() * (1.0 + 2e-10)));
    let cancelled = "in X = [1e8, 0.1, -1e8]\nrun sum(X) * 2";
    assert!(accepts(cancelled, 2.0 * (1e8 + 0.1 - 1e8)) && !accepts(cancelled, 0.20001));
    let ieee = "in x = 49\nrun x / x";
    assert!(accepts(ieee, 1.0) && !accepts(ieee, 49.0 * (1.0 / 49.0)));
    assert!(!accepts("in x = 0\nrun -x", 0.0));
    assert!(!accepts("in x = 0\nrun 1 / x", f64::MAX) && !accepts("in x = 0\nrun x / x", 0.0));
    assert!(!accepts(library, f64::NAN));
    assert!(!accepts("in x = 3\nrun floor(exp(log(x)))", 3.0), "a cell at a jump proves nothing");
}

#[test]
fn comparison_tells_sparse_results_from_dense_ones() {
    let sparse = "in A = [0] sparse\nrun A * Inf";
    assert!(accepts_as(sparse, 0.0, true) && accepts_as(sparse, -0.0, true));
    assert!(!accepts_as(sparse, 0.0, false) && !accepts_as(sparse, f64::NAN, true));
    let dense = "in A = [0] sparse\nrun dense(-A)";
    assert!(accepts(dense, 0.0) && !accepts(dense, -0.0) && !accepts_as(dense, 0.0, true));
}

fn assert_use_every_operation(cases: &[Case]) {
    let graphs: Vec<_> = cases.iter().map(|case| case.graph().expect("a script")).collect();
    assert_has_every_operation(graphs.iter().flat_map(|graph| graph.nodes()).map(|node| node.op));
}

fn assert_has_every_operation(ops: impl Iterator<Item = Op>) {
    let used: HashSet<String> = ops.map(|op| format!("{op:?}")).collect();
    let structure =
        [Op::MatMul, Op::Transpose, Op::Cbind, Op::Nrow, Op::Ncol, Op::Seq, Op::Diag, Op::Fill, Op::Columns];
    let functions = Func::ALL.iter().map(|&func| Op::Map(func));
    let aggregates = Agg::all().map(|(_, agg, axis)| Op::Aggregate(agg, axis));
    // The size of `removeEmpty` depends on cells, so a graph with it is more than one plan.
    let routines = Routine::ALL.iter().filter(|&&routine| routine != Routine::Kept);
    let missing: Vec<Op> = functions
        .chain(aggregates)
        .chain(routines.map(|&routine| Op::Routine(routine)))
        .chain(structure)
        .chain(Top::all().map(Op::Top))
        .chain([
            Op::Rows,
            Op::Gather,
            Op::Replace,
            Op::Rbind,
            Op::Rev,
            Op::LowerTri,
            Op::UpperTri,
            Op::Philox,
        ])
        .filter(|op| !used.contains(&format!("{op:?}")))
        .collect();
    assert!(missing.is_empty(), "never used: {missing:?}");
}

#[test]
fn the_suite_uses_every_operation() {
    assert_use_every_operation(&suite::FILES.iter().flat_map(|file| suite::file(file.0)).collect::<Vec<_>>());
}

/// The operations between the two operands of each `grad`.
fn differentiated(graph: &Graph) -> Vec<Op> {
    let (nodes, mut ops) = (graph.nodes(), Vec::new());
    for grad in nodes.iter().filter(|node| node.op == Op::Grad) {
        let (mut from_x, mut to_y) = (HashSet::from([grad.args[1]]), HashSet::from([grad.args[0]]));
        for (id, node) in nodes.iter().enumerate() {
            from_x.extend(node.args.iter().any(|arg| from_x.contains(arg)).then_some(NodeId(id)));
        }
        for (id, node) in nodes.iter().enumerate().rev() {
            if to_y.contains(&NodeId(id)) && from_x.contains(&NodeId(id)) {
                to_y.extend(&node.args);
                ops.push(node.op);
            }
        }
    }
    ops
}

#[test]
fn the_suite_differentiates_every_operation() {
    let cases = suite::FILES.iter().flat_map(|file| suite::file(file.0));
    assert_has_every_operation(cases.flat_map(|case| differentiated(&case.graph().expect("a script"))));
}

#[test]
fn random_graphs_use_every_operation() {
    assert_use_every_operation(&graphs::cases(Half::Dense, 0..500));
}

#[test]
fn sparse_random_graphs_use_every_operation_and_kind_of_input() {
    let cases = graphs::cases(Half::Sparse, 0..2000);
    assert_use_every_operation(&cases);
    let inputs = cases.iter().flat_map(|case| &case.calls[0].inputs);
    let text: String =
        inputs.map(|input| input.1.to_string()).filter(|text| text.contains("sparse")).collect();
    let kinds =
        "Density Lengths PowerLaw Band( Blocks Csr Sell Bcsr Banded u32 u64 F64 F32 F16 Bf16 =NaN =inf =-0";
    let missing: Vec<&str> = kinds.split(' ').filter(|kind| !text.contains(kind)).collect();
    assert!(missing.is_empty(), "no sparse input has {missing:?}");
}
