//! From choices to a scenario: a driver's, with a director and its troubles added.

use pinfold_core::director::contracts::WorkerRole;
use pinfold_core::driver::schedule::SchedulingModel;
use pinfold_core::driver::state::{Phase, Stage};

use super::scenario::{Conduct, Deed, Direction, Drift};
use crate::choice::Choices;
use crate::driver::draw::{Landmark, step};
use crate::driver::scenario::{self as driver, Act, Scenario};
use crate::fault::{Fault, Kind, Side, When};
use crate::scenario::WorkloadName;

const MAX_ISSUES: usize = 3;
const PHASES: [Phase; 3] = [Phase::Plan, Phase::Implement, Phase::Review];

/// The first key is the boot's, the second a turn's, and the third most often a worker's.
const STEPS: [Landmark; 9] = [
    ("mint", 3),
    ("mint", 7),
    ("revoke", 3),
    ("revoke", 7),
    ("rename record.json", 5),
    ("rename record.json", 16),
    ("lend", 1),
    ("measure", 4),
    ("take_back", 2),
];

const CALLS: [Landmark; 5] =
    [("measure", 5), ("lend", 1), ("patch", 1), ("take_back", 3), ("get_issue", 8)];

const FILES: [Landmark; 5] = [
    ("* record.json", 30),
    ("* .record.json*", 40),
    ("* pinfold.toml", 60),
    ("* evidence.json", 20),
    ("*", 2500),
];

impl Scenario {
    pub fn draw_directed(choices: &mut Choices) -> Scenario {
        let mut scenario = Scenario::draw(choices);
        scenario.workload = WorkloadName::Director;
        scenario.settings.scheduling_model = SchedulingModel::IssueController;
        if choices.one_in(2) {
            one_trouble(choices, &mut scenario);
        } else {
            many_troubles(choices, &mut scenario);
        }
        scenario
    }
}

/// Drift switches the director off, so among many troubles most are never reached.
fn one_trouble(choices: &mut Choices, scenario: &mut Scenario) {
    (scenario.settings, scenario.faults, scenario.operator) = Default::default();
    scenario.issues.truncate(1);
    let issue = &mut scenario.issues[0];
    (issue.label, issue.jobs) = (Stage::Ready, Default::default());
    let mut direction = Direction { canaries: PHASES.into(), ..Direction::default() };
    match choices.choose(20) {
        0..4 => direction.turns.push(conduct(choices)),
        4..8 => direction.workers.push(conduct(choices)),
        8..14 => race(choices, scenario),
        14..16 => scenario.faults.push(fault(choices)),
        16 => direction.turns = vec![Conduct::Good, Conduct::ReusesKeys],
        17 => direction.workers.push(Conduct::Straggle),
        18 => rival_planners(scenario),
        _ => {
            let (whom, when) = (Some("driver".to_owned().into()), time(choices));
            scenario.faults.push(Fault { what: Kind::Terminate, whom, for_ms: None, when });
        }
    }
    scenario.director = Some(direction);
}

fn many_troubles(choices: &mut Choices, scenario: &mut Scenario) {
    scenario.issues.truncate(MAX_ISSUES);
    if choices.one_in(2) {
        scenario.faults.clear();
        scenario.operator.retain(|act| act.does == driver::Deed::Correct);
    }
    if choices.one_in(10) {
        rival_planners(scenario);
    }
    scenario.director = Some(direction(choices));
    for _ in 0..choices.pick(&[0, 1, 1, 2, 3]) {
        scenario.faults.push(fault(choices));
    }
    for _ in 0..choices.pick(&[0, 0, 1, 1, 2]) {
        race(choices, scenario);
    }
}

/// Two issues come to the plan canary at once.
fn rival_planners(scenario: &mut Scenario) {
    scenario.settings.cap = 2;
    scenario.issues[0].label = Stage::Plan;
    scenario.issues.insert(1, scenario.issues[0].clone());
}

fn direction(choices: &mut Choices) -> Direction {
    let usual = Direction::default();
    let is_shadow = choices.one_in(8);
    let mut asks = usual.asks;
    for _ in 0..choices.pick(&[0, 0, 1, 3]) {
        asks.insert(choices.index(asks.len() + 1), choices.pick(&WorkerRole::ALL));
    }
    Direction {
        canaries: PHASES.into_iter().filter(|_| !is_shadow && !choices.one_in(5)).collect(),
        asks,
        turns: conducts(choices, &[Conduct::ReusesKeys, Conduct::ReusesKeys, Conduct::Oversteps]),
        workers: conducts(choices, &[Conduct::Straggle, Conduct::Stubborn]),
        ceiling_cents: if choices.one_in(4) { choices.pick(&[5, 15, 25, 35]) } else { 2500 },
        boundary_cents: choices.pick(&[100, 100, 100, 30, 15, 10]),
    }
}

