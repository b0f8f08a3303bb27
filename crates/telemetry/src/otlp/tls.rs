//! TLS to the collector, whose variables the exporter does not read. The files are read for each push, so a
//! renewed Secret needs no restart.

use std::sync::Arc;

use hyper_rustls::HttpsConnectorBuilder;
use hyper_rustls::builderstates::WantsProtocols1;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::variables::{Variable, Variables};
use crate::Error;

/// Whom to trust, and with which certificate to answer.
pub(super) enum Tls {
    Off,
    On {
        authority: Option<Variable>,
        /// The certificate and its key.
        client: Option<(Variable, Variable)>,
    },
}

impl Tls {
    pub(super) fn read(variables: &Variables) -> Result<Tls, Error> {
        let client = match ["CLIENT_CERTIFICATE", "CLIENT_KEY"].map(|name| variables.option(name)) {
            [Some(certificate), Some(key)] => Some((certificate, key)),
            [Some(certificate), None] => {
                return Err(certificate.refuse("it needs OTEL_EXPORTER_OTLP_CLIENT_KEY too"));
            }
            [None, Some(key)] => {
                return Err(key.refuse("it needs OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE too"));
            }
            [None, None] => None,
        };
        let authority = variables.option("CERTIFICATE");
        let tls = Tls::On { authority, client };
        tls.config().map(|_| tls)
    }

    pub(super) fn connector(&self) -> Result<HttpsConnectorBuilder<WantsProtocols1>, Error> {
        let builder = HttpsConnectorBuilder::new().with_tls_config(self.config()?);
        Ok(builder.https_or_http())
    }

    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but it is the one provider in the binary"
    )]
    fn config(&self) -> Result<ClientConfig, Error> {
        let builder =
            ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
                .with_safe_default_protocol_versions()
                .map_err(|error| Error(format!("cannot set up TLS: {error}")))?
                .with_root_certificates(self.roots()?);
        let Tls::On {
            client: Some((certificate, key)),
            ..
        } = self
        else {
            return Ok(builder.with_no_client_auth());
        };
        let secret = PrivateKeyDer::from_pem_file(&key.value).map_err(|error| key.refuse(error))?;
        builder
            .with_client_auth_cert(certificates(certificate)?, secret)
            .map_err(|error| key.refuse(error))
    }

    fn roots(&self) -> Result<RootCertStore, Error> {
        let mut roots = RootCertStore::empty();
        let Tls::On { authority, .. } = self else {
            return Ok(roots);
        };
        if let Some(file) = authority {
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
