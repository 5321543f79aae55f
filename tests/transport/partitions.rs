//! The GitHub dialect over the real client, on a simulated network that loses requests and replies.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use pinfold::http::{Connector, Dial, Proxies};
use pinfold::os::{Access, Token};
use pinfold_core::Result;
use pinfold_core::effect::{Answer, Effect, Io, Machine, Step};
use pinfold_core::forge::hosted::Hosted;
use pinfold_core::forge::{Forge, IssueNumber, Merging, Proposal};
use pinfold_core::time::{Instant, Now, Timestamp};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::time::sleep;
use turmoil::net::{TcpListener, TcpStream};

use super::{encoded, read_request, remote};
use crate::github::fake::{GitHub, TOKEN, WRITER};

const URL: &str = "http://forge";
const BRANCH: &str = "pinfold/issue-1";
/// Past the client's timeout, and within the time that it lets a write settle.
const LATE: Duration = Duration::from_secs(22);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    RequestDropped,
    RequestLate,
    ReplyDropped,
    ReplyCut,
    ReplyHeld,
    Partition,
}

pub struct Simulated;

impl Dial for Simulated {
    type Socket = TcpStream;

    fn dial(&self, host: &str, port: u16) -> impl Future<Output = io::Result<TcpStream>> + Send {
        TcpStream::connect((host.to_owned(), port))
    }
}

fn now() -> Now {
    let elapsed = turmoil::sim_elapsed().unwrap();
    Now { wall: Timestamp::UNIX_EPOCH + elapsed, instant: Instant(0) + elapsed }
}

struct Site {
    github: RefCell<GitHub>,
    /// It strikes the first write whose target ends so.
    fault: Cell<Option<(&'static str, Fault)>>,
}

async fn serve(site: Rc<Site>, socket: TcpStream) {
    let mut socket = BufReader::new(socket);
    while let Some(request) = read_request(&mut socket).await {
        let is_hit =
            |(end, _): &(&str, _)| request.method != "GET" && request.target.ends_with(end);
        let fault = site.fault.get().filter(is_hit).and_then(|_| site.fault.take()).map(|it| it.1);
        match fault {
            Some(Fault::RequestDropped) => return,
            Some(Fault::RequestLate) => sleep(LATE).await,
            _ => {}
        }
        let bytes = encoded(&site.github.borrow_mut().handle(&request, now().wall));
        match fault {
            Some(Fault::ReplyDropped) => return,
            Some(Fault::ReplyCut) => {
                return drop(socket.write_all(&bytes[..bytes.len() - 1]).await);
            }
            Some(Fault::ReplyHeld) => turmoil::hold("driver", "forge"),
            Some(Fault::Partition) => turmoil::partition("driver", "forge"),
            _ => {}
        }
        let _ = socket.write_all(&bytes).await;
        if matches!(fault, Some(Fault::ReplyHeld | Fault::Partition)) {
            // Long enough that the next try fails too.
            sleep(3 * LATE).await;
            turmoil::release("driver", "forge");
            turmoil::repair("driver", "forge");
        }
    }
}

/// Tries again as the driver does, once a write in doubt has had time to land.
async fn insist<T>(
    io: &Io,
    forge: &Hosted,
    failures: &mut u32,
    call: impl AsyncFn() -> Result<T>,
) -> T {
    loop {
        match call().await {
            Ok(done) => return done,
            Err(error) => assert!(*failures < 10, "{error}"),
        }
        *failures += 1;
        io.sleep(forge.settle_time()).await;
    }
}

/// Gives how many calls failed.
async fn comment_propose_and_merge(io: &Io, commit: String) -> u32 {
    let (forge, issue, mut failures) = (Hosted::new(remote(URL)), IssueNumber(1), 0);
    let (branch, title, body) = (BRANCH.into(), "A change".into(), String::new());
    let (proposal, commit) = (Proposal { issue, branch, title, body }, commit.try_into().unwrap());
    forge.prepare(io, &[]).await.unwrap();
    insist(io, &forge, &mut failures, async || forge.post_status(io, issue, None, "-").await).await;
    let pull =
        insist(io, &forge, &mut failures, async || forge.open_pull(io, &proposal).await).await;
    let end =
        insist(io, &forge, &mut failures, async || forge.merge(io, pull, &commit).await).await;
    assert_eq!(end, Merging::Merged);
    failures
}

async fn perform<T>(protocol: impl AsyncFnOnce(&Io) -> T) -> T {
    let connector = Connector::new(Simulated, Proxies::none());
    let access = Access::over(connector, &remote(URL), Token::new(TOKEN).unwrap());
    let mut machine = Machine::new(protocol);
    loop {
        let (ticket, answer) = match machine.poll_step() {
            Step::Done(output) => return output,
            Step::Perform(ticket, Effect::Now) => (ticket, Answer::Time(now())),
            Step::Perform(ticket, Effect::Http(it)) => {
                (ticket, Answer::Http(access.send(*it).await))
            }
            Step::Perform(ticket, Effect::Wait { until: Some(until), .. }) => {
                sleep(until.since(now().instant)).await;
                (ticket, Answer::Ready { fds: Vec::new(), now: now() })
            }
            _ => unreachable!("a forge asks for nothing else"),
        };
        machine.handle_reply(ticket, Ok(answer));
    }
}

fn story(write: &'static str, fault: Fault) {
    let mut github = GitHub::new(URL, Timestamp::UNIX_EPOCH);
    github.file(WRITER, "An issue", "");
    let commit = github.commits.commit(BRANCH, None);
    let site = Rc::new(Site { github: github.into(), fault: Cell::new(Some((write, fault))) });
    let mut sim = turmoil::Builder::new()
        .rng_seed(fault as u64)
        .tick_duration(Duration::from_millis(50))
        .simulation_duration(Duration::from_secs(900))
        .build();
    let served = Rc::clone(&site);
    sim.host("forge", move || {
        let site = Rc::clone(&served);
        async move {
            let listener = TcpListener::bind("0.0.0.0:80").await?;
            loop {
                tokio::task::spawn_local(serve(Rc::clone(&site), listener.accept().await?.0));
            }
        }
    });
    let head = commit.clone();
    sim.client("driver", async move {
        let failures = perform(async |io| comment_propose_and_merge(io, head).await).await;
        assert!(failures > 0, "{fault:?} at {write} went unnoticed, or was retried blindly");
        Ok(())
    });
    sim.run().unwrap();
    let github = site.github.borrow();
    let sent = |end| {
        let requests = github.log.iter().map(|exchange| &exchange.request);
        requests.filter(|it| it.method == "POST" && it.target.ends_with(end)).count()
    };
    let merges = github.commits.ahead(&github.commits.tip("main").unwrap(), &commit);
    assert_eq!([sent("/comments"), sent("/pulls"), merges], [1; 3], "{fault:?} at {write}");
}

#[test]
fn no_lost_request_or_reply_makes_a_second_comment_pull_request_or_merge() {
    use Fault::*;
    for write in ["/comments", "/pulls", "/merge"] {
        for fault in [RequestDropped, RequestLate, ReplyDropped, ReplyCut, ReplyHeld, Partition] {
            story(write, fault);
        }
    }
}
