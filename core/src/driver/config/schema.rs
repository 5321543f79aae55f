//! Every key of `pinfold.toml`, with its range and its default.

use std::time::Duration;

use super::table::{Document, Field, Section};
use super::{Budget, Config, MergePolicy, PhaseConfig, director, forge};
use crate::Result;
use crate::driver::schedule::{Policy, QueueStrategy, SchedulingModel};
use crate::driver::state::Phase;
use crate::leg::LegSpec;
use crate::money::Money;
use crate::round::load::{AgentSpec, Choice, Place};

const SECTIONS: &[&str] = &["forge", "pipeline", "budget", "phase", "director"];
const PIPELINE: &[&str] = &[
    "label_prefix",
    "merge",
    "check",
    "setup",
    "script_timeout",
    "scheduling_model",
    "queue_strategy",
    "max_in_flight",
    "max_attempts",
    "max_rejections",
    "limit_pause_seconds",
];
const BUDGET: &[&str] = &["issue_usd", "day_usd", "issue_runs"];
const PHASES: &[&str] = &["default", "triage", "plan", "implement", "review", "diagnose", "hitl"];
const PHASE: &[&str] = &["model", "agent", "cap", "timeout"];

/// A forge allows 50 characters in a label, and the longest stage is `review`.
const MAX_PREFIX_CHARS: usize = 50 - "review".len();

fn home_of(key: &str) -> Option<&'static str> {
    let homes = [
        ("forge", forge::KEYS),
        ("pipeline", PIPELINE),
        ("budget", BUDGET),
        ("phase.default", PHASE),
        ("director", director::KEYS),
    ];
    homes.into_iter().find(|(_, keys)| keys.contains(&key)).map(|(section, _)| section)
}

pub(super) fn config(document: &Document<'_>) -> Result<Config> {
    let root = document.root(SECTIONS, home_of)?;
    let forge = forge::read(&root.section("forge", forge::KEYS, home_of)?)?;
    let pipeline = root.section("pipeline", PIPELINE, home_of)?;
    let (phases, caps) = phases(&root.section("phase", PHASES, home_of)?)?;
    let directing = root.section("director", director::KEYS, home_of)?;
    let policy = policy(&pipeline, caps)?;
    let merges = [("manual", MergePolicy::Manual), ("auto", MergePolicy::Auto)];
    let times = |name| pipeline.read(name, |field| field.whole(1..=100));
    let pause = pipeline.read("limit_pause_seconds", |field| field.whole(1..=1800))?;
    let execution_runtime = director::runtime(&directing, policy.model)?;
    Ok(Config {
        execution_runtime,
        dials: director::dials(&directing, execution_runtime, &forge)?,
        forge,
        label_prefix: pipeline.read("label_prefix", label_prefix)?.unwrap_or("pinfold-".into()),
        merge: pipeline.read("merge", |f| f.one_of(&merges))?.unwrap_or(MergePolicy::Manual),
        check: pipeline.read("check", script)?.flatten(),
        setup: pipeline.read("setup", script)?.flatten(),
        script_timeout_seconds: pipeline.read("script_timeout", seconds)?.unwrap_or(3600),
        max_attempts: times("max_attempts")?.unwrap_or(3),
        max_rejections: times("max_rejections")?.unwrap_or(3),
        limit_pause: Duration::from_secs(pause.unwrap_or(60).into()),
        policy,
        budget: budget(&root.section("budget", BUDGET, home_of)?)?,
        phases,
    })
}

fn seconds(field: &Field<'_>) -> Result<u32> {
    field.whole(1..=LegSpec::MAX_TIMEOUT_SECONDS)
}

/// A blank script is none. As a check, it would make everything green.
fn script(field: &Field<'_>) -> Result<Option<String>> {
    Ok(Some(field.text()?).filter(|text| !text.trim().is_empty()).map(str::to_owned))
}

