//! Matches the names that a caller gives with those of a graph.

use std::collections::HashMap;

use fuselage_ir::{Graph, SEED_INPUT, input_advice, nearest};

use crate::stream::Input;
use crate::{Description, Error, InlineVec, Matrix, Result, Value};

/// Up to so many names are compared one by one, which is faster than hashing.
const SEARCHED_IN_TURN: usize = 8;

/// What a caller gives for a name.
pub(crate) trait Given {
    /// The seed of a call that gives none.
    fn default_seed<'a>() -> Option<&'a Self> {
        None
    }
}

impl Given for &Matrix {}

impl Given for Value<'_> {
    fn default_seed<'a>() -> Option<&'a Self> {
        Some(&Value::Number(0.0))
    }
}

impl Given for Input<'_> {
    fn default_seed<'a>() -> Option<&'a Self> {
        Some(&Input::Value(Value::Number(0.0)))
    }
}

impl Given for Description {
    fn default_seed<'a>() -> Option<&'a Self> {
        Some(&Description::ZERO)
    }
}

/// The names of a graph's inputs or outputs.
pub(crate) struct Names {
    role: &'static str,
    all: Vec<String>,
    positions: HashMap<String, usize>,
    /// Names that may be given, to no effect.
    ignored: Vec<String>,
}

impl Names {
    pub fn inputs(graph: &Graph) -> Self {
        Self::new(
            "input",
            graph.inputs().to_vec(),
            [graph.unused_inputs(), &[SEED_INPUT.to_owned()]].concat(),
        )
    }

    pub fn outputs(graph: &Graph) -> Self {
        Self::new("output", graph.output_names().map(str::to_owned).collect(), Vec::new())
    }

    fn new(role: &'static str, all: Vec<String>, ignored: Vec<String>) -> Self {
        Self { role, positions: all.iter().cloned().zip(0..).collect(), all, ignored }
    }

    pub fn all(&self) -> &[String] {
        &self.all
    }

    /// The position of a name, or none if it is ignored.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        let found = match self.all.len() {
            ..=SEARCHED_IN_TURN => self.all.iter().position(|known| known == name),
            _ => self.positions.get(name).copied(),
        };
        if found.is_some() || self.ignored.iter().any(|ignored| ignored == name) {
            Ok(found)
        } else {
            Err(self.unknown(name))
        }
    }

    /// The given values in the graph's order. Each name must be given once, but the seed need not be.
    pub fn arrange<'a, T: Given>(&self, given: &'a [(&str, T)]) -> Result<InlineVec<&'a T>> {
        let mut slots: InlineVec<Option<&T>> = InlineVec::from_elem(None, self.all.len());
        for (name, value) in given {
            if let Some(position) = self.find(name)?
                && slots[position].replace(value).is_some()
            {
                return Err(Error::argument(format!("the {} `{name}` is given twice", self.role)));
            }
        }
        let mut values = InlineVec::new();
        for (slot, name) in slots.iter().zip(&self.all) {
            values.push(slot.or_else(|| T::default_seed().filter(|_| name == SEED_INPUT)).ok_or_else(
                || {
                    let advice = input_advice(name).map(|advice| format!("; {advice}")).unwrap_or_default();
                    Error::argument(format!("no value is given for the {} `{name}`{advice}", self.role))
                },
            )?);
        }
        Ok(values)
    }

    #[cold]
    pub fn unknown(&self, name: &str) -> Error {
        let hint = match nearest(name, &self.all) {
            Some(near) => format!("; did you mean `{near}`?"),
            None if (1..=SEARCHED_IN_TURN).contains(&self.all.len()) => {
                format!("; it has `{}`", self.all.join("`, `"))
            }
            None => String::new(),
        };
        Error::argument(format!("the program has no {} `{name}`{hint}", self.role))
    }
}
