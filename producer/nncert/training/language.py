"""Next-token training under accelerate. A step's batch depends only on the seed and the step, so
neither an interruption nor the number of processes changes what is learnt, but for rounding."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.nn import functional

from nncert.inputs import PathLike
from nncert.models.bridge import from_module, role_tensors, threads_for
from nncert.models.folder import save_model
from nncert.models.transformer import Transformer
from nncert.outputs import write_file
from nncert.training.norm_removal import NormRemoval
from nncert.training.recipe import LanguageRecipe
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput
from nncheck.models.model import Model

STATE = "training-state.pt"
_HELD_OUT = 20
_MEASURED_TOKENS = 2**18
_MEASURED_NUMBERS = 2**19
_LAST_RATE = 0.1


class TrainedLanguageModel(NamedTuple):
    model: Model
    steps: int
    perplexity: float
    """On held-out text, in float32."""


class _Predictor(nn.Module):
    def __init__(self, transformer: Transformer) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, windows: Tensor) -> Tensor:
        """The summed loss of each token but the first."""
        logits = self.transformer.at_each_position(windows[:, :-1]).flatten(0, 1)
        return functional.cross_entropy(logits.float(), windows[:, 1:].flatten(), reduction="sum")


@torch.no_grad()
def measure_perplexity(module: Transformer, tokens: Tensor) -> float:
    context, predictor = module.architecture.context, _Predictor(module)
    tokens = tokens.to(module.unembedding.weight.device, torch.int64)
    *whole, last = (tokens[at : at + context + 1] for at in range(0, len(tokens) - 1, context))
    size = max(_MEASURED_NUMBERS // (context * max(module.architecture.outputs, context)), 1)
    groups = [whole[at : at + size] for at in range(0, len(whole), size)]
    with threads_for(module.architecture):
        loss = sum(float(predictor(torch.stack(group))) for group in [*groups, [last]])
    return math.exp(min(loss / (len(tokens) - 1), 700))


def _initial(recipe: LanguageRecipe, seed: int, first: Model | None) -> Transformer:
    """A start gives the tensors that both models have. Its operators may be others."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        module, given = Transformer(recipe.architecture), role_tensors(first) if first else {}
        for role, tensor in module.named_parameters():
            if role in given and given[role].shape != tensor.shape:
                shapes = (list(t.shape) for t in (given[role], tensor))
                raise BadInput("the start's {} is {}, but the recipe's is {}".format(role, *shapes))
            if role in given:
                tensor.copy_(given[role])
            elif tensor.dim() == 2:
                adds = role.endswith(("output.weight", "down.weight"))
                tensor.normal_(std=0.02 / math.sqrt(2 * recipe.architecture.layers if adds else 1))
            elif role.endswith(".bias"):
                tensor.zero_()
    return module


