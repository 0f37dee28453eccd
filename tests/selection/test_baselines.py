"""Each analytic selector against a plain, slow transcription of its formula."""

from itertools import islice, product

import numpy as np
import pytest
import torch
from scipy import integrate
from scipy.special import expit, rel_entr

from tests.helpers import make_test, whole_bank_pool
from uats_pipeline import calibrate, simulate_log
from uats_pipeline.selection.becat import gradient_distances

ITEMS = 24


@pytest.fixture(scope="module", params=[{"model": "2pl"}, {"model": "mirt", "dimensions": 3}], ids=["2pl", "mirt"])
def bank(request):
    log = simulate_log(students=500, items=ITEMS, skills=4, responses_per_student=None)
    log.items["skills"] = [[*skills, "extra"][: 1 + index % 2] for index, skills in enumerate(log.items["skills"])]
    return calibrate(log, **request.param)


def situations(selector, bank):
    """The estimate, the items asked so far and the selector's next pick, through two students' tests."""
    test = make_test(selector, bank, 6)
    for sittings in islice(
        test.run(whole_bank_pool(2, ITEMS), lambda slots: (slots + torch.tensor([[0], [1]])) % 2), 6
    ):
        for student, pick in enumerate(test.choose(sittings)[0][:, 0].tolist()):
            yield sittings.belief.mean[student].double().numpy(), sittings.asked_items[student].tolist(), pick


def items_of(bank):
    return bank.weights["loadings"].double().numpy(), bank.weights["intercept"].double().numpy()


def test_kl(bank):
    a, d = items_of(bank)
    for estimate, asked, pick in situations("kl", bank):

        def divergence(shift, j, estimate=estimate):
            p, q = expit(a[j] @ estimate + d[j]), expit(a[j] @ estimate + a[j, 0] * shift + d[j])
            return rel_entr(p, q) + rel_entr(1 - p, 1 - q)

        reach = 3 / np.sqrt(max(len(asked), 1))
        assert pick == max(
            set(range(ITEMS)) - set(asked), key=lambda j, r=reach: integrate.quad(divergence, -r, r, (j,))[0]
        )


def test_maat(bank):
    (a, d), skills = items_of(bank), bank.parameters["skills"].tolist()
    points = np.c_[d, a]
    density = [np.mean(sorted((np.exp(-np.sum((x - y) ** 2)) for y in points), reverse=True)[1:11]) for x in points]
    weight = {k: np.mean([density[j] for j in range(ITEMS) if k in skills[j]]) for k in set().union(*skills)}

    def coverage(items):
        counts = {k: sum(k in skills[j] for j in items) for k in sorted(weight)}
        return round(sum(weight[k] * c / (c + 1) for k, c in counts.items()), 9)

    for estimate, asked, pick in situations("maat", bank):
        p = expit(a @ estimate + d)
        change = [
            p[j] * np.linalg.norm((p[j] - 1) * a[j]) + (1 - p[j]) * np.linalg.norm(p[j] * a[j]) for j in range(ITEMS)
        ]
        shortlist = sorted(set(range(ITEMS)) - set(asked), key=lambda j: -change[j])[:10]
        assert pick == max(shortlist, key=lambda j: coverage([*asked, j]))


def test_becat(bank):
    a, d = items_of(bank)
    for estimate, asked, pick in situations("becat", bank):
        p, distance = expit(a @ estimate + d), np.zeros((ITEMS, ITEMS))
        for i, j, y, z in product(range(ITEMS), range(ITEMS), (0, 1), (0, 1)):
            chance = (p[i] if y else 1 - p[i]) * (p[j] if z else 1 - p[j])
            distance[i, j] += (i != j) * chance * np.linalg.norm((p[i] - y) * a[i] - (p[j] - z) * a[j])
        # Two items that help only each other tie exactly, so it is the pick's value that must be the least.
        left = {j: distance[:, [*asked, j]].min(1).sum() for j in set(range(ITEMS)) - set(asked)}
        assert left[pick] == pytest.approx(min(left.values()), rel=1e-9)


def test_becats_check_value():
    slope = torch.ones(1, 1, 1)
    assert gradient_distances(torch.tensor([[0.9]]), slope, torch.tensor([[0.5]]), slope).item() == pytest.approx(0.54)


def test_bobcat_equals_a_dense_network_on_the_whole_state(bank):
    test = make_test("bobcat", bank, 3)
    *_, last = test.run(whole_bank_pool(1, ITEMS), lambda slots: slots % 2)
    network, state = test.selector.network, torch.zeros(1, ITEMS).scatter(1, last.asked_items, 2 * last.answers - 1)
    dense = network.output(network.second(state @ network.rows + network.bias).tanh())
    torch.testing.assert_close(test.selector.scores(last)[last.eligible], dense[last.eligible], atol=1e-4, rtol=1e-4)


def test_ncat_ignores_padding_and_the_order_of_answers(bank):
    network, everything = make_test("ncat", bank, 3).selector.network, torch.arange(ITEMS)[None]

    def values(items, answers, present):
        return network(torch.tensor([items]), torch.tensor([answers]), torch.tensor([present]).bool(), everything)

    plain = values([3, 5, 8], [1, 0, 1], [1, 1, 1])
    torch.testing.assert_close(values([8, 11, 3, 5], [1, 0, 1, 0], [1, 0, 1, 1]), plain, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(values([3, 5, 8], [1, 1, 1], [1, 1, 1]), plain, atol=1e-2)
