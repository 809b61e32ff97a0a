//! Each kind of broker that there is a driver for, ready for a test.

use crate::{Fault, NatsServer, Proxy, Server};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Memory,
    Nats,
    JetStream,
    Mqtt3,
    Mqtt5,
    RedisChannels,
    RedisStreams,
    #[cfg(feature = "kafka")]
    Kafka,
}

pub struct Broker {
    pub kind: Kind,
    pub driver: &'static str,
    pub url: String,
    /// The inside of the map.
    pub options: &'static str,
    server: Option<Server>,
    #[cfg(feature = "kafka")]
    pub cluster: Option<Cluster>,
}

#[cfg(feature = "kafka")]
pub type Cluster = rdkafka::mocking::MockCluster<'static, rdkafka::producer::DefaultProducerContext>;

impl Broker {
    pub fn start(kind: Kind) -> Self {
        let (driver, scheme, options, server) = match kind {
            Kind::Memory => ("memory", "", "", None),
            Kind::Nats => ("nats", "nats", "", Some(Server::nats(""))),
            Kind::JetStream => ("jetstream", "nats", "create_stream: true", Some(Server::nats(NatsServer::JETSTREAM))),
            Kind::Mqtt3 => ("mqtt", "mqtt", "", Some(Server::mosquitto(""))),
            Kind::Mqtt5 => ("mqtt", "mqtt", "version: 5, qos: 1", Some(Server::mosquitto(""))),
            Kind::RedisChannels => ("redis", "redis", "", Some(Server::redis(""))),
            Kind::RedisStreams => ("redis", "redis", "stream: true", Some(Server::redis(""))),
            #[cfg(feature = "kafka")]
            Kind::Kafka => {
                // The mock holds an empty fetch for its whole wait, even if a message comes.
                let (cluster, options) = (Cluster::new(1).unwrap(), "fetch_wait_ms: 5");
                return Self {
                    kind,
                    driver: "kafka",
                    url: cluster.bootstrap_servers(),
                    options,
                    server: None,
                    cluster: Some(cluster),
                };
            }
        };
        Self {
            kind,
            driver,
            url: server.as_ref().map(|server| format!("{scheme}://{}", server.address())).unwrap_or_default(),
            options,
            server,
            #[cfg(feature = "kafka")]
            cluster: None,
        }
    }

    /// The keys of a step's `with` that select it.
    pub fn keys(&self) -> String {
        self.keys_with("")
    }

    pub fn keys_with(&self, more_options: &str) -> String {
        let options: Vec<_> = [self.options, more_options].into_iter().filter(|it| !it.is_empty()).collect();
        format!("driver: {}, url: '{}', options: {{ {} }}", self.driver, self.url, options.join(", "))
    }

    pub fn server(&self) -> &Server {
        self.server.as_ref().unwrap()
    }

    pub fn address(&self) -> &str {
        self.url.rsplit('/').next().unwrap()
    }

    /// From now on, its `url` is the proxy's.
    pub fn behind_proxy(&mut self, fault: Fault) -> Proxy {
        let proxy = Proxy::to(self.address(), fault);
        self.url = self.url.replace(self.address(), &proxy.address.to_string());
        proxy
    }

    /// Only Kafka needs to be told.
    pub fn expect_topic(&self, _name: &str, _partitions: i32) {
        #[cfg(feature = "kafka")]
        self.cluster.iter().for_each(|cluster| drop(cluster.create_topic(_name, _partitions, 1)));
    }

    pub fn kill(&mut self) {
        self.server.iter_mut().for_each(Server::kill);
        #[cfg(feature = "kafka")]
        self.cluster.iter().for_each(|cluster| cluster.broker_down(1).unwrap());
    }

    pub fn restart(&mut self) {
        self.server.iter_mut().for_each(Server::restart);
        #[cfg(feature = "kafka")]
        self.cluster.iter().for_each(|cluster| cluster.broker_up(1).unwrap());
    }

    pub fn has_headers(&self) -> bool {
        !matches!(self.kind, Kind::Mqtt3 | Kind::RedisChannels)
    }

    pub fn has_groups(&self) -> bool {
        self.kind != Kind::RedisChannels
    }

    pub fn has_wildcards(&self) -> bool {
        self.kind != Kind::RedisStreams && self.driver != "kafka"
    }

    pub fn has_requests(&self) -> bool {
        matches!(self.kind, Kind::Memory | Kind::Nats)
    }

    /// Whether a group's backlog waits on the broker.
    pub fn pulls(&self) -> bool {
        matches!(self.kind, Kind::JetStream | Kind::RedisStreams) || self.driver == "kafka"
    }
}

/// Runs each of these functions of a [`Broker`] as a test on each broker. It goes by the caller's features.
#[macro_export]
macro_rules! on_every_broker {
    ($($test:ident),* $(,)?) => {
        $crate::on_every_broker!(@ nats, Nats, all(), $($test)*);
        $crate::on_every_broker!(@ jetstream, JetStream, feature = "jetstream", $($test)*);
        $crate::on_every_broker!(@ mqtt3, Mqtt3, feature = "mqtt", $($test)*);
        $crate::on_every_broker!(@ mqtt5, Mqtt5, feature = "mqtt", $($test)*);
        $crate::on_every_broker!(@ redis_channels, RedisChannels, feature = "redis", $($test)*);
        $crate::on_every_broker!(@ redis_streams, RedisStreams, feature = "redis", $($test)*);
        $crate::on_every_broker!(@ kafka, Kafka, feature = "kafka", $($test)*);
    };
    (@ $module:ident, $kind:ident, $built:meta, $($test:ident)*) => {
        #[cfg($built)]
        mod $module {$(
            #[test]
            #[ignore = "needs a broker"]
            fn $test() {
                super::$test(&mut $crate::Broker::start($crate::Kind::$kind));
            }
        )*}
    };
}
