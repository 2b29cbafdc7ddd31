//! Each mistake in using the attribute gets one clear error, on the token that is wrong.

#[test]
fn mistakes_are_reported_on_their_tokens() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
