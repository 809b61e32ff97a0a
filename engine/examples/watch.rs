//! Starts a run, watches its snapshots, and adds consumers while they are falling behind.
//!
//! `cargo run -p perfscale-engine --example watch`

#![allow(clippy::print_stdout, reason = "an example prints")]

use std::error::Error;

use perfscale_engine::model::{Command, Resize, Summary, Verdict};
use perfscale_engine::{Input, Options, Plan, Run};

const TEST: &str = "
duration: 6s
scenarios:
  producers:
    rate: 500/s
    steps: [{ use: std/pubsub@v1, with: { subject: orders, publish: hello } }]
  consumers:
    vus: 2
    steps: [{ use: std/pubsub@v1, with: { subject: orders, subscribe: { group: workers, work: 8ms } } }]
";

async fn run_and_watch() -> Result<Summary, Box<dyn Error>> {
    let run = Run::start(Plan::load(&Input::from_yaml(TEST))?, Options::default())?;
    let mut remote = run.remote();
    // Each snapshot is complete, so a slow reader misses nothing that matters. The channel closes after the last.
    while remote.snapshots.changed().await.is_ok() {
        let snapshot = remote.latest();
        let standing = &snapshot.standing;
        println!(
            "{:4.1}s  backlog {:3}  {}",
            snapshot.elapsed.as_secs_f64(),
            standing.backlog,
            standing.verdict.title()
        );
        if let (Verdict::FallingBehind { .. }, Some(pool), Some(size)) =
            (standing.verdict, standing.pool, standing.advice())
        {
            remote.send(Command::Resize { pool, change: Resize::To(size) });
        }
    }
    Ok(run.finished().await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let summary = run_and_watch().await?;
    println!("{} consumers handled {} messages", summary.scenarios["consumers"].vus, summary.flows[0].handled);
    Ok(())
}

#[tokio::test]
async fn the_pool_is_grown() -> Result<(), Box<dyn Error>> {
    assert!(run_and_watch().await?.scenarios["consumers"].vus > 4);
    Ok(())
}
