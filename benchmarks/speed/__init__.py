"""What `make bench` runs. Each module has `compare()`, which yields its rows of the table."""
