//! The FindingLog as the API server stores it. It has the format number and the findings of a PortMap.

use portwatch_model::{
    ClosedFinding, Finding, FindingLog, History, OpenFinding, Part, Severity, Time,
};
use serde::{Deserialize, Serialize};

use super::super::fit::{Keep, bytes, fit};
use super::super::pods::Mentioned;
use super::super::{left_out, read, stored, write};
use crate::time::Stamp;

pub(crate) fn resource() -> kube::api::ApiResource {
    crate::raw::resource("portwatch.kube", "FindingLog", "findinglogs")
}

/// The controller's findings.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    /// The version of this format.
    #[cfg_attr(test, schemars(range(min = 1)))]
    format: u32,
    /// When the controller last wrote, by the API server's clock. It writes at least every 10 minutes.
    heartbeat: Stamp,
    /// When the first controller began the history.
    began: Stamp,
    /// When the latest of those closed that there was no room for.
    #[serde(skip_serializing_if = "Option::is_none")]
    cut_until: Option<Stamp>,
    /// The same for each namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    cuts: Vec<stored::HistoryCut>,
    /// Each pod that a finding names by its uid.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pods: Vec<stored::Pod>,
    /// The open findings, and the Warnings that have closed within a day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    findings: Vec<Entry>,
}

/// A finding. Only a Warning that is not silenced has a message.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Entry {
    /// Absent if it concerns no single node.
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<String>,
    /// Absent while it is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    closed: Option<Stamp>,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    silenced: bool,
    finding: stored::Finding,
}

/// A finding's author chooses its names, and could make the log too large to write.
const MAX_BYTES: usize = 512 * 1024;

/// Takes out the findings that `keep` declines.
fn sift(log: &mut FindingLog, keep: &mut Keep) {
    let mut keeps = |finding: &Finding, since, part: Part| {
        let demand = finding.demand().ranked(part.rank());
        keep(demand, &mut || {
            let mut pods = Mentioned::default();
            bytes(&write::past_finding(finding, since, &mut pods)) + bytes(&pods.stored())
        })
    };
    log.open
        .retain(|it| keeps(&it.finding, it.since, Part::of(it.finding.reason)));
    log.silenced
        .retain(|it| keeps(&it.finding, it.since, Part::Silenced));
    log.history
        .retain_latest(|it| keeps(&it.finding, it.since, Part::History));
}

impl Status {
    pub(crate) fn fitted(log: &FindingLog, now: Time) -> Status {
        let size = |log: &FindingLog| bytes(&Status::of(log, now));
        Status::of(&fit(log, MAX_BYTES, size, sift), now)
    }

    pub(super) fn of(log: &FindingLog, now: Time) -> Status {
        let mut pods = Mentioned::default();
        let mut entry = |finding: &Finding, since, closed: Option<Time>, silenced: bool| {
            let mut stored = write::past_finding(finding, since, &mut pods);
            if silenced || finding.reason.severity() != Severity::Warning {
                stored.message.clear();
            }
            Entry {
                node: finding.node.clone(),
                closed: closed.map(Stamp),
                silenced,
                finding: stored,
            }
        };
        let mut findings = Vec::from_iter(
            log.open
                .iter()
                .map(|it| entry(&it.finding, it.since, None, false)),
        );
        findings.extend(
            log.silenced
                .iter()
                .map(|it| entry(&it.finding, it.since, None, true)),
        );
        findings.extend(
            log.history
                .closed
                .iter()
                .map(|it| entry(&it.finding, it.since, Some(it.closed), false)),
        );
        Status {
            format: stored::FORMAT,
            heartbeat: Stamp(now),
            began: Stamp(log.history.began),
            cut_until: log.history.cuts.until(None).map(Stamp),
            cuts: left_out::write_history_cuts(&log.history.cuts),
            pods: pods.stored(),
            findings,
        }
    }

    fn into_model(self) -> FindingLog {
        let history = History {
            began: self.began.0,
            cuts: left_out::read_history_cuts(self.cuts, self.cut_until),
            closed: Vec::new(),
        };
        let mut log = FindingLog {
            written: self.heartbeat.0,
            history,
            ..FindingLog::default()
        };
        let pods = read::Pods::of(self.pods);
        for entry in self.findings {
            let OpenFinding { finding, since } =
                pods.finding_on(entry.node.as_deref(), entry.finding, Severity::Warning);
            match entry.closed {
                Some(Stamp(closed)) => log.history.closed.push(ClosedFinding {
                    finding,
                    since,
                    closed,
                }),
                None if entry.silenced => log.silenced.push(OpenFinding { finding, since }),
                None => log.open.push(OpenFinding { finding, since }),
            }
        }
        log
    }
}

/// None for one with no status, or of a later format.
pub(super) fn read_object(json: &[u8]) -> serde_json::Result<Option<FindingLog>> {
    let status = serde_json::from_slice::<stored::PortMap<Status>>(json)?.status;
    Ok(status
        .filter(|it| it.format == stored::FORMAT)
        .map(Status::into_model))
}
