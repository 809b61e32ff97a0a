//! The step's `with`, apart from what its driver reads.

use std::time::Duration;

use super::messages::{Body, Labels, Messages};
use super::subscribe::{self, Subscribe};
use crate::action::Site;
use crate::driver::{Feature, Support, Usage};
use crate::spec::{Fields, Key, Node, Problem, keys};
use crate::template::{Template, Varies};

pub const KEYS: &[Key] = keys! {
    "driver": Driver, "The kind of broker (memory)";
    "url": Text, "The broker's address";
    "subject": Text, "The subject, topic, channel or stream";
    "publish": Any, "One message or a list. A string goes out byte for byte, and a map as JSON";
    "publish_file": Text, "In place of `publish`: a .jsonl file of messages, or any other as one";
    "headers": Named(&Text), "Sent with each message";
    "request": Flag, "Publish with a reply inbox, and wait there";
    "subscribe": Map(subscribe::KEYS), "Wait for messages";
    "scope": Choice(&Form::names(&SCOPES)), "A connection for each exchange, one for each VU, or a few that are shared";
    "flush": Choice(&Form::names(&FLUSHES)), "Wait for the broker to confirm each batch, or pipeline";
    "stamp": Flag, "Whether each message carries its send time (true)";
    "options": Options, "The driver's own settings";
};
const SCOPES: [(&str, Scope); 3] = [("exchange", Scope::Exchange), ("vu", Scope::Vu), ("shared", Scope::Shared)];
const FLUSHES: [(&str, Flush); 2] = [("message", Flush::Message), ("none", Flush::None)];

pub const USUAL_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Settings {
    pub subject: Template,
    pub scope: Scope,
    pub publish: Option<Publish>,
    pub subscribe: Option<Subscribe>,
    is_first_step: bool,
    follows_stamp: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Exchange,
    Vu,
    Shared,
}

pub struct Publish {
    /// Never empty.
    pub bodies: Box<[Body]>,
    pub labels: Labels,
    pub flush: Flush,
    pub stamp: bool,
    pub is_request: bool,
    /// If a stamp is wanted but cannot travel, what a run that depends on it is told.
    pub lost_stamp: Option<Problem>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flush {
    Message,
    None,
}

/// What the step's driver can do.
#[derive(Clone, Copy)]
pub struct Abilities<'a> {
    pub driver: &'static str,
    pub supports: &'a dyn Fn(Feature) -> Support,
}

impl Abilities<'_> {
    pub fn has(self, feature: Feature) -> bool {
        (self.supports)(feature) == Support::Yes
    }

    /// `asker` is the key that wants it.
    pub fn require(self, feature: Feature, what: &str, asker: &Node) -> Result<(), Problem> {
        match (self.supports)(feature) {
            Support::Yes => Ok(()),
            Support::No => Err(asker.problem(format!("the `{}` driver has no {what}", self.driver))),
            Support::OnlyIf(fix) => Err(asker.problem(format!("on `{}`, {what} need {fix}", self.driver))),
        }
    }
}

impl Settings {
    pub fn compile(with: Fields<'_>, abilities: Abilities<'_>, site: &mut Site<'_>) -> Result<Self, Problem> {
        let follows_stamp = site.readable.has_stamp;
        let subject = Template::compile(with.require("subject")?, &mut site.readable)?;
        let publish = Publish::compile(with, abilities, site)?;
        let subscribe = Subscribe::compile(with, publish.as_ref(), abilities, site)?;
        if publish.is_none() && subscribe.is_none() {
            return Err(with.node().problem("the step needs `publish`, `subscribe` or both"));
        }
        let has_group = subscribe.as_ref().is_some_and(|subscribe| subscribe.group.is_some());
        let replies = subscribe.as_ref().is_some_and(|subscribe| subscribe.reply.is_some());
        let scope = with.read("scope", |scope| scope.choice("scope", &SCOPES))?;
        let scope =
            scope.unwrap_or(if has_group || replies || site.as_real_clients { Scope::Vu } else { Scope::Exchange });
        let settings =
            Self { subject, scope, publish, subscribe, is_first_step: site.readable.len() == 0, follows_stamp };
        if (has_group || replies) && !settings.keeps_subscription() {
            let what = if has_group { "a group" } else { "`reply`" };
            let problem = with
                .require(if scope == Scope::Exchange { "scope" } else { "subject" })?
                .problem(format!("{what} needs a kept subscription"));
            return Err(problem.hint("use `scope: vu` or `shared`, and a subject that is the same in each iteration"));
        }
        Ok(settings)
    }

    /// Whether it has a place in the ledger.
    pub fn is_flow(&self) -> bool {
        self.publish.is_none() && self.keeps_subscription()
    }

    /// Whether it only waits for what its VU's earlier steps have caused, rather than consuming a stream.
    pub fn awaits_effects(&self) -> bool {
        let is_passive = |it: &Subscribe| it.work.is_none() && it.reply.is_none();
        let is_own = |it: &Subscribe| it.from_self || !self.keeps_subscription();
        !self.is_first_step && self.publish.is_none() && self.subscribe.iter().all(|it| is_passive(it) && is_own(it))
    }

    /// Whether its wait is for something of this iteration's, which is owed to it even when the load has ended.
    pub fn is_owed_messages(&self) -> bool {
        let from_self = self.subscribe.as_ref().is_some_and(|subscribe| subscribe.from_self);
        self.publish.is_some() || (!self.is_first_step && (from_self || self.picks_its_own()))
    }

