//! Environment variables, and the kinds of value that OpenTelemetry gives them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use portwatch_model::printable;

use crate::Error;

/// A process's environment.
pub(crate) struct Variables(pub(crate) BTreeMap<String, String>);

/// One variable that is set.
#[derive(Clone, Debug)]
pub(super) struct Variable {
    pub(super) name: String,
    pub(super) value: String,
}

impl Variables {
    pub(crate) fn of_process() -> Variables {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        Variables(
            std::env::vars_os()
                .map(|(name, value)| (text(name), text(value)))
                .collect(),
        )
    }

    /// An empty variable is an unset one.
    pub(super) fn get(&self, name: &str) -> Option<Variable> {
        let value = self
            .0
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())?;
        Some(Variable {
            name: name.into(),
            value: value.into(),
        })
    }

    /// An exporter's option: the one for metrics, or else the one for every signal.
    pub(super) fn option(&self, name: &str) -> Option<Variable> {
        self.get(&format!("OTEL_EXPORTER_OTLP_METRICS_{name}"))
            .or_else(|| self.get(&format!("OTEL_EXPORTER_OTLP_{name}")))
    }
}

impl Variable {
    pub(super) fn refuse(&self, why: impl fmt::Display) -> Error {
        Error(format!(
            "invalid value '{}' for {}: {why}",
            printable(self.value.as_bytes()),
            self.name
        ))
    }

    /// The value is not shown, as it may hold a credential.
    pub(super) fn refuse_unseen(&self, why: impl fmt::Display) -> Error {
        Error(format!("invalid value for {}: {why}", self.name))
    }

    /// Reads `key=value,key=value`, whose values are percent-encoded.
    pub(super) fn pairs(&self) -> Result<Vec<(&str, Vec<u8>)>, Error> {
        let entries = self
            .value
            .split(',')
            .filter(|entry| !entry.trim().is_empty());
        (entries.zip(1..))
            .map(|(entry, number)| match entry.split_once('=') {
                Some((key, value)) if !key.trim().is_empty() => {
                    Ok((key.trim(), percent_decode_str(value.trim()).collect()))
                }
                _ => Err(self.refuse_unseen(format_args!("entry {number} is not key=value"))),
            })
            .collect()
    }
}

/// The first choice is the default.
pub(super) fn one_of<T: Copy>(
    variable: Option<Variable>,
    choices: &[(&str, T)],
) -> Result<T, Error> {
    let Some(variable) = variable else {
        return Ok(choices[0].1);
    };
    let chosen = choices
        .iter()
        .find(|(word, _)| word.eq_ignore_ascii_case(&variable.value));
    chosen.map(|(_, choice)| *choice).ok_or_else(|| {
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        variable.refuse(format_args!("expected {}", words.join(" or ")))
    })
}

pub(super) fn is_true(variable: Option<Variable>) -> Result<bool, Error> {
    one_of(variable, &[("false", false), ("true", true)])
}

pub(super) fn milliseconds(
    variable: Option<Variable>,
    default: u32,
    least: u32,
) -> Result<Duration, Error> {
    let count = match variable {
        None => default,
        Some(variable) => (variable.value.parse().ok().filter(|count| *count >= least))
            .ok_or_else(|| {
                variable.refuse(format_args!(
                    "expected a whole number of milliseconds, from {least}"
                ))
            })?,
    };
    // A timeout of 0 means no limit.
    Ok(Duration::from_millis(
        if count == 0 { u32::MAX } else { count }.into(),
    ))
}
