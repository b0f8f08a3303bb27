//! What `why` says of one port, or of an object as a whole.

use portwatch_model::{ObjectKey, Port, Protocol};

use super::cause::WalkCause;

/// Whether calls get through. The worst comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Well,
    Unknown,
    Broken,
}

impl Health {
    pub fn as_str(self) -> &'static str {
        match self {
            Health::Well => "well",
            Health::Unknown => "unknown",
            Health::Broken => "broken",
        }
    }
}

/// What is true of one port, or of an object as a whole.
#[derive(Clone, Debug)]
pub struct Walk {
    pub object: ObjectKey,
    /// As `port 80/tcp -> 7300`. Empty for the object as a whole.
    pub title: String,
    pub port: Option<(Protocol, Port)>,
    pub health: Health,
    /// None if it is well, but for a call that may be optional.
    pub cause: Option<WalkCause>,
    pub facts: Vec<String>,
    pub fix: Option<String>,
}

impl Walk {
    pub(super) fn of(object: &ObjectKey, title: String, port: Option<(Protocol, Port)>) -> Walk {
        Walk {
            object: object.clone(),
            title,
            port,
            health: Health::Well,
            cause: None,
            facts: Vec::new(),
            fix: None,
        }
    }

    /// The worst conclusion stands, and of equals the first.
    pub(super) fn conclude(&mut self, health: Health, cause: WalkCause, fix: Option<String>) {
        if health > self.health {
            (self.health, self.cause, self.fix) = (health, Some(cause), fix);
        }
    }

    pub(super) fn with(
        mut self,
        fact: String,
        health: Health,
        cause: WalkCause,
        fix: Option<String>,
    ) -> Walk {
        self.facts.push(fact);
        self.conclude(health, cause, fix);
        self
    }
}

/// `3 of 3 endpoints are Ready`
pub(super) fn readiness(ready: usize, all: usize, noun: &str) -> String {
    if all == 1 {
        format!("{ready} of 1 {noun} is Ready")
    } else {
        format!("{ready} of {all} {noun}s are Ready")
    }
}