    /// Whether only a stamp can show that a message is its own. Every VU would take one that has none.
    pub fn needs_stamps(&self) -> bool {
        let from_self = self.subscribe.as_ref().is_some_and(|subscribe| subscribe.from_self);
        self.publish.is_none()
            && from_self
            && self.follows_stamp
            && !self.picks_its_own()
            && self.subject.varies() == Varies::Never
    }

    fn picks_its_own(&self) -> bool {
        let mut filters = self.subscribe.iter().flat_map(|subscribe| &subscribe.filter);
        self.subject.varies() == Varies::Always || filters.any(|filter| filter.fixed().is_none())
    }

    /// The stricter of the uses that the subject is put to.
    pub fn usage(&self) -> Usage {
        if self.publish.is_some() { Usage::Publish } else { Usage::Subscribe }
    }

    pub fn is_request(&self) -> bool {
        self.publish.as_ref().is_some_and(|publish| publish.is_request)
    }

    pub fn keeps_subscription(&self) -> bool {
        self.subscribe.is_some()
            && self.scope != Scope::Exchange
            && (self.is_request() || self.subject.varies() < Varies::Always)
    }

    pub fn reply(&self) -> Option<&Body> {
        self.subscribe.as_ref()?.reply.as_ref()
    }

    /// How many numbers `${seq}` uses up in one exchange.
    pub fn batch_len(&self) -> u64 {
        let replies = || self.reply().and(self.subscribe.as_ref()?.count.fixed().copied());
        self.publish.as_ref().map(|publish| publish.bodies.len() as u64).or_else(replies).unwrap_or(1)
    }

    /// Whether the wait should see the batch's last message come back, or be answered, which confirms the batch.
    pub fn expects_echo(&self) -> bool {
        let awaits_all =
            |subscribe: &Subscribe| subscribe.count.fixed().is_some_and(|count| *count >= self.batch_len());
        self.publish.as_ref().is_some_and(|publish| publish.is_request || publish.is_stamped())
            && self.subscribe.as_ref().is_some_and(|subscribe| subscribe.from_self && awaits_all(subscribe))
    }

    /// What a thread sends from.
    pub fn messages(&self) -> Option<Messages> {
        let (publish, from_self) = (self.publish.as_ref()?, self.subscribe.as_ref().is_some_and(|it| it.from_self));
        Some(Messages {
            labels: Some(publish.labels.clone()).filter(|labels| publish.is_request || !labels.are_empty()),
            stamp: publish.stamp,
            are_fingerprinted: from_self && publish.lost_stamp.is_some(),
            ..Messages::new(&publish.bodies)
        })
    }
}

impl Publish {
    fn compile(with: Fields<'_>, abilities: Abilities<'_>, site: &mut Site<'_>) -> Result<Option<Self>, Problem> {
        let usual = if site.as_real_clients { Flush::None } else { Flush::Message };
        let flush = with.read("flush", |flush| flush.choice("flush", &FLUSHES))?.unwrap_or(usual);
        let stamp = with.read("stamp", Node::boolean)?.unwrap_or(true);
        let request = with.read("request", |node| Ok(node.boolean()?.then_some(node)))?.flatten();
        let bodies = Self::bodies(with, stamp, site)?;
        let Some(written) = with.get("publish_file").or(with.node().get("publish")).filter(|_| !bodies.is_empty())
        else {
            return request
                .or(with.get("headers"))
                .map_or(Ok(None), |stray| Err(stray.problem("this needs `publish`")));
        };
        request.map(|request| abilities.require(Feature::Requests, "requests", request)).transpose()?;
        with.read("headers", |headers| abilities.require(Feature::Headers, "headers", headers))?;
        let key = with.get("options").and_then(|options| options.get("key"));
        let key = key.filter(|key| !key.is_null() && abilities.has(Feature::Keys));
        let labels = Labels {
            headers: with.read("headers", |headers| Labels::compile_headers(headers, site))?.unwrap_or_default(),
            key: key.map(|key| Template::compile(key, &mut site.readable)).transpose()?,
        };
        let lost_stamp =
            (stamp && !abilities.has(Feature::Headers) && !bodies.iter().all(Body::has_stamp)).then(|| {
                let other_way = if let Support::OnlyIf(fix) = (abilities.supports)(Feature::Headers) {
                    format!(", or set {fix}")
                } else {
                    String::new()
                };
                written
                    .problem(format!(
                        "sizing needs true latency, and here `{}` has no headers to carry the stamp",
                        abilities.driver
                    ))
                    .hint(format!("put `${{stamp}}` in the payload{other_way}"))
            });
        Ok(Some(Self { bodies, labels, flush, stamp, is_request: request.is_some(), lost_stamp }))
    }

    fn bodies(with: Fields<'_>, stamp: bool, site: &mut Site<'_>) -> Result<Box<[Body]>, Problem> {
        with.either("publish", "publish_file")?;
        if let Some(file) = with.get("publish_file") {
            return Ok([Body::read(file, site.files)?].into());
        }
        let compile = |message: &Node| match Body::compile(message, &mut site.readable)? {
            body if body.has_stamp() && !stamp => Err(message.problem("`${stamp}` contradicts `stamp: false`")),
            body => Ok(body),
        };
        with.node().get("publish").map_or(&[][..], Node::one_or_many).iter().map(compile).collect()
    }

    /// Whether each of its messages arrives with its stamp.
    pub fn is_stamped(&self) -> bool {
        self.stamp && self.lost_stamp.is_none()
    }
}
