//! The API server's address.

use super::error::ConnectError;
use crate::error::one_line;

pub(super) const EXPECTED_URL: &str = "expected a URL such as https://10.0.0.1:6443";

/// None unless it has a scheme, a host and no bad port.
pub(super) fn server_url(text: &str) -> Option<http::Uri> {
    let url: http::Uri = text.parse().ok()?;
    let authority = url.authority()?;
    let has_good_port = authority.as_str() == authority.host()
        || authority.port_u16().is_some_and(|port| port != 0);
    let is_server = matches!(url.scheme_str(), Some("http" | "https"))
        && !authority.host().is_empty()
        && has_good_port;
    is_server.then_some(url)
}

pub(super) fn server_address(text: &str) -> Result<http::Uri, ConnectError> {
    server_url(text).ok_or_else(|| {
        let text = one_line(text);
        ConnectError(format!(
            "cannot use --api-server \"{text}\": {EXPECTED_URL}"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_needs_a_scheme_a_host_and_a_real_port() {
        for text in [
            "https://10.0.0.1:6443",
            "https://[2001:db8::1]",
            "http://api.example/prefix",
        ] {
            assert!(server_address(text).is_ok(), "{text}");
        }
        for text in [
            "10.0.0.1:6443",
            "ftp://a",
            "https://",
            "https://a:99999",
            "https://a:b",
            "https://a b",
        ] {
            assert!(server_address(text).is_err(), "{text}");
        }
    }
}
