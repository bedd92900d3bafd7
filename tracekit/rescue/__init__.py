"""Finding damage, and keeping what can be trusted.

Salvage makes an ordinary recording from a damaged file. Its streams test what they read, leave out
what fails, and note that in `Findings`. `check` drains that recording, and `repair` writes it.
"""
