//! What an Event tells of a finding.

use std::time::Duration;

use crate::{Finding, Time};

/// A finding as its Event has it: on an object, and with no parties.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Published {
    /// Equal for the Events of one finding.
    pub id: String,
    pub finding: Finding,
    /// When it first and last happened, by its reporter's clock.
    pub first: Time,
    pub last: Time,
    /// By the API server's clock.
    pub written: Time,
}

impl Published {
    /// How often the Event of an open Warning is written. Events expire after an hour.
    pub const RENEWAL: Duration = Duration::from_secs(30 * 60);
}
