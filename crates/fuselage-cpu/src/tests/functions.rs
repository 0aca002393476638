//! The vector functions against their definitions in the operator table.

use fuselage_ir::Func;

use super::{Random, identical, levels};
use crate::block::Block;
use crate::kernels::{Ahead, Kernels, MapJob};
use crate::real::Real;

/// The functions that are not correctly rounded, each with its greatest distance from std's result, in units
/// in the last place.
const APPROXIMATE: [(Func, f64); 7] = [
    (Func::Exp, 1.0),
    (Func::Log, 1.0),
    (Func::Sin, 2.0),
    (Func::Cos, 2.0),
    (Func::Tanh, 2.0),
    (Func::Sigmoid, 3.0),
    (Func::Softplus, 3.0),
];

fn special_values() -> Vec<f64> {
    let doubles = [f64::MAX, f64::MIN_POSITIVE, 5e-324, 1e-310, 709.78, 709.79, 745.13, 745.14, 708.4, 1e17];
    let singles =
        [f32::MAX, f32::MIN_POSITIVE, 1e-45, 1e-40, 88.72, 88.73, 103.97, 103.98, 87.4].map(f64::from);
    let plain = [0.0, 0.3, 0.5, 0.875, 1.0, 1.5, 2.0, 2.5, 20.0, f64::INFINITY, f64::NAN];
    doubles.into_iter().chain(singles).chain(plain).flat_map(|x| [x, -x]).collect()
}

/// Each case's arguments, the kernel's result, and the definition's.
fn outcomes<T: Real>(kernels: &Kernels<T>, func: Func, cases: &[[f64; 3]]) -> Vec<([f64; 3], f64, f64)> {
    let mut columns = [0, 1, 2].map(|arg| cases.iter().map(|case| T::of(case[arg])).collect::<Vec<T>>());
    let (mut results, cols) = (columns[0].clone(), cases.len());
    let args = columns.each_mut().map(|column| Block::packed(column.as_mut_ptr(), cols));
    // SAFETY: all four vectors have `cols` cells.
    unsafe {
        kernels.map(
            func,
            &MapJob {
                args,
                out: Block::packed(results.as_mut_ptr(), cols),
                rows: 1,
                cols,
                ahead: Ahead::NONE,
            },
        )
    };
    let outcome = |(case, result): (&[f64; 3], T)| {
        let args = case.map(|arg| T::of(arg).wide());
        let exact = match func {
            // The same function, in the form that does not overflow on the way to a subnormal result.
            Func::Sigmoid if args[0] < -40.0 => args[0].exp(),
            _ => (func.info().eval)(&args[..func.info().arity]),
        };
        (args, result.wide(), T::of(exact).wide())
    };
    cases.iter().zip(results).map(outcome).collect()
}

fn check_exact<T: Real>(kernels: &Kernels<T>) {
    let values = special_values();
    let cases: Vec<_> = values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b, 7.0])).collect();
    for &func in Func::ALL.iter().filter(|&&func| APPROXIMATE.iter().all(|entry| entry.0 != func)) {
        for (args, result, expected) in outcomes(kernels, func, &cases) {
            assert!(identical(result, expected), "{func:?} of {args:?} is {result:e}, not {expected:e}");
        }
    }
}

/// Dividends at and next to multiples of their divisors, with quotients of any size.
fn check_division<T: Real>(kernels: &Kernels<T>) {
    let (mut random, mut cases) = (Random(2), Vec::new());
    for bits in (0..60).cycle().take(3000) {
        let divisor = [random.unit() - 0.5, (random.unit() * 40.0 - 20.0).round()][bits % 2];
        let quotient = ((random.unit() - 0.5) * (1u64 << bits) as f64).round();
        let multiple = T::of(quotient * T::of(divisor).wide()).wide();
        let step = multiple / (1u64 << T::FRACTION_BITS) as f64;
        cases.extend([-step, 0.0, step, random.unit()].map(|offset| [multiple + offset, divisor, 0.0]));
    }
    for func in [Func::IntDiv, Func::Mod] {
        for (args, result, expected) in outcomes(kernels, func, &cases) {
            assert!(identical(result, expected), "{func:?} of {args:?} is {result:e}, not {expected:e}");
        }
    }
}

#[test]
fn exact_functions_match_their_definitions_bit_for_bit() {
    for cpu in levels() {
        check_exact(&cpu.double);
        check_exact(&cpu.single);
        check_division(&cpu.double);
        check_division(&cpu.single);
    }
}

fn check_approximate<T: Real>(kernels: &Kernels<T>) {
    let mut random = Random(1);
    let mut values = special_values();
    for _ in 0..20_000 {
        values.extend([1e-3, 1.0, 4.0, 110.0, 760.0].map(|reach| (2.0 * random.unit() - 1.0) * reach));
        values.extend([1.0 + (random.unit() - 0.5) * 1e-3, T::with_bits(random.0.rotate_left(32)).wide()]);
    }
    // The sine and the cosine lose most digits next to their zeros.
    values.extend((1..7000).map(|quarters| f64::from(quarters) * std::f64::consts::FRAC_PI_2));
    let cases: Vec<_> = values.into_iter().map(|x| [x; 3]).collect();
    for (func, allowed) in APPROXIMATE {
        for ([x, ..], result, expected) in outcomes(kernels, func, &cases) {
            let binade = f64::from_bits(expected.to_bits() & f64::INFINITY.to_bits());
            let unit = (binade / (1u64 << T::FRACTION_BITS) as f64).max(T::with_bits(1).wide());
            let ordinary = expected.is_finite() && x.is_finite() && x != 0.0;
            let near = ordinary && (result - expected).abs() <= allowed * unit;
            assert!(near || identical(result, expected), "{func:?} of {x:e} is {result:e}, not {expected:e}");
        }
    }
}

#[test]
fn elementary_functions_stay_close_to_std_over_the_whole_range() {
    for cpu in levels() {
        check_approximate(&cpu.double);
        check_approximate(&cpu.single);
    }
}
