//! Where NAT leads the flows to a node's ports. The rules themselves are opaque in nftables' form, and conntrack shows
//! their effect. `/proc/net/nf_conntrack` needs no capability, where ctnetlink needs NET_ADMIN.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use portwatch_model::{Flow, Flows, Port, Protocol};

/// The most addresses that are kept of those which one port leads to.
const MAX_PER_PORT: usize = 64;

/// The flows to each port that is asked about.
pub(crate) type FlowsByPort = BTreeMap<(Protocol, Port), Vec<Flows>>;

/// Fills `wanted` with the flows to the addresses `own`.
pub(crate) fn read(
    mut table: impl BufRead,
    own: &[IpAddr],
    wanted: &mut FlowsByPort,
) -> io::Result<()> {
    let mut line = String::new();
    while table.read_line(&mut line)? > 0 {
        if let Some(flow) = Entry::parse(&line)
            .filter(|it| own.contains(&it.called) && it.leads_to.ip() != it.called)
            && let Some(all) = wanted.get_mut(&(flow.protocol, flow.port))
        {
            flow.add_to(all);
        }
        line.clear();
    }
    Ok(())
}

/// Where NAT has led the newest unanswered try of each of these calls.
pub(crate) fn leads(
    mut table: impl BufRead,
    wanted: &BTreeSet<Flow>,
) -> io::Result<BTreeMap<Flow, SocketAddr>> {
    let (mut line, mut found) = (String::new(), Vec::new());
    while table.read_line(&mut line)? > 0 {
        let entry = Entry::parse(&line).filter(|it| wanted.contains(&it.flow()));
        found.extend(entry.map(|it| (it.time_left, it.flow(), it.leads_to)));
        line.clear();
    }
    found.sort_unstable();
    Ok(found.into_iter().map(|(_, flow, to)| (flow, to)).collect())
}

struct Entry {
    protocol: Protocol,
    source: SocketAddr,
    called: IpAddr,
    port: Port,
    leads_to: SocketAddr,
    time_left: Duration,
}

impl Entry {
    fn flow(&self) -> Flow {
        Flow {
            caller: self.source.ip(),
            called: self.called,
            port: self.port,
            protocol: self.protocol,
        }
    }

    /// None for a TCP flow that was answered: a dead pod's stay for days. A UDP flow that once was can go astray later.
    fn parse(line: &str) -> Option<Entry> {
        let mut words = line.split_ascii_whitespace().skip(2);
        let protocol = words.next()?.parse().ok()?;
        if protocol != Protocol::Udp && !line.contains("[UNREPLIED]") {
            return None;
        }
        let time_left = Duration::from_secs(words.nth(1)?.parse().ok()?);
        let mut value = |name: &str| words.find_map(|word| word.strip_prefix(name));
        let (source, called) = (value("src=")?.parse().ok()?, value("dst=")?.parse().ok()?);
        Some(Entry {
            protocol,
            source: SocketAddr::new(source, value("sport=")?.parse().ok()?),
            called,
            port: value("dport=")?.parse().ok()?,
            leads_to: SocketAddr::new(value("src=")?.parse().ok()?, value("sport=")?.parse().ok()?),
            time_left,
        })
    }

    fn add_to(&self, all: &mut Vec<Flows>) {
        let is_its = |it: &Flows| (it.called, it.leads_to) == (self.called, self.leads_to.ip());
        if all.len() < MAX_PER_PORT && !all.iter().any(is_its) {
            all.push(Flows {
                called: self.called,
                leads_to: self.leads_to.ip(),
                is_on_inner_link: false,
                sources: BTreeSet::new(),
                time_left: Duration::ZERO,
            });
        }
        if let Some(flows) = all.iter_mut().find(|it| is_its(it)) {
            flows.time_left = flows.time_left.max(self.time_left);
            flows.sources.insert(self.source);
            if flows.sources.len() > Flows::MAX_SOURCES {
                flows.sources.pop_last();
            }
        }
    }
}

