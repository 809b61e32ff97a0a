//! Who we are to a NATS server.

use std::fmt;

use async_nats::ConnectOptions;

use crate::driver::{Node, Problem, Settings};
use crate::net::Credentials;

const CREDS_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Login {
    proof: Proof,
    /// Where the user gave it.
    setting: &'static str,
}

#[derive(Clone)]
enum Proof {
    Plain(Credentials),
    Seed(String),
    /// The text of a creds file.
    Creds(String),
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.setting)
    }
}

impl Login {
    pub fn read(settings: Settings<'_>, in_url: &Credentials) -> Result<Self, Problem> {
        let text = |node: &Node| node.text().map(str::to_owned);
        let mut given =
            ["user", "token", "nkey", "creds_file"].into_iter().filter_map(|key| Some((key, settings.option(key)?)));
        let (first, password) = (given.next(), settings.option("password"));
        if let Some((key, second)) = given.next().or(first.filter(|_| *in_url != Credentials::None)) {
            return Err(second
                .problem(format!("`{key}` is a second way to log in"))
                .hint("keep one, in `url` or in `options`"));
        }
        let (proof, setting) = match (first, password) {
            (Some(("user", user)), Some(password)) => (
                Proof::Plain(Credentials::Password { user: text(user)?, password: text(password)? }),
                "`options.user` and `options.password`",
            ),
            (Some(("user", alone)), None) | (_, Some(alone)) => {
                return Err(alone.problem("`user` and `password` go together"));
            }
            (Some(("token", token)), _) => (Proof::Plain(Credentials::Name(text(token)?)), "`options.token`"),
            (Some(("nkey", seed)), _) => (Proof::Seed(seed.parse("a seed", parse_seed)?), "`options.nkey`"),
            (Some((_, file)), _) => (Proof::Creds(read_creds(file, settings)?), "`options.creds_file`"),
            (None, None) => (Proof::Plain(in_url.clone()), "the credentials in `url`"),
        };
        Ok(Self { proof, setting })
    }

    pub fn options(&self) -> ConnectOptions {
        match self.proof.clone() {
            Proof::Plain(Credentials::None) => ConnectOptions::new(),
            Proof::Plain(Credentials::Name(token)) => ConnectOptions::with_token(token),
            Proof::Plain(Credentials::Password { user, password }) => {
                ConnectOptions::with_user_and_password(user, password)
            }
            Proof::Seed(seed) => ConnectOptions::with_nkey(seed),
            Proof::Creds(creds) => ConnectOptions::with_credentials(&creds).unwrap_or_default(),
        }
    }

    pub fn secrets(&self) -> Vec<&str> {
        match &self.proof {
            Proof::Plain(credentials) => Vec::from_iter(credentials.secret()),
            Proof::Seed(seed) => vec![seed],
            Proof::Creds(creds) => {
                creds.lines().filter(|line| line.starts_with("SU") || line.starts_with("ey")).collect()
            }
        }
    }

    /// For when the server has refused it.
    pub fn advice(&self) -> String {
        match self.proof {
            Proof::Plain(Credentials::None) => {
                "it needs a user and password, or a token, in `url` or `options`; or `options.nkey` or `options.creds_file`".to_owned()
            }
            _ => format!("check {}", self.setting),
        }
    }
}

fn parse_seed(text: &str) -> Result<String, String> {
    let is_seed = nkeys::KeyPair::from_seed(text.trim()).is_ok();
    is_seed.then(|| text.trim().to_owned()).ok_or_else(|| "`nkey` is a user's seed, which starts with `SU`".to_owned())
}

fn read_creds(file: &Node, settings: Settings<'_>) -> Result<String, Problem> {
    let creds = settings.files.read_text(file, CREDS_BYTES)?;
    ConnectOptions::with_credentials(&creds)
        .map(|_| creds)
        .map_err(|_| file.problem("this file holds no user JWT and seed"))
}
