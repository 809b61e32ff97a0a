//! One client's session with the broker. It is clean, so the broker forgets it when it ends.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use tokio::task::coop::consume_budget;

use super::client::{self, Answer, Client, Event, Events, Publication, Trouble};
use super::{Config, topic};
use crate::driver::switchboard::Routes;
use crate::driver::{Ack, Bytes, Cause, Failure, Health, Message, Time};
use crate::net::Credentials;

pub struct Session {
    client: Client,
    state: Rc<State>,
    largest_packet: Option<u32>,
}

struct State {
    config: Arc<Config>,
    health: Health,
    routes: Routes,
    is_closing: Cell<bool>,
    last_retained: Cell<Option<Bytes>>,
    received: Cell<u64>,
}

impl AsRef<Routes> for Session {
    fn as_ref(&self) -> &Routes {
        &self.state.routes
    }
}

impl Session {
    pub async fn open(config: &Arc<Config>, health: Health) -> Result<Self, Failure> {
        let (client, mut events) = client::over(config.server.open().await?, config);
        let largest_packet = match events.next().await {
            Ok(Event::Connected { largest_packet }) => largest_packet,
            Ok(_) | Err(Trouble::Nonsense(_)) => return Err(config.server.explain_nonsense()),
            Err(Trouble::Refused(reason)) => return Err(turned_away(config, &reason)),
            Err(Trouble::Other(error)) => return Err(config.server.explain(&*error)),
        };
        config.server.note_greeting();
        let (routes, is_closing, last_retained, received) = Default::default();
        let state = Rc::new(State { config: config.clone(), health, routes, is_closing, last_retained, received });
        tokio::task::spawn_local(state.clone().run(events));
        Ok(Self { client, state, largest_packet })
    }

    pub fn health(&self) -> &Health {
        &self.state.health
    }

    /// The message that `topic` retains. The session stays subscribed to it.
    pub async fn retained(&self, topic: &str) -> Result<Option<Bytes>, Failure> {
        self.subscribe(topic).await?;
        self.round_trip().await.map(|()| self.state.last_retained.take())
    }

    pub fn received(&self) -> u64 {
        self.state.received.get()
    }

    pub async fn publish(&self, publication: Publication<'_>) -> Result<Ack, Failure> {
        // The client would hang up rather than send it.
        if let Some(limit) = self.largest_packet.filter(|limit| packet_bytes(&publication) > *limit as usize) {
            let why = format!(
                "a message of {} bytes makes a packet over the broker's limit of {limit}",
                publication.payload.len()
            );
            return Err(Failure::new(Cause::TooLarge, why));
        }
        self.state.health.check()?;
        let (answer, state) = (self.client.publish(publication).await, self.state.clone());
        Ok(Box::pin(async move { state.hear(answer, "a publish").await }))
    }

    pub async fn subscribe(&self, filter: &str) -> Result<(), Failure> {
        self.state.hear(self.client.subscribe(filter, self.state.config.qos).await, "the subscription").await
    }

    pub fn unsubscribe(&self, filter: &str) -> impl Future<Output = Result<(), Failure>> + use<> {
        let (answer, state) = (self.client.unsubscribe(filter), self.state.clone());
        async move { state.hear(answer, "unsubscribing").await }
    }

    /// The client cannot be made to ping, but a broker answers this even if there is no such subscription.
    pub async fn round_trip(&self) -> Result<(), Failure> {
        self.unsubscribe("perfscale/ping").await
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.state.is_closing.set(true);
        self.client.disconnect();
    }
}

impl State {
    async fn run(self: Rc<Self>, mut events: Events) {
        let failure = self.health.guard(async {
            loop {
                match events.next().await {
                    // It was published before we subscribed.
                    Ok(Event::Message { is_retained: true, payload, .. }) => self.last_retained.set(Some(payload)),
                    Ok(Event::Message { topic, payload, stamp, .. }) => {
                        self.received.update(|received| received + 1);
                        let matches =
                            |filter: &str| str::from_utf8(&topic).is_ok_and(|topic| topic::matches(filter, topic));
                        self.routes.deliver(&topic, Message::new(payload, stamp, Time::now()), matches);
                    }
                    Ok(_) => {}
                    Err(_) if self.is_closing.get() => return Ok(()),
                    Err(Trouble::Refused(why) | Trouble::Nonsense(why)) => return Err(self.lose(why)),
                    Err(Trouble::Other(why)) => return Err(self.lose(why)),
                }
                consume_budget().await;
            }
        });
        if let Err(failure) = failure.await {
            self.routes.fail(&failure);
        }
    }

    fn lose(&self, why: impl std::fmt::Display) -> Failure {
        self.health.lose(self.config.server.label(), why)
    }

    async fn hear(&self, answer: Option<Answer>, what: &str) -> Result<(), Failure> {
        let answer = match answer {
            Some(answer) => answer.await,
            None => Err(None),
        };
        answer.map_err(|reason| match reason {
            None => self.lose("it ended before the broker had answered"),
            Some(reason) => {
                let is_denial = ["NotAuthorized", "Failure"].contains(&reason.as_str());
                let advice = if is_denial { "; change `subject`, or the account's permissions" } else { "" };
                Failure::new(Cause::Denied, format!("{} refused {what}: {reason}{advice}", self.config.server.label()))
            }
        })
    }
}

/// With the longest that the lengths and the packet's id can be.
fn packet_bytes(Publication { topic, payload, properties, .. }: &Publication<'_>) -> usize {
    13 + topic.len()
        + payload.len()
        + properties.iter().map(|(name, value)| 5 + name.len() + value.len()).sum::<usize>()
}

fn turned_away(Config { server, .. }: &Config, reason: &str) -> Failure {
    let (cause, advice) = match (reason, &server.endpoint.credentials) {
        ("NotAuthorized" | "BadUserNamePassword", Credentials::None) => {
            (Cause::Auth, ": it needs a user and password in `url`")
        }
        ("NotAuthorized" | "BadUserNamePassword", _) => (Cause::Auth, ": check the credentials in `url`"),
        ("BadClientId" | "ClientIdentifierNotValid", _) => (Cause::Auth, ": check `options.client_id`"),
        ("RefusedProtocolVersion" | "UnsupportedProtocolVersion", _) => (Cause::Connect, ": check `options.version`"),
        _ => (Cause::Connect, ""),
    };
    Failure::new(cause, format!("{} refused us ({reason}){advice}", server.label()))
}
