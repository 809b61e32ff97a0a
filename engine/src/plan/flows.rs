//! The flows of a test, and what the ledger can know about each.

use super::{Duty, Identity, Pool};
use crate::action::pubsub::{Intake, Outflow, Source, Traffic};
use crate::model::{Bins, Census, Pooling};
use crate::spec::Problem;

pub struct PlannedFlow {
    pub pool: usize,
    pub step: usize,
    pub intake: Intake,
    /// The steps whose messages it should get; `None` if the run cannot know what it should get.
    pub senders: Option<Vec<Source>>,
    /// Whether this run's messages can be told from others' by their stamps.
    pub knows_its_own: bool,
    pub pooling: Pooling,
}

impl PlannedFlow {
    /// Whether it makes `pool` a consumer group, whose size can be searched.
    pub fn is_group_of(&self, pool: usize) -> bool {
        (self.pool, self.step) == (pool, 0) && self.intake.group.is_some()
    }

    /// What was handled is read first, so that a message on its way is never a repeat.
    pub(crate) fn census(&self) -> Option<Census> {
        let handled = self.intake.census.is_open().then(|| self.intake.census.read())?;
        let sent = Vec::from_iter(self.senders.iter().flatten().map(|sender| sender.census.read()));
        Some(Census { sent: Bins::sum(sent.iter()), handled })
    }
}

pub fn compile(scenarios: &[Pool], is_search: bool, identity: &Identity) -> Result<Vec<PlannedFlow>, Problem> {
    let (mut flows, mut outflows) = (Vec::new(), Vec::new());
    for (pool, scenario) in scenarios.iter().enumerate() {
        for (step, planned) in scenario.steps.iter().enumerate() {
            match planned.action.traffic() {
                Some(Traffic::In(intake)) => {
                    let pooling = pooling(&intake, identity)?;
                    flows.push(PlannedFlow { pool, step, intake, senders: None, knows_its_own: false, pooling })
                }
                Some(Traffic::Out(outflow)) => outflows.push(outflow),
                None => {}
            }
        }
    }
    let is_sized_by = |outflow: &&Outflow| {
        flows.iter().any(|it| (is_search || it.intake.group.is_some()) && it.intake.gets(outflow) != Some(false))
    };
    outflows.iter().filter(is_sized_by).find_map(|outflow| outflow.lost_stamp.clone()).map_or(Ok(()), Err)?;
    for index in 0..flows.len() {
        let Some(senders) = senders(index, &flows, &outflows, scenarios, identity) else { continue };
        let flow = &mut flows[index];
        flow.knows_its_own = senders.iter().all(|sender| sender.is_stamped);
        flow.senders = Some(senders.iter().map(|sender| sender.source.clone()).collect());
        if flow.knows_its_own && flow.intake.may_repeat {
            flow.intake.census.open();
            senders.iter().for_each(|sender| sender.source.census.open());
        }
    }
    Ok(flows)
}

fn pooling(intake: &Intake, identity: &Identity) -> Result<Pooling, Problem> {
    match &intake.group {
        _ if intake.is_in_process => Ok(Pooling::None),
        group if identity.is_pooled() => Ok(if group.is_some() { Pooling::Group } else { Pooling::FanOut }),
        Some(group) if !group.is_named && identity.shard.is_some_and(|shard| shard.count() > 1) => {
            let why = format!("each shard would have a group `{}` of its own, which got every message", group.name);
            Err(Problem::new(why).hint("give all the shards the same `--run-id`"))
        }
        _ => Ok(Pooling::None),
    }
}

fn senders<'a>(
    index: usize,
    flows: &[PlannedFlow],
    outflows: &'a [Outflow],
    scenarios: &[Pool],
    identity: &Identity,
) -> Option<Vec<&'a Outflow>> {
    let PlannedFlow { pool, step, intake, .. } = &flows[index];
    let (load, mut producers) =
        (&scenarios[*pool].load, scenarios.iter().filter(|pool| pool.duty == Duty::Producer).peekable());
    // Only a consumer that outlasts the producers, and drains after them, should get all that they send.
    let outlasts =
        |producer: &Pool| load.duration.is_none_or(|own| producer.load.duration.is_some_and(|theirs| theirs <= own));
    let follows = *step == 0 && load.iterations.is_none() && producers.peek().is_some() && producers.all(outlasts);
    let has_strangers = identity.shared.is_some() && !identity.is_pooled() && !intake.is_in_process;
    let is_alone = intake.group.as_ref().is_none_or(|group| !group.is_named && !has_strangers)
        && flows.iter().enumerate().all(|(other, flow)| other == index || !intake.competes_with(&flow.intake));
    if !(follows && is_alone && intake.is_uniform) {
        return None;
    }
    let gets: Vec<bool> = outflows.iter().map(|outflow| intake.gets(outflow)).collect::<Option<_>>()?;
    gets.contains(&true)
        .then(|| outflows.iter().zip(gets).filter_map(|(outflow, gets)| gets.then_some(outflow)).collect())
}
