//! Conjugate gradients and the matrix power.

use std::cell::Cell;
use std::rc::Rc;

use fuselage_solvers::Preconditioner::{self, Jacobi, Neumann};
use fuselage_solvers::{Cg, Error, Result, Solution, laplace, power, residual};

use crate::*;

const PLAIN: Preconditioner = Preconditioner::None;

fn solve(engine: &Engine, a: &Matrix, preconditioner: Preconditioner) -> Result<Solution> {
    Cg::new(engine, a, preconditioner)?.solve(&ones(engine, a.rows()))
}

#[test]
fn the_laplacian_has_its_stencil() {
    for engine in engines() {
        let a = laplace(&engine, 3, 2, Format::Auto).unwrap();
        assert_eq!(cells(&a)[6..12], [-1.0, 4.0, -1.0, 0.0, -1.0, 0.0]);
        assert_eq!(cells(&a)[12..18], [0.0, -1.0, 4.0, 0.0, 0.0, -1.0]);
        assert_eq!(cells(&laplace(&engine, 1, 1, Format::Auto).unwrap()), [4.0]);
        assert_fails(laplace(&engine, 0, 5, Format::Auto), "no points");
        assert_fails(laplace(&engine, 1 << 40, 1 << 40, Format::Auto), "too large");
        assert_fails(laplace(&engine, 1 << 25, 1 << 25, Format::Auto), "memory");
    }
}

#[test]
fn every_format_and_preconditioner_finds_the_solution() {
    for engine in engines() {
        let x = noise(1, 63);
        let stencil = cells(&laplace(&engine, 9, 7, Format::Csr).unwrap());
        let b = column(&engine, &product(&stencil, &x, 63));
        let sparse = ["csr", "sell:4:8", "bcsr:2x3", "banded"]
            .map(|name| laplace(&engine, 9, 7, name.parse().unwrap()).unwrap());
        for a in sparse.iter().chain([&square(&engine, &stencil)]) {
            for preconditioner in [PLAIN, Jacobi, Neumann(2)] {
                let solution =
                    Cg::new(&engine, a, preconditioner).unwrap().tolerance(1e-12).solve(&b).unwrap();
                assert_near(&cells(&solution.x), &x, 1e-10);
                assert_near(&[residual(&engine, a, &solution.x, &b).unwrap()], &[solution.residual], 0.01);
            }
        }
    }
}

/// The counts are those of SciPy 1.17's `cg(A, ones, rtol=1e-8)`.
fn assert_as_in_scipy(name: &str, preconditioner: Preconditioner, count: u64) {
    for engine in engines() {
        let Some(a) = real(&engine, name) else { return };
        let Solution { x, iterations, .. } = solve(&engine, &a, preconditioner).unwrap();
        assert!(iterations.abs_diff(count) <= count / 10, "{name}, {preconditioner}: {iterations}");
        assert!(residual(&engine, &a, &x, &ones(&engine, a.rows())).unwrap() <= 1e-8, "{name}");
    }
}

#[test]
fn a_large_power_network_takes_as_many_iterations_as_in_scipy() {
    assert_as_in_scipy("1138_bus.mtx", PLAIN, 2596);
}

#[test]
fn a_small_power_network_and_a_mesh_take_as_many_iterations_as_in_scipy() {
    assert_as_in_scipy("494_bus.mtx", PLAIN, 1416);
    assert_as_in_scipy("494_bus.mtx", Jacobi, 410);
    assert_as_in_scipy("ani4.mtx", PLAIN, 396);
}

/// A `b` of ones is a special case: it has only the grid's symmetric modes, which helps plain CG alone.
#[test]
fn neumann_1_about_halves_the_iterations_on_a_laplacian() {
    for engine in engines() {
        let (a, b) = (laplace(&engine, 30, 25, Format::Auto).unwrap(), column(&engine, &noise(5, 750)));
        let iterations = |kind| Cg::new(&engine, &a, kind).unwrap().solve(&b).unwrap().iterations as f64;
        let [plain, first] = [PLAIN, Neumann(1)].map(iterations);
        assert!((0.4..0.6).contains(&(first / plain)), "{first} of {plain}");
    }
}

