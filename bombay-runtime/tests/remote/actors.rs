//! Telling, asking and watching an actor on another node.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use bombay::remote::{Ended, NodeError, Rejection, RemoteError, RemoteRef};
use bombay::{Actor, Context, Reply};
use bombay_macros::Msg;
use futures_util::FutureExt;
use futures_util::future::{join_all, select_all};

use crate::harness::{mesh, soon, until};
use crate::ledger::{LedgerMsg, Nest, fill_mailbox, find, serve};

fn rejection<T, M>(result: Result<T, RemoteError<M>>) -> Rejection {
    match result {
        Err(RemoteError::NotSent(rejection, _)) => rejection,
        other => panic!("it was not rejected: {:?}", other.map(drop)),
    }
}

async fn entries(ledger: &RemoteRef<LedgerMsg>) -> Vec<u64> {
    ledger.ask(LedgerMsg::Entries).await.unwrap().into_iter().filter(|entry| *entry > 0).collect()
}

/// Answers with the number of the task that ran it for this question.
struct Inline;

#[derive(Msg)]
#[msg(remote)]
enum InlineMsg {
    Task(Reply<String>),
    Trap(Reply<Unwritable>),
}

#[derive(serde::Deserialize)]
struct Unwritable;

impl serde::Serialize for Unwritable {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        panic!("on purpose")
    }
}

impl Actor for Inline {
    type Msg = InlineMsg;
    type Error = Infallible;
    const INLINE: bool = true;

