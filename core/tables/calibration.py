"""Tables of the calibrator and its labels."""
