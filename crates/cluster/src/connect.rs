//! Finding the API server and its credentials.

use std::path::{Path, PathBuf};

use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::Cluster;
use crate::api::{Api, one_line, root_cause};

const SERVICE_ACCOUNT_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

/// One line that names the setting or file at fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConnectError(String);

impl ConnectError {
    fn new(what: &str, error: &dyn std::error::Error) -> ConnectError {
        // A YAML error goes on to quote the file, which holds credentials.
        let first_line = error
            .to_string()
            .lines()
            .next()
            .map(one_line)
            .unwrap_or_default();
        ConnectError(format!("{}: {first_line}", one_line(what)))
    }
}

/// Uses `kubeconfig`, or else the pod's service account, and never `~/.kube/config` or `$KUBECONFIG`. `api_server`
/// replaces the address of either. None if there is none of the three. It reads files, and does no network I/O.
pub async fn connect(
    api_server: Option<&str>,
    kubeconfig: Option<&Path>,
) -> Result<Option<Cluster>, ConnectError> {
    let address = api_server
        .filter(|text| !text.is_empty())
        .map(server_address)
        .transpose()?;
    let in_pod = || {
        (address.is_some() || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some())
            && Path::new(SERVICE_ACCOUNT_TOKEN).exists()
    };
    let mut config = match (kubeconfig, &address) {
        (Some(path), _) => {
            let what = format!("cannot use --kubeconfig {}", path.display());
            let file =
                Kubeconfig::read_from(path).map_err(|error| ConnectError::new(&what, &error))?;
            let config =
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
            config.map_err(|error| ConnectError::new(&what, &error))?
        }
        (None, _) if in_pod() => {
            let config = if address.is_some() {
                kube::Config::incluster_dns()
            } else {
                kube::Config::incluster_env()
            };
            config.map_err(|error| {
                ConnectError::new("cannot use the pod's service account", &error)
            })?
        }
        (None, Some(address)) => kube::Config::new(address.clone()),
        (None, None) => return Ok(None),
    };
    if let Some(address) = address {
        config.cluster_url = address;
    }
    Cluster::new(config).map(Some)
}

/// Finds the cluster as kubectl does: `kubeconfig`, `$KUBECONFIG`, `~/.kube/config`, then the pod's service account.
/// None if none of them exists.
pub async fn connect_as_user(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> Result<Option<Cluster>, ConnectError> {
    let paths: Vec<PathBuf> = match (
        kubeconfig,
        std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()),
    ) {
        (Some(path), _) => vec![path.into()],
        (None, Some(paths)) => std::env::split_paths(&paths)
            .filter(|path| path.exists())
            .collect(),
        (None, None) => std::env::home_dir()
            .map(|home| home.join(".kube/config"))
            .filter(|it| it.exists())
            .into_iter()
            .collect(),
    };
    let mut merged = Kubeconfig::default();
    for path in &paths {
        let file = Kubeconfig::read_from(path).and_then(|file| merged.merge(file));
        merged = file.map_err(|error| {
            ConnectError::new(
                &format!("cannot use the kubeconfig {}", path.display()),
                &error,
            )
        })?;
    }
    let has_context = merged
        .current_context
        .as_ref()
        .is_some_and(|name| !name.is_empty());
    if kubeconfig.is_none() && context.is_none() && !has_context {
        return connect(None, None).await;
    }
    if let Some(name) =
        context.filter(|name| !merged.contexts.iter().any(|known| known.name == *name))
    {
        return Err(ConnectError(format!(
            "the kubeconfig has no context \"{}\"",
            one_line(name)
        )));
    }
    let options = KubeConfigOptions {
        context: context.map(String::from),
        ..KubeConfigOptions::default()
    };
    let config = kube::Config::from_custom_kubeconfig(merged, &options).await;
    let config = config.map_err(|error| ConnectError::new("cannot use the kubeconfig", &error))?;
    Cluster::new(config).map(Some)
}

fn server_address(text: &str) -> Result<http::Uri, ConnectError> {
    let has_good_port = |authority: &http::uri::Authority| {
        authority.as_str() == authority.host() || authority.port_u16().is_some_and(|port| port != 0)
    };
    let is_server = |uri: &http::Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri
                .authority()
                .is_some_and(|authority| !authority.host().is_empty() && has_good_port(authority))
    };
    text.parse().ok().filter(is_server).ok_or_else(|| {
        ConnectError(format!(
            "cannot use --api-server \"{}\": expected a URL such as https://10.0.0.1:6443",
            one_line(text)
        ))
    })
}

impl Cluster {
    fn new(config: kube::Config) -> Result<Cluster, ConnectError> {
        let server = config.cluster_url.clone();
        let api = Api::new(config).map_err(|error| {
            ConnectError(format!(
                "cannot set up a client for {server}: {}",
                root_cause(&error)
            ))
        })?;
        Ok(Cluster::with(api))
    }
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

    #[tokio::test]
    async fn a_missing_kubeconfig_is_named_in_one_line() {
        let error = connect(None, Some(Path::new("/no/such/file")))
            .await
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.starts_with("cannot use --kubeconfig /no/such/file: ") && !error.contains('\n'),
            "{error}"
        );
    }
}
