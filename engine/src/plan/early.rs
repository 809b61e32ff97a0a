//! Has a step that only listens begin to do so before the steps that cause its messages have sent anything.

use super::PlannedStep;
use crate::action::Role;

/// A listener starts ahead of the latest run of sending steps, or as soon in that run as its templates allow.
pub fn arrange(steps: &mut [PlannedStep]) {
    let (mut senders, mut has_listened) = (Vec::new(), false);
    for index in 0..steps.len() {
        match steps[index].action.role() {
            Role::Local => {}
            Role::Sends => {
                if std::mem::take(&mut has_listened) {
                    senders.clear();
                }
                senders.push(index);
            }
            Role::Listens { .. } => {
                has_listened = true;
                let first_able = |steps_read| senders.get(senders.partition_point(|sender| *sender < steps_read));
                if let Some(sender) = steps[index].action.listens_early().and_then(first_able) {
                    steps[*sender].listeners.push(index);
                }
            }
        }
    }
}
