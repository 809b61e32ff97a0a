//! A private CA, with a certificate for a loopback server and one for a client.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

/// Its files are `ca.pem`, and a `.pem` and a `.key` for each of `server` and `client`.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn make() -> Self {
        let all = Self(TempDir::new().unwrap());
        let named = |name: &str| {
            let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
            params.distinguished_name.push(DnType::CommonName, name);
            params
        };
        let mut params = named(&all.path("ca").replace('/', "").chars().rev().take(40).collect::<String>());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        std::fs::write(all.path("ca.pem"), ca.pem()).unwrap();
        for name in ["server", "client"] {
            let key = KeyPair::generate().unwrap();
            std::fs::write(all.path(&format!("{name}.pem")), named(name).signed_by(&key, &ca).unwrap().pem()).unwrap();
            std::fs::write(all.path(&format!("{name}.key")), key.serialize_pem()).unwrap();
        }
        all
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// `text`, with `@/` standing for their folder.
    pub fn fill_in(&self, text: &str) -> String {
        text.replace("@/", &self.path(""))
    }
}
