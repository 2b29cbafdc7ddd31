//! Each kind of function, with an example that rustdoc must still find.

/// ```
/// ```
#[flightline::traced]
pub fn plain() {}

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
