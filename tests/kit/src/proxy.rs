//! Stands between a client and its server, on loopback, and goes wrong when told to.

use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

/// What becomes of the server's bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    None,
    Delay(Duration),
    /// They are not read, so they pile up on the server.
    Stall,
    /// Nothing is read from either side. New connections are still accepted.
    Silence,
    /// Half of the next read is passed on, and then the connection is reset. New connections are spared.
    Reset,
    /// Noise takes their place.
    Garbage,
    /// They are spared, but the client's pass at only half a megabyte a second.
    Trickle,
}

/// Closes everything when dropped.
pub struct Proxy {
    pub address: SocketAddr,
    fault: watch::Sender<Fault>,
    _runtime: Runtime,
}

impl Proxy {
    pub fn to(server: &str, fault: Fault) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, server) = (listener.local_addr().unwrap(), server.parse::<SocketAddr>().unwrap());
        let (fault, told) = watch::channel(fault);
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server, told.clone()));
            }
        });
        Self { address, fault, _runtime: runtime }
    }

    pub fn inflict(&self, fault: Fault) {
        self.fault.send_replace(fault);
    }
}

async fn relay(mut client: TcpStream, server: SocketAddr, told: watch::Receiver<Fault>) -> io::Result<()> {
    let (ports, is_spared) = ([server.port(), client.local_addr()?.port()], *told.borrow() == Fault::Reset);
    let mut server = TcpStream::connect(server).await?;
    [&client, &server].iter().try_for_each(|socket| socket.set_nodelay(true))?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let inward =
        |fault| if fault == Fault::Trickle || (is_spared && fault == Fault::Reset) { Fault::None } else { fault };
    let outward = |fault| if matches!(fault, Fault::Silence | Fault::Trickle) { fault } else { Fault::None };
    let ended = tokio::select! {
        ended = pass_on(from_server, to_client, Some(ports), told.clone(), inward) => ended,
        ended = pass_on(from_client, to_server, None, told, outward) => ended,
    };
    ended.or_else(|_| client.set_zero_linger())
}

/// An error resets the connection.
async fn pass_on(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    ports: Option<[u16; 2]>,
    mut told: watch::Receiver<Fault>,
    felt: impl Fn(Fault) -> Fault,
) -> io::Result<()> {
    let mut buffer = vec![0; 256 << 10];
    // A trickle that came in gulps would be silent between them.
    let gulp = if felt(*told.borrow()) == Fault::Trickle { 8 << 10 } else { buffer.len() };
    while let length @ 1.. = from.read(&mut buffer[..gulp]).await? {
        let flowing = told.wait_for(|fault| !matches!(felt(*fault), Fault::Stall | Fault::Silence));
        let Ok(fault) = flowing.await.map(|fault| felt(*fault)) else { return pending().await };
        let bytes = &mut buffer[..length];
        ports.inspect(|ports| readdress(bytes, *ports));
        match fault {
            Fault::Delay(delay) => tokio::time::sleep(delay).await,
            Fault::Reset => return to.write_all(&bytes[..length / 2]).await.and(Err(io::ErrorKind::Other.into())),
            Fault::Garbage => fastrand::Rng::with_seed(length as u64).fill(bytes),
            Fault::Trickle => tokio::time::sleep(Duration::from_micros(2) * length as u32).await,
            Fault::None | Fault::Stall | Fault::Silence => {}
        }
        to.write_all(bytes).await?;
    }
    Ok(())
}

/// A Kafka broker gives its own address, by which the client would go round the proxy.
fn readdress(bytes: &mut [u8], ports: [u16; 2]) {
    let [server, proxy] = ports.map(|port| [b"127.0.0.1", &u32::from(port).to_be_bytes()[..]].concat());
    for at in memchr::memmem::find_iter(bytes, &server).collect::<Vec<_>>() {
        bytes[at..at + proxy.len()].copy_from_slice(&proxy);
    }
}
