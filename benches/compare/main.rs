//! Times the release binary beside bare loops and a peer, and then at several sizes. `benches/run` starts it.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark prints, and may panic")]

mod bare;
mod chart;
mod races;
mod run;
mod sizes;

use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 5;
const TIME: Duration = Duration::from_secs(2);

fn main() {
    let (arguments, races): (&[String], _) = (std::env::args().skip(1).collect::<Vec<_>>().leak(), races::all());
    if let [_bare, name, url] = arguments {
        return races.iter().filter(|race| race.name == *name).for_each(|race| race.run_bare(url));
    }
    let word = arguments.iter().find(|argument| !argument.starts_with('-')).map_or("", String::as_str);
    let (folder, mut ratios) = (tempfile::tempdir().unwrap(), Vec::new());
    println!("| Races | Ratio | Aim | A second | CPU ns | MiB | Rival: a second | CPU ns | MiB |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    for race in races.iter().filter(|race| format!("races {}", race.name).contains(word)) {
        let (ours, theirs, ratio) = race.hold(folder.path());
        let cells = [ours.cells(), theirs.cells()].concat().join(" | ");
        println!("| {} | {ratio:.2}× | {}× | {cells} |", race.name, race.aim);
        ratios.push((race.name.clone(), ratio, race.aim));
    }
    if ratios.len() == races.len() {
        std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/speed.svg"), chart::draw(&ratios)).unwrap();
    }
    sizes::print(word, folder.path());
}
