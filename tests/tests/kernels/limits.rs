//! Every kernel can be launched on the architecture that it was made for.

use fuselage::{Description, Options};
use fuselage_codegen::{Arch, Generator, Resources};
use fuselage_ir::{Argument, Graph, Precision};
use fuselage_plan::{Limits, Placement, Plan, Signature, Target};
use fuselage_tests::graphs::wide::WideGraph;
use fuselage_tests::hardware::{ARCHS, Hardware};
use fuselage_tests::{planning, settings, suite};
use rayon::prelude::*;

const PASCAL: Arch = Arch(61);

#[test]
fn random_wide_graphs_fit_every_architecture() {
    settings::seeds(20_000).into_par_iter().for_each(|seed| {
        let WideGraph { script, graph, precision, binding } = WideGraph::new(seed);
        for arch in ARCHS.into_iter().chain([PASCAL]) {
            let plan = Plan::new(&graph, &binding.signature(precision, seed % 2 == 1, arch)).expect(&script);
            let hardware = Hardware::of(arch);
            for kernel in plan.operators.iter().filter_map(|operator| Resources::of(&plan, operator)) {
                let fits = kernel.shared_bytes <= hardware.shared_bytes
                    && kernel.cluster <= hardware.cluster
                    && kernel.threads <= 1024
                    && kernel.parameter_bytes <= 4096;
                assert!(fits, "seed {seed} has {kernel:?} for {arch} in {precision:?}\n{script}");
            }
        }
    });
}

#[test]
fn tiles_fit_every_architecture() {
    let scripts = [
        "S = X %*% t(Y); R = (S - rowMeans(S)) %*% V",
        "S = X %*% t(Y); R = t(U) %*% (S - rowMeans(S))",
        "R = ((X %*% t(Y)) * ((X + 1) %*% t(Y + 1))) %*% V",
    ];
    let sizes = [4, 64, 128, 129, 1024].into_iter().flat_map(|k| [(k, 64, 5), (k, 64, 128), (k, 5000, 128)]);
    for (graph, (inner, cols, side)) in
        sizes.flat_map(|size| scripts.map(|script| (Graph::parse(script).unwrap(), size)))
    {
        let shape = |name: &String| match name.as_str() {
            "X" => Argument::Matrix { rows: 5000, cols: inner },
            "Y" => Argument::Matrix { rows: cols, cols: inner },
            "V" => Argument::Matrix { rows: cols, cols: side },
            _ => Argument::Matrix { rows: 5000, cols: side },
        };
        for (arch, precision) in
            ARCHS.into_iter().flat_map(|arch| [(arch, Precision::F32), (arch, Precision::F64)])
        {
            let packed = vec![Placement::packed(precision.storage()); 3];
            let arguments: Vec<Argument> = graph.inputs().iter().map(shape).collect();
            let target = Target { eager_tiles: true, ..Target::gpu(arch) };
            let signature = Signature {
                precision,
                target,
                arguments: &arguments,
                inputs: &packed,
                outputs: &packed[..1],
            };
            let plan = Plan::new(&graph, &signature).unwrap();
            for kernel in plan.operators.iter().filter_map(|operator| Resources::of(&plan, operator)) {
                assert!(
                    kernel.shared_bytes <= Hardware::of(arch).shared_bytes,
                    "{kernel:?} for {arch}: {graph} {arguments:?}"
                );
            }
        }
    }
}

#[test]
fn the_planner_grants_no_more_than_the_hardware_has() {
    for arch in [60, 61, 70, 75, 80, 86, 89, 90, 100, 120].map(Arch) {
        let (limits, hardware) = (Limits::of(arch), Hardware::of(arch));
        assert!(limits.block_shared_bytes <= hardware.shared_bytes, "{arch}");
        assert!(limits.cluster_blocks <= hardware.cluster, "{arch}");
    }
    assert!(ARCHS.into_iter().all(|arch| Limits::of(Arch(90)).covers(Limits::of(arch))));
    assert!(!Limits::of(Arch(86)).covers(Limits::of(Arch(80))));
}

#[test]
fn explain_tells_the_template_and_shared_memory_of_each_kernel() {
    let generator = Generator::new(None).unwrap();
    for (case, arch) in suite::file("limits").iter().flat_map(|case| ARCHS.map(|arch| (case, arch))) {
        let (graph, mut inputs) = (case.graph().unwrap(), Vec::new());
        for (name, input) in &case.calls[0].inputs {
            let Argument::Matrix { rows, cols } = input.argument() else { panic!("{name} is a number") };
            inputs.push((name.as_str(), Description::matrix(rows, cols, case.precision.storage())));
        }
        let options = Options::new().precision(case.precision);
        let explanation = fuselage::explain_for(&graph, &options, arch, &inputs).unwrap();
        assert!(explanation.to_json().contains("\"shared_bytes\": "));

        let kernels = &planning::compile(case, &generator, arch).unwrap()[0].kernels;
        assert_eq!(explanation.operators.len(), kernels.len());
        for (operator, kernel) in explanation.operators.iter().zip(kernels) {
            let launched = kernel.iter().flat_map(|kernel| &kernel.passes).map(|pass| pass.shared_bytes);
            assert_eq!(operator.shared_bytes, launched.max().map_or(0, u64::from));
            if let Some(kernel) = kernel {
                let opening = format!("Template: {}, from {}.", operator.template, operator.kernel.unwrap());
                assert!(kernel.source.contains(&opening), "{}", kernel.source);
            }
        }
    }
}

/// NVRTC's time grows faster than a kernel's length, and a variance is long.
#[test]
fn many_variances_are_spread_over_short_kernels() {
    let generator = Generator::new(None).unwrap();
    let text = "case variances\nvast\neach n = 16 80\neach f = colVars rowVars var\nin X = rand(100000, 1000)\n\
                times $n run s$i = $f(X * $i.5)";
    for case in suite::parse("limits", text).unwrap() {
        let compiled = &planning::compile(&case, &generator, Arch(90)).unwrap()[0];
        let counts: Vec<usize> =
            compiled.plan.operators.iter().map(|operator| operator.writes().len()).collect();
        assert!(counts.iter().all(|&count| count <= 3), "{counts:?}");
        assert_eq!(counts.len(), counts.iter().sum::<usize>().div_ceil(3), "the kernels are not full");
    }
}
