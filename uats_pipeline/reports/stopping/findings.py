"""The stopping report's result in plain words."""

from dataclasses import dataclass
from typing import Any

from uats_pipeline.reports.release.dossier import Dossier
from uats_pipeline.reports.release.summary import describe_decision, describe_rule
from uats_pipeline.reports.stopping.tables import StoppingTables
from uats_pipeline.reports.wording import share

RULE_NAMES = {
    "recommended": "Each fold's choice",
    "confidence": "Confidence",
    "fixed_length": "Fixed length",
    "in_a_row": "Right in a row",
    "mean": "Change of mean",
    "variance": "Change of variance",
    "change": "Change of ability",
    "kl": "KL divergence",
    "standard_error": "Standard error",
}


@dataclass(frozen=True)
class Verdict:
    """One rule in plain words. A `warning` says not to use it."""

    headline: str
    details: list[str]
    warning: str | None = None


def leads_with_the_test(tables: StoppingTables, dossier: Dossier | None) -> bool:
    """An exam does. A log of practice, which has skills or an order and is no form, leads with mastery."""
    if dossier is None:
        return False
    log, is_form = tables.run["log"], tables.run.get("is_exam") or dossier.manifest.get("fixed_form")
    return is_form or dossier.cat["stopping"]["rule"] != "fixed_length" or not (log["has_skills"] or log["is_ordered"])


def ending_the_test(dossier: Dossier) -> Verdict:
    evidence, figures, details, warning = dossier.evidence, dossier.figures, [], None
    if figures["shortest"] < figures["longest"]:
        details.append(
            f"In simulation it asks from {figures['shortest']} to {figures['longest']} questions, and "
            f"{figures['questions']:.1f} on average."
        )
    details.append(
        describe_decision(dossier) or "It makes no pass decision, so it has no wrong ones. To decide, set pass_mark."
    )
    if evidence and "decisions" in evidence.tables:
        details.append(
            f"Giving every student the commoner result would agree for {share(evidence.base_rate)}: the base rate."
        )
        warning = (
            None
            if evidence.decides_well
            else "Do not use it for the decision: it is not clearly better than the base rate."
        )
    return Verdict(describe_rule(dossier).replace("It ends", "The released test ends", 1), details, warning)


def ending_practice(tables: StoppingTables, dossier: Dossier | None) -> Verdict:
    evidence = dossier and dossier.evidence
    rule = (
        evidence.facts["mastery"]
        if evidence
        else tables.mastery_at(dossier.plan["mastery"]["confidence"] if dossier else None)
    )
    # The evidence may be that of an earlier release, and the rule is this one's.
    if dossier and (rule["confidence"], rule["cut"]) != (
        dossier.plan["mastery"]["confidence"],
        dossier.plan["mastery"]["cut"],
    ):
        rule = rule | dossier.plan["mastery"] | {"figures": None}
    headline = f"Practice in a skill ends when mastery, or its absence, is {100 * rule['confidence']:g}% probable."
    measure = "an accuracy" if rule["cut_on"] == "accuracy" else "a mean score Z, which counts speed too,"
    details = [f"Mastery is {measure} of {rule['cut']:g} or more. A sequence is one student's answers in one skill."]
    if not (found := rule["figures"]):
        return Verdict(headline, [*details, "The log has no sequences on which this rule was judged by later answers."])
    details += [
        # Where most sequences run into the horizon, their mean length is the horizon's and not the rule's.
        f"In {share(found['never_stop'], 0)} of sequences that takes more than the {rule['horizon']} questions "
        f"that are judged here."
        if found["never_stop"] > 0.5
        else f"That takes {found['questions']:.1f} questions on average.",
        f"Judged by their later answers, it wrongly finds mastery in {share(found['false_mastery'])} of "
        f"{rule['judged']:,} "
        f"sequences, and wrongly finds none in {share(found['false_non_mastery'])}.",
        f"{share(rule['base_rate'])} of them reach mastery: the base rate. A decision from that alone, with no "
        f"questions, "
        f"is wrong for {share(rule['wrong_with_no_questions'])}.",
    ]
    warning = "Do not use it: on this log it is not clearly better than deciding from the base rate."
    return Verdict(headline, details, None if found["is_useful"] else warning)


def contrast(against: dict[str, Any], rival: str = "the paper's two-prior mean rule") -> str:
    (ratio, *ratios), (_, *differences) = against["question_ratio"], against["wrong_difference"]
    return (
        f"it takes {against['questions']:.1f} questions where {rival} takes {against['their_questions']:.1f}: "
        f"{ratio:.0%} as many ({ratios[0]:.0%} to {ratios[1]:.0%}). "
        f"Wrong decisions are {share(against['wrong'])} against {share(against['their_wrong'])} "
        f"(difference {100 * differences[0]:+z.1f} to {100 * differences[1]:+z.1f} points)."
    )
