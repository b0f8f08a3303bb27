//! Kubeconfigs, where kube reads them otherwise than kubectl does.

use std::path::{Path, PathBuf};

use kube::config::{Cluster, KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::error::ConnectError;
use super::proxy;
use super::server::{EXPECTED_URL, server_url};
use crate::error::one_line;

/// An empty `current-context` is none, so that a later file's counts.
pub(super) fn read(path: &Path) -> Result<Kubeconfig, KubeconfigError> {
    let mut file = Kubeconfig::read_from(path)?;
    file.current_context.take_if(|name| name.is_empty());
    Ok(file)
}

/// `given`, or else those that exist of the files in `$KUBECONFIG` or of `~/.kube/config`.
pub(super) fn merged(given: Option<&Path>) -> Result<Kubeconfig, ConnectError> {
    let listed = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let mut paths: Vec<PathBuf> = match (given, listed) {
        (Some(path), _) => vec![path.into()],
        (None, Some(paths)) => std::env::split_paths(&paths).collect(),
        (None, None) => Vec::from_iter(std::env::home_dir().map(|it| it.join(".kube/config"))),
    };
    paths.retain(|path| given.is_some() || path.exists());
    paths
        .iter()
        .try_fold(Kubeconfig::default(), |merged, path| {
            let what = format!("cannot use the kubeconfig {}", path.display());
            let merged = read(path).and_then(|file| merged.merge(file));
            merged.map_err(|error| ConnectError::new(&what, &error))
        })
}

/// The settings of `context`, or of the current one. `server` replaces its address, and `what` begins an error.
pub(super) async fn choose(
    mut file: Kubeconfig,
    context: Option<&str>,
    server: Option<http::Uri>,
    what: &str,
) -> Result<kube::Config, ConnectError> {
    let refuse = |cause: String| ConnectError(format!("{}: {cause}", one_line(what)));
    let name = context.or(file.current_context.as_deref());
    let name = name.ok_or_else(|| refuse("it has no current-context".into()))?;
    let Some(chosen) = file.contexts.iter().find(|known| known.name == name) else {
        let name = one_line(name);
        return Err(ConnectError(format!(
            "the kubeconfig has no context \"{name}\""
        )));
    };
    let options = KubeConfigOptions {
        context: Some(name.into()),
        ..KubeConfigOptions::default()
    };
    let name = chosen.context.as_ref().map_or("", |it| &it.cluster);
    let cluster = file.clusters.iter_mut().find(|known| known.name == name);
    let cluster = cluster.and_then(|it| it.cluster.as_mut());
    let cluster =
        cluster.ok_or_else(|| refuse(format!("it has no cluster \"{}\"", one_line(name))))?;

    let server = server
        .map_or_else(|| server_of(cluster), Ok)
        .map_err(refuse)?;
    cluster.server = Some(server.to_string());
    // kube reports one that is no URL.
    let named_proxy = cluster.proxy_url.as_ref().and_then(|it| it.parse().ok());
    let config = kube::Config::from_custom_kubeconfig(file, &options).await;
    let mut config = config.map_err(|error| ConnectError::new(what, &error))?;
    config.proxy_url = proxy::choose(named_proxy, &config).map_err(refuse)?;
    Ok(config)
}

/// With no scheme it is HTTPS if the cluster has settings for TLS. Plain text is never guessed.
fn server_of(cluster: &Cluster) -> Result<http::Uri, String> {
    let given = cluster.server.as_deref().unwrap_or_default();
    let has_tls = cluster.certificate_authority.is_some()
        || cluster.certificate_authority_data.is_some()
        || cluster.insecure_skip_tls_verify == Some(true);
    let url = if has_tls && !given.contains("://") {
        server_url(&format!("https://{given}"))
    } else {
        server_url(given)
    };
    url.ok_or_else(|| format!("its server is \"{}\"; {EXPECTED_URL}", one_line(given)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_with_no_scheme_is_https_or_an_error() {
        for (server, has_authority, expected) in [
            ("10.0.0.1:6443", true, Some("https://10.0.0.1:6443/")),
            (
                "api.example/k8s/one",
                true,
                Some("https://api.example/k8s/one"),
            ),
            (
                "http://localhost:8001",
                true,
                Some("http://localhost:8001/"),
            ),
            ("localhost:8001", false, None),
            ("/api", true, None),
            ("", true, None),
        ] {
            let cluster = Cluster {
                server: Some(server.into()),
                certificate_authority: has_authority.then(|| "ca.crt".into()),
                ..Cluster::default()
            };
            let url = server_of(&cluster).ok().map(|url| url.to_string());
            assert_eq!(url.as_deref(), expected, "{server}");
        }
    }
}
