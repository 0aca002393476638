//! The parameters of a function, and how a call's arguments meet them.
//!
//! A signature is a list of parameters, written much as in R:
//!
//! | Parameter | Takes |
//! |---|---|
//! | `x` | a value |
//! | `rows/nrow` | the same, under either name |
//! | `min=0` | a value, or else that number |
//! | `seed?` | a value, or nothing |
//! | `decreasing=FALSE` | a literal, `TRUE` or `FALSE` |
//! | `pdf="uniform"/"normal"` | one of these words, or else the first; its operand is the word's position, from 0 |
//! | `margin:"rows"/"cols"` | the same, with no default |
//! | `...` | one or more values, by position. The parameters after it go by name only |
//! | `*` | nothing. The parameters after it go by name only |

use crate::graph_builder::{check_arity, count_in_words};
use crate::syntax::hints::axis_advice;

/// What a caller gave for one parameter.
#[derive(Clone, Copy)]
pub(crate) enum Given<'a, T> {
    Value(T),
    Word(&'a str),
}

/// One argument of a call, with the parameter's name if the caller gave it.
pub(crate) type Named<'a, T> = (Option<&'a str>, Given<'a, T>);

#[derive(Clone, PartialEq)]
pub(crate) enum Takes {
    Value,
    Values,
    Flag,
    Word(Vec<&'static str>),
}

#[derive(Clone)]
pub(crate) struct Parameter {
    /// Its name, and then its aliases.
    pub names: Vec<&'static str>,
    pub takes: Takes,
    default: Option<f64>,
    required: bool,
    by_name_only: bool,
}

/// How one call has filled a parameter.
#[derive(Clone, Copy)]
pub(crate) struct Filled {
    /// The number of its operands.
    pub count: usize,
    /// The name that the caller used for it.
    pub written: Option<&'static str>,
}

#[derive(Clone, Default)]
pub(crate) struct Signature {
    pub parameters: Vec<Parameter>,
}

impl Signature {
    pub fn parse(text: &'static str) -> Self {
        let (mut parameters, mut by_name_only) = (Vec::new(), false);
        for text in text.split(", ") {
            let (names, rest) = text.split_at(text.find(['=', ':', '?']).unwrap_or(text.len()));
            let (mark, value) = rest.split_at(rest.len().min(1));
            let (takes, default) = match value {
                _ if names == "..." => (Takes::Values, None),
                "" => (Takes::Value, None),
                "TRUE" | "FALSE" => (Takes::Flag, Some(f64::from(value == "TRUE"))),
                _ if value.starts_with('"') => {
                    let words = value.split('/').map(|word| word.trim_matches('"')).collect();
                    (Takes::Word(words), (mark == "=").then_some(0.0))
                }
                _ => (Takes::Value, Some(value.parse().expect("a default is a number, a flag or words"))),
            };
            if names != "*" {
                let (names, required) = (names.split('/').collect(), matches!(mark, "" | ":"));
                parameters.push(Parameter { names, takes, default, required, by_name_only });
            }
            by_name_only |= matches!(names, "*" | "...");
        }
        Self { parameters }
    }

    /// The least and the greatest number of arguments by position.
    fn arity(&self) -> (usize, usize) {
        let positional = || self.parameters.iter().filter(|parameter| !parameter.by_name_only);
        let unlimited = positional().any(|parameter| parameter.takes == Takes::Values);
        let least = positional().filter(|parameter| parameter.required).count();
        (least, if unlimited { usize::MAX } else { positional().count() })
    }

    /// Matches arguments to parameters as R does: named ones first, then the others into the gaps. Gives the operands
    /// in the order of the parameters, with a `literal` for each default and word.
    pub fn operands<T: Copy>(
        &self,
        callee: &str,
        arguments: &[Named<T>],
        mut literal: impl FnMut(f64) -> T,
    ) -> Result<(Vec<T>, Vec<Filled>), String> {
        let mut slots = vec![(None, Vec::new()); self.parameters.len()];
        for &(name, given) in arguments {
            let Some(name) = name else { continue };
            let (slot, written) = self.find(name).ok_or_else(|| self.no_such_name(callee, name))?;
            if slots[slot].0.is_some() {
                return Err(format!("`{callee}` was given `{}` twice", self.parameters[slot].names[0]));
            }
            slots[slot] = (Some(written), vec![given]);
        }
        let mut unnamed = arguments.iter().filter(|(name, _)| name.is_none()).map(|&(_, given)| given);
        for (parameter, (_, slot)) in self.parameters.iter().zip(&mut slots) {
            if slot.is_empty() && !parameter.by_name_only {
                slot.extend(unnamed.by_ref().take(if parameter.takes == Takes::Values {
                    usize::MAX
                } else {
                    1
                }));
            }
        }
        let positional = self.parameters.iter().zip(&slots).filter(|(parameter, _)| !parameter.by_name_only);
        let count = positional.map(|(_, (_, slot))| slot.len()).sum::<usize>() + unnamed.count();
        if count > self.arity().1 || count == 0 {
            check_arity(callee, self.arity(), count)
                .map_err(|fault| fault + &self.name_only_advice(count))?;
        }

        let (mut operands, mut filled) = (Vec::new(), Vec::new());
        for (parameter, (written, slot)) in self.parameters.iter().zip(slots) {
            let before = operands.len();
            if slot.is_empty() && parameter.required {
                let ((least, most), missing) = (self.arity(), parameter.names[0]);
                return Err(format!(
                    "`{callee}` takes {}, and `{missing}` is missing",
                    count_in_words(least, most)
                ));
            } else if slot.is_empty() {
                operands.extend(parameter.default.map(&mut literal));
            }
            for given in slot {
                operands.push(parameter.operand(callee, given, &mut literal)?);
            }
            filled.push(Filled { count: operands.len() - before, written });
        }
        Ok((operands, filled))
    }

