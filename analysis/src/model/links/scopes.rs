//! Which flows a thread is following.
//!
//! A guard may be held across an await, and the thread then goes on to other work with no event to say so. So a scope
//! also ends with the call that it is in, and with a poll directly in it that leaves its task pending.

/// The open scopes, outermost first. Each has the id that it follows, the number of calls around it, and a value.
#[derive(Debug)]
pub(super) struct Scopes<T>(Vec<(u64, u32, T)>);

impl<T> Default for Scopes<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy> Scopes<T> {
    /// Only guards that were forgotten make more.
    const MOST: usize = 64;

    /// It gives the scope that has to make way, if one does.
    pub(super) fn begin(&mut self, id: u64, depth: u32, value: T) -> Option<T> {
        self.0.push((id, depth, value));
        (self.0.len() > Self::MOST).then(|| self.0.remove(0).2)
    }

    pub(super) fn end(&mut self, id: u64) -> Option<T> {
        let at = self.0.iter().rposition(|scope| scope.0 == id)?;
        Some(self.0.remove(at).2)
    }

    /// The innermost.
    pub(super) fn current(&self) -> Option<T> {
        self.0.last().map(|scope| scope.2)
    }

    /// The one that a call at `depth` would be directly in.
    #[inline(always)]
    pub(super) fn directly_around(&self, depth: u32) -> Option<T> {
        self.0.last().filter(|scope| scope.1 == depth).map(|scope| scope.2)
    }

    /// Takes off one that ends with the call at `depth`, which may be a poll that `is_pending`. It says whether that was
    /// inside the call.
    #[inline(always)]
    pub(super) fn end_with_call(&mut self, depth: u32, is_pending: bool) -> Option<(T, bool)> {
        let (_, around, value) = self.0.pop_if(|scope| scope.1 > depth || is_pending && scope.1 == depth)?;
        Some((value, around > depth))
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }
}
