//! Ports, addresses and their ranges.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::num::NonZeroU16;
use std::str::FromStr;

/// A value that could not be read. The text says what was expected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// A port number, which is never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port(NonZeroU16);

impl Port {
    /// The default of `net.ipv4.ip_unprivileged_port_start`.
    pub const FIRST_UNPRIVILEGED: u16 = 1024;

    pub fn new(number: u16) -> Option<Port> {
        NonZeroU16::new(number).map(Port)
    }

    pub fn get(self) -> u16 {
        self.0.get()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Port {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Port, Invalid> {
        text.parse()
            .map(Port)
            .map_err(|_| Invalid("a port is a number from 1 to 65535".into()))
    }
}

/// SCTP appears only in what pods and Services declare: its sockets are not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

impl Protocol {
    pub fn as_str(self) -> &'static str {
        match self {
            Protocol::Tcp => "tcp",
            Protocol::Udp => "udp",
            Protocol::Sctp => "sctp",
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Protocol {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Protocol, Invalid> {
        [Protocol::Tcp, Protocol::Udp, Protocol::Sctp]
            .into_iter()
            .find(|protocol| protocol.as_str().eq_ignore_ascii_case(text))
            .ok_or_else(|| Invalid("a protocol is tcp, udp or sctp".into()))
    }
}

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortRange {
    pub first: u16,
    pub last: u16,
}

impl PortRange {
    /// The API server's default. No API reports the real one.
    pub const NODE_PORTS: PortRange = PortRange {
        first: 30000,
        last: 32767,
    };

    pub fn contains(self, port: Port) -> bool {
        (self.first..=self.last).contains(&port.get())
    }

    pub fn only(port: Port) -> PortRange {
        PortRange {
            first: port.get(),
            last: port.get(),
        }
    }

    pub fn ports(self) -> impl DoubleEndedIterator<Item = Port> + Clone {
        (self.first..=self.last).filter_map(Port::new)
    }

    /// The smallest range that has both.
    pub fn joined(self, other: PortRange) -> PortRange {
        PortRange {
            first: self.first.min(other.first),
            last: self.last.max(other.last),
        }
    }

    pub fn size(self) -> u32 {
        (u32::from(self.last) + 1).saturating_sub(self.first.into())
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.first == self.last {
            write!(f, "{}", self.first)
        } else {
            write!(f, "{}-{}", self.first, self.last)
        }
    }
}

impl FromStr for PortRange {
    type Err = Invalid;

    /// Reads `8080` or `30000-32767`.
    fn from_str(text: &str) -> Result<PortRange, Invalid> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (first, last) = (
            first.trim().parse::<Port>()?.get(),
            last.trim().parse::<Port>()?.get(),
        );
        if first > last {
            return Err(Invalid(
                "a range goes from low to high, as in 30000-32767".into(),
            ));
        }
        Ok(PortRange { first, last })
    }
}

/// The ports that the kernel gives to sockets that ask for none.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ephemeral {
    /// `ip_local_port_range`
    pub range: PortRange,
    /// `ip_local_reserved_ports`
    pub reserved: Vec<PortRange>,
}

impl Default for Ephemeral {
    fn default() -> Ephemeral {
        Ephemeral {
            range: PortRange {
                first: 32768,
                last: 60999,
            },
            reserved: Vec::new(),
        }
    }
}

impl Ephemeral {
    pub fn hands_out(&self, port: Port) -> bool {
        self.range.contains(port) && !self.reserved.iter().any(|range| range.contains(port))
    }

    pub fn hands_out_any(&self, ports: PortRange) -> bool {
        let range = PortRange {
            first: ports.first.max(self.range.first),
            last: ports.last.min(self.range.last),
        };
        Ephemeral {
            range,
            reserved: self.reserved.clone(),
        }
        .size()
            > 0
    }

    /// Whether so many ports are 80% of those that it hands out.
    pub fn is_mostly_used_by(&self, ports: u32) -> bool {
        ports > 0 && u64::from(ports) * 5 >= u64::from(self.size()) * 4
    }

    /// How many ports it hands out.
    pub fn size(&self) -> u32 {
        let inside = |r: &PortRange| PortRange {
            first: r.first.max(self.range.first),
            last: r.last.min(self.range.last),
        };
        self.range
            .size()
            .saturating_sub(self.reserved.iter().map(|range| inside(range).size()).sum())
    }
}

/// A local address with its reach. `::ffff:a.b.c.d` is stored as `a.b.c.d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    ip: IpAddr,
    v6only: bool,
}

impl Address {
    /// The dual-stack wildcard, which covers every address.
    pub const ANY: Address = Address {
        ip: IpAddr::V6(Ipv6Addr::UNSPECIFIED),
        v6only: false,
    };

