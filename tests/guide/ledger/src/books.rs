//! Accounts, their tariffs and what they owe.

use std::collections::BTreeMap;

use crate::feed::Payment;

#[derive(Clone)]
struct Tariff {
    basis_points: i64,
    minimum: i64,
    partners: Vec<String>,
}

impl Tariff {
    fn new(basis_points: i64, minimum: i64, partners: &[&str]) -> Self {
        Self { basis_points, minimum, partners: partners.iter().map(|name| name.to_string()).collect() }
    }
}

struct Account {
    plan: usize,
    balance: i64,
}

pub struct Books {
    accounts: Vec<Account>,
    standard: Tariff,
    plans: BTreeMap<usize, Tariff>,
    turnover: BTreeMap<&'static str, i64>,
    fees: i64,
}

impl Books {
    pub fn open(accounts: usize) -> Self {
        Self {
            accounts: (0..accounts).map(|number| Account { plan: number % 5, balance: 0 }).collect(),
            standard: Tariff::new(150, 20, &["Northgate Market", "Corner Cafe", "City Rail", "Oak Hardware"]),
            plans: BTreeMap::from([
                (1, Tariff::new(90, 10, &["Skyway Air", "Grand Hotel", "City Rail", "Harbour Fuel"])),
                (2, Tariff::new(60, 5, &["Page and Quill", "Corner Cafe", "City Rail", "Riverside Market"])),
            ]),
            turnover: BTreeMap::new(),
            fees: 0,
        }
    }

    fn tariff(&self, account: usize) -> Tariff {
        self.plans.get(&self.accounts[account].plan).unwrap_or(&self.standard).clone()
    }

    /// Payments to a tariff's partners carry no fee.
    fn fee(&self, payment: &Payment) -> i64 {
        let tariff = self.tariff(payment.account);
        if tariff.partners.iter().any(|name| name == payment.merchant) {
            return 0;
        }
        (payment.cents * tariff.basis_points / 10_000).max(tariff.minimum)
    }

    pub fn post(&mut self, payment: &Payment) {
        let fee = self.fee(payment);
        self.accounts[payment.account].balance -= payment.cents + fee;
        *self.turnover.entry(payment.merchant).or_default() += payment.cents;
        self.fees += fee;
    }

    pub fn fees(&self) -> i64 {
        self.fees
    }

    /// Zero when every debit has its credit.
    pub fn imbalance(&self) -> i64 {
        let debits: i64 = self.accounts.iter().map(|account| account.balance).sum();
        debits + self.turnover.values().sum::<i64>() + self.fees
    }
}
