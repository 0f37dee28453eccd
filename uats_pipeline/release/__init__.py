"""The saved bundle, the shelf of releases, linking and promotion, and a live sitting."""
