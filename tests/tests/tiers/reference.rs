//! Tier 1, which needs no compiler: the reference interpreter, the planner and the generator.

use fuselage_codegen::{Arch, Generator};
use fuselage_ir::{Graph, Op};
use fuselage_plan::Template;
use fuselage_tests::case::{Case, Tier, check_all};
use fuselage_tests::reference::{self, Value};
use fuselage_tests::suite::Half;
use fuselage_tests::{compare, graphs, planning, settings, suite};

fn check_half(half: Half) {
    let mut cases = crate::suite_for(Tier::Reference, half);
    cases.extend(graphs::cases(half, settings::seeds(300)));
    check_values(&cases);
}

fn check_values(cases: &[Case]) {
    check_all(cases, |_, case| {
        let graph = case.graph()?;
        case.each_call(|_, call| {
            if call.failure.is_some() {
                return reference::run(&graph, call, case.precision)
                    .err()
                    .map(drop)
                    .ok_or("it does not fail".into());
            }
            let results: Vec<_> =
                reference::run(&graph, call, case.precision)?.iter().map(Value::output).collect();
            compare::check(case, &graph, call, &results)
        })
        .map(drop)
    });
}

#[test]
fn suite_gives_the_stated_values() {
    check_half(Half::Dense);
}

#[test]
fn sparse_suite_gives_the_stated_values() {
    check_half(Half::Sparse);
}

#[test]
fn suite_is_cut_into_the_stated_operators() {
    let planned: Vec<_> = suite::cases(Half::Dense).into_iter().filter(|case| !case.is_staged).collect();
    check_all(&planned, |_, case| planning::check_operators(case));
}

#[test]
fn sparse_suite_is_cut_into_the_stated_operators_and_stays_sparse() {
    check_all(&suite::cases(Half::Sparse), |_, case| planning::check_operators(case));
}

#[test]
fn every_script_survives_json_and_printing() {
    let halves = [Half::Dense, Half::Sparse];
    let cases = halves.map(|half| [suite::cases(half), graphs::cases(half, settings::seeds(100))].concat());
    check_all(&cases.concat(), |_, case| {
        let graph = case.graph()?;
        assert_eq!(Graph::from_json(&graph.to_json())?, graph);
        let printed = Graph::parse(&graph.to_string())?;
        // The assignments that a script needs for steps and gradients are nodes of their own.
        let may_differ = !graph.steps().is_empty() || graph.nodes().iter().any(|node| node.op == Op::Grad);
        assert!(printed == graph || may_differ, "it prints as another graph:\n{graph}");
        Ok(())
    });
}

/// This is cheap, so it sees many more graphs than the tiers that compile them.
fn check_generation(half: Half) {
    let generator = Generator::new(None).expect("the embedded templates");
    check_all(&graphs::cases(half, settings::seeds(2000)), |index, case| {
        planning::compile(case, &generator, Arch([90, 75, 120][index % 3])).map(drop)
    });
}

#[test]
fn random_graphs_have_kernels() {
    check_generation(Half::Dense);
}

#[test]
fn most_random_tile_graphs_reach_the_template() {
    let generator = Generator::new(None).expect("the embedded templates");
    let cases = graphs::tile_cases(settings::seeds(600));
    let has_tiles = |(index, case): &(usize, &Case)| {
        let plans = planning::compile(case, &generator, Arch([90, 80, 90, 120][index % 4])).unwrap();
        plans[0].plan.operators.iter().any(|operator| operator.template() == Template::Tile)
    };
    let count = cases.iter().enumerate().filter(has_tiles).count();
    assert!(count > cases.len() / 2, "only {count} do");
}

#[test]
fn sparse_random_graphs_have_kernels() {
    check_generation(Half::Sparse);
}

#[test]
fn the_case_in_the_manual_holds() {
    let mut blocks = include_str!("../../../docs/testing.md").split("```");
    let text = blocks.find_map(|block| block.strip_prefix("text\ncase")).unwrap();
    let cases = suite::parse("manual", &format!("case{text}")).unwrap();
    check_values(&cases);
    check_all(&cases, |_, case| planning::check_operators(case));
}
