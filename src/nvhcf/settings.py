"""Every setting of a model, the same from Python, a TOML file and the command line."""

import tomllib
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from nvhcf.data.files.text import decode
from nvhcf.data.settings import DataSettings
from nvhcf.errors import InputError

Head = Literal["dot", "mlp", "both"]


class Settings(DataSettings):
    architecture: Literal["default", "paper"] = "default"
    seed: int = Field(default=0, ge=0, lt=2**63, description="The same seed and data give the same model.")
    dim: int = Field(default=64, ge=1, le=4096, description="D, the length of the latent vectors; 128 for the paper's.")
    epochs: int | None = Field(default=None, ge=1, description="Passes over the data. Unset, training stops by itself.")
    user_prior: bool = Field(default=True, description="Condition the user prior on features, or else use N(0, I).")
    item_prior: bool = Field(default=True, description="Condition the item prior on features, or else use N(0, I).")
    training_draws: int = Field(default=1, ge=1, description="K, the reparameterised draws in each training step.")
    neighbours: int = Field(default=100, ge=0, le=1000, description="Default model: neighbours of each user and item.")
    head: Head = Field(default="mlp", description="Paper's model: how a pair of vectors is scored.")
    negatives: int = Field(default=5, ge=1, description="Paper's model: sampled negatives for each positive.")
    prediction_draws: int = Field(default=128, ge=1, description="Paper's model: S, the draws behind each score.")

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(" ".join(map(_complaint, error.errors()))) from None
        if "dim" not in values:  # the paper's default is no choice of the caller's
            self.model_fields_set.discard("dim")

    @model_validator(mode="before")
    @classmethod
    def _paper_defaults(cls, values: Any) -> Any:
        return {"dim": 128} | values if isinstance(values, dict) and values.get("architecture") == "paper" else values

    @model_validator(mode="after")
    def _reject_unused(self) -> Self:
        unused = ("neighbours",) if self.architecture == "paper" else ("head", "negatives", "prediction_draws")
        for name in unused:
            if getattr(self, name) != Settings.model_fields[name].default:
                raise ValueError(f"{name} has no effect on the {self.architecture} architecture; leave it out")
        return self

    @classmethod
    def from_toml(cls, path: str | PathLike[str], **overrides: Any) -> Self:
        try:
            return cls(**tomllib.loads(decode(Path(path).read_bytes())[0]) | overrides)
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _complaint(error: Any) -> str:
    name = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        close = get_close_matches(name, Settings.model_fields, n=1)
        return f"There is no setting {name!r}." + (f" Did you mean {close[0]!r}?" if close else "")
    if not name:
        return f"{error['ctx']['error']}."
    return f"Setting {name!r}: {error['msg']}, not {error['input']!r}."
