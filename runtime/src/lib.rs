//! Function-call tracing.
