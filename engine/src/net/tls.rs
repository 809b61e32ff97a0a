//! `tls: {ca_file, cert_file, key_file, insecure}`.

use std::error::Error;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, Resumption};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use rustls::{AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::model::{Cause, Failure};
use crate::spec::{Files, Form, Key, Node, Problem, keys};

const PEM_BYTES: usize = 4 << 20;

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots.into()
});

/// Its files have been read and checked. Their paths are for clients that want to read them themselves.
#[derive(Debug, Clone)]
pub struct Tls {
    pub config: Arc<ClientConfig>,
    pub ca_file: Option<PathBuf>,
    pub cert_and_key_files: Option<(PathBuf, PathBuf)>,
    pub is_insecure: bool,
    identity: Arc<Identity>,
}

impl Tls {
    pub const KEY: Key = Key::new("tls", Form::Map(Self::KEYS), "Certificates, as PEM files");
    pub const KEYS: &[Key] = keys! {
        "ca_file": Text, "Trust this CA, in place of the system's";
        "cert_file": Text, "Our own certificate, for mutual TLS";
        "key_file": Text, "The key of our own certificate";
        "insecure": Flag, "Accept any certificate";
    };

    /// `None` if neither the URL nor a `tls` map asks for it.
    pub fn read(map: Option<&Node>, is_asked_for: bool, files: &Files) -> Result<Option<Self>, Problem> {
        (map.is_some() || is_asked_for).then(|| Self::new(map, false, files)).transpose()
    }

    pub fn new(map: Option<&Node>, is_insecure: bool, files: &Files) -> Result<Self, Problem> {
        let fields = map.map(|map| map.fields(Self::KEYS)).transpose()?;
        let get = |key| fields.and_then(|fields| fields.get(key));
        let is_insecure = is_insecure || get("insecure").map(Node::boolean).transpose()? == Some(true);
        let key = match (get("cert_file"), get("key_file")) {
            (Some(cert), Some(key)) => Some(read_identity(cert, key, files)?),
            (Some(alone), None) | (None, Some(alone)) => {
                return Err(alone.problem("`cert_file` and `key_file` go together"));
            }
            (None, None) => None,
        };
        let identity = Arc::new(Identity { key, was_asked_for: false.into() });
        let roots = get("ca_file").map(|file| read_roots(file, files)).transpose()?;
        let builder = ClientConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| Problem::new(format!("TLS cannot be set up: {error}")))?;
        let builder = if is_insecure {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(TrustAnyone))
        } else {
            builder.with_root_certificates(roots.unwrap_or_else(|| SYSTEM_ROOTS.clone()))
        };
        let mut config = builder.with_client_cert_resolver(identity.clone());
        // Each VU stands for a client of its own, which could not resume another's session.
        config.resumption = Resumption::disabled();
        let path = |key| get(key).map(|file| files.path(file)).transpose();
        let (ca_file, cert_and_key_files) = (path("ca_file")?, path("cert_file")?.zip(path("key_file")?));
        Ok(Self { config: config.into(), ca_file, cert_and_key_files, is_insecure, identity })
    }

    /// Lets the server choose among these application protocols.
    pub fn offering(mut self, protocols: &[&str]) -> Self {
        Arc::make_mut(&mut self.config).alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
        self
    }

    /// The failure, if TLS is to blame for `error`, which ended the first exchange of words with `label`.
    pub fn blame(&self, label: &str, error: &(dyn Error + 'static)) -> Option<Failure> {
        use AlertDescription::{BadCertificate, CertificateRequired, UnknownCA};
        let refused_us = || match self.cert_and_key_files {
            None => "wants a client certificate: set `tls.cert_file` and `tls.key_file`".to_owned(),
            Some(_) => "did not accept our certificate: check `tls.cert_file`".to_owned(),
        };
        let what = match (cause_of(error), cause_of::<io::Error>(error)) {
            (Some(rustls::Error::InvalidCertificate(flaw)), _) => match flaw {
                CertificateError::UnknownIssuer | CertificateError::BadSignature => {
                    "has a certificate from an unknown CA: set `tls.ca_file` to the one that signed it".to_owned()
                }
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                    format!("has another host's certificate ({flaw}): put one of its names in `url`")
                }
                _ => format!("has a certificate that is not valid ({flaw}): `tls.insecure` would accept it"),
            },
            (Some(rustls::Error::AlertReceived(BadCertificate | CertificateRequired | UnknownCA)), _) => refused_us(),
            (Some(rustls::Error::InvalidMessage(_)), _) => {
                "does not speak TLS: check the scheme and the port in `url`".to_owned()
            }
            (Some(other), _) => format!("failed the TLS handshake: {other}"),
            // Under TLS 1.3 the verdict on our certificate comes after the handshake, and a reset can overtake it.
            (None, Some(error)) if is_hang_up(error) && self.identity.was_asked_for.load(Relaxed) => refused_us(),
            _ => return None,
        };
        Some(Failure::new(Cause::Tls, format!("{label} {what}")))
    }

    /// Whether `error` is about a server's certificate.
    pub fn is_distrust(error: &(dyn Error + 'static)) -> bool {
        matches!(cause_of(error), Some(rustls::Error::InvalidCertificate(_)))
    }
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum ciphers, but the NATS client has it already and it needs no CMake"
)]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub(super) fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
}

/// The first `E` among `error` and its sources.
pub fn cause_of<'a, E: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a E> {
    let source = |&error: &&'a (dyn Error + 'static)| match error.downcast_ref::<io::Error>() {
        // Its `source` skips the error that it wraps.
        Some(error) => error.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    };
    std::iter::successors(Some(error), source).find_map(|error| error.downcast_ref())
}

fn read_certificates(file: &Node, files: &Files) -> Result<Vec<CertificateDer<'static>>, Problem> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(files.read_text(file, PEM_BYTES)?.as_bytes()).collect();
    all.ok().filter(|all| !all.is_empty()).ok_or_else(|| file.problem("this file holds no certificate in PEM form"))
}

fn read_roots(file: &Node, files: &Files) -> Result<Arc<RootCertStore>, Problem> {
    let mut roots = RootCertStore::empty();
    let added = read_certificates(file, files)?.into_iter().try_for_each(|root| roots.add(root));
    added.map(|()| roots.into()).map_err(|error| file.problem(format!("this is no usable CA: {error}")))
}

fn read_identity(cert: &Node, key: &Node, files: &Files) -> Result<Arc<CertifiedKey>, Problem> {
    let secret = PrivateKeyDer::from_pem_slice(files.read_text(key, PEM_BYTES)?.as_bytes())
        .map_err(|_| key.problem("this file holds no unencrypted private key in PEM form"))?;
    CertifiedKey::from_der(read_certificates(cert, files)?, secret, &provider())
        .map(Arc::new)
        .map_err(|error| key.problem(format!("this key does not go with `cert_file`: {error}")))
}

/// Our certificate, if we have one.
#[derive(Debug)]
struct Identity {
    key: Option<Arc<CertifiedKey>>,
    was_asked_for: AtomicBool,
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.was_asked_for.store(true, Relaxed);
        self.key.clone()
    }

    fn has_certs(&self) -> bool {
        self.key.is_some()
    }
}

#[derive(Debug)]
struct TrustAnyone;

type Signed = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for TrustAnyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer<'_>, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer<'_>, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}
