//! The step's `subscribe`.

use std::time::Duration;

use super::messages::Body;
use super::settings::{Abilities, Publish, USUAL_TIMEOUT};
use crate::action::Site;
use crate::action::check::Needle;
use crate::driver::Feature;
use crate::load::Work;
use crate::model::limits;
use crate::spec::{Fields, Key, Node, Problem, keys, scalar};
use crate::template::Dynamic;

pub const KEYS: &[Key] = keys! {
    "count": Whole(1), "How many matching messages to wait for (1)";
    "until_contains": Text, "Only messages with this text match";
    "timeout_ms": Number, "For the whole wait (5000)";
    "from": Choice(&Form::names(&SENDERS)), "Only this iteration's own messages, or anyone's";
    "group": Text, "Makes the VUs competing consumers";
    "work": TextOr(Work::KEYS), "The simulated cost of handling a message, such as 5ms";
    "reply": Any, "The answer to each request";
};
const SENDERS: [(&str, bool); 2] = [("self", true), ("any", false)];

pub struct Subscribe {
    pub count: Dynamic<u64>,
    pub filter: Option<Dynamic<Needle>>,
    pub timeout: Dynamic<Duration>,
    pub from_self: bool,
    pub group: Option<Group>,
    pub work: Option<Work>,
    pub reply: Option<Body>,
}

#[derive(Debug, Clone)]
pub struct Group {
    pub name: String,
    pub name_on_broker: String,
    /// Whether `options.group_id` gave that, so that anyone may share it.
    pub is_named: bool,
    pub pulls: bool,
    /// `options.batch`: how many messages a member that pulls asks for at once.
    pub batch: Option<usize>,
}

impl Group {
    fn compile(name: &Node, with: Fields<'_>, abilities: Abilities<'_>, run_id: &str) -> Result<Self, Problem> {
        abilities.require(Feature::Groups, "groups", name)?;
        let option = |key| with.get("options").and_then(|options| options.get(key)).filter(|value| !value.is_null());
        let pulls = abilities.has(Feature::PullGroups);
        let batch = option("batch").filter(|_| pulls).map(|batch| batch.integer(1..=10_000)).transpose()?;
        let (id, name) = (option("group_id").map(group_name).transpose()?, group_name(name)?);
        let (is_named, name_on_broker) = (id.is_some(), id.unwrap_or_else(|| name_on_broker(&name, run_id)));
        Ok(Self { name, name_on_broker, is_named, pulls, batch: batch.map(|batch| batch as usize) })
    }
}

/// The run's id keeps a test from taking messages from a real group of the same name. Each broker forbids some
/// punctuation, and the number keeps apart two names that differ only in that.
fn name_on_broker(name: &str, run_id: &str) -> String {
    let plain = |it: char| match it {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '-' | '_' => it.to_string(),
        _ => format!("_{:x}", it as u32),
    };
    format!("{}-{run_id}", name.chars().map(plain).collect::<String>())
}

impl Subscribe {
    /// A bare `subscribe:` asks for the defaults, and so does a request without one.
    pub fn compile(
        with: Fields<'_>,
        publish: Option<&Publish>,
        abilities: Abilities<'_>,
        site: &mut Site<'_>,
    ) -> Result<Option<Self>, Problem> {
        let (run_id, readable) = (site.shared_run_id.unwrap_or(site.run_id), &mut site.readable);
        let requests = publish.filter(|publish| publish.is_request).map(|publish| publish.bodies.len() as u64);
        let nothing = with.node().empty_map();
        let Some(node) = with.node().get("subscribe").or(requests.map(|_| &nothing)) else { return Ok(None) };
        let fields = Fields::new(node, KEYS, &[("beside `subscribe`", super::KIND.keys)])?;
        if let Some(stray) =
            ["from", "group"].into_iter().find_map(|key| fields.get(key)).filter(|_| requests.is_some())
        {
            return Err(stray.problem("a request waits for its own replies"));
        }
        let count = fields.read("count", |count| Dynamic::compile(count, readable, parse_count))?;
        let count = count.unwrap_or(Dynamic::Fixed(requests.unwrap_or(1)));
        let timeout = fields.read("timeout_ms", |timeout| Dynamic::compile(timeout, readable, scalar::timeout))?;
        let filter = fields.read("until_contains", |text| Dynamic::compile(text, readable, Needle::parse))?;
        let group = fields.read("group", |name| Group::compile(name, with, abilities, run_id))?;
        let from_self = match (fields.read("from", |from| from.choice("`from`", &SENDERS))?, publish) {
            _ if requests.is_some() => true,
            (Some(from_self), _) => from_self,
            (None, None) => false,
            (None, _) if group.is_some() => false,
            (None, Some(publish)) => {
                let unclear =
                    || node.problem("`count` varies, so say whose messages count: `from: self` or `from: any`");
                publish.bodies.len() as u64 >= *count.fixed().ok_or_else(unclear)?
            }
        };
        if from_self && group.is_some() {
            return Err(fields.require("from")?.problem("a member of a group takes whichever messages it is given"));
        }
        let reply = fields.read("reply", |reply| {
            abilities.require(Feature::Requests, "requests", reply)?;
            match Body::compile(reply, readable)? {
                _ if publish.is_some() => Err(reply.problem("a step that replies cannot also publish")),
                _ if count.fixed().is_none() => Err(reply.problem("a step that replies needs a fixed `count`")),
                body if body.has_stamp() => {
                    Err(reply.problem("a reply needs no `${stamp}`: it is timed by its request's"))
                }
                body => Ok(body),
            }
        })?;
        let waits_for_ever = publish.is_none() && (group.is_some() || reply.is_some());
        let timeout = timeout.unwrap_or(Dynamic::Fixed(if waits_for_ever { limits::RUN * 4 } else { USUAL_TIMEOUT }));
        Ok(Some(Self { count, filter, timeout, from_self, group, work: fields.read("work", Work::read)?, reply }))
    }
}

fn group_name(node: &Node) -> Result<String, Problem> {
    let name = node.text()?;
    if name.is_empty()
        || name.len() > 200
        || name.contains(|character: char| character.is_whitespace() || character.is_control())
    {
        return Err(node.problem("a group's name is 1 to 200 bytes, without spaces"));
    }
    Ok(name.to_owned())
}

fn parse_count(text: &[u8]) -> Result<u64, String> {
    scalar::integer(&String::from_utf8_lossy(text), 1..=u64::MAX)
}
