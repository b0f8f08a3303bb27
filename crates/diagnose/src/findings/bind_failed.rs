//! A bind is refused though nobody holds the port.

use std::net::IpAddr;

use portwatch_model::{BindError, CauseName, Finding, Port, Reason};

use super::common::failed_call::{self, FailedCall};
use super::{Rule, causes, fix};
use crate::views::binds::failure::Failure;
use crate::views::binds::harm::Harm;
use crate::views::node::NodeView;
use crate::wording::phrases::some_of;
use crate::{Audience, Draft, Problem};

/// The Tracker drafts it when a bind fails.
pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    ..Rule::new("A program may not bind its port.", fix::SEE_EVENT)
};

causes! {
    BindFailed:
    Denied = "EACCES" ("No right to bind a low port.", "Use a high one, or lower ip_unprivileged_port_start."),
    NoSuchAddress = "EADDRNOTAVAIL" ("It binds an address that is not there.", "Bind the wildcard."),
    Forbidden = "EPERM" ("A policy refused the bind.", "Use another port."),
}

/// So many of the addresses are named.
const NAMED: usize = 5;

struct Denied {
    call: FailedCall,
    error: BindError,
    /// Those that it could bind, the likeliest first.
    addresses: Vec<IpAddr>,
}

pub(crate) fn draft(node: &NodeView, failure: &Failure, harm: Harm) -> Draft {
    let (mut addresses, wanted) = (
        failure.scene.addresses.clone(),
        failure.attempt.address.ip(),
    );
    addresses
        .retain(|ip| *ip != wanted && !matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local()));
    addresses.sort_by_key(|ip| (ip.is_ipv4() != wanted.is_ipv4(), ip.is_loopback(), *ip));
    addresses.dedup();
    let problem = Denied {
        call: FailedCall::of(failure, harm),
        error: failure.error,
        addresses,
    };
    failed_call::draft(node, failure, problem)
}

/// The address that is not there. However many ports are tried on it, that is one fault.
pub(crate) fn missing_address(draft: &Draft) -> Option<IpAddr> {
    match Cause::of(draft)? {
        Cause::NoSuchAddress => draft.address,
        _ => None,
    }
}

/// What the bind of a stored finding failed with. None if it is of another reason.
pub(crate) fn error_of(finding: &Finding) -> Option<BindError> {
    Some(match Cause::of(finding)? {
        Cause::Denied => BindError::Denied,
        Cause::NoSuchAddress => BindError::NoSuchAddress,
        Cause::Forbidden => BindError::Forbidden,
    })
}

impl Problem for Denied {
    fn reason(&self) -> Reason {
        Reason::BindFailed
    }

    fn is_among_rivals(&self) -> bool {
        self.call.is_on_host
    }

    fn cause(&self) -> CauseName {
        let cause = match self.error {
            BindError::Denied => Cause::Denied,
            BindError::NoSuchAddress => Cause::NoSuchAddress,
            BindError::Forbidden | BindError::InUse => Cause::Forbidden,
        };
        cause.into()
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let is_privileged = about
            .port
            .is_some_and(|port| port.get() < Port::FIRST_UNPRIVILEGED);
        let place = if self.call.is_on_host { "node" } else { "pod" };
        let may_list = !self.addresses.is_empty() && (!self.call.is_on_host || to.may_name(None));
        let why = match self.error {
            BindError::Denied if is_privileged => "permission denied. Use a port above 1023, lower \
                net.ipv4.ip_unprivileged_port_start, or give the binary NET_BIND_SERVICE with setcap."
                .into(),
            BindError::Denied => "permission denied. A security module such as SELinux or AppArmor refused it, or \
                net.ipv4.ip_unprivileged_port_start is above the port. Allow the port in that module or sysctl, or use another port."
                .into(),
            // The wildcard would expose what was meant for loopback.
            BindError::NoSuchAddress if self.call.attempt.address.ip().is_loopback() => {
                format!("the {place} has no such address. If IPv6 is off, bind only 127.0.0.1.")
            }
            BindError::NoSuchAddress if may_list => format!(
                "the {place} has no such address. Bind the wildcard, or one that it has: {}.",
                some_of(&self.addresses, NAMED)
            ),
            BindError::NoSuchAddress => format!("the {place} has no such address. Bind one that it has, or the wildcard."),
            BindError::Forbidden | BindError::InUse => {
                "a policy refused it, as Cilium does for a port that a NodePort Service uses. Use another port.".into()
            }
        };
        format!("{}: {why}", self.call.opening(about, to))
    }
}