/// The first iterate is a multiple of `S p(U) p(L) S b`, where p(M) = I + M + ... + M^k.
#[test]
fn the_neumann_preconditioner_is_the_sum_of_powers() {
    const N: usize = 6;
    let off = noise(2, 36);
    let cell = |i: usize, j: usize| if i == j { 5.0 + 3.0 * i as f64 } else { off[i.min(j) * N + i.max(j)] };
    let matrix =
        |cell: &dyn Fn(usize, usize) -> f64| Vec::from_iter((0..N * N).map(|at| cell(at / N, at % N)));
    let s = matrix(&|i, j| if i == j { cell(i, i).powf(-0.5) } else { 0.0 });
    let scaled = |i: usize, j: usize| -cell(i, j) / (cell(i, i) * cell(j, j)).sqrt();
    let lower = matrix(&|i, j| if i > j { scaled(i, j) } else { 0.0 });
    let upper = matrix(&|i, j| if i < j { scaled(i, j) } else { 0.0 });
    for (engine, degree) in engines().iter().flat_map(|engine| (0..5).map(move |degree| (engine, degree))) {
        let series = |triangle: &[f64], v: Vec<f64>| -> Vec<f64> {
            let terms = std::iter::successors(Some(v), |term| Some(product(triangle, term, N)));
            terms
                .take(degree + 1)
                .reduce(|sum, term| sum.iter().zip(term).map(|(a, b)| a + b).collect())
                .unwrap()
        };
        let z = product(&s, &series(&upper, series(&lower, product(&s, &[1.0; N], N))), N);
        let step = z.iter().sum::<f64>() / product(&z, &product(&matrix(&cell), &z, N), N)[0];
        let mut cg = Cg::new(engine, &square(engine, &matrix(&cell)), Neumann(degree as u32)).unwrap();
        let solution = cg.tolerance(0.9).solve(&ones(engine, N as u64)).unwrap();
        assert_near(&cells(&solution.x), &Vec::from_iter(z.iter().map(|z| z * step)), 1e-13);
    }
}

#[test]
fn twice_the_identity_takes_one_step_at_any_scale_of_b() {
    for engine in engines() {
        for a in [square(&engine, &[2.0, 0.0, 0.0, 2.0]), square(&engine, &[2.0])] {
            let mut cg = Cg::new(&engine, &a, PLAIN).unwrap();
            for (cell, steps) in [(1.0, 1), (1e-200, 1), (-3e200, 1), (0.0, 0)] {
                let solution = cg.solve(&column(&engine, &vec![cell; a.rows() as usize])).unwrap();
                assert_eq!((solution.iterations, solution.residual), (steps, 0.0));
                assert_eq!(cells(&solution.x), vec![cell / 2.0; a.rows() as usize]);
            }
        }
    }
}

#[test]
fn a_failure_gives_the_residual_reached() {
    for engine in engines() {
        let indefinite = square(&engine, &[3.0, 0.0, 0.0, -1.0]);
        let outcome = solve(&engine, &indefinite, PLAIN);
        assert!(
            matches!(outcome, Err(Error::NotPositiveDefinite { iterations: 1, residual: 2.0, .. })),
            "{outcome:?}"
        );
        assert_fails(solve(&engine, &indefinite, Jacobi), "not positive definite");
        assert_fails(solve(&engine, &square(&engine, &[0.0; 4]), PLAIN), "not positive definite");

        let (a, b) = (laplace(&engine, 20, 20, Format::Auto).unwrap(), ones(&engine, 400));
        let (mut cg, mut last) = (Cg::new(&engine, &a, PLAIN).unwrap(), None);
        let outcome = cg.max_iterations(11).solve_with(&b, |progress| last = Some(progress));
        let (Err(Error::NotConverged { iterations: 11, residual, .. }), Some(last)) = (&outcome, last) else {
            panic!("{outcome:?}")
        };
        assert_eq!((last.done, last.total), (11, 11));
        assert_near(&[last.residual.unwrap()], &[*residual], 1e-9);
        assert!(cg.max_iterations(100).solve(&b).unwrap().residual <= 1e-8);
    }
}

#[test]
fn every_failure_on_an_unsymmetric_matrix_names_an_entry() {
    for engine in engines().into_iter().chain(single_engines()) {
        let huge = if engine.precision() == Precision::F32 { 1e38 } else { 1e308 };
        // CG breaks down, uses up its iterations, meets a negative diagonal, and overflows.
        for (a, preconditioner) in [
            ([2.0, 3.0, 0.0, 0.0, 2.0, 0.0, 0.0, 0.0, 2.0], PLAIN),
            ([1.0, 9.0, 0.0, -9.0, 1.0, 0.0, 0.0, 0.0, 1e20], Neumann(1)),
            ([1.0, 9.0, 0.0, -9.0, 1.0, 0.0, 0.0, 0.0, 1.0], PLAIN),
            ([0.0, 1.0, 0.0, 2.0, 0.0, 0.0, 0.0, 0.0, -1.0], Jacobi),
            ([huge, huge, huge, 0.0, huge, huge, huge, huge, huge], PLAIN),
        ] {
            let sparse = engine.csr(3, 3, &[0u32, 3, 6, 9], &[0, 1, 2].repeat(3), &a, Format::Auto).unwrap();
            for a in [square(&engine, &a), sparse] {
                assert_fails(
                    solve(&engine, &a, preconditioner),
                    "not symmetric, and so not positive definite: A[1, 2]",
                );
            }
        }
    }
}

