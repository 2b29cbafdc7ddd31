use flightline::traced;

#[traced(level = "info")]
fn unknown() {}

#[traced(name = "a", name = "b")]
fn twice() {}

#[traced(name)]
fn name_without_text() {}

#[traced(name = 5)]
fn name_that_is_no_string() {}

#[traced(name = "")]
fn empty_name() {}

#[traced(caller = true)]
fn caller_with_value() {}

#[traced(skip(x))]
fn skip_with_list(x: u8) -> u8 {
    x
}

#[traced(skip, caller)]
fn skipped_with_options() {}

#[traced(crate = "flightline")]
fn crate_as_text() {}

// The items are still there, so using them adds no error.
fn main() {
    unknown();
}
