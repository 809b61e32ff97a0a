//! The scenarios of a test, and the load of each.

use std::time::Duration;

use super::layers::Layers;
use super::outline::{Given, Outline};
use super::steps::Compiler;
use super::{Duty, Pool, keys};
use crate::load::{Load, Rate, Size, Stage, Stages};
use crate::model::{Shard, limits};
use crate::spec::{Key, Node, Problem, scalar};

const DEFAULT_DURATION: Duration = Duration::from_mins(1);
/// Leaves room in 64 bits for the `${seq}` of every message of every iteration.
const MOST_ITERATIONS: u64 = 1_000_000_000_000;

pub fn compile_all(layers: &mut Layers<'_>, compiler: &mut Compiler<'_>) -> Result<Vec<Pool>, Problem> {
    let outlines = layers.outlines()?;
    let compile =
        |(index, outline): (usize, &Outline)| Ok(compiler.scenario(index, outline, &layers.steps_of(outline)?));
    let mut pools = outlines.iter().enumerate().map(compile).collect::<Result<Vec<_>, Problem>>()?;

    let has_producers = pools.iter().any(|pool| pool.duty == Duty::Producer);
    let follows = |pool: &Pool| has_producers && pool.duty == Duty::Consumer;
    for (pool, outline) in pools.iter_mut().zip(&outlines) {
        pool.load = compiler.problems.keep(read_load(layers, outline, follows(pool))).unwrap_or_default();
    }
    let longest = pools.iter().filter_map(|pool| pool.load.duration).max();
    for pool in pools.iter_mut().filter(|pool| !follows(pool) && pool.load.iterations.is_none()) {
        pool.load.duration = pool.load.duration.or(longest).or(Some(DEFAULT_DURATION));
    }
    Ok(pools)
}

/// A consumer that `follows` its producers takes no default rate or iterations.
fn read_load(layers: &mut Layers<'_>, outline: &Outline, follows: bool) -> Result<Load, Problem> {
    let mut given = |key, takes_default: bool| {
        Ok::<_, Problem>(layers.given(key, outline)?.filter(|it| it.is_own || takes_default))
    };
    let is_listed = |stages: &Given| stages.value.list().map_or(true, |list| !list.is_empty());
    let (vus, stages) = (given("vus", true)?, given("stages", true)?.filter(is_listed));
    let shapes = [("rate", given("rate", !follows)?), ("arrival", given("arrival", !follows)?), ("stages", stages)];
    let mut load = Load {
        size: Size::Fixed(vus.as_ref().map_or(Ok(1), |vus| size(&vus.value))?),
        iterations: given("iterations", !follows)?.map(|count| count.value.integer(1..=MOST_ITERATIONS)).transpose()?,
        poisson: given("poisson", true)?.map(|poisson| poisson.value.boolean()).transpose()?.unwrap_or(false),
        ..Load::default()
    };
    let mut max_vus = given("max_vus", true)?.map(|max_vus| max_vus.value);
    match strongest(shapes)? {
        Some(("rate", rate)) => load.rate = Some(Rate::Steady(positive_rate(&rate.value)?)),
        Some(("arrival", arrival)) => {
            let fields = arrival.value.fields(keys::ARRIVAL)?;
            let stages =
                read_stages(fields.require("stages")?, keys::ARRIVAL_STAGE, |rate| rate.parse("a rate", scalar::rate))?;
            let is_overridden = vus.as_ref().is_some_and(|vus| vus.strength > arrival.strength);
            if let Some(first) = fields.read("pre_allocated_vus", size)?.filter(|_| !is_overridden) {
                load.size = Size::Fixed(first);
            }
            max_vus = fields.get("max_vus").cloned().or(max_vus);
            (load.duration, load.rate) = (Some(stages.duration()), Some(Rate::Ramped(stages)));
        }
        Some((_, given)) => {
            let stages =
                read_stages(&given.value, keys::STAGE, |target| Ok(target.integer(0..=limits::VUS.into())? as f64))?;
            load.duration = Some(stages.duration());
            if vus.is_none_or(|vus| vus.strength <= given.strength) {
                load.size = Size::Ramped(stages, Shard::WHOLE);
            }
        }
        None => {}
    }
    load.max_vus = max_vus.map_or(Ok(load.max_vus), |max_vus| size(&max_vus))?.max(load.size.at(Duration::ZERO));
    load.duration = given("duration", true)?.map(|duration| positive(&duration.value)).transpose()?.or(load.duration);
    Ok(load)
}

/// Of the keys that each shape the whole load, the one that overrides the others.
fn strongest(shapes: [(&'static str, Option<Given>); 3]) -> Result<Option<(&'static str, Given)>, Problem> {
    let mut shapes: Vec<_> = shapes.into_iter().filter_map(|(key, given)| Some((key, given?))).collect();
    shapes.sort_by_key(|(_, given)| given.strength);
    match shapes.as_slice() {
        [.., (first, rival), (second, given)] if rival.strength == given.strength => Err(given
            .value
            .problem(format!("give `{first}` or `{second}`, not both"))
            .hint("`arrival` ramps a rate; `stages` ramps VUs")),
        _ => Ok(shapes.pop()),
    }
}

fn size(node: &Node) -> Result<u32, Problem> {
    Ok(node.integer(1..=limits::VUS.into())? as u32)
}

fn positive(node: &Node) -> Result<Duration, Problem> {
    Some(node.duration()?).filter(|duration| !duration.is_zero()).ok_or_else(|| node.problem("must be more than 0"))
}

fn positive_rate(node: &Node) -> Result<f64, Problem> {
    Some(node.parse("a rate", scalar::rate)?)
        .filter(|rate| *rate > 0.0)
        .ok_or_else(|| node.problem("must be more than 0"))
}

/// `keys` are those of a stage: its duration, and its level.
fn read_stages(
    list: &Node,
    keys: &[Key],
    read_level: impl Fn(&Node) -> Result<f64, Problem>,
) -> Result<Stages, Problem> {
    const MOST_STAGES: usize = 1000;
    let read = |stage: &Node| {
        let fields = stage.fields(keys)?;
        Ok(Stage {
            target: read_level(fields.require(keys[1].name)?)?,
            duration: fields.require("duration")?.duration()?,
        })
    };
    let stages = Stages(list.list()?.iter().map(read).collect::<Result<_, Problem>>()?);
    if stages.duration() > limits::RUN || stages.0.len() > MOST_STAGES {
        Err(list.problem("the stages are over the limit of 30 days, or of 1,000 stages"))
    } else if stages.duration().is_zero() || stages.0.iter().all(|stage| stage.target == 0.0) {
        Err(list.problem("these stages never run an iteration"))
    } else {
        Ok(stages)
    }
}
