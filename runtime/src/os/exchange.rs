//! An HTTP effect that is under way on the background thread.

use std::io;
use std::sync::{Arc, mpsc};

use pinfold_core::effect::{Answer, Fd, HttpRequest, HttpResponse};

use super::Os;
use crate::http;

pub struct Exchange {
    /// Can be read once there is a reply, or never will be.
    pub ended: Fd,
    reply: mpsc::Receiver<Result<HttpResponse, String>>,
}

impl Os {
    pub(super) fn begin(&mut self, request: HttpRequest) -> io::Result<Exchange> {
        let access = Arc::clone(self.access()?);
        let ((ended, running), (sender, reply)) = (io::pipe()?, mpsc::channel());
        http::background()?.spawn(async move {
            let _ = sender.send(access.send(request).await);
            drop(running);
        });
        Ok(Exchange { ended: self.keep(ended.into()), reply })
    }

    /// Blocks if it has not ended.
    pub(super) fn finish(&mut self, exchange: &Exchange) -> Answer {
        let reply = exchange.reply.recv().unwrap_or(Err("the HTTP client failed".to_owned()));
        drop(self.take(exchange.ended));
        Answer::Http(reply)
    }
}
