//! A driver from outside the crate.

use std::sync::Mutex;

use perfscale_engine::driver::{Ack, Connection, Driver, Failure, Inbox, Lifetime, Outgoing, Problem, Settings, Usage};
use perfscale_engine::model::{Ended, Summary};
use perfscale_engine::{Catalogue, Input, Options, Plan, Run};

/// What was sent to the subject `noted`.
static NOTED: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// Accepts everything, takes its time over the tenth message, and has a bug.
struct Sink<const IN_PROCESS: bool, const ACKS: bool>;

impl<const IN_PROCESS: bool, const ACKS: bool> Driver for Sink<IN_PROCESS, ACKS> {
    const NAME: &str = "sink";
    const IN_PROCESS: bool = IN_PROCESS;
    const ACKS: bool = ACKS;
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

impl<const IN_PROCESS: bool, const ACKS: bool> Connection for Sink<IN_PROCESS, ACKS> {
    type Subject = String;
    type Subscription = ();

    async fn subscribe(&self, _: &String, _: Option<&str>, _: &Inbox) -> Result<(), Failure> {
        Ok(())
    }

    async fn publish(&self, subject: &String, message: Outgoing<'_>) -> Result<Option<Ack>, Failure> {
        let payload = message.payload.as_slice();
        assert!(payload != b"13", "unlucky");
        if payload.starts_with(b"10") {
            tokio::task::yield_now().await;
        }
        NOTED.lock().unwrap().extend((subject == "noted").then(|| payload.to_vec()));
        Ok(ACKS.then(|| -> Ack { Box::pin(async { Ok(()) }) }))
    }

    fn has_room(&self) -> bool {
        true
    }

    async fn confirm(&self, _: Option<(&String, Usage)>) -> Result<(), Failure> {
        Ok(())
    }

    async fn lost(&self) -> Failure {
        std::future::pending().await
    }
}

fn run<const IN_PROCESS: bool>(load: &str) -> Summary {
    run_with::<IN_PROCESS, false>(load, "subject: s, publish: '${seq}'")
}

fn run_with<const IN_PROCESS: bool, const ACKS: bool>(load: &str, keys: &str) -> Summary {
    let input = Input::from_yaml(format!("{load}\nsteps: [{{ use: pubsub, with: {{ driver: sink, {keys} }} }}]"));
    let plan = Plan::load_with(&input, &Catalogue::default().with_driver::<Sink<IN_PROCESS, ACKS>>()).unwrap();
    Run::start(plan, Options::default()).unwrap().wait().unwrap()
}

#[test]
fn it_gets_the_steps_metrics_for_free() {
    let summary = run::<false>("iterations: 12");
    assert_eq!(
        ["pubsub_msgs_published", "pubsub_connect_ms", "pubsub_publish_ms"].map(|name| summary.metrics[name].count()),
        [12; 3]
    );
}

#[test]
fn in_process_a_publish_that_waits_fails_and_is_not_counted() {
    let summary = run::<true>("iterations: 12");
    let [failures] = &summary.errors[..] else { panic!("{:?}", summary.errors) };
    assert!(failures.example.contains("without waiting"), "{}", failures.example);
    assert_eq!((failures.count, summary.metrics["pubsub_msgs_published"].count()), (1, 11));
}

#[test]
fn a_pipelined_message_that_has_to_wait_is_sent_once_and_unchanged() {
    fn sent<const ACKS: bool>(flush: &str) -> Vec<Vec<u8>> {
        let keys = format!("scope: vu, flush: {flush}, subject: noted, publish: '${{seq}} ${{uuid}}'");
        let summary = run_with::<false, ACKS>("iterations: 12\nseed: 1", &keys);
        assert_eq!((summary.metrics["pubsub_msgs_published"].count(), summary.errors.len()), (12, 0));
        std::mem::take(&mut *NOTED.lock().unwrap())
    }
    let confirmed = sent::<false>("message");
    assert_eq!(confirmed.len(), 12);
    assert_eq!(sent::<false>("none"), confirmed);
    assert_eq!(sent::<true>("none"), confirmed);
}

#[test]
fn a_panic_in_a_vu_ends_the_run_as_an_internal_error() {
    let summary = run::<false>("duration: 1h\nvus: 3");
    assert_eq!((summary.meta.ended, summary.faults[0].as_str()), (Ended::Aborted, "internal error: unlucky"));
}
