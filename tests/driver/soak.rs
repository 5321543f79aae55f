//! Minutes of work under random kills. `SOAK_SECONDS` is 600.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::{AUTO, Pipeline, READY};
use crate::fixture::{Process, Signal, leg, read, start};

/// Anonymous memory in KiB, and descriptors.
fn holdings(process: Process) -> (u64, usize) {
    let status = read(format!("/proc/{}/status", process.pid));
    let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    let descriptors = fs::read_dir(format!("/proc/{}/fd", process.pid)).unwrap().count();
    (memory.trim().trim_end_matches(" kB").parse().unwrap(), descriptors)
}

#[test]
#[ignore = "takes ten minutes"]
fn random_kills_lose_no_work_and_leave_nothing_behind() {
    let seconds = std::env::var("SOAK_SECONDS").map_or(600, |seconds| seconds.parse().unwrap());
    let (began, mut random) = (Instant::now(), TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let story = "implement() { setsid -f sleep 600 >&- 2>&-; sleep 0.2; change; }";
    // The first one's driver lives throughout. The second one's is killed again and again.
    let pipelines = [(); 2].map(|()| Pipeline::new(&format!("{AUTO}\nmax_attempts = 20"), story));
    let [steady, doomed] = &pipelines;
    let legs =
        ["a", "b", "c"].map(|label| leg(label, "verdict; setsid -f sleep 600 >&- 2>&-; sleep 0.3"));
    let (manifest, driver) = (doomed.manifest(&legs), start(&mut steady.cli(&["drive"])));
    let (mut samples, mut kills) = (Vec::new(), 0);
    while began.elapsed().as_secs() < seconds {
        let victim = start(&mut doomed.cli(&["drive"]));
        pipelines.iter().for_each(|pipeline| pipeline.file(&[READY]));
        doomed.pinfold(&["submit", manifest]).exits(0);
        for pipeline in pipelines.iter().cycle().take(8) {
            sleep(Duration::from_millis(random.next_u64() % 800));
            let mut living = pipeline.processes();
            living.retain(|&it| it != driver.process() && it != victim.process());
            // A git that is killed in the operator's checkout leaves a lock that is theirs to remove.
            living.retain(|it| !it.has("GIT_CONFIG_GLOBAL="));
            if let Some(index) = (random.next_u64() as usize).checked_rem(living.len()) {
                living[index].signal(Signal::KILL);
                kills += 1;
            }
        }
        victim.process().kill();
        victim.finish();
        samples.push(holdings(driver.process()));
    }
    driver.process().signal(Signal::TERM);
    driver.finish().exits(0);
    doomed.json(&["reap"]).exits(0);
    for pipeline in &pipelines {
        pipeline.drive_to(&vec!["MERGED"; samples.len()]);
    }
    let runs = doomed.json(&["list"]).data()["runs"].take();
    assert_eq!(
        runs.as_array().unwrap().iter().filter(|run| run["terminal"] == true).count(),
        samples.len()
    );

    let least = |part: &[(u64, usize)]| {
        (part.iter().map(|it| it.0).min().unwrap(), part.iter().map(|it| it.1).min().unwrap())
    };
    let quarter = samples.len() / 4;
    let (early, late) = (least(&samples[quarter..][..quarter]), least(&samples[3 * quarter..]));
    println!(
        "{} drivers and {kills} others killed; KiB and descriptors: {early:?}, then {late:?}",
        samples.len()
    );
    assert!(late.0 < early.0 * 3 / 2 && late.1 <= early.1 + 8);
}
