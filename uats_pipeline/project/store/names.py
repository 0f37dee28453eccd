"""The stored steps and pages that commands open by name, so as not to load the code that makes them."""

LOG, METRICS, STOPPING_RULES = "responses", "metrics", "stopping/rules"
BASELINE, BUNDLE = "release/baseline", "release/bundle"
INDEX_PAGE, BANK_PAGE, EVALUATION_PAGE, STOPPING_PAGE = "index.html", "bank.html", "evaluation.html", "stopping.html"
BANK_REVIEW = "bank_review"
GIVEN_BANK = "given_bank/"
