//! Each algorithm against a map from places to values. Tasks are tiny here, so small matrices are split too.

use std::collections::{BTreeMap, BTreeSet};

use fuselage_plan::{Format, PIECE};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{CsrPattern, Error, Formatted, Index, Method, Recipe, Scheme, Selection};

type Cells = BTreeMap<(u64, u64), f64>;
type Triplets = Vec<(u64, u64, f64)>;

/// Triplets with duplicates. Some matrices have long rows.
fn matrices() -> impl Strategy<Value = (u64, u64, Triplets)> {
    prop_oneof![4 => (1..40u64, 1..40u64, 0..200usize), 1 => (1..4u64, 300..600u64, 500..1500usize)]
        .prop_flat_map(|(rows, cols, count)| {
            let triplet = (0..rows, 0..cols, (1..100).prop_map(f64::from));
            (Just(rows), Just(cols), prop::collection::vec(triplet, count))
        })
}

fn build<I: Index>(rows: u64, cols: u64, triplets: &[(u64, u64, f64)]) -> (CsrPattern, Vec<f64>) {
    let (down, across): (Vec<_>, Vec<_>) = triplets.iter().map(|at| (I::of(at.0), I::of(at.1))).unzip();
    let values: Vec<_> = triplets.iter().map(|at| at.2).collect();
    let (csr, values) = CsrPattern::from_triplets(rows, cols, &down, &across, &values).unwrap();
    (csr, values.into_owned())
}

fn pattern(rows: u64, cols: u64, places: impl IntoIterator<Item = (u64, u64)>) -> CsrPattern {
    build::<u32>(rows, cols, &Vec::from_iter(places.into_iter().map(|(row, col)| (row, col, 1.0)))).0
}

fn places(csr: &CsrPattern) -> Vec<(u64, u64)> {
    let all: Vec<_> =
        (0..csr.rows()).flat_map(|row| csr.columns_of(row as usize).map(move |col| (row, col))).collect();
    assert!(all.is_sorted_by(|a, b| a < b) && all.iter().all(|at| at.1 < csr.cols()));
    all
}

fn cells(csr: &CsrPattern, values: &[f64]) -> Cells {
    assert_eq!(csr.entries(), values.len() as u64);
    places(csr).into_iter().zip(values.iter().copied()).collect()
}

