//! One VU's, or a few VUs', access to an MQTT broker.

use std::rc::Rc;
use std::sync::Arc;

use super::client::Publication;
use super::session::Session;
use super::{Config, topic};
use crate::driver::switchboard::{Route, Switchboard};
use crate::driver::{Ack, Cause, Connection, Failure, Inbox, Outgoing, Usage};

pub struct MqttConnection {
    config: Arc<Config>,
    sessions: Switchboard<Session>,
}

pub struct Subscription {
    session: Rc<Session>,
    /// `None` once it has left.
    filter: Option<String>,
    _route: Route,
}

impl MqttConnection {
    pub(super) fn new(first: Session, config: Arc<Config>) -> Self {
        Self { config, sessions: Switchboard::new(first) }
    }

    async fn another_session(&self) -> Result<Session, Failure> {
        Session::open(&self.config, self.sessions.first.health().clone()).await
    }

    /// A retained message replaces the one before it, which must then be this run's own.
    async fn claim_retained(&self, topic: &str) -> Result<(), Failure> {
        if self.another_session().await?.retained(topic).await?.is_some() && !self.config.retained.knows(topic) {
            let why = format!(
                "`options.retain` would replace the retained message that `{topic}` already has: change `subject`"
            );
            return Err(Failure::new(Cause::Denied, why));
        }
        self.config.retained.note(topic, true)
    }
}

impl Connection for MqttConnection {
    type Subject = Rc<str>;
    type Subscription = Subscription;

    async fn subscribe(&self, topic: &Rc<str>, group: Option<&str>, inbox: &Inbox) -> Result<Subscription, Failure> {
        let is_exact = group.is_none() && !topic::has_wildcard(topic);
        let (session, route) =
            self.sessions.place(topic, is_exact, inbox, async || self.another_session().await).await?;
        let filter = group.map_or_else(|| topic.to_string(), |group| format!("$share/{group}/{topic}"));
        let subscription = Subscription { session: session.clone(), filter: Some(filter.clone()), _route: route };
        session.subscribe(&filter).await.map(|()| subscription)
    }

    async fn leave(&self, mut subscription: Subscription) -> Result<(), Failure> {
        let Some(filter) = subscription.filter.take() else { return Ok(()) };
        subscription.session.unsubscribe(&filter).await?;
        // A broker may go on sending what it had queued, as our acknowledgements make room for it.
        loop {
            let received = subscription.session.received();
            subscription.session.round_trip().await?;
            if received == subscription.session.received() || !filter.starts_with("$share/") {
                return Ok(());
            }
        }
    }

    async fn publish(&self, topic: &Rc<str>, message: Outgoing<'_>) -> Result<Option<Ack>, Failure> {
        let Config { qos, retains, is_v5, is_shared, retained, .. } = &*self.config;
        if *retains && !is_shared && !retained.knows(topic) {
            Box::pin(self.claim_retained(topic)).await?;
        }
        let headers = is_v5.then(|| message.headers()).into_iter().flatten();
        let properties = headers.map(|(name, value)| (name.to_owned(), value.into_owned())).collect();
        let publication =
            Publication { topic, payload: message.payload.to_short_lived(), properties, qos: *qos, retains: *retains };
        self.sessions.first.publish(publication).await.map(Some)
    }

    async fn confirm(&self, _: Option<(&Rc<str>, Usage)>) -> Result<(), Failure> {
        self.sessions.first.round_trip().await
    }

    async fn version(&self) -> Option<String> {
        let version = self.sessions.first.retained("$SYS/broker/version").await.ok()??;
        Some(String::from_utf8_lossy(&version).into_owned())
    }

    async fn lost(&self) -> Failure {
        self.sessions.first.health().lost().await
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.filter.as_ref().map(|filter| self.session.unsubscribe(filter));
    }
}
