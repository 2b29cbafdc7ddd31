//! Only Linux has sleds.

pub(crate) const EXAMPLES: &str = "It needs Linux.";

pub(crate) fn print_arguments() -> anyhow::Result<()> {
    anyhow::bail!("the runtime for clang's sleds needs Linux")
}