    /// `v6only` matters for `::` alone.
    pub fn new(ip: IpAddr, v6only: bool) -> Address {
        Address {
            ip: ip.to_canonical(),
            v6only: v6only && ip == Address::ANY.ip,
        }
    }

    pub fn ip(self) -> IpAddr {
        self.ip
    }

    pub fn is_v6only(self) -> bool {
        self.v6only
    }

    /// Whether traffic for `ip` reaches a socket bound here.
    pub fn covers(self, ip: IpAddr) -> bool {
        let ip = ip.to_canonical();
        match self.ip {
            own if !own.is_unspecified() => own == ip,
            IpAddr::V4(_) => ip.is_ipv4(),
            IpAddr::V6(_) => ip.is_ipv6() || !self.v6only,
        }
    }

    pub fn overlaps(self, other: Address) -> bool {
        self.covers(other.ip) || other.covers(self.ip)
    }
}

impl From<IpAddr> for Address {
    fn from(ip: IpAddr) -> Address {
        Address::new(ip, false)
    }
}

/// Where a socket is bound. Prints as `tcp 127.0.0.1:8888`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Binding {
    pub port: Port,
    pub protocol: Protocol,
    pub address: Address,
}

impl Binding {
    pub fn overlaps(self, other: Binding) -> bool {
        self.same_port(other) && self.address.overlaps(other.address)
    }

    pub fn same_port(self, other: Binding) -> bool {
        self.port == other.port && self.protocol == other.protocol
    }

    pub fn socket_address(self) -> SocketAddr {
        SocketAddr::new(self.address.ip, self.port.get())
    }
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.protocol, self.socket_address())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str, v6only: bool) -> Address {
        Address::new(text.parse().unwrap(), v6only)
    }

    #[test]
    fn wildcards_overlap_what_they_cover() {
        for (a, v6only, b, expected) in [
            ("::", false, "127.0.0.1", true),
            ("::", false, "0.0.0.0", true),
            ("::", true, "0.0.0.0", false),
            ("::", true, "::1", true),
            ("0.0.0.0", false, "::1", false),
            ("0.0.0.0", false, "::ffff:10.0.0.1", true),
            ("127.0.0.1", false, "10.0.0.1", false),
        ] {
            let (a, b) = (address(a, v6only), address(b, false));
            assert_eq!(
                (a.overlaps(b), b.overlaps(a)),
                (expected, expected),
                "{a:?} {b:?}"
            );
        }
    }

    #[test]
    fn reserved_ports_leave_the_ephemeral_range() {
        let reserved = ["22", "32000-32769", "49500"]
            .map(|text| text.parse().unwrap())
            .into();
        let ephemeral = Ephemeral {
            reserved,
            ..Ephemeral::default()
        };
        assert_eq!(ephemeral.size(), 28232 - 3);
        assert!(!ephemeral.hands_out(Port::new(49500).unwrap()));
        assert!(ephemeral.hands_out(Port::new(49501).unwrap()));
    }

    #[test]
    fn bad_ranges_are_refused() {
        for text in ["", "0", "65536", "9-1", "1-", "a-b"] {
            assert!(text.parse::<PortRange>().is_err(), "{text}");
        }
    }
}
