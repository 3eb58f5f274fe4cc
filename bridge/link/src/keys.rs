//! The coupling's secret, and the TLS identity that every holder derives from it.

use std::fmt;
use std::sync::Arc;

use ring::aead::{AES_128_GCM, LessSafeKey, UnboundKey};
use ring::hkdf;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;

use crate::LinkError;

/// The name in the certificate. It says nothing about any host.
pub(crate) const SERVER_NAME: &str = "slabwire";

/// What comes before the seed in an Ed25519 key's PKCS #8 form (RFC 8410, section 7).
const PKCS8_PREFIX: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

/// The 256 bits that make a process a member of a coupling.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret([u8; 32]);

impl Secret {
    /// A new secret from the operating system's generator.
    pub fn generate() -> Result<Self, LinkError> {
        random().map(Self)
    }

    /// The secret that 64 hexadecimal digits spell.
    pub fn from_hex(digits: &str) -> Option<Self> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(digits, &mut bytes).ok().map(|()| Self(bytes))
    }

    /// The secret as the coupling file spells it.
    pub fn to_hex(&self) -> String {
        hex::encode(self.0)
    }

    /// A name for the coupling that may be shown to anyone.
    pub fn id(&self) -> String {
        hex::encode(&self.derive(b"coupling id")[..6])
    }

    /// Both ends present one self-signed certificate, and trust that certificate alone. So each proves
    /// that it holds the key, and with it the secret.
    pub(crate) fn tls(
        &self,
    ) -> Result<(Arc<rustls::ClientConfig>, Arc<rustls::ServerConfig>), Box<dyn std::error::Error>> {
        let key = PrivatePkcs8KeyDer::from([&PKCS8_PREFIX[..], &self.derive(b"tls key")].concat());
        let pair = rcgen::KeyPair::from_pkcs8_der_and_sign_algo(&key, &rcgen::PKCS_ED25519)?;
        let mut params = rcgen::CertificateParams::new([SERVER_NAME.to_owned()])?;
        // The name is not left to rcgen's default, because all releases must agree on the name that they trust.
        params.distinguished_name = rcgen::DistinguishedName::new();
        params.distinguished_name.push(rcgen::DnType::CommonName, SERVER_NAME);
        let certificate = params.self_signed(&pair)?.der().clone();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(certificate.clone())?;
        let roots = Arc::new(roots);

        // rustls prefers aws-lc for its post-quantum key exchange. ring is as fast, and builds with the bare C
        // compiler that every cluster has.
        #[allow(deprecated)]
        let mut provider = rustls::crypto::ring::default_provider();
        // AES-128-GCM comes first. It is the fastest of TLS 1.3's suites on CPUs with AES instructions.
        provider
            .cipher_suites
            .sort_by_key(|suite| suite.suite() != rustls::CipherSuite::TLS13_AES_128_GCM_SHA256);
        let provider = Arc::new(provider);
        let mut client = rustls::ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(roots.clone())
            .with_client_auth_cert(vec![certificate.clone()], key.clone_key().into())?;
        client.resumption = rustls::client::Resumption::disabled();
        let mut server = rustls::ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots, provider).build()?)
            .with_single_cert(vec![certificate], key.into())?;
        server.send_tls13_tickets = 0;
        client.alpn_protocols = vec![SERVER_NAME.into()];
        server.alpn_protocols = client.alpn_protocols.clone();
        Ok((client.into(), server.into()))
    }

    fn derive(&self, purpose: &[u8]) -> [u8; 32] {
        let mut derived = [0; 32];
        (hkdf::Salt::new(hkdf::HKDF_SHA256, b"slabwire 1").extract(&self.0))
            .expand(&[purpose], hkdf::HKDF_SHA256)
            .and_then(|key| key.fill(&mut derived))
            .expect("32 bytes is SHA-256's own length");
        derived
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secret of coupling {}", self.id())
    }
}

/// The cipher of lanes and datagrams.
pub(crate) fn cipher(key: &[u8; 16]) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&AES_128_GCM, key).expect("the key has the cipher's length"))
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], LinkError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| LinkError::Local(format!("no random numbers: {error}")))?;
    Ok(bytes)
}
