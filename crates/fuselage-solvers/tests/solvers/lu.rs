//! Pivoted and tiled LU.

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
