//! The check that a regrouped plan gave the NaNs and infinities of the written one.
//!
//! Sums of products differ between groupings only by rounding, as long as all factors are finite and no partial
//! result leaves the range of the type. The plan finds each factor's largest magnitude, from which the host bounds
//! the partial results of every grouping at once.

use fuselage_ir::{Argument, Dim, Precision};

/// What the host needs to judge a call of a regrouped plan. The magnitudes are the plan's last output, as one row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Check {
    /// The text of each factor.
    pub(super) factors: Vec<String>,
    /// The terms of each regrouped sum.
    pub(super) sums: Vec<Vec<TermBound>>,
}

/// A term, as the positions of its factors and the counts that it is summed over.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct TermBound {
    pub factors: Vec<usize>,
    pub counts: Vec<Dim>,
}

impl Check {
    /// Why the results of a call cannot be trusted, if they cannot.
    pub fn objection(
        &self,
        magnitudes: &[f64],
        arguments: &[Argument],
        precision: Precision,
    ) -> Option<String> {
        if let Some(position) = magnitudes.iter().position(|magnitude| !magnitude.is_finite()) {
            return Some(format!("`{}` has a cell that is not finite", self.factors[position]));
        }
        // Above the lower limit, a subnormal's rounding error is still negligible next to the largest term.
        let (least, greatest) = match precision {
            Precision::F64 => (f64::MIN_POSITIVE / f64::EPSILON, f64::MAX / 2.0),
            Precision::F32 => (f64::from(f32::MIN_POSITIVE / f32::EPSILON), f64::from(f32::MAX / 2.0)),
        };
        let sizes =
            |term: &TermBound| term.factors.iter().map(|&factor| magnitudes[factor]).collect::<Vec<_>>();
        let high = |term: &TermBound| {
            let counts = term.counts.iter().map(|count| count.of(arguments) as f64);
            sizes(term).into_iter().chain(counts).map(|size| size.max(1.0)).product::<f64>()
        };
        let low = |term: &TermBound| {
            sizes(term).into_iter().filter(|&size| size > 0.0 && size < 1.0).product::<f64>()
        };
        self.sums.iter().find_map(|terms| {
            let (fault, sign) = if terms.iter().map(high).sum::<f64>() > greatest {
                ("overflow", 1.0)
            } else if terms.iter().any(|term| low(term) < least) {
                ("underflow", -1.0)
            } else {
                return None;
            };
            let factors =
                terms.iter().flat_map(|term| &term.factors).filter(|&&factor| magnitudes[factor] > 0.0);
            let &worst =
                factors.max_by(|&&a, &&b| (sign * magnitudes[a]).total_cmp(&(sign * magnitudes[b])))?;
            let (name, magnitude) = (&self.factors[worst], magnitudes[worst]);
            Some(format!(
                "a partial result could {fault}: the largest magnitude in `{name}` is {magnitude:.1e}"
            ))
        })
    }
}
