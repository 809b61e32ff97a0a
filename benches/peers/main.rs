//! Times the HTTP, WebSocket and gRPC steps beside k6 and oha, in turn, against one loopback server.
//!
//! The server shares the machine's cores, so the figure is what each tool gets done in a second of its own CPU time.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark prints, and may panic")]

use std::fs;
use std::path::Path;
use std::process::Command;

use perfscale_engine::model::units::grouped;
use perfscale_testkit::{Cost, PROTO, Service, median};

const ROUNDS: usize = 5;
const VUS: &str = "32";
const TIME: &str = "4s";

struct Workload {
    name: &'static str,
    step: &'static str,
    /// The body of k6's script.
    script: &'static str,
    /// oha's arguments, if it can do the same.
    oha: Option<&'static [&'static str]>,
}

const IMPORTS: &str = "import http from 'k6/http'; import ws from 'k6/ws'; import grpc from 'k6/net/grpc';
    import { Trend } from 'k6/metrics';";

const ECHO: &str =
    "{ use: ws, with: { url: 'ws://HOST/ws', scope: vu, messages: [{ send: 'm${seq}', until_contains: 'm${seq}' }] } }";

const WORKLOADS: &[Workload] = &[
    Workload {
        name: "HTTP GET",
        step: "{ use: http, with: { url: 'http://HOST/ok' } }",
        script: "export const options = { discardResponseBodies: true };
            export default () => { http.get('http://HOST/ok') }",
        oha: Some(&["http://HOST/ok"]),
    },
    Workload {
        name: "HTTP POST of templated JSON, checked",
        step: r#"{ use: http, with: { url: 'http://HOST/mirror', method: POST, body: { id: 'ord-${seq}', pad: '${pad(1000)}' } },
            check: { status: 200, body_contains: 'ord-${seq}' } }"#,
        script: "const pad = 'x'.repeat(1000);
            export default () => {
                const response = http.post('http://HOST/mirror', JSON.stringify({ id: `ord-${__ITER}`, pad }));
                if (response.status != 200 || !response.body.includes(`ord-${__ITER}`)) throw 'wrong';
            }",
        oha: None,
    },
    Workload {
        name: "WebSocket echo, each reply timed",
        step: ECHO,
        script: "const rtt = new Trend('rtt', true);
            export default () => ws.connect('ws://HOST/ws', socket => {
                let n = 0, sent;
                const send = () => { sent = Date.now(); socket.send(`m${n}`) };
                socket.on('open', send);
                socket.on('message', text => {
                    if (!text.includes(`m${n}`)) return;
                    rtt.add(Date.now() - sent);
                    ++n < 2000 ? send() : socket.close();
                });
            })",
        oha: None,
    },
    Workload {
        name: "WebSocket echo, where k6 times no reply",
        step: ECHO,
        script: "export default () => ws.connect('ws://HOST/ws', socket => {
                let n = 0;
                socket.on('open', () => socket.send('m0'));
                socket.on('message', text => text.includes(`m${n}`) && (++n < 2000 ? socket.send(`m${n}`) : socket.close()));
            })",
        oha: None,
    },
    Workload {
        name: "gRPC unary call",
        step: "{ use: grpc, with: { url: 'grpc://HOST', proto: 'PROTO/shop/orders.proto', method: shop.Orders/Place,
            payload: { order_id: 'ord-${seq}', quantity: 2 } }, check: { body_contains: 'ord-${seq}' } }",
        script: "const client = new grpc.Client();
            client.load(['PROTO'], 'shop/orders.proto');
            export default () => {
                if (__ITER == 0) client.connect('HOST', { plaintext: true });
                const response = client.invoke('shop.Orders/Place', { order_id: `ord-${__ITER}`, quantity: 2 });
                if (response.message.orderId != `ord-${__ITER}`) throw 'wrong';
            }",
        oha: None,
    },
];

fn main() {
    let word = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let (service, folder) = (Service::start(), tempfile::tempdir().unwrap());
    let protos = Path::new(PROTO).ancestors().nth(2).unwrap().to_string_lossy();
    let fill_in = |text: &str| text.replace("HOST", &service.address.to_string()).replace("PROTO", &protos);
    let rate = |command: &[String]| per_cpu_second(command, &service, folder.path());
    println!("| Workload | Peer | perfscale | The peer | Ratio |\n|---|---|--:|--:|--:|");
    for Workload { name, step, script, oha } in WORKLOADS.iter().filter(|workload| workload.name.contains(&word)) {
        fs::write(folder.path().join("test.yaml"), fill_in(&format!("steps: [{step}]"))).unwrap();
        fs::write(folder.path().join("test.js"), fill_in(&format!("{IMPORTS}\n{script}"))).unwrap();
        let words = |all: &[&str]| all.iter().map(|word| fill_in(word)).collect::<Vec<_>>();
        let ours =
            words(&[env!("CARGO_BIN_EXE_perfscale"), "run", "-f", "test.yaml", "--vus", VUS, "--duration", TIME]);
        let k6 = words(&["k6", "run", "-q", "--no-usage-report", "--address=", "-u", VUS, "-d", TIME, "test.js"]);
        let oha = oha.map(|own| words(&[&["oha", "--no-tui", "-c", VUS, "-z", TIME], own].concat()));
        for peer in [k6].into_iter().chain(oha) {
            let rounds: Vec<_> = (0..ROUNDS).map(|_| (rate(&ours), rate(&peer))).collect();
            let [ours, theirs] = [median(rounds.iter().map(|it| it.0)), median(rounds.iter().map(|it| it.1))];
            let ratio = median(rounds.iter().map(|(ours, theirs)| ours / theirs));
            println!("| {name} | {} | {} | {} | {ratio:.2}× |", peer[0], grouped(ours as u64), grouped(theirs as u64));
        }
    }
}

/// The server does the counting.
fn per_cpu_second(command: &[String], service: &Service, folder: &Path) -> f64 {
    let requests = service.requests();
    let Cost { output, cpu, .. } = Cost::of(Command::new(&command[0]).args(&command[1..]).current_dir(folder));
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && complaints.is_empty(), "{}: {complaints:.1000}", command[0]);
    (service.requests() - requests) as f64 / cpu.as_secs_f64()
}