/// The cells that are not 0, found as the documentation of the format says.
fn decode(csr: &CsrPattern, values: &[f64], scheme: Scheme) -> Cells {
    let form = Formatted::new(csr, scheme).unwrap();
    let (stored, rows) = (form.arrange(csr, values).unwrap(), csr.rows());
    let mut found = Cells::new();
    let mut put = |row, col, at: u64| {
        assert!(stored[at as usize] == 0.0 || found.insert((row, col), stored[at as usize]).is_none());
    };
    match scheme.format {
        Format::Sell { chunk } => {
            let (chunk, lengths) = (u64::from(chunk), Vec::from_iter(form.lengths.iter()));
            assert!(lengths.chunks(scheme.sigma as usize).all(|window| window.is_sorted_by(|a, b| a >= b)));
            assert_eq!(BTreeSet::from_iter(form.order.iter()), BTreeSet::from_iter(0..rows));
            for (slot, (row, length)) in (0..).zip(form.order.iter().zip(lengths)) {
                for at in
                    (0..length).map(|k| form.starts.get((slot / chunk) as usize) + k * chunk + slot % chunk)
                {
                    put(row, form.columns.get(at as usize), at);
                }
            }
        }
        Format::Bcsr { height, width } => {
            let (height, width) = (u64::from(height), u64::from(width));
            for down in 0..rows.div_ceil(height) {
                for block in form.starts.get(down as usize)..form.starts.get(down as usize + 1) {
                    let left = form.columns.get(block as usize) * width;
                    for cell in 0..height * width {
                        put(down * height + cell / width, left + cell % width, block * height * width + cell);
                    }
                }
            }
        }
        Format::Banded => {
            for (diagonal, offset) in (0..form.diagonals).zip(form.columns.iter()) {
                (0..rows)
                    .for_each(|row| put(row, (offset + row + 1).wrapping_sub(rows), diagonal * rows + row));
            }
        }
        Format::Csr => places(csr).into_iter().zip(0..).for_each(|((row, col), at)| put(row, col, at)),
    }
    assert_eq!(found.len(), stored.iter().filter(|&&cell| cell != 0.0).count());
    found
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn triplets_and_unsorted_rows_give_the_summed_cells((rows, cols, mut triplets) in matrices()) {
        let mut wanted = Cells::new();
        triplets.iter().for_each(|&(row, col, value)| *wanted.entry((row, col)).or_default() += value);
        let (csr, values) = build::<u32>(rows, cols, &triplets);
        prop_assert_eq!(&cells(&csr, &values), &wanted);

        triplets.sort_by_key(|at| at.0);
        let starts: Vec<_> = (0..=rows).map(|row| triplets.partition_point(|at| at.0 < row) as u64).collect();
        let (columns, values): (Vec<_>, Vec<_>) = triplets.iter().map(|at| (at.1, at.2)).unzip();
        let (csr, values) = CsrPattern::from_rows(rows, cols, &starts, &columns, &values).unwrap();
        prop_assert_eq!(cells(&csr, &values), wanted);
    }

    #[test]
    fn a_transpose_has_the_same_cells_turned((rows, cols, triplets) in matrices()) {
        let (csr, values) = build::<u32>(rows, cols, &triplets);
        let (turned, sources) = csr.transposed().unwrap();
        let wanted: Cells = cells(&csr, &values).into_iter().map(|((row, col), value)| ((col, row), value)).collect();
        prop_assert_eq!(cells(&turned, &sources.gather(&values).unwrap()), wanted);
        prop_assert_eq!(turned.transposed().unwrap().0, csr);
    }

    #[test]
    fn every_format_holds_the_same_cells((rows, cols, triplets) in matrices(), a in 1..7u32, b in 1..5u32, wide: bool) {
        let (csr, values) = if wide { build::<u64>(rows, cols, &triplets) } else { build::<u32>(rows, cols, &triplets) };
        let mut wanted = cells(&csr, &values);
        for format in [Format::Csr, Format::Banded, Format::Bcsr { height: a, width: b }] {
            prop_assert_eq!(&decode(&csr, &values, Scheme { format, sigma: 1 }), &wanted);
        }
        wanted.retain(|at, _| csr.row(at.0 as usize).len() as u64 <= PIECE);
        for sigma in [1, a * b] {
            prop_assert_eq!(&decode(&csr, &values, Scheme { format: Format::Sell { chunk: a }, sigma }), &wanted);
        }
    }

    #[test]
    fn derived_patterns_have_the_places_of_their_recipes((rows, cols, triplets) in matrices(), cut: u64) {
        let (some, others) = triplets.split_at(triplets.len() / 2);
        let sources = [
            build::<u32>(rows, cols, some).0,
            build::<u64>(rows, cols, others).0,
            pattern(1, cols, some.iter().map(|at| (0, at.1))),
            pattern(rows, 1, some.iter().map(|at| (at.0, 0))),
            pattern(cols, rows, others.iter().map(|at| (at.1, at.0))),
        ];
        let [a, b, row, column, turned] = [0, 1, 2, 3, 4];
        let sets = sources.each_ref().map(|csr| BTreeSet::from_iter(places(csr)));
        let has = |id: usize, row, col| sets[id].contains(&(row, col));
        let check = |method, (rows, cols), ids: &[usize], cells: &[&[f64]], wanted: &dyn Fn(u64, u64) -> bool| {
            let all = (0..rows).flat_map(|row| (0..cols).map(move |col| (row, col)));
            let (recipe, sources) = (Recipe { rows, cols, wide: true, method }, Vec::from_iter(ids.iter().map(|&id| &sources[id])));
            let derived = CsrPattern::derive(&recipe, &sources, cells, u64::MAX).unwrap();
            assert_eq!(places(&derived.pattern), Vec::from_iter(all.filter(|at| wanted(at.0, at.1))), "{method:?}");
            derived
        };
        let (shape, all, part) = ((rows, cols), Selection::ALL, Method::Selected);
        check(Method::Union, shape, &[a, b], &[], &|i, j| has(a, i, j) || has(b, i, j));
        check(Method::Cbind, (rows, 2 * cols), &[a, b], &[], &|i, j| has(if j < cols { a } else { b }, i, j % cols));
        check(Method::Product, (rows, rows), &[a, turned], &[], &|i, j| (0..cols).any(|k| has(a, i, k) && has(turned, k, j)));
        if rows * cols < 400 || rows < 2 {
            check(Method::Product, (cols, cols), &[turned, b], &[], &|i, j| (0..rows).any(|k| has(turned, i, k) && has(b, k, j)));
        }
        check(Method::Reshaped, (cols, rows), &[a], &[], &|i, j| has(a, (i * rows + j) / cols, (i * rows + j) % cols));
        check(part(Selection { row_step: 0, ..all }), shape, &[row], &[], &|_, j| has(row, 0, j));
        check(part(Selection { stretches: true, ..all }), shape, &[column], &[], &|i, _| has(column, i, 0));
        check(part(Selection { band: (0, 0), ..all }), shape, &[], &[], &|i, j| i == j);
        check(part(Selection { band: (1, 0), ..all }), shape, &[], &[], &|_, _| false);
        check(part(Selection { band: (1, i64::MAX), ..all }), shape, &[a], &[], &|i, j| j > i && has(a, i, j));
        let placed = Selection { first_row: -2, first_col: -3, ..all };
        check(part(placed), (rows + 3, cols + 4), &[a], &[], &|i, j| has(a, i.wrapping_sub(2), j.wrapping_sub(3)));

        let (first, listed) = (cut % cols, [rows, 1, cut % rows + 1, 1]);
        let selection = Selection { first_col: first as i64, keeps_sources: true, ..all };
        let source_of = |i: u64, j| (listed[i as usize] - 1, j + first);
        let is_stored = |i, j| sets[a].contains(&source_of(i, j));
        let block = check(part(selection), (4, (cols - first).div_ceil(2)), &[a], &[&listed.map(|row| row as f64)], &is_stored);
        let before = places(&sources[a]);
        let moved = block.sources.unwrap().iter().map(|at| before[at as usize]).collect::<Vec<_>>();
        prop_assert_eq!(moved, Vec::from_iter(places(&block.pattern).into_iter().map(|(i, j)| source_of(i, j))));

        let cells = Vec::from_iter((0..rows * cols).map(|at| f64::from(has(a, at / cols, at % cols))));
        check(Method::Nonzeros, shape, &[], &[&cells], &|i, j| has(a, i, j));
        let (down, across): (Vec<_>, Vec<_>) = some.iter().map(|at| (at.0 as f64 + 1.0, at.1 as f64 + 1.0)).unzip();
        let table = check(Method::Table, shape, &[], &[&down, &across], &|i, j| has(a, i, j));
        let runs = places(&table.runs.unwrap());
        prop_assert_eq!(runs.len(), some.len());
        prop_assert!(runs.iter().all(|&(entry, at)| before[entry as usize] == (some[at as usize].0, some[at as usize].1)));
    }
}

