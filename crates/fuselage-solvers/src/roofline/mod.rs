//! How near each kernel of some work comes to the limits of its device.

mod plot;
mod roof;

use std::fmt;

use fuselage::Engine;
use fuselage::internal::{self, Measured};
pub use roof::Roof;
use serde::Serialize;

use crate::Result;

/// The characters of a kernel's expression in the table and the plot.
const LABEL_CHARS: usize = 72;

/// The kernels of some work, beside the roof of their device. It prints as a table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Roofline {
    /// The device's name.
    pub device: String,
    /// Its limits.
    pub roof: Roof,
    /// The kernels, in the order of their first calls.
    pub kernels: Vec<KernelReport>,
}

/// The totals of one operator of a program, with all its passes, over all its calls.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelReport {
    /// Its kind, as `explain` names it.
    pub template: &'static str,
    /// What it computes, one assignment to a line.
    pub text: String,
    /// How often it ran.
    pub calls: u64,
    /// Its time on the device.
    pub seconds: f64,
    /// The bytes of the cells and indices that it reads, each counted once a call.
    pub loaded_bytes: u64,
    /// The bytes that it writes.
    pub stored_bytes: u64,
    /// One for each cellwise function and each term of an aggregate, and two for each term of a product.
    pub flops: u64,
    /// Both kinds of bytes over its time, in 10^9 a second.
    pub gigabytes_per_second: f64,
    /// The least time that the roof allows, over its time. Work within a cache can pass 1.
    pub roofline_share: f64,
}

impl Roofline {
    /// Runs `work`, and times each operator that it runs on this thread and engine. Meanwhile a recording is
    /// replayed call by call, so the work is slower than usual.
    pub fn record<R>(engine: &Engine, roof: Roof, work: impl FnOnce() -> R) -> Result<(R, Self)> {
        let (outcome, measured) = internal::profile(engine, work)?;
        let kernels = measured.into_iter().map(|measured| KernelReport::new(measured, &roof)).collect();
        Ok((outcome, Self { device: engine.device_name().into(), roof, kernels }))
    }

    /// The same fields as a JSON object.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("strings, numbers and lists are always JSON")
    }

    /// A plot of operations a second over operations a byte, as an SVG document.
    pub fn to_svg(&self) -> String {
        plot::svg(self)
    }

    fn title(&self) -> String {
        let peak =
            self.roof.flops_per_second.map_or(String::new(), |peak| format!(", {:.1} GFLOP/s", peak / 1e9));
        format!("Roofline of {}: {:.1} GB/s{peak}", self.device, self.roof.bytes_per_second / 1e9)
    }
}

impl KernelReport {
    fn new(measured: Measured, roof: &Roof) -> Self {
        let Measured { template, text, calls, time, loaded_bytes, stored_bytes, flops } = measured;
        // A clock may be too coarse for the smallest kernels.
        let (seconds, bytes) = (time.as_secs_f64().max(1e-9), loaded_bytes as f64 + stored_bytes as f64);
        let (gigabytes_per_second, roofline_share) =
            (bytes / seconds / 1e9, roof.seconds(bytes, flops as f64) / seconds);
        Self {
            template,
            text,
            calls,
            seconds,
            loaded_bytes,
            stored_bytes,
            flops,
            gigabytes_per_second,
            roofline_share,
        }
    }

    /// Its kind and its expression on one line. A long one loses its start, since the results come last.
    fn label(&self) -> String {
        let text = self.text.trim_end().replace('\n', "; ").replace(char::is_control, " ");
        match text.char_indices().nth_back(LABEL_CHARS) {
            Some((start, _)) => format!("{}: ...{}", self.template, &text[start..]),
            None => format!("{}: {text}", self.template),
        }
    }
}

impl fmt::Display for Roofline {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}\n  #    calls    time ms   loaded MB   stored MB       MFLOP      GB/s   roof  kernel",
            self.title()
        )?;
        for (number, kernel) in (1..).zip(&self.kernels) {
            write!(f, "\n{number:>3} {:>8} {:>10.3}", kernel.calls, kernel.seconds * 1e3)?;
            for count in [kernel.loaded_bytes, kernel.stored_bytes, kernel.flops] {
                write!(f, " {:>11.2}", count as f64 / 1e6)?;
            }
            write!(
                f,
                " {:>9.1} {:>5.0}%  {}",
                kernel.gigabytes_per_second,
                kernel.roofline_share * 100.0,
                kernel.label()
            )?;
        }
        Ok(())
    }
}
