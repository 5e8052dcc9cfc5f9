//! What `#[derive(Msg)]` accepts, and how it stores each variant.

use std::convert::Infallible;

use bombay::{Actor, ActorRef, Context, Msg, Reply};
use bombay_macros::Msg;

fn round_trip<M: Msg + Clone + PartialEq + std::fmt::Debug>(message: M) {
    assert_eq!(M::unpack(message.clone().pack()), message);
}

fn boxed<M: Msg>() -> Vec<&'static str> {
    M::VARIANTS.iter().filter(|variant| variant.boxed).map(|variant| variant.name).collect()
}

#[derive(Msg, Clone, PartialEq, Debug)]
#[allow(clippy::large_enum_variant)]
enum Mixed {
    Unit,
    Pair(u32, u64),
    Named {
        r#type: u8,
    },
    Load([u8; 4096]),
    Nested(Box<Self>),
    #[cfg(any())]
    Absent(Missing),
}

#[test]
fn m04_a_4_kb_variant_is_boxed_alone_and_leaves_the_slot_small() {
    assert!(size_of::<<Mixed as Msg>::Slot>() <= 32);
    assert_eq!(boxed::<Mixed>(), ["Load"]);
    assert_eq!(Mixed::VARIANTS[3].bytes, 4096);
    round_trip(Mixed::Unit);
    round_trip(Mixed::Pair(1, 2));
    round_trip(Mixed::Named { r#type: 3 });
    round_trip(Mixed::Load([4; 4096]));
    round_trip(Mixed::Nested(Box::new(Mixed::Unit)));
}

#[test]
fn m04_the_budget_is_the_largest_size_that_stays_inline() {
    const BUDGET: usize = 16;

    #[derive(Msg)]
    #[msg(budget = BUDGET, slot = 24, crate = bombay_runtime)]
    enum Edges {
        At([u8; 16]),
        Over([u8; 17]),
        #[msg(boxed)]
        Forced(u8),
    }
    assert_eq!(boxed::<Edges>(), ["Over", "Forced"]);

    #[derive(Msg)]
    enum ByDefault {
        At([u8; 64]),
        Over([u8; 65]),
    }
    assert_eq!(boxed::<ByDefault>(), ["Over"]);

    #[derive(Msg)]
    #[msg(strict)]
    enum Strict {
        At([u128; 4]),
        Also([u128; 4]),
        #[msg(boxed)]
        Marked([u8; 65]),
    }
    assert_eq!(boxed::<Strict>(), ["Marked"]);
}

#[test]
fn parameters_lifetimes_and_bounds_carry_through() {
    #[derive(Msg, Clone, PartialEq, Debug)]
    enum Generic<'a, T: Clone, const N: usize = 2>
    where
        T: PartialEq,
    {
        Inline(T, &'a str),
        #[msg(boxed)]
        Marked([T; N]),
        Measured([u8; 100]),
        Nested(Vec<Self>),
    }
    assert_eq!(boxed::<Generic<u8>>(), ["Marked", "Measured"]);
    round_trip(Generic::<u8>::Inline(1, "one"));
    round_trip(Generic::Marked([7_u64; 100]));
}

#[test]
fn an_enum_may_be_empty_local_to_a_constant_or_hold_its_own_actor() {
    const VARIANTS: usize = {
        #[derive(Msg)]
        enum Never {}
        Never::VARIANTS.len()
    };
    assert_eq!(VARIANTS, 0);

    struct Peer;
    #[derive(Msg)]
    enum PeerMsg {
        Meet(ActorRef<Peer>, Reply<Self>),
    }
    impl Actor for Peer {
        type Msg = PeerMsg;
        type Error = Infallible;
        async fn handle(&mut self, _: PeerMsg, _: &mut Context<Self>) -> Result<(), Infallible> {
            Ok(())
        }
    }
    assert_eq!(PeerMsg::VARIANTS[0].bytes, 2 * size_of::<usize>());
}
