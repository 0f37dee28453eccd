"""What an item can be flagged for. This module loads no torch."""

FLAGS = {
    "miskeyed": "Abler students get it wrong more often: discrimination is below 0 by more than its error.",
    "weak": "It tells little of ability: discrimination is under a third of the median. Check its key too.",
    "misfitting": "Its data stray from its curve: RMSD above 0.05, with p below 0.001.",
    "dif": "It works differently between groups: ETS category B or C, with a q-value below 0.05.",
    "dependent": "Its residuals go with another item's: Q3 is more than 0.2 above the mean, and significantly so.",
    "extreme": "It earns over 98% of its marks, or under 2%.",
    "thin": "Fewer than 30 responses, so its parameters lean on the prior.",
}
