//! Models of the reply port: an answer or a drop always wakes the asker, and no answer leaks.

use std::sync::Arc;

use bombay_runtime::{NoReply, Reply};
use loom::future::block_on;
use loom::{model, thread};

use crate::poll_once;

#[test]
fn m03_an_answer_wakes_the_latest_poll_after_an_earlier_one_was_cancelled() {
    model(|| {
        let (reply, mut answer) = Reply::channel();
        thread::spawn(|| reply.send(7));
        let answered = match poll_once(&mut answer) {
            std::task::Poll::Ready(answered) => answered,
            std::task::Poll::Pending => block_on(answer),
        };
        assert_eq!(answered, Ok(7));
    });
}

#[test]
fn m03_a_dropped_port_wakes_the_asker() {
    model(|| {
        let (reply, answer) = Reply::<u8>::channel();
        thread::spawn(|| drop(reply));
        assert_eq!(block_on(answer), Err(NoReply));
    });
}

#[test]
fn m03_an_answer_that_races_the_askers_cancellation_is_freed() {
    model(|| {
        let (value, (reply, mut answer)) = (Arc::new(()), Reply::channel());
        let sent = value.clone();
        let handler = thread::spawn(|| reply.send(sent));
        drop((poll_once(&mut answer), answer));
        handler.join().unwrap();
        assert_eq!(Arc::strong_count(&value), 1);
    });
}
