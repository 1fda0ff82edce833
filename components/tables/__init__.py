"""Tables: from the files that users have to typed columns, examples and a first config."""
