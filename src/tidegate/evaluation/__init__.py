"""What is measured by scoring an export: the gate, `monitor` and explanations."""
