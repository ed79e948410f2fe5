"""What served models are asked and what they answer: counts against a profile, and a log to join late labels to.

Nothing is imported here, so that a client can have the `reports` without the rest.
"""
