"""`tidegate monitor`: the served model, judged on new data."""
