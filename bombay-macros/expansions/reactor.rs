#[saga(name = "letters", sends(Mailer: [SendLetter]))]
impl Letters {
    #[on(Fine)]
    fn issued(recorded: &Recorded<Fine>, next: &mut Intents<Self>) {
        next.send(&recorded.id, SendLetter);
    }
}
