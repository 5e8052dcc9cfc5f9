//! A stand-in for the credit bureau or the payment API, which can be slow or fail. It keeps its books in memory.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::domain::loan::LoanId;
use crate::domain::partners::{Pay, Reference, Reverse};

/// What goes wrong with one request.
#[derive(Clone, Copy, Default)]
pub enum Mishap {
    #[default]
    None,
    FailsBefore,
    /// The request is carried out, and its answer is an error.
    FailsAfter,
    /// The request is carried out after this time, even if its sender has gone by then.
    ArrivesLate(Duration),
    AnswersLate(Duration),
}

#[derive(Default)]
pub struct StandIn {
    books: Mutex<Books>,
    /// The mishaps of the next requests.
    planned: Mutex<VecDeque<Mishap>>,
    /// The share of the other requests that fail, and the most that they are late by.
    fails: f64,
    delay: Duration,
}

/// Each payment by its key. It is `None` once it has been reversed, which can happen before it comes.
type Books = HashMap<String, Option<(LoanId, u32, Reference)>>;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl StandIn {
    pub fn unreliable(fails: f64, delay: Duration) -> Self {
        Self { fails, delay, ..Self::default() }
    }

    /// Empties the books, and plans the mishaps of the next requests.
    pub fn reset(&self, mishaps: impl IntoIterator<Item = Mishap>) {
        (*lock(&self.books), *lock(&self.planned)) = (Books::new(), mishaps.into_iter().collect());
    }

    /// The euros that have been paid for `loan`, and not reversed.
    pub fn paid_to(&self, loan: &LoanId) -> u32 {
        lock(&self.books).values().flatten().filter(|(to, ..)| to == loan).map(|(_, euros, _)| euros).sum()
    }

    /// Serves HTTP in the background, and returns the URL.
    pub fn serve(self: &Arc<Self>, listener: TcpListener) -> std::io::Result<String> {
        let url = format!("http://{}", listener.local_addr()?);
        let answer = async |State(stand_in): State<Arc<Self>>, uri: Uri, Json(body)| {
            stand_in.answer(uri.path().into(), body).await.map(Json)
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer).with_state(self.clone())).into_future());
        Ok(url)
    }

    pub async fn answer(self: &Arc<Self>, path: String, body: Value) -> Result<Value, StatusCode> {
        let planned = lock(&self.planned).pop_front();
        match planned.unwrap_or_else(|| self.random_mishap()) {
            Mishap::None => self.carry_out(&path, body),
            Mishap::FailsBefore => Err(StatusCode::SERVICE_UNAVAILABLE),
            Mishap::FailsAfter => self.carry_out(&path, body).and(Err(StatusCode::BAD_GATEWAY)),
            Mishap::ArrivesLate(delay) => {
                let this = self.clone();
                let arriving = tokio::spawn(async move {
                    tokio::time::sleep(delay).await;
                    this.carry_out(&path, body)
                });
                arriving.await.unwrap_or(Err(StatusCode::INTERNAL_SERVER_ERROR))
            }
            Mishap::AnswersLate(delay) => {
                let answer = self.carry_out(&path, body);
                tokio::time::sleep(delay).await;
                answer
            }
        }
    }

    fn random_mishap(&self) -> Mishap {
        let delay = self.delay.mul_f64(fastrand::f64());
        match (fastrand::f64() < self.fails, fastrand::bool()) {
            (true, true) => Mishap::FailsBefore,
            (true, false) => Mishap::FailsAfter,
            _ if delay.is_zero() => Mishap::None,
            (false, true) => Mishap::ArrivesLate(delay),
            (false, false) => Mishap::AnswersLate(delay),
        }
    }

    fn carry_out(&self, path: &str, body: Value) -> Result<Value, StatusCode> {
        let (mut books, bad) = (lock(&self.books), |_| StatusCode::BAD_REQUEST);
        match path {
            // An application whose id ends in 9 has a low score, so that a trial can show one.
            "/scores" => Ok(json!(if body.as_str().is_some_and(|loan| loan.ends_with('9')) { 350 } else { 700 })),
            "/payments" => {
                let (loan, Pay { payment, euros }) = serde_json::from_value(body).map_err(bad)?;
                let next = Reference(books.len() as u32 + 1);
                Ok(json!(
                    books.entry(payment).or_insert(Some((loan, euros, next))).as_ref().map(|(.., reference)| reference)
                ))
            }
            "/reversals" => {
                let Reverse { payment } = serde_json::from_value(body).map_err(bad)?;
                books.insert(payment, None);
                Ok(Value::Null)
            }
            _ => Err(StatusCode::NOT_FOUND),
        }
    }
}
