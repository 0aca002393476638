//! An explanation as text.

use std::fmt;

use super::{Explanation, Operand};

impl Explanation {
    /// The heading that stands before an operator, where a pass starts or has ended.
    fn heading(&self, operator: usize) -> Option<String> {
        let mut passes = (1..).zip(&self.passes);
        match passes.find(|(_, pass)| pass.operators.contains(&operator)) {
            Some((number, pass)) => (pass.operators.start == operator)
                .then(|| format!("pass {number} of {}: {pass}", self.passes.len())),
            None => (self.passes.iter().any(|pass| operator == 0 || pass.operators.end == operator))
                .then(|| "once, on whole values".to_owned()),
        }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut all =
            self.operators.iter().flat_map(|operator| operator.reads.iter().chain(&operator.writes));
        let any_sparse = all.any(|operand| operand.sparse);
        let label = |operand: &Operand| match operand {
            Operand { name, rows, cols, sparse: false, .. } if any_sparse => {
                format!("{name} ({rows} x {cols}, dense)")
            }
            _ => operand.to_string(),
        };
        let list = |operands: &[Operand]| match operands {
            [] => "nothing".to_owned(),
            _ => operands.iter().map(label).collect::<Vec<_>>().join(", "),
        };
        self.rewrites.iter().try_for_each(|rewrite| writeln!(f, "regrouped: {rewrite}"))?;
        for (number, operator) in (1..).zip(&self.operators) {
            let mut starting = self
                .stages
                .iter()
                .filter(|stage| stage.operators.start == number - 1 && !stage.operators.is_empty());
            starting.try_for_each(|stage| writeln!(f, "=== {}", stage.when))?;
            self.heading(number - 1).iter().try_for_each(|heading| writeln!(f, "== {heading}"))?;
            let blocks = operator.block_rows.map(|rows| format!(", in blocks of {rows} rows"));
            writeln!(f, "{number}. {}{}", operator.template, blocks.unwrap_or_default())?;
            operator.text.lines().try_for_each(|line| writeln!(f, "     {line}"))?;
            writeln!(f, "   reads  {}", list(&operator.reads))?;
            writeln!(f, "   writes {}", list(&operator.writes))?;
            operator.cuts.iter().try_for_each(|cut| writeln!(f, "   cut    {cut}"))?;
            writeln!(f, "   moves  {}", Traffic(operator.moved_bytes, operator.unfused_bytes))?;
            writeln!(f, "   does   {}", with_prefix(operator.flops, "flop"))?;
            if let Some(kernel) = operator.kernel {
                writeln!(f, "   kernel {kernel}, with {} of shared memory", size(operator.shared_bytes))?;
            }
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        writeln!(
            f,
            "the whole does {} and holds {} at its peak",
            with_prefix(self.flops, "flop"),
            size(self.peak_bytes)
        )?;
        let (count, traffic) = (self.operators.len(), Traffic(self.moved_bytes, self.unfused_bytes));
        write!(f, "{count} {} {traffic}", if count == 1 { "operator moves" } else { "operators move" })
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} ({} x {}{})",
            self.name,
            self.rows,
            self.cols,
            if self.sparse { ", sparse" } else { "" }
        )
    }
}

/// The bytes moved, and those that would be without fusion.
pub(super) struct Traffic(pub u64, pub u64);

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self(moved, unfused) = *self;
        write!(
            f,
            "{} ({} unfused, {} saved)",
            size(moved),
            size(unfused),
            size(unfused.saturating_sub(moved))
        )
    }
}

pub(crate) fn size(bytes: u64) -> String {
    with_prefix(bytes, "B")
}

fn with_prefix(count: u64, unit: &str) -> String {
    const PREFIXES: [char; 6] = ['k', 'M', 'G', 'T', 'P', 'E'];
    match count.checked_ilog(1000) {
        None | Some(0) => format!("{count} {unit}"),
        Some(power) => {
            format!("{:.1} {}{unit}", count as f64 / 1000f64.powi(power as i32), PREFIXES[power as usize - 1])
        }
    }
}
