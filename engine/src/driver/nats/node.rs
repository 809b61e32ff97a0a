//! Dialling one NATS server.

use std::future;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_nats::{Client, ConnectError, ConnectErrorKind, ConnectOptions, Event, ReconnectToServer};

use super::login::Login;
use super::status::Status;
use crate::driver::{Cause, Failure, Lifetime};
use crate::net::{Server, Tls};

#[derive(Debug)]
pub struct ServerNode {
    pub server: Server,
    pub login: Login,
}

impl ServerNode {
    pub async fn dial(&self, inbox_prefix: &str, lifetime: Lifetime) -> Result<(Client, Arc<Status>), Failure> {
        let dial = async |address: SocketAddr| {
            let status = Arc::new(Status::new(self.server.label().to_owned()));
            let options = report_to(self.secured(self.login.options()), &status)
                .name("perfscale")
                .custom_inbox_prefix(inbox_prefix)
                .ignore_discovered_servers()
                .connection_timeout(Duration::from_hours(1))
                .ping_interval(Duration::from_secs(3))
                // The client would drop what does not fit here without a reliable word. Our inbox counts what it drops.
                .subscription_capacity(1 << 24)
                // Queued messages are held whole, and may be a megabyte each.
                .client_capacity(512)
                .read_buffer_capacity(if lifetime == Lifetime::Kept { u16::MAX } else { 4096 });
            let client = options.connect(address.to_string()).await.map_err(|error| self.explain(&error))?;
            self.server.note_greeting();
            Ok((client, status))
        };
        self.server.reach(dial).await
    }

    fn secured(&self, options: ConnectOptions) -> ConnectOptions {
        let options = options.tls_server_name(&self.server.endpoint.host);
        match &self.server.tls {
            None => options.tls_optional(),
            // Given anything but a CA's path, the client reads all of the system's for each connection, and blocks.
            Some(Tls { ca_file: Some(ca_file), cert_and_key_files, is_insecure: false, .. }) => {
                let options = options.add_root_certificates(ca_file.clone());
                cert_and_key_files
                    .clone()
                    .into_iter()
                    .fold(options, |options, (cert, key)| options.add_client_certificate(cert, key))
            }
            Some(tls) => options.tls_client_config((*tls.config).clone()),
        }
    }

    fn explain(&self, error: &ConnectError) -> Failure {
        let label = self.server.label();
        let of_tls = |what| Failure::new(Cause::Tls, format!("{label} {what}"));
        match (error.kind(), &self.server.tls) {
            (ConnectErrorKind::AuthorizationViolation | ConnectErrorKind::Authentication, _) => Failure::new(
                Cause::Auth,
                format!("{label} refused us (authorization violation): {}", self.login.advice()),
            ),
            (kind, None) if kind == ConnectErrorKind::Tls || Tls::is_distrust(error) => {
                of_tls("requires TLS: start `url` with `tls://`, and set `tls.ca_file` if its CA is a private one")
            }
            (ConnectErrorKind::Tls, Some(_)) if error.to_string().contains("does not offer it") => {
                of_tls("does not offer TLS: start `url` with `nats://` and leave out `tls`")
            }
            _ => self.server.explain(error),
        }
    }
}

/// Has the client tell `status` of refusals, and of the loss of its connection.
fn report_to(options: ConnectOptions, status: &Arc<Status>) -> ConnectOptions {
    let (on_event, on_dial, dialled) = (status.clone(), status.clone(), AtomicBool::new(false));
    options
        .event_callback(move |event| {
            if let Event::ServerError(error) = event {
                on_event.server_error(&error);
            }
            future::ready(())
        })
        // Reconnecting cannot be switched off, and one attempt is the least. The client stops when its handles go.
        .max_reconnects(1)
        // Unlike an event, this call cannot be lost. It also skips the timer tick that the client sleeps before a dial.
        .reconnect_to_server_callback(move |servers, _| {
            let again = dialled.swap(true, Relaxed).then(|| on_dial.clone());
            async move {
                if let Some(status) = again {
                    // The server's last words, which say why it hung up, are still in the queue of events.
                    tokio::task::yield_now().await;
                    status.lose();
                }
                servers
                    .first()
                    .map(|server| ReconnectToServer { addr: server.addr.clone(), delay: Some(Duration::ZERO) })
            }
        })
}
