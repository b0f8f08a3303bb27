//! TLS to the collector. The files are read for each push, so a renewed Secret needs no restart.

use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};

use super::variables::Variable;
use crate::Error;

/// Whom to trust, and with which certificate to answer.
pub(super) struct Tls {
    pub(super) server: ServerName<'static>,
    authority: Option<Variable>,
    /// The certificate and its key.
    client: Option<(Variable, Variable)>,
}

impl Tls {
    pub(super) fn new(
        endpoint: &Variable,
        host: &str,
        authority: Option<Variable>,
        certificate: Option<Variable>,
        key: Option<Variable>,
    ) -> Result<Tls, Error> {
        let client = match (certificate, key) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (Some(certificate), None) => {
                return Err(certificate.refuse("it needs OTEL_EXPORTER_OTLP_CLIENT_KEY too"));
            }
            (None, Some(key)) => {
                return Err(key.refuse("it needs OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE too"));
            }
            (None, None) => None,
        };
        let server =
            ServerName::try_from(host.to_owned()).map_err(|error| endpoint.refuse(error))?;
        let tls = Tls {
            server,
            authority,
            client,
        };
        tls.config().map(|_| tls)
    }

    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but it is the one provider in the binary"
    )]
    pub(super) fn config(&self) -> Result<ClientConfig, Error> {
        let builder =
            ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
                .with_safe_default_protocol_versions()
                .map_err(|error| Error(format!("cannot set up TLS: {error}")))?
                .with_root_certificates(self.roots()?);
        let Some((certificate, key)) = &self.client else {
            return Ok(builder.with_no_client_auth());
        };
        let secret = PrivateKeyDer::from_pem_file(&key.value).map_err(|error| key.refuse(error))?;
        builder
            .with_client_auth_cert(certificates(certificate)?, secret)
            .map_err(|error| key.refuse(error))
    }

    fn roots(&self) -> Result<RootCertStore, Error> {
        let mut roots = RootCertStore::empty();
        if let Some(file) = &self.authority {
            for certificate in certificates(file)? {
                roots.add(certificate).map_err(|error| file.refuse(error))?;
            }
        } else if roots
            .add_parsable_certificates(rustls_native_certs::load_native_certs().certs)
            .0
            == 0
        {
            return Err(Error(
                "the system has no CA certificates: set OTEL_EXPORTER_OTLP_CERTIFICATE".into(),
            ));
        }
        Ok(roots)
    }
}

fn certificates(file: &Variable) -> Result<Vec<CertificateDer<'static>>, Error> {
    match CertificateDer::pem_file_iter(&file.value)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
    {
        Ok(certificates) if certificates.is_empty() => {
            Err(file.refuse("the file holds no PEM certificate"))
        }
        result => result.map_err(|error| file.refuse(error)),
    }
}
