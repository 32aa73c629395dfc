"""Methods that add to an algorithm, a folder each. A folder's `method.py` imports nothing heavy."""
