//! Finds the stream that holds a subject, makes one if it may, and removes what it made.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::{Config, Info, RetentionPolicy, StorageType};
use foldhash::quality::FixedState;
use parking_lot::RwLock;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::{Api, is_name_taken};
use super::cover::{cover, overlap, pattern_of};
use crate::driver::{Cause, Failure, Footprint, Node, Problem, Settings, Usage, Use};

pub const STORAGES: [(&str, StorageType); 2] = [("file", StorageType::File), ("memory", StorageType::Memory)];

#[derive(Debug)]
pub struct Streams {
    pub run_id: String,
    shared_run_id: Option<String>,
    is_shared: bool,
    pub names_its_group: bool,
    pub footprint: Footprint,
    named: Option<String>,
    /// With `create_stream`.
    storage: Option<StorageType>,
    /// The stream that this run made, to be made again if a restart loses it.
    made: OnceLock<Config>,
    is_in_doubt: AtomicBool,
    found: RwLock<Vec<Arc<Config>>>,
}

#[derive(Deserialize)]
struct Names {
    #[serde(alias = "streams", alias = "consumers")]
    names: Option<Vec<String>>,
    total: usize,
}

impl Streams {
    pub fn new(settings: Settings<'_>) -> Result<Self, Problem> {
        let storage = settings.read("storage", |storage| storage.choice("storage", &STORAGES))?;
        settings.read("group_id", plain_name)?;
        Ok(Self {
            run_id: settings.run_id.to_owned(),
            shared_run_id: settings.shared_run_id.map(str::to_owned),
            is_shared: settings.is_shared(),
            names_its_group: settings.names_its_group(),
            footprint: Footprint::default(),
            named: settings.read("stream", plain_name)?,
            storage: settings.flag("create_stream")?.then_some(storage.unwrap_or(StorageType::File)),
            made: OnceLock::new(),
            is_in_doubt: false.into(),
            found: RwLock::default(),
        })
    }

    pub async fn set_up(&self, api: &Api, uses: &[Use]) -> Result<(), Failure> {
        if let Some(storage) = self.storage {
            let mut homeless = Vec::new();
            for pattern in uses.iter().map(pattern_of) {
                if self.look_for(api, &pattern).await?.is_none() {
                    homeless.push(pattern);
                }
            }
            if !homeless.is_empty() {
                // Processes that make it at the same moment must agree on its name.
                let (subjects, run_id) = (cover(homeless), self.shared_run_id.as_ref().unwrap_or(&self.run_id));
                let usual = format!("perfscale-{run_id}-{:04x}", FixedState::default().hash_one(&subjects) as u16);
                let name = self.named.clone().unwrap_or(usual);
                self.make(api, self.made.get_or_init(|| Config { name, subjects, storage, ..Config::default() }))
                    .await?;
            }
        }
        // A subscriber looks later, as the step that makes its stream may come after it.
        for published in uses.iter().filter(|it| it.usage == Usage::Publish) {
            let pattern = pattern_of(published);
            if published.fixed().is_some()
                || self.named.is_some()
                || names(api, "STREAM.NAMES".into(), Some(&pattern)).await?.is_empty()
            {
                self.holding(api, &pattern).await?;
            }
        }
        Ok(())
    }

    async fn make(&self, api: &Api, config: &Config) -> Result<(), Failure> {
        if let Some(wide) = config.subjects.iter().find(|subject| subject.starts_with(['*', '>'])) {
            let why = format!(
                "a stream for `{wide}` would take in other applications' messages: start `subject` with a fixed part"
            );
            return Err(Failure::new(Cause::Denied, why));
        }
        // Making a stream that is there succeeds, if its settings are the same.
        if !self.footprint.is_ours(&config.name)
            && let Some(there) = info(api, &config.name).await?
        {
            let is_another_shards = self.shared_run_id.is_some() && there.config.subjects == config.subjects;
            return if is_another_shards { Ok(()) } else { Err(self.homeless(&config.subjects.join(", "))) };
        }
        self.footprint.note(&config.name, true)?;
        match api.request::<IgnoredAny>(format!("STREAM.CREATE.{}", config.name), config).await? {
            Response::Ok(_) => Ok(()),
            Response::Err { error } if is_name_taken(&error) => {
                self.footprint.disown(&config.name);
                Ok(())
            }
            Response::Err { error } => Err(api.refused(&error)),
        }
    }

    /// For when the server may have lost its streams.
    pub fn doubt(&self) {
        self.is_in_doubt.store(true, Relaxed);
    }

    #[inline]
    pub async fn restore(&self, api: &Api) -> Result<(), Failure> {
        if let Some(config) = self.made.get().filter(|_| self.is_in_doubt.load(Relaxed)) {
            Box::pin(self.make(api, config)).await?;
            self.is_in_doubt.store(false, Relaxed);
        }
        Ok(())
    }

    pub async fn holding(&self, api: &Api, pattern: &str) -> Result<Arc<Config>, Failure> {
        self.look_for(api, pattern).await?.ok_or_else(|| self.homeless(pattern))
    }

