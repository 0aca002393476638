//! The analysis of sparse patterns on the simulated device, against that of the host, array for array.

use fuselage_codegen::Arch;
use fuselage_cuda::sparse::{Analyst, Array, Cells, DevicePattern};
use fuselage_ir::Storage;
use fuselage_plan::{Format, PIECE};
use fuselage_sparse::{CsrPattern, Derived, Formatted, Indices, Method, Recipe, Scheme, Selection};
use fuselage_tests::host::machine::Simulator;
use fuselage_tests::random::bits_at;

fn with_analyst(test: impl FnOnce(&Analyst)) {
    test(&Analyst(&Simulator::start(Arch(75), &crate::host::build_folder()).unwrap()));
}

fn indices(numbers: &[u64], wide: bool) -> Indices {
    if wide {
        Indices::U64(numbers.to_vec())
    } else {
        Indices::U32(numbers.iter().map(|&at| at as u32).collect())
    }
}

/// The rows and columns of places in no order and with repeats. Each row in turn draws so many.
fn places(seed: u64, (rows, cols): (u64, u64), lengths: &[u64]) -> [Vec<u64>; 2] {
    let each_row = (0..rows).zip(lengths.iter().cycle());
    let down: Vec<u64> = each_row.flat_map(|(row, &length)| vec![row; length as usize]).collect();
    let across = (0..down.len() as u64).map(|at| bits_at(seed, at) % cols).collect();
    [down, across]
}

fn of_places((rows, cols): (u64, u64), [down, across]: &[Vec<u64>; 2], wide: bool) -> (CsrPattern, Vec<f64>) {
    let values = Vec::from_iter((0..down.len()).map(|at| 1.0 / (at + 1) as f64));
    let made = match [down, across].map(|numbers| indices(numbers, wide)) {
        [Indices::U32(down), Indices::U32(across)] => {
            CsrPattern::from_triplets(rows, cols, &down, &across, &values)
        }
        _ => CsrPattern::from_triplets(rows, cols, down, across, &values),
    };
    made.map(|(csr, values)| (csr, values.into_owned())).unwrap()
}

fn pattern(seed: u64, shape: (u64, u64), lengths: &[u64], wide: bool) -> CsrPattern {
    of_places(shape, &places(seed, shape, lengths), wide).0
}

fn upload(analyst: &Analyst, csr: &CsrPattern) -> DevicePattern {
    let [starts, columns] = [csr.starts(), csr.columns()].map(|array| analyst.upload(array).unwrap());
    let entered = analyst.from_rows(csr.cols(), starts, columns).unwrap().expect("the arrays are right");
    assert!(entered.runs.is_none(), "sorted rows were sorted again");
    entered.pattern
}

fn upload_numbers(analyst: &Analyst, numbers: &[f64]) -> Array {
    analyst.upload(&Indices::U64(numbers.iter().map(|number| number.to_bits()).collect())).unwrap()
}

fn download(analyst: &Analyst, array: &Array) -> Indices {
    analyst.download(array, 0..array.len()).unwrap()
}

fn download_numbers(analyst: &Analyst, array: &Array) -> Vec<f64> {
    download(analyst, array).iter().map(f64::from_bits).collect()
}

fn assert_same(analyst: &Analyst, found: &DevicePattern, wanted: &CsrPattern, what: &dyn std::fmt::Debug) {
    assert_eq!(found.extent(), wanted.extent(), "{what:?}");
    let [starts, columns] = found.arrays().map(|array| download(analyst, array));
    assert!((&starts, &columns) == (wanted.starts(), wanted.columns()), "the arrays differ for {what:?}");

    // Pieces that start in the same column may come in either order.
    let pieces = found.pieces().map_or(Vec::new(), |pieces| download(analyst, pieces).iter().collect());
    let first_column =
        |&[row, piece]: &[u64; 2]| columns.get((starts.get(row as usize) + piece * PIECE) as usize);
    let sorted = |pieces: &[u64]| {
        let mut pairs = pieces.as_chunks().0.to_vec();
        assert!(pairs.is_sorted_by_key(first_column), "the pieces are out of order for {what:?}");
        pairs.sort_unstable();
        pairs
    };
    assert_eq!(sorted(&pieces), sorted(&wanted.pieces()), "{what:?}");
}