fn label_prefix(field: &Field<'_>) -> Result<String> {
    let fits = |prefix: &str| {
        prefix.chars().count() <= MAX_PREFIX_CHARS
            && !prefix.starts_with(char::is_whitespace)
            && !prefix.contains(|c: char| c == ',' || c.is_control())
    };
    let hint = format!(
        "use up to {MAX_PREFIX_CHARS} characters on one line, with no comma or leading space"
    );
    field.text_that(fits, "the start of a label", &hint)
}

fn policy(pipeline: &Section<'_>, caps: [usize; 6]) -> Result<Policy> {
    let models = [
        ("issue_controller", SchedulingModel::IssueController),
        ("phase_requeue", SchedulingModel::PhaseRequeue),
    ];
    let strategies = [
        ("priority", QueueStrategy::Priority),
        ("fifo", QueueStrategy::Fifo),
        ("weighted_mix", QueueStrategy::WeightedMix),
    ];
    let permits: usize = caps.iter().sum();
    let asked = pipeline.read("max_in_flight", |field| field.whole(1..=10_000))?;
    Ok(Policy {
        model: pipeline.read("scheduling_model", |f| f.one_of(&models))?.unwrap_or_default(),
        strategy: pipeline.read("queue_strategy", |f| f.one_of(&strategies))?.unwrap_or_default(),
        caps,
        max_in_flight: asked.map_or(2 * permits, |asked| permits.max(asked as usize)),
    })
}

fn budget(section: &Section<'_>) -> Result<Budget> {
    let dollars = |name, usual: u64| {
        section.read(name, Field::dollars).map(|set| set.unwrap_or(Money { micros: usual }))
    };
    Ok(Budget {
        issue_usd: dollars("issue_usd", 20_000_000)?,
        day_usd: dollars("day_usd", 100_000_000)?,
        issue_runs: section.read("issue_runs", |field| field.whole(1..=100_000))?.unwrap_or(100),
    })
}

/// What one `[phase.NAME]` says.
struct Written {
    place: Place,
    choice: Option<(Choice, Place)>,
    cap: Option<u32>,
    timeout_seconds: Option<u32>,
}

fn written(phases: &Section<'_>, name: &str) -> Result<Written> {
    let section = phases.section(name, PHASE, home_of)?;
    let choice = match section.either(["model", "agent"])? {
        [Some(model), _] => Some((model_choice(&model)?, model.place)),
        [_, Some(agent)] => Some((Choice::Agent(agent.text()?.to_owned()), agent.place)),
        [None, None] => None,
    };
    Ok(Written {
        choice,
        cap: section.read("cap", |field| field.whole(1..=256))?,
        timeout_seconds: section.read("timeout", seconds)?,
        place: section.place,
    })
}

fn model_choice(field: &Field<'_>) -> Result<Choice> {
    let spec = field.text()?;
    if spec == "sh" {
        let hint = "name an `agent` whose profile has a `command`, which gets the prompt on stdin";
        return Err(field.place.refuse("`sh` would run the issue's text as a script", hint));
    }
    AgentSpec::parse(spec).map_err(|error| field.place.blame(error))?;
    Ok(Choice::Model(spec.to_owned()))
}

fn phases(section: &Section<'_>) -> Result<([PhaseConfig; 6], [usize; 6])> {
    let default = written(section, "default")?;
    let all = Phase::ALL.iter().map(|phase| written(section, &phase.to_string()));
    let all = all.collect::<Result<Vec<_>>>()?;
    let configure = |phase: Phase| {
        let own = &all[phase as usize];
        let borrowed = all[Phase::Implement as usize].choice.as_ref().filter(|_| phase.writes());
        let chosen = own.choice.as_ref().or(default.choice.as_ref()).or(borrowed).cloned();
        let is_chosen = chosen.is_some();
        let (choice, place) = chosen.unwrap_or((Choice::Model("claude".into()), own.place.clone()));
        let timeout_seconds = own.timeout_seconds.or(default.timeout_seconds);
        PhaseConfig { choice, is_chosen, place, timeout_seconds }
    };
    let cap = |phase: Phase| all[phase as usize].cap.or(default.cap).unwrap_or(1) as usize;
    Ok((Phase::ALL.map(configure), Phase::ALL.map(cap)))
}
