//! The cluster key: one self-signed certificate and its private key. Both ends of every connection
//! present it, and trust nothing else.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::time_provider::TimeProvider;
use tokio_rustls::rustls::version::TLS13;
use tokio_rustls::rustls::{self, CertificateError, ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::store::cannot;
use crate::store::secrets::create_secret;
use crate::work::path::shown;
use crate::work::read_up_to;

/// The name in every cluster's certificate. What tells clusters apart is the key.
pub const CERTIFIED_NAME: &str = "cluster.evenkeel";

/// A key that we make has under 1 KiB.
const LARGEST_FILE: u64 = 64 << 10;

#[derive(Clone)]
pub struct ClusterKey {
    pub(super) acceptor: TlsAcceptor,
    pub(super) connector: TlsConnector,
}

impl ClusterKey {
    /// Reads the key at `path`, making one if there is none.
    pub fn load(path: &Path) -> io::Result<Self> {
        if !path.exists() {
            create(path).map_err(cannot("create the cluster key", path))?;
        }
        let pem = File::open(path).and_then(|file| read_up_to(LARGEST_FILE, file));
        let pem = pem.map_err(cannot("read the cluster key", path))?;
        let key = Self::parse(&pem).map_err(|error| {
            io::Error::other(format!("{} is not a cluster key ({error}); copy the key again", shown(path)))
        })?;
        if fs::metadata(path)?.permissions().mode() & 0o077 != 0 {
            tracing::warn!(
                "other users can read the cluster key {}, and so run jobs as you; `chmod 600` it",
                shown(path)
            );
        }
        Ok(key)
    }

    fn parse(pem: &[u8]) -> Result<Self, Box<dyn std::error::Error>> {
        let (certificate, key) = (CertificateDer::from_pem_slice(pem)?, PrivateKeyDer::from_pem_slice(pem)?);
        let mut trusted = RootCertStore::empty();
        trusted.add(certificate.clone())?;
        let trusted = Arc::new(trusted);

        // The provider that replaces it takes tens of milliseconds to seed itself, in every client, unless it is built
        // with a variable that `cargo install` cannot set for us.
        #[allow(deprecated, reason = "it only lacks post-quantum key exchange")]
        let usual = ring::default_provider();
        // Its first choice, P-384, takes over a millisecond.
        let provider = Arc::new(CryptoProvider { kx_groups: vec![ring::kx_group::X25519], ..usual });
        let verifier = WebPkiClientVerifier::builder_with_provider(trusted.clone(), provider.clone()).build()?;
        let clock = Arc::new(StoppedClock::within_dates_of(&certificate, &*verifier));
        let mut server = ServerConfig::builder_with_details(provider.clone(), clock.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate.clone()], key.clone_key())?;
        server.send_tls13_tickets = 0;
        let client = ClientConfig::builder_with_details(provider, clock)
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(trusted)
            .with_client_auth_cert(vec![certificate], key)?;
        Ok(Self { acceptor: Arc::new(server).into(), connector: Arc::new(client).into() })
    }
}

/// The time that TLS is told. The one certificate that we trust is trusted for as long as the file is
/// there, so its dates mean nothing, and a machine whose clock is wrong must still be let in.
#[derive(Debug)]
struct StoppedClock(UnixTime);

impl StoppedClock {
    fn within_dates_of(certificate: &CertificateDer, verifier: &dyn ClientCertVerifier) -> Self {
        // rustls gives a certificate's first day only in the error for a time before it.
        let earliest = UnixTime::since_unix_epoch(Duration::ZERO);
        match verifier.verify_client_cert(certificate, &[], earliest) {
            Err(rustls::Error::InvalidCertificate(CertificateError::NotValidYetContext { not_before, .. })) => {
                Self(not_before)
            }
            _ => Self(earliest),
        }
    }
}

impl TimeProvider for StoppedClock {
    fn current_time(&self) -> Option<UnixTime> {
        Some(self.0)
    }
}

fn create(path: &Path) -> io::Result<()> {
    // Ed25519, because a handshake with rcgen's default curve takes several milliseconds.
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).map_err(io::Error::other)?;
    let certificate =
        rcgen::CertificateParams::new([CERTIFIED_NAME.to_owned()]).and_then(|params| params.self_signed(&key));
    let certificate = certificate.map_err(io::Error::other)?;
    create_secret(path, "cluster key", |file| write!(file, "{}{}", certificate.pem(), key.serialize_pem()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key_for_the_year(year: i32) -> ClusterKey {
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
        let mut params = rcgen::CertificateParams::new([CERTIFIED_NAME.to_owned()]).unwrap();
        params.not_before = rcgen::date_time_ymd(year, 1, 1);
        params.not_after = rcgen::date_time_ymd(year, 12, 31);
        ClusterKey::parse((params.self_signed(&key).unwrap().pem() + &key.serialize_pem()).as_bytes()).unwrap()
    }

    async fn shake_hands(caller: &ClusterKey, callee: &ClusterKey) -> io::Result<()> {
        let (near, far) = tokio::io::duplex(1 << 16);
        let call = caller.connector.connect(CERTIFIED_NAME.try_into().unwrap(), near);
        tokio::try_join!(call, callee.acceptor.accept(far)).map(drop)
    }

    #[tokio::test]
    async fn a_key_works_when_the_clock_is_before_or_after_its_dates_and_no_other_does() {
        for year in [1970, 1980, 3000] {
            let key = key_for_the_year(year);
            shake_hands(&key, &key).await.unwrap();
            shake_hands(&key_for_the_year(year), &key).await.unwrap_err();
        }
    }
}