/// Whether the table has no room. Entries expire all the time, so one that was full a moment ago is nearly so now.
pub(crate) fn is_full(sysctl: impl Fn(&str) -> Option<String>) -> bool {
    let read = |name| sysctl(name)?.trim().parse::<u64>().ok();
    let figures = read("netfilter/nf_conntrack_count").zip(read("netfilter/nf_conntrack_max"));
    figures.is_some_and(|(count, most)| most > 0 && count * 100 >= most * 98)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_leads_where_its_newest_unanswered_try_does() {
        let table = "\
ipv4 2 tcp 6 119 SYN_SENT src=10.244.0.5 dst=10.96.0.9 sport=4001 dport=80 [UNREPLIED] src=10.96.0.9 dst=10.244.0.5 sport=80 dport=4001 use=2
ipv4 2 tcp 6 20 SYN_SENT src=10.244.0.5 dst=10.96.0.9 sport=4000 dport=80 [UNREPLIED] src=10.244.1.7 dst=10.244.0.5 sport=8080 dport=4000 use=2
ipv4 2 tcp 6 86400 ESTABLISHED src=10.244.0.5 dst=10.96.0.9 sport=4002 dport=80 src=10.244.1.7 dst=10.244.0.5 sport=8080 dport=4002 [ASSURED] use=2
ipv4 2 tcp 6 90 SYN_SENT src=10.244.0.6 dst=10.96.0.9 sport=4003 dport=80 [UNREPLIED] src=10.244.1.7 dst=10.244.0.6 sport=8080 dport=4003 use=2
";
        let from = |last| Flow {
            caller: [10, 244, 0, last].into(),
            called: [10, 96, 0, 9].into(),
            port: Port::new(80).unwrap(),
            protocol: Protocol::Tcp,
        };
        let found = leads(table.as_bytes(), &[5, 6, 7].map(from).into()).unwrap();
        let found = Vec::from_iter(found.values().map(ToString::to_string));
        assert_eq!(found, ["10.96.0.9:80", "10.244.1.7:8080"]);
    }

    #[test]
    fn only_translated_flows_to_the_nodes_own_ports_count_and_of_tcp_only_the_unanswered() {
        let table = "\
ipv4 2 tcp 6 110 SYN_SENT src=192.0.2.7 dst=192.0.2.10 sport=4000 dport=80 [UNREPLIED] src=10.244.0.5 dst=192.0.2.7 sport=8080 dport=4000 mark=0 use=2
ipv4 2 tcp 6 118 SYN_SENT src=192.0.2.7 dst=192.0.2.10 sport=4001 dport=80 [UNREPLIED] src=10.244.0.5 dst=192.0.2.7 sport=8080 dport=4001 mark=0 use=2
ipv4 2 tcp 6 86400 ESTABLISHED src=192.0.2.7 dst=192.0.2.10 sport=4002 dport=80 src=10.244.0.6 dst=192.0.2.7 sport=8080 dport=4002 [ASSURED] use=2
ipv4 2 tcp 6 118 SYN_SENT src=192.0.2.7 dst=10.96.0.9 sport=4003 dport=80 [UNREPLIED] src=10.244.0.7 dst=192.0.2.7 sport=80 dport=4003 use=2
ipv4 2 tcp 6 118 SYN_SENT src=192.0.2.7 dst=192.0.2.10 sport=4004 dport=80 [UNREPLIED] src=192.0.2.10 dst=192.0.2.7 sport=80 dport=4004 use=2
ipv4 2 icmp 1 29 src=192.0.2.7 dst=192.0.2.10 type=8 code=0 id=1 [UNREPLIED] src=192.0.2.10 dst=192.0.2.7 type=0 code=0 id=1 use=2
ipv6 10 udp 17 29 src=2001:0db8:0000:0000:0000:0000:0000:0007 dst=2001:0db8:0000:0000:0000:0000:0000:0010 sport=9 dport=53 packets=1 bytes=9 src=fd00:0000:0000:0000:0000:0000:0000:0005 dst=::7 sport=53 dport=9 use=2
";
        let own = ["192.0.2.10", "2001:db8::10"].map(|ip| ip.parse().unwrap());
        let ports = [(Protocol::Tcp, 80), (Protocol::Udp, 53)];
        let mut wanted = FlowsByPort::from(
            ports.map(|(protocol, port)| ((protocol, Port::new(port).unwrap()), Vec::new())),
        );
        read(table.as_bytes(), &own, &mut wanted).unwrap();
        let found = wanted
            .values()
            .flatten()
            .map(|it| format!("{} {} {:?}", it.leads_to, it.sources.len(), it.time_left));
        assert_eq!(
            Vec::from_iter(found),
            ["10.244.0.5 2 118s", "fd00::5 1 29s"]
        );
    }
}
