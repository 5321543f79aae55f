//! The evidence report.

use maud::{Markup, html};
use pinfold_core::Result;
use pinfold_core::driver::bar::{self, Bar, Verdict};
use pinfold_core::effect::Io;
use pinfold_core::time::Date;
use serde::Deserialize;

use crate::cli::driver::evidence::describe;
use crate::text::word;
use crate::web::html::{self, Links, Section, Tone, plain};
use crate::web::request::{Site, View};

#[derive(Deserialize)]
pub struct Since {
    since: Option<Date>,
}

pub async fn read(io: &Io, site: &Site, Since { since }: Since) -> Result<Bar> {
    let (workspace, _) = site.workspace(io).await?;
    let (known, _) = workspace.survey_at_home(io).await?;
    bar::measure(io, &workspace.project, &workspace.config, &known, since).await
}

impl View for Bar {
    const SECTION: Section = Section::Evidence;
    const REFRESH_MS: u32 = 30_000;

    fn title(&self) -> String {
        "Evidence".to_owned()
    }

    fn html(&self, _: &Links) -> Markup {
        let badge = |verdict: Verdict| {
            let tone = match verdict {
                Verdict::Met => Tone::Good,
                Verdict::NotEnoughData => Tone::Waiting,
                Verdict::NotMet => Tone::Bad,
            };
            html::badge(tone, &word(&verdict))
        };
        let rows = self
            .lines
            .iter()
            .map(|it| [plain(it.requirement), badge(it.verdict), plain(&it.detail)]);
        html! {
            div.heading { h1 { "Evidence for leaving shadow mode" } (badge(self.verdict)) }
            p { code { "issue_controller" } ": " (describe(&self.window)) "." }
            p { "The baseline, " code { "phase_requeue" } ": " (describe(&self.baseline)) "." }
            (html::errors(&self.unreadable))
            (html::table(["Requirement", "Verdict", "Measured"], rows))
        }
    }
}
