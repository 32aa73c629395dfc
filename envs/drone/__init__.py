"""Visual Reaction's task: a drone catches thrown objects."""
