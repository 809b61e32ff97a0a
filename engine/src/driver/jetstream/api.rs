//! Requests to JetStream. One that the account may not make gets no answer, so each also listens for a refusal.

use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::context::{ContextBuilder, RequestError, RequestErrorKind};
use async_nats::jetstream::response::Response;
use async_nats::jetstream::{self, Context};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::driver::nats::{NatsConnection, Status};
use crate::driver::{Bytes, Cause, Failure, Mark};

#[derive(Clone)]
pub struct Api {
    pub context: Context,
    pub status: Arc<Status>,
}

impl Api {
    pub fn new(nats: &NatsConnection) -> Self {
        // The step sets the deadlines, and limits what is under way.
        let context = ContextBuilder::new().timeout(Duration::from_hours(1)).max_ack_inflight(1 << 28);
        Self { context: context.build(nats.client.clone()), status: nats.status.clone() }
    }

    /// `None` if the stream or the consumer is not there.
    pub async fn call<T: DeserializeOwned>(
        &self,
        subject: String,
        body: &impl Serialize,
    ) -> Result<Option<T>, Failure> {
        match self.request(subject, body).await? {
            Response::Ok(answer) => Ok(Some(answer)),
            Response::Err { error } if error.code() == 404 => Ok(None),
            Response::Err { error } => Err(self.refused(&error)),
        }
    }

    /// The server takes no body for these, not even an empty object.
    pub async fn delete(&self, subject: String) -> Result<(), Failure> {
        let (whole, client) = (format!("$JS.API.{subject}"), self.context.client());
        let answer =
            self.unless_refused(self.status.mark(), &whole, client.request(whole.clone(), Bytes::new())).await?;
        match serde_json::from_slice(&answer.map_err(|error| self.refused(&error))?.payload) {
            Ok(Response::<IgnoredAny>::Err { error }) if error.code() != 404 => Err(self.refused(&error)),
            _ => Ok(()),
        }
    }

    pub async fn request<T: DeserializeOwned>(
        &self,
        subject: String,
        body: &impl Serialize,
    ) -> Result<Response<T>, Failure> {
        let (mark, whole) = (self.status.mark(), format!("$JS.API.{subject}"));
        let answer = self.unless_refused(mark, &whole, self.context.request(subject, body)).await?;
        answer.map_err(|error: RequestError| match error.kind() {
            RequestErrorKind::NoResponders => {
                let fix = "start it with `-js`, or use `driver: nats`";
                Failure::new(Cause::Denied, format!("{} has no JetStream for this account: {fix}", self.status.label))
            }
            _ => self.status.ensure_open().err().unwrap_or_else(|| self.refused(&error)),
        })
    }

    /// Waits for `answer` to what was sent to `subject` after `mark`.
    pub async fn unless_refused<T>(
        &self,
        mark: Mark,
        subject: &str,
        answer: impl Future<Output = T>,
    ) -> Result<T, Failure> {
        let status = &self.status;
        tokio::select! {
            biased;
            answer = answer => Ok(answer),
            failure = status.wait_for(|| status.ensure_open().err().or_else(|| status.obstacle_to_answer(subject, mark))) => Err(failure),
        }
    }

    pub fn refused(&self, why: &impl std::fmt::Display) -> Failure {
        Failure::new(Cause::Denied, format!("{} refused it: {why}", self.status.label))
    }
}

pub fn is_name_taken(error: &jetstream::Error) -> bool {
    [jetstream::ErrorCode::STREAM_NAME_EXIST, jetstream::ErrorCode::STREAM_SUBJECT_OVERLAP]
        .contains(&error.error_code())
}
