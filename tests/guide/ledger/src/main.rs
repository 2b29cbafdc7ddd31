//! Posts a day of card payments and checks that the books balance.

mod books;
mod feed;

use std::collections::HashSet;

use books::Books;
use feed::{Feed, Payment};

const SEED: u64 = 0x2545_f491_4f6c_dd1d;
const ACCOUNTS: usize = 5_000;
const PAYMENTS: usize = 3_500_000;
/// The processor never resends a payment later than this many others.
const RESEND_WINDOW: usize = 2_048;

/// Turns away payments that were already delivered.
#[derive(Default)]
struct Intake {
    known: HashSet<u64>,
    recent: Vec<u64>,
    rejected: usize,
}

impl Intake {
    fn admit(&mut self, payment: &Payment) -> bool {
        if !self.known.insert(payment.reference) {
            self.rejected += 1;
            return false;
        }
        if let Some(expired) = self.advance(payment.reference) {
            self.known.remove(&expired);
        }
        true
    }

    fn advance(&mut self, reference: u64) -> Option<u64> {
        self.recent.push(reference);
        (self.recent.len() > RESEND_WINDOW).then(|| self.recent.remove(0))
    }
}

fn main() {
    let mut intake = Intake::default();
    let mut books = Books::open(ACCOUNTS);
    for payment in Feed::new(SEED, ACCOUNTS).take(PAYMENTS) {
        if intake.admit(&payment) {
            books.post(&payment);
        }
    }
    println!(
        "posted {}, rejected {}, fees {}, imbalance {}",
        PAYMENTS - intake.rejected,
        intake.rejected,
        books.fees(),
        books.imbalance()
    );
}
