//! `/metrics`, in Prometheus's text format. Every label comes from a closed vocabulary of ours.

use std::fmt::{Display, Write};

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use pinfold_core::driver::overview::Overview;
use pinfold_core::driver::presence::Attachment;
use serde::Serialize;
use serde_json::json;

use super::pages::director::Director;
use super::pages::overview;
use super::request::{Asked, Site};

pub async fn metrics(asked: Asked) -> Response {
    let read = async |io: &_, site: &Site| {
        let (front, mut page) = (overview::read(io, site).await?, Page::default());
        page.one("rounds", "Rounds on disk", front.rounds);
        page.one("rounds_running", "Rounds that have not ended", front.running_rounds.len());
        if let Some((overview, director)) = front.pipeline.as_ref().zip(front.director.as_ref()) {
            page.pipeline(overview);
            page.director(director);
        }
        Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.0).into_response())
    };
    asked.answer(read).await
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn pipeline(&mut self, overview: &Overview) {
        let Overview { driver, phases, spend, .. } = overview;
        self.one("driver_up", "1 if a driver is running", u8::from(driver.is_some()));
        self.one("held_up", "1 if no job may start", u8::from(overview.held_up.is_some()));
        self.by("issues", "Issues in each state", "state", &overview.states);
        self.one(
            "issues_waiting_for_person",
            "Issues that need a person",
            overview.needs_person.len(),
        );
        self.one("issues_in_flight", "Issues started and not waiting", overview.in_flight.len());
        self.one("max_in_flight", "The limit on those", overview.max_in_flight);
        self.one(
            "unreadable",
            "Issues, ledgers and settings that cannot be read",
            overview.unreadable.len(),
        );
        let lanes = || phases.iter();
        self.by(
            "jobs_running",
            "Slots in use",
            "phase",
            lanes().map(|it| (it.phase, it.running.len())),
        );
        self.by(
            "jobs_queued",
            "Issues that wait for a slot",
            "phase",
            lanes().map(|it| (it.phase, it.queued.len())),
        );
        self.by("slots", "The cap of each phase", "phase", lanes().map(|it| (it.phase, it.cap)));
        self.one("spend_dollars_total", "What all issues have cost", f64::from(spend.total_usd));
        self.one(
            "spend_today_dollars",
            "What they have cost this UTC day",
            f64::from(spend.today_usd),
        );
        self.one("day_budget_dollars", "The limit on that", f64::from(spend.day_budget_usd));
    }

    fn director(&mut self, Director { desired, driver, summary, .. }: &Director) {
        let is_attached = driver.as_ref().is_some_and(|it| it.director == Attachment::Attached);
        self.one("director_attached", "1 if a running director is verified", u8::from(is_attached));
        self.by("director_turns", "Turns on record", "agreement", &summary.agreement);
        self.by("director_receipts_total", "Requests refused or run", "status", &summary.receipts);
        self.one("director_spend_dollars", "Spent or reserved", f64::from(summary.usd));
        self.one("director_ceiling_dollars", "The limit on that", f64::from(desired.usd_ceiling));
    }

    fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.describe(name, help);
        let _ = writeln!(self.0, "pinfold_{name} {value}");
    }

    fn by(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (impl Serialize, impl Display)>,
    ) {
        self.describe(name, help);
        for (member, value) in values {
            let _ = writeln!(self.0, "pinfold_{name}{{{label}={}}} {value}", json!(member));
        }
    }

    fn describe(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP pinfold_{name} {help}.\n# TYPE pinfold_{name} {kind}");
    }
}
