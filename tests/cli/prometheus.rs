//! `--prometheus`, judged by Prometheus and its own checker.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use perfscale_testkit::{Server, Signal, eventually, free_port, program};
use serde_json::Value;

use crate::support::{Folder, Running, pipeline};

/// Gives the body.
fn get(address: &str, path: &str) -> Option<String> {
    let (mut socket, mut response) = (TcpStream::connect(address).ok()?, String::new());
    write!(socket, "GET {path} HTTP/1.0\r\n\r\n").and_then(|()| socket.read_to_string(&mut response)).ok()?;
    Some(response.split_once("\r\n\r\n")?.1.to_owned())
}

/// A run that has handled 500 messages, at 2 ms each, and then idles.
fn start(address: &str) -> Running {
    let (folder, idler) = (Folder::new(), "  idle: { duration: 1h, steps: [{ use: sleep, with: { seconds: 1 } }] }\n");
    let test = pipeline("driver: memory", "rate: 1000/s, iterations: 500", "group: g, work: 2ms") + idler;
    folder.write("a\"b\\c.yaml", test + "warmup: 200ms\nduration: 1h\n");
    let running = folder.start(&format!("run -f a\"b\\c.yaml --run-id r-1 --prometheus {address}"));
    let is_done = |page: &String| page.contains("perfscale_pubsub_msgs_received_total{scenario=\"consumers\"} 500\n");
    eventually("all the messages", || get(address, "/metrics").filter(is_done));
    running
}

#[test]
#[ignore = "needs prometheus"]
fn prometheus_scrapes_the_whole_count_and_promtool_has_no_complaint() {
    let address = format!("127.0.0.1:{}", free_port());
    let running = start(&address);
    running.folder.write("page", get(&address, "/metrics").unwrap());
    let page = File::open(running.folder.path("page")).unwrap();
    let checked = Command::new(program("promtool")).args(["check", "metrics"]).stdin(page).output().unwrap();
    assert!(checked.status.success(), "{checked:?}");

    let prometheus = Server::prometheus(&address);
    let ask = |query: &str| {
        eventually(query, || {
            let answer = get(&prometheus.address(), &format!("/api/v1/query?query={query}"))?;
            serde_json::from_str::<Value>(&answer).ok()?["data"]["result"].get(0).cloned()
        })
    };
    let figure = |query| ask(query)["value"][1].as_str().unwrap().parse::<f64>().unwrap();
    let counts = ["sum(perfscale_pubsub_msgs_published_total)", "perfscale_pubsub_e2e_seconds_count"];
    assert_eq!(counts.map(figure), [500.0; 2]);
    assert_eq!(figure("perfscale_pubsub_e2e_seconds_bucket{le=%220.001%22}"), 0.0);
    assert!(figure("histogram_quantile(0.5,perfscale_pubsub_e2e_seconds_bucket)") > 0.001);
    assert!(figure("perfscale_pubsub_e2e_seconds_sum") >= 1.0);
    assert_eq!(figure("perfscale_vus{scenario=%22consumers%22}"), 3.0);
    let about = ask("perfscale_run_info");
    assert_eq!([&about["metric"]["test"], &about["metric"]["run_id"]], ["a\"b\\c.yaml", "r-1"]);
}

#[test]
fn clients_that_never_ask_hold_up_neither_a_scrape_nor_the_end() {
    let address = format!("127.0.0.1:{}", free_port());
    let running = start(&address);
    let _idle = [(); 8].map(|()| TcpStream::connect(&address).unwrap());
    assert!(get(&address, "/metrics?x").unwrap().contains("perfscale_under_load 1"));
    assert!(get(&address, "/").unwrap().contains("/metrics"));
    running.signal(Signal::INT);
    running.wait().expect(130, "INCOMPLETE");
}

#[test]
fn an_address_that_cannot_be_served_is_refused_before_the_run() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for (address, words) in [(&*taken.local_addr().unwrap().to_string(), "in use"), (":9464", "a host and a port")] {
        Folder::new().run(&format!("run -f roundtrip.yaml --prometheus {address}")).expect(2, words);
    }
}
