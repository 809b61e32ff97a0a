//! The step's metrics. Only those that it can emit are registered, so that a gate on any other is refused at load.

use super::settings::{Flush, Settings};
use crate::action::Site;
use crate::message::Queue;
use crate::metrics::{CounterId, FlowCounters, HistogramId, Owner, RateId, Recorder, SentCounters};
use crate::model::names;

#[derive(Debug, Clone, Copy)]
pub struct Meters {
    pub published: CounterId,
    pub bytes_sent: CounterId,
    pub received: CounterId,
    pub bytes_received: CounterId,
    pub rejected: CounterId,
    pub dropped: CounterId,
    pub errors: CounterId,
    pub reconnects: CounterId,
    pub failed: RateId,
    pub e2e_failed: RateId,
    pub e2e: HistogramId,
    pub connect: HistogramId,
    pub publish: Option<HistogramId>,
    /// The step's own part of `e2e`, or else of `publish`, if it has one.
    pub timing: Option<(&'static str, HistogramId)>,
    pub consume: Option<HistogramId>,
    pub sent: SentCounters,
    pub flow: Option<FlowCounters>,
    pub waiting_time: CounterId,
    pub unmeasured: CounterId,
    pub clock_skew: CounterId,
    pub cut_off: CounterId,
}

const WAITING_TIME: &str = "{} of these samples are waiting time, not latency: the messages had no stamp";
const UNMEASURED: &str = "no sample from {} of the messages, which had no stamp: put `${stamp}` in their payload";
const CLOCK_SKEW: &str = "no sample from {} of the messages, stamped in the future: the sender's clock is ahead";
const CUT_OFF: &str = "the broker stayed up, yet {} of these were subscribers that it or the network cut off. If its log \
                       says \"slow consumer\", the load generator or its link could not read fast enough: the pool is \
                       not to blame";

impl Meters {
    #[inline(always)]
    pub fn count_dropped(&self, queue: &mut Queue, recorder: &Recorder) {
        queue.count_dropped(|is_ours, count| match &self.flow {
            Some(flow) => flow.count_dropped(is_ours, count, recorder),
            None => recorder.add(self.dropped, count),
        });
    }

    pub fn register(settings: &Settings, in_process: bool, site: &mut Site<'_>) -> Self {
        let (owner, registry) = (site.owner, &mut *site.registry);
        let shown_if = |emitted: bool| if emitted { owner } else { Owner::Hidden };
        let listener = shown_if(settings.subscribe.is_some());
        let confirms = !in_process && settings.publish.as_ref().is_some_and(|publish| publish.flush == Flush::Message);
        if owner != Owner::Hidden {
            registry.rate(Owner::Run, names::DOWNTIME);
        }
        let (dropped, is_flow) = (registry.counter(listener, names::DROPPED), settings.is_flow());
        let has_group = settings.subscribe.as_ref().is_some_and(|subscribe| subscribe.group.is_some());
        registry.counter(shown_if(is_flow), names::LOST);
        registry.rate(shown_if(is_flow), names::UNDELIVERED);
        let (e2e, has_own_e2e) = registry.histogram_part(listener, names::E2E);
        let publish = confirms.then(|| registry.histogram_part(owner, names::PUBLISH));
        let own_publish = publish.and_then(|(id, is_own)| is_own.then_some((names::PUBLISH, id)));
        Self {
            timing: has_own_e2e.then_some((names::E2E, e2e)).or(own_publish),
            consume: has_group.then(|| registry.histogram(owner, names::CONSUME)),
            sent: SentCounters { queued: registry.tally(), published: registry.tally() },
            flow: is_flow.then(|| FlowCounters::new(registry, dropped)),
            published: registry.counter(owner, names::PUBLISHED),
            bytes_sent: registry
                .counter(shown_if(settings.publish.is_some() || settings.reply().is_some()), names::BYTES_SENT),
            received: registry.counter(listener, names::RECEIVED),
            bytes_received: registry.counter(listener, names::BYTES_RECEIVED),
            rejected: registry.counter(listener, names::REJECTED),
            dropped,
            errors: registry.counter(owner, names::ERRORS),
            reconnects: registry.counter(owner, names::RECONNECTS),
            failed: registry.rate(owner, names::FAILED),
            e2e_failed: registry.rate(listener, names::E2E_FAILED),
            e2e,
            connect: registry.histogram(shown_if(!in_process), names::CONNECT),
            publish: publish.map(|(id, _)| id),
            waiting_time: registry.remark(owner, names::E2E, WAITING_TIME),
            unmeasured: registry.remark(owner, names::E2E, UNMEASURED),
            clock_skew: registry.remark(owner, names::E2E, CLOCK_SKEW),
            cut_off: registry.remark(owner, names::RECONNECTS, CUT_OFF),
        }
    }
}
