"""Training of learned selectors: the bilevel search, and early stopping on validation students."""
