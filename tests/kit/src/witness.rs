//! An independent subscriber: a raw socket that notes every message it is sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use crate::{Server, eventually};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Seen {
    pub subject: String,
    pub headers: String,
    pub payload: Vec<u8>,
    pub reply_to: Option<String>,
}

pub struct Witness {
    socket: TcpStream,
    heard: Arc<Heard>,
}

#[derive(Default)]
struct Heard {
    messages: Mutex<Vec<Seen>>,
    pongs: AtomicUsize,
}

impl Witness {
    /// `subscription` is a subject, or a subject and a queue group.
    pub fn on(server: &Server, subscription: &str) -> Self {
        let witness = Self { socket: TcpStream::connect(server.address()).unwrap(), heard: Arc::default() };
        let (socket, heard) = (witness.socket.try_clone().unwrap(), witness.heard.clone());
        std::thread::spawn(move || listen(socket, &heard));
        let hello = r#"{"verbose":false,"headers":true,"user":"app","pass":"s3cret-pw"}"#;
        witness.say(&format!("CONNECT {hello}\r\nSUB {subscription} 1\r\n"));
        witness
    }

    pub fn publish(&self, subject: &str, payload: &str) {
        self.say(&format!("PUB {subject} {}\r\n{payload}\r\n", payload.len()));
    }

    /// Gives the answer, which must be the next thing that it hears. It must be subscribed to `witness`.
    pub fn request(&self, subject: &str, payload: &str) -> serde_json::Value {
        self.say(&format!("PUB {subject} witness {}\r\n{payload}\r\n", payload.len()));
        self.wait_for_traffic();
        serde_json::from_slice(&self.take()[0].payload).unwrap()
    }

    pub fn wait_for_traffic(&self) {
        eventually("a first message", || (!self.heard.messages.lock().unwrap().is_empty()).then_some(()));
    }

    /// All that the server had for it since the last call.
    pub fn take(&self) -> Vec<Seen> {
        self.say("");
        std::mem::take(&mut self.heard.messages.lock().unwrap())
    }

    pub fn take_payloads(&self) -> Vec<String> {
        self.take().into_iter().map(|message| String::from_utf8(message.payload).unwrap()).collect()
    }

    /// Returns once the server has dealt with it.
    fn say(&self, commands: &str) {
        let pongs = self.heard.pongs.load(SeqCst);
        (&self.socket).write_all(format!("{commands}PING\r\n").as_bytes()).unwrap();
        eventually("a PONG", || (self.heard.pongs.load(SeqCst) > pongs).then_some(()));
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        drop(self.socket.shutdown(Shutdown::Both));
    }
}

fn listen(socket: TcpStream, heard: &Heard) -> Option<()> {
    let mut reader = BufReader::with_capacity(1 << 20, &socket);
    loop {
        let mut line = String::new();
        reader.read_line(&mut line).ok().filter(|read| *read > 0)?;
        let words: Vec<_> = line.split_whitespace().collect();
        let (subject, reply_to, header_bytes, all_bytes) = match &words[..] {
            ["MSG", subject, _, reply_to @ .., all] => (*subject, reply_to, 0, all.parse::<usize>().ok()?),
            ["HMSG", subject, _, reply_to @ .., headers, all] => {
                (*subject, reply_to, headers.parse().ok()?, all.parse().ok()?)
            }
            &[other, ..] => {
                heard.pongs.fetch_add(usize::from(other == "PONG"), SeqCst);
                (&socket).write_all(if other == "PING" { b"PONG\r\n" } else { b"" }).ok()?;
                continue;
            }
            [] => continue,
        };
        let mut bytes = vec![0; all_bytes + 2];
        reader.read_exact(&mut bytes).ok()?;
        let (headers, payload) =
            (String::from_utf8_lossy(&bytes[..header_bytes]).into(), bytes[header_bytes..all_bytes].into());
        let reply_to = reply_to.first().map(|it| it.to_string());
        heard.messages.lock().unwrap().push(Seen { subject: subject.to_owned(), headers, payload, reply_to });
    }
}
