//! A driver as one of the run's targets.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use parking_lot::Mutex;

use super::dialer;
use crate::action::{Site, Target};
use crate::driver::{Connection, Driver, Lifetime, Settings, Use};
use crate::model::{Cause, Failure, units};
use crate::spec::{Fields, Node, Problem, Value};

/// For setting up, and again for cleaning up.
const TIME_FOR_CHORES: Duration = Duration::from_secs(15);
const TIME_FOR_VERSION: Duration = Duration::from_secs(2);

pub struct Broker<D> {
    pub driver: D,
    pub uses: Mutex<Vec<Use>>,
    pub has_unstamped: AtomicBool,
    /// The first loss of a connection that was dialled again at once, which no step need have noticed.
    pub brief_loss: OnceLock<Failure>,
    version: OnceLock<String>,
}

impl<D: Driver> Broker<D> {
    /// The one that `with` names, and its number among the targets.
    pub fn of(with: Fields<'_>, site: &mut Site<'_>) -> Result<(usize, Arc<Self>), Problem> {
        // Another driver's options are ignored in process, so that one file serves both.
        let [url, options] = ["url", "options"].map(|key| with.get(key).filter(|_| !D::IN_PROCESS));
        // The same relative path is another file in another folder.
        let folder = options
            .map(|options| Node { value: Value::text(&site.files.folder(options).to_string_lossy()), ..*options });
        site.targets.get_or_make(site.owner, vec![url.cloned(), options.cloned(), folder], || {
            let options = options.map(|options| options.fields(D::OPTIONS)).transpose()?;
            let Site { files, run_id, shared_run_id, .. } = *site;
            let driver = D::new(Settings { with, options, files, run_id, shared_run_id })?;
            driver.secrets().into_iter().for_each(|secret| site.secrets.add(secret));
            let (uses, has_unstamped, brief_loss, version) = Default::default();
            Ok(Self { driver, uses, has_unstamped, brief_loss, version })
        })
    }

    async fn in_time(&self, chore: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
        let silence = || format!("{} gave no answer in {}", self.label(), units::duration(TIME_FOR_CHORES));
        tokio::time::timeout(TIME_FOR_CHORES, chore)
            .await
            .unwrap_or_else(|_| Err(Failure::new(Cause::Unresponsive, silence())))
    }
}

impl<D: Driver> Target for Broker<D> {
    fn label(&self) -> &str {
        self.driver.label()
    }

    fn version(&self) -> Option<&str> {
        self.version.get().map(String::as_str)
    }

    fn notes(&self) -> Vec<String> {
        let brief_loss = self.brief_loss.get().map(|loss| format!("{loss}; dialling again worked at once"));
        self.driver.notes().into_iter().chain(brief_loss).collect()
    }

    fn set_up(&self, patience: Duration) -> LocalBoxFuture<'_, Result<(), Failure>> {
        let uses = self.uses.lock().clone();
        // Setting up may take long, but not on a broker that cannot even greet a second connection.
        let greeting = async move {
            tokio::time::sleep(patience / 4).await;
            tokio::time::timeout(patience * 3 / 4, self.driver.connect(Lifetime::OneExchange)).await.map(drop)
        };
        Box::pin(async move {
            tokio::select! {
                biased;
                done = self.in_time(self.driver.set_up(&uses)) => done,
                Err(_) = greeting => Err(Failure::no_greeting(self.label(), patience)),
            }
        })
    }

    fn probe(&self, patience: Duration) -> LocalBoxFuture<'_, Result<(), Failure>> {
        Box::pin(async move {
            let connection = dialer::connect_in_time(&self.driver, Lifetime::OneExchange, patience).await?;
            if let Ok(Some(version)) = tokio::time::timeout(TIME_FOR_VERSION, connection.version()).await {
                self.version.get_or_init(|| version);
            }
            Ok(())
        })
    }

    fn clean_up(&self) -> LocalBoxFuture<'_, Result<(), Failure>> {
        Box::pin(self.in_time(self.driver.clean_up()))
    }
}
