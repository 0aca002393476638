//! The native methods of `Program` that take shapes in place of matrices.

use fuselage::internal::distributed::{self, Split, Stage};
use fuselage::{Description, Graph, Program};
use jni::objects::{JLongArray, JObject};
use jni::sys::{jint, jlong};
use jni::{Env, EnvUnowned, jni_mangle};

use crate::boundary::Result;
use crate::convert::{self, JStrings};
use crate::handles::Handle;
use crate::program::with_inputs;

/// The positions and descriptions of the inputs that are given as shapes.
///
/// `shapes` has six numbers for each: its position, rows, columns, storage, entries and longest row. `formats` has
/// its format, which is empty if it is dense.
pub fn read_shapes(
    env: &mut Env,
    shapes: &JLongArray,
    formats: &JStrings,
) -> Result<Vec<(usize, Description)>> {
    let (shapes, formats) = (convert::numbers(env, shapes)?, convert::strings(env, formats)?);
    let read = |(&[position, rows, cols, storage, entries, longest_row], format): (&[jlong; 6], String)| {
        let ((rows, cols), storage) = (convert::shape(rows, cols)?, convert::storage(storage as jint));
        let description = match format.as_str() {
            "" => Description::matrix(rows, cols, storage),
            format => Description::sparse(rows, cols, storage)
                .entries(convert::count("the number of entries", entries)?)
                .longest_row(convert::count("the longest row", longest_row)?)
                .format(format.parse()?),
        };
        Ok((position as usize, description))
    };
    shapes.as_chunks().0.iter().zip(formats).map(read).collect()
}

/// Runs `work` on the large stack, with a description of each input.
pub fn with_descriptions<T>(
    env: &mut Env,
    program: &Program,
    (inputs, shapes, formats): (&JLongArray, &JLongArray, &JStrings),
    work: impl FnOnce(&[(&str, Description)]) -> Result<T> + Send,
) -> Result<T> {
    let shapes = read_shapes(env, shapes, formats)?;
    with_inputs(env, program, inputs, |inputs| {
        let mut inputs: Vec<_> =
            inputs.iter().map(|&(name, value)| (name, Description::from(value))).collect();
        shapes.into_iter().for_each(|(position, description)| inputs[position].1 = description);
        work(&inputs)
    })
}

#[jni_mangle("io.fuselage.Program")]
pub fn native_prepare(
    env: EnvUnowned,
    _: JObject,
    program: Handle<Program>,
    inputs: JLongArray,
    shapes: JLongArray,
    formats: JStrings,
) {
    program.call(env, |env, program| {
        with_descriptions(env, &program, (&inputs, &shapes, &formats), |inputs| Ok(program.prepare(inputs)?))
    });
}

/// Gives the words that the constructor of `Explanation` takes.
#[jni_mangle("io.fuselage.Program")]
pub fn native_explain<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    program: Handle<Program>,
    inputs: JLongArray,
    shapes: JLongArray,
    formats: JStrings,
) -> JStrings<'a> {
    program.call(env, |env, program| {
        let parts = with_descriptions(env, &program, (&inputs, &shapes, &formats), |inputs| {
            let plan = program.explain(inputs)?;
            let mut parts = vec![plan.to_string(), plan.to_json(), plan.to_graphviz()];
            let count = |count: u64| count.min(jlong::MAX as u64).to_string();
            parts.extend([plan.moved_bytes, plan.unfused_bytes, plan.flops, plan.peak_bytes].map(count));
            let (templates, flops) = plan
                .operators
                .iter()
                .map(|operator| (operator.template.to_owned(), count(operator.flops)))
                .unzip();
            let stages = plan.stages.into_iter().flat_map(|stage| {
                [stage.when, stage.operators.start.to_string(), stage.operators.end.to_string()]
            });
            for list in [templates, flops, plan.rewrites, plan.notes, stages.collect()] {
                parts.push(list.len().to_string());
                parts.extend(list);
            }
            Ok(parts)
        })?;
        convert::java_strings(env, &parts)
    })
}

/// The inputs come as for `explain`. Gives the words that `Split.read` takes.
#[jni_mangle("io.fuselage.Program")]
pub fn native_split<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    program: Handle<Program>,
    inputs: JLongArray,
    shapes: JLongArray,
    formats: JStrings,
    spread: JStrings,
) -> JStrings<'a> {
    program.call(env, |env, program| {
        let spread = convert::strings(env, &spread)?;
        let words = with_descriptions(env, &program, (&inputs, &shapes, &formats), |inputs| {
            let (split, widths) = distributed::split(&program, inputs, &spread)?;
            Ok(flatten(&program, &split, &widths))
        })?;
        convert::java_strings(env, &words)
    })
}

fn pairs(pairs: &[(String, impl ToString)]) -> impl Iterator<Item = String> {
    let words = pairs.iter().flat_map(|(key, value)| [key.clone(), value.to_string()]);
    [pairs.len().to_string()].into_iter().chain(words)
}

fn flatten(program: &Program, split: &Split, widths: &[u64]) -> Vec<String> {
    let (mut words, mut in_blocks) = (vec![split.steps.len().to_string()], Vec::new());
    for step in &split.steps {
        let (graph, pass) = match step {
            Stage::Whole(graph) => (graph, None),
            Stage::Pass(pass) => (&pass.block, Some(pass)),
        };
        words.extend([graph.to_json(), graph.inputs().len().to_string()]);
        words.extend(graph.inputs().iter().cloned().chain([pass.is_some().to_string()]));
        words.extend(
            pairs(pass.map_or(&[], |pass| &pass.cuts)).chain(pairs(pass.map_or(&[], |pass| &pass.states))),
        );
        words.push(pass.and_then(|pass| pass.merge.as_ref()).map(Graph::to_json).unwrap_or_default());
        let carry = pass.and_then(|pass| pass.carry.as_ref());
        words.extend(pairs(carry.map_or(&[], |carry| &carry.totals)));
        words.push(carry.map(|carry| carry.merge.to_json()).unwrap_or_default());
        words.push(pass.is_some_and(|pass| pass.is_seed).to_string());
        in_blocks.extend(pass.into_iter().flat_map(|pass| &pass.results));
    }
    words.extend(pairs(&split.numbers));
    words.extend([split.offset.clone(), split.block_rows.clone(), widths.len().to_string()]);
    for ((name, value), width) in program.outputs().zip(&split.outputs).zip(widths) {
        words.extend([
            name.to_owned(),
            value.clone(),
            width.to_string(),
            in_blocks.contains(&value).to_string(),
        ]);
    }
    words
}
