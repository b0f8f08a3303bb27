//! The values of `-o`, and which command has which.

use std::marker::PhantomData;

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};

/// A value of `-o`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Wide,
    Json,
    Yaml,
    Csv,
    Sarif,
    Github,
    Mermaid,
}

/// The formats that a command has beside `wide`, `json` and `yaml`.
pub(crate) trait Formats: std::fmt::Debug {
    const MORE: &[Format];
}

/// For a command that has no more.
#[derive(Debug)]
pub(crate) struct Plain;
/// For a command whose answer is rows.
#[derive(Debug)]
pub(crate) struct Rows;
/// For a command whose answer is about lines of files.
#[derive(Debug)]
pub(crate) struct Annotations;
/// For a command whose answer can be drawn.
#[derive(Debug)]
pub(crate) struct Graph;

impl Formats for Plain {
    const MORE: &[Format] = &[];
}

impl Formats for Rows {
    const MORE: &[Format] = &[Format::Csv];
}

impl Formats for Annotations {
    const MORE: &[Format] = &[Format::Sarif, Format::Github];
}

impl Formats for Graph {
    const MORE: &[Format] = &[Format::Mermaid];
}

/// The flag `-o`.
#[derive(Debug, clap::Args)]
pub(crate) struct Output<F: Formats = Plain> {
    /// More columns, or a format for programs
    #[arg(id = "output", short = 'o', long, value_name = "FORMAT", value_parser = one_of(F::MORE))]
    pub(crate) format: Option<Format>,
    #[arg(skip)]
    formats: PhantomData<F>,
}

fn one_of(more: &[Format]) -> impl TypedValueParser<Value = Format> + use<> {
    let all = [Format::Wide, Format::Json, Format::Yaml]
        .iter()
        .chain(more);
    PossibleValuesParser::new(all.filter_map(Format::to_possible_value))
        .try_map(|name| Format::from_str(&name, false))
}
