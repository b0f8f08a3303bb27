//! Clusters in which calls keep failing. The Service `web` is at 10.96.0.7:80, and leads to 7300 in each pod of the fleet.

use std::net::SocketAddr;
use std::time::Duration;

use super::fleet::web;
use super::*;
use crate::cluster_findings;

pub(super) const SERVICE: &str = "10.96.0.7:80";
pub(super) const OUTSIDE: &str = "198.51.100.14:5432";
/// That of the fleet's second pod.
pub(super) const SECOND: &str = "10.244.2.5:7300";

pub(super) fn ago(seconds: u64) -> Time {
    NOW.before(Duration::from_secs(seconds))
}

pub(super) fn sound(pods: usize) -> Cluster {
    let service = Service {
        cluster_ips: vec![[10, 96, 0, 7].into()],
        ..web("7300")
    };
    Cluster::fleet(&vec![&["=0.0.0.0:7300"][..]; pods]).behind(service)
}

/// The calls of `front-1`, at 10.244.1.9, have gone unanswered for 200 s.
pub(super) fn call(to: &str) -> FailingCall {
    let to: SocketAddr = to.parse().unwrap();
    FailingCall {
        pod: Some(pod("Deployment", "front-1")),
        direction: Direction::Outgoing,
        flow: Flow {
            caller: [10, 244, 1, 9].into(),
            called: to.ip(),
            port: port(to.port()),
            protocol: Protocol::Tcp,
        },
        is_from_network: false,
        outcome: Outcome::Unanswered,
        drop: None,
        translation: Translation::Unknown,
        since: ago(200),
        last: ago(1),
        worked: None,
        is_intermittent: false,
        has_other_way: false,
        has_own_nat: false,
        fate: None,
        confirmations: 0,
    }
}

/// It had worked until then.
pub(super) fn cut_off(to: &str) -> FailingCall {
    FailingCall {
        worked: Some(ago(201)),
        ..call(to)
    }
}

pub(super) fn dropped(call: FailingCall, cause: DropCause, leads_to: &str) -> FailingCall {
    FailingCall {
        drop: Some(PacketDrop {
            cause,
            is_in_pod: false,
        }),
        translation: Translation::of(call.flow.destination(), leads_to.parse().unwrap()),
        ..call
    }
}

/// The same call, as the second pod's node sees it when a filter there drops it.
pub(super) fn arrival() -> FailingCall {
    FailingCall {
        pod: Some(pod("Deployment", "web-2")),
        direction: Direction::Incoming,
        ..dropped(call(SECOND), DropCause::Filter, SECOND)
    }
}

pub(super) fn in_namespace(namespace: &str, call: FailingCall) -> FailingCall {
    let pod = call.pod.as_deref().map(|it| PodRef {
        namespace: namespace.into(),
        ..it.clone()
    });
    FailingCall {
        pod: pod.map(Arc::new),
        ..call
    }
}

pub(super) fn deployment(name: &str, replicas: u32) -> WorkloadSpec {
    WorkloadSpec {
        replicas: Replicas::Count(replicas),
        servers: Some(Box::new(Servers {
            labels: labels("app", name),
            ..Servers::default()
        })),
        ..WorkloadSpec::single(object("Deployment", name), None)
    }
}

impl Cluster {
    pub(super) fn fails(self, node: u8, call: FailingCall) -> Cluster {
        self.map(node, |map| map.failing.get_or_insert_default().push(call))
    }

    /// node-1's map has `front-1`.
    pub(super) fn with_caller(self) -> Cluster {
        let ports = PodPorts {
            namespace: "shop".into(),
            workload: Some((WorkloadKind::Deployment, "front".into())),
            ..PodPorts::default()
        };
        let pod = MappedPod {
            name: "front-1".into(),
            ip: Some([10, 244, 1, 9].into()),
            second_ip: None,
            ports: ports.into(),
        };
        self.map(1, |map| map.pods.insert(0, pod))
    }

    pub(super) fn endpoints(mut self, change: impl Fn(&mut Vec<Endpoint>)) -> Cluster {
        self.0
            .slices
            .iter_mut()
            .flatten()
            .for_each(|(_, it)| change(&mut it.endpoints));
        self
    }

    pub(super) fn none_ready(self) -> Cluster {
        self.endpoints(|all| {
            all.iter_mut()
                .for_each(|it| it.state = EndpointState::Withheld)
        })
    }

    /// The API server has just listed these as the Service's pods.
    pub(super) fn selects(mut self, pods: Option<Vec<Pod>>) -> Cluster {
        self.0.selections.insert(
            object("Service", "web").key(),
            Selection { as_of: NOW, pods },
        );
        self
    }

    pub(super) fn warnings(&self) -> Vec<Finding> {
        let all = cluster_findings(&self.0)
            .into_iter()
            .map(|it| it.draft.worded());
        all.filter(|it| it.reason.severity() == Severity::Warning)
            .collect()
    }

    /// Each as `CallsBlocked filter Service/web`.
    pub(super) fn verdicts(&self) -> Vec<String> {
        let verdict =
            |it: Finding| format!("{} {} {}/{}", it.reason, it.cause, it.on.kind, it.on.name);
        self.warnings().into_iter().map(verdict).collect()
    }

    /// Of its one Warning.
    #[track_caller]
    pub(super) fn assert_says(&self, verdict: &str, words: &str) {
        assert_eq!(self.verdicts(), [verdict]);
        let message = &self.warnings()[0].problem.message;
        assert!(message.contains(words), "{message}");
    }

    #[track_caller]
    pub(super) fn assert_quiet(&self) {
        assert_eq!(self.verdicts(), NONE);
    }
}
