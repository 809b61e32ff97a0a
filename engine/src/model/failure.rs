//! Why a step failed.

use std::time::Duration;
use std::{fmt, io};

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::units;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The target could not be reached.
    Connect,
    /// The broker did not accept our credentials.
    Auth,
    /// One side did not accept the other's certificate, or only one spoke TLS.
    Tls,
    /// An open connection was lost.
    Disconnected,
    /// An open connection went silent.
    Unresponsive,
    /// The broker refused a publish or a subscription.
    Denied,
    TooLarge,
    /// Nobody was subscribed to a request's subject.
    NoResponders,
    /// An HTTP status of 400 or more, or a gRPC status other than the one expected.
    Status,
    /// A response began, and did not end.
    Truncated,
    /// What came is not in the protocol.
    Protocol,
    /// The gRPC method is not in the schema, or not on the server.
    UnknownMethod,
    /// A gRPC message does not fit its schema, or the schema cannot be had.
    Schema,
    /// What was waited for did not all come.
    Timeout,
    Check,
    /// A template could not be filled in, or gave a value that cannot be used.
    Template,
    /// This machine ran out of something: the target is not to blame.
    GeneratorLimit,
}

impl Cause {
    /// Whether time spent failing this way is the target's downtime.
    pub fn is_outage(self) -> bool {
        matches!(self, Self::Connect | Self::Auth | Self::Tls | Self::Disconnected | Self::Unresponsive)
    }

    /// Whether messages could not be moved, as opposed to not being what the test expected.
    pub fn is_transport(self) -> bool {
        !matches!(self, Self::Timeout | Self::NoResponders | Self::Check | Self::Template)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Boxed, so that a `Result` on the hot path is one word.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.1)]
pub struct Failure(Box<(Cause, String)>);

impl Failure {
    #[cold]
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self(Box::new((cause, message.into())))
    }

    /// A failure to open a socket to `target`, blamed on this machine where that is the truth.
    pub fn dialling(target: &str, error: &io::Error) -> Self {
        let limit = |what| Self::new(Cause::GeneratorLimit, format!("the load generator is out of {what}"));
        match Errno::from_io_error(error) {
            Some(Errno::MFILE | Errno::NFILE) => {
                limit("file descriptors: raise `ulimit -n`, or use fewer connections (on a broker, `scope: shared`)")
            }
            Some(Errno::ADDRNOTAVAIL | Errno::ADDRINUSE) => {
                limit("local ports: use `scope: vu` to keep connections, or widen net.ipv4.ip_local_port_range")
            }
            _ => Self::new(Cause::Connect, format!("cannot connect to {target}: {error}")),
        }
    }

    /// `target` neither let us in nor turned us away.
    pub(crate) fn no_greeting(target: &str, waited: Duration) -> Self {
        Self::new(Cause::Connect, format!("cannot connect to {target}: no answer in {}", units::duration(waited)))
    }

    pub fn cause(&self) -> Cause {
        self.0.0
    }

    pub fn message(&self) -> &str {
        &self.0.1
    }
}

/// All the failures of one step for one cause.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FailureGroup {
    pub scenario: String,
    pub step: String,
    pub kind: Cause,
    pub count: u64,
    pub example: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_out_of_ports_or_descriptors_is_not_the_brokers_fault() {
        let dialling = |errno: Errno| Failure::dialling("nats://broker", &errno.into());
        assert_eq!(dialling(Errno::MFILE).cause(), Cause::GeneratorLimit);
        assert!(dialling(Errno::ADDRNOTAVAIL).message().contains("scope: vu"));
        assert_eq!(dialling(Errno::CONNREFUSED).cause(), Cause::Connect);
        assert_eq!(Cause::GeneratorLimit.to_string(), "generator_limit");
    }
}
