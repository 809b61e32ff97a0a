//! What a step publishes or takes, as far as the plan can tell. The ledger is drawn up from this.

use std::sync::Arc;

use super::PubSub;
use super::subscribe::Group;
use crate::driver::Driver;
use crate::load::Work;
use crate::metrics::{CensusTaker, FlowCounters, SentCounters};
use crate::spec::Problem;
use crate::template::{Template, Varies};

pub enum Traffic {
    Out(Outflow),
    In(Intake),
}

pub struct Outflow {
    broker: String,
    subject: Template,
    is_in_process: bool,
    pub is_stamped: bool,
    /// Why a pool cannot be sized by its messages.
    pub lost_stamp: Option<Problem>,
    pub source: Source,
}

/// Where a step counts what it sends.
#[derive(Clone)]
pub struct Source {
    pub counters: SentCounters,
    pub census: Arc<CensusTaker>,
}

/// A subscribe-only step with kept subscriptions.
pub struct Intake {
    broker: String,
    pub subject: String,
    /// Whether every member has the same subscription, and takes anyone's messages.
    pub is_uniform: bool,
    pub is_in_process: bool,
    /// Whether its broker may deliver a message twice, as one that acknowledges them may.
    pub may_repeat: bool,
    pub group: Option<Group>,
    pub work: Option<Work>,
    pub counters: FlowCounters,
    pub census: Arc<CensusTaker>,
    matches: fn(&str, &str) -> bool,
    wildcards: &'static [char],
}

impl Traffic {
    pub(super) fn of<D: Driver>(PubSub { broker, settings, meters, census, .. }: &PubSub<D>) -> Option<Self> {
        let broker = format!("{} {}", D::NAME, broker.driver.label());
        if let Some(publish) = &settings.publish {
            let subject = settings.subject.clone();
            return Some(Self::Out(Outflow {
                broker,
                subject,
                is_in_process: D::IN_PROCESS,
                is_stamped: publish.is_stamped(),
                lost_stamp: publish.lost_stamp.clone(),
                source: Source { counters: meters.sent, census: census.clone() },
            }));
        }
        let subscribe = settings.subscribe.as_ref()?;
        Some(Self::In(Intake {
            broker,
            subject: settings.subject.with_holes_as("…", "…"),
            is_uniform: settings.subject.varies() == Varies::Never && !subscribe.from_self,
            is_in_process: D::IN_PROCESS,
            may_repeat: D::ACKS,
            group: subscribe.group.clone(),
            work: subscribe.work,
            counters: meters.flow?,
            census: census.clone(),
            matches: D::matches,
            wildcards: D::WILDCARDS,
        }))
    }
}

impl Intake {
    /// Whether it gets all of `outflow`'s messages or none; `None` if the plan cannot tell.
    pub fn gets(&self, outflow: &Outflow) -> Option<bool> {
        let (ours, theirs) = (self.subject.split(self.wildcards).next().unwrap_or_default(), outflow.subject.prefix());
        let fillings = [("\u{1}", "\u{1}"), ("\u{2}", "\u{2}.\u{2}/\u{2}")];
        let [first, second] =
            fillings.map(|(word, path)| (self.matches)(&self.subject, &outflow.subject.with_holes_as(word, path)));
        let may_overlap = if outflow.subject.varies() == Varies::Never {
            first
        } else {
            ours.starts_with(theirs) || theirs.starts_with(ours)
        };
        match (may_overlap, self.broker == outflow.broker) {
            (false, _) => Some(false),
            (true, true) => (first && second).then_some(true),
            // Two URLs may be two nodes of one cluster.
            (true, false) => (self.is_in_process || outflow.is_in_process).then_some(false),
        }
    }

    /// Whether the two take messages away from each other.
    pub fn competes_with(&self, other: &Self) -> bool {
        self.group.as_ref().zip(other.group.as_ref()).is_some_and(|(ours, theirs)| ours.name == theirs.name)
    }
}
