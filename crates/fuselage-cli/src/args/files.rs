//! The options for reading files. Each is given for one input, as `NAME=VALUE`, or else for all.

use std::ffi::OsStr;
use std::num::ParseIntError;

use clap::builder::{BoolishValueParser, EnumValueParser, TypedValueParser};
use clap::{Arg, Args, Command, ValueEnum, value_parser};
use fuselage_io::{Format, ReadOptions, Setting};

use crate::failure::{Failure, Result};

/// An option's value, after the name of its input if it has one.
type Named<T> = (Option<String>, T);

#[derive(Args)]
#[command(next_help_heading = "Reading files (for the input NAME, or else for all)")]
pub struct Files {
    /// CSV: whether the first row names the columns [default: if it is text]
    #[arg(long, value_name = "[NAME=]yes|no", value_parser = NamedParser(BoolishValueParser::new()))]
    header: Vec<Named<bool>>,
    /// Lines to pass over at the top of text files [default: 0]
    #[arg(long, value_name = "[NAME=]N", value_parser = NamedParser(value_parser!(u64)))]
    skip_lines: Vec<Named<u64>>,
    /// CSV: columns to leave out, such as those of text, counted from 1
    #[arg(long, value_name = "[NAME=]N,N", value_parser = NamedParser(column_list))]
    skip_columns: Vec<Named<Vec<usize>>>,
    /// The decimal mark [default: in CSV, as the numbers show; else point]
    #[arg(long, value_name = "[NAME=]point|comma", value_parser = NamedParser(EnumValueParser::<Decimal>::new()))]
    decimal: Vec<Named<Decimal>>,
    /// LIBSVM: the first index [default: 1, unless a 0 appears]
    #[arg(long, value_name = "[NAME=]0|1", value_parser = NamedParser(value_parser!(u8).range(0..=1)))]
    libsvm_base: Vec<Named<u8>>,
    /// LIBSVM: the column count [default: from the largest index]
    #[arg(long, value_name = "[NAME=]N", value_parser = NamedParser(value_parser!(u64)))]
    libsvm_width: Vec<Named<u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Decimal {
    Point,
    Comma,
}

fn column_list(text: &str) -> std::result::Result<Vec<usize>, ParseIntError> {
    text.split(',').map(str::parse).collect()
}

/// Parses `[NAME=]VALUE` with the parser of `VALUE`.
#[derive(Clone)]
struct NamedParser<P>(P);

impl<P: TypedValueParser> TypedValueParser for NamedParser<P> {
    type Value = Named<P::Value>;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        word: &OsStr,
    ) -> clap::error::Result<Self::Value> {
        let sides = word.to_str().and_then(|word| word.split_once('='));
        let value = self.0.parse_ref(command, arg, sides.map_or(word, |(_, value)| value.as_ref()))?;
        Ok((sides.map(|(name, _)| name.to_owned()), value))
    }
}

/// The values given for the input `name` or, if there are none, for all inputs.
fn values<'a, T>(given: &'a [Named<T>], name: &'a str) -> impl Iterator<Item = &'a T> {
    let target = Some(name).filter(|_| given.iter().any(|named| named.0.as_deref() == Some(name)));
    given.iter().filter(move |named| named.0.as_deref() == target).map(|named| &named.1)
}

impl Files {
    /// Each use of an option, with the input that it names.
    fn uses(&self) -> Vec<(Setting, Option<&str>)> {
        fn of<T>(setting: Setting, given: &[Named<T>]) -> Vec<(Setting, Option<&str>)> {
            given.iter().map(|named| (setting, named.0.as_deref())).collect()
        }
        [
            of(Setting::Header, &self.header),
            of(Setting::SkipLines, &self.skip_lines),
            of(Setting::SkipColumns, &self.skip_columns),
            of(Setting::Decimal, &self.decimal),
            of(Setting::LibsvmBase, &self.libsvm_base),
            of(Setting::LibsvmWidth, &self.libsvm_width),
        ]
        .concat()
    }

    /// Checks that each option can apply to the `files` that are given, each with the name of its input.
    pub fn check(&self, files: &[(&str, Format)]) -> Result<()> {
        let uses = self.uses();
        for (index, &(setting, target)) in uses.iter().enumerate() {
            let fitting = files.iter().filter(|(_, format)| setting.applies_to(*format));
            let names: Vec<&str> = fitting.map(|&(name, _)| name).collect();
            match target {
                _ if setting != Setting::SkipColumns && uses[..index].contains(&(setting, target)) => {
                    let target = target.map_or("all inputs".into(), |name| format!("`{name}`"));
                    return Err(Failure::Usage(format!("{setting} is given twice for {target}")));
                }
                Some(name) if !names.contains(&name) => {
                    let known = if names.is_empty() { "none".into() } else { names.join(", ") };
                    let message =
                        format!("{setting} names `{name}`, but the inputs that it can apply to are: {known}");
                    return Err(Failure::Usage(message));
                }
                None if names.is_empty() => log::warn!("{setting} applies to none of the inputs"),
                _ => {}
            }
        }
        Ok(())
    }

    /// The options of the input `name`.
    pub fn of(&self, name: &str) -> FileOptions {
        let uses = self.uses();
        let shared = uses
            .iter()
            .filter(|&&(setting, target)| target.is_none() && !uses.contains(&(setting, Some(name))));
        FileOptions {
            header: values(&self.header, name).next().copied(),
            skip_lines: values(&self.skip_lines, name).next().copied(),
            skip_columns: values(&self.skip_columns, name).flatten().copied().collect(),
            decimal: values(&self.decimal, name).next().copied(),
            libsvm_base: values(&self.libsvm_base, name).next().copied(),
            libsvm_width: values(&self.libsvm_width, name).next().copied(),
            shared: shared.map(|&(setting, _)| setting).collect(),
        }
    }
}

/// How one input is read.
#[derive(Clone, Debug, PartialEq)]
pub struct FileOptions {
    header: Option<bool>,
    skip_lines: Option<u64>,
    skip_columns: Vec<usize>,
    decimal: Option<Decimal>,
    libsvm_base: Option<u8>,
    libsvm_width: Option<u64>,
    /// Those that were given without a name.
    shared: Vec<Setting>,
}

impl FileOptions {
    pub fn for_reader(&self) -> ReadOptions<'_> {
        let mut options = ReadOptions::default();
        options.header = self.header;
        options.skip_lines = self.skip_lines.unwrap_or(0);
        options.skip_columns = &self.skip_columns;
        options.decimal = self.decimal.map(|decimal| match decimal {
            Decimal::Point => fuselage_io::Decimal::Point,
            Decimal::Comma => fuselage_io::Decimal::Comma,
        });
        options.zero_based = self.libsvm_base.map(|base| base == 0);
        options.width = self.libsvm_width;
        options.shared = &self.shared;
        options
    }
}
