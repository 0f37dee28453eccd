"""One module per stage. Each builds that stage's assets for a dataset."""