/// Follows a recipe on both, and compares the results or the errors. Dense matrices come with their row counts.
fn compare(analyst: &Analyst, recipe: Recipe, sources: &[&CsrPattern], dense: &[(u64, &[f64])]) {
    let wanted =
        CsrPattern::derive(&recipe, sources, &Vec::from_iter(dense.iter().map(|matrix| matrix.1)), u64::MAX);
    let sources = Vec::from_iter(sources.iter().map(|source| upload(analyst, source)));
    let arrays = Vec::from_iter(dense.iter().map(|matrix| upload_numbers(analyst, matrix.1)));
    let cells = Vec::from_iter(dense.iter().zip(&arrays).map(|(&(rows, cells), array)| {
        let strides = (cells.len() as u64 / rows.max(1), 1);
        Cells { address: array.address(), storage: Storage::F64, rows, strides }
    }));
    // SAFETY: the host has just followed the recipe with the same operands, and `arrays` holds the dense ones.
    let found = unsafe { analyst.derive(&recipe, &Vec::from_iter(&sources), &cells) };
    match (found, wanted) {
        (Ok(Derived { pattern, sources, runs }), Ok(wanted)) => {
            assert_same(analyst, &pattern, &wanted.pattern, &recipe);
            assert_eq!(sources.map(|sources| download(analyst, &sources)), wanted.sources, "{recipe:?}");
            assert_eq!(runs.is_some(), wanted.runs.is_some());
            runs.iter()
                .zip(&wanted.runs)
                .for_each(|(found, wanted)| assert_same(analyst, found, wanted, &recipe));
        }
        (found, wanted) => {
            let [found, wanted] =
                [found.err(), wanted.err()].map(|error| error.map(|error| error.to_string()));
            assert_eq!(found, wanted, "{recipe:?}");
        }
    }
}

const SHAPE: (u64, u64) = (23, 700);
const UNEVEN: &[u64] = &[3, 0, 0, 900, 1, 40, 7];

#[test]
fn sparse_arrays_are_checked_sorted_and_summed() {
    with_analyst(|analyst| {
        for (shape, lengths, wide) in
            [(SHAPE, UNEVEN, false), ((9, 1 << 40), &[5, 0][..], true), ((4, 4), &[0], false)]
        {
            let listed = places(1, shape, lengths);
            let starts =
                Vec::from_iter((0..=shape.0).map(|row| listed[0].partition_point(|&at| at < row) as u64));
            let (wanted, sums) = of_places(shape, &listed, wide);
            let values = Vec::from_iter((0..listed[0].len()).map(|at| 1.0 / (at + 1) as f64));
            let [down, across, starts] =
                [&listed[0], &listed[1], &starts].map(|all| analyst.upload(&indices(all, wide)).unwrap());
            for entered in [
                analyst.from_triplets(shape, &down, &across),
                analyst.from_rows(shape.1, starts, across.clone()),
            ] {
                let entered = entered.unwrap().expect("the arrays are right");
                assert_same(analyst, &entered.pattern, &wanted, &shape);
                let (from, to) =
                    (upload_numbers(analyst, &values), upload_numbers(analyst, &vec![0.0; sums.len()]));
                if let Some(runs) = entered.runs {
                    // SAFETY: the arrays have the caller's values, and room for those of the pattern.
                    unsafe {
                        analyst.sum_repeats(&runs, to.len(), Storage::F64, [from.address(), to.address()])
                    }
                    .unwrap();
                }
                assert_eq!(download_numbers(analyst, &to), sums);
            }
        }
        let upload = |numbers: &[u64]| analyst.upload(&indices(numbers, false)).unwrap();
        for (starts, columns) in
            [([1, 1, 2], [0, 1]), ([0, 9, 2], [0, 1]), ([0, 1, 1], [0, 1]), ([0, 1, 2], [0, 3])]
        {
            assert!(
                analyst.from_rows(3, upload(&starts), upload(&columns)).unwrap().is_none(),
                "{starts:?} {columns:?}"
            );
        }
        for (row, col) in [(2, 0), (0, 3)] {
            assert!(analyst.from_triplets((2, 3), &upload(&[0, row]), &upload(&[0, col])).unwrap().is_none());
        }
    });
}

