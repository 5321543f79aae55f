use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const POLICY: Policy = Policy {
    model: SchedulingModel::IssueController,
    strategy: QueueStrategy::Priority,
    caps: [1; 6],
    max_in_flight: 6,
};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// It arrived at second `number`.
fn view(number: u64, band: Band) -> View {
    let arrival = at(number as i64);
    View {
        number: IssueNumber(number),
        phase: Phase::Implement,
        band,
        enqueued_at: arrival,
        ready_at: arrival,
        running: false,
        holds_slot: false,
    }
}

fn first(policy: Policy, views: &[View], random: u64) -> u64 {
    policy.select(views, at(100), random).unwrap().number.0
}

#[test]
fn strategies_differ_below_p0_only() {
    let views =
        [view(1, Band::Unprioritised), view(2, Band::P2), view(3, Band::P1), view(4, Band::P0)];
    let draws = |strategy, views| {
        (0..6).map(|random| first(Policy { strategy, ..POLICY }, views, random)).collect::<Vec<_>>()
    };
    for (strategy, expected) in [
        (QueueStrategy::Priority, [3; 6]),
        (QueueStrategy::Fifo, [1; 6]),
        (QueueStrategy::WeightedMix, [3, 3, 3, 2, 2, 1]),
    ] {
        assert_eq!(draws(strategy, &views[..3]), expected);
        assert_eq!(draws(strategy, &views), [4; 6]);
    }
}

#[test]
fn the_mix_starves_nobody_for_more_than_a_week() {
    let old = View { enqueued_at: at(100 - 168 * 3600), ..view(1, Band::Unprioritised) };
    let policy = Policy { strategy: QueueStrategy::WeightedMix, ..POLICY };
    assert_eq!(first(policy, &[old, view(2, Band::P1)], 0), 1);
}

#[test]
fn only_phase_requeue_sends_an_issue_to_the_back() {
    let views = [View { ready_at: at(50), ..view(1, Band::P1) }, view(2, Band::P1)];
    assert_eq!(first(POLICY, &views, 0), 1);
    assert_eq!(first(Policy { model: SchedulingModel::PhaseRequeue, ..POLICY }, &views, 0), 2);
}

#[test]
fn a_full_pipeline_admits_only_a_higher_band_and_the_newest_yields() {
    let mut views: Vec<View> =
        (1..=6).map(|n| View { holds_slot: true, ..view(n, Band::P2) }).collect();
    views[0].running = true;
    views.push(View { phase: Phase::Triage, ..view(7, Band::P2) });
    assert_eq!(POLICY.select(&views, at(100), 0), None);
    views[6].band = Band::P1;
    let grant =
        Grant { number: IssueNumber(7), phase: Phase::Triage, displaces: Some(IssueNumber(6)) };
    assert_eq!(POLICY.select(&views, at(100), 0), Some(grant));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn granting_to_the_end_breaks_no_limit_and_idles_no_permit_that_is_owed(
        wants in prop::collection::vec(
            (select(&Phase::ALL[..]), select(&[Band::P0, Band::P1, Band::Unprioritised][..]), any::<bool>()),
            0..30,
        ),
        strategy in select(&[QueueStrategy::Priority, QueueStrategy::Fifo, QueueStrategy::WeightedMix][..]),
        random in any::<u64>(),
    ) {
        let policy = Policy { strategy, ..POLICY };
        let mut views: Vec<View> = (0..).zip(wants)
            .map(|(n, (phase, band, held))| View { phase, holds_slot: held && n < 6, ..view(n, band) })
            .collect();
        while let Some(grant) = policy.select(&views, at(100), random) {
            if let Some(displaced) = grant.displaces {
                prop_assert!(!views[displaced.0 as usize].running);
                views[displaced.0 as usize].holds_slot = false;
            }
            let granted = &mut views[grant.number.0 as usize];
            (granted.running, granted.holds_slot) = (true, true);
        }
        let running = |phase| views.iter().filter(|view| view.running && view.phase == phase).count();
        prop_assert!(Phase::ALL.into_iter().all(|phase| running(phase) <= 1));
        prop_assert!(views.iter().filter(|view| view.holds_slot).count() <= 6);
        for owed in views.iter().filter(|view| view.holds_slot || view.band == Band::P0) {
            prop_assert_eq!(running(owed.phase), 1);
        }
    }
}
