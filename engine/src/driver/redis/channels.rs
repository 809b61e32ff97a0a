//! Redis pub/sub.

use std::convert::Infallible;
use std::rc::Rc;

use redis::{PushInfo, PushKind, Value};
use regex::Regex;

use super::Redis;
use super::session::Session;
use crate::driver::switchboard::{Route, Routes, Switchboard};
use crate::driver::{Driver, Failure, Inbox, LocalBoxFuture, Message, Time};

pub struct Listening {
    session: Rc<Session>,
    /// `None` once it has left.
    channel: Option<Rc<str>>,
    _route: Route,
}

impl Listening {
    pub async fn start(sessions: &Switchboard<Session>, channel: &Rc<str>, inbox: &Inbox) -> Result<Self, Failure> {
        let (name, is_exact) = (channel.clone(), !channel.contains(Redis::WILDCARDS));
        let (session, route) =
            sessions.place(channel, is_exact, inbox, async || sessions.first.sibling().await).await?;
        let subscribed = session
            .start(async move |mut to| if is_exact { to.subscribe(&*name).await } else { to.psubscribe(&*name).await });
        let listening = Self { session, channel: Some(channel.clone()), _route: route };
        subscribed.await.map(|()| listening)
    }

    /// The answer comes after the last message.
    pub fn stop(&mut self) -> Option<LocalBoxFuture<'static, Result<(), Failure>>> {
        let name = self.channel.take()?;
        Some(self.session.start(async move |mut from| {
            if name.contains(Redis::WILDCARDS) {
                from.punsubscribe(&*name).await
            } else {
                from.unsubscribe(&*name).await
            }
        }))
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.stop();
    }
}

pub fn deliver_to(routes: Routes) -> impl Fn(PushInfo) -> Result<(), Infallible> {
    move |PushInfo { kind, mut data }| {
        if let (
            PushKind::Message | PushKind::PMessage,
            Some(Value::BulkString(payload)),
            Some(Value::BulkString(subscribed)),
        ) = (kind, data.pop(), data.first())
        {
            let message = Message::new(payload.into(), None, Time::now());
            routes.deliver(subscribed, message, |pattern| pattern.as_bytes() == subscribed);
        }
        Ok(())
    }
}

/// Redis's globs. Only the plan asks, so this need not be fast.
pub fn matches(pattern: &str, channel: &str) -> bool {
    let (mut regex, mut characters, mut in_class) = (String::from("(?s)^"), pattern.chars(), false);
    while let Some(character) = characters.next() {
        let literal = |it: char| regex::escape(it.encode_utf8(&mut [0; 4]));
        regex += &match (character, in_class) {
            ('\\', _) => literal(characters.next().unwrap_or('\\')),
            ('*', false) => ".*".to_owned(),
            ('?', false) => ".".to_owned(),
            ('[', false) | (']', true) => {
                in_class = !in_class;
                character.into()
            }
            ('^' | '-', true) => character.into(),
            _ => literal(character),
        };
    }
    pattern == channel || Regex::new(&(regex + "$")).is_ok_and(|regex| regex.is_match(channel))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_as_in_redis() {
        for (pattern, yes, no) in [
            ("o.*", "o.a.b", "oxa"),
            ("h?llo", "hallo", "hllo"),
            ("h[^a-c]y", "hey", "hby"),
            (r"a\*", "a*", "ab"),
            ("(a)+", "(a)+", "aa"),
        ] {
            assert!(matches(pattern, yes) && !matches(pattern, no), "{pattern}");
        }
    }
}
