//! What becomes of a call between the driver and the forge.

use pinfold_core::Error;
use pinfold_core::forge::{CommentId, Issue};

use super::Driver;
use super::client::{Request, Response};
use super::project::SETTLE_MS;
use crate::fault::{Fault, Kind};
use crate::sabotage::Sabotage;
use crate::step::Verb;
use crate::violation::{Verdict, Violation};
use crate::world::{Proc, World};

const DEFAULT_RETRY_AFTER_MS: u64 = 5_000;

#[derive(Default)]
pub struct Network {
    /// Writes that are on their way, each with the time at which it lands.
    in_flight: Vec<(u64, Request)>,
    /// Each fault that lasts, with the time at which it ends.
    spells: Vec<(u64, Spell)>,
    last_list: Vec<Issue>,
}

enum Spell {
    /// Of every call like this one.
    Outage(Request),
    RateLimit,
    StaleLists,
}

impl Network {
    pub fn calm(&mut self) {
        self.spells.clear();
    }

    pub fn is_quiet(&self, now_ms: u64) -> bool {
        self.in_flight.is_empty() && self.spells.iter().all(|spell| spell.0 <= now_ms)
    }

    fn begin_spell(&mut self, fault: &Fault, request: Request, now_ms: u64) {
        let (spell, default_ms) = match fault.what {
            Kind::Outage => (Spell::Outage(request), u64::MAX),
            Kind::RateLimit => (Spell::RateLimit, DEFAULT_RETRY_AFTER_MS),
            Kind::StaleLists => (Spell::StaleLists, u64::MAX),
            _ => return,
        };
        self.spells.push((now_ms.saturating_add(fault.for_ms.unwrap_or(default_ms)), spell));
    }

    /// The response, if the request never reaches the forge.
    fn intercept(&mut self, request: Request, now_ms: u64) -> Option<Response> {
        self.spells.retain(|spell| now_ms < spell.0);
        self.spells.iter().find_map(|(ends_ms, spell)| match (spell, request) {
            (Spell::StaleLists, Request::List) => Some(Ok(Box::new(self.last_list.clone()) as _)),
            (Spell::Outage(like), _) if like.about().0 == request.about().0 => Some(failure()),
            (Spell::RateLimit, _) if !is_git(request) => {
                let mut error = Error::unavailable("the forge's rate limit is spent");
                error.detail.retry_after_seconds = Some((ends_ms - now_ms).div_ceil(1000));
                Some(Err(error))
            }
            _ => None,
        })
    }
}

fn is_git(request: Request) -> bool {
    request.about().0 >= Verb::Fetch
}

fn failure() -> Response {
    Err(Error::unavailable("the call failed"))
}

impl Driver<'_> {
    pub(super) fn send(
        &mut self,
        world: &mut World,
        by: Proc,
        mut request: Request,
        fault: Option<&Fault>,
    ) -> Result<Response, Violation> {
        let now_ms = world.clock.elapsed_ms;
        self.judge.on_send(world, &self.forge, by, request)?;
        self.director.iter_mut().try_for_each(|it| it.judge.on_send(world, request))?;
        // Looking for the comment and creating it are two requests, and only the second can be late.
        if let Request::PostStatus(issue, known @ None) = &mut request
            && self.sabotage != Some(Sabotage::BlindStatusComment)
        {
            *known = (self.forge[*issue].status_comments > 0).then(CommentId::default);
        }
        fault.into_iter().for_each(|fault| self.network.begin_spell(fault, request, now_ms));
        if let Some(response) = self.network.intercept(request, now_ms) {
            return Ok(response);
        }
        match fault.map(|fault| (fault.what, fault.for_ms)) {
            Some((Kind::CallFails, _)) => return Ok(failure()),
            Some((Kind::LandsLate, delay_ms)) => {
                let delay_ms = delay_ms.unwrap_or(SETTLE_MS).clamp(1, SETTLE_MS);
                self.network.in_flight.push((now_ms + delay_ms, request));
                self.network.in_flight.sort_by_key(|write| write.0);
                return Ok(failure());
            }
            _ => {}
        }
        let response = self.forge.answer(world, request);
        self.judge.on_landing(&self.forge, request)?;
        if fault.is_some_and(|fault| fault.what == Kind::ReplyLost) {
            return Ok(failure());
        }
        if let Some(list) = response.as_ref().ok().and_then(|value| value.downcast_ref()) {
            self.network.last_list.clone_from(list);
        }
        self.judge.on_reply(world, &self.forge, request);
        Ok(response)
    }

    /// Nothing can have looked at the forge since these were due, because time has just passed.
    pub(super) fn land_late_writes(&mut self, now_ms: u64) -> Verdict {
        for (landed_ms, request) in self.network.in_flight.extract_if(.., |write| write.0 <= now_ms)
        {
            drop(self.forge.write(request, landed_ms));
            self.judge.on_landing(&self.forge, request)?;
        }
        Ok(())
    }
}
