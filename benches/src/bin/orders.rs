//! A batch of orders is parsed, priced, ranked and reported, for `cargo xtask bench-gate`.
//!
//! With the argument `slower`, `rank` does 30% more of the same work.

use std::collections::HashMap;
use std::fmt::Write;
use std::hint::black_box;

use flightline::traced;

const BATCHES: u64 = 100;
const ORDERS_IN_BATCH: u64 = 1000;
/// `rank` sorts the orders of each region apart.
const REGIONS: usize = 10;

#[derive(Clone, Copy)]
struct Order {
    customer: u64,
    cents: u64,
}

#[traced]
fn receive(batch: u64) -> String {
    let mut text = String::new();
    for number in batch * ORDERS_IN_BATCH..(batch + 1) * ORDERS_IN_BATCH {
        let random = number.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(number | 1);
        _ = writeln!(text, "{},{}", (random >> 20) % 20_000, (random >> 40) % 100_000);
    }
    text
}

#[traced]
fn parse(text: &str) -> Vec<Order> {
    let order = |line: &str| {
        let (customer, cents) = line.split_once(',')?;
        Some(Order { customer: customer.parse().ok()?, cents: cents.parse().ok()? })
    };
    text.lines().filter_map(order).collect()
}

#[traced]
fn book(orders: &[Order], balances: &mut HashMap<u64, u64>) {
    orders.iter().for_each(|order| *balances.entry(order.customer).or_default() += order.cents);
}

/// The customer with the median order of each region, for `regions` regions. More than there are go round again.
#[traced]
fn rank(orders: &[Order], regions: usize) -> Vec<u64> {
    let median = |(turn, region): (usize, &[Order])| {
        let mut sorted = region.to_vec();
        // Another key for each turn, or the processor would predict the branches of a second one.
        sorted.sort_by_cached_key(|order| (order.cents ^ (turn as u64 * 0x2f35)).to_string());
        sorted[sorted.len() / 2].customer
    };
    orders.chunks(orders.len() / REGIONS).cycle().take(regions).enumerate().map(median).collect()
}

#[traced]
fn report(customers: &[u64], balances: &HashMap<u64, u64>) -> String {
    let line = |customer: &u64| format!("{customer}: {:.2}\n", balances[customer] as f64 / 100.0);
    customers.iter().take(REGIONS).map(line).collect()
}

#[traced]
fn checksum(text: &str) -> u32 {
    text.bytes().fold(0, |sum: u32, byte| sum.wrapping_mul(31).wrapping_add(byte.into()))
}

#[traced]
fn handle(batch: u64, regions: usize, balances: &mut HashMap<u64, u64>) {
    let text = receive(batch);
    let orders = parse(&text);
    book(&orders, balances);
    black_box((report(&rank(&orders, regions), balances), checksum(&text)));
}

fn main() {
    let is_slower = std::env::args().nth(1).is_some_and(|argument| argument == "slower");
    let regions = if is_slower { REGIONS * 13 / 10 } else { REGIONS };
    let mut balances = HashMap::new();
    (0..BATCHES).for_each(|batch| handle(batch, regions, &mut balances));
}
