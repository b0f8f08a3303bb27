//! A port as it is typed.

use std::str::FromStr;

use portwatch_diagnose::answers::PortFilter;
use portwatch_model::{Invalid, Port, Protocol};

/// `8888`, or `53/udp`.
#[derive(Clone, Copy, Debug)]
pub(super) struct PortQuery {
    pub(super) port: Port,
    /// None for all.
    pub(super) protocol: Option<Protocol>,
}

impl FromStr for PortQuery {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<PortQuery, Invalid> {
        let (port, protocol) = text
            .split_once('/')
            .map_or((text, None), |(port, protocol)| (port, Some(protocol)));
        Ok(PortQuery {
            port: port.parse()?,
            protocol: protocol.map(str::parse).transpose()?,
        })
    }
}

impl std::fmt::Display for PortQuery {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.protocol {
            Some(protocol) => write!(f, "{}/{protocol}", self.port),
            None => self.port.fmt(f),
        }
    }
}

impl From<PortQuery> for PortFilter {
    fn from(query: PortQuery) -> PortFilter {
        PortFilter {
            port: Some(query.port),
            protocol: query.protocol,
        }
    }
}
