//! Each client library used as plainly as it can be, with the settings that its driver gives it.

use std::cell::Cell;
use std::future::ready;
use std::sync::OnceLock;
use std::task::{Context, Waker};
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, push};
use async_nats::message::OutboundMessage;
use async_nats::{ConnectOptions, ReconnectToServer, Subject, jetstream};
use bytes::Bytes;
use futures_util::future::{FutureExt, OptionFuture};
use futures_util::{SinkExt, Stream, StreamExt, stream};
use perfscale_testkit::rdkafka::consumer::{Consumer, StreamConsumer};
use perfscale_testkit::rdkafka::producer::{FutureProducer, FutureRecord};
use perfscale_testkit::rdkafka::{ClientConfig, Offset, TopicPartitionList};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, PushKind};
use rumqttc_v4 as mqtt;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::coop::unconstrained;

/// A connection that uses one subject.
pub trait Client: Sized {
    async fn connect(url: &str, subject: &str) -> Self;
    /// Queues it, and gives its acknowledgement.
    async fn publish(&self, payload: Bytes) -> impl Future;
    async fn subscribe(&self) -> impl Stream;
}

pub struct Nats(async_nats::Client, Subject);

impl Nats {
    /// Choosing the server ourselves spares the timer tick that the client otherwise sleeps first.
    pub async fn dial(url: &str, subject: &str, read_buffer: u16) -> Self {
        let options =
            ConnectOptions::new().read_buffer_capacity(read_buffer).reconnect_to_server_callback(|servers, _| {
                ready(Some(ReconnectToServer { addr: servers[0].addr.clone(), delay: Some(Duration::ZERO) }))
            });
        Self(options.connect(url).await.unwrap(), subject.into())
    }

    pub fn on(&self, subject: &str) -> Self {
        Self(self.0.clone(), subject.into())
    }

    /// The client's sink is its cheapest way to publish, and takes one publisher.
    pub async fn feed(&mut self, payload: Bytes) {
        self.0.feed(OutboundMessage { subject: self.1.clone(), payload, reply: None, headers: None }).await.unwrap();
    }
}

impl Client for Nats {
    async fn connect(url: &str, subject: &str) -> Self {
        Self::dial(url, subject, u16::MAX).await
    }

    async fn publish(&self, payload: Bytes) -> impl Future {
        self.0.publish(self.1.clone(), payload).await.map(ready).unwrap()
    }

    async fn subscribe(&self) -> impl Stream {
        self.0.subscribe(self.1.clone()).await.unwrap()
    }
}

pub struct JetStream(Nats, jetstream::Context);

impl Client for JetStream {
    async fn connect(url: &str, subject: &str) -> Self {
        let nats = Nats::connect(url, subject).await;
        let (context, storage) = (jetstream::new(nats.0.clone()), jetstream::stream::StorageType::Memory);
        let stream = jetstream::stream::Config { subjects: vec!["own.*".into()], storage, .."own".into() };
        // Two VUs that make it at once may both be refused.
        while context.get_or_create_stream(stream.clone()).await.is_err() {}
        Self(nats, context)
    }

    async fn publish(&self, payload: Bytes) -> impl Future {
        self.1.publish(self.0.1.clone(), payload).await.unwrap().into_future().map(Result::unwrap)
    }

    async fn subscribe(&self) -> impl Stream {
        let Self(Nats(client, subject), context) = self;
        let consumer = push::Config {
            deliver_subject: client.new_inbox(),
            filter_subject: subject.to_string(),
            ack_policy: AckPolicy::None,
            memory_storage: true,
            ..push::Config::default()
        };
        let messages = client.subscribe(consumer.deliver_subject.clone()).await.unwrap();
        context.create_consumer_on_stream(consumer, "own").await.unwrap();
        messages
    }
}

/// What a client's own task has received, until somebody subscribes.
struct Received<T>(Cell<Option<UnboundedReceiver<T>>>);

impl<T> Received<T> {
    fn stream(&self) -> impl Stream<Item = T> {
        let mut received = self.0.take().unwrap();
        stream::poll_fn(move |cx| received.poll_recv(cx))
    }
}

pub struct Mqtt<const QOS: u8>(mqtt::AsyncClient, String, Received<Bytes>);

impl<const QOS: u8> Client for Mqtt<QOS> {
    async fn connect(url: &str, subject: &str) -> Self {
        let port = url.rsplit(':').next().unwrap().parse().unwrap();
        let mut options = mqtt::MqttOptions::new(subject, mqtt::Broker::tcp("127.0.0.1", port));
        options.set_inflight(100).set_request_channel_capacity(512).set_max_request_batch(128);
        let (client, mut events) = mqtt::AsyncClient::builder(options).build();
        events.network_options.set_tcp_nodelay(true);
        let (deliver, received) = unbounded_channel();
        tokio::task::spawn_local(async move {
            while let Ok(event) = events.poll().await {
                if let mqtt::Event::Incoming(mqtt::Packet::Publish(message)) = event {
                    deliver.send(message.payload).ok();
                }
            }
        });
        Self(client, subject.to_owned(), Received(Some(received).into()))
    }

