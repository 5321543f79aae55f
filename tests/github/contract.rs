//! The contract that every forge signs.

use pinfold_core::effect::Io;
use pinfold_core::forge::{IssueNumber, Request};
use pinfold_core::repo::Sha;

use super::bench::Bench;
use super::fake::WRITER;
use crate::forge::contract::{BASE, Person, contract};

impl Person for Bench {
    async fn file(&self, _: &Io, request: &Request, labels: &[String]) -> IssueNumber {
        let number = self.hub().file(WRITER, &request.title, &request.body);
        labels.iter().for_each(|label| self.hub().label(WRITER, number, label));
        IssueNumber(number)
    }

    async fn correct(&self, _: &Io, issue: IssueNumber, text: &str) {
        self.hub().comment(WRITER, issue.0, &format!("/pinfold {text}"));
    }

    async fn push(&self, _: &Io, branch: &str) -> Sha {
        self.commit(branch)
    }

    async fn base_has(&self, _: &Io, commit: &Sha) -> bool {
        let commits = &self.hub().commits;
        commits.ahead(commit.as_str(), &commits.tip(BASE).unwrap()) == 0
    }
}

macro_rules! on_the_fake {
    ($clause:path) => {
        let bench = Bench::new();
        // No check ever comes, so the wait for one is left to a story of its own.
        let forge = bench.forge_without_grace();
        bench.run(async |io| $clause(io, &forge, &bench).await)
    };
}

contract!(on_the_fake);
