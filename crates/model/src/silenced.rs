//! Findings that operators have said that they know.

use std::fmt;

use crate::{IGNORE_ANNOTATION, ObjectKey, OpenFinding};

/// Where a rule that silences is written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SilenceSource {
    /// The setting of agents and the controller.
    Ignore,
    IgnoreProcesses,
    /// The `--ignore` of the command that asks.
    Flag,
    Annotation(ObjectKey),
    /// The annotation in this workload's pod template.
    Template(ObjectKey),
}

impl SilenceSource {
    pub fn as_str(&self) -> &'static str {
        match self {
            SilenceSource::Ignore => "ignore",
            SilenceSource::IgnoreProcesses => "ignoreProcesses",
            SilenceSource::Flag => "flag",
            SilenceSource::Annotation(_) => "annotation",
            SilenceSource::Template(_) => "template",
        }
    }

    pub fn object(&self) -> Option<&ObjectKey> {
        match self {
            SilenceSource::Annotation(object) | SilenceSource::Template(object) => Some(object),
            _ => None,
        }
    }
}

/// The rule that silences a finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Silencer {
    pub source: SilenceSource,
    /// The item of its list that covers the finding.
    pub entry: String,
}

impl fmt::Display for Silencer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let entry = &self.entry;
        match &self.source {
            SilenceSource::Flag => write!(f, "--ignore {entry}"),
            SilenceSource::Annotation(on) => write!(f, "{IGNORE_ANNOTATION}={entry} on {on}"),
            SilenceSource::Template(of) => {
                write!(f, "{IGNORE_ANNOTATION}={entry} in the pod template of {of}")
            }
            setting => write!(f, "{}={entry}", setting.as_str()),
        }
    }
}

/// A finding that holds, and is silenced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SilencedFinding {
    pub open: OpenFinding,
    pub by: Silencer,
}

/// What an agent has been told to silence, and what it silences now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Silenced {
    /// The entries of its two settings.
    pub ignore: Vec<String>,
    pub ignore_processes: Vec<String>,
    pub findings: Vec<SilencedFinding>,
    /// How many findings are left out.
    pub cut: u32,
}
