//! Scripts and graph JSON, through both round trips, shape inference, planning and splitting.

#![cfg_attr(fuzzing, no_main)]

use fuselage_fuzz::{Capped, FORMAT, check_message};
use fuselage_ir::{Argument, Error, Graph, Need, Op, Precision};
use fuselage_plan::partition::{Request, Split, Stage, Taken};
use fuselage_plan::{Arch, Format, Layout, Placement, Plan, Rates, Signature, Sparsity, Target};

#[global_allocator]
static ALLOCATOR: Capped<{ 16 << 20 }> = Capped;

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check_input(bytes));

#[cfg(not(fuzzing))]
fn main() {
    fuselage_fuzz::replay(check_input);
}

fn check_input(bytes: &[u8]) {
    let text = &*String::from_utf8_lossy(bytes);
    let graph = if *FORMAT == "json" { Graph::from_json(text) } else { Graph::parse(text) };
    match graph {
        Ok(graph) => {
            check_round_trips(&graph);
            (0..3).for_each(|call| check_planning(&graph, text, call));
        }
        Err(error) => check_error(&error, text),
    }
}

fn check_error(error: &Error, text: &str) {
    check_message(&error.to_string());
    assert!(error.span().is_none_or(|span| text.get(span.start..span.end).is_some()), "{error:?}");
}

fn check_round_trips(graph: &Graph) {
    assert_eq!(Graph::from_json(&graph.to_json()).as_ref(), Ok(graph));
    let has_payload = |value: f64| value.is_nan() && value.abs().to_bits() != f64::NAN.to_bits();
    if !graph.nodes().iter().any(|node| matches!(node.op, Op::Literal(value) if has_payload(value))) {
        let printed = Graph::parse(&graph.to_string()).unwrap();
        // The assignments that a script needs for steps and gradients are nodes of their own.
        if graph.steps().is_empty()
            && !graph.nodes().iter().any(|node| matches!(node.op, Op::Grad | Op::Variable))
        {
            assert_eq!(&printed, graph);
        }
    }
}

/// The first byte of a name chooses the input's shape and layout, so that the fuzzer can vary them.
fn input(name: &str, (m, n): (u64, u64), precision: Precision) -> (Argument, Placement) {
    let sparse = |rows, cols, format| {
        (rows, cols, Layout::Sparse(Sparsity::new(rows, cols, rows * cols.min(3), cols, false, format)))
    };
    let letter = name.as_bytes()[0];
    let (rows, cols, layout) = match letter {
        b'A' | b'B' => sparse(m, n, Format::Csr),
        b'C' => sparse(m, n, Format::Sell { chunk: 32 }),
        b'D' => sparse(m, 1, Format::Csr),
        b'E' => sparse(1, n, Format::Csr),
        b'F' => (m, n, Layout::ColumnMajor),
        b'U' => (m, 4, Layout::Pitched),
        b'V' | b'W' => (n, 4, Layout::Packed),
        b'm' => (1, n, Layout::Packed),
        b'v' => (n, 1, Layout::Packed),
        b'w' | b'y' => (m, 1, Layout::Packed),
        _ => (m, n, Layout::Packed),
    };
    let is_number = matches!(letter, b'a'..=b'l' | b'n');
    let argument = if is_number { Argument::Number(2.0) } else { Argument::Matrix { rows, cols } };
    (argument, Placement { layout, ..Placement::packed(precision.storage()) })
}

/// Whatever has shapes has a split, and a plan that serves the call that it was made for, unless it needs stages.
fn check_planning(graph: &Graph, text: &str, call: usize) {
    const SHAPES: [(u64, u64); 8] =
        [(5, 5), (1, 1), (0, 0), (2000, 3), (1, 70), (0, 4), (300_000, 300_000), (1 << 40, 1000)];
    let shape = SHAPES[if call == 0 { 0 } else { (text.len() + 3 * call) % SHAPES.len() }];
    let precision = if call == 1 { Precision::F32 } else { Precision::F64 };
    let (arguments, inputs): (Vec<_>, Vec<_>) =
        graph.inputs().iter().map(|name| input(name, shape, precision)).unzip();
    if let Err(error) = graph.infer(&arguments) {
        return check_error(&error, text);
    }
    let outputs = vec![Placement::packed(precision.storage()); graph.outputs().len()];
    let largest = Target { atomic_bytes: 48 << 10, rates: Rates::EAGER, ..Target::gpu(Arch(90)) };
    let target = if call == 2 { largest } else { Target::default() };
    let signature =
        &Signature { precision, target, arguments: &arguments, inputs: &inputs, outputs: &outputs };
    match Plan::new(graph, signature) {
        Ok(plan) => assert!(plan.admits(signature)),
        Err(error) if matches!(error.need(), Some((.., Need::Matrix))) => check_error(&error, text),
        // Shapes do not tell whether a derivative exists.
        Err(error) if graph.nodes().iter().any(|node| node.op == Op::Grad) => {
            return check_error(&error, text);
        }
        Err(error) => panic!("{error}"),
    }

    let is_tall = |argument: &Argument| matches!(*argument, Argument::Matrix { rows, .. } if rows == shape.0);
    let split: Vec<_> = arguments.iter().map(is_tall).collect();
    let taken = vec![[Taken::AsItComes, Taken::Whole, Taken::InBlocks][call]; outputs.len()];
    let split =
        Split::new(graph, &Request { signature, split: &split, outputs: &taken, results_last: call == 2 })
            .unwrap();
    let is_number = |name: &String| {
        (graph.inputs().iter().zip(&arguments))
            .any(|(input, argument)| input == name && matches!(argument, Argument::Number(_)))
    };
    for step in &split.steps {
        if let Stage::Pass(pass) = step {
            assert!(!pass.cuts.iter().any(|(_, whole)| is_number(whole)), "a number is cut");
        }
    }
}
