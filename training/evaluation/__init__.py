"""Playing episodes, and what is made of them."""
