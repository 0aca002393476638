//! Pivoted and tiled LU.

use std::cell::RefCell;

use fuselage_solvers::{Factors, Lu, TaskKind, residual};

use crate::*;

/// A nonsymmetric matrix, with `shift` added to its diagonal.
fn shifted(side: u64, shift: f64) -> Vec<f64> {
    let mut cells = noise(side, side * side);
    cells.iter_mut().step_by(side as usize + 1).for_each(|cell| *cell += shift);
    cells
}

/// Checks `L U v = P A v` for some vectors, and the solution for them.
#[track_caller]
fn assert_factorises(engine: &Engine, factors: &Factors, a: &[f64], tolerance: f64) {
    let (side, packed) = (a.len().isqrt(), cells(factors.packed()));
    let half = |cell: &dyn Fn(usize, usize) -> f64| {
        Vec::from_iter((0..a.len()).map(|at| cell(at / side, at % side)))
    };
    let lower = half(&|i, j| if i > j { packed[i * side + j] } else { f64::from(i == j) });
    let upper = half(&|i, j| if i <= j { packed[i * side + j] } else { 0.0 });
    let x = noise(7, 2 * side as u64);
    let b = product(a, &x, side);
    let ordered =
        Vec::from_iter(factors.rows().iter().flat_map(|&row| [b[2 * row as usize], b[2 * row as usize + 1]]));
    assert_near(&product(&lower, &product(&upper, &x, side), side), &ordered, tolerance);
    let found = factors.solve(&engine.matrix(side as u64, 2, &b).unwrap()).unwrap();
    assert_near(&product(a, &cells(&found), side), &b, tolerance);
}

#[test]
fn pivoting_factorises_nonsymmetric_matrices() {
    for (engines, tolerance, sides) in
        [(engines(), 1e-11, &[1, 2, 37, 270][..]), (single_engines(), 1e-3, &[37])]
    {
        for (engine, &side) in engines.iter().flat_map(|engine| sides.iter().map(move |side| (engine, side)))
        {
            let a = shifted(side, 0.0);
            let factors = Lu::pivoted(engine).factor(&square(engine, &a)).unwrap();
            assert_factorises(engine, &factors, &a, tolerance);
            let mut below =
                cells(factors.packed()).into_iter().zip(0..).filter(|(_, at)| at / side > at % side);
            assert!(below.all(|(cell, _)| cell.abs() <= 1.0) && factors.tasks().is_none());
        }
    }
}

#[test]
fn tiles_of_any_size_factorise_with_the_right_counts_of_tasks() {
    for (engines, tolerance) in [(engines(), 1e-13), (single_engines(), 1e-4)] {
        for engine in engines {
            for (side, tile) in [(1, 1), (7, 1), (48, 16), (49, 16), (61, 7), (20, u64::MAX)] {
                let a = shifted(side, side as f64 + 1.0);
                let factors = Lu::tiled(&engine, Some(tile)).factor(&square(&engine, &a)).unwrap();
                assert_factorises(&engine, &factors, &a, tolerance);
                let (tasks, t) = (factors.tasks().unwrap(), side.div_ceil(tile));
                let kinds = [TaskKind::Diagonal, TaskKind::Row, TaskKind::Column, TaskKind::Update];
                let solves = t * (t - 1) / 2;
                assert_eq!(
                    kinds.map(|kind| tasks.total(kind)),
                    [t, solves, solves, solves * (2 * t - 1) / 3]
                );
            }
        }
    }
}

#[test]
fn the_order_in_which_workers_come_changes_no_bit() {
    for engine in engines() {
        let side = if engine.device() == Device::Cpu { 60 } else { 1500 };
        let a = shifted(side, side as f64);
        let (matrix, lu) = (square(&engine, &a), Lu::tiled(&engine, Some(side / 11)));
        let first = lu.factor(&matrix).unwrap();
        assert_factorises(&engine, &first, &a, 1e-12);
        assert!((0..3).all(|_| cells(lu.factor(&matrix).unwrap().packed()) == cells(first.packed())));
    }
}

