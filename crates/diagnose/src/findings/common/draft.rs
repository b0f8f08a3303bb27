//! A finding as the rules hold it: as data, with no sentence.

use std::net::IpAddr;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use portwatch_model::{
    Binding, CauseName, Finding, HostPort, ObjectRef, Owner, Port, Protocol, Reason, Time, Words,
};

use crate::Audience;
use crate::views::plan::Subject;

/// What is wrong, in the terms of one reason.
pub trait Problem {
    fn reason(&self) -> Reason;

    /// One of its reason's `Cause`, where that has any.
    fn cause(&self) -> CauseName {
        CauseName::NONE
    }

    /// Whether all whom it names hold or want a port of the node. Only then may its Event name another namespace's pod.
    fn is_among_rivals(&self) -> bool {
        false
    }

    /// The callers, or the callee, that its sentence would give as bare addresses.
    fn unnamed_callers(&self) -> Vec<IpAddr> {
        Vec::new()
    }

    /// What happens, who is behind it, and the fix.
    fn sentence(&self, about: &Draft, to: &Audience) -> String;
}

/// A finding that has not been worded.
#[derive(Clone)]
pub struct Draft {
    finding: Finding<Rc<dyn Problem>>,
    /// When it began, where the facts tell.
    pub since: Option<Time>,
    /// It has not held for long enough to open. One that is open, here or under the last agent, stays open.
    pub(crate) is_early: bool,
    /// It is about many ports, of which its own is one.
    pub(crate) is_pool: bool,
    /// What its author got wrong. Pods or Jobs of one namespace whose findings are equal in this too get one finding.
    pub(crate) slip: Option<Arc<str>>,
    /// For `check`: applying the manifests need not bring it about.
    pub(crate) is_note: bool,
    /// It is a verdict on failing calls, and so explains no others.
    pub(crate) is_of_calls: bool,
}

impl Deref for Draft {
    type Target = Finding<Rc<dyn Problem>>;

    fn deref(&self) -> &Self::Target {
        &self.finding
    }
}

impl Draft {
    /// A finding whose Event goes on `on`.
    pub(crate) fn new(on: ObjectRef, owner: Owner, problem: impl Problem + 'static) -> Draft {
        Draft::of(Finding {
            reason: problem.reason(),
            node: None,
            on,
            owner,
            holder: None,
            protocol: None,
            address: None,
            port: None,
            cause: problem.cause(),
            occurred: None,
            others: 0,
            problem: Rc::new(problem),
        })
    }

    fn of(finding: Finding<Rc<dyn Problem>>) -> Draft {
        Draft {
            finding,
            since: None,
            is_early: false,
            is_pool: false,
            slip: None,
            is_note: false,
            is_of_calls: false,
        }
    }

    /// A finding whose Event goes on the owner's pod, or on the Node for an owner in no pod.
    pub(crate) fn on_node(node: &str, owner: Owner, problem: impl Problem + 'static) -> Draft {
        let on = owner
            .pod()
            .map_or_else(|| ObjectRef::node(node), |pod| pod.object());
        Draft::new(on, owner, problem).node(node)
    }

    /// A finding about a workload or a Service.
    pub(crate) fn on_object(object: &ObjectRef, problem: impl Problem + 'static) -> Draft {
        Draft::new(object.clone(), Owner::Object(object.clone()), problem)
    }

    /// A finding about one port of a planned workload.
    pub(crate) fn planned(
        subject: &Subject,
        port: HostPort,
        problem: impl Problem + 'static,
    ) -> Draft {
        Draft::on_object(&subject.workload.object, problem).port(port.protocol, port.port)
    }

    pub(crate) fn node(mut self, node: &str) -> Draft {
        self.finding.node = Some(node.into());
        self
    }

    pub(crate) fn holder(mut self, holder: impl Into<Option<Owner>>) -> Draft {
        self.finding.holder = holder.into();
        self
    }

