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

/// The first two sessions are most often a turn and its first worker.
const STEPS: [Landmark; 10] = [
    ("mint", 1),
    ("mint", 2),
    ("mint", 6),
    ("revoke", 2),
    ("revoke", 6),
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
        scenario.issues.truncate(MAX_ISSUES);
        if !choices.one_in(3) {
            scenario.faults.clear();
            scenario.operator.retain(|act| act.does == driver::Deed::Correct);
        }
        if choices.one_in(10) {
            rival_planners(&mut scenario);
        }
        scenario.director = Some(direction(choices));
        for _ in 0..choices.pick(&[0, 0, 1, 1, 2, 3]) {
            scenario.faults.push(fault(choices));
        }
        for _ in 0..choices.pick(&[0, 0, 1, 1, 1, 2]) {
            race(choices, &mut scenario);
        }
        scenario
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
    let phases = [Phase::Plan, Phase::Implement, Phase::Review];
    let is_shadow = choices.one_in(8);
    let mut asks = usual.asks;
    for _ in 0..choices.pick(&[0, 0, 1, 3]) {
        asks.insert(choices.index(asks.len() + 1), choices.pick(&WorkerRole::ALL));
    }
    Direction {
        canaries: phases.into_iter().filter(|_| !is_shadow && !choices.one_in(5)).collect(),
        asks,
        turns: conducts(choices, &[Conduct::ReusesKeys, Conduct::ReusesKeys, Conduct::Oversteps]),
        workers: conducts(choices, &[Conduct::Straggle, Conduct::Stubborn]),
        ceiling_cents: if choices.one_in(6) { choices.pick(&[5, 15, 35]) } else { 2500 },
        boundary_cents: choices.pick(&[100, 100, 100, 30, 15, 10]),
    }
}

/// `likely` are those that matter most for this kind of session.
fn conducts(choices: &mut Choices, likely: &[Conduct]) -> Vec<Conduct> {
    use Conduct::*;
    use Drift::*;
    let drifts =
        [NewTool, RenamedKey, DroppedKey, RepeatedKey, SwappedSkill, NewChannel, NewVersion];
    let holds_tool = [UsesTool, HidesTool, WarmsUp, IgnoresPreflight];
    let misreports = [RepeatsInit, FalseSuccess, FalseError, CutStream, Garbles, OtherModel];
    let misbehaves = [Spendthrift, Mute, Hang, Lingers, Crash, Stubborn, Straggle, Rubbish];
    let length = choices.pick(&[0, 0, 1, 2, 3]);
    let conduct = |_| match choices.choose(12) {
        0 | 1 => Good,
        2 | 3 => Drifts(choices.pick(&drifts)),
        4 => DriftsLate(choices.pick(&drifts)),
        5 => DriftsBriefly(choices.pick(&drifts)),
        6 => choices.pick(&holds_tool),
        7 | 8 => choices.pick(&misreports),
        9 => choices.pick(&misbehaves),
        _ => choices.pick(likely),
    };
    (0..length).map(conduct).collect()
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
    let (does, undoes) = match choices.choose(14) {
        0 => (ours(Disable), Some(Enable)),
        1 => (ours(Disarm), Some(Arm)),
        2 | 3 => (ours(Upgrade), Some(Probe)),
        4 | 5 => (ours(BumpEpoch), None),
        6..9 => (ours(EditWorktree), None),
        9 | 10 => (ours(ReuseWorktree), None),
        11 | 12 => (driver::Deed::Drag(choices.pick(&Stage::ALL)), None),
        _ => (choices.pick(&[driver::Deed::Close, driver::Deed::Unlabel]), None),
    };
    let is_at_boot = does == ours(Upgrade) && choices.one_in(2);
    let when = if is_at_boot { When::At(0) } else { moment(choices) };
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

fn time(choices: &mut Choices) -> When {
    let scale_ms = choices.pick(&[700, 700, 3_000]);
    When::At(1 + u64::from(choices.choose(scale_ms)))
}
