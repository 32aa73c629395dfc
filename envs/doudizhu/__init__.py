"""Dou Dizhu, a card game in which two peasants play against a landlord."""
