//! Redis Streams: which keys are the run's own, reading one without a group, and removing what the run made.

use std::collections::HashMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use redis::{FromRedisValue, Value};
use tokio_util::task::AbortOnDropHandle;

use super::entries;
use super::session::{Session, command};
use crate::driver::{Bytes, Cause, Failure, Inbox, Usage};

const READ_AT_ONCE: usize = 256;
/// What Redis says of a stream or a group that is not there.
pub const ABSENT: &[&str] = &["no such key", "requires the key to exist", "NOGROUP"];

/// One answer of `XINFO`.
pub struct Facts(HashMap<String, Value>);

impl Facts {
    pub fn get<T: FromRedisValue>(&self, name: &str) -> Option<T> {
        T::from_redis_value_ref(self.0.get(name)?).ok()
    }

    pub async fn of_stream(session: &Session, key: &str) -> Result<Option<Self>, Failure> {
        Ok(session.run_unless(ABSENT, command!("XINFO", "STREAM", key)).await?.and_then(Self::read))
    }

    /// By their names.
    pub async fn of_groups(session: &Session, key: &str) -> Result<HashMap<String, Self>, Failure> {
        let groups = session.run_unless(ABSENT, command!("XINFO", "GROUPS", key)).await?;
        let groups = groups.and_then(|groups| groups.into_sequence().ok()).unwrap_or_default();
        Ok(groups.into_iter().filter_map(Self::read).filter_map(|group| Some((group.get("name")?, group))).collect())
    }

    fn read(answer: Value) -> Option<Self> {
        HashMap::from_redis_value(answer).ok().map(Self)
    }
}

/// To be called before anything that could make `key`.
pub async fn touch(session: &Session, key: &str, usage: Usage) -> Result<(), Failure> {
    let (exists, entries) = (session.run::<bool>(command!("EXISTS", key)), session.run::<u64>(command!("XLEN", key)));
    let (exists, entries, config) = (exists.await?, entries.await?, &session.config);
    if entries > 0 && config.max_len.is_some() && usage == Usage::Publish && !config.keys.is_ours(key) {
        let why = format!(
            "`options.max_len` would trim what was in `{key}` before this run: leave it out, or change `subject`"
        );
        return Err(Failure::new(Cause::Denied, why));
    }
    config.keys.note(key, !exists)
}

/// Delivers what is added from now on. A read that waits holds up its socket, so it has one of its own.
pub async fn follow(session: Session, key: String, inbox: Inbox) -> Result<AbortOnDropHandle<()>, Failure> {
    let last = session.run(command!("XREVRANGE", &key, "+", "-", "COUNT", 1)).await?;
    let mut after = entries::in_range(last).next().map_or(Bytes::from_static(b"0"), |(id, _)| id);
    Ok(AbortOnDropHandle::new(tokio::task::spawn_local(async move {
        loop {
            match session.run(command!("XREAD", "COUNT", READ_AT_ONCE, "BLOCK", 0, "STREAMS", &key, &*after)).await {
                Ok(answer) => entries::read(answer).for_each(|(id, message)| {
                    after = id;
                    inbox.push(message);
                }),
                Err(failure) => return inbox.fail(failure),
            }
            // An answer that is ready at once must not keep the VUs from their turn.
            tokio::task::yield_now().await;
        }
    })))
}

pub async fn clean_up(session: &Session) -> Result<(), Failure> {
    let config = &session.config;
    let tidy = async |key: String, is_ours: bool| {
        let groups = Facts::of_groups(session, &key).await?;
        let (ours, others): (Vec<_>, Vec<_>) = groups.keys().partition(|group| group.ends_with(&config.run_id));
        match is_ours {
            true if others.is_empty() && !config.is_shared => return session.run(command!("UNLINK", &key)).await,
            true => config.keys.leave(format!("the stream {key}")),
            false => {}
        }
        for group in ours {
            session.run_unless(ABSENT, command!("XGROUP", "DESTROY", &key, group)).await?;
        }
        Ok(())
    };
    stream::iter(config.keys.all()).map(|(key, is_ours)| tidy(key, is_ours)).buffer_unordered(256).try_collect().await
}
