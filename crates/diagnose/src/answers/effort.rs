//! How much work manifests would make. Some rules compare objects in pairs, so a small file can make a great deal, and that
//! is known before any rule runs.

use std::collections::BTreeMap;

use portwatch_model::cluster::{ClusterView, Outline, Planned, Service, Template};
use portwatch_model::{Invalid, ObjectRef};

use crate::facts::policy::Side;
use crate::views::plan::{Plan, Subject};

/// A step is about one comparison of two ports, labels or addresses. So many take under half a minute.
const MAX_STEPS: usize = 500_000_000;
/// What it takes to put an object in a plan, to consider a pair of workloads, and to make a draft.
const OBJECT_STEPS: usize = 250;
const PAIR_STEPS: usize = 20;
const DRAFT_STEPS: usize = 200;
/// Of one plan, whose drafts are all in memory at once.
const MAX_DRAFTS: usize = 250_000;
/// The most findings that are reported.
const MAX_FINDINGS: usize = 50_000;
/// Of an object's kind, names and uid, which each draft and finding repeats.
const USUAL_NAME_BYTES: usize = 256;

/// The steps that all overlays have taken so far.
pub(super) struct Effort {
    /// A draft or finding counts as so many, by the longest names.
    weight: usize,
    steps: usize,
    drafts: usize,
}

fn too_much() -> Invalid {
    Invalid("the manifests have too many ports, or too many objects that share one, to compare them all; check them in parts".into())
}

/// How many values a comparison with it can meet.
fn size(template: &Template) -> usize {
    let placement = &template.placement;
    let terms = placement
        .terms
        .iter()
        .map(|it| 1 + it.labels.size() + it.name.size());
    1 + count_ports(template) + placement.node_selector.size() + terms.sum::<usize>()
}

fn count_ports(template: &Template) -> usize {
    template.claims.len() + template.probed.len() + template.at_start.len()
}

/// How many ports and probes it has. It is never 0.
fn pod_size(pod: &Outline) -> usize {
    let containers = pod.containers.iter();
    1 + containers
        .map(|it| 1 + it.ports.len() + it.probes.len())
        .sum::<usize>()
}