class Trainer:
    def __init__(
        self, recipe: LanguageRecipe, tokens: Tensor, seed: int, device: str, first: Model | None
    ) -> None:
        self._recipe, self._seed, self._edited = recipe, seed, bool(first or recipe.norm_steps)
        held = min(max(len(tokens) // _HELD_OUT, 2), _MEASURED_TOKENS)
        self._tokens, self._held_out = tokens[:-held], tokens[-held:]
        if len(self._tokens) <= recipe.architecture.context:
            raise BadInput(f"the text needs over {recipe.architecture.context + held} tokens")
        self._accelerator = Accelerator(cpu=device == "cpu")
        if recipe.batch_size % self._accelerator.num_processes:
            raise BadInput("`batch_size` must be a multiple of the number of processes")
        self._module = _initial(recipe, seed, first).to(self._accelerator.device)
        self._removal = NormRemoval(self._module, recipe.norm_steps) if recipe.norm_steps else None
        self._steps = recipe.steps + (self._removal.steps if self._removal else 0)
        groups = [
            {"params": [p for p in self._module.parameters() if (p.dim() == 2) == decays]}
            | {"weight_decay": recipe.weight_decay * decays}
            for decays in (True, False)
        ]
        self._optimizer = torch.optim.AdamW(groups, recipe.learning_rate, betas=(0.9, 0.95))

    def _windows(self, step: int) -> Tensor:
        length, generator = self._recipe.architecture.context + 1, torch.Generator()
        generator.manual_seed(self._seed * 1000003 + step)
        starts = torch.randint(
            len(self._tokens) - length + 1, [self._recipe.batch_size, 1], generator=generator
        )
        return self._tokens[starts + torch.arange(length)].to(self._accelerator.device, torch.int64)

    def _samples(self, step: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The same in every process, so that they agree on a norm's constant."""
        for windows in self._windows(step).split(self._recipe.micro_batch):  # type: ignore[no-untyped-call]
            yield windows[:, :-1], windows.new_full([len(windows)], windows.shape[1] - 1)

    def _rate(self, step: int) -> float:
        """A linear warm-up, and a cosine down to a tenth, where norm removal goes on."""
        recipe = self._recipe
        fall = (1 + math.cos(math.pi * min(step / recipe.steps, 1))) / 2 if recipe.steps else 0
        warmth = min((step + 1) / (recipe.warmup_steps + 1), 1)
        return recipe.learning_rate * warmth * (_LAST_RATE + (1 - _LAST_RATE) * fall)

    def _step(self, predictor: nn.Module, step: int) -> None:
        accelerator, recipe = self._accelerator, self._recipe
        if self._removal:
            self._removal.advance(step - recipe.steps, lambda: self._samples(step))
        own = self._windows(step)[accelerator.process_index :: accelerator.num_processes]
        parts = own.split(recipe.micro_batch)  # type: ignore[no-untyped-call]
        self._optimizer.zero_grad()
        for windows in parts:
            with nullcontext() if windows is parts[-1] else accelerator.no_sync(predictor):
                with torch.autocast(own.device.type, torch.bfloat16, recipe.precision == "bf16"):
                    loss = predictor(windows) / own[:, 1:].numel()
                accelerator.backward(loss)
        if not nn.utils.clip_grad_norm_(self._module.parameters(), 1).isfinite():
            raise BadInput(f"training diverged at step {step}; lower `learning_rate`")
        for group in self._optimizer.param_groups:
            group["lr"] = self._rate(step)
        self._optimizer.step()

    def _resume(self, path: Path, job: str) -> int:
        if not path.exists():
            return 0
        state = torch.load(path, map_location=self._accelerator.device, weights_only=True)
        if state.get("job") != job:
            raise BadInput(f"{path}: it is from a run with another recipe, text, seed or start")
        self._module.load_state_dict(state["module"])
        self._optimizer.load_state_dict(state["optimizer"])
        return int(state["step"])

    def _save(self, path: Path, job: str, step: int) -> None:
        state = {"module": self._module.state_dict(), "optimizer": self._optimizer.state_dict()}
        torch.save({"job": job, "step": step, **state}, stream := io.BytesIO())
        write_file(path, stream.getvalue())

    def run(
        self, output: PathLike, job: str, progress: Progress | None
    ) -> TrainedLanguageModel | None:
        accelerator, path = self._accelerator, Path(output, STATE)
        first = self._resume(path, job)
        predictor = accelerator.prepare(_Predictor(self._module))
        for done in range(first + 1, self._steps + 1):
            with threads_for(self._recipe.architecture):
                self._step(predictor, done - 1)
            if accelerator.is_main_process and (
                done % self._recipe.save_every == 0 or done == self._steps
            ):
                self._save(path, job, done)
            if accelerator.is_main_process and progress:
                progress(done, self._steps)
        main = accelerator.is_main_process
        accelerator.wait_for_everyone()
        accelerator.end_training()
        if not main:
            return None
        module, window = self._module, self._windows(self._steps)[:1, :-1]
        if self._removal:
            module = self._removal.folded(
                lambda m: m.at_each_position(window), self._recipe.fold_tolerance
            )
        save_model(model := from_module(module, self._edited), output)
        path.unlink(missing_ok=True)
        return TrainedLanguageModel(model, self._steps, measure_perplexity(module, self._held_out))
