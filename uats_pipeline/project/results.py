"""Folds, banks, trained selectors and replays, as stored in a dataset's folder.

A step's name is its asset key below the dataset, and the folder that holds its files.
"""

from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

import pandas as pd
import safetensors.torch
from torch import Tensor

from uats_pipeline.evaluation.folds import students_in_role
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


def bank_step(model: str, fold: int | None) -> str:
    """`fold` is None for the bank that is calibrated on everyone."""
    return f"{model}/bank" if fold is None else f"{model}/fold_{fold}/bank"


def training_step(model: str, fold: int, selector: str) -> str:
    return f"{model}/fold_{fold}/{selector}_training"


def replay_step(model: str, fold: int, selector: str) -> str:
    return f"{model}/fold_{fold}/{selector}"


class Results:
    def __init__(self, store: Store, dataset: Dataset) -> None:
        self.store, self.dataset = store, dataset
        self.log = StoredLog(store, dataset)
        # Read once, so that a log replaced while this step runs cannot lend it the new fingerprint.
        self._log_contents = self.log.contents()

    def responses(self, fold: int | None = None, role: str = "train") -> ResponseMatrix:
        """Everyone's responses, or those of the students in one role of one fold."""
        everyone = _read_matrix(self.store.folder, self._log_contents)
        if fold is None:
            return everyone
        self.store.require(FOLDS_STEP, self._fold_stamp())
        return students_in_role(everyone, self.store.table("folds.parquet"), fold, role)

    def save_folds(self, folds: pd.DataFrame, protocol: Protocol) -> None:
        self.store.save(FOLDS_STEP, self._fold_stamp(), {"folds.parquet": folds, "protocol.json": asdict(protocol)})

    def protocol(self) -> Protocol:
        self.store.require(FOLDS_STEP, self._fold_stamp())
        return Protocol(**self.store.record("protocol.json"))

    def save_bank(self, fold: int | None, bank: Bank) -> None:
        files: dict[str, Content] = {
            "parameters.parquet": with_text_lists(bank.parameters),
            "weights.safetensors": _packed(bank.weights),
            "calibration.json": {"item_prior": bank.item_prior, "convergence": asdict(bank.convergence)},
        }
        self._save_in_folder(bank_step(bank.model, fold), self._bank_stamp(fold), files)

    def bank(self, model: str, fold: int | None) -> Bank:
        step = bank_step(model, fold)
        self.store.require(step, self._bank_stamp(fold))
        record = self.store.record(f"{step}/calibration.json")
        parameters = self.store.table(f"{step}/parameters.parquet")
        return Bank(model, parameters, self._weights(step), record["item_prior"], Convergence(**record["convergence"]))

    def save_training(
        self, model: str, fold: int, selector: str, weights: dict[str, Tensor], history: pd.DataFrame
    ) -> None:
        files: dict[str, Content] = {"weights.safetensors": _packed(weights), "history.parquet": history}
        self._save_in_folder(training_step(model, fold, selector), self._selector_stamp(selector), files)

    def training(self, model: str, fold: int, selector: str) -> tuple[dict[str, Tensor], pd.DataFrame]:
        """The chosen epoch's weights, and one row per epoch."""
        step = training_step(model, fold, selector)
        self.store.require(step, self._selector_stamp(selector))
        return self._weights(step), self.store.table(f"{step}/history.parquet")

    def save_replay(self, model: str, fold: int, selector: str, result: ReplayResult) -> None:
        files: dict[str, Content] = {f"{name}.parquet": table for name, table in vars(result).items()}
        self._save_in_folder(replay_step(model, fold, selector), self._selector_stamp(selector), files)

    def replayed(self, model: str, fold: int, selector: str, table: str) -> pd.DataFrame:
        """One of the tables of a `ReplayResult`."""
        step = replay_step(model, fold, selector)
        self.store.require(step, self._selector_stamp(selector))
        return self.store.table(f"{step}/{table}.parquet")

    def stamp(self, *keys: str) -> str:
        """The fingerprint of the log with these settings, or with all of them."""
        return fingerprint(self._log_contents, self.dataset.values(*keys))

    def _fold_stamp(self, *more_keys: str) -> str:
        return self.stamp("folds", "seed", "test_length", *more_keys)

    def _bank_stamp(self, fold: int | None) -> str:
        return self.stamp("calibration") if fold is None else self._fold_stamp("calibration")

    def _selector_stamp(self, selector: str) -> str:
        learned = selector.removesuffix(UNTRAINED)
        return self._fold_stamp("calibration", *[learned] * (learned in LEARNERS))

    def _save_in_folder(self, step: str, stamp: str, files: dict[str, Content]) -> None:
        self.store.save(step, stamp, {f"{step}/{name}": content for name, content in files.items()})

    def _weights(self, step: str) -> dict[str, Tensor]:
        return safetensors.torch.load(self.store.raw(f"{step}/weights.safetensors"))


@lru_cache(maxsize=1)
def _read_matrix(folder: Path, contents: str) -> ResponseMatrix:
    """Steps that share a process read the log once. `contents` only tells one log from the next."""
    store = Store(folder)
    responses = store.table("responses.parquet", ["student_id", "item_id", "correct"])
    return ResponseMatrix.from_tables(responses, store.table("items.parquet"))


def _packed(weights: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: value.cpu().contiguous() for name, value in weights.items()})
