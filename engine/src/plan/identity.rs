//! What tells one run from another, and what the processes of one run have in common.

use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::message::{Sender, Time};
use crate::model::{RunId, Shard, limits, units};
use crate::spec::{Fleet, Input, Problem};

pub struct Identity {
    pub shard: Option<Shard>,
    /// The id that other processes have too.
    pub shared: Option<RunId>,
    /// The id that they have not: random, whatever the seed.
    pub own: String,
    /// In the stamps of its messages. The shards of a run have the same.
    pub run: u64,
    pub start_at: Option<Time>,
}

impl Identity {
    pub fn of(Input { fleet: Fleet { shard, run_id, start_at }, find, .. }: &Input) -> Result<Self, Problem> {
        if shard.is_some() && find.is_some() {
            return Err(Problem::new("a search runs in one process, so it takes no `--shard`"));
        }
        let (random, start_at) = (Sender::random_run(), start_at.map(still_ahead).transpose()?);
        // With the time in it, what an earlier run of the same id left on a broker is foreign to this one.
        let agreed = run_id.as_ref().filter(|_| shard.is_some()).map(|id| {
            let digest = Sha256::digest(format!("{} {:?}", id.as_str(), start_at.map(|time| time.0)));
            digest[..6].iter().fold(0, |run, byte| run << 8 | u64::from(*byte))
        });
        let (shard, shared, run) = (*shard, run_id.clone(), agreed.unwrap_or(random));
        Ok(Self { shard, shared, own: Sender::run_id(random), run, start_at })
    }

    /// Whether other shards' messages are this run's too.
    pub fn is_pooled(&self) -> bool {
        self.shard.is_some() && self.shared.is_some()
    }

    /// Small enough to retype, and for any JSON reader to hold exactly.
    pub fn usual_seed(&self) -> u64 {
        (self.run as u32).into()
    }
}

fn still_ahead(start: SystemTime) -> Result<Time, Problem> {
    match start.duration_since(SystemTime::now()) {
        Ok(ahead) if ahead <= limits::RUN => {
            Ok(Time(0) + start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
        }
        Ok(_) => Err(Problem::new("`--start-at` is more than 30 days away")),
        Err(past) => Err(Problem::new(format!("`--start-at` was {} ago", units::duration(past.duration())))
            .hint("allow time for every process to start and to connect")),
    }
}
