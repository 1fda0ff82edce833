"""What steps hand to each other, and what an export says of itself, as JSON files."""
