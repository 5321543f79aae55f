//! The operator's checkout, and where everything is.

use std::fmt::Write;

use pinfold_core::driver::state::{Phase, Stage};
use pinfold_core::effect::Errno;

use super::director::Dials;
use super::git::CopyId;
use super::scenario::Settings;
use crate::outside;
use crate::world::disk::{Disk, Node};

pub const ROOT: &str = "/project";
pub const STATE: &str = "/state";
pub const EPOCH: &str = "/state/epoch.json";
pub const EVIDENCE: &str = "/evidence.json";
pub const COPIES: &str = "/copies";
/// In the driver's environment.
pub const REAL_KEY: &str = "ANTHROPIC_API_KEY=real";
const SETTINGS: &str = "/project/pinfold.toml";
pub const LABEL_PREFIX: &str = "pinfold-";

pub const POLL_MS: u64 = 2_000;
pub const TIMEOUT_MS: u64 = 3_000;
/// How long after it was sent a write to the forge can land.
pub const SETTLE_MS: u64 = 3_000;

pub fn label(stage: Stage) -> String {
    stage.label(LABEL_PREFIX)
}

pub fn issue_dir(issue: u64) -> String {
    format!("{STATE}/issues/{issue}")
}

pub fn worktree(issue: u64) -> String {
    format!("/trees/{issue}")
}

pub fn copy(copy: CopyId) -> String {
    format!("{COPIES}/{:016x}", copy.0)
}

impl Settings {
    /// The least that is allowed, so that a crowd reaches it.
    pub(super) fn max_in_flight(&self) -> u64 {
        self.cap * Phase::ALL.len() as u64
    }

    fn to_file(&self, dials: Option<Dials>) -> String {
        let Settings { cap, max_attempts, max_rejections, issue_runs, .. } = self;
        let mut text = format!(
            "[forge]\nkind = 'local'\npoll_seconds = {}\n{}[budget]\nissue_runs = {issue_runs}\n\
             [pipeline]\nmerge = '{}'\nscheduling_model = {}\nqueue_strategy = {}\n\
             max_in_flight = {}\nmax_attempts = {max_attempts}\n\
             max_rejections = {max_rejections}\nlimit_pause_seconds = 2\n",
            POLL_MS / 1000,
            dials.map(Dials::to_file).unwrap_or_default(),
            if self.auto_merge { "auto" } else { "manual" },
            serde_json::json!(self.scheduling_model),
            serde_json::json!(self.queue_strategy),
            self.max_in_flight(),
        );
        for (key, is_set) in [("check", self.check), ("setup", self.setup)] {
            if is_set {
                let _ = writeln!(text, "{key} = 'make {key}'");
            }
        }
        for phase in Phase::ALL {
            let _ = writeln!(text, "[phase.{phase}]\ncap = {cap}\ntimeout = {}", TIMEOUT_MS / 1000);
        }
        text
    }
}

pub fn build(disk: &mut Disk, settings: &Settings, dials: Option<Dials>) -> Result<(), Errno> {
    outside::create(disk)?;
    for dir in [STATE, "/trees"] {
        disk.put(Disk::ROOT, dir, Node::dir())?;
    }
    for program in ["/bin/sh", "/bin/claude"] {
        let file = disk.put(Disk::ROOT, program, Node::file())?;
        disk[file].executable = true;
    }
    save_settings(disk, settings, dials);
    disk.sync_all();
    Ok(())
}

pub fn save_settings(disk: &mut Disk, settings: &Settings, dials: Option<Dials>) {
    save(disk, SETTINGS, settings.to_file(dials).as_bytes());
}

/// Replaces a file durably, as a person would who keeps at it until there is room.
pub fn save(disk: &mut Disk, path: &str, data: &[u8]) {
    let space = disk.space.take();
    let file = disk.replace_file(path, data).expect("there is room");
    disk.sync(file);
    disk.sync(disk[file].parent);
    disk.space = space;
}
