//! The roofline as an SVG drawing, with both axes in powers of ten.

use super::Roofline;

const WIDTH: f64 = 860.0;
const LEFT: f64 = 80.0;
const RIGHT: f64 = 830.0;
const TOP: f64 = 50.0;
const BOTTOM: f64 = 430.0;
const LEGEND_TOP: f64 = 500.0;
const LINE_HEIGHT: f64 = 18.0;

/// Whole powers of ten, laid out between two pixels.
struct Axis {
    powers: (i32, i32),
    pixels: (f64, f64),
}

impl Axis {
    fn around(values: impl Iterator<Item = f64>, pixels: (f64, f64)) -> Self {
        let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
        let (low, high) = values.map(f64::log10).fold((f64::MAX, f64::MIN), widen);
        Self { powers: ((low - 0.1).floor() as i32, (high + 0.1).ceil() as i32), pixels }
    }

    fn place(&self, value: f64) -> f64 {
        let share = (value.log10() - f64::from(self.powers.0)) / f64::from(self.powers.1 - self.powers.0);
        self.pixels.0 + share * (self.pixels.1 - self.pixels.0)
    }

    fn ends(&self) -> [f64; 2] {
        [self.powers.0, self.powers.1].map(|power| 10f64.powi(power))
    }

    /// Each power's pixel and label.
    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        (self.powers.0..=self.powers.1).map(|power| {
            let value = 10f64.powi(power);
            (self.place(value), format!("{value:.*}", (-power).max(0) as usize))
        })
    }
}

/// A text element. Whatever `content` holds stays text.
fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    let is_forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let content =
        content.replace(is_forbidden, " ").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{content}</text>"#)
}

pub(super) fn svg(report: &Roofline) -> String {
    const CENTRED: &str = r#"text-anchor="middle""#;
    // Each kernel's number, operations a byte and 10^9 operations a second. One without operations has no place.
    let points: Vec<_> = ((1..).zip(&report.kernels).filter(|(_, kernel)| kernel.flops > 0))
        .map(|(number, kernel)| {
            let (flops, bytes) =
                (kernel.flops as f64, kernel.loaded_bytes as f64 + kernel.stored_bytes as f64);
            (number, flops / bytes.max(1.0), flops / kernel.seconds / 1e9)
        })
        .collect();
    let (slope, peak) =
        (report.roof.bytes_per_second / 1e9, report.roof.flops_per_second.map(|peak| peak / 1e9));
    let (roof, ridge) =
        (|intensity: f64| (slope * intensity).min(peak.unwrap_or(f64::MAX)), peak.map(|peak| peak / slope));
    let x = Axis::around(points.iter().map(|point| point.1).chain(ridge).chain([1.0]), (LEFT, RIGHT));
    let y = Axis::around(points.iter().map(|point| point.2).chain(x.ends().map(roof)), (BOTTOM, TOP));

    let height = LEGEND_TOP + LINE_HEIGHT * report.kernels.len() as f64;
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="12">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        text(LEFT, TOP - 20.0, r#"font-size="15""#, &report.title()),
        text((LEFT + RIGHT) / 2.0, BOTTOM + 40.0, CENTRED, "FLOP per byte"),
        text(-(TOP + BOTTOM) / 2.0, 20.0, &format!(r#"{CENTRED} transform="rotate(-90)""#), "GFLOP/s"),
    ];
    for (at, label) in x.ticks() {
        lines.push(format!(r#"<path d="M{at:.1} {TOP}V{BOTTOM}" stroke="gainsboro"/>"#));
        lines.push(text(at, BOTTOM + 18.0, CENTRED, &label));
    }
    for (at, label) in y.ticks() {
        lines.push(format!(r#"<path d="M{LEFT} {at:.1}H{RIGHT}" stroke="gainsboro"/>"#));
        lines.push(text(LEFT - 8.0, at + 4.0, r#"text-anchor="end""#, &label));
    }
    let corners = [x.ends()[0]].into_iter().chain(ridge).chain([x.ends()[1]]);
    let corners =
        Vec::from_iter(corners.map(|at| format!("{:.1},{:.1}", x.place(at), y.place(roof(at))))).join(" ");
    lines.push(format!(r#"<polyline points="{corners}" fill="none" stroke="black" stroke-width="2"/>"#));
    for (number, intensity, speed) in points {
        let (across, down) = (x.place(intensity), y.place(speed));
        lines.push(format!(
            r#"<circle cx="{across:.1}" cy="{down:.1}" r="8" fill="steelblue" stroke="white"/>"#
        ));
        lines.push(text(
            across,
            down + 3.5,
            &format!(r#"{CENTRED} font-size="10" fill="white""#),
            &format!("{number}"),
        ));
    }
    for (index, kernel) in report.kernels.iter().enumerate() {
        let entry =
            format!("{}. {:.0}% of the roof, {}", index + 1, kernel.roofline_share * 100.0, kernel.label());
        lines.push(text(20.0, LEGEND_TOP + LINE_HEIGHT * index as f64, r#"font-family="monospace""#, &entry));
    }
    lines.join("\n") + "\n</svg>\n"
}
