//! The broker's verdict on one message. The client's own future for it is several times the size, in two allocations.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{DeliveryResult, ProducerContext};

use super::trouble::Ear;

#[derive(Default)]
pub struct Report(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Due,
    Awaited(Waker),
    Accepted,
    Refused(Box<KafkaError>),
}

impl Report {
    /// `cx` is `None` for a look that is not to be woken.
    pub fn poll(&self, cx: Option<&Context<'_>>) -> Poll<KafkaResult<()>> {
        match (&mut *self.0.lock(), cx) {
            (State::Accepted, _) => return Poll::Ready(Ok(())),
            (State::Refused(error), _) => return Poll::Ready(Err(KafkaError::clone(error))),
            (state, Some(cx)) => *state = State::Awaited(cx.waker().clone()),
            (_, None) => {}
        }
        Poll::Pending
    }
}

impl ProducerContext for Ear {
    type DeliveryOpaque = Arc<Report>;

    fn delivery(&self, result: &DeliveryResult<'_>, report: Arc<Report>) {
        let verdict =
            result.as_ref().map_or_else(|(error, _)| State::Refused(error.clone().into()), |_| State::Accepted);
        let before = std::mem::replace(&mut *report.0.lock(), verdict);
        if let State::Awaited(waker) = before {
            waker.wake();
        }
    }
}
