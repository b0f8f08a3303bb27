//! Finding the API server and its credentials.

mod certificate;
mod error;
mod kubeconfig;
mod proxy;
mod server;

use std::path::{Path, PathBuf};
use std::time::Duration;

use kube::client::AuthError;
use kube::config::ExecConfig;

pub use self::error::ConnectError;
pub use self::proxy::tidied_proxy_variables;
use self::server::server_address;
use crate::Cluster;
use crate::client::{PATIENCE, client};
use crate::error::{one_line, root_cause};

const SERVICE_ACCOUNT_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

/// kubectl's flags that choose a cluster and say how to ask it.
#[derive(Debug, Default)]
pub struct UserOptions {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// The user to act as.
    pub user: Option<String>,
    /// The groups to act as.
    pub groups: Vec<String>,
    /// For the whole of each request, with zero for no limit. Without it, only a silence ends one.
    pub request_timeout: Option<Duration>,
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
    let config = match kubeconfig {
        Some(path) => {
            let what = format!("cannot use --kubeconfig {}", path.display());
            let file = kubeconfig::read(path).map_err(|error| ConnectError::new(&what, &error))?;
            Some(kubeconfig::choose(file, None, address, &what).await?)
        }
        None => service_account(address)?,
    };
    config.map(|it| Cluster::new(it, PATIENCE)).transpose()
}

/// Finds the cluster as kubectl does: `--kubeconfig`, `$KUBECONFIG`, `~/.kube/config`, then the pod's service account.
/// None if none of them exists.
pub async fn connect_as_user(options: &UserOptions) -> Result<Option<Cluster>, ConnectError> {
    let merged = kubeconfig::merged(options.kubeconfig.as_deref())?;
    let context = options.context.as_deref();
    let is_chosen = options.kubeconfig.is_some() || context.is_some();
    let config = if is_chosen || merged.current_context.is_some() {
        Some(kubeconfig::choose(merged, context, None, "cannot use the kubeconfig").await?)
    } else {
        service_account(None)?
    };
    let Some(mut config) = config else {
        return Ok(None);
    };
    let identity = &mut config.auth_info;
    if options.user.is_some() {
        identity.impersonate.clone_from(&options.user);
    }
    if !options.groups.is_empty() {
        if identity.impersonate.is_none() {
            return Err(ConnectError(
                "--as-group needs a user: give --as too".into(),
            ));
        }
        identity.impersonate_groups = Some(options.groups.clone());
    }
    let limit = (options.request_timeout).map(|it| if it.is_zero() { Duration::MAX } else { it });
    let mut cluster = Cluster::new(config, limit.unwrap_or(PATIENCE))?;
    cluster.request_timeout = limit.unwrap_or(Duration::MAX);
    Ok(Some(cluster))
}

/// Outside a pod, `address` is asked with no credentials.
fn service_account(address: Option<http::Uri>) -> Result<Option<kube::Config>, ConnectError> {
    let has_token = Path::new(SERVICE_ACCOUNT_TOKEN).exists();
    let config = match address {
        Some(address) if has_token => kube::Config::incluster_dns().map(|mut config| {
            config.cluster_url = address;
            config
        }),
        Some(address) => Ok(kube::Config::new(address)),
        None if has_token && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
            kube::Config::incluster_env()
        }
        None => return Ok(None),
    };
    let refuse = |error| ConnectError::new("cannot use the pod's service account", &error);
    config.map(Some).map_err(refuse)
}

impl Cluster {
    fn new(config: kube::Config, patience: Duration) -> Result<Cluster, ConnectError> {
        let client = certificate::of_any_version(|| client(config.clone(), patience));
        client.map(Cluster::with).map_err(|error| {
            ConnectError(match (&error, &config.auth_info.exec) {
                (kube::Error::Auth(error), Some(plugin)) => plugin_failure(plugin, error),
                _ => format!(
                    "cannot set up a client for {}: {}",
                    config.cluster_url,
                    root_cause(&error)
                ),
            })
        })
    }
}

/// kube's own words do not name a missing plugin, and quote a plugin's output, which holds credentials.
fn plugin_failure(plugin: &ExecConfig, error: &AuthError) -> String {
    let what = match error {
        AuthError::AuthExecStart(error) if error.kind() == std::io::ErrorKind::NotFound => {
            match &plugin.install_hint {
                Some(hint) => format!("is not installed: {}", one_line(hint)),
                None => "is not installed".into(),
            }
        }
        AuthError::AuthExecStart(error) => format!("cannot be run: {error}"),
        AuthError::AuthExecRun { out, .. } => {
            let said = one_line(&String::from_utf8_lossy(&out.stderr));
            let failure = format!("failed ({}): {said}", out.status);
            failure.trim_end_matches(": ").into()
        }
        AuthError::AuthExecParse(_) => "printed no ExecCredential".into(),
        _ => format!("gave no credential: {}", one_line(&error.to_string())),
    };
    let name = one_line(plugin.command.as_deref().unwrap_or_default());
    format!("the kubeconfig's credential plugin \"{name}\" {what}")
}

#[cfg(test)]
mod tests {
    use super::*;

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
