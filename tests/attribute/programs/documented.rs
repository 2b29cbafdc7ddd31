//! Each kind of function, with an example that rustdoc must still find.

/// ```
/// ```
#[flightline::traced]
pub fn plain(number: u32) -> u32 {
    number + 1
}

/// ```
/// ```
#[flightline::traced]
pub async fn asynchronous() {}

/// ```
/// ```
#[flightline::traced]
#[track_caller]
pub fn with_caller() {}

pub struct Type;

#[flightline::traced]
impl Type {
    /// ```
    /// ```
    pub fn method(&self) {}
}