#[test]
fn sparse_patterns_are_derived_as_on_the_host() {
    with_analyst(|analyst| {
        for (lengths, wide) in [(UNEVEN, false), (&[2, 5][..], true), (&[0], false)] {
            let ((rows, cols), a, b) =
                (SHAPE, pattern(1, SHAPE, lengths, wide), pattern(2, SHAPE, &[0, 9, 300], false));
            let (row, column) = (pattern(3, (1, cols), &[30], wide), pattern(4, (rows, 1), &[1, 0, 0], wide));
            let check = |(rows, cols), method, sources: &[&CsrPattern]| {
                compare(analyst, Recipe { rows, cols, wide, method }, sources, &[]);
            };
            check((cols, rows), Method::Transposed, &[&a]);
            check(SHAPE, Method::Union, &[&a, &b]);
            check(SHAPE, Method::Union, &[&b, &a]);
            check((rows, 2 * cols + 1), Method::Cbind, &[&a, &column, &b]);
            check((2 * rows + 1, cols), Method::Rbind, &[&a, &row, &b]);
            for shape in [(rows * 7, cols / 7), (1, rows * cols)] {
                check(shape, Method::Reshaped, &[&a]);
            }
            let moved = Selection { keeps_sources: true, ..Selection::ALL };
            for (shape, selection, source) in [
                ((9, 400), Selection { first_row: 2, first_col: 250, ..moved }, Some(&a)),
                ((40, 800), Selection { first_row: -5, first_col: -60, ..moved }, Some(&a)),
                (SHAPE, Selection { first_row: 22, row_step: -1, ..moved }, Some(&a)),
                (SHAPE, Selection { band: (1, i64::MAX), ..moved }, Some(&a)),
                (SHAPE, Selection { band: (i64::MIN, 0), ..Selection::ALL }, None),
                ((30, 20), Selection { band: (0, 0), ..Selection::ALL }, None),
                (SHAPE, Selection { band: (1, 0), ..Selection::ALL }, None),
                ((0, 5), Selection::ALL, None),
                (SHAPE, Selection { row_step: 0, ..Selection::ALL }, Some(&row)),
                ((rows, 300), Selection { stretches: true, ..Selection::ALL }, Some(&column)),
            ] {
                check(shape, Method::Selected(selection), source.as_slice());
            }
            for last in [1.0, 23.0, 0.0, 24.0, 1.5, f64::NAN] {
                let recipe = Recipe { rows: 5, cols, wide, method: Method::Selected(moved) };
                compare(analyst, recipe, &[&a], &[(5, &[4.0, 4.0, 2.0, 7.0, last])]);
            }
        }
    });
}

#[test]
fn sparse_patterns_are_made_of_cells_as_on_the_host() {
    with_analyst(|analyst| {
        for (shape, lengths, wide) in
            [(SHAPE, UNEVEN, false), ((3, 2), &[700, 1][..], true), ((5, 5), &[0], false)]
        {
            let (recipe, listed) = (
                Recipe { rows: shape.0, cols: shape.1, wide, method: Method::Table },
                places(5, shape, lengths),
            );
            let [down, mut across] =
                listed.each_ref().map(|all| Vec::from_iter(all.iter().rev().map(|&at| at as f64 + 1.0)));
            let count = down.len() as u64;
            compare(analyst, recipe, &[], &[(count, &down), (count, &across)]);
            across.iter_mut().skip(3).for_each(|cell| *cell += 0.5);
            compare(analyst, recipe, &[], &[(count, &down), (count, &across)]);

            let mut cells = vec![-0.0; (shape.0 * shape.1) as usize];
            listed[0]
                .iter()
                .zip(&listed[1])
                .for_each(|(row, col)| cells[(row * shape.1 + col) as usize] = f64::NAN);
            compare(analyst, Recipe { method: Method::Nonzeros, ..recipe }, &[], &[(shape.0, &cells)]);
        }
    });
}