#[test]
fn broken_arrays_are_refused_with_their_cause() {
    let refusal = |starts: &[u32], columns: &[u32]| {
        CsrPattern::from_rows(2, 3, starts, columns, &[1.0, 2.0]).unwrap_err().to_string()
    };
    assert!(refusal(&[0, 2], &[0, 1]).contains("one more row start"));
    assert!(refusal(&[1, 1, 2], &[0, 1]).contains("must be 0"));
    assert!(refusal(&[0, 9, 2], &[0, 1]).contains("fall from 9 to 2"));
    assert!(refusal(&[0, 1, 1], &[0, 1]).contains("end at 1"));
    assert!(refusal(&[0, 1, 2], &[0, 3]).contains("column index 3 at position 1"));
    assert!(refusal(&[0, 1, 1], &[0]).contains("but 2 values"));
    assert!(matches!(
        CsrPattern::from_triplets::<u64, f32>(u64::MAX, 1, &[], &[], &[]),
        Err(Error::Memory(_))
    ));
}

#[test]
fn stored_zeros_are_kept_without_their_sign() {
    let (_, values) = CsrPattern::from_rows(1, 3, &[0u32, 2], &[0, 2], &[-0.0f32, 0.0]).unwrap();
    assert_eq!(Vec::from_iter(values.iter().map(|value| value.to_bits())), [0, 0]);
}

