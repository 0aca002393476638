//! Spells names, numbers and types in CUDA C++. Whatever a script's author wrote stays inert.

use fuselage_ir::{Agg, Func, Precision, Storage};
use fuselage_plan::{SinkKind, SumsForm};

const MAX_NAME_LENGTH: usize = 24;

/// An identifier that shows `name` and ends in `_` and `tag`. No keyword or macro has that form.
pub(crate) fn identifier(name: Option<&str>, tag: impl std::fmt::Display) -> String {
    let letters = name.unwrap_or_default().chars().filter(char::is_ascii_alphanumeric);
    let stem: String = letters.skip_while(char::is_ascii_digit).take(MAX_NAME_LENGTH).collect();
    format!("{}_{tag}", if stem.is_empty() { "t" } else { &stem })
}

/// A line that cannot end or extend a `//` comment.
pub(crate) fn comment(line: &str) -> String {
    line.chars()
        .map(|c| if c == ' ' || c.is_ascii_graphic() && !"\\?".contains(c) { c } else { '_' })
        .collect()
}

/// An operand of type `real` with exactly this value, once rounded to the precision.
pub(crate) fn literal(value: f64, precision: Precision) -> String {
    let (magnitude, digits) = match precision {
        Precision::F64 => (value.abs(), format!("{:?}", value.abs())),
        Precision::F32 => (f64::from(value.abs() as f32), format!("{:?}f", value.abs() as f32)),
    };
    let unsigned = if magnitude.is_infinite() { "fl::infinity<real>()" } else { &digits };
    match value {
        _ if value.is_nan() => "fl::not_a_number<real>()".to_owned(),
        _ if value.is_sign_negative() => format!("(-{unsigned})"),
        _ => unsigned.to_owned(),
    }
}

pub(crate) fn storage(storage: Storage) -> &'static str {
    match storage {
        Storage::F64 => "double",
        Storage::F32 => "float",
        Storage::F16 => "fl::Half",
        Storage::Bf16 => "fl::BFloat",
        _ => unreachable!("every storage has a C type"),
    }
}

/// A step's value in one lane.
#[derive(Clone, Debug)]
pub(crate) enum Value {
    /// An expression for one number, which stands for every cell.
    Number(String),
    /// The name of an array of the lane's cells.
    Array(String),
}

impl Value {
    pub fn at(&self, index: impl std::fmt::Display) -> String {
        match self {
            Self::Number(text) => text.clone(),
            Self::Array(name) => format!("{name}[{index}]"),
        }
    }

    /// The cell in a loop over `i`.
    pub fn cell(&self) -> String {
        self.at("i")
    }

    /// The cells as an argument of array type.
    pub fn array(&self) -> String {
        match self {
            Self::Number(text) => format!("{{{text}}}"),
            Self::Array(name) => name.clone(),
        }
    }
}

/// The cell `i` of a function of these operands.
pub(crate) fn apply<'a>(func: Func, args: impl Iterator<Item = &'a Value>) -> String {
    let substitute =
        |text: String, (index, arg): (usize, &Value)| text.replace(&format!("${index}"), &arg.cell());
    args.enumerate().fold(func.info().c.to_owned(), substitute)
}

/// The type of a running aggregate, as `aggregates.cuh` or `sums.cuh` defines it.
#[derive(Clone, Copy)]
pub(crate) enum State {
    Of(Agg),
    /// The sum of a matrix product, which is not compensated.
    PlainSum,
    /// Such a sum whose terms are scaled by the greatest of them, as `softmax.cuh` defines it. It has only the wide type.
    ShiftedSum,
}

impl State {
    /// The state of a sink's partial results, if it has any.
    pub fn of_sink(kind: SinkKind) -> Option<Self> {
        match kind {
            SinkKind::Rows(agg, _) | SinkKind::Columns(agg, _) | SinkKind::Full(agg, _) => {
                Some(Self::Of(agg))
            }
            SinkKind::OuterAccumulate(..) | SinkKind::SpmmAtomic(..) => Some(Self::PlainSum),
            SinkKind::TileSums { form: SumsForm::Softmax, .. } | SinkKind::ExpSums(_) => {
                Some(Self::ShiftedSum)
            }
            SinkKind::TileSums { .. } => Some(Self::PlainSum),
            SinkKind::Store(_) | SinkKind::Entries(_) | SinkKind::Top(..) => None,
        }
    }

    /// The type in which a thread steps through cells.
    pub fn narrow(self) -> String {
        match self {
            Self::Of(agg @ (Agg::Sum | Agg::Mean)) => format!("fl::Accurate{agg:?}<real>"),
            Self::Of(agg) => format!("fl::{agg:?}<real>"),
            Self::PlainSum => "fl::PlainSum<real>".to_owned(),
            Self::ShiftedSum => "fl::ShiftedSum".to_owned(),
        }
    }

    /// The type in which the states of threads are merged.
    pub fn wide(self) -> String {
        self.narrow() + "::Wide"
    }

    /// The size of the narrow type in numbers of the program's type. The wide one has at most as many doubles.
    pub fn numbers(self, precision: Precision) -> u64 {
        match self {
            Self::Of(agg) => agg.state_numbers(precision),
            Self::PlainSum => 1,
            Self::ShiftedSum => 2,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_become_keywords_macros_or_code() {
        assert_eq!(identifier(Some("M_PI"), 2), "MPI_2");
        assert_eq!(identifier(Some("1x); asm(\"trap\""), 0), "xasmtrap_0");
        assert_eq!(identifier(Some("é"), 7), "t_7");
    }

    #[test]
    fn comments_stay_on_their_line() {
        assert_eq!(comment("a\r\nb ??/ \\"), "a__b __/ _");
    }

    #[test]
    fn literals_keep_sign_and_range() {
        assert_eq!(literal(-0.0, Precision::F64), "(-0.0)");
        assert_eq!(literal(1e-40, Precision::F32), "1e-40f");
        assert_eq!(literal(-1e300, Precision::F32), "(-fl::infinity<real>())");
    }
}
