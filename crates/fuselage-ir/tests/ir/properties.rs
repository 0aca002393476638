//! Seeded random graphs and scripts.

use fuselage_ir::{Agg, Argument, Builder, Func, Graph, Typing};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

/// Names that collide with each other's roles, with temporaries and with literals, or that need backquotes.
const NAMES: &[&str] = &["X", "y", "t1", "t2", "result", "Inf", "sum", "2x", ".5", "a b", "`\\", "β", "#"];

const STRUCTURE: &[(&str, usize)] = &[
    ("%*%", 2),
    ("t", 1),
    ("cbind", 2),
    ("cbind", 3),
    ("nrow", 1),
    ("ncol", 1),
    ("seq", 2),
    ("seq", 3),
    ("diag", 1),
    ("dense", 1),
    ("matrix", 3),
    ("[", 2),
    ("[", 3),
];

fn every_call() -> Vec<(&'static str, usize)> {
    let maps = Func::ALL.iter().map(|func| (func.info().spelling, func.info().arity));
    maps.chain(Agg::all().map(|(name, ..)| (name, 1))).chain(STRUCTURE.iter().copied()).collect()
}

/// Graphs of fewer than `steps` of `calls`. Operands and outputs are chosen by their distance from the newest value.
fn graphs(
    calls: Vec<(&'static str, usize)>,
    literal: impl Strategy<Value = f64>,
    steps: usize,
) -> impl Strategy<Value = Graph> {
    let names = || subsequence(NAMES, 1..5).prop_shuffle();
    let distances = || vec(prop_oneof![0..2usize, 0..64usize], 4);
    let parts =
        (names(), vec(literal, 1..4), vec((select(calls), distances()), 0..steps), names(), distances());
    parts.prop_map(|(inputs, literals, calls, outputs, distances)| {
        let b = Builder::new();
        let literals = literals.into_iter().map(|value| b.literal(value));
        let mut values: Vec<_> = literals.chain(inputs.iter().map(|name| b.input(name))).collect();
        let pick = |values: &[_], distance: usize| values[values.len() - 1 - distance % values.len()];
        for ((name, arity), distances) in calls {
            let args: Vec<_> = distances[..arity].iter().map(|&distance| pick(&values, distance)).collect();
            values.push(b.call(name, &args));
        }
        outputs.iter().zip(distances).for_each(|(name, distance)| b.output(name, pick(&values, distance)));
        b.finish().unwrap()
    })
}

fn printable_number() -> impl Strategy<Value = f64> {
    let special = select(&[0.0, -0.0, -1.0, 10.0, 1e300, f64::NAN, -f64::NAN, f64::NEG_INFINITY][..]);
    prop_oneof![special, any::<u64>().prop_map(f64::from_bits).prop_filter("NaN", |value| !value.is_nan())]
}

fn argument() -> impl Strategy<Value = Argument> {
    prop_oneof![
        1 => (1..3).prop_map(|value| Argument::Number(f64::from(value))),
        3 => (0..4u64, 1..4u64).prop_map(|(rows, cols)| Argument::Matrix { rows, cols }),
    ]
}

fn sizes(typing: &Typing, arguments: &[Argument]) -> Vec<(u64, u64)> {
    typing.shapes.iter().map(|shape| (shape.rows.of(arguments), shape.cols.of(arguments))).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn printed_graphs_parse_back(graph in graphs(every_call(), printable_number(), 40)) {
        prop_assert_eq!(Graph::parse(&graph.to_string()), Ok(graph));
    }

    #[test]
    fn printed_operators_keep_their_grouping(
        graph in graphs(
            vec![("-", 1), ("!", 1), ("^", 2), ("-", 2), ("/", 2), ("%%", 2), ("<", 2), ("&", 2), ("|", 2), ("[", 3)],
            printable_number(),
            8,
        )
    ) {
        prop_assert_eq!(Graph::parse(&graph.to_string()), Ok(graph));
    }

    #[test]
    fn stored_graphs_read_back(graph in graphs(every_call(), any::<u64>().prop_map(f64::from_bits), 40)) {
        prop_assert_eq!(Graph::from_json(&graph.to_json()), Ok(graph));
    }

    #[test]
    fn any_text_gives_a_graph_or_an_error_with_a_place_in_it(
        pieces in vec(select(&[
            "X", "β", "1", "1e", ".", "-", "+", "^", "!", "<", "=", "%*%", "%", "(", ")", "[,", "]", ":", ",", ";",
            "\n", " ", "`", "\\", "#", "max(", "seq(", "by=", "\u{feff}",
        ][..]), 0..10)
    ) {
        let script = pieces.concat();
        match Graph::parse(&script) {
            Ok(graph) => prop_assert_eq!(Graph::parse(&graph.to_string()), Ok(graph)),
            Err(error) => match error.span() {
                Some(span) => prop_assert!(script.get(span.start..span.end).is_some()),
                None => prop_assert_eq!(error.message(), "the script has no statements"),
            },
        }
    }

    #[test]
    fn a_typing_holds_for_every_call_that_it_admits(
        graph in graphs([STRUCTURE, &[("+", 2), ("+", 2), ("rowSums", 1), ("nrow", 1)]].concat(), Just(1.0), 5),
        arguments in vec(argument(), 4),
    ) {
        let arguments = &arguments[..graph.inputs().len()];
        let Ok(typing) = graph.infer(arguments) else { return Ok(()) };
        prop_assert!(typing.admits(arguments));
        for changed in 0..1 << arguments.len() {
            let mut others = arguments.to_vec();
            for (_, other) in others.iter_mut().enumerate().filter(|(index, _)| changed >> index & 1 == 1) {
                match other {
                    Argument::Number(value) => *value += 1.0,
                    Argument::Matrix { rows, .. } => *rows += 3,
                }
            }
            if typing.admits(&others) {
                let afresh = graph.infer(&others)?;
                prop_assert_eq!(sizes(&typing, &others), sizes(&afresh, &others));
                prop_assert_eq!(&typing.constants, &afresh.constants);
            }
        }
    }
}
