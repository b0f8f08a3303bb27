//! Which proxy leads to the API server, where kube's rules differ from kubectl's.

use std::net::IpAddr;

use http::Uri;

/// The proxy variables that kubectl accepts and kube would refuse, each with a value that means the same to both.
/// kube reads them from the environment alone, so the caller must set them there before it connects.
pub fn tidied_proxy_variables() -> Vec<(&'static str, String)> {
    let tidied = |name| {
        let value = std::env::var(name).ok()?;
        let tidy = tidy(name, &value);
        (tidy != value).then_some((name, tidy))
    };
    let names = ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"];
    names.into_iter().filter_map(tidied).collect()
}

fn tidy(name: &str, value: &str) -> String {
    if name.eq_ignore_ascii_case("NO_PROXY") {
        // `NO_PROXY=$NO_PROXY,.internal` leaves an empty entry.
        let entries = value.split(',').filter(|entry| !entry.trim().is_empty());
        entries.collect::<Vec<_>>().join(",")
    } else if value.is_empty() || value.contains("://") {
        value.into()
    } else {
        format!("http://{value}")
    }
}

/// The kubeconfig's `proxy-url` always counts, whatever `NO_PROXY` says. The environment's proxy, which kube has
/// put in `config`, is never for loopback.
pub(super) fn choose(named: Option<Uri>, config: &kube::Config) -> Result<Option<Uri>, String> {
    let (source, proxy) = match (named, &config.proxy_url) {
        (Some(proxy), _) => ("proxy-url", proxy),
        (None, Some(proxy)) if !is_loopback(&config.cluster_url) => ("HTTPS_PROXY", proxy.clone()),
        _ => return Ok(None),
    };
    match (proxy.scheme_str(), proxy.authority()) {
        (Some("socks5" | "socks5h"), Some(authority)) if authority.port().is_none() => {
            Ok(format!("socks5://{}:1080", authority.host()).parse().ok())
        }
        (Some("http" | "https" | "socks5" | "socks5h"), _) => Ok(Some(proxy)),
        // The URL is not shown, as it may hold a password.
        _ => Err(format!(
            "{source} must begin with http://, https:// or socks5://"
        )),
    }
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let address = host.parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|it| it.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_get_a_scheme_and_lose_empty_entries() {
        for (name, value, expected) in [
            ("HTTPS_PROXY", "proxy:3128/", "http://proxy:3128/"),
            ("https_proxy", "socks5://proxy", "socks5://proxy"),
            ("HTTPS_PROXY", "", ""),
            ("NO_PROXY", ",a, ,.b,", "a,.b"),
            ("no_proxy", ",", ""),
        ] {
            assert_eq!(tidy(name, value), expected);
        }
    }

    #[test]
    fn only_the_kubeconfigs_own_proxy_leads_to_loopback() {
        let offered = "http://offered:3128/";
        for (server, named, expected) in [
            ("https://api.example", None, Some(offered)),
            ("https://127.0.0.2:6443", None, None),
            ("https://[::1]:6443", None, None),
            ("https://localhost", None, None),
            (
                "https://localhost",
                Some("http://named"),
                Some("http://named/"),
            ),
            (
                "https://a",
                Some("socks5://named"),
                Some("socks5://named:1080/"),
            ),
        ] {
            let mut config = kube::Config::new(server.parse().unwrap());
            config.proxy_url = offered.parse().ok();
            let proxy = choose(named.map(|it| it.parse().unwrap()), &config).unwrap();
            assert_eq!(
                proxy.map(|it| it.to_string()).as_deref(),
                expected,
                "{server}"
            );
        }
    }

    #[test]
    fn a_proxy_of_another_kind_is_refused_without_its_password() {
        let config = kube::Config::new("https://a".parse().unwrap());
        let error = choose("socks4://me:secret@proxy".parse().ok(), &config).unwrap_err();
        assert_eq!(
            error,
            "proxy-url must begin with http://, https:// or socks5://"
        );
    }
}
