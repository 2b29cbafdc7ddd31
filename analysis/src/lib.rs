//! Reads XRay and Flightline traces: calls, reports, indexes and exports.