    /// The position of the parameter that has this name.
    pub fn find(&self, name: &str) -> Option<(usize, &'static str)> {
        self.parameters.iter().enumerate().find_map(|(position, parameter)| {
            parameter.names.iter().find(|&&known| known == name).map(|&known| (position, known))
        })
    }

    fn no_such_name(&self, callee: &str, name: &str) -> String {
        let names = self.parameters.iter().filter(|parameter| parameter.takes != Takes::Values);
        let names: Vec<_> = names.map(|parameter| parameter.names[0]).collect();
        match names.as_slice() {
            [] => no_names(callee, name),
            _ => format!(
                "`{callee}` has no argument `{name}`; it has `{}`{}",
                names.join("`, `"),
                advice(callee, name)
            ),
        }
    }

    fn name_only_advice(&self, count: usize) -> String {
        let names = self.parameters.iter().filter(|parameter| parameter.by_name_only && count > 0);
        let names: Vec<_> = names.map(|parameter| parameter.names[0]).collect();
        if names.is_empty() { String::new() } else { format!("; give `{}` by name", names.join("` and `")) }
    }

    /// The parameter of each of `count` operands that stand in order. Optional parameters take what the others leave
    /// over, from the left. An operand past the last parameter has none.
    fn owners(&self, count: usize) -> impl Iterator<Item = Option<&Parameter>> {
        let is_optional = |parameter: &Parameter| !parameter.required && parameter.default.is_none();
        let mut spare = count.saturating_sub(self.parameters.iter().filter(|p| !is_optional(p)).count());
        let owners = self.parameters.iter().flat_map(move |parameter| {
            let extra = match parameter.takes {
                Takes::Values => spare,
                _ => spare.min(usize::from(is_optional(parameter))),
            };
            spare -= extra;
            std::iter::repeat_n(Some(parameter), extra + usize::from(!is_optional(parameter)))
        });
        owners.chain(std::iter::repeat(None)).take(count)
    }

    /// The arguments that give these operands, of which `literals` has the values.
    pub fn stored<T: Copy>(&self, operands: &[T], literals: &[Option<f64>]) -> Vec<Named<'static, T>> {
        let arguments =
            self.owners(operands.len()).zip(operands).zip(literals).map(|((owner, &operand), &value)| {
                let word = owner.and_then(|owner| owner.word(value));
                let name = owner.filter(|owner| owner.by_name_only).map(|owner| owner.names[0]);
                (name, word.map_or(Given::Value(operand), Given::Word))
            });
        arguments.collect()
    }

    /// Checks the flags and words among operands, of which `literals` has the values.
    pub fn check(&self, callee: &str, literals: &[Option<f64>]) -> Result<(), String> {
        let owners = self.owners(literals.len()).flatten();
        owners.zip(literals).try_for_each(|(owner, &literal)| owner.check(callee, literal))
    }

    /// The arguments of a call as a script writes them, from each operand's text and, if it is a literal, its value.
    pub fn write(&self, operands: &[(&str, Option<f64>)]) -> Vec<String> {
        let mut by_name = false;
        let arguments = self.owners(operands.len()).zip(operands).map(|(owner, &(text, value))| {
            let Some(owner) = owner else { return text.to_owned() };
            let option = match (&owner.takes, value) {
                (Takes::Flag, Some(flag)) => Some(if flag == 0.0 { "FALSE" } else { "TRUE" }.to_owned()),
                _ => owner.word(value).map(|word| format!("\"{word}\"")),
            };
            by_name |= owner.by_name_only || option.is_some();
            let text = option.unwrap_or_else(|| text.to_owned());
            if by_name { format!("{}={text}", owner.names[0]) } else { text }
        });
        arguments.collect()
    }
}

