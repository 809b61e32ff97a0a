//! Redis pub/sub and Streams, through redis-rs.

mod channels;
mod connection;
mod entries;
mod group;
mod session;
mod streams;

use std::rc::Rc;
use std::sync::Arc;

use connection::RedisConnection;
use session::Session;

use super::{
    BATCH, Driver, Failure, Feature, Footprint, GROUP_ID, Health, Key, Lifetime, Problem, Settings, Support, Usage, Use,
};
use crate::net::{Endpoint, Scheme, Server, Tls};
use crate::spec::keys;

const SCHEME: Scheme = Scheme { plain: ("redis", 6379), secure: ("rediss", 6379) };

#[derive(Debug)]
pub struct Redis(Arc<Config>);

#[derive(Debug)]
pub struct Config {
    server: Server,
    database: u16,
    uses_streams: bool,
    max_len: Option<u64>,
    is_shared: bool,
    run_id: String,
    keys: Footprint,
}

impl Driver for Redis {
    const NAME: &str = "redis";
    const OPTIONS: &[Key] = keys! {
        "stream": Flag, "Use a stream rather than a channel";
        "max_len": Whole(1), "Trim the stream to about this length";
        ..BATCH, ..Tls::KEY, ..GROUP_ID,
    };
    const ACKS: bool = true;
    const WILDCARDS: &[char] = &['*', '?', '['];

    type Subject = Rc<str>;
    type Connection = RedisConnection;

    fn new(settings: Settings<'_>) -> Result<Self, Problem> {
        let (endpoint, database) = settings.url(SCHEME, |text, scheme| {
            let endpoint = Endpoint::parse(text, scheme)?;
            let database =
                format!("0{}", endpoint.path).parse().map_err(|_| "the database in `url` is out of range")?;
            Ok((endpoint, database))
        })?;
        let uses_streams = settings.flag("stream")?;
        let max_len = settings.read("max_len", |max_len| match uses_streams {
            true => max_len.integer(1..=i64::MAX as u64),
            false => Err(max_len.problem("`max_len` needs `stream: true`")),
        })?;
        let (server, is_shared, run_id) =
            (settings.server(endpoint, SCHEME)?, settings.is_shared(), settings.run_id.to_owned());
        Ok(Self(Arc::new(Config {
            server,
            database,
            uses_streams,
            max_len,
            is_shared,
            run_id,
            keys: Footprint::default(),
        })))
    }

    fn label(&self) -> &str {
        self.0.server.label()
    }

    fn secrets(&self) -> Vec<&str> {
        Vec::from_iter(self.0.server.endpoint.credentials.secret())
    }

    fn supports(&self, feature: Feature) -> Support {
        match feature {
            Feature::Headers | Feature::Groups | Feature::PullGroups if self.0.uses_streams => Support::Yes,
            Feature::Headers | Feature::Groups => Support::OnlyIf("`options.stream: true` in the steps on both sides"),
            _ => Support::No,
        }
    }

    fn subject(&self, text: &str, usage: Usage) -> Result<Rc<str>, String> {
        let flaw = match usage {
            _ if text.is_empty() => "is empty",
            _ if !text.contains(Self::WILDCARDS) => return Ok(text.into()),
            Usage::Subscribe if !self.0.uses_streams => return Ok(text.into()),
            Usage::Subscribe => "has a wildcard, and a stream is read by its whole name",
            Usage::Publish => "has a wildcard, so it can be subscribed to but not published to",
        };
        Err(format!("the subject `{text}` {flaw}"))
    }

    fn matches(pattern: &str, subject: &str) -> bool {
        channels::matches(pattern, subject)
    }

    async fn set_up(&self, uses: &[Use]) -> Result<(), Failure> {
        if self.0.max_len.is_some() {
            let session = Session::open(&self.0, Health::default()).await?;
            for key in uses.iter().filter(|it| it.usage == Usage::Publish).filter_map(Use::fixed) {
                streams::touch(&session, key, Usage::Publish).await?;
            }
        }
        Ok(())
    }

    async fn connect(&self, _: Lifetime) -> Result<RedisConnection, Failure> {
        Session::open(&self.0, Health::default()).await.map(RedisConnection::new)
    }

    async fn clean_up(&self) -> Result<(), Failure> {
        if self.0.keys.all().is_empty() {
            return Ok(());
        }
        streams::clean_up(&Session::open(&self.0, Health::default()).await?).await
    }

    fn notes(&self) -> Vec<String> {
        self.0.keys.notes(self.label())
    }
}
