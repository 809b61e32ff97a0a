//! The two versions' clients, which are two crates with nearly one interface, behind one of ours.

use std::error::Error;
use std::io;

use futures_util::future::{LocalBoxFuture, ready};
use parking_lot::Mutex;

use super::Config;
use crate::driver::{Bytes, Stamp};
use crate::net::{Credentials, Socket};

/// The most that a packet's length can say.
const LARGEST_PACKET: usize = 268_435_455;

pub enum Client {
    V4(rumqttc_v4::AsyncClient),
    V5(rumqttc_v5::AsyncClient),
}

/// Nothing is sent or received unless this is polled.
pub enum Events {
    V4(Box<rumqttc_v4::EventLoop>),
    V5(Box<rumqttc_v5::EventLoop>),
}

pub enum Event {
    Connected { largest_packet: Option<u32> },
    Message { topic: Bytes, payload: Bytes, stamp: Option<Stamp>, is_retained: bool },
    Other,
}

pub enum Trouble {
    /// With the name of the broker's reason.
    Refused(String),
    /// What came is not MQTT.
    Nonsense(String),
    Other(Box<dyn Error>),
}

#[derive(Default)]
pub struct Publication<'a> {
    pub topic: &'a str,
    pub payload: Bytes,
    pub properties: Vec<(String, String)>,
    pub qos: u8,
    pub retains: bool,
}

/// The broker's answer. The error is its reason, or `None` if the connection ended first.
pub type Answer = LocalBoxFuture<'static, Result<(), Option<String>>>;

/// Evaluates `$body` with `$it` as what is inside, and `mqtt` as its crate.
macro_rules! in_either {
    ($enum:ident, $value:expr, |$it:ident| $body:expr) => {
        match $value {
            $enum::V4($it) => {
                #[allow(unused_imports, reason = "not every body names the crate")]
                use rumqttc_v4 as mqtt;
                $body
            }
            $enum::V5($it) => {
                #[allow(unused_imports, reason = "not every body names the crate")]
                use rumqttc_v5 as mqtt;
                $body
            }
        }
    };
}

enum Options {
    V4(Box<rumqttc_v4::MqttOptions>),
    V5(Box<rumqttc_v5::MqttOptions>),
}

pub fn over(socket: Socket, config: &Config) -> (Client, Events) {
    let (id, endpoint, socket) = (config.next_client_id(), &config.server.endpoint, Mutex::new(Some(socket)));
    // Mosquitto takes 20 at QoS 2, and under 3.1.1 it drops the rest without a word. Each place takes memory.
    let in_flight = if config.qos == 1 { 100 } else { 20 };
    let mut options = if config.is_v5 {
        let mut options = rumqttc_v5::MqttOptions::new(id, rumqttc_v5::Broker::tcp(&endpoint.host, endpoint.port));
        options.set_unlimited_incoming_packet_size().set_outgoing_inflight_upper_limit(in_flight);
        Options::V5(options.into())
    } else {
        let mut options = rumqttc_v4::MqttOptions::new(id, rumqttc_v4::Broker::tcp(&endpoint.host, endpoint.port));
        options.set_max_packet_size(LARGEST_PACKET, LARGEST_PACKET).set_inflight(in_flight);
        Options::V4(options.into())
    };
    in_either!(Options, &mut options, |options| {
        options.set_keep_alive(config.keep_alive_secs).set_request_channel_capacity(512).set_max_request_batch(128);
        options.set_socket_connector(move |_, _| ready(socket.lock().take().ok_or(io::ErrorKind::NotConnected.into())));
        match endpoint.credentials.clone() {
            Credentials::None => {}
            Credentials::Name(user) => drop(options.set_username(user)),
            Credentials::Password { user, password } => drop(options.set_credentials(user, password)),
        }
    });
    match options {
        Options::V4(options) => {
            let (client, events) = rumqttc_v4::AsyncClient::builder(*options).build();
            (Client::V4(client), Events::V4(events.into()))
        }
        Options::V5(options) => {
            let (client, events) = rumqttc_v5::AsyncClient::builder(*options).build();
            (Client::V5(client), Events::V5(events.into()))
        }
    }
}

