//! Tests of mailbox states that the public interface would show only through a race or by counting allocations.

use core::future::poll_fn;
use core::pin::Pin;
use core::task::Poll;
use core::time::Duration;

use super::*;
use crate::Exit;
use crate::dummy::{Dummy, Ping};
use crate::platform::CurrentActor;
use crate::send::SendContext;

type TestMailbox = Mailbox<Dummy>;

/// Sends a message as `tell` does, and returns whether the sender has to wait.
fn waits(mailbox: &TestMailbox) -> bool {
    mailbox
        .admit(|| Ping, SendContext { waker: Some(Waker::noop()), ..SendContext::default() }, 100, None)
        .unwrap()
        .is_some()
}

async fn take(inbox: &mut Inbox<Dummy>) -> Option<Result<Envelope<Ping>, Interruption>> {
    let poll = poll_fn(|task| Poll::Ready(Pin::new(&mut inbox.next(|| ())).poll(task)));
    if let Poll::Ready(next) = tokio::task::unconstrained(poll).await { Some(next.map(|()| inbox.pop())) } else { None }
}

async fn burst(inbox: &mut Inbox<Dummy>, messages: usize) {
    (0..messages).for_each(|_| _ = waits(&inbox.mailbox));
    while take(inbox).await.is_some() {}
}

/// Waits for one trim period, and returns the capacity of the queue and the wait queue together.
async fn slots_a_second_later(inbox: &mut Inbox<Dummy>) -> usize {
    tokio::time::sleep(Duration::from_millis(1_001)).await;
    burst(inbox, 0).await;
    let mut state = inbox.mailbox.state.lock();
    state.queue.capacity() + state.cold().wait_queue.capacity()
}

#[tokio::test]
async fn an_actor_that_keeps_up_needs_one_slot_and_no_cold_state() {
    let mut inbox = Inbox::new(TestMailbox::new(64));
    burst(&mut inbox, 1).await;
    inbox.mailbox.stop();
    let state = inbox.mailbox.state.lock();
    assert_eq!((state.queue.capacity(), state.cold.is_none()), (1, true));
}

#[tokio::test]
async fn a_sender_does_not_wait_if_all_waiters_fit_and_waiters_count_as_load() {
    let mut inbox = Inbox::new(TestMailbox::new(2));
    assert_eq!([(); 3].map(|()| waits(&inbox.mailbox)), [false, false, true]);
    assert_eq!(inbox.mailbox.load(), Some(4), "two queued, one waiting, and one for not listening");
    assert!(take(&mut inbox).await.is_some() && take(&mut inbox).await.is_some());
    assert!(!waits(&inbox.mailbox));
}

#[test]
fn an_entity_that_is_starting_can_send_to_itself_and_a_stop_leaves_that_for_the_next() {
    let mailbox = TestMailbox::for_entity(1);
    assert!(!CurrentActor { actor: mailbox.number, awaited_by: 0 }.scope(|| waits(&mailbox)));
    mailbox.stop();
    let state = mailbox.state.lock();
    assert!(state.status == Status::Opening && (state.queued, state.waiting()) == (0, 1));
}

#[tokio::test]
async fn an_interrupt_does_not_reach_the_next_incarnation_and_a_kill_does() {
    let mut inbox = Inbox::new(TestMailbox::new(1));
    inbox.mailbox.interrupt(&StopReason::Sibling);
    inbox.mailbox.clear_interrupt();
    assert!(take(&mut inbox).await.is_none() && !inbox.mailbox.is_killed());
    inbox.mailbox.kill();
    inbox.mailbox.clear_interrupt();
    assert!(take(&mut inbox).await.is_some() && inbox.mailbox.is_killed());
}

#[tokio::test]
async fn a_notice_that_is_put_back_stays_and_takes_no_room() {
    let mut inbox = Inbox::new(TestMailbox::new(1));
    waits(&inbox.mailbox);
    inbox.mailbox.notify(Exit { actor: inbox.mailbox.id(), reason: StopReason::Stopped, linked: false });
    take(&mut inbox).await;
    inbox.put_back();
    let state = inbox.mailbox.state.lock();
    assert_eq!((state.queue.len(), state.queued), (1, 0));
}

#[test]
fn a_message_that_was_lost_to_a_panic_while_it_was_picked_frees_its_room() {
    let mut inbox = Inbox::new(TestMailbox::new(1));
    waits(&inbox.mailbox);
    let pick = |_| -> Result<(), Ping> { std::panic::resume_unwind(Box::new(())) };
    assert!(platform::catch_panic(|| inbox.poll_next_if(None, pick)).is_err());
    inbox.put_back();
    assert!(!inbox.mailbox.has_backlog());
}

#[tokio::test(start_paused = true)]
async fn a_buffer_is_freed_once_a_period_has_used_a_quarter_of_it_or_less() {
    let mut inbox = Inbox::new(TestMailbox::new(64));
    for (messages, slots) in [(16, 16), (5, 16), (4, 0), (4, 4), (0, 4), (0, 4)] {
        burst(&mut inbox, messages).await;
        assert_eq!(slots_a_second_later(&mut inbox).await, slots, "after {messages}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_wait_queue_is_freed_too() {
    let mut inbox = Inbox::new(TestMailbox::new(1));
    burst(&mut inbox, 20).await;
    slots_a_second_later(&mut inbox).await;
    assert_eq!(slots_a_second_later(&mut inbox).await, 0);
}
