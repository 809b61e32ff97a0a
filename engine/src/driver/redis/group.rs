//! A consumer group of a Redis stream.

use futures_util::FutureExt;
use redis::Value;

use super::entries;
use super::session::{Session, command};
use super::streams::{self, ABSENT, Facts};
use crate::driver::{Bytes, Failure, Fetch, LocalBoxFuture, Receipt, Seat, Usage};

const READ_LASTS_MS: u32 = 500;
/// Where Redis cannot tell a group's lag, the entries are counted, but no further than this.
const MOST_COUNTED: usize = 10_000;

pub struct GroupSeat {
    session: Session,
    key: String,
    group: String,
    name: String,
}

impl GroupSeat {
    pub async fn take(session: Session, key: &str, group: &str) -> Result<Self, Failure> {
        streams::touch(&session, key, Usage::Subscribe).await?;
        let stream = Facts::of_stream(&session, key).await?;
        let start =
            stream.as_ref().and_then(|stream| stream.get("last-generated-id")).unwrap_or_else(|| "0".to_owned());
        let mut create = command!("XGROUP", "CREATE", key, group, start, "MKSTREAM");
        // Without this, a group that starts in the middle of a stream has no lag until it has caught up.
        if let Some(added) = stream.and_then(|stream| stream.get::<u64>("entries-added")) {
            create.arg("ENTRIESREAD").arg(added);
        }
        if session.run_unless(&["BUSYGROUP"], create).await?.is_some() && session.config.is_shared {
            session.config.keys.leave(format!("the group {group}"));
        }
        let name = format!("perfscale-{:016x}", fastrand::u64(..));
        Ok(Self { session, key: key.to_owned(), group: group.to_owned(), name })
    }
}

impl Seat for GroupSeat {
    fn fetch<'a>(&'a self, Fetch { most, waits, deliver }: Fetch<'a>) -> LocalBoxFuture<'a, Result<(), Failure>> {
        let block = waits.then_some(("BLOCK", READ_LASTS_MS));
        let read =
            command!("XREADGROUP", "GROUP", &self.group, &self.name, "COUNT", most, block, "STREAMS", &self.key, ">");
        let deliver_all =
            move |answer| entries::read(answer).for_each(|(token, it)| deliver(it, Receipt { token, position: None }));
        Box::pin(self.session.run(read).map(move |answer| answer.map(deliver_all)))
    }

    fn acknowledge<'a>(&'a self, ids: &'a [Bytes]) -> LocalBoxFuture<'a, Result<(), Failure>> {
        self.session.run(command!("XACK", &self.key, &self.group, ids.iter().map(|id| &**id).collect::<Vec<_>>()))
    }

    /// Removing a member that has entries unacknowledged would keep anyone else from claiming them.
    fn vacate(&self) -> LocalBoxFuture<'_, ()> {
        let Self { session, key, group, name } = self;
        Box::pin(async move {
            let held = session.run_unless(ABSENT, command!("XPENDING", key, group, "-", "+", 1, name)).await;
            if held == Ok(Some(Value::Array(Vec::new()))) {
                session.run::<()>(command!("XGROUP", "DELCONSUMER", key, group, name)).await.ok();
            }
        })
    }
}

pub async fn pending(session: &Session, key: &str, group: &str) -> Result<u64, Failure> {
    let Some(group) = Facts::of_groups(session, key).await?.remove(group) else { return Ok(0) };
    let after = format!("({}", group.get::<String>("last-delivered-id").unwrap_or_default());
    let count_up_to = async |most: usize| {
        let entries = session.run(command!("XRANGE", key, &after, "+", "COUNT", most)).await?;
        Ok::<_, Failure>(entries::in_range(entries).count() as u64)
    };
    match group.get::<u64>("lag") {
        Some(0) => Ok(0),
        // The lag goes on counting entries that were trimmed before anyone read them.
        Some(lag) => Ok(lag.min(session.run(command!("XLEN", key)).await?) * count_up_to(1).await?),
        None => count_up_to(MOST_COUNTED).await,
    }
}