#[test]
fn matrices_without_rows_or_entries_convert() {
    for (rows, cols) in [(0, 0), (0, 3), (3, 0), (3, 3)] {
        let csr = pattern(rows, cols, []);
        assert_eq!(csr.transposed().unwrap().0, pattern(cols, rows, []));
        for format in [Format::Banded, Format::Sell { chunk: 2 }, Format::Bcsr { height: 2, width: 2 }] {
            assert_eq!(decode(&csr, &[], Scheme { format, sigma: 2 }), Cells::new());
        }
    }
}

#[test]
fn only_long_rows_have_pieces() {
    let lengths = [PIECE, 2 * PIECE + 1, 0, PIECE + 1];
    let all = (0..).zip(lengths).flat_map(|(row, length)| (0..length).map(move |col| (row, col)));
    assert_eq!(pattern(4, 3 * PIECE, all).pieces(), [1, 0, 3, 0, 1, 1, 3, 1, 1, 2]);
}

#[test]
fn sizes_that_cannot_fit_name_the_remedy() {
    let row = pattern(1, 1 << 12, (0..1 << 12).map(|col| (0, col)));
    let method = Method::Selected(Selection { row_step: 0, ..Selection::ALL });
    let recipe = Recipe { rows: 1 << 21, cols: 1 << 12, wide: false, method };
    let error = CsrPattern::derive(&recipe, &[&row], &[], u64::MAX).unwrap_err();
    assert!(error.to_string().contains("64-bit indices"), "{error}");

    let column = pattern(1 << 21, 1, (0..1 << 20).map(|row| (row, 0)));
    let huge = Format::Bcsr { height: u32::MAX, width: u32::MAX };
    let pair = pattern(1, 2, [(0, 0), (0, 1)]);
    for (csr, format) in [(&column, Format::Banded), (&row, huge), (&pair, Format::Sell { chunk: u32::MAX })]
    {
        let error = Formatted::new(csr, Scheme { format, sigma: 1 }).unwrap_err();
        assert!(error.to_string().contains("use csr"), "{error}");
    }
}

#[test]
fn auto_follows_the_diagonals_and_the_lengths_of_rows() {
    const SIDE: u64 = 1024;
    let choice = |length: fn(u64) -> u64, col: fn(u64, u64) -> u64| {
        let all = (0..SIDE).flat_map(|row| (0..length(row)).map(move |k| (row, col(row, k) % SIDE)));
        Scheme::choose(&pattern(SIDE, SIDE, all)).unwrap()
    };
    let (scattered, sell) = (|row, k| row * 37 + k * 11, Format::Sell { chunk: 32 });
    assert_eq!(choice(|_| 5, |row, k| (row + k).min(SIDE - 1)).format, Format::Banded);
    assert_eq!(choice(|_| 5, scattered), Scheme { format: sell, sigma: 1 });
    assert_eq!(choice(|row| row % 12, scattered), Scheme { format: sell, sigma: 256 });
    assert_eq!(choice(|_| 40, scattered).format, Format::Csr);

    let rows = 1 << 18;
    let columns: Vec<u32> = (0..rows).flat_map(|row| (0..17).map(move |k| 32 * k + row % 32)).collect();
    let many = CsrPattern::new(SIDE, (0..=rows).map(|row| 17 * row).collect(), columns);
    assert_eq!(Scheme::choose(&many).unwrap(), Scheme { format: sell, sigma: 1 });
}
