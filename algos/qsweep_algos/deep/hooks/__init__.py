"""Hooks: code that sees or changes one seed's learner, every so many steps."""
