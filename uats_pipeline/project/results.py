"""Folds, banks, trained selectors and replays, as stored in a dataset's folder.

A step's name is its asset key below the dataset, and the folder that holds its files.
"""

from dataclasses import asdict, fields
from functools import lru_cache
from pathlib import Path

import pandas as pd
import safetensors.torch
from torch import Tensor

from uats_pipeline.errors import UatsError, suggest
from uats_pipeline.evaluation.bank_review import BankReview
from uats_pipeline.evaluation.comparison import Method
from uats_pipeline.evaluation.folds import students_in_role
from uats_pipeline.evaluation.groups import reportable_groups
from uats_pipeline.evaluation.protocol import Protocol
from uats_pipeline.evaluation.replay import ReplayResult
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import Convergence
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.store import Content, Store, fingerprint
from uats_pipeline.project.stored_log import StoredLog, with_text_lists
from uats_pipeline.training.registry import LEARNERS, UNTRAINED

FOLDS_STEP = "folds"
REVIEW_STEP = "bank_review"
_RECORDED = ("model", "structure", "item_prior", "candidates")


def bank_step(model: str, fold: int | None) -> str:
    """`fold` is None for the bank that is calibrated on everyone."""
    return f"{model}/bank" if fold is None else f"{model}/fold_{fold}/bank"


def training_step(model: str, fold: int, selector: str) -> str:
    return f"{model}/fold_{fold}/{selector}_training"


def replay_step(model: str, fold: int, selector: str) -> str:
    return f"{model}/fold_{fold}/{selector}"


def selector_step(model: str, fold: int, selector: str) -> str:
    """The last step that a selector needs before it can ask questions."""
    return training_step(model, fold, selector) if selector in LEARNERS else bank_step(model, fold)


def choice_step(fold: int) -> str:
    return f"recommended/fold_{fold}/choice"


def recovery_step(fold: int) -> str:
    return f"recommended/fold_{fold}/ability_recovery"


