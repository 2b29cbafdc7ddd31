//! Checks that no module uses one from a layer above its own, and that `libc` stays in the runtime's lowest layer.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use proc_macro2::{TokenStream, TokenTree};
use xshell::Shell;

use crate::workspace::files_under;

/// A module whose children are layers.
struct Stack {
    /// The source folder of its crate, and its path there.
    source: &'static str,
    module: &'static [&'static str],
    /// Lowest first.
    layers: &'static [&'static str],
    /// The crates that only the lowest layer may use.
    lowest_only: &'static [&'static str],
}

const STACKS: &[Stack] = &[
    Stack {
        source: "runtime/src",
        module: &["engine"],
        layers: &["platform", "recording", "registry", "thread", "policy", "entry", "writer", "lifecycle"],
        lowest_only: &["libc", "windows_sys", "core_affinity"],
    },
    Stack {
        source: "analysis/src",
        module: &[],
        // `testing` makes the traces of the unit tests.
        layers: &[
            "util", "testing", "trace", "symbols", "walk", "model", "inlining", "report", "export",
            "timeline",
        ],
        lowest_only: &[],
    },
];

pub(crate) fn check(sh: &Shell) -> Result<()> {
    let mut faults = Vec::new();
    for stack in STACKS {
        let source = sh.current_dir().join(stack.source);
        let files = files_under(sh, &source.join(stack.module.join("/")))?;
        ensure!(files.len() > stack.layers.len(), "{} has moved", stack.source);
        for file in files.iter().filter(|file| file.extension().is_some_and(|it| it == "rs")) {
            let name = file.strip_prefix(&source)?;
            let found =
                stack.faults_in(name, &sh.read_file(file)?).with_context(|| file.display().to_string())?;
            faults.extend(
                found.into_iter().map(|fault| format!("\n    {}/{}: {fault}", stack.source, name.display())),
            );
        }
    }
    ensure!(faults.is_empty(), "these break the order of the layers:{}", faults.concat());
    Ok(())
}

impl Stack {
    /// What is wrong with the `text` of the source file `name`.
    fn faults_in(&self, name: &Path, text: &str) -> Result<Vec<String>> {
        let name = name.with_extension("");
        let parts = name.iter().map(|part| part.to_string_lossy().into_owned());
        let module: Vec<String> = parts.filter(|part| part != "mod" && part != "lib").collect();
        let rank = |layer: &String| self.layers.iter().position(|known| known == layer);
        // The module that holds the layers may use them all.
        let Some(layer) = module.get(self.module.len()) else { return Ok(Vec::new()) };
        let own = rank(layer).with_context(|| format!("`{layer}` is in no layer: add it to {}", file!()))?;
        let Ok(tokens) = text.parse() else { bail!("it does not parse") };
        let mut paths = Vec::new();
        collect_paths(tokens, &module, &[], &mut paths);
        paths.retain(|path| match &path[..] {
            [root, inside @ ..]
                if root == "crate" && inside.iter().take(self.module.len()).eq(self.module) =>
            {
                // A name that is no layer is a re-export, which could come from any.
                inside.get(self.module.len()).is_some_and(|used| rank(used).is_none_or(|used| used > own))
            }
            [root, ..] => own != 0 && self.lowest_only.contains(&root.as_str()),
            [] => false,
        });
        Ok(paths.iter().map(|path| format!("`{layer}` uses `{}`", path.join("::"))).collect())
    }
}

/// Adds each path in `tokens` to `paths`, with `super` resolved. They are in `module`, and in a list after `prefix::`.
fn collect_paths(tokens: TokenStream, module: &[String], prefix: &[String], paths: &mut Vec<Vec<String>>) {
    let (mut path, mut colons, mut words) = (Vec::new(), 0, Vec::new());
    for token in tokens {
        match &token {
            TokenTree::Punct(mark) if mark.as_char() == ':' => {
                colons += 1;
                continue;
            }
            TokenTree::Ident(word) => {
                if colons != 2 {
                    paths.push(std::mem::replace(&mut path, prefix.to_vec()));
                }
                if word == "super" && path.is_empty() {
                    path = [&["crate".to_owned()], module].concat();
                }
                if word == "super" {
                    drop(path.pop())
                } else {
                    path.push(word.to_string())
                }
                words.push(word.to_string());
            }
            // `pub(super)` uses nothing.
            TokenTree::Group(_) if words.last().is_some_and(|word| word == "pub") => path.clear(),
            TokenTree::Group(list) if colons == 2 => {
                collect_paths(list.stream(), module, &std::mem::take(&mut path), paths)
            }
            TokenTree::Group(block) => {
                let inline_module =
                    words.last_chunk().filter(|[keyword, _]| keyword == "mod").map(|[_, name]| name.clone());
                collect_paths(block.stream(), &[module, inline_module.as_slice()].concat(), &[], paths);
            }
            TokenTree::Punct(_) | TokenTree::Literal(_) => {}
        }
        if !matches!(token, TokenTree::Ident(_)) {
            words.clear();
        }
        colons = 0;
    }
    paths.push(path);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(file: &str, text: &str) -> usize {
        STACKS[0].faults_in(Path::new(file), text).unwrap().len()
    }

    #[test]
    fn a_use_of_a_higher_layer_is_found_however_it_is_written() {
        for text in [
            "use crate::engine::writer::run;",
            "use crate::{Error, engine::{platform, policy::word}};",
            "use super::super::entry;",
            "fn f() { say!(crate::engine::lifecycle::stop()) }",
            "mod tests { use super::super::super::writer; }",
            "use crate::engine::is_enabled;",
            "const FULL: i32 = libc::ENOSPC;",
        ] {
            assert_eq!(faults("engine/thread/state.rs", text), 1, "{text}");
        }
        assert_eq!(faults("engine/thread/mod.rs", "use super::writer;"), 1);
        assert!(STACKS[0].faults_in(Path::new("engine/extra.rs"), "").is_err());
    }

    #[test]
    fn its_own_layer_and_lower_ones_are_allowed() {
        let text = "use super::host; use crate::engine::{platform::file, thread}; // crate::engine::writer
            pub(super) fn writer(entry: crate::Error) {} mod tests { use super::super::ids; }";
        assert_eq!(faults("engine/thread/state.rs", text), 0);
        assert_eq!(faults("engine/platform/file.rs", "use libc::open;"), 0);
    }
}
