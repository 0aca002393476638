//! Replays the steps that a Java `Builder` has noted, so that a whole graph crosses in one call.

use fuselage::{Builder, Expr, Graph};
use jni::sys::jlong;

// The kinds of step, as in `Builder.java`.
const INPUT: jlong = 0;
const LITERAL: jlong = 1;
const CALL: jlong = 2;
const OUTPUT: jlong = 3;
const NAMED: jlong = 4;
const WORD: jlong = 5;
const CONTROL: jlong = 6;
const ITEM: jlong = 7;

/// Each step has a name, and in `code` its kind, its number of operands and the operands. These are earlier steps,
/// the bits of a literal, or a position among the values of the last loop or branch.
pub fn replay(names: &[String], mut code: &[jlong]) -> Result<Graph, fuselage::GraphError> {
    let (builder, mut steps, mut items) = (Builder::new(), Vec::<Option<Expr>>::new(), Vec::new());
    for name in names {
        let (kind, (operands, rest)) = (code[0], code[2..].split_at(code[1] as usize));
        let earlier = |&step: &jlong| steps[step as usize].expect("only values are operands");
        code = rest;
        let value = match kind {
            INPUT => builder.input(name),
            LITERAL => builder.literal(f64::from_bits(operands[0] as u64)),
            CALL => builder.call(name, &operands.iter().map(earlier).collect::<Vec<_>>()),
            NAMED => builder.named(name, earlier(&operands[0])),
            WORD => builder.word(name),
            CONTROL => {
                items = builder.step(name, &operands.iter().map(earlier).collect::<Vec<_>>());
                steps.push(None);
                continue;
            }
            ITEM => items[operands[0] as usize],
            OUTPUT => {
                builder.output(name, earlier(&operands[0]));
                earlier(&operands[0])
            }
            _ => unreachable!("{kind} is not a kind of step"),
        };
        steps.push(Some(value));
    }
    builder.finish()
}
