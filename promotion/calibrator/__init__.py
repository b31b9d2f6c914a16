"""P(correct | signals), learnt from sparse and late truth. Everything here is a pure function of records.

| To | Call |
| --- | --- |
| Turn traffic into signals and labels | `signals.signals_of`, `signals.truth_of` |
| Fit a version, or get the prior | `model.fit` |
| Plot it | `scoring.signal_weights`, `assessment.assess` |
| Score answers, pairs and candidates | `scoring.chances`, `scoring.preferences`, `scoring.thompson` |
| Choose the labels that teach most | `labelling.choose_labels` |
| Feed the gate and the canary | `predictions.for_gate`, `predictions.for_canary` |
| Judge a past promotion after a refit | `assessment.held_out_chances`, `predictions.hindsight` |
"""
