//! The Tracker and the rules. Nothing here does I/O or reads a clock.