    /// As [`holding`](Self::holding), for a stream that is about to be read. Reading a work queue empties it.
    pub async fn readable(&self, api: &Api, pattern: &str, as_group: bool) -> Result<Arc<Config>, Failure> {
        self.restore(api).await?;
        let stream = self.holding(api, pattern).await?;
        if stream.retention == RetentionPolicy::WorkQueue && !(as_group && self.names_its_group) {
            let fix = "to do that, name the consumer with `subscribe.group` and `options.group_id`";
            let why = format!("`{}` is a work queue, so reading it deletes its messages: {fix}", stream.name);
            return Err(Failure::new(Cause::Denied, why));
        }
        self.footprint.note(&stream.name, false).map(|()| stream)
    }

    async fn look_for(&self, api: &Api, pattern: &str) -> Result<Option<Arc<Config>>, Failure> {
        let holds = |stream: &Config| {
            stream.subjects.iter().any(|subject| cover([subject.clone(), pattern.to_owned()]) == [subject.as_str()])
        };
        if let Some(stream) = self.found.read().iter().find(|stream| holds(stream)) {
            return Ok(Some(stream.clone()));
        }
        let name = match (&self.named, &names_if(self.named.is_none(), api, pattern).await?[..]) {
            (Some(name), _) | (None, [name]) => name.clone(),
            (None, []) => return Ok(None),
            (None, several) => {
                let why = format!(
                    "`{pattern}` is in several streams ({}): pick one with `options.stream`",
                    several.join(", ")
                );
                return Err(Failure::new(Cause::Denied, why));
            }
        };
        // A mirror has no subjects of its own.
        let has_some =
            |stream: &Config| stream.subjects.is_empty() || stream.subjects.iter().any(|it| overlap(it, pattern));
        let stream = info(api, &name).await?.map(|info| Arc::new(info.config)).filter(|stream| has_some(stream));
        let mut found = self.found.write();
        found.retain(|known| known.name != name);
        found.extend(stream.clone());
        Ok(stream)
    }

    pub fn homeless(&self, subject: &str) -> Failure {
        let why = match (&self.named, self.storage) {
            (Some(name), None) => format!(
                "no stream `{name}` holds `{subject}`: check `options.stream`, or set `options.create_stream: true`"
            ),
            (Some(name), Some(_)) => format!("the stream `{name}` does not hold `{subject}`: check `options.stream`"),
            (None, None) => format!("no stream holds `{subject}`: make one, or set `options.create_stream: true`"),
            (None, Some(_)) => format!("no stream holds `{subject}` now"),
        };
        Failure::new(Cause::Denied, why)
    }

    pub async fn clean_up(&self, api: &Api) -> Result<(), Failure> {
        for (stream, is_ours) in self.footprint.all() {
            let consumers = names(api, format!("CONSUMER.NAMES.{stream}"), None).await?;
            let (ours, others): (Vec<_>, Vec<_>) = consumers.iter().partition(|name| name.contains(&self.run_id));
            let doomed = match is_ours {
                true if others.is_empty() && !self.is_shared => vec![format!("STREAM.DELETE.{stream}")],
                _ => ours.iter().map(|consumer| format!("CONSUMER.DELETE.{stream}.{consumer}")).collect(),
            };
            if is_ours && (self.is_shared || !others.is_empty()) {
                self.footprint.leave(format!("the stream {stream}"));
            }
            for subject in doomed {
                api.delete(subject).await?;
            }
        }
        Ok(())
    }
}

pub async fn info(api: &Api, stream: &str) -> Result<Option<Info>, Failure> {
    api.call(format!("STREAM.INFO.{stream}"), &json!({})).await
}

async fn names_if(is_needed: bool, api: &Api, pattern: &str) -> Result<Vec<String>, Failure> {
    if is_needed { names(api, "STREAM.NAMES".into(), Some(pattern)).await } else { Ok(Vec::new()) }
}

/// Every page of a list.
async fn names(api: &Api, list: String, subject: Option<&str>) -> Result<Vec<String>, Failure> {
    let mut all = Vec::new();
    loop {
        let page =
            api.call(list.clone(), &json!({ "offset": all.len(), "subject": subject.unwrap_or_default() })).await?;
        let Some(Names { names: Some(names), total }) = page else { return Ok(all) };
        let is_last = names.is_empty() || all.len() + names.len() >= total;
        all.extend(names);
        if is_last {
            return Ok(all);
        }
    }
}

/// That of a stream or a consumer, which becomes part of a subject and of a file's path.
fn plain_name(node: &Node) -> Result<String, Problem> {
    let is_odd = |it: char| it.is_whitespace() || it.is_control() || ".*>/\\".contains(it);
    let name = Some(node.text()?).filter(|name| !name.is_empty() && !name.contains(is_odd));
    name.map(str::to_owned).ok_or_else(|| node.problem("a name on JetStream has no spaces, and none of `. * > / \\`"))
}
