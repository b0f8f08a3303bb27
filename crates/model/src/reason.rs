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

/// The table of reasons. It passes its rows to the macro `$reader`.
///
/// A row has the reason's name, which also heads its section of `docs/findings.md`; its type, and for a notice the Warning that
/// it goes with; and its file in `diagnose`'s `findings/`, which has its causes and its rule. Findings are listed in this order.
#[macro_export]
macro_rules! reasons {
    ($reader:ident) => {
        $reader! {
            PortConflict: Warning, port_conflict;
            BindFailed: Warning, bind_failed;
            PortShadowed: Warning, port_shadowed;
            PortShared: Warning, port_shared;
            PortOrphaned: Warning, port_orphaned;
            HostPortBlocked: Warning, host_port_blocked;
            TrafficBeforeReady: Warning, traffic_before_ready;
            ReadyWithoutListener: Warning, ready_without_listener;
            PortUnreachable: Warning, port_unreachable;
            EphemeralPortsLow: Warning, ephemeral_ports_low;
            ServiceUnreachable: Warning, service_unreachable;
            HostPortBroken: Warning, host_port_broken;
            AcceptQueueFull: Warning, accept_queue_full;
            ReceiveQueueFull: Warning, receive_queue_full;
            CallsFailing: Warning, calls_failing;
            CallsBlocked: Warning, calls_blocked;
            PolicyWouldBlock: Warning, policy_would_block;
            InvalidIgnore: Warning, invalid_ignore;
            PortInEphemeralRange: Risk, port_in_ephemeral_range;
            PortInNodePortRange: Risk, port_in_node_port_range;
            HostPortUndeclared: Risk, host_port_undeclared;
            RolloutWillConflict: Risk, rollout_will_conflict;
            ServicePortUnserved: Risk, service_port_unserved;
            RolloutDropsCalls: Risk, rollout_drops_calls;
            PolicyNotEnforced: Risk, policy_not_enforced;
            NodePortsInEphemeralRange: Risk, node_ports_in_ephemeral_range;
            PortConflictResolved: Notice of PortConflict, port_conflict_resolved;
            PortMapChanged: Notice, port_map_changed;
            PortShadowing: Notice of PortShadowed, port_shadowing;
        }
    };
}

macro_rules! define_reason {
    ($($reason:ident: $severity:ident $(of $warning:ident)?, $file:ident;)*) => {
        /// The `reason` of an Event.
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

            /// The Warning that a notice goes with. To silence that one silences both.
            pub fn notice_of(self) -> Option<Reason> {
                match self {
                    $($(Reason::$reason => Some(Reason::$warning),)?)*
                    _ => None,
                }
            }
        }
    };
}

reasons!(define_reason);

impl Reason {
    /// The anchor of its section in `docs/findings.md`.
    pub fn section(self) -> String {
        self.as_str().to_ascii_lowercase()
    }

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
