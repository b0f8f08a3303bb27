//! The reasons of Events.

use std::fmt;
use std::str::FromStr;

use crate::Invalid;

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    /// Something is failing now.
    Warning,
    /// Something will fail one day. The controller publishes these, once for each workload.
    Risk,
    /// It is only an Event: something happened, or a pod causes a Warning of another.
    Notice,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Severity::Warning => "warning",
            Severity::Risk => "risk",
            Severity::Notice => "notice",
        }
    }

    /// The `type` of its Event.
    pub fn event_type(self) -> &'static str {
        if self == Severity::Warning {
            "Warning"
        } else {
            "Normal"
        }
    }
}

macro_rules! reasons {
    ($($reason:ident: $severity:ident,)*) => {
        /// The `reason` of an Event. `docs/findings.md` has a section for each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Reason {
            $($reason,)*
            /// One that a later release has written.
            Later { name: &'static str, severity: Severity },
        }

        impl Reason {
            pub const ALL: &[Reason] = &[$(Reason::$reason,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Reason::$reason => stringify!($reason),)*
                    Reason::Later { name, .. } => name,
                }
            }

            pub fn severity(self) -> Severity {
                match self {
                    $(Reason::$reason => Severity::$severity,)*
                    Reason::Later { severity, .. } => severity,
                }
            }
        }
    };
}

reasons! {
    PortConflict: Warning,
    BindFailed: Warning,
    PortShadowed: Warning,
    PortShared: Warning,
    PortOrphaned: Warning,
    HostPortBlocked: Warning,
    TrafficBeforeReady: Warning,
    ReadyWithoutListener: Warning,
    PortUnreachable: Warning,
    EphemeralPortsLow: Warning,
    ServiceUnreachable: Warning,
    HostPortBroken: Warning,
    AcceptQueueFull: Warning,
    InvalidIgnore: Warning,
    PortInEphemeralRange: Risk,
    PortInNodePortRange: Risk,
    HostPortUndeclared: Risk,
    RolloutWillConflict: Risk,
    ServicePortUnserved: Risk,
    NodePortsInEphemeralRange: Risk,
    PortConflictResolved: Notice,
    PortMapChanged: Notice,
    PortShadowing: Notice,
}

impl Reason {
    /// Whether its Event is kept from expiring while it holds.
    pub fn is_renewed(self) -> bool {
        self.severity() == Severity::Warning || self == Reason::PortShadowing
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Reason {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Reason, Invalid> {
        let known = Reason::ALL
            .iter()
            .find(|reason| reason.as_str().eq_ignore_ascii_case(text));
        known
            .copied()
            .ok_or_else(|| Invalid("it is not a reason that portwatch reports".into()))
    }
}
