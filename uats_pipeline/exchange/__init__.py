"""Banks that come from other programs, and releases that go to them."""
