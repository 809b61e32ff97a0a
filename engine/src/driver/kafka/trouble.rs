//! librdkafka retries for ever, and says what is wrong only in its log. This listens, and puts it in our words.

use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use crate::driver::{Cause, Failure, Health};

const HANG_UPS: &[&str] = &["Disconnected", "Send failed", "Receive failed"];

#[derive(Clone)]
pub struct Ear {
    pub health: Health,
    label: String,
    last_words: Arc<Mutex<String>>,
}

impl ClientContext for Ear {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if facility == "FAIL" {
            self.hear(message.split_once("]: ").map_or(message, |(_, words)| words));
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        if code != Some(Code::AllBrokersDown) {
            self.hear(reason);
        }
        if matches!(code, Some(Code::AllBrokersDown | Code::Authentication | Code::SSL | Code::Fatal)) {
            let words = self.last_words.lock().clone();
            self.health.lose(&self.label, if words.is_empty() { reason } else { &words });
        }
    }
}

impl Ear {
    pub fn new(label: &str) -> Self {
        Self { health: Health::default(), label: label.to_owned(), last_words: Arc::default() }
    }

    fn hear(&self, words: &str) {
        // It ends with how long the client had been in which state.
        words.split(" (after ").next().unwrap_or(words).clone_into(&mut self.last_words.lock());
    }

    /// Why no broker has answered.
    pub fn why_unreachable(&self, has_greeted: bool) -> Failure {
        let (label, words) = (&self.label, self.last_words.lock().clone());
        let has = |any: &[&str]| any.iter().any(|it| words.contains(it));
        let (cause, what) = if has(&["certificate verify failed"]) {
            (Cause::Tls, "has a certificate from an unknown CA, or for another host: check `tls.ca_file` and `url`")
        } else if has(&["certificate required", "bad certificate", "alert unknown ca"]) {
            (Cause::Tls, "wants a client certificate that it trusts: set `tls.cert_file` and `tls.key_file`")
        } else if has(&["SASL", "uthentication"]) && !has(&["might be caused by"]) {
            (
                Cause::Auth,
                "refused us: check `options.sasl_username`, `options.sasl_password` and `options.sasl_mechanism`",
            )
        } else if !has_greeted && has(&["ssl://"]) && has(HANG_UPS) && !has(&["SSL handshake"]) {
            // Under TLS 1.3 the verdict on our certificate comes after the handshake, and a reset can overtake it.
            (
                Cause::Tls,
                "hung up after the TLS handshake: if it wants a client certificate, set `tls.cert_file` and \
                 `tls.key_file`, and if it wants SASL, `options.security_protocol`",
            )
        } else if !has_greeted && (has(HANG_UPS) || has(&["SSL handshake", "Invalid response size"])) {
            (
                Cause::Connect,
                "hung up without a greeting: `options.security_protocol` must say if that port has TLS or SASL",
            )
        } else {
            return Failure::new(
                Cause::Connect,
                format!("cannot connect to {label}: {}", if words.is_empty() { "no answer" } else { &words }),
            );
        };
        Failure::new(cause, format!("{label} {what} ({words})"))
    }

    pub fn explain(&self, error: &KafkaError) -> Failure {
        let refused = |cause, advice| Failure::new(cause, format!("{} refused it: {error}{advice}", self.label));
        match error.rdkafka_error_code() {
            Some(Code::TopicAuthorizationFailed) => {
                refused(Cause::Denied, "; change `subject`, or the account's permissions")
            }
            Some(Code::GroupAuthorizationFailed) => {
                refused(Cause::Denied, "; name a group that it may use with `options.group_id`")
            }
            Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge) => refused(Cause::TooLarge, ""),
            _ if self.health.check().is_err() => self.health.lose(&self.label, error),
            Some(
                Code::MessageTimedOut | Code::OperationTimedOut | Code::RequestTimedOut | Code::BrokerTransportFailure,
            ) => Failure::new(Cause::Unresponsive, format!("{} gave no answer: {error}", self.label)),
            _ => refused(Cause::Denied, ""),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_after_the_handshake_names_the_client_certificate() {
        let advice = |words: String| {
            let ear = Ear::new("kafka://a");
            ear.hear(&words);
            ear.why_unreachable(false).message().to_owned()
        };
        for words in ["Send failed: Disconnected: connection reset by peer", "Receive failed: Disconnected"] {
            assert!(advice(format!("ssl://a/bootstrap: {words}")).contains("set `tls.cert_file`"));
            assert!(advice(format!("a/bootstrap: {words}")).contains("`options.security_protocol` must say"));
        }
        assert!(advice("ssl://a/bootstrap: SSL handshake failed: Disconnected".to_owned()).contains("must say"));
    }
}
