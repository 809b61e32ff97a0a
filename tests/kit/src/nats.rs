//! A `nats-server` of the test's own.

use std::ops::{Deref, DerefMut};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::Server;

pub struct NatsServer(Server);

impl NatsServer {
    pub const JETSTREAM: &str = "jetstream { store_dir: store }\n";

    pub fn start() -> Self {
        Self::with_config("")
    }

    /// With one account, `app:s3cret-pw`, that has these `permissions`.
    pub fn with_permissions(permissions: &str) -> Self {
        Self::with_config(&Self::account(permissions))
    }

    pub fn account(permissions: &str) -> String {
        format!("authorization {{ users = [{{ user: app, password: s3cret-pw, permissions: {{ {permissions} }} }}] }}")
    }

    pub fn with_config(config: &str) -> Self {
        Self(Server::nats(config))
    }

    /// One that trusts an operator, with the text of a creds file for a user of its one account.
    pub fn with_operator() -> (Self, String) {
        let (operator, account, user) = (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_user());
        let unlimited = json!({ "subs": -1, "conn": -1, "data": -1, "payload": -1 });
        let server = Self::with_config(&format!(
            "operator: {}\nresolver: MEMORY\nresolver_preload: {{ {}: {} }}",
            jwt(&operator, &operator, json!({ "type": "operator" })),
            account.public_key(),
            jwt(&account, &operator, json!({ "type": "account", "limits": unlimited })),
        ));
        let token = jwt(&user, &account, json!({ "type": "user", "subs": -1, "data": -1, "payload": -1 }));
        let block = |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n\n");
        (server, block("NATS USER JWT", token) + &block("USER NKEY SEED", user.seed().unwrap()))
    }

    /// One with one user, and that user's seed.
    pub fn with_nkey() -> (Self, String) {
        let user = KeyPair::new_user();
        (
            Self::with_config(&format!("authorization {{ users = [{{ nkey: {} }}] }}", user.public_key())),
            user.seed().unwrap(),
        )
    }

    pub fn url(&self) -> String {
        format!("nats://{}", self.address())
    }

    /// For the account of [`with_permissions`](Self::with_permissions).
    pub fn account_url(&self) -> String {
        format!("nats://app:s3cret-pw@{}", self.address())
    }
}

fn jwt(subject: &KeyPair, issuer: &KeyPair, mut claims: Value) -> String {
    claims["version"] = 2.into();
    let body = json!({ "iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "nats": claims });
    let signed = [json!({ "typ": "JWT", "alg": "ed25519-nkey" }), body]
        .map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()))
        .join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

impl Deref for NatsServer {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.0
    }
}

impl DerefMut for NatsServer {
    fn deref_mut(&mut self) -> &mut Server {
        &mut self.0
    }
}