#[test]
fn real_matrices_give_their_known_results() {
    for engine in engines() {
        let [Some(ani1), Some(known), Some(west)] =
            ["ani1.mtx", "ani1_lu.mtx", "west0479.mtx"].map(|name| real(&engine, name))
        else {
            return;
        };
        for tile in [None, Some(5)] {
            assert_near(
                &cells(Lu::tiled(&engine, tile).factor(&ani1).unwrap().packed()),
                &cells(&known),
                1e-13,
            );
        }
        let b = ones(&engine, 479);
        let x = Lu::pivoted(&engine).factor(&west).unwrap().solve(&b).unwrap();
        assert!(residual(&engine, &west, &x, &b).unwrap() < 1e-8);
        assert_fails(Lu::tiled(&engine, None).factor(&west), "zero pivot in column 1:");
    }
}

#[test]
fn a_singular_matrix_names_its_column() {
    for engine in engines() {
        let (mut empty, mut repeated) = (shifted(20, 20.0), shifted(20, 20.0));
        empty.iter_mut().skip(12).step_by(20).for_each(|cell| *cell = 0.0);
        repeated.chunks_mut(20).for_each(|row| row[8] = 0.3 * row[2] - row[5]);
        let rounded = Vec::from_iter((1..=9).map(|cell| f64::from(cell) / 10.0));
        for (a, column) in [(empty, 13), (repeated, 9), (rounded, 3), (vec![0.0], 1)] {
            let a = square(&engine, &a);
            assert_fails(Lu::pivoted(&engine).factor(&a), &format!("singular: column {column} "));
            assert_fails(Lu::tiled(&engine, Some(5)).factor(&a), &format!("zero pivot in column {column}:"));
        }
    }
}

#[test]
fn a_badly_scaled_matrix_is_not_singular() {
    for engine in engines() {
        let a = square(&engine, &[1.0, 1.0, 1e-100, 3e-100]);
        for lu in [Lu::pivoted(&engine), Lu::tiled(&engine, None)] {
            let x = lu.factor(&a).unwrap().solve(&column(&engine, &[3.0, 7e-100])).unwrap();
            assert_near(&cells(&x), &[1.0, 2.0], 1e-14);
        }
    }
}

fn hilbert(side: u32) -> Vec<f64> {
    Vec::from_iter((0..side * side).map(|at| 1.0 / f64::from(at / side + at % side + 1)))
}

fn one_norm(cells: &[f64]) -> f64 {
    let side = cells.len().isqrt();
    (0..side).map(|col| cells[col..].iter().step_by(side).map(|cell| cell.abs()).sum()).fold(0.0, f64::max)
}

#[test]
fn the_condition_is_estimated_from_below_and_at_any_scale() {
    for (engines, scales) in [(engines(), [1.0, 1e-303, 1e305]), (single_engines(), [1.0, 1e-34, 1e35])] {
        for engine in engines {
            // Only the solves with the transpose lead to the one large column of this matrix's inverse.
            let mut spiked = Vec::from_iter((0..900).map(|at| f64::from(at % 31 == 0)));
            (0..30).filter(|&row| row != 11).for_each(|row| spiked[30 * row + 11] = 5.0 - row as f64);
            for a in [vec![-4.0], hilbert(4), spiked, shifted(9, 0.0), shifted(40, 2.0)] {
                let side = a.len().isqrt();
                let identity = Vec::from_iter((0..a.len()).map(|at| f64::from(at % (side + 1) == 0)));
                let factors = Lu::pivoted(&engine).factor(&square(&engine, &a)).unwrap();
                let exact =
                    one_norm(&a) * one_norm(&cells(&factors.solve(&square(&engine, &identity)).unwrap()));
                for scale in scales {
                    let a = square(&engine, &Vec::from_iter(a.iter().map(|cell| cell * scale)));
                    for lu in [Lu::pivoted(&engine), Lu::tiled(&engine, Some(7))] {
                        let found = lu.factor(&a).unwrap().condition().unwrap();
                        assert!(
                            (0.5..1.01).contains(&(found / exact)),
                            "{found} for {exact}, {lu:?} at {scale:e}"
                        );
                    }
                }
            }
        }
    }
}

