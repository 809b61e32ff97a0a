//! The actions and drivers that a test may name.

use crate::action::pubsub::DriverEntry;
use crate::action::{BUILT_IN, Kind};
use crate::driver::{self, Driver};

/// The default has everything that is built in.
#[derive(Debug, Clone)]
pub struct Catalogue {
    pub(super) actions: Vec<Kind>,
    pub(super) drivers: Vec<DriverEntry>,
}

impl Default for Catalogue {
    fn default() -> Self {
        let drivers = vec![
            DriverEntry::of::<driver::Memory>(),
            DriverEntry::of::<driver::Nats>(),
            #[cfg(feature = "jetstream")]
            DriverEntry::of::<driver::JetStream>(),
            #[cfg(feature = "mqtt")]
            DriverEntry::of::<driver::Mqtt>(),
            #[cfg(feature = "redis")]
            DriverEntry::of::<driver::Redis>(),
            #[cfg(feature = "kafka")]
            DriverEntry::of::<driver::Kafka>(),
        ];
        Self { actions: BUILT_IN.into(), drivers }
    }
}

impl Catalogue {
    /// Adds a driver, in place of any other of its name.
    pub fn with_driver<D: Driver>(mut self) -> Self {
        self.drivers.retain(|driver| driver.name != D::NAME);
        self.drivers.push(DriverEntry::of::<D>());
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Input, Plan};

    #[test]
    fn a_driver_that_was_left_out_gives_the_command_that_builds_it_in() {
        let bare = Catalogue { drivers: vec![DriverEntry::of::<driver::Memory>()], ..Catalogue::default() };
        let test = Input::from_yaml("steps: [{ use: pubsub, with: { driver: kafka, subject: s, publish: m } }]");
        let refusal = format!("{:?}", Plan::load_with(&test, &bare).err());
        assert!(refusal.contains("which has: memory") && refusal.contains("--features kafka`"), "{refusal}");
    }
}
