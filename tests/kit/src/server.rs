//! A server's process, on a loopback port of its own.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tempfile::TempDir;

use crate::{Signal, eventually, signal};

/// Killed when dropped.
pub struct Server {
    process: Child,
    command: Command,
    folder: TempDir,
    pub port: u16,
}

impl Server {
    pub fn nats(config: &str) -> Self {
        Self::start("nats-server", &["-c"], |port| format!("listen: 127.0.0.1:{port}\n{config}"))
    }

    pub fn mosquitto(config: &str) -> Self {
        // As root it would become a user that cannot read the test's files. With no limit on its queue, written
        // as 0, it hangs up after each publish that it denies.
        let usual = "user root\nallow_anonymous true\nset_tcp_nodelay true\nmax_queued_messages 9999999";
        Self::start("mosquitto", &["-c"], |port| format!("{usual}\nlistener {port} 127.0.0.1\n{config}\n"))
    }

    /// `PORT` in `config` stands for its port.
    pub fn redis(config: &str) -> Self {
        Self::start("redis-server", &[], |port| {
            format!("bind 127.0.0.1\nport PORT\nsave ''\n{config}\n").replace("PORT", &port.to_string())
        })
    }

    /// It scrapes `target` several times a second.
    pub fn prometheus(target: &str) -> Self {
        let job = format!("{{ job_name: j, scrape_interval: 500ms, static_configs: [{{ targets: ['{target}'] }}] }}");
        let flags = ["--web.listen-address=127.0.0.1:PORT", "--storage.tsdb.path=data", "--config.file"];
        Self::start("prometheus", &flags, |_| format!("scrape_configs: [{job}]"))
    }

    fn start(name: &str, flags: &[&str], config: impl FnOnce(u16) -> String) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        fs::write(folder.path().join("server.conf"), config(port)).unwrap();
        let (mut command, log) = (Command::new(program(name)), File::create(folder.path().join("server.log")).unwrap());
        command
            .args(flags.iter().map(|flag| flag.replace("PORT", &port.to_string())))
            .arg("server.conf")
            .current_dir(&folder);
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let mut server = Self { process: command.spawn().unwrap(), command, folder, port };
        server.await_listening();
        server
    }

    fn await_listening(&mut self) {
        eventually("the server to listen", || {
            assert_eq!(self.process.try_wait().unwrap(), None, "the server exited: {}", self.log());
            TcpStream::connect(self.address()).ok()
        });
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("server.log")).unwrap()
    }

    pub fn kill(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }

    /// Its sockets stay open, but it answers nothing.
    pub fn freeze(&self) {
        signal(self.process.id(), Signal::STOP);
    }

    pub fn thaw(&self) {
        signal(self.process.id(), Signal::CONT);
    }

    /// On the same port, with the same files.
    pub fn restart(&mut self) {
        self.kill();
        self.process = self.command.spawn().unwrap();
        self.await_listening();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Below the range that the kernel gives to clients, so that none can take it while its server restarts.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let candidates =
        std::iter::repeat_with(|| 10_000 + (std::process::id() % 40 * 500 + TAKEN.fetch_add(1, Relaxed)) % 20_000);
    candidates
        .take(20_000)
        .map(|port| port as u16)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// Debian puts servers in `sbin`, which is often not on the path.
pub fn program(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates =
        std::env::split_paths(&path).chain([PathBuf::from("/usr/sbin")]).map(|folder| folder.join(name));
    candidates
        .find(|candidate| candidate.is_file())
        .unwrap_or_else(|| panic!("{name} is not installed; tests/run installs it"))
}