#[test]
fn sparse_products_have_the_pattern_that_the_host_finds() {
    with_analyst(|analyst| {
        // The rows fall into every class, and the widest results need several windows of the bitmap.
        let left = pattern(1, (18, 1300), &[0, 1, 4, 9, 17, 40, 70, 150, 2500], false);
        for (cols, lengths) in
            [(90, &[7, 0, 3][..]), (700_000, &[2, 30, 0, 1]), (1 << 33, &[0, 0, 0, 0, 0, 0, 1])]
        {
            let right = pattern(2, (1300, cols), lengths, cols > 1 << 32);
            let left = if right.is_wide() { &pattern(1, (4, 1300), &[0, 1, 30], false) } else { &left };
            let recipe = Recipe { rows: left.rows(), cols, wide: right.is_wide(), method: Method::Product };
            compare(analyst, recipe, &[left, &right], &[]);
        }
        let (column, row) = (pattern(1, (5, 1), &[1, 0], false), pattern(2, (1, 9000), &[3000], false));
        compare(
            analyst,
            Recipe { rows: 5, cols: 9000, wide: false, method: Method::Product },
            &[&column, &row],
            &[],
        );
    });
}

#[test]
fn sparse_formats_are_filled_as_on_the_host() {
    with_analyst(|analyst| {
        for (shape, lengths, wide) in
            [(SHAPE, UNEVEN, false), ((70, 9), &[2, 5, 0][..], true), ((3, 3), &[0], false)]
        {
            let (csr, values) = of_places(shape, &places(6, shape, lengths), wide);
            let (pattern, from) = (upload(analyst, &csr), upload_numbers(analyst, &values));
            let sells = [(32, 1), (4, 8), (3, 300)].map(|(chunk, sigma)| (Format::Sell { chunk }, sigma));
            for (format, sigma) in
                sells.into_iter().chain([(Format::Banded, 1), (Format::Bcsr { height: 3, width: 2 }, 1)])
            {
                let scheme = Scheme { format, sigma };
                let (found, wanted) =
                    (analyst.convert(&pattern, scheme).unwrap(), Formatted::new(&csr, scheme).unwrap());
                let arrays = [&wanted.starts, &wanted.columns, &wanted.order, &wanted.lengths];
                for (found, wanted) in found.arrays().into_iter().zip(arrays) {
                    let found = found.map_or(Indices::default(), |array| download(analyst, array));
                    assert!(found.iter().eq(wanted.iter()), "{scheme:?} of {shape:?}");
                }
                let to = upload_numbers(analyst, &vec![f64::NAN; found.cells() as usize]);
                // SAFETY: the arrays have a value for each entry, and room for the format's cells.
                unsafe { analyst.arrange(&pattern, &found, 8, [from.address(), to.address()]) }.unwrap();
                assert_eq!(
                    download_numbers(analyst, &to),
                    wanted.arrange(&csr, &values).unwrap(),
                    "{scheme:?} of {shape:?}"
                );
            }
        }
        let scattered = upload(analyst, &pattern(7, (1 << 15, 1 << 15), &[1], false));
        let refusal = analyst.convert(&scattered, Scheme { format: Format::Banded, sigma: 1 }).err().unwrap();
        assert!(refusal.to_string().contains("use csr"), "{refusal}");
    });
}
