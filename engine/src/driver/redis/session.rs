//! One socket to Redis.

use std::error::Error;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::future::{FutureExt, LocalBoxFuture, ready};
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, FromRedisValue, ProtocolVersion, RedisConnectionInfo, RedisError,
    RedisResult, Value, cmd,
};
use tokio::sync::Semaphore;
use tokio::task::coop::unconstrained;
use tokio_util::task::AbortOnDropHandle;

use super::{Config, channels};
use crate::driver::switchboard::Routes;
use crate::driver::{Cause, Failure, Health};
use crate::net::Credentials;

pub struct Session {
    pub config: Arc<Config>,
    pub health: Health,
    connection: MultiplexedConnection,
    /// Each answer holds on to this, which is cheaper than to the config and the health.
    explain: Rc<dyn Fn(RedisError) -> Failure>,
    routes: Routes,
    _io: AbortOnDropHandle<()>,
}

impl AsRef<Routes> for Session {
    fn as_ref(&self) -> &Routes {
        &self.routes
    }
}

impl Session {
    pub async fn open(config: &Arc<Config>, health: Health) -> Result<Self, Failure> {
        let mut hello = RedisConnectionInfo::default().set_skip_set_lib_name().set_db(config.database.into());
        hello = match &config.server.endpoint.credentials {
            Credentials::None => hello,
            Credentials::Name(password) => hello.set_password(password),
            Credentials::Password { user, password } if user.is_empty() => hello.set_password(password),
            Credentials::Password { user, password } => hello.set_username(user).set_password(password),
        };
        // The step sets the deadlines, and limits what is under way.
        let mut options =
            AsyncConnectionConfig::new().set_response_timeout(None).set_pipeline_buffer_size(Semaphore::MAX_PERMITS);
        let routes = Routes::default();
        if !config.uses_streams {
            // Under RESP3 a subscriber can still publish.
            hello = hello.set_protocol(ProtocolVersion::RESP3);
            options = options.set_push_sender(channels::deliver_to(routes.clone()));
        }
        let opened = MultiplexedConnection::new_with_config(&hello, config.server.open().await?, options).await;
        let (mut connection, io) = opened.map_err(|error| turned_away(config, &error))?;
        let (watched, label, subscribed) = (health.clone(), config.server.label().to_owned(), routes.clone());
        let io = AbortOnDropHandle::new(tokio::task::spawn_local(async move {
            let ended = watched.guard(io.map(|()| Err::<(), _>(watched.lose(&label, "the socket closed")))).await;
            ended.unwrap_or_else(|failure| subscribed.fail(&failure));
        }));
        // With nothing to set up, the client has not yet heard from the server.
        if config.uses_streams && config.server.endpoint.credentials == Credentials::None {
            cmd("PING").exec_async(&mut connection).await.map_err(|error| turned_away(config, &error))?;
        }
        config.server.note_greeting();
        let known = (config.clone(), health.clone());
        let explain = Rc::new(move |error| explain(&known.0, &known.1, &error));
        Ok(Self { config: config.clone(), health, connection, explain, routes, _io: io })
    }

    /// Another socket, whose loss is this one's too.
    pub async fn sibling(&self) -> Result<Self, Failure> {
        Self::open(&self.config, self.health.clone()).await
    }

    /// Queues what `send` sends at once, so that commands keep their order however their answers are awaited.
    pub fn start<T: 'static>(
        &self,
        send: impl AsyncFnOnce(MultiplexedConnection) -> RedisResult<T> + 'static,
    ) -> LocalBoxFuture<'static, Result<T, Failure>> {
        let (connection, explain) = (self.connection.clone(), self.explain.clone());
        let answer = async move { send(connection).await.map_err(&*explain) };
        let mut answer = unconstrained(answer).boxed_local();
        match answer.poll_unpin(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(answer) => ready(answer).boxed_local(),
            Poll::Pending => answer,
        }
    }

    pub fn run<T: FromRedisValue + 'static>(&self, command: Cmd) -> LocalBoxFuture<'static, Result<T, Failure>> {
        self.start(async move |mut connection| command.query_async(&mut connection).await)
    }

    /// `None` if the server's error has one of these `words`.
    pub fn run_unless(
        &self,
        words: &'static [&str],
        command: Cmd,
    ) -> LocalBoxFuture<'static, Result<Option<Value>, Failure>> {
        self.start(async move |mut connection| match command.query_async(&mut connection).await {
            Err(error) if words.iter().any(|words| error.to_string().contains(words)) => Ok(None),
            answer => answer.map(Some),
        })
    }
}

/// `command!("XLEN", key)`.
macro_rules! command {
    ($name:expr $(, $argument:expr)* $(,)?) => {{
        // Enough for most, so that it need not grow.
        let mut command = redis::Cmd::with_capacity(8, 256);
        command.arg($name);
        $(command.arg($argument);)*
        command
    }};
}
pub(super) use command;

#[cold]
fn explain(config: &Config, health: &Health, error: &RedisError) -> Failure {
    let label = config.server.label();
    let Some(code) = error.code() else {
        return health.lose(label, error);
    };
    let advice = match code {
        "NOPERM" => "; change `subject`, or the account's permissions",
        "WRONGTYPE" => "; `subject` names a key that is not a stream",
        "MOVED" | "ASK" => "; a cluster is reached only through the one node in `url`",
        _ => "",
    };
    Failure::new(Cause::Denied, format!("{label} refused it: {code} {}{advice}", error.detail().unwrap_or_default()))
}

fn turned_away(Config { server, .. }: &Config, error: &RedisError) -> Failure {
    let refused = |advice| Failure::new(Cause::Auth, format!("{} refused us: {advice}", server.label()));
    match (error.kind(), error.code()) {
        (_, Some("NOAUTH")) => refused("it needs a password in `url`, as in `redis://user:password@host`"),
        (ErrorKind::AuthenticationFailed, _) | (_, Some("WRONGPASS")) => refused("check the credentials in `url`"),
        (ErrorKind::Parse, _) => server.explain_nonsense(),
        _ => match error.source().and_then(|source| source.downcast_ref::<Arc<dyn Error + Send + Sync>>()) {
            Some(source) => server.explain(&**source),
            None if error.is_io_error() => server.explain_nonsense(),
            None => server.explain(error),
        },
    }
}
