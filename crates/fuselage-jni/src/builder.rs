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

/// Each step has a name, and in `code` its kind, its number of operands and the operands. These are earlier steps,
/// or the bits of a literal.
pub fn replay(names: &[String], mut code: &[jlong]) -> Result<Graph, fuselage::GraphError> {
    let (builder, mut steps) = (Builder::new(), Vec::<Expr>::new());
    for name in names {
        let (kind, (operands, rest)) = (code[0], code[2..].split_at(code[1] as usize));
        let earlier = |&step: &jlong| steps[step as usize];
        let value = match kind {
            INPUT => builder.input(name),
            LITERAL => builder.literal(f64::from_bits(operands[0] as u64)),
            CALL => builder.call(name, &operands.iter().map(earlier).collect::<Vec<_>>()),
            NAMED => builder.named(name, earlier(&operands[0])),
            WORD => builder.word(name),
            OUTPUT => {
                builder.output(name, earlier(&operands[0]));
                earlier(&operands[0])
            }
            _ => unreachable!("{kind} is not a kind of step"),
        };
        steps.push(value);
        code = rest;
    }
    builder.finish()
}
