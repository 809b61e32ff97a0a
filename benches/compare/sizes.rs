//! perfscale alone, on small and large versions of one job, to show what grows with what.

use std::fs;
use std::path::Path;

use perfscale_engine::model::names::RECEIVED;
use perfscale_engine::model::units::{duration, grouped};
use perfscale_testkit::Kind::{self, Memory, Nats};
use perfscale_testkit::{Cost, median};

use crate::run::{Figures, Ran, broker, perfscale};

const ROUNDS: usize = 3;

struct Case {
    name: String,
    kind: Kind,
    test: String,
    flags: String,
}

fn exchange(keys: &str) -> String {
    format!("{{ use: pubsub, with: {{ AT(), scope: shared, {keys} }} }}")
}

fn cases(kind: Kind, folder: &Path) -> Vec<Case> {
    let (mut cases, driver) = (Vec::new(), if kind == Nats { "NATS" } else { "memory" });
    let mut case = |name: &str, steps: &str, flags: &str| {
        let vus = if flags.contains("--vus") { "" } else { "--vus=64" };
        let (name, test) = (format!("{driver}, {name}"), format!("steps: [{steps}]"));
        cases.push(Case { name, kind, test, flags: format!("{vus} {flags}") });
    };
    let own = |keys: &str| exchange(&format!("subject: 'own.${{vu}}', {keys}"));
    let plain = own("publish: 'n=${seq}', subscribe:");
    for bytes in [16, 4_000, 100_000, 1_000_000] {
        let step = own(&format!("publish: '${{rand(1,9)}}${{pad({})}}', subscribe:", bytes - 1));
        case(&format!("payload of {} B", grouped(bytes)), &step, "--vus=16");
    }
    for vus in [1, 1_000, 10_000, 100_000] {
        case(&format!("VUs: {}", grouped(vus)), &plain, &format!("--vus={vus}"));
    }
    for count in [1_000, 10_000] {
        let step = own(&format!("publish: [{}], subscribe: {{ count: {count} }}", "'n=${seq}',".repeat(count)));
        case(&format!("batch of {}", grouped(count as u64)), &step, "--vus=2");
    }
    for count in [10, 100] {
        let step = |number| exchange(&format!("subject: 's{number}.${{vu}}', publish: 'n=${{seq}}', subscribe:"));
        case(&format!("{count} steps"), &(0..count).map(step).collect::<Vec<_>>().join(","), "");
    }
    for count in [100_000, 1_000_000] {
        let step = exchange("subject: 'one.${seq}', publish: hello, subscribe:");
        case(&format!("{} subjects", grouped(count)), &step, &format!("--iterations={count}"));
    }
    let (to_many, from_any) = ("subject: 'own.${vu}.${seq}', flush: none", "subject: 'own.${vu}.*', subscribe:");
    case("wildcards", &[exchange(&format!("{to_many}, publish: hello")), exchange(from_any)].join(","), "");
    case("3 headers", &own("publish: hello, headers: { A: '${uuid}', B: '${seq}', C: c }, subscribe:"), "");
    let order = own("publish: { id: 'ord-${seq}', total: 42.5, pad: '${pad(100)}' }, subscribe:");
    let with = |key: &str| format!("{{ {key}, {}", &order[1..]);
    case("`message_matches`", &with("check: { message_matches: { id: 'ord-${seq}' } }"), "");
    let reader = exchange("subject: 'next.${vu}', publish: '${{ first.body.id }}', subscribe:");
    case("an output read", &[with("outputs: first"), reader].join(","), "");
    for megabytes in [10, 100].into_iter().filter(|_| kind == Memory) {
        let (file, line) = (folder.join(format!("{megabytes}.jsonl")), format!("\"{}\"\n", "x".repeat(97)));
        fs::write(&file, line.repeat(megabytes * 10_000)).unwrap();
        case(&format!("`publish_file` of {megabytes} MB"), &own(&format!("publish_file: {file:?}, subscribe:")), "");
    }
    cases
}

pub fn print(word: &str, folder: &Path) {
    println!("\n| Sizes | Messages/s | CPU ns | MiB | Start and end |\n|---|--:|--:|--:|--:|");
    let cases = [Memory, Nats].into_iter().flat_map(|kind| cases(kind, folder));
    for Case { name, kind, test, flags } in cases.filter(|case| format!("sizes {}", case.name).contains(word)) {
        let runs: Vec<_> = (0..ROUNDS).map(|_| Ran::test(&test, &flags, &broker(kind), folder)).collect();
        let cells = Figures::median(runs.iter().map(|ran| ran.figures(RECEIVED))).cells().join(" | ");
        let overhead = median(runs.iter().map(|ran| ran.cost.wall.as_secs_f64() - ran.summary.meta.duration_s));
        println!("| {name} | {cells} | {:.0} ms |", overhead * 1e3);
    }
    if "the rest".contains(word) {
        print_the_rest(folder);
    }
}

fn print_the_rest(folder: &Path) {
    let run = |steps: &str, flags: &str| Ran::test(&format!("steps: [{steps}]"), flags, &broker(Memory), folder).cost;
    let typical = |run: &dyn Fn() -> Cost| (0..21).map(|_| run().wall.as_secs_f64()).collect::<Vec<_>>();
    let typical =
        |run: &dyn Fn() -> Cost| duration(std::time::Duration::from_secs_f64(median(typical(run).into_iter())));
    let (round_trip, sleep) = (exchange("subject: s, publish: m, subscribe:"), "{ use: sleep, with: { seconds: 60 } }");
    println!("\n| The rest | |\n|---|--:|");
    println!("| A whole run of one message | {} |", typical(&|| run(&round_trip, "--iterations=1")));
    let waiting = exchange("subject: 's.${vu}', scope: exchange, subscribe: { timeout_ms: 60000 }");
    for (name, steps) in [("asleep", format!("{round_trip}, {sleep}")), ("subscribed", waiting)] {
        let steps = steps.replace("scope: shared, ", "");
        let [one, many] = ["--vus=1", "--vus=100001"].map(|vus| run(&steps, vus).peak_bytes);
        println!("| An idle VU, {name} | {} B |", grouped((many - one) / 100_000));
    }
    for seconds in [10, 100] {
        let peak = run(&round_trip, &format!("--vus=16 --duration={seconds}s")).peak_bytes;
        println!("| Peak memory in {seconds} s flat out | {} MiB |", peak >> 20);
    }
    for format in ["json", "xml", "md", "html"] {
        let render = || Cost::of(perfscale(folder).args(["report", "out.json", "-o", &format!("report.{format}")]));
        println!("| `report` of that run as `.{format}` | {} |", typical(&render));
    }
}