#[test]
fn the_check_of_symmetry_keeps_a_sparse_matrix_sparse() {
    const SIDE: u32 = 30_000;
    for engine in engines_with(Options::new().memory_limit(64 << 20)) {
        let (rows, columns) =
            (Vec::from_iter((0..SIDE).chain([20_000])), Vec::from_iter((0..SIDE).chain([6])));
        let values = Vec::from_iter(rows.iter().map(|&row| 1.0 + f64::from(row)));
        let a = engine.triplets(SIDE.into(), SIDE.into(), &rows, &columns, &values, Format::Auto).unwrap();
        let outcome =
            Cg::new(&engine, &a, PLAIN).unwrap().max_iterations(1).solve(&ones(&engine, SIDE.into()));
        assert_fails(outcome, "A[7, 20001] differs from A[20001, 7]");
    }
}

#[test]
fn symmetry_is_not_blamed_for_rounding_nor_checked_after_a_success() {
    for engine in engines() {
        let rounded = square(&engine, &[3.0, 0.3, 0.1 + 0.2, -1.0]);
        assert!(matches!(solve(&engine, &rounded, PLAIN), Err(Error::NotPositiveDefinite { .. })));
        assert_fails(solve(&engine, &square(&engine, &[1.0, f64::INFINITY, 0.0, 1.0]), PLAIN), "not finite");
        let (a, analyses) = (laplace(&engine, 5, 5, Format::Csr).unwrap(), || engine.statistics().analyses);
        let mut cg = Cg::new(&engine, &a, PLAIN).unwrap();
        let before = analyses();
        cg.solve(&ones(&engine, 25)).unwrap();
        assert_eq!(analyses(), before);
        assert_fails(cg.max_iterations(1).solve(&ones(&engine, 25)), "did not converge");
        assert!(analyses() > before);
    }
}

#[test]
fn f32_never_claims_a_residual_that_it_did_not_reach() {
    for engine in single_engines() {
        let (a, b) = (laplace(&engine, 20, 20, Format::Auto).unwrap(), ones(&engine, 400));
        let mut cg = Cg::new(&engine, &a, Neumann(1)).unwrap();
        assert_fails(cg.solve(&b), "raise the tolerance");
        assert_fails(cg.tolerance(0.0).solve(&b), "raise the tolerance");
        assert!(residual(&engine, &a, &cg.tolerance(1e-4).solve(&b).unwrap().x, &b).unwrap() <= 1e-4);
    }
}

#[test]
fn wrong_systems_are_refused() {
    for engine in engines() {
        let a = square(&engine, &[2.0, 0.0, 0.0, 2.0]);
        let mut cg = Cg::new(&engine, &a, PLAIN).unwrap();
        assert_fails(Cg::new(&engine, &ones(&engine, 3), PLAIN), "square");
        assert_fails(Cg::new(&engine, &a, Neumann(101)), "over 100");
        assert_fails(cg.solve(&ones(&engine, 3)), "b is 3 x 1");
        assert_fails(cg.solve(&a), "one column");
        assert_fails(cg.solve(&column(&engine, &[1.0, f64::NAN])), "b is not finite");
        assert_fails(cg.tolerance(f64::NAN).solve(&ones(&engine, 2)), "tolerance");
        let mut tiny = Cg::new(&engine, &square(&engine, &[1e-100]), PLAIN).unwrap();
        assert_fails(tiny.solve(&column(&engine, &[1e300])), "the solution is not finite");
        for (cell, preconditioner) in [(f64::NAN, PLAIN), (f64::INFINITY, PLAIN), (f64::NAN, Jacobi)] {
            assert_fails(
                solve(&engine, &square(&engine, &[1.0, 0.0, 0.0, cell]), preconditioner),
                "not finite",
            );
        }
    }
}

#[test]
fn an_interrupted_solver_can_be_used_again() {
    for engine in engines() {
        let (a, b) = (laplace(&engine, 30, 30, Format::Auto).unwrap(), ones(&engine, 900));
        let (mut cg, seen) = (Cg::new(&engine, &a, PLAIN).unwrap(), Rc::new(Cell::new(false)));
        let poll = seen.clone();
        assert_fails(
            fuselage::interruptible(move || poll.get(), || cg.solve_with(&b, |_| seen.set(true))),
            "interrupted",
        );
        assert_eq!(cells(&cg.solve(&b).unwrap().x), cells(&solve(&engine, &a, PLAIN).unwrap().x));
    }
}

#[test]
fn a_power_is_so_many_products() {
    for engine in engines() {
        let a = laplace(&engine, 3, 2, Format::Auto).unwrap();
        let mut wanted = Vec::from_iter((0..12).map(f64::from));
        let x = engine.matrix(6, 2, &wanted).unwrap();
        for exponent in 0..4 {
            assert_eq!(cells(&power(&engine, &a, &x, exponent, |_| {}).unwrap()), wanted);
            wanted = product(&cells(&a), &wanted, 6);
        }
        assert_fails(power(&engine, &a, &x.transposed(), 1, |_| {}), "x is 2 x 6");
    }
}
