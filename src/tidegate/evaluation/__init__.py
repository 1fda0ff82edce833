"""What is found out of an export by scoring it: the gate, `monitor` and explanations."""
