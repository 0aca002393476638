//! Quantiles: by the radix select of `select.cuh`, or by a sort if there are many of the same cells.

use fuselage_ir::{Dim, Selection};
use fuselage_plan::{Plan, RoutineCall};

use super::sort::{self, DIGITS, MAX_KEYS};
use super::{Launches, Sort, Source, Unsigned, fault_parameters};

const THREADS: u64 = 256;
const BINS: u64 = DIGITS + 1;
/// The most queries of one block.
const MAX_WIDTH: u64 = 32;
/// The most quantiles of the same cells that are selected rather than read from the sorted cells.
const MAX_SELECTED: u64 = 4;
/// The cells that a block takes before it is worth launching each pass on its own, and that it then takes at least.
const SOLE_CELLS: u64 = 1 << 14;
const SHARE_CELLS: u64 = 1 << 12;

pub(super) fn quantiles(
    source: &mut Source,
    plan: &Plan,
    call: &RoutineCall,
    selection: Selection,
) -> Launches {
    let (cells, probabilities, target) = (call.operands[0], call.operands.get(1).copied(), call.target);
    let (key, fault, Selection { of_columns, skips_nan }) =
        (Unsigned::as_wide_as(source.real), call.fault, selection);
    let queries = if of_columns { target.shape.cols } else { target.shape.rows };
    let widest = queries.fixed().unwrap_or(u64::MAX).min(if of_columns { MAX_WIDTH } else { MAX_SELECTED });
    let sorts = !of_columns && queries.fixed().is_none_or(|count| count > MAX_SELECTED);
    if sorts {
        sort::write(source, key, cells.shape.cols == Dim::ONE && sort::is_few(plan, cells.shape.rows));
        source.entry("fuselage_select_keys", THREADS, 32, 0);
        source.entry("fuselage_select_sorted", THREADS, 32, 0);
    }
    // A pass takes a digit, which is a byte.
    let passes = key.bytes();
    let query_bytes = 8 + passes * (24 + 4 * BINS);
    source.fill();
    source.set("query_bytes", query_bytes);
    source.part("select.cu", "select.cuh");
    let resident = source.entry("fuselage_select", THREADS, 64, THREADS * key.bytes() + 4 * BINS * widest);

    Launches::new(move |frame, sequence| {
        let [rows, cols, queries] = [cells.shape.rows, cells.shape.cols, queries].map(|dim| frame.count(dim));
        let (from, to) = (frame.locate(&cells), frame.locate(&target));
        let sample = if of_columns {
            [from.address, rows, from.row_stride, from.col_stride, 0, 0]
        } else {
            // The order of the cells does not matter, so they are taken along the memory.
            let mut sides = [(from.row_stride, rows), (from.col_stride, cols)];
            sides.sort_by_key(|&(stride, count)| (count == 1, stride));
            let [(step, run), (run_step, runs)] = sides;
            let run = if runs == 1 || run_step == step * run { 0 } else { run };
            [from.address, rows * cols, step, 0, run, run_step]
        };
        let count = sample[1];
        if count > MAX_KEYS {
            return sequence
                .refuse(format!("a GPU takes a quantile of at most {MAX_KEYS} cells, not {count}"));
        }
        let (p, p_stride) =
            probabilities.map(|p| frame.locate(&p)).map_or((0, 0), |p| (p.address, p.row_stride));
        let asked = [p, queries, p_stride, skips_nan.into(), to.address, to.row_stride.max(to.col_stride)];
        let with = |more: &[u64]| [&sample[..], &asked, &fault_parameters(frame, fault), more].concat();

        if sorts && queries > MAX_SELECTED {
            let [keys, sorted] = [(); 2].map(|()| sequence.reserve(count * key.bytes()));
            sequence.push("fuselage_select_keys", count.div_ceil(THREADS), &with(&[keys]));
            let bits = 0..8 * key.bytes() as u32;
            sequence.sort(key, &Sort { keys, count, bits, sorted_keys: Some(sorted), ..Sort::default() });
            return sequence.push("fuselage_select_sorted", queries.div_ceil(THREADS), &with(&[sorted]));
        }
        let width = queries.div_ceil(queries.div_ceil(widest));
        let strips = queries.div_ceil(width);
        let sharers = (sequence.multiprocessors * resident / strips).min(count * width / SHARE_CELLS);
        if sharers < 2 || count * width <= SOLE_CELLS {
            return sequence.push("fuselage_select", strips, &with(&[width, 1, 0, 0]));
        }
        let shared = sequence.filled(queries * query_bytes / 8, 0);
        for pass in 0..=passes {
            let sharers = if pass == passes { 1 } else { sharers };
            sequence.push("fuselage_select", strips * sharers, &with(&[width, sharers, pass, shared]));
        }
    })
}
