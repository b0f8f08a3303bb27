//! Tests through real loopback sockets, and the node that they show.

pub(crate) mod collector;
mod push;
mod scrape;
mod series;

use std::sync::Arc;
use std::time::Duration;

use portwatch_model::*;

use crate::Role;
use crate::otlp::Variables;

pub(crate) fn agent() -> Role {
    Role::Agent {
        node: "node-a".into(),
    }
}

/// `_NAME` stands for `OTEL_EXPORTER_OTLP_NAME`.
pub(crate) fn variables(pairs: &[(&str, &str)]) -> Variables {
    let full = |name: &str| {
        if name.starts_with('_') {
            format!("OTEL_EXPORTER_OTLP{name}")
        } else {
            name.into()
        }
    };
    Variables(
        pairs
            .iter()
            .map(|(name, value)| (full(name), value.to_string()))
            .collect(),
    )
}

fn process(name: &str) -> Owner {
    Owner::Host {
        unit: None,
        program: Program {
            name: name.into(),
            pid: Some(4242),
            executable: None,
        },
    }
}

fn pod() -> Arc<PodRef> {
    Arc::new(PodRef {
        namespace: "billing".into(),
        name: "recorder-7d4".into(),
        uid: PodUid("1".into()),
        workload: Some(Workload {
            kind: "Deployment".into(),
            name: "recorder".into(),
            api_version: String::new(),
            uid: None,
        }),
        ..PodRef::default()
    })
}

fn listener(port: u16, owner: Owner) -> Listener {
    let address = Address::new([127, 0, 0, 1].into(), false);
    Listener {
        binding: Binding {
            port: Port::new(port).unwrap(),
            protocol: Protocol::Tcp,
            address,
        },
        owner,
        fixed: true,
        reuse_port: false,
    }
}

fn finding(reason: Reason, port: u16) -> OpenFinding {
    let finding = Finding {
        reason,
        node: Some("node-a".into()),
        on: pod().object(),
        owner: Owner::Pod {
            pod: pod(),
            container: Some("main".into()),
            program: None,
        },
        holder: Some(process("otelsvc")),
        protocol: Some(Protocol::Tcp),
        address: None,
        port: Port::new(port),
        cause: portwatch_model::CauseName::new("unrelated"),
        problem: Words::default(),
        occurred: None,
        others: 0,
    };
    OpenFinding {
        finding: Arc::new(finding),
        since: Time(0),
    }
}

fn node(listeners: Vec<Listener>, findings: Vec<OpenFinding>) -> NodeMap {
    NodeMap {
        node: "node-a".into(),
        ephemeral: Ephemeral::default(),
        node_ports: PortRange::NODE_PORTS,
        listeners,
        pools: Vec::new(),
        claims: Vec::new(),
        failing: None,
        losses: Vec::new(),
        findings,
        cuts: Vec::new(),
        pods: Vec::new(),
        refusals: Vec::new(),
        findings_cut: 0,
        left_out: Default::default(),
        silenced: None,
        history: None,
        calls: None,
        agent: AgentState {
            misses_listeners: false,
            version: "1.2.3".into(),
            ebpf: Ebpf::Tracepoint,
            limits: Vec::new(),
        },
    }
}

async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work)
        .await
        .expect("it did not happen within a minute")
}

async fn until(is_done: impl Fn() -> bool) {
    soon(async {
        while !is_done() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}
