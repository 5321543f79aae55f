//! `pinfold gc`.

use pinfold_core::Result;
use pinfold_core::effect::Io;
use pinfold_core::round::gc::{self, Collected, Need, Policy};

use super::args::Gc;
use super::report::{Format, Report, Verdict};
use crate::session;
use crate::text::{count, inert};

pub async fn gc(io: &Io, args: &Gc, format: Format) -> Result<Report> {
    let older_than = args.older_than.unwrap_or(gc::DEFAULT_AGE);
    let policy = Policy { older_than, dry_run: args.dry_run };
    let collected = gc::collect(io, &session::home()?, policy).await?;
    let verdict = if collected.failed.is_empty() { Verdict::Success } else { Verdict::Failure };
    Ok(format.report(&collected, lines).with(verdict))
}

fn lines(collected: &Collected) -> Vec<String> {
    let verb = if collected.dry_run { "Would remove" } else { "Removed" };
    let mut lines: Vec<String> =
        collected.removed.iter().map(|id| format!("{verb} {id}")).collect();
    lines.extend(collected.kept.iter().map(|kept| {
        let why = match kept.reason {
            Need::NotFinalized => "it has not been finalized",
            Need::NoticeOwed => "its notice is undelivered; `pinfold reap` tries again",
            Need::ScratchKept => "a leg's scratch is still on disk; `pinfold output` says where",
        };
        format!("Kept {}: {why}", kept.run_id)
    }));
    for (what, troubles) in [("Kept", &collected.unreadable), ("Failed on", &collected.failed)] {
        let lines_of = troubles.iter().map(|it| (&it.run_id, inert(&it.error.message)));
        lines.extend(lines_of.map(|(id, why)| format!("{what} {id}: {why}")));
    }
    let runs = count(collected.removed.len(), "run");
    lines.push(match collected.debris.len() {
        0 => format!("{verb} {runs}."),
        dead => format!("{verb} {runs}, and the remains of {}.", count(dead, "submit")),
    });
    lines
}
