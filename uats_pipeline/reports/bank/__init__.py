"""`bank.html`."""
