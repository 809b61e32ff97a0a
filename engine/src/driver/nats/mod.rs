//! Core NATS, through async-nats.

mod barrier;
mod connection;
mod login;
mod node;
mod status;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_nats::Subject;
use barrier::WithoutInbox;
pub(super) use connection::NatsConnection;
#[cfg(feature = "jetstream")]
pub(super) use connection::{Subscription, headers_of, into_message};
use login::Login;
use node::ServerNode;
#[cfg(feature = "jetstream")]
pub(super) use status::Status;

use super::{Cause, Driver, Failure, Feature, GROUP_ID, Key, Lifetime, Problem, Settings, Support, Usage};
use crate::message::subject;
use crate::net::{Endpoint, Scheme, Tls};
use crate::spec::keys;

const SCHEME: Scheme = Scheme { plain: ("nats", 4222), secure: ("tls", 4222) };
/// What one server of several gets, before the next is tried.
const TIME_FOR_EACH: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Nats {
    label: String,
    nodes: Vec<ServerNode>,
    dials: AtomicUsize,
    account: Arc<Account>,
}

/// What all the connections have in common.
#[derive(Debug)]
struct Account {
    inbox_prefix: String,
    without_inbox: WithoutInbox,
    is_clustered: bool,
}

impl Driver for Nats {
    const NAME: &str = "nats";
    const OPTIONS: &[Key] = keys! {
        "user": Text, "An account's name";
        "password": Text, "The account's password";
        "token": Text, "A token";
        "nkey": Text, "A user's seed";
        "creds_file": Text, "A file with a user's JWT and seed";
        "inbox_prefix": Text, "In place of _INBOX";
        ..Tls::KEY, ..GROUP_ID,
    };
    const WILDCARDS: &[char] = &['*', '>'];

    type Subject = Subject;
    type Connection = NatsConnection;

    fn new(settings: Settings<'_>) -> Result<Self, Problem> {
        let node = |endpoint: Endpoint| {
            Ok(ServerNode {
                login: Login::read(settings, &endpoint.credentials)?,
                server: settings.server(endpoint, SCHEME)?,
            })
        };
        let nodes: Vec<_> =
            settings.url(SCHEME, Endpoint::parse_list)?.into_iter().map(node).collect::<Result<_, Problem>>()?;
        let check = |prefix: &str| subject::check(prefix, false).map(|()| prefix.to_owned());
        let inbox_prefix = settings.read("inbox_prefix", |prefix| prefix.parse("a subject", check))?;
        let account = Account {
            inbox_prefix: inbox_prefix.unwrap_or_else(|| "_INBOX".to_owned()),
            without_inbox: WithoutInbox::default(),
            is_clustered: nodes.len() > 1,
        };
        let label = nodes.iter().map(|node| node.server.label()).collect::<Vec<_>>().join(",");
        Ok(Self { label, nodes, dials: 0.into(), account: account.into() })
    }

    fn label(&self) -> &str {
        &self.label
    }

    fn secrets(&self) -> Vec<&str> {
        self.nodes.iter().flat_map(|node| node.login.secrets()).collect()
    }

    fn supports(&self, feature: Feature) -> Support {
        matches!(feature, Feature::Headers | Feature::Requests | Feature::Groups).into()
    }

    fn subject(&self, text: &str, usage: Usage) -> Result<Subject, String> {
        subject::check(text, usage == Usage::Subscribe).map(|()| text.into())
    }

    fn matches(pattern: &str, subject: &str) -> bool {
        subject::matches(pattern, subject)
    }

    fn reply_inbox(&self) -> Option<Subject> {
        Some(format!("{}.{:016x}.*", self.account.inbox_prefix, fastrand::u64(..)).into())
    }

    /// The servers take turns, and one that cannot be reached passes its turn on.
    async fn connect(&self, lifetime: Lifetime) -> Result<NatsConnection, Failure> {
        let first = self.dials.fetch_add(1, Relaxed) % self.nodes.len();
        let mut nodes = self.nodes[first..].iter().chain(&self.nodes[..first]).peekable();
        while let Some(node) = nodes.next() {
            let dial = node.dial(&self.account.inbox_prefix, lifetime);
            let dialled = match nodes.peek() {
                None => dial.await,
                Some(_) => match tokio::time::timeout(TIME_FOR_EACH, dial).await {
                    Ok(dialled) if !dialled.as_ref().is_err_and(|it| it.cause() == Cause::Connect) => dialled,
                    _ => continue,
                },
            };
            return dialled.map(|(client, status)| NatsConnection::new(client, status, self.account.clone()));
        }
        Err(Failure::new(Cause::Connect, "`url` names no server"))
    }

    fn is_cluster(&self) -> bool {
        self.account.is_clustered
    }

    fn notes(&self) -> Vec<String> {
        let Account { inbox_prefix, without_inbox, .. } = &*self.account;
        let note = format!(
            "{}: the account may not use `{inbox_prefix}.>`, so publishes were confirmed only as far as the socket; \
             `options.inbox_prefix` can name an inbox that it may use",
            self.label
        );
        Vec::from_iter(without_inbox.was_needed().then_some(note))
    }
}