    pub(crate) fn port(mut self, protocol: Protocol, port: impl Into<Option<Port>>) -> Draft {
        (self.finding.protocol, self.finding.port) = (Some(protocol), port.into());
        self
    }

    pub(crate) fn binding(mut self, binding: Binding) -> Draft {
        self.finding.address = Some(binding.address.ip());
        self.port(binding.protocol, binding.port)
    }

    pub(crate) fn occurred(mut self, at: Time) -> Draft {
        self.finding.occurred = Some(at);
        self
    }

    pub(crate) fn since(mut self, since: Time) -> Draft {
        self.since = Some(since);
        self
    }

    /// Makes it a finding about a pool of UDP ports, of which `port` is one.
    pub(crate) fn pool(mut self, port: Port) -> Draft {
        self.is_pool = true;
        self.port(Protocol::Udp, port)
    }

    pub(crate) fn slip(mut self, slip: impl Into<Option<Arc<str>>>) -> Draft {
        self.slip = slip.into();
        self
    }

    /// Counts so many findings that are like it, and have no drafts.
    pub(crate) fn stand_for(&mut self, others: u32) {
        self.finding.others = others;
    }

    /// The same finding, in words that tell of so many others.
    pub(crate) fn standing_for(&self, others: u32, problem: Rc<dyn Problem>) -> Draft {
        Draft {
            finding: Finding {
                others,
                ..self.with(problem)
            },
            ..self.clone()
        }
    }

    /// The same, with no port or holder in its key.
    pub(crate) fn for_many(&self, others: u32, problem: Rc<dyn Problem>) -> Draft {
        let mut draft = self.standing_for(others, problem);
        draft.finding = Finding {
            holder: None,
            protocol: None,
            address: None,
            port: None,
            cause: CauseName::MANY_PORTS,
            ..draft.finding
        };
        draft
    }

    /// Keeps it from opening until it `has_lasted`.
    pub(crate) fn once(mut self, has_lasted: bool) -> Draft {
        self.is_early = !has_lasted;
        self
    }

    pub(crate) fn note_if(mut self, is_note: bool) -> Draft {
        self.is_note = is_note;
        self
    }

    pub(crate) fn node_name(&self) -> &str {
        self.node.as_deref().unwrap_or_default()
    }

    /// `pod billing/recorder (process otelsvc, pid 2222)`
    pub(crate) fn holder_name(&self, to: &Audience) -> String {
        to.owner(self.holder.as_ref().unwrap_or(&Owner::Unknown))
    }

    /// The finding as it leaves, worded for each of its readers.
    pub fn worded(&self) -> Finding {
        let sentence = |to| self.problem.sentence(self, &to);
        self.with(Words {
            message: sentence(Audience::EVERYTHING),
            without_strangers: (!self.problem.is_among_rivals())
                .then(|| sentence(Audience::of(&self.on))),
            redacted: sentence(Audience::redacted(&self.on)),
        })
    }
}

/// A draft of a rule for the cluster, which can hold on many nodes.
#[derive(Clone)]
pub struct ClusterDraft {
    pub draft: Draft,
    /// Every node that it holds on.
    pub nodes: Rc<[String]>,
}

impl From<Draft> for ClusterDraft {
    fn from(draft: Draft) -> ClusterDraft {
        ClusterDraft {
            nodes: draft.node.iter().cloned().collect(),
            draft,
        }
    }
}

/// The problem of a finding that another process has worded.
struct Quoted {
    reason: Reason,
    words: Words,
}

impl Problem for Quoted {
    fn reason(&self) -> Reason {
        self.reason
    }

    fn is_among_rivals(&self) -> bool {
        self.words.without_strangers.is_none()
    }

    fn sentence(&self, _: &Draft, to: &Audience) -> String {
        to.choose(&self.words).into()
    }
}

impl From<&Finding> for Draft {
    fn from(finding: &Finding) -> Draft {
        let quoted = Quoted {
            reason: finding.reason,
            words: finding.problem.clone(),
        };
        Draft::of(finding.with(Rc::new(quoted)))
    }
}
