//! A seeded fault simulator.