impl Effort {
    pub(super) fn new<'a>(objects: impl Iterator<Item = &'a ObjectRef>) -> Effort {
        let bytes = objects.map(|it| {
            let optional = it.namespace.iter().chain(&it.uid).map(String::len);
            it.api_version.len() + it.kind.as_str().len() + it.name.len() + optional.sum::<usize>()
        });
        Effort {
            weight: 1 + bytes.max().unwrap_or(0) / USUAL_NAME_BYTES,
            steps: 0,
            drafts: 0,
        }
    }

    pub(super) fn report(&self, findings: usize) -> Result<(), Invalid> {
        let most = MAX_FINDINGS / self.weight;
        let refusal = || {
            Invalid(format!(
                "there are over {most} findings; check the manifests in parts"
            ))
        };
        (findings <= most).then_some(()).ok_or_else(refusal)
    }

    fn spend(&mut self, steps: usize) -> Result<(), Invalid> {
        self.steps = self.steps.saturating_add(steps);
        (self.steps <= MAX_STEPS).then_some(()).ok_or_else(too_much)
    }

    fn may_draft(&mut self, drafts: usize) -> Result<(), Invalid> {
        let drafts = drafts.saturating_mul(self.weight);
        self.drafts = self.drafts.saturating_add(drafts);
        self.spend(drafts.saturating_mul(DRAFT_STEPS))?;
        (self.drafts <= MAX_DRAFTS)
            .then_some(())
            .ok_or_else(too_much)
    }

    /// Before a plan is made of these objects.
    pub(super) fn plan<'a>(
        &mut self,
        view: &ClusterView,
        objects: impl Iterator<Item = &'a Planned>,
    ) -> Result<(), Invalid> {
        self.drafts = 0;
        self.spend(view.services.len() * PAIR_STEPS)?;
        for object in objects {
            self.spend(OBJECT_STEPS)?;
            match object {
                Planned::Workload(workload) => {
                    let pod = workload.outline.as_deref();
                    self.spend(pod.map_or(0, |it| it.labels.len() + pod_size(it)) * PAIR_STEPS)?;
                    let Some(template) = &workload.template else {
                        continue;
                    };
                    let own = size(template) + template.placement.tolerations.len();
                    self.spend(
                        own.saturating_mul(view.nodes.len())
                            .saturating_add(view.nodes.len() * OBJECT_STEPS / 4),
                    )?;
                    self.may_draft(1 + count_ports(template))?;
                }
                Planned::Policy(policy) => self.spend(policy.spec.size())?,
                Planned::Referrer(referrer) => self.may_draft(referrer.references.len())?,
                Planned::Namespace(..) => {}
                Planned::Service(service) => {
                    let addresses = service.external_ips.len() + service.balancer_ips.len();
                    self.spend((service.ports.len() + addresses) * PAIR_STEPS)?;
                    self.may_draft(if service.touches_nodes() {
                        service.ports.len()
                    } else {
                        0
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Before the rules run on it.
    pub(super) fn judge(&mut self, plan: &Plan) -> Result<(), Invalid> {
        let listeners = plan.listeners(plan.view.nodes.values()).count();
        let mut services_on = BTreeMap::<_, usize>::new();
        for service in plan
            .live_services()
            .chain(plan.services())
            .filter(|it| it.touches_nodes())
        {
            let is_addressed = !service.external_ips.is_empty() || !service.balancer_ips.is_empty();
            let ports = service.ports.iter().flat_map(|it| {
                it.node_port
                    .into_iter()
                    .chain(is_addressed.then_some(it.port))
            });
            ports.for_each(|port| *services_on.entry(port).or_default() += 1);
        }
        for subject in plan.subjects() {
            let lookups = listeners / 4
                + subject.template.labels.len() * PAIR_STEPS
                + plan.workloads.len() / 4;
            self.spend(count_ports(subject.template).saturating_mul(lookups))?;
            self.may_draft(
                subject
                    .ports()
                    .filter_map(|it| services_on.get(&it.port))
                    .sum(),
            )?;
            self.compare(plan, subject)?;
        }
        self.try_policies(plan)?;
        self.follow_references(plan)?;
        plan.services()
            .try_for_each(|it| self.follow_service(plan, it))
    }

    /// A call may be compared with all the policies of its ends' namespaces.
    fn try_policies(&mut self, plan: &Plan) -> Result<(), Invalid> {
        let mut sizes = BTreeMap::<&str, usize>::new();
        for policy in &plan.policies {
            *sizes.entry(policy.namespace()).or_default() += 1 + policy.spec.size();
        }
        if sizes.is_empty() {
            return Ok(());
        }
        let live = plan.view.policies.all.as_ref().map_or(0, BTreeMap::len);
        self.spend((live + plan.traffic.pods.0.len()) * PAIR_STEPS)?;
        let steps = |side: Side| {
            let size = side.party.and_then(|it| sizes.get(it.namespace.as_str()));
            size.copied().unwrap_or(0)
        };
        for call in &plan.traffic.calls {
            self.spend(
                steps(call.caller)
                    .saturating_add(steps(call.callee))
                    .saturating_add(OBJECT_STEPS),
            )?;
        }
        Ok(())
    }

    fn compare(&mut self, plan: &Plan, subject: &Subject) -> Result<(), Invalid> {
        let own = size(subject.template);
        for other in plan.earlier(subject) {
            let theirs = size(other.template);
            self.spend(
                PAIR_STEPS + own.saturating_add(theirs).saturating_pow(2) + subject.open.len(),
            )?;
        }
        self.may_draft(
            plan.neighbours(subject)
                .len()
                .saturating_mul(count_ports(subject.template)),
        )
    }

    /// A backend's port is looked for among those of its Service.
    fn follow_references(&mut self, plan: &Plan) -> Result<(), Invalid> {
        let services = plan.live_services().chain(plan.services());
        let most = services.map(|it| it.ports.len()).max().unwrap_or(0);
        let references: usize = plan.referrers.iter().map(|it| it.references.len()).sum();
        self.spend(references.saturating_mul(most))
    }

    /// Its targets are looked for in each workload that it selects. If it selects none, it is compared with all of its namespace.
    fn follow_service<'a>(&mut self, plan: &Plan<'a>, service: &'a Service) -> Result<(), Invalid> {
        let (pods, terms) = (&plan.pods, service.selector.len());
        self.spend(
            pods.maybe_selected_by(service)
                .len()
                .saturating_mul(PAIR_STEPS * terms),
        )?;
        if plan.has_cluster() {
            let running = pods.running_beside(service);
            self.spend(running.map(|it| terms + it.ports.ports.len()).sum())?;
        }
        if pods.is_unmatched(service) {
            // The distance between two words takes the product of their lengths.
            let of_term =
                |(key, value): (&String, &String)| PAIR_STEPS + key.len() + value.len().pow(2) / 4;
            let of_selector: usize = service.selector.iter().map(of_term).sum();
            let labels: usize = pods
                .beside(service)
                .iter()
                .map(|it| 1 + it.pod.labels.len())
                .sum();
            let pairs = pods.beside(service).len().saturating_mul(of_selector);
            return self.spend(pairs.saturating_add(labels.saturating_mul(terms * PAIR_STEPS)));
        }
        let declared: usize = pods.selected_by(service).map(pod_size).sum();
        self.spend(declared.saturating_mul(PAIR_STEPS))?;
        // A draft lists the ports that are declared, at about a tenth of its own size for each.
        let named = service
            .ports
            .iter()
            .filter(|it| it.target.number().is_none());
        self.may_draft(named.count().saturating_mul(declared.div_ceil(10)))
    }
}
