//! Each broker's own command-line client, or for NATS a raw socket, as a subscriber that shares no code with ours.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::{Broker, Kind, Server, Witness, eventually, program};

const MARKER: &str = "outsider-marker";

pub struct Outsider<'a> {
    broker: &'a Broker,
    subject: String,
    ear: Ear,
}

enum Ear {
    Socket(Witness),
    Program(Child, TempDir),
    /// The broker keeps what it is sent, and is read afterwards.
    Log,
}

impl<'a> Outsider<'a> {
    /// On MQTT, `subject` may end with `/#`.
    pub fn on(broker: &'a Broker, subject: &str) -> Self {
        let listen = |name, arguments: &[&str]| {
            let folder = TempDir::new().unwrap();
            let mut command = client(name, broker.server());
            let child = command.args(arguments).stdout(File::create(folder.path().join("out")).unwrap()).spawn();
            Ear::Program(child.unwrap(), folder)
        };
        let ear = match broker.kind {
            Kind::Nats | Kind::JetStream => Ear::Socket(Witness::on(broker.server(), subject)),
            Kind::Mqtt3 | Kind::Mqtt5 => listen("mosquitto_sub", &["-t", subject, "-F", "%x"]),
            Kind::RedisChannels => listen("redis-cli", &["--csv", "SUBSCRIBE", subject]),
            _ => Ear::Log,
        };
        let outsider = Self { broker, subject: subject.to_owned(), ear };
        outsider.payloads();
        outsider
    }

    /// All so far.
    pub fn payloads(&self) -> Vec<Vec<u8>> {
        match &self.ear {
            Ear::Socket(witness) => witness.take().into_iter().map(|seen| seen.payload).collect(),
            Ear::Program(_, folder) => {
                let (printed, earlier) =
                    (|| self.decode(&fs::read(folder.path().join("out")).unwrap()), std::cell::Cell::new(None));
                // What it prints after a marker of ours shows that it is subscribed, and has caught up.
                eventually("the outside client to catch up", || {
                    let (markers, others): (Vec<_>, _) = printed().into_iter().partition(|it| it == MARKER.as_bytes());
                    earlier.set(earlier.get().or(Some(markers.len())));
                    self.send_marker();
                    (Some(markers.len()) > earlier.get().map(|count| count + 2)).then_some(others)
                })
            }
            Ear::Log if self.broker.driver == "kafka" => {
                let arguments = ["-C", "-e", "-q", "-b", &self.broker.url, "-t", &self.subject, "-f", "%S:%s"];
                let (all, mut payloads) = (output(Command::new(program("kcat")).args(arguments)), Vec::new());
                let mut rest = &all[..];
                while let Some(colon) = rest.iter().position(|byte| *byte == b':') {
                    let (payload, after) =
                        rest[colon + 1..].split_at(str::from_utf8(&rest[..colon]).unwrap().parse().unwrap());
                    payloads.push(payload.to_vec());
                    rest = after;
                }
                payloads
            }
            Ear::Log => {
                let values = quoted(&output(client("redis-cli", self.broker.server()).args([
                    "--csv",
                    "XRANGE",
                    &self.subject,
                    "-",
                    "+",
                ])));
                values.array_windows().filter(|[name, _]| name == b"payload").map(|[_, value]| value.clone()).collect()
            }
        }
    }

    fn send_marker(&self) {
        match self.broker.driver {
            "mqtt" => drop(mosquitto(
                "mosquitto_pub",
                self.broker.server(),
                &["-t", &self.subject.replace('#', "m"), "-m", MARKER],
            )),
            _ => drop(redis_cli(self.broker.server(), &format!("PUBLISH {} {MARKER}", self.subject))),
        }
    }

    fn decode(&self, printed: &[u8]) -> Vec<Vec<u8>> {
        let lines = printed.split_inclusive(|byte| *byte == b'\n').filter_map(|line| line.strip_suffix(b"\n"));
        match self.broker.driver {
            "mqtt" => lines.map(|line| line.chunks(2).map(hex).collect()).collect(),
            _ => lines.filter(|line| line.starts_with(b"\"message\"")).filter_map(|line| quoted(line).pop()).collect(),
        }
    }
}

impl Drop for Outsider<'_> {
    fn drop(&mut self) {
        if let Ear::Program(child, _) = &mut self.ear {
            drop(child.kill());
            drop(child.wait());
        }
    }
}

pub fn redis_cli(server: &Server, command: &str) -> String {
    String::from_utf8(output(client("redis-cli", server).args(command.split(' ')))).unwrap().trim().to_owned()
}

/// `mosquitto_pub` or `mosquitto_sub`.
pub fn mosquitto(name: &str, server: &Server, arguments: &[&str]) -> String {
    String::from_utf8(output(client(name, server).args(arguments))).unwrap().trim().to_owned()
}

fn client(name: &str, server: &Server) -> Command {
    let mut command = Command::new(program(name));
    command.args(["-h", "127.0.0.1", "-p", &server.port.to_string()]).stdin(Stdio::null());
    command
}

fn output(command: &mut Command) -> Vec<u8> {
    command.output().unwrap().stdout
}

fn hex(digits: &[u8]) -> u8 {
    u8::from_str_radix(str::from_utf8(digits).unwrap(), 16).unwrap()
}

/// The strings in what `redis-cli --csv` prints, which are quoted as in C.
fn quoted(text: &[u8]) -> Vec<Vec<u8>> {
    let (mut bytes, mut strings) = (text.iter().copied(), Vec::new());
    while bytes.any(|byte| byte == b'"') {
        let unescaped = std::iter::from_fn(|| match bytes.next()? {
            b'"' => None,
            b'\\' => Some(match bytes.next()? {
                b'x' => hex(&[bytes.next()?, bytes.next()?]),
                letter => b"abtnr".iter().position(|it| *it == letter).map_or(letter, |at| b"\x07\x08\t\n\r"[at]),
            }),
            byte => Some(byte),
        });
        strings.push(unescaped.collect());
    }
    strings
}
