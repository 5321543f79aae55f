//! Pull requests: opening one, following what people do to it, and merging it.

use std::time::Duration;

use serde_json::json;

use super::trust::Writers;
use super::wire::{Comment, Comparison, Review, WirePull};
use super::{Dialect, Hosted, MergeMethod, escaped};
use crate::Result;
use crate::effect::{Io, Method};
use crate::forge::{CommentId, Merging, Proposal, Pull, PullNumber, Remark, text};
use crate::quote::{clip, fenced};
use crate::repo::Sha;

const TITLE_BYTES: usize = 200;
const BODY_BYTES: usize = 30_000;
/// Both forges refuse a merge for a moment after a push, while they work out whether it is possible.
const MERGE_TRIES: usize = 6;
const MERGE_RETRY: Duration = Duration::from_secs(1);

impl Hosted {
    /// Looks first, so a lost reply never leads to a second pull request.
    pub(super) async fn propose(&self, io: &Io, proposal: &Proposal) -> Result<PullNumber> {
        let Proposal { issue, branch, title, body } = proposal;
        let owner = self.remote.repo.split('/').next().unwrap_or_default();
        let filter = match self.remote.dialect {
            Dialect::GitHub => format!("&head={}", escaped(&format!("{owner}:{branch}"))),
            Dialect::Gitea => String::new(),
        };
        let open: Vec<WirePull> = self
            .client
            .pages(io, &self.url(format_args!("/pulls?state=open{filter}")), None)
            .await?;
        // Anyone can open one from a branch of the same name in a fork.
        let is_ours = |pull: &&WirePull| {
            (&pull.head.branch, &pull.base.branch) == (branch, &self.remote.base)
                && pull.head.repo.is_some()
                && pull.head.repo == pull.base.repo
        };
        if let Some(pull) = open.iter().find(is_ours) {
            return Ok(pull.number);
        }
        let account = if body.is_empty() {
            String::new()
        } else {
            fenced(&text::defang(&clip(body, BODY_BYTES)))
        };
        let request = json!({
            // The prefix keeps a title such as `WIP: ...` from making it a draft.
            "title": format!("Issue {issue}: {}", text::defang(&clip(title, TITLE_BYTES))),
            "body": format!("For #{issue}.\n\n{account}"),
            "head": branch,
            "base": self.remote.base,
        });
        Ok(self
            .client
            .send(io, Method::Post, &self.url("/pulls"), &request)
            .await?
            .json::<WirePull>()?
            .number)
    }

    async fn read_pull(&self, io: &Io, pull: PullNumber) -> Result<WirePull> {
        self.client.get(io, &self.url(format_args!("/pulls/{}", pull.0))).await?.json()
    }

    pub(super) async fn follow(
        &self,
        io: &Io,
        number: PullNumber,
        after: CommentId,
    ) -> Result<Pull> {
        let pull = self.read_pull(io, number).await?;
        if pull.merged_at.is_some() {
            return Ok(Pull::Merged);
        } else if pull.state != "open" || pull.base.branch != self.remote.base {
            return Ok(Pull::Closed);
        }
        let url = self.url(format_args!("/pulls/{}/reviews", number.0));
        let (mut remarks, mut writers) = (Vec::new(), Writers::default());
        for review in self.client.pages::<Review>(io, &url, None).await? {
            let Review { comment, state, dismissed, .. } = &review;
            let asks =
                matches!(state.as_str(), "CHANGES_REQUESTED" | "REQUEST_CHANGES") && !dismissed;
            let id = match self.remote.dialect {
                Dialect::Gitea if asks => self.submission(io, number, comment.id).await?,
                _ => review.place_in_time(),
            };
            if asks && id > after && self.is_writer(io, &mut writers, &comment.user).await? {
                let url = format!("{url}/{}/comments", comment.id.0);
                let on_lines: Vec<Comment> = match self.remote.dialect {
                    Dialect::GitHub => self.client.pages(io, &url, None).await?,
                    Dialect::Gitea => {
                        self.client.get(io, &url).await?.json::<Option<_>>()?.unwrap_or_default()
                    }
                };
                remarks.push(Remark { id, ..change_request(comment, &on_lines) });
            }
        }
        remarks.sort_by_key(|remark| remark.id);
        Ok(Pull::Open(remarks))
    }

    pub(super) async fn merge_pinned(
        &self,
        io: &Io,
        pull: PullNumber,
        commit: &Sha,
    ) -> Result<Merging> {
        let unchecked_since = self.unchecked_since.borrow().get(commit).copied();
        if let Some(until) = unchecked_since.map(|since| since + self.remote.checks_grace)
            && io.now().await.instant < until
        {
            // Its checks may not have been queued yet, so they are read once more.
            io.wait(Vec::new(), Some(until)).await;
            return Ok(Merging::NotYet);
        }
        self.one_merge_at_a_time.pass(io, self.try_merging(io, pull, commit)).await
    }

    /// Without a rule against it, either forge merges over a base that no check has seen.
    async fn lacks_base(&self, io: &Io, commit: &Sha) -> Result<bool> {
        if self.remote.dialect == Dialect::Gitea {
            return self.is_behind_base(io, commit).await;
        }
        let base = escaped(&self.remote.base);
        let url = self.url(format_args!("/compare/{base}...{commit}?per_page=1"));
        Ok(self.client.get(io, &url).await?.json::<Comparison>()?.behind_by > 0)
    }

    async fn try_merging(&self, io: &Io, pull: PullNumber, commit: &Sha) -> Result<Merging> {
        let style =
            if self.remote.merge_method == MergeMethod::Squash { "squash" } else { "merge" };
        // Gitea ignores GitHub's name for the pin, and then merges whatever is there.
        let (method, body) = match self.remote.dialect {
            Dialect::GitHub => (Method::Put, json!({"merge_method": style, "sha": commit})),
            Dialect::Gitea => (Method::Post, json!({"Do": style, "head_commit_id": commit})),
        };
        let url = self.url(format_args!("/pulls/{}/merge", pull.0));
        for _ in 0..MERGE_TRIES {
            if self.lacks_base(io, commit).await? {
                let is_merged = self.read_pull(io, pull).await?.merged_at.is_some();
                return Ok(if is_merged { Merging::Merged } else { Merging::NotYet });
            }
            let reply = self.client.send(io, method, &url, &body).await?;
            if !matches!(reply.status, 403 | 405 | 409 | 422) {
                self.unchecked_since.borrow_mut().remove(commit);
                return reply.success().map(|()| Merging::Merged);
            }
            let (now, said) = (self.read_pull(io, pull).await?, reply.message());
            if now.merged_at.is_some() {
                return Ok(Merging::Merged);
            } else if reply.status == 409 || said.contains("was modified") {
                break;
            }
            // GitHub may have made up its mind between the refusal and the read.
            let was_unsure = now.mergeable == Some(true) && said.contains("not mergeable");
            if now.mergeable.is_some() && !was_unsure && !said.contains("try again later") {
                return Ok(Merging::Refused(said));
            }
            io.sleep(MERGE_RETRY).await;
        }
        Ok(Merging::NotYet)
    }
}

fn change_request(review: &Comment, on_lines: &[Comment]) -> Remark {
    let mut text = format!(
        "Changes were requested on the pull request.\n\n{}",
        text::visible_markdown(&review.body)
    );
    for comment in on_lines.iter().filter(|comment| comment.user.login == review.user.login) {
        let path = comment.path.as_deref().unwrap_or_default();
        text +=
            &format!("\n- {}: {}", text::visible_line(path), text::visible_markdown(&comment.body));
    }
    Remark { id: review.id, text }
}
