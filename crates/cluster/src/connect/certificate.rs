//! Client certificates of X.509 version 1, which MicroK8s issues and the API server accepts.
//!
//! rustls parses a client's own certificate only to compare it with the key, and knows only version 3. It skips that
//! for a key that does not tell its public half. kube takes no TLS settings but the process's provider, so the
//! provider hands out such keys once a certificate has turned out to need it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustls::crypto::{CryptoProvider, KeyProvider, ring};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};

use crate::error::root_cause;

static KEYS: Keys = Keys {
    skips_comparison: AtomicBool::new(false),
};

/// Runs `build`, and again without the comparison if the certificate's version is what stops it.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it is the one provider in the binary"
)]
pub(super) fn of_any_version<T>(build: impl Fn() -> kube::Result<T>) -> kube::Result<T> {
    let provider = CryptoProvider {
        key_provider: &KEYS,
        ..ring::default_provider()
    };
    // It fails only if an earlier call has done it.
    let _ = provider.install_default();
    match build() {
        // rustls gives this cause as text alone.
        Err(error) if root_cause(&error).contains("UnsupportedCertVersion") => {
            KEYS.skips_comparison.store(true, Ordering::Relaxed);
            build()
        }
        result => result,
    }
}

#[derive(Debug)]
struct Keys {
    skips_comparison: AtomicBool,
}

impl KeyProvider for Keys {
    fn load_private_key(
        &self,
        der: PrivateKeyDer<'static>,
    ) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        let key = ring::sign::any_supported_type(&der)?;
        if self.skips_comparison.load(Ordering::Relaxed) {
            return Ok(Arc::new(UncomparedKey(key)));
        }
        Ok(key)
    }
}

#[derive(Debug)]
struct UncomparedKey(Arc<dyn SigningKey>);

impl SigningKey for UncomparedKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}