thread_local! {
    static WARNINGS: RefCell<Vec<String>> = RefCell::default();
}

/// Keeps each test's warnings for its own thread.
struct Recorder;

impl log::Log for Recorder {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        WARNINGS.with_borrow_mut(|warnings| warnings.push(record.args().to_string()));
    }

    fn flush(&self) {}
}

#[test]
fn solving_with_an_ill_conditioned_matrix_warns_once() {
    log::set_logger(&Recorder).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    // The inverse of this one has entries of up to 2^(side - 2), although every pivot is 1.
    let triangle = |side: i32| {
        Vec::from_iter(
            (0..side * side).map(|at| f64::from(at / side == at % side) - f64::from(at / side < at % side)),
        )
    };
    for (engines, cases) in [
        (engines(), [(hilbert(14), 1), (triangle(60), 1), (hilbert(9), 0)]),
        (single_engines(), [(hilbert(6), 1), (triangle(140), 1), (hilbert(4), 0)]),
    ] {
        for (engine, (a, count)) in
            engines.iter().flat_map(|engine| cases.iter().map(move |case| (engine, case)))
        {
            for lu in [Lu::pivoted(engine), Lu::tiled(engine, Some(16))] {
                let a = square(engine, a);
                let (factors, b) = (lu.factor(&a).unwrap(), engine.zeros(a.rows(), 1, a.storage()).unwrap());
                (0..2).for_each(|_| drop(factors.solve(&b).unwrap()));
                let warnings = WARNINGS.take().into_iter().filter(|text| text.contains("ill-conditioned"));
                assert_eq!(warnings.count(), *count, "{lu:?} of {a:?}");
            }
        }
    }
}

#[test]
fn wrong_input_is_refused() {
    for engine in engines() {
        let a = square(&engine, &[2.0, 1.0, 1.0, 2.0]);
        for lu in [Lu::pivoted(&engine), Lu::tiled(&engine, Some(1))] {
            assert_fails(lu.factor(&ones(&engine, 2)), "square");
            assert_fails(lu.factor(&square(&engine, &[])), "not empty");
            assert_fails(lu.factor(&square(&engine, &[1.0, f64::NAN, 0.5, 1.0])), "A is not finite");
            assert_fails(lu.factor(&square(&engine, &[1.0, f64::MAX, -1.0, f64::MAX])), "overflowed");
            assert_fails(lu.factor(&a).unwrap().solve(&ones(&engine, 3)), "b is 3 x 1");
            assert_fails(lu.factor(&a).unwrap().solve(&column(&engine, &[1.0, f64::NAN])), "not finite");
        }
        assert_fails(Lu::tiled(&engine, Some(0)).factor(&a), "at least 1");
    }
}

#[test]
fn progress_ends_at_the_last_column_and_an_interruption_does_no_harm() {
    for engine in engines() {
        let a = shifted(40, 40.0);
        let matrix = square(&engine, &a);
        for lu in [Lu::pivoted(&engine), Lu::tiled(&engine, Some(8))] {
            assert_fails(fuselage::interruptible(|| true, || lu.factor(&matrix)), "interrupted");
            let mut done = Vec::new();
            assert_factorises(
                &engine,
                &lu.factor_with(&matrix, |progress| done.push(progress.done)).unwrap(),
                &a,
                1e-13,
            );
            assert!(done.is_sorted() && done.last() == Some(&40));
        }
    }
}
