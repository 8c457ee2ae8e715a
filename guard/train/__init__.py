"""Training the gate and the judge. Needs the `train` extra."""
