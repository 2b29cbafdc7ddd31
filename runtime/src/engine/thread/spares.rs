//! Memory that the writer gets ready for threads to come. Mapping it and its page faults are most of a first call's cost.

use super::memory::ThreadMemory;
use crate::engine::platform::fork::per_process;
use crate::engine::platform::lock::Lock;
use crate::engine::recording::persist;
use crate::engine::recording::settings::Settings;

const MOST: usize = 16;

per_process! {
    /// Each with the recording that it is for. Traced threads never wait for the lock.
    static SPARES: Lock<[Option<(u32, ThreadMemory)>; MOST]> = Lock::new([const { None }; MOST]);
}

pub(super) fn take(recording: u32) -> Option<ThreadMemory> {
    let is_wanted = |spare: &mut (u32, _)| spare.0 == recording;
    SPARES.try_lock()?.iter_mut().find_map(|spare| spare.take_if(is_wanted)).map(|(_, memory)| memory)
}

/// Gets ready for as many threads as have just `arrived`.
pub(crate) fn replenish(settings: &Settings, recording: u32, arrived: usize) {
    // A persisted ring is its thread's own file, and under `ulimit -v` the program may need the addresses.
    if arrived == 0 || persist::is_on() || settings.is_address_space_limited {
        return;
    }
    let ready = SPARES.lock().iter().flatten().count();
    for _ in ready..arrived.min(MOST) {
        let Ok(memory) = ThreadMemory::touched(settings) else { return };
        SPARES.lock().iter_mut().find(|spare| spare.is_none()).map(|free| free.insert((recording, memory)));
    }
}

pub(crate) fn release() {
    SPARES.lock().fill_with(|| None);
}