impl Parameter {
    fn operand<T>(&self, callee: &str, given: Given<T>, literal: impl FnOnce(f64) -> T) -> Result<T, String> {
        match (&self.takes, given) {
            (Takes::Word(words), Given::Word(word))
                if let Some(at) = words.iter().position(|&w| w == word) =>
            {
                Ok(literal(at as f64))
            }
            (Takes::Word(_), _) => Err(self.misfit(callee)),
            (_, Given::Word(word)) => Err(no_words(callee, word)),
            (_, Given::Value(value)) => Ok(value),
        }
    }

    /// The word that a literal stands for.
    fn word(&self, literal: Option<f64>) -> Option<&'static str> {
        let Takes::Word(words) = &self.takes else { return None };
        words.iter().zip(0..).find(|&(_, at)| literal == Some(f64::from(at))).map(|(&word, _)| word)
    }

    /// Checks the operand of a flag or a word, which has this value if it is a literal.
    pub fn check(&self, callee: &str, literal: Option<f64>) -> Result<(), String> {
        let choices = match &self.takes {
            Takes::Value | Takes::Values => return Ok(()),
            Takes::Flag => 2,
            Takes::Word(words) => words.len(),
        };
        let fits = (0..choices).any(|choice| literal.map(f64::to_bits) == Some((choice as f64).to_bits()));
        if fits { Ok(()) } else { Err(self.misfit(callee)) }
    }

    fn misfit(&self, callee: &str) -> String {
        let choices = match &self.takes {
            Takes::Word(words) => format!("\"{}\"", words.join("\" or \"")),
            _ => "TRUE or FALSE".to_owned(),
        };
        format!("`{}` of `{callee}` must be {choices}", self.names[0])
    }
}

/// The message for a named argument of a function that has none.
pub(crate) fn no_names(callee: &str, name: &str) -> String {
    format!("`{callee}` takes no named arguments, but was given `{name}`{}", advice(callee, name))
}

/// The message for a word where a value belongs.
pub(crate) fn no_words(callee: &str, word: &str) -> String {
    format!(
        "`{callee}` needs a value in place of \"{word}\"; a script has no strings, but for the options of some functions"
    )
}

fn advice(callee: &str, name: &str) -> String {
    let advice = axis_advice(callee).filter(|_| matches!(name, "axis" | "dim"));
    advice.map(|advice| format!("; {advice}")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::Given::{Value, Word};
    use super::*;

    const DRAW: &str = r#"rows/nrow, min=-1, sorted=FALSE, *, pdf="uniform"/"normal", seed?"#;

    fn operands(signature: &'static str, arguments: &[Named<f64>]) -> Result<Vec<f64>, String> {
        Ok(Signature::parse(signature).operands("f", arguments, |value| value)?.0)
    }

    #[test]
    fn defaults_and_words_become_literals() {
        assert_eq!(operands(DRAW, &[(None, Value(5.0))]).unwrap(), [5.0, -1.0, 0.0, 0.0]);
        let all = [
            (Some("seed"), Value(7.0)),
            (None, Value(2.0)),
            (Some("pdf"), Word("normal")),
            (Some("nrow"), Value(5.0)),
        ];
        assert_eq!(operands(DRAW, &all).unwrap(), [5.0, 2.0, 0.0, 1.0, 7.0]);
        let many = [(None, Value(3.0)), (Some("na.rm"), Value(1.0)), (None, Value(4.0))];
        assert_eq!(operands("..., na.rm=FALSE", &many).unwrap(), [3.0, 4.0, 1.0]);
    }

    #[test]
    fn misfits_are_named() {
        let one = (None, Value(1.0));
        let fault = |arguments: &[Named<f64>]| operands(DRAW, arguments).unwrap_err();
        assert_eq!(fault(&[one; 4]), "`f` takes 1 to 3 arguments, not 4; give `pdf` and `seed` by name");
        assert_eq!(fault(&[one, (Some("pdf"), Word("t"))]), r#"`pdf` of `f` must be "uniform" or "normal""#);
        assert_eq!(fault(&[one, (Some("pdf"), Value(1.0))]), r#"`pdf` of `f` must be "uniform" or "normal""#);
        assert!(fault(&[(None, Word("a"))]).contains(r#"a value in place of "a""#));
        assert!(operands(r#"x, margin:"rows"/"cols""#, &[one]).unwrap_err().ends_with("`margin` is missing"));
    }

    #[test]
    fn operands_are_written_as_they_are_given() {
        let operands = [("n", None), ("0", Some(0.0)), ("1", Some(1.0)), ("1", Some(1.0)), ("s", None)];
        let written = Signature::parse(DRAW).write(&operands).join(", ");
        assert_eq!(written, r#"n, 0, sorted=TRUE, pdf="normal", seed=s"#);
    }
}
