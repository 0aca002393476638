//! The text files of `cases/`, which are embedded so that the test binary runs anywhere.
//! `docs/testing.md` describes their format.

mod values;

use fuselage_ir::Precision;
use fuselage_plan::PIECE;

use crate::case::{Call, Case, Size};
use crate::{Result, settings};

/// Each file's name and text.
pub const FILES: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// The two halves of the suite, which have tests of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    /// The files whose names do not start with `sparse`.
    Dense,
    /// The files whose names do.
    Sparse,
}

/// The cases of one half, narrowed by `FUSELAGE_TEST_CASE`.
pub fn cases(half: Half) -> Vec<Case> {
    let filter = settings::case_filter().unwrap_or_default();
    let cases: Vec<Case> =
        FILES.iter().flat_map(|entry| file(entry.0)).filter(|case| case.name.contains(&filter)).collect();
    assert!(!cases.is_empty(), "no case has {filter:?} in its name");
    cases.into_iter().filter(|case| case.name.starts_with("sparse") == (half == Half::Sparse)).collect()
}

/// The cases of the file with this name.
pub fn file(name: &str) -> Vec<Case> {
    let (_, text) = FILES.iter().find(|entry| entry.0 == name).expect("a file of the suite");
    parse(name, text).unwrap_or_else(|why| panic!("{why}"))
}

/// The cases in the text of a file.
pub fn parse(file: &str, text: &str) -> Result<Vec<Case>> {
    let text = text.replace("PIECE", &PIECE.to_string());
    let lines: Vec<&str> =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let mut cases = Vec::new();
    for block in lines.chunk_by(|_, next| !next.starts_with("case ")) {
        let title =
            block[0].strip_prefix("case ").ok_or_else(|| format!("{file}: a line comes before any case"))?;
        let name = format!("{file}: {title}");
        cases.extend(expand(&name, &block[1..]).map_err(|why| format!("{name}: {why}"))?);
    }
    Ok(cases)
}

fn split_keyword(line: &str) -> (&str, &str) {
    line.split_once(' ').map_or((line, ""), |(keyword, rest)| (keyword, rest.trim()))
}

fn split_assignment(text: &str) -> Result<(&str, &str)> {
    let (name, value) = text.split_once('=').ok_or_else(|| format!("no = in {text:?}"))?;
    Ok((name.trim(), value.trim()))
}

/// Makes a call for each choice of the swept variables and each precision. Calls of one program share a case.
fn expand(name: &str, lines: &[&str]) -> Result<Vec<Case>> {
    let mut variants = vec![(String::new(), lines.join("\n"))];
    let mut precisions = "both";
    for line in lines {
        match split_keyword(line) {
            ("precision", which) => precisions = which,
            ("each", sweep) => {
                let (variable, list) = split_assignment(sweep)?;
                let choices = values::sweep(list)?;
                let vary = |(label, text): &(String, String), choice: &String| {
                    (format!("{label}{variable}={choice} "), text.replace(&format!("${variable}"), choice))
                };
                variants =
                    variants.iter().flat_map(|old| choices.iter().map(|choice| vary(old, choice))).collect();
            }
            _ => {}
        }
    }
    let mut cases: Vec<Case> = Vec::new();
    for (index, (label, text)) in variants.iter().enumerate() {
        let both = [Precision::F64, Precision::F32];
        let chosen = match precisions {
            "both" => &both[..],
            "f64" => &both[..1],
            "f32" => &both[1..],
            "alternate" => &both[index % 2..][..1],
            other => return Err(format!("unknown precision {other}").into()),
        };
        for &precision in chosen {
            let (name, script, outputs) = (name.to_owned(), String::new(), Vec::new());
            let (atomics, size) = (false, Size::Small);
            let mut case = Case {
                name,
                script,
                outputs,
                precision,
                atomics,
                eager_tiles: false,
                is_staged: false,
                size,
                calls: Vec::new(),
            };
            let mut call = Call { label: label.clone(), ..Call::default() };
            for line in text.lines() {
                read_line(line, &mut case, &mut call).map_err(|why| format!("{why}, in {line:?}"))?;
            }
            let same = |old: &Case| {
                (old.precision, old.atomics, old.eager_tiles, &old.script, &old.outputs)
                    == (precision, case.atomics, case.eager_tiles, &case.script, &case.outputs)
            };
            match cases.iter().position(same) {
                Some(old) => cases[old].calls.push(call),
                None => cases.push(Case { calls: vec![call], ..case }),
            }
        }
    }
    Ok(cases)
}

fn read_line(line: &str, case: &mut Case, call: &mut Call) -> Result {
    let words = |text: &str| text.split_whitespace().map(String::from).collect();
    match split_keyword(line) {
        ("each" | "precision", _) => {}
        ("run", statement) => case.script += &format!("{statement}\n"),
        ("outputs", names) => case.outputs = words(names),
        ("large", "") => case.size = Size::Large,
        ("huge", "") => case.size = Size::Huge,
        ("vast", "") => case.size = Size::Vast,
        ("tiled", "") => case.eager_tiles = true,
        ("staged", "") => case.is_staged = true,
        ("atomics", which @ ("on" | "off")) => case.atomics = which == "on",
        ("ops", templates) => call.operators = Some(words(templates)),
        ("fails", words) => call.failure = Some(words.to_owned()),
        ("exact", "") => call.tolerance = Some(0.0),
        ("tolerance", relative) => call.tolerance = Some(relative.parse()?),
        ("in", rest) => {
            let (names, value) = split_assignment(rest)?;
            for name in names.split_whitespace() {
                let seed = call.inputs.len() as u64;
                call.inputs.push((name.to_owned(), values::input(value, seed, case.precision)?));
            }
        }
        ("out", rest) => {
            let (names, value) = split_assignment(rest)?;
            let data = values::expected(value)?;
            call.expected.extend(names.split_whitespace().map(|name| (name.to_owned(), data.clone())));
        }
        ("into", rest) => {
            let (name, layout) = split_keyword(rest);
            call.targets
                .push((name.to_owned(), values::placement(layout.split_whitespace(), case.precision)?));
        }
        ("times", rest) => {
            let (count, repeated) = split_keyword(rest);
            for turn in 1..=count.parse::<u32>()? {
                read_line(&repeated.replace("$i", &turn.to_string()), case, call)?;
            }
        }
        _ => return Err("unknown keyword".into()),
    }
    Ok(())
}