    async fn handle(&mut self, msg: InlineMsg, _: &mut Context<Self>) -> Result<(), Infallible> {
        match msg {
            InlineMsg::Task(reply) => reply.send(tokio::task::id().to_string()),
            InlineMsg::Trap(reply) => reply.send(Unwritable),
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_remote_ask_runs_an_idle_inline_actor_in_the_task_that_serves_it() {
    let ([server, client], _) = mesh().await;
    let actor = bombay::spawn(Inline);
    let _served = server.serve("inline", &actor).unwrap();
    let remote = client.actor::<InlineMsg>("inline").unwrap();
    assert!(remote.reachable().await);
    assert!(matches!(remote.ask(InlineMsg::Trap).await, Err(RemoteError::Unknown)));
    let (reply, own_task) = Reply::channel();
    actor.tell(InlineMsg::Task(reply)).await.unwrap();
    assert_ne!(own_task.await.unwrap(), remote.ask(InlineMsg::Task).await.unwrap());
}

#[tokio::test]
async fn m06_remote_and_local_messages_enter_one_mailbox() {
    let ([server, client], _) = mesh().await;
    let (local, _served) = serve(&server, "ledger");
    let (remote, at_home) = (find(&client, "ledger").await, find(&server, "ledger").await);
    remote.tell(LedgerMsg::Add(1)).await.unwrap();
    local.tell(LedgerMsg::Add(2)).await.unwrap();
    at_home.tell(LedgerMsg::Add(3)).await.unwrap();
    assert_eq!(entries(&remote).await, [1, 2, 3]);

    let (reply, answer) = Reply::channel();
    remote.tell(LedgerMsg::Repeat { text: "ab".into(), times: Some(2), reply }).await.unwrap();
    assert_eq!(answer.await.unwrap(), "abab");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn m06_sends_that_are_in_flight_together_keep_their_order_through_a_small_mailbox() {
    let ([server, client], _) = mesh().await;
    let _served = serve(&server, "ledger");
    let remote = find(&client, "ledger").await;
    let mut sends: Vec<_> = (1..=500).map(|entry| Box::pin(remote.tell(LedgerMsg::Add(entry)).fuse())).collect();
    sends.retain_mut(|send| send.now_or_never().map(Result::unwrap).is_none());
    join_all(sends).await.into_iter().for_each(Result::unwrap);
    assert_eq!(entries(&remote).await, Vec::from_iter(1..=500));
}

#[tokio::test]
async fn m06_a_full_mailbox_holds_up_its_sender_and_nobody_else() {
    let ([server, client], _) = mesh().await;
    let ((full, _served), _other) = (serve(&server, "full"), serve(&server, "other"));
    let (remote, other) = (find(&client, "full").await, find(&client, "other").await);
    let resume = fill_mailbox(&full).await;

    let mut waiting = pin!(remote.tell(LedgerMsg::Add(1)));
    assert!(waiting.as_mut().now_or_never().is_none());
    let hasty = remote.clone().timeout(Duration::ZERO).tell(LedgerMsg::Add(2)).await;
    assert!(matches!(hasty, Err(RemoteError::NotSent(Rejection::Busy, LedgerMsg::Add(2)))));
    other.tell(LedgerMsg::Add(3)).await.unwrap();
    assert_eq!(entries(&other).await, [3]);
    assert!(waiting.as_mut().now_or_never().is_none());

    resume.notify_one();
    waiting.await.unwrap();
    assert_eq!(entries(&remote).await, [1]);
}

#[tokio::test]
async fn only_so_many_senders_wait_for_one_actor() {
    let ([server, client], _) = mesh().await;
    let (full, _served) = serve(&server, "full");
    let remote = find(&client, "full").await;
    let resume = fill_mailbox(&full).await;
    let (refused, index, waiting) = select_all((1..=1025).map(|n| Box::pin(remote.tell(LedgerMsg::Add(n))))).await;
    assert_eq!((rejection(refused), index), (Rejection::Busy, 1024));
    resume.notify_one();
    join_all(waiting).await.into_iter().for_each(Result::unwrap);
    assert_eq!(entries(&remote).await, Vec::from_iter(1..=1024));
}

#[tokio::test]
async fn odd_names_reach_exactly_their_own_actor_or_are_refused() {
    let ([server, client], _) = mesh().await;
    let longest = "é".repeat(256);
    let names = ["*", "**", "$*", "%2A", "a", "a/b", "a/*", "/", "x", "x?y", "x#y", "@a", " ", "\0", "A", &longest];
    let _served = names.map(|name| serve(&server, name));
    for (entry, name) in (1..).zip(names) {
        find(&client, name).await.tell(LedgerMsg::Add(entry)).await.unwrap();
    }
    for (entry, name) in (1..).zip(names) {
        assert_eq!(entries(&find(&client, name).await).await, [entry], "{name}");
    }
    let (ledger, _) = &_served[0];
    for name in [String::new(), longest.clone() + "x", "x".repeat(70_000)] {
        assert!(matches!(server.serve(&name, ledger), Err(NodeError::Name(_))));
        assert!(matches!(client.actor::<LedgerMsg>(&name), Err(NodeError::Name(_))));
    }
    assert_eq!(server.serve("a", ledger).unwrap_err(), NodeError::Taken);
}

#[tokio::test]
async fn a_failed_send_says_whether_it_can_have_had_an_effect() {
    let ([server, client], _) = mesh().await;
    let nobody = client.actor("nobody").unwrap().timeout(Duration::ZERO);
    assert!(!nobody.reachable().await);
    assert_eq!(rejection(nobody.tell(LedgerMsg::Add(1)).await), Rejection::Unreachable);

    let (local, served) = serve(&server, "ledger");
    let remote = find(&client, "ledger").await;
    assert!(matches!(remote.clone().timeout(Duration::ZERO).ask(LedgerMsg::Keep).await, Err(RemoteError::TimedOut)));
    assert!(matches!(remote.ask(LedgerMsg::Ignore).await, Err(RemoteError::NoReply)));
    assert_eq!(rejection(remote.ask(|reply| LedgerMsg::Gone(Ended::Stopped, reply)).await), Rejection::UnknownMessage);

    local.stop();
    local.stopped().await;
    assert_eq!(rejection(remote.tell(LedgerMsg::Add(1)).await), Rejection::Stopped);
    drop(served);
    assert_eq!(rejection(remote.tell(LedgerMsg::Add(1)).await), Rejection::Unreachable);
}

#[tokio::test]
async fn a_payload_crosses_at_the_limits_and_is_refused_past_them() {
    let ([server, client], _) = mesh().await;
    let _served = serve(&server, "ledger");
    let remote = find(&client, "ledger").await;

    let repeat =
        async |bytes, times| remote.ask(|reply| LedgerMsg::Repeat { text: "x".repeat(bytes), times, reply }).await;
    let (most, around_text, around_answer) = (1 << 20, 18, 5);
    assert_eq!(repeat(most - around_text, None).await.unwrap().len(), most - around_text);
    assert_eq!(rejection(repeat(most - around_text + 1, None).await), Rejection::TooLarge);
    assert!(repeat(1, Some(most - around_answer)).await.is_ok());
    assert!(matches!(repeat(1, Some(most - around_answer + 1)).await, Err(RemoteError::BadAnswer(_))));

    let nest = |depth| (1..depth).fold(Nest(Vec::new()), |inner, _| Nest(vec![inner]));
    assert!(remote.ask(|reply| LedgerMsg::Nest(nest(128), reply)).await.is_ok());
    assert_eq!(rejection(remote.ask(|reply| LedgerMsg::Nest(nest(129), reply)).await), Rejection::TooDeep);
}

#[tokio::test]
async fn a_sender_with_another_version_of_the_enum_gets_typed_errors() {
    #[derive(Msg)]
    #[msg(remote)]
    enum Other {
        Add(String),
        Entries(Reply<bool>),
        Repeat { text: String, added: u8, reply: Reply<String> },
        Audit,
        Amend(Option<Option<u8>>),
    }
    let ([server, client], _) = mesh().await;
    let _served = serve(&server, "ledger");
    find(&client, "ledger").await;
    let other = client.actor::<Other>("ledger").unwrap();
    assert_eq!(rejection(other.tell(Other::Audit).await), Rejection::UnknownMessage);
    assert!(matches!(rejection(other.tell(Other::Add("1".into())).await), Rejection::Malformed(_)));
    let changed = rejection(other.tell(Other::Amend(Some(None))).await);
    assert!(changed.to_string().contains("would read back as another value"), "{changed}");
    assert!(matches!(other.ask(Other::Entries).await, Err(RemoteError::BadAnswer(_))));
    assert_eq!(other.ask(|reply| Other::Repeat { text: "a".into(), added: 1, reply }).await.unwrap(), "a");
}

#[tokio::test]
async fn m06_a_watcher_learns_how_a_remote_actor_ended() {
    let ([server, client], _) = mesh().await;
    let (watcher, _served) = serve(&client, "watcher");
    let failed = Ended::Failed("failed: the books do not balance".into());
    for (name, expected) in [("stops", Ended::Stopped), ("fails", failed), ("is withdrawn", Ended::Unreachable)] {
        let (local, served) = serve(&server, name);
        let remote = find(&client, name).await;
        let mut watch = pin!(remote.stopped());
        assert!(watch.as_mut().now_or_never().is_none());
        // Calls keep their order, so once this ask is answered, the watch has reached the server.
        entries(&remote).await;
        assert!(watch.as_mut().now_or_never().is_none());
        match name {
            "stops" => local.stop(),
            "fails" => remote.tell(LedgerMsg::Fail).await.unwrap(),
            _ => drop(served),
        }
        assert_eq!(soon(watch).await, expected);
        assert_eq!(soon(watcher.ask(|reply| LedgerMsg::Watch(remote.clone(), reply))).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_served_actor_lives_until_it_is_withdrawn() {
    let ([server], _) = mesh().await;
    let (local, served) = serve(&server, "ledger");
    let weak = local.downgrade();
    drop(local);
    assert_eq!(entries(&find(&server, "ledger").await).await, [0; 0]);
    drop(served);
    until(async || weak.upgrade().is_none()).await;
}

#[derive(Msg)]
#[msg(remote, crate = bombay)]
enum CellMsg<T> {
    Swap(T, Reply<T>),
}

struct Cell<T>(T);

impl<T: Send + 'static> bombay::Actor for Cell<T> {
    type Msg = CellMsg<T>;
    type Error = std::convert::Infallible;

    async fn handle(
        &mut self,
        CellMsg::Swap(new, reply): CellMsg<T>,
        _: &mut bombay::Context<Self>,
    ) -> Result<(), Self::Error> {
        reply.send(std::mem::replace(&mut self.0, new));
        Ok(())
    }
}

#[tokio::test]
async fn each_instantiation_of_a_generic_actor_is_served_under_its_own_name() {
    let ([server, client], _) = mesh().await;
    let (number, json) = (bombay::spawn(Cell(1u8)), bombay::spawn(Cell(serde_json::json!({ "coupon": null }))));
    let _served = [server.serve("number", &number).unwrap(), server.serve("json", &json).unwrap()];
    let (number, json) =
        (client.actor::<CellMsg<u8>>("number").unwrap(), client.actor::<CellMsg<serde_json::Value>>("json").unwrap());
    soon(async { (number.reachable().await, json.reachable().await) }).await;
    assert_eq!(number.ask(|reply| CellMsg::Swap(2, reply)).await.unwrap(), 1);
    assert_eq!(json.ask(|reply| CellMsg::Swap(2.into(), reply)).await.unwrap(), serde_json::json!({ "coupon": null }));
}
