//! The commands, scripts and graphs that the README and `docs/` show, taken from their text.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use rayon::prelude::*;

use crate::{Folder, shipped};

/// The code blocks of all pages whose fences name one of `languages`.
fn blocks(languages: &[&str]) -> Vec<String> {
    let pages = fs::read_dir(shipped("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut blocks = Vec::new();
    for page in pages.chain([shipped("README.md").into()]) {
        let text = fs::read_to_string(page).unwrap();
        let fenced = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
        blocks.extend(fenced.filter(|block| languages.contains(&block.0)).map(|block| block.1.to_owned()));
    }
    assert!(!blocks.is_empty(), "no page has a block of {languages:?}");
    blocks
}

/// The arguments that a line gives to the command, at sizes that an unoptimised build can run.
fn arguments(line: &str) -> Option<String> {
    let line = line.strip_prefix("fuselage ").or(line.strip_prefix("cargo run -p fuselage-cli -- "))?;
    let line = line.split(" #").next()?.split(" | ").next()?.trim();
    Some(if line.starts_with("explain") {
        line.to_owned()
    } else if line.starts_with("solve bench") {
        format!("{line} --grids 5 --side 8 --vectors 4 --fields 16")
    } else if line.contains("--roofline") {
        // The limit bounds the work that measures the roof.
        format!("{} --memory-limit 4M", line.replace("000", ""))
    } else {
        line.replace("000", "")
    })
}

/// The files that the commands name.
fn inputs() -> Folder {
    let suite =
        r#"{"dense": [{"name": "sum", "script": "sum(X)", "inputs": {"X": [8, 2]}, "traffic": [[8, 2]]}]}"#;
    let folder = Folder::with(&[("sweep.json", suite)]);
    fs::create_dir(folder.path("benchmarks")).unwrap();
    for entry in fs::read_dir(shipped("benchmarks")).unwrap() {
        fs::write(folder.path("benchmarks").join(entry.unwrap().file_name()), suite).unwrap();
    }
    std::os::unix::fs::symlink(shipped("examples"), folder.path("examples")).unwrap();
    folder.ok(
        "run -e 'v = seq(1, 3); A = diag(v); X = A + 1' --out X=x.npy --out X=vectors.npy --out A=a.mtx \
         --out v=v.npy --out v=w.npy --out v=b.npy",
    );
    folder
}

#[test]
fn every_command_succeeds() {
    let lines: BTreeSet<String> =
        blocks(&["sh"]).iter().flat_map(|block| block.lines()).filter_map(arguments).collect();
    assert!(lines.len() > 20, "{lines:?}");
    lines.par_iter().for_each(|line| _ = inputs().ok(line));
}

#[test]
fn every_transcript_shows_the_real_output() {
    let binaries = Path::new(env!("CARGO_BIN_EXE_fuselage")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), env::var("PATH").unwrap());
    for block in blocks(&["console"]) {
        let folder = Folder::with(&[("train.dml", &blocks(&["r train.dml"])[0])]);
        std::os::unix::fs::symlink(shipped("examples"), folder.path("examples")).unwrap();
        for transcript in format!("\n{block}").split("\n$ ").skip(1) {
            // A command goes on to the next line inside quotes.
            let is_end = |&end: &usize| transcript[..end].matches('\'').count() % 2 == 0;
            let end = transcript.match_indices('\n').map(|(end, _)| end).find(is_end);
            let (line, shown) =
                end.map_or((transcript, ""), |end| (&transcript[..end], &transcript[end + 1..]));
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("exec 2>&1; {line}")]).current_dir(folder.path("")).env("PATH", &path);
            let output = shell.env("FUSELAGE_CACHE_DIR", "cache").env_remove("RUST_LOG").output().unwrap();
            // A line of three dots stands for any lines.
            let mut rest = str::from_utf8(&output.stdout).unwrap();
            for part in format!("{shown}\n").split("...\n") {
                let found = rest.split_once(part.trim_end());
                rest = found.unwrap_or_else(|| panic!("{line}\nshows\n{part}\nbut prints\n{rest}")).1;
            }
        }
    }
}

#[test]
fn the_script_and_the_graph_mean_what_their_pages_say() {
    let graphs: Vec<_> = blocks(&["json"]).into_iter().filter(|block| block.contains("nodes")).collect();
    let ([script], [graph]) = (&blocks(&["r"])[..], &graphs[..]) else { panic!("an example is not tested") };
    let folder = Folder::with(&[("loss.dml", script), ("graph.json", graph), ("x.csv", "1,1\n2,2\n")]);
    assert_eq!(folder.ok("run graph.json X=x.csv"), "4\n8\n");
    // Both classes are as likely in each row, and the labels add up to 6.
    let loss: f64 = folder.ok("run loss.dml X=x.csv W=x.csv Y=x.csv").trim().parse().unwrap();
    assert!((loss - 3.0 * 2f64.ln()).abs() < 1e-12, "{loss}");
    // The second class has the probability exp(-3000), which rounds to 0.
    let folder = Folder::with(&[("loss.dml", script), ("w.csv", "3,0\n"), ("y.csv", "0,1\n")]);
    assert_eq!(folder.ok("run loss.dml X=1000 W=w.csv Y=y.csv"), "3000\n");
}
