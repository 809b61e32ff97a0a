//! The examples and exit codes that follow each `--help`.

macro_rules! with_exit_codes {
    ($examples:literal) => {
        concat!(
            $examples,
            "

Exit codes:
  0      the run ended and every gate held, or a search found its answer
  1      a gate failed, a step never once succeeded, or a search found nothing
  2      bad arguments or file; nothing was sent
  3      could not run: a broker was unreachable, or `before` failed
  128+n  ended by signal n"
        )
    };
}

pub const TOP: &str = with_exit_codes!(
    "Examples:
  perfscale demo                                        size a pool live, with no broker
  perfscale demo --print > test.yaml                    start a test of your own
  perfscale tui -f test.yaml                            watch it
  perfscale find pool -f test.yaml                      how many consumers do I need?
  perfscale run -f test.yaml --summary-export new.json  gate CI on it
  perfscale compare old.json new.json                   catch a regression"
);

pub const TUI: &str = with_exit_codes!(
    "Examples:
  perfscale tui -f test.yaml
  perfscale tui -f producer.yaml -f consumer.yaml --duration 5m
  perfscale tui -f test.yaml --vus consumers=12 --theme light"
);

pub const RUN: &str = with_exit_codes!(
    "Examples:
  perfscale run -f test.yaml --vus 16 --duration 30s
  perfscale run -f test.yaml -c staging.yaml --var url=nats://127.0.0.1:4222
  perfscale run -f test.yaml --summary-export run.json --summary-export junit.xml
  perfscale run -f test.yaml --summary-export - | jq .metrics.pubsub_e2e_ms.p95"
);

pub const FIND: &str = with_exit_codes!(
    "Examples:
  perfscale find pool -f test.yaml --rate producers=2000/s
  perfscale find rate -f test.yaml --vus consumers=4 --trial 10s"
);

pub const LINT: &str = "Examples:
  perfscale lint load/*.yaml
  perfscale lint test.yaml -c staging.yaml --var url=nats://127.0.0.1:4222

Exit codes:
  0  no problems
  2  a file has problems";

pub const REPORT: &str = "Examples:
  perfscale report run.json
  perfscale report run.json -o run.html -o run.md -o junit.xml";

pub const COMPARE: &str = "Examples:
  perfscale compare main.json branch.json
  perfscale compare main.json branch.json --tolerance 25%

Exit codes:
  0  no regression
  1  latency, throughput or the failure rate is worse
  2  the workloads are unlike, a run is incomplete, or a file is no summary";

pub const MERGE: &str = "Example, with I from 0 to 2 on three machines:
  perfscale run -f test.yaml --shard I/3 --run-id nightly-42 --start-at 2030-01-31T12:00:00Z --summary-export shard-I.json
  perfscale merge shard-*.json --summary-export run.html

Exit codes:
  0  every gate held over the whole run
  1  a gate failed, a step never once succeeded, or a shard was stopped
  2  a shard is missing, repeated or of another run
  3  a shard could not run";

pub const SCHEMA: &str = "Example:
  perfscale schema > perfscale.schema.json

Then start each test with this line:
  # yaml-language-server: $schema=perfscale.schema.json";

pub const COMPLETIONS: &str = "Examples:
  perfscale completions bash > ~/.local/share/bash-completion/completions/perfscale
  perfscale completions fish > ~/.config/fish/completions/perfscale.fish";
