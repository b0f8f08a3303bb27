//! How a reason declares its causes.

/// What is wrong and what to do, in a few words each, for the alerts and the dashboards.
#[derive(Clone, Copy)]
pub struct Brief {
    pub what: &'static str,
    pub fix: &'static str,
}

/// The short fixes that several reasons share.
pub(crate) mod fix {
    pub(crate) const RESERVE: &str = "Reserve the port, or leave the ephemeral range.";
    pub(crate) const LISTEN_ON_ALL: &str = "Listen on 0.0.0.0.";
    pub(crate) const LISTEN_IN_BOTH: &str = "Listen on [::] in both families.";
    pub(crate) const OLD_PODS_FIRST: &str = "Stop old pods first.";
    pub(crate) const SEE_EVENT: &str = "Its Event has the fix.";
    pub(crate) use crate::findings::common::advice::MOVE;
}

/// One cause of a reason.
pub struct CauseEntry {
    pub name: &'static str,
    /// None where the reason's own says it well enough.
    pub brief: Option<Brief>,
}

/// Declares the enum `Cause` of a reason. Each cause has its stored name, which must never change, and may have a [`Brief`].
macro_rules! causes {
    ($reason:ident: $($(#[$doc:meta])* $cause:ident = $name:literal $(($what:expr, $fix:expr))?,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Cause {
            $($(#[$doc])* $cause,)*
        }

        impl Cause {
            pub(crate) const ALL: &[crate::CauseEntry] = &[$(crate::CauseEntry {
                name: $name,
                brief: causes!(@brief $($what, $fix)?),
            },)*];

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Cause::$cause => $name,)*
                }
            }

            /// None for a finding of another reason, and for a cause that this release does not know.
            #[allow(dead_code, reason = "most reasons never read a cause back")]
            pub(crate) fn of<P>(finding: &portwatch_model::Finding<P>) -> Option<Cause> {
                match (finding.reason, finding.cause.as_str()) {
                    $((portwatch_model::Reason::$reason, $name) => Some(Cause::$cause),)*
                    _ => None,
                }
            }
        }

        impl From<Cause> for portwatch_model::CauseName {
            fn from(cause: Cause) -> Self {
                Self::new(cause.name())
            }
        }
    };
    (@brief) => { None };
    (@brief $what:expr, $fix:expr) => { Some(crate::Brief { what: $what, fix: $fix }) };
}

pub(crate) use causes;
