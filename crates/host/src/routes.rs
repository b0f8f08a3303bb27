//! A namespace's main routing table.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

struct Route {
    network: IpAddr,
    prefix: u32,
    has_gateway: bool,
}

impl Route {
    fn covers(&self, ip: IpAddr) -> bool {
        let shared_bits = match (self.network, ip) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => return false,
        };
        shared_bits >= self.prefix
    }

    /// The kernel prints each address as a number in the machine's byte order.
    fn of_ipv4(line: &str) -> Option<Route> {
        let field = |index| u32::from_str_radix(line.split('\t').nth(index)?, 16).ok();
        Some(Route {
            network: Ipv4Addr::from(field(1)?.to_ne_bytes()).into(),
            prefix: field(7)?.count_ones(),
            has_gateway: field(2)? != 0,
        })
    }

    fn of_ipv6(line: &str) -> Option<Route> {
        let field = |index| u128::from_str_radix(line.split(' ').nth(index)?, 16).ok();
        Some(Route {
            network: Ipv6Addr::from_bits(field(0)?).into(),
            prefix: field(1)? as u32,
            has_gateway: field(4)? != 0,
        })
    }
}

/// The routes of both families.
pub(crate) struct Routes(Vec<Route>);

impl Routes {
    /// From the texts of `net/route` and `net/ipv6_route`.
    pub(crate) fn of(ipv4: &str, ipv6: &str) -> Routes {
        let ipv4 = ipv4.lines().filter_map(Route::of_ipv4);
        Routes(
            ipv4.chain(ipv6.lines().filter_map(Route::of_ipv6))
                .collect(),
        )
    }

    /// Whether `ip` is reached with no gateway, and on a network that `outer` is not on.
    pub(crate) fn is_on_inner_link(&self, ip: IpAddr, outer: IpAddr) -> bool {
        let best = self
            .0
            .iter()
            .filter(|it| it.covers(ip))
            .max_by_key(|it| it.prefix);
        best.is_some_and(|it| !it.has_gateway && !it.covers(outer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bridges_addresses_are_on_an_inner_link() {
        let hex = |ip: [u8; 4]| format!("{:08X}", u32::from_ne_bytes(ip));
        let line = |network, gateway, mask| {
            format!(
                "dev\t{}\t{}\t0001\t0\t0\t0\t{}\t0\t0\t0\n",
                hex(network),
                hex(gateway),
                hex(mask)
            )
        };
        let ipv4 = [
            line([0; 4], [192, 0, 2, 1], [0; 4]),
            line([192, 0, 2, 0], [0; 4], [255, 255, 255, 0]),
            line([10, 244, 0, 0], [0; 4], [255, 255, 255, 0]),
            line([10, 244, 0, 64], [192, 0, 2, 11], [255, 255, 255, 192]),
        ];
        let none = "0".repeat(32);
        let ipv6 = format!(
            "fd000244{} 40 {none} 00 {none} 00000100 00000001 00000000 00000001     cni0\n",
            &none[8..]
        );
        let routes = Routes::of(&ipv4.concat(), &ipv6);
        for (ip, outer, expected) in [
            ("10.244.0.4", "192.0.2.10", true),
            ("10.244.0.70", "192.0.2.10", false),
            ("192.0.2.77", "192.0.2.10", false),
            ("10.244.1.4", "192.0.2.10", false),
            ("fd00:244::4", "2001:db8::10", true),
            ("fd00:245::4", "2001:db8::10", false),
        ] {
            assert_eq!(
                routes.is_on_inner_link(ip.parse().unwrap(), outer.parse().unwrap()),
                expected,
                "{ip}"
            );
        }
    }
}