    async fn publish(&self, payload: Bytes) -> impl Future {
        let options = mqtt::PublishOptions::new(mqtt::qos(QOS).unwrap());
        let notice = match QOS {
            0 => self.0.publish(&*self.1, payload, options).await.map(|()| None),
            _ => self.0.publish_tracked(&*self.1, payload, options).await.map(Some),
        };
        OptionFuture::from(notice.unwrap().map(|notice| notice.wait_completion_async().map(Result::unwrap)))
    }

    async fn subscribe(&self) -> impl Stream {
        self.0.subscribe_tracked(&*self.1, mqtt::qos(QOS).unwrap()).await.unwrap().wait_async().await.unwrap();
        self.2.stream()
    }
}

async fn redis(url: &str, config: AsyncConnectionConfig) -> MultiplexedConnection {
    let config = config.set_response_timeout(None).set_pipeline_buffer_size(2 * super::UNDER_WAY);
    redis::Client::open(url).unwrap().get_multiplexed_async_connection_with_config(&config).await.unwrap()
}

/// The client queues a command when its answer is first polled for.
fn send(command: Cmd, mut connection: MultiplexedConnection) -> impl Future {
    let mut answer = Box::pin(unconstrained(async move { command.exec_async(&mut connection).await.unwrap() }));
    assert!(answer.poll_unpin(&mut Context::from_waker(Waker::noop())).is_pending());
    answer
}

pub struct RedisChannel(MultiplexedConnection, String, Received<redis::PushInfo>);

impl Client for RedisChannel {
    async fn connect(url: &str, subject: &str) -> Self {
        let (deliver, received) = unbounded_channel();
        let config = AsyncConnectionConfig::new().set_push_sender(deliver);
        Self(redis(&format!("{url}?protocol=resp3"), config).await, subject.to_owned(), Received(Some(received).into()))
    }

    async fn publish(&self, payload: Bytes) -> impl Future {
        let mut command = redis::cmd("PUBLISH");
        command.arg(&self.1).arg(&*payload);
        send(command, self.0.clone())
    }

    async fn subscribe(&self) -> impl Stream {
        self.0.clone().subscribe(&self.1).await.unwrap();
        self.2.stream().filter(|push| ready(push.kind == PushKind::Message))
    }
}

pub struct RedisStream(MultiplexedConnection, String, String);

impl Client for RedisStream {
    async fn connect(url: &str, subject: &str) -> Self {
        Self(redis(url, AsyncConnectionConfig::new()).await, subject.to_owned(), url.to_owned())
    }

    async fn publish(&self, payload: Bytes) -> impl Future {
        let mut command = redis::cmd("XADD");
        command.arg(&self.1).arg("*").arg("payload").arg(&*payload);
        send(command, self.0.clone())
    }

    async fn subscribe(&self) -> impl Stream {
        type Streams = Vec<(redis::Value, Vec<(String, redis::Value)>)>;
        let reader = redis(&self.2, AsyncConnectionConfig::new()).await;
        stream::unfold((reader, "0".to_owned()), async |(mut reader, after)| {
            let mut read = redis::cmd("XREAD");
            read.arg(("BLOCK", 0, "STREAMS", &self.1, after));
            let (id, entry) = read.query_async::<Streams>(&mut reader).await.unwrap().pop()?.1.pop()?;
            Some((entry, (reader, id)))
        })
    }
}

pub struct Kafka(&'static FutureProducer, String, ClientConfig);

impl Client for Kafka {
    async fn connect(url: &str, subject: &str) -> Self {
        static PRODUCER: OnceLock<FutureProducer> = OnceLock::new();
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", url).set("socket.nagle.disable", "true");
        let producer = PRODUCER.get_or_init(|| config.clone().set("linger.ms", "0").create().unwrap());
        Self(producer, subject.to_owned(), config)
    }

    async fn publish(&self, payload: Bytes) -> impl Future {
        let report = self.0.send_result(FutureRecord::<(), _>::to(&self.1).payload(&*payload));
        report.unwrap().map(|report| report.unwrap().unwrap())
    }

    async fn subscribe(&self) -> impl Stream {
        let (mut config, mut partitions) = (self.2.clone(), TopicPartitionList::new());
        config.set("group.id", "bare").set("enable.auto.commit", "false").set("fetch.wait.max.ms", "5");
        let consumer: &StreamConsumer = Box::leak(Box::new(config.create().unwrap()));
        partitions.add_partition_offset(&self.1, 0, Offset::Offset(0)).unwrap();
        consumer.assign(&partitions).unwrap();
        consumer.stream().map(Result::unwrap)
    }
}
