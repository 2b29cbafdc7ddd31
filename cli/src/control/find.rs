//! Finds the processes that take control, and says why one does not.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use flightline_format::control::{SOCKET_PREFIX, request};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::client::{Listener, Request, Status, block_on};

/// Well below the usual limit on descriptors.
const CONNECTIONS_AT_ONCE: usize = 128;

/// The names of our sockets in the network namespace of `process`, each with the pid that it claims.
fn socket_names(process: &str) -> Result<BTreeSet<(u32, String)>> {
    let path = format!("/proc/{process}/net/unix");
    let table = fs::read(&path).with_context(|| format!("cannot read {path}"))?;
    let named = |line: &str| {
        let name = line.split_whitespace().nth(7)?.strip_prefix('@')?;
        Some((name.strip_prefix(SOCKET_PREFIX)?.split_once('/')?.0.parse().ok()?, name.to_owned()))
    };
    Ok(String::from_utf8_lossy(&table).lines().filter_map(named).collect())
}

/// The numbers on one line of a process's `status`.
fn status_numbers(pid: u32, field: &str) -> Option<Vec<u32>> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    line.split_whitespace().map(|number| number.parse().ok()).collect()
}

/// A process's real, effective and saved user.
pub(crate) fn users_of(pid: u32) -> Option<[u32; 3]> {
    status_numbers(pid, "Uid")?.first_chunk().copied()
}

/// Asks the listeners behind `names` for their status, all at once, but only those of `pid` if that is given.
fn ask_all(names: impl Iterator<Item = String>, pid: Option<u32>) -> Result<Vec<(Listener, Result<Status>)>> {
    block_on(async {
        let turns = Arc::new(Semaphore::new(CONNECTIONS_AT_ONCE));
        let ask = |(index, name): (usize, String)| {
            let turns = Arc::clone(&turns);
            async move {
                let _turn = turns.acquire().await;
                let reached = Listener::reach(&name).await.ok();
                let (listener, stream) =
                    reached.filter(|(listener, _)| pid.is_none_or(|pid| listener.pid == pid))?;
                let status = listener.exchange(stream, &Request::new(request::STATUS)).await;
                Some((index, (listener, status)))
            }
        };
        let mut answers = Vec::from_iter(
            JoinSet::from_iter(names.enumerate().map(ask)).join_all().await.into_iter().flatten(),
        );
        answers.sort_by_key(|(index, (listener, _))| (listener.pid, *index));
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    })
}

/// Every listener that answers this user.
pub(crate) fn all_listeners() -> Result<Vec<(Listener, Status)>> {
    let answers = ask_all(socket_names("self")?.into_iter().map(|(_, name)| name), None)?;
    Ok(answers.into_iter().filter_map(|(listener, status)| Some((listener, status.ok()?))).collect())
}

/// The listeners of a process, or of the one that has a thread with this id. There is at least one.
pub(crate) fn listeners_of(id: u32) -> Result<Vec<(Listener, Status)>> {
    let pid = status_numbers(id, "Tgid").and_then(|ids| ids.first().copied());
    let pid = pid.with_context(|| {
        format!("there is no process {id}; `flightline control` lists those that take control")
    })?;
    // In a container it knows itself by another id.
    let own_pid = status_numbers(pid, "NStgid").and_then(|ids| ids.last().copied()).unwrap_or(pid);
    let names_in = |process: &str| {
        let names = socket_names(process)?.into_iter();
        anyhow::Ok(Vec::from_iter(names.filter(|&(claimed, _)| claimed == own_pid).map(|(_, name)| name)))
    };
    let names = names_in("self")?;
    let answers = ask_all(names.iter().cloned(), Some(pid))?;
    if !answers.is_empty() {
        answers.into_iter().map(|(listener, status)| Ok((listener, status?))).collect()
    } else if names_in(&pid.to_string()).is_ok_and(|its_own| its_own.iter().any(|name| !names.contains(name)))
    {
        Err(anyhow!(
            "process {pid} is in another network namespace: run this command in its container, or under `nsenter --net --target {pid}`"
        ))
    } else {
        Err(explain_absence(pid))
    }
}

fn explain_absence(pid: u32) -> anyhow::Error {
    let read = |file: &str| fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let has_variable = read("environ").split(|&byte| byte == 0).any(|entry| entry == b"FLIGHTLINE_CONTROL=1");
    let name = String::from_utf8_lossy(read("comm").trim_ascii_end()).into_owned();
    let advice = if has_variable {
        "it has FLIGHTLINE_CONTROL=1, so it is not built with Flightline, or has said why on its stderr, or was forked and \
         has yet to make a traced call, or has put itself under a seccomp filter"
    } else {
        "it must be built with Flightline, and started with FLIGHTLINE_CONTROL=1"
    };
    anyhow!(
        "process {pid} ({name}) does not take control: {advice}; `flightline control` lists those that do"
    )
}
