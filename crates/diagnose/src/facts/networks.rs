//! Which callers are kept as networks. A public address can be personal data, and a public port has very many.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use portwatch_model::Remote;

/// Beside RFC 1918's, clusters take their pods' addresses from these.
const NOT_PUBLIC: [(IpAddr, u32); 12] = [
    v4(0, 0, 8),
    v4(10, 0, 8),
    v4(100, 64, 10),
    v4(127, 0, 8),
    v4(169, 254, 16),
    v4(172, 16, 12),
    v4(192, 168, 16),
    v4(198, 18, 15),
    v4(240, 0, 4),
    v6(0, 16),
    v6(0xfc00, 7),
    v6(0xfe80, 9),
];

const fn v4(first: u8, second: u8, prefix: u32) -> (IpAddr, u32) {
    (IpAddr::V4(Ipv4Addr::new(first, second, 0, 0)), prefix)
}

const fn v6(first: u16, prefix: u32) -> (IpAddr, u32) {
    (
        IpAddr::V6(Ipv6Addr::new(first, 0, 0, 0, 0, 0, 0, 0)),
        prefix,
    )
}

fn masked(ip: IpAddr, prefix: u32) -> IpAddr {
    match ip {
        IpAddr::V4(ip) => Ipv4Addr::from_bits(ip.to_bits() & !(u32::MAX >> prefix)).into(),
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() & !(u128::MAX >> prefix)).into(),
    }
}

/// Whether they are in one /16 or /48, as a cluster's pods mostly are.
pub(crate) fn are_near(a: IpAddr, b: IpAddr) -> bool {
    let prefix = if a.is_ipv4() { 16 } else { 48 };
    a.is_ipv4() == b.is_ipv4() && masked(a, prefix) == masked(b, prefix)
}

/// The network of a public address. One that is near the node's or the callee's `own` may be a pod's or a node's, and has none.
pub(crate) fn public_network(ip: IpAddr, mut own: impl Iterator<Item = IpAddr>) -> Option<IpAddr> {
    let is_in = |network: IpAddr, prefix| {
        network.is_ipv4() == ip.is_ipv4() && masked(ip, prefix) == masked(network, prefix)
    };
    let is_public = !NOT_PUBLIC
        .iter()
        .any(|(network, prefix)| is_in(*network, *prefix));
    (is_public && !own.any(|it| are_near(ip, it))).then(|| masked(ip, Remote::prefix(ip)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_public_address_that_is_far_from_the_clusters_own_is_a_network() {
        let own = ["192.0.2.10", "2001:db8:7::10"].map(|it| it.parse().unwrap());
        for (ip, network) in [
            ("203.0.113.77", Some("203.0.113.0")),
            ("172.32.0.9", Some("172.32.0.0")),
            ("2001:db8:8:1::5", Some("2001:db8:8::")),
            ("192.0.2.11", None),
            ("2001:db8:7:1::5", None),
            ("172.31.255.9", None),
            ("100.127.0.9", None),
            ("fd00:244::9", None),
        ] {
            let found = public_network(ip.parse().unwrap(), own.into_iter());
            assert_eq!(found.map(|it| it.to_string()).as_deref(), network, "{ip}");
        }
    }
}
