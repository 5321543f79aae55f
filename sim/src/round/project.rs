//! The user's files before the round: a manifest, briefs, a profile and the programs.

use std::fmt::Write;

use pinfold_core::effect::Errno;
use pinfold_core::leg::MARK_VARIABLE;
use pinfold_core::leg::harvest::Caps;

use super::Scenario;
use super::scenario::{Flaw, Leg};
use crate::outside;
use crate::world::disk::{Disk, Node};

pub const DIR: &str = "/project";
pub const MANIFEST: &str = "/project/round.yaml";
pub const STATE: &str = "/state";
pub const HOME: &str = "/state/pinfold";
pub const NOTIFIER: &str = "/bin/notify";
/// What an agent leg declares.
pub const VARIABLE: (&str, &str) = ("TOKEN", "not-for-traces");

/// Small, so that short scripts reach them.
pub const CAPS: Caps =
    Caps { files: 6, bytes: 4096, entries: 12, depth: 2, path_bytes: 64, listing_bytes: 1024 };
pub const LOG_LIMIT_BYTES: u64 = 1000;

impl Leg {
    pub fn cwd_path(&self) -> String {
        format!("/trees/{}", self.cwd.as_ref().unwrap_or(&self.label))
    }

    pub fn brief_path(&self) -> String {
        format!("{DIR}/{}.md", self.label)
    }

    pub fn brief(&self) -> String {
        format!("the brief of {}\n", self.label)
    }
}

pub fn build(disk: &mut Disk, scenario: &Scenario) -> Result<(), Errno> {
    outside::create(disk)?;
    disk.put(Disk::ROOT, STATE, Node::dir())?;
    for program in ["/bin/sh", "/bin/agent", "/bin/claude", NOTIFIER] {
        let file = disk.put(Disk::ROOT, program, Node::file())?;
        disk[file].executable = true;
    }
    let profile = b"---\ncommand: [/bin/agent]\n---\n";
    disk.put_file(Disk::ROOT, "/project/.pinfold/agents/agent.md", profile)?;
    let mut manifest = "manifest_version: 1\nlegs:\n".to_owned();
    for leg in &scenario.legs {
        let (label, brief, cwd) = (&leg.label, leg.brief_path(), leg.cwd_path());
        disk.put(Disk::ROOT, &cwd, Node::dir()).map(drop).or_else(Errno::EXISTS.is_fine())?;
        disk.put_file(Disk::ROOT, &brief, leg.brief().as_bytes())
            .map(drop)
            .or_else(Errno::EXISTS.is_fine())?;
        let _ = write!(
            manifest,
            "- {{label: {label}, brief: {brief}, cwd: {cwd}, timeout: {}, ",
            leg.timeout_s
        );
        let _ = match (leg.agent, VARIABLE) {
            _ if leg.claude => writeln!(manifest, "model: claude}}"),
            (true, (key, value)) => writeln!(manifest, "agent: agent, env: {{{key}: {value}}}}}"),
            (false, _) => writeln!(manifest, "model: sh}}"),
        };
    }
    let extra = |rest: &str| format!("- {{label: flawed, cwd: {DIR}, model: sh, {rest}}}\n");
    manifest += &match scenario.flaw {
        None => String::new(),
        Some(Flaw::MissingBrief) => extra("brief: /project/missing"),
        Some(Flaw::DuplicateKey) => format!("legs:\n{}", extra(&format!("brief: {MANIFEST}"))),
        Some(Flaw::ReservedVariable) => {
            extra(&format!("brief: {MANIFEST}, env: {{{MARK_VARIABLE}: x}}"))
        }
    };
    disk.put_file(Disk::ROOT, MANIFEST, manifest.as_bytes())?;
    disk.sync_all();
    Ok(())
}
