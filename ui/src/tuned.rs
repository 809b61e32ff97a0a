//! Saves the sizes and rates that a run has been tuned to, as a file for `-c`.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use perfscale_engine::model::Snapshot;

/// Gives the name of the file, which is always a new one.
pub fn save(snapshot: &Snapshot, folder: &Path) -> io::Result<String> {
    for copy in 1..1000 {
        let name = if copy == 1 { "tuned.yaml".to_owned() } else { format!("tuned-{copy}.yaml") };
        match File::create_new(folder.join(&name)) {
            Ok(mut file) => return file.write_all(yaml(snapshot).as_bytes()).map(|()| name),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

fn yaml(snapshot: &Snapshot) -> String {
    let pools = snapshot.pools.iter().map(|pool| {
        let (vus, rate) = pool.fixed;
        let settings =
            vus.map(|vus| format!("vus: {vus}")).into_iter().chain(rate.map(|rate| format!("rate: {rate}/s")));
        format!("  '{}': {{ {} }}\n", pool.name.replace('\'', "''"), settings.collect::<Vec<_>>().join(", "))
    });
    format!("# Tuned on the dashboard. Pass it with -c, beside the test.\nscenarios:\n{}", pools.collect::<String>())
}
