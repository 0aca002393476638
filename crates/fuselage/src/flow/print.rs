//! Shows what a script prints.

use fuselage_ir::{Step, number_text};

use crate::Precision;

/// The log target of `print`.
const PRINT: &str = "fuselage::print";

pub(super) fn print(step: &Step, numbers: &[f64], precision: Precision) {
    let text = |number: f64| match precision {
        // The shortest digits of the f32, and not those of its exact value. A counter keeps all of its own.
        Precision::F32 if number.fract() != 0.0 || f64::from(number as f32) == number => {
            number_text((number as f32).to_string().parse().unwrap_or(number))
        }
        _ => number_text(number),
    };
    let shown = step.labels.iter().zip(numbers).map(|(label, &number)| format!("{label} = {}", text(number)));
    let line = Vec::from_iter(shown).join(", ");
    if log::log_enabled!(target: PRINT, log::Level::Info) {
        log::info!(target: PRINT, "{line}");
    } else {
        // A closed standard error must not end the run.
        let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{line}\n").as_bytes());
    }
}
