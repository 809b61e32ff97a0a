//! A driver from outside the crate.

use perfscale_engine::driver::{Ack, Connection, Driver, Failure, Inbox, Lifetime, Outgoing, Problem, Settings, Usage};
use perfscale_engine::model::{Ended, Summary};
use perfscale_engine::{Catalogue, Input, Options, Plan, Run};

/// Accepts everything, and has a bug.
struct Sink;

impl Driver for Sink {
    const NAME: &str = "sink";
    type Subject = String;
    type Connection = Self;

    fn new(_: Settings<'_>) -> Result<Self, Problem> {
        Ok(Self)
    }

    fn label(&self) -> &str {
        Self::NAME
    }

    fn subject(&self, text: &str, _: Usage) -> Result<String, String> {
        Ok(text.to_owned())
    }

    async fn connect(&self, _: Lifetime) -> Result<Self, Failure> {
        Ok(Self)
    }
}

impl Connection for Sink {
    type Subject = String;
    type Subscription = ();

    async fn subscribe(&self, _: &String, _: Option<&str>, _: &Inbox) -> Result<(), Failure> {
        Ok(())
    }

    async fn publish(&self, _: &String, message: Outgoing<'_>) -> Result<Option<Ack>, Failure> {
        assert!(message.payload.as_slice() != b"13", "unlucky");
        Ok(None)
    }

    async fn confirm(&self, _: Option<(&String, Usage)>) -> Result<(), Failure> {
        Ok(())
    }

    async fn lost(&self) -> Failure {
        std::future::pending().await
    }
}

fn run(load: &str) -> Summary {
    let input = Input::from_yaml(format!(
        "{load}\nsteps: [{{ use: pubsub, with: {{ driver: sink, subject: s, publish: '${{seq}}' }} }}]"
    ));
    let plan = Plan::load_with(&input, &Catalogue::default().with_driver::<Sink>()).unwrap();
    Run::start(plan, Options::default()).unwrap().wait().unwrap()
}

#[test]
fn it_gets_the_steps_metrics_for_free() {
    let summary = run("iterations: 12");
    assert_eq!(
        ["pubsub_msgs_published", "pubsub_connect_ms", "pubsub_publish_ms"].map(|name| summary.metrics[name].count()),
        [12; 3]
    );
}

#[test]
fn a_panic_in_a_vu_ends_the_run_as_an_internal_error() {
    let summary = run("duration: 1h\nvus: 3");
    assert_eq!((summary.meta.ended, summary.faults[0].as_str()), (Ended::Aborted, "internal error: unlucky"));
}
