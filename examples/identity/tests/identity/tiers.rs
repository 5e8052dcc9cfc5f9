//! One actor's source under both features.

use identity::keeper::{Keeper, KeeperMsg};

#[cfg(not(feature = "multi-thread"))]
type Pointer<T> = std::rc::Rc<T>;
#[cfg(feature = "multi-thread")]
type Pointer<T> = std::sync::Arc<T>;

#[tokio::test]
async fn m09_the_actor_holds_the_pointer_of_its_tier_and_a_reader_keeps_its_copy() {
    bombay::run(async {
        let keeper = bombay::spawn(Keeper::default());
        let before: Pointer<_> = keeper.ask(KeeperMsg::Read).await.unwrap();
        assert_eq!(Pointer::strong_count(&before), 2);
        let inception = crate::cases::messages("inception alone").remove(0);
        keeper.ask(|reply| KeeperMsg::Accept(inception, reply)).await.unwrap().unwrap();
        let after = keeper.ask(KeeperMsg::Read).await.unwrap();
        assert_eq!([before.version().get(), after.version().get()], [0, 1]);
    })
    .await;
}

#[cfg(feature = "multi-thread")]
mod m09_both_tiers {
    use std::path::Path;
    use std::process::Command;

    /// Runs an example in a build of its own, because `multi-thread` would win in this one.
    fn under_single_thread(example: &str) -> String {
        let output = Command::new(env!("CARGO"))
            .args(["run", "--quiet", "--package", "identity", "--example", example])
            .args(["--no-default-features", "--features", "single-thread,cli"])
            .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tiers"))
            .env("CARGO_INCREMENTAL", "0")
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().replace("\r\n", "\n")
    }

    #[test]
    fn keri_identity_actor_compiles_and_runs_on_both_tiers() {
        let threaded = trybuild::TestCases::new();
        threaded.pass("examples/tour.rs");
        threaded.compile_fail("tests/refused/rc_actor.rs");
        drop(threaded);

        let expected = include_str!("../../output/tour.txt").replace("\r\n", "\n");
        assert_eq!(under_single_thread("tour"), expected.replace("holds an Arc", "holds an Rc"));
    }
}
