//! One VU's, or a few VUs', access to Redis.

use std::rc::Rc;

use tokio_util::task::AbortOnDropHandle;

use super::channels::Listening;
use super::group::{self, GroupSeat};
use super::session::{Session, command};
use super::{entries, streams};
use crate::driver::switchboard::Switchboard;
use crate::driver::{Ack, Connection, Failure, Inbox, LastKnown, Outgoing, Seat, Usage};

pub struct RedisConnection(Switchboard<Session>, LastKnown);

pub enum Subscription {
    Channel(Listening),
    Stream(AbortOnDropHandle<()>),
}

impl RedisConnection {
    pub(super) fn new(first: Session) -> Self {
        Self(Switchboard::new(first), LastKnown::default())
    }
}

impl Connection for RedisConnection {
    type Subject = Rc<str>;
    type Subscription = Subscription;

    async fn subscribe(&self, subject: &Rc<str>, _: Option<&str>, inbox: &Inbox) -> Result<Subscription, Failure> {
        if self.0.first.config.uses_streams {
            streams::follow(self.0.first.sibling().await?, subject.to_string(), inbox.clone())
                .await
                .map(Subscription::Stream)
        } else {
            Listening::start(&self.0, subject, inbox).await.map(Subscription::Channel)
        }
    }

    async fn leave(&self, mut subscription: Subscription) -> Result<(), Failure> {
        if let Subscription::Channel(listening) = &mut subscription
            && let Some(stopped) = listening.stop()
        {
            stopped.await?;
        }
        Ok(())
    }

    async fn join(&self, key: &Rc<str>, group: &str) -> Result<Box<dyn Seat>, Failure> {
        Ok(Box::new(GroupSeat::take(self.0.first.sibling().await?, key, group).await?))
    }

    async fn pending(&self, key: &Rc<str>, group: &str) -> Result<u64, Failure> {
        group::pending(&self.0.first, key, group).await
    }

    async fn publish(&self, subject: &Rc<str>, message: Outgoing<'_>) -> Result<Option<Ack>, Failure> {
        let session @ Session { config, health, .. } = &*self.0.first;
        health.check()?;
        if !config.uses_streams {
            return Ok(Some(session.run(command!("PUBLISH", &**subject, message.payload.as_slice()))));
        }
        if !self.1.is_in(&config.keys, subject) {
            Box::pin(streams::touch(session, subject, Usage::Publish)).await?;
        }
        let mut add = command!("XADD", &**subject, config.max_len.map(|most| ("MAXLEN", "~", most)), "*");
        entries::add_fields(&mut add, &message)?;
        Ok(Some(session.run(add)))
    }

    async fn confirm(&self, _: Option<(&Rc<str>, Usage)>) -> Result<(), Failure> {
        // An account that may not ping is told so, which is an answer too.
        self.0.first.run_unless(&["NOPERM"], redis::cmd("PING")).await.map(drop)
    }

    /// Valkey gives the version of Redis that it acts as, and then its own.
    async fn version(&self) -> Option<String> {
        let info: String = self.0.first.run(command!("INFO", "server")).await.ok()?;
        let version =
            |name| Some(format!("{name} {}", info.split_once(&format!("{name}_version:"))?.1.lines().next()?));
        version("valkey").or_else(|| version("redis"))
    }

    async fn lost(&self) -> Failure {
        self.0.first.health.lost().await
    }
}
