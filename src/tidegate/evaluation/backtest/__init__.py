"""The one-step-ahead results from which the gate and the monitor draw their limits."""