/// `likely` are those that matter most for this kind of session.
fn conducts(choices: &mut Choices, likely: &[Conduct]) -> Vec<Conduct> {
    let length = choices.pick(&[0, 0, 1, 2, 4]);
    let next = |_| match choices.choose(4) {
        0 => Conduct::Good,
        1 => choices.pick(likely),
        _ => conduct(choices),
    };
    (0..length).map(next).collect()
}

fn conduct(choices: &mut Choices) -> Conduct {
    use Conduct::*;
    use Drift::*;
    let drifts =
        [NewTool, RenamedKey, DroppedKey, RepeatedKey, SwappedSkill, NewChannel, NewVersion];
    match choices.choose(16) {
        0..5 => Drifts(choices.pick(&drifts)),
        5 => DriftsLate(choices.pick(&drifts)),
        6 => DriftsBriefly(choices.pick(&drifts)),
        7..12 => choices.pick(&[UsesTool, WarmsUp, Garbles, FalseSuccess, OtherModel]),
        12 | 13 => choices.pick(&[HidesTool, IgnoresPreflight, RepeatsInit, FalseError, CutStream]),
        _ => choices.pick(&[Spendthrift, Mute, Hang, Lingers, Crash, Stubborn, Straggle, Rubbish]),
    }
}

fn fault(choices: &mut Choices) -> Fault {
    use Kind::*;
    let what = choices.pick(&[
        Crash, Crash, Crash, PowerLoss, PowerLoss, Terminate, Terminate, Hang, IoError, IoError,
        DiskFull, CallFails, ReplyLost,
    ]);
    let when = match what {
        IoError => step(choices, &FILES, Side::Before),
        CallFails | ReplyLost => step(choices, &CALLS, Side::Before),
        _ => moment(choices),
    };
    let victims = ["runner", "keeper director", "keeper implementer", "leg director", "pinfold"];
    let whom = match what {
        Crash | Hang if choices.one_in(3) => Some(choices.pick(&victims)),
        Crash | Hang | Terminate => Some("driver"),
        _ => None,
    };
    let for_ms = matches!(what, Hang | DiskFull).then(|| choices.pick(&[500, 2_000, 8_000]));
    Fault { what, whom: whom.map(|whom| whom.to_owned().into()), for_ms, when }
}

fn race(choices: &mut Choices, scenario: &mut Scenario) {
    use Deed::*;
    let ours = driver::Deed::Director;
    let (does, undoes) = match choices.choose(15) {
        0 => (ours(Disable), Some(Enable)),
        1 => (ours(Disarm), Some(Arm)),
        2 | 3 => (ours(Upgrade), Some(Probe)),
        4 | 5 => (ours(BumpEpoch), None),
        6..9 => (ours(EditWorktree), None),
        9..12 => (ours(ReuseWorktree), None),
        12 | 13 => (driver::Deed::Drag(choices.pick(&Stage::ALL)), None),
        _ => (choices.pick(&[driver::Deed::Close, driver::Deed::Unlabel]), None),
    };
    let is_at_boot = does == ours(Upgrade) && choices.one_in(2);
    let when = match choices.one_in(2) {
        _ if is_at_boot => When::At(0),
        true => time(choices),
        false => moment(choices),
    };
    scenario.operator.push(Act { does, issue: 1, when });
    if let Some(deed) = undoes.filter(|_| choices.one_in(2)) {
        scenario.operator.push(Act { does: ours(deed), issue: 1, when: time(choices) });
    }
}

fn moment(choices: &mut Choices) -> When {
    if choices.one_in(4) {
        return time(choices);
    }
    let side = choices.pick(&[Side::Before, Side::After]);
    step(choices, &STEPS, side)
}

/// Mostly within the first turn and its first worker.
fn time(choices: &mut Choices) -> When {
    let scale_ms = choices.pick(&[600, 600, 600, 3_000]);
    When::At(1 + u64::from(choices.choose(scale_ms)))
}
