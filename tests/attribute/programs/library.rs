//! A library without `std`, in which no lint fires.

#![no_std]
#![forbid(unsafe_code, missing_docs, unused, unused_qualifications, unreachable_pub)]

extern crate flightline as renamed;

use renamed::traced;

/// Numbers.
#[renamed::traced(crate = renamed)]
pub mod numbers {
    /// A total.
    pub struct Total(pub u32);

    impl Total {
        /// Adds.
        pub fn add(&mut self, amount: u32) {
            const LIMIT: u32 = 100;
            self.0 = LIMIT.min(self.0 + amount);
        }

        /// Clears.
        #[renamed::traced(caller, args(reason))]
        pub fn clear(&mut self, reason: &str) {
            let _span = renamed::span!("clearing");
            self.0 = 0;
        }
    }
}

/// The attribute is in scope inside a traced module, however often it is imported.
#[traced(crate = renamed)]
pub mod not_imported {
    /// Nothing.
    #[traced(skip)]
    pub fn nothing() {}

    /// Further in.
    pub mod nested {
        /// Nothing.
        #[traced(name = "nested")]
        pub fn nothing() {}
    }
}

/// By name.
#[traced(crate = renamed)]
pub mod imported {
    use renamed::traced;

    /// Nothing.
    #[traced(skip)]
    pub fn nothing() {}
}

/// By a glob.
#[traced(crate = renamed)]
pub mod globbed {
    #[allow(clippy::wildcard_imports)]
    use super::*;

    /// Nothing.
    #[traced(skip)]
    pub fn nothing() {}
}
