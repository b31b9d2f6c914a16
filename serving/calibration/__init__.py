"""The calibrator's state in the store, and its part in a live rollout."""