class Results:
    def __init__(self, store: Store, dataset: Dataset) -> None:
        self.store, self.dataset = store, dataset
        self.log = StoredLog(store, dataset)
        # Read once, so that a log replaced while this step runs cannot lend it the new fingerprint.
        self._log_contents = self.log.contents()

    def responses(self, fold: int | None = None, role: str = "train") -> ResponseMatrix:
        """Everyone's responses, or those of the students in one role of one fold."""
        everyone = _read_matrix(self.store.folder, self._log_contents, tuple(self.dataset.settings.exclude_items))
        if fold is None:
            return everyone
        self.store.require(FOLDS_STEP, self._fold_stamp())
        return students_in_role(everyone, self.store.table("folds.parquet"), fold, role)

    def groups(self) -> pd.Series:
        return reportable_groups(self.log.table("responses", ["student_id", "group"]))

    def save_review(self, review: BankReview) -> None:
        files: dict[str, Content] = {f"{name}.parquet": with_text_lists(table) for name, table in vars(review).items()}
        self.store.save(REVIEW_STEP, self._bank_stamp("2pl", None), files)

    def review(self) -> BankReview:
        self.store.require(REVIEW_STEP, self._bank_stamp("2pl", None))
        return BankReview(*(self.store.table(f"{field.name}.parquet") for field in fields(BankReview)))

    def save_folds(self, folds: pd.DataFrame, protocol: Protocol) -> None:
        self.store.save(FOLDS_STEP, self._fold_stamp(), {"folds.parquet": folds, "protocol.json": asdict(protocol)})

    def protocol(self) -> Protocol:
        self.store.require(FOLDS_STEP, self._fold_stamp())
        return Protocol(**self.store.record("protocol.json"))

    def save_bank(self, fold: int | None, bank: Bank) -> None:
        files: dict[str, Content] = {
            "parameters.parquet": with_text_lists(bank.parameters),
            "weights.safetensors": _packed(bank.weights),
            "calibration.json": {name: getattr(bank, name) for name in _RECORDED}
            | {"convergence": asdict(bank.convergence)},
        }
        self._save_in_folder(bank_step(bank.model, fold), self._bank_stamp(bank.model, fold), files)

    def bank(self, model: str, fold: int | None) -> Bank:
        step = bank_step(model, fold)
        self.store.require(step, self._bank_stamp(model, fold))
        record = self.store.record(f"{step}/calibration.json")
        parameters = self.store.table(f"{step}/parameters.parquet")
        convergence = Convergence(**record.pop("convergence"))
        return Bank(parameters=parameters, weights=self._weights(step), convergence=convergence, **record)

    def save_training(
        self, model: str, fold: int, selector: str, weights: dict[str, Tensor], history: pd.DataFrame
    ) -> None:
        files: dict[str, Content] = {"weights.safetensors": _packed(weights), "history.parquet": history}
        self._save_in_folder(training_step(model, fold, selector), self._selector_stamp(model, selector), files)

    def training(self, model: str, fold: int, selector: str) -> tuple[dict[str, Tensor], pd.DataFrame]:
        """The chosen epoch's weights, and one row per epoch."""
        step = training_step(model, fold, selector)
        self.store.require(step, self._selector_stamp(model, selector))
        return self._weights(step), self.store.table(f"{step}/history.parquet")

    def save_replay(self, model: str, fold: int, selector: str, result: ReplayResult) -> None:
        files: dict[str, Content] = {f"{name}.parquet": table for name, table in vars(result).items()}
        self._save_in_folder(replay_step(model, fold, selector), self._selector_stamp(model, selector), files)

    def replayed(self, model: str, fold: int, selector: str, table: str) -> pd.DataFrame:
        """One of the tables of a `ReplayResult`."""
        step = replay_step(model, fold, selector)
        self.store.require(step, self._selector_stamp(model, selector))
        return self.store.table(f"{step}/{table}.parquet")

    def save_choice(self, fold: int, candidates: pd.DataFrame) -> None:
        self._save_in_folder(choice_step(fold), self.stamp(), {"candidates.parquet": candidates})

    def choice(self, fold: int) -> pd.DataFrame:
        self.store.require(choice_step(fold), self.stamp())
        return self.store.table(f"{choice_step(fold)}/candidates.parquet")

    def recommended(self, fold: int) -> Method:
        return Method(*self.choice(fold).query("chosen").iloc[0][list(Method._fields)])

    def save_recovery(self, fold: int, students: pd.DataFrame) -> None:
        self._save_in_folder(recovery_step(fold), self.stamp(), {"students.parquet": students})

    def recovery(self, fold: int) -> pd.DataFrame:
        self.store.require(recovery_step(fold), self.stamp())
        return self.store.table(f"{recovery_step(fold)}/students.parquet")

    def stamp(self, *keys: str) -> str:
        """The fingerprint of the log with these settings, or with all of them. Unknown keys add nothing."""
        return fingerprint(self._log_contents, self.dataset.values(*keys))

    def _fold_stamp(self, *more_keys: str) -> str:
        return self.stamp("exclude_items", "folds", "seed", "test_length", *more_keys)

    def _bank_stamp(self, model: str, fold: int | None) -> str:
        if fold is None and not self.dataset.settings.structure_choices(model):
            return self.stamp("exclude_items", "calibration")
        return self._fold_stamp("calibration", model)

    def _selector_stamp(self, model: str, selector: str) -> str:
        return self._fold_stamp("calibration", model, selector.removesuffix(UNTRAINED))

    def _save_in_folder(self, step: str, stamp: str, files: dict[str, Content]) -> None:
        self.store.save(step, stamp, {f"{step}/{name}": content for name, content in files.items()})

    def _weights(self, step: str) -> dict[str, Tensor]:
        return safetensors.torch.load(self.store.raw(f"{step}/weights.safetensors"))


@lru_cache(maxsize=1)
def _read_matrix(folder: Path, contents: str, excluded: tuple[str, ...]) -> ResponseMatrix:
    """Steps that share a process read the log once. `contents` only tells one log from the next."""
    store = Store(folder)
    responses = store.table("responses.parquet", ["student_id", "item_id", "correct"])
    items = store.table("items.parquet")
    if excluded:
        for unknown in sorted(set(excluded) - set(items["item_id"])):
            hint = suggest(unknown, items["item_id"])
            raise UatsError(f"exclude_items lists '{unknown}', which is no item. {hint} Quote ids such as '007'.")
        responses, items = (table[~table["item_id"].isin(excluded)] for table in (responses, items))
        if responses.empty:
            raise UatsError("exclude_items leaves no responses. List fewer items.")
    return ResponseMatrix.from_tables(responses, items)


def _packed(weights: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: value.cpu().contiguous() for name, value in weights.items()})