/// Each gives `None` if the connection has ended.
impl Client {
    pub async fn publish(
        &self,
        Publication { topic, payload, properties, qos, retains }: Publication<'_>,
    ) -> Option<Answer> {
        match self {
            Self::V4(client) => {
                let options = rumqttc_v4::PublishOptions::new(rumqttc_v4::qos(qos).ok()?).retain(retains);
                let notice = client.publish_tracked(topic, payload, options).await.ok()?;
                Some(Box::pin(async { notice.wait_completion_async().await.map_err(|_| None) }))
            }
            Self::V5(client) => {
                use rumqttc_v5::{PublishNoticeError as Error, PublishOptions, PublishProperties};
                let mut options = PublishOptions::new(rumqttc_v5::qos(qos).ok()?).retain(retains);
                if !properties.is_empty() {
                    options =
                        options.properties(PublishProperties { user_properties: properties, ..Default::default() });
                }
                let notice = client.publish_tracked(topic, payload, options).await.ok()?;
                Some(Box::pin(async {
                    notice.wait_completion_async().await.map_err(|error| match error {
                        Error::V5PubAck(reason) => Some(format!("{reason:?}")),
                        Error::V5PubRec(reason) => Some(format!("{reason:?}")),
                        Error::V5PubComp(_) | Error::RetainNotSupported => Some(error.to_string()),
                        _ => None,
                    })
                }))
            }
        }
    }

    pub async fn subscribe(&self, filter: &str, qos: u8) -> Option<Answer> {
        in_either!(Client, self, |client| {
            let qos = [mqtt::QoS::AtMostOnce, mqtt::QoS::AtLeastOnce, mqtt::QoS::ExactlyOnce][usize::from(qos)];
            let notice = client.subscribe_tracked(filter, qos).await.ok()?;
            Some(Box::pin(async {
                match notice.wait_async().await.map_err(|_| None)?.return_codes.first() {
                    Some(mqtt::SubscribeReasonCode::Success(_)) | None => Ok(()),
                    Some(reason) => Err(Some(format!("{reason:?}"))),
                }
            }))
        })
    }

    /// It is queued at once, or not at all.
    pub fn unsubscribe(&self, filter: &str) -> Option<Answer> {
        in_either!(Client, self, |client| {
            let notice = client.try_unsubscribe_tracked(filter).ok()?;
            Some(Box::pin(async { notice.wait_async().await.map(drop).map_err(|_| None) }))
        })
    }

    pub fn disconnect(&self) {
        in_either!(Client, self, |client| drop(client.try_disconnect_now()));
    }
}

impl Events {
    pub async fn next(&mut self) -> Result<Event, Trouble> {
        macro_rules! next {
            ($events:ident, $mqtt:ident, |$ack:pat_param| $largest_packet:expr, |$message:ident| $stamp:expr) => {{
                use $mqtt::{ConnectionError, Event::Incoming, Packet, StateError};
                match $events.poll().await {
                    Ok(Incoming(Packet::ConnAck($ack))) => Ok(Event::Connected { largest_packet: $largest_packet }),
                    Ok(Incoming(Packet::Publish($message))) => Ok(Event::Message {
                        stamp: $stamp,
                        topic: $message.topic,
                        payload: $message.payload,
                        is_retained: $message.retain,
                    }),
                    Ok(_) => Ok(Event::Other),
                    Err(ConnectionError::ConnectionRefused(code)) => Err(Trouble::Refused(format!("{code:?}"))),
                    Err(
                        ConnectionError::Io(error)
                        | ConnectionError::MqttState(
                            StateError::Io(error) | StateError::Deserialization($mqtt::mqttbytes::Error::Io(error)),
                        ),
                    ) => Err(Trouble::Other(error.into())),
                    Err(ConnectionError::MqttState(StateError::ConnectionAborted)) => Err(Trouble::Other(
                        io::Error::new(io::ErrorKind::ConnectionAborted, "the broker hung up").into(),
                    )),
                    Err(
                        error @ (ConnectionError::NotConnAck(_)
                        | ConnectionError::MqttState(StateError::Deserialization(_))),
                    ) => Err(Trouble::Nonsense(error.to_string())),
                    Err(error) => Err(Trouble::Other(error.into())),
                }
            }};
        }
        match self {
            Self::V4(events) => next!(events, rumqttc_v4, |_| None, |message| None),
            Self::V5(events) => {
                next!(events, rumqttc_v5, |ack| ack.properties.and_then(|it| it.max_packet_size), |message| {
                    let mut properties = message.properties.iter().flat_map(|it| &it.user_properties);
                    properties
                        .find(|(name, _)| name == Stamp::HEADER)
                        .and_then(|(_, stamp)| Stamp::decode(stamp.as_bytes()))
                })
            }
        }
    }
}
