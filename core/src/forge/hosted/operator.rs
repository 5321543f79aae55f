//! What the `issue` commands ask for, beyond what the driver does.

use super::trust::COMMAND;
use super::{Hosted, Remote};
use crate::effect::Io;
use crate::forge::{Issue, IssueNumber};
use crate::{Error, ErrorKind, Result};

impl Remote {
    pub fn issue_url(&self, number: IssueNumber) -> String {
        format!("{}/{}/issues/{number}", self.url, self.repo)
    }
}

impl Hosted {
    pub fn remote(&self) -> &Remote {
        &self.remote
    }

    /// With its body as it was written.
    pub async fn require(&self, io: &Io, number: IssueNumber) -> Result<(Issue, String)> {
        let issue = self.read_issue(io, number).await?.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("{} has no issue {number}", self.remote.repo))
                .hint("`pinfold issue list` shows those in the pipeline")
        })?;
        let body = issue.body.clone();
        Ok((issue.into(), body))
    }

    pub async fn correct(&self, io: &Io, number: IssueNumber, text: &str) -> Result<()> {
        if text.trim().is_empty() {
            return Err(
                Error::invalid("the correction is empty").hint("say what to do differently")
            );
        }
        self.comment(io, number, &format!("{COMMAND} {text}")).await.map(drop)
    }
}
