//! A seeded stand-in for the card processor's daily feed.

const MERCHANTS: [&str; 10] = [
    "Northgate Market",
    "Harbour Fuel",
    "City Rail",
    "Corner Cafe",
    "Elm Street Pharmacy",
    "Grand Hotel",
    "Skyway Air",
    "Page and Quill",
    "Riverside Market",
    "Oak Hardware",
];

#[derive(Clone, Copy)]
pub struct Payment {
    pub reference: u64,
    pub account: usize,
    pub merchant: &'static str,
    pub cents: i64,
}

pub struct Feed {
    state: u64,
    accounts: u64,
    last: Option<Payment>,
}

impl Feed {
    pub fn new(seed: u64, accounts: usize) -> Self {
        Self { state: seed, accounts: accounts as u64, last: None }
    }

    fn draw(&mut self) -> u64 {
        self.state ^= self.state << 13;
        self.state ^= self.state >> 7;
        self.state ^= self.state << 17;
        self.state
    }
}

impl Iterator for Feed {
    type Item = Payment;

    fn next(&mut self) -> Option<Payment> {
        // Now and then the processor sends a payment again.
        if self.last.is_some() && self.draw().is_multiple_of(200) {
            return self.last;
        }
        self.last = Some(Payment {
            reference: self.draw(),
            account: (self.draw() % self.accounts) as usize,
            merchant: MERCHANTS[self.draw() as usize % MERCHANTS.len()],
            cents: 100 + (self.draw() % 25_000) as i64,
        });
        self.last
    }
}
