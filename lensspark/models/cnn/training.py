"""Fine-tuning, as one process runs it: alone, or as a rank among others."""

import math
import os
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn import functional as F

from lensspark.console import note
from lensspark.errors import InputError
from lensspark.models.base import Hardware, Tensors
from lensspark.models.cnn.augmenting import pose_randomly
from lensspark.models.cnn.checkpoints import Checkpoint
from lensspark.models.cnn.config import Architecture, CnnConfig
from lensspark.models.cnn.devices import choose_device, stretch_on, upload
from lensspark.models.cnn.loader import Batch, Loader, Samples
from lensspark.models.cnn.network import Network, to_arrays, to_tensors
from lensspark.models.inputs import Preprocessing
from lensspark.stores import AnyPath

# The best state, and each epoch's losses.
Outcome: TypeAlias = tuple[Tensors, list[dict[str, float]]]

_WARM_UP = 0.1  # of a cosine schedule


@dataclass(frozen=True)
class Job:
    """A fine-tuning. `key` names it in the `checkpoint` file, and `first` is the first state."""

    config: CnnConfig
    preprocessing: Preprocessing
    architecture: Architecture
    first: Tensors
    training: Samples
    validation: Samples | None
    key: str
    checkpoint: AnyPath | None


def fine_tune(job: Job) -> Outcome:
    """With several `processes`, torchrun starts each, and each calls this."""
    is_shared = job.config.processes > 1
    gpu = int(os.environ["LOCAL_RANK"]) if is_shared else 0
    device = choose_device(Hardware(device=job.config.device, gpu=gpu))
    if is_shared:
        on_gpu = device.type == "cuda"
        distributed.init_process_group(
            "nccl" if on_gpu else "gloo", device_id=device if on_gpu else None
        )
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            return Trainer(job, device, distributed.get_rank() if is_shared else 0).run()
    except torch.OutOfMemoryError:
        raise InputError(
            f"{device} ran out of memory; lower batch_size from {job.config.batch_size}"
        ) from None
    finally:
        torch.cuda.empty_cache()  # for the workers that score next
        if is_shared:
            distributed.destroy_process_group()


class Trainer:
    def __init__(self, job: Job, device: torch.device, rank: int = 0) -> None:
        self._job, self._config, self._device, self._rank = job, job.config, device, rank
        self._state = Checkpoint.resume(job.checkpoint, job.key)
        state = self._state.latest or job.first
        network = Network.restore(job.architecture, state, self._config.dropout)
        self.network: Network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimiser = self._make_optimiser()
        self._shared: nn.Module = self.network
        if self._config.processes > 1:
            self._shared = nn.parallel.DistributedDataParallel(self.network)
        parts = [samples for samples in (job.training, job.validation) if samples]
        each = self._config.buffer_mb * 1e6 / sum(len(samples.objects) for samples in parts)
        self._loaders = [
            Loader(
                samples, job.preprocessing, each * len(samples.objects), rank, job.config.processes
            )
            for samples in parts
        ]

    def run(self) -> Outcome:
        state, config = self._state, self._config
        if state.history and not self._rank:
            note(f"Resuming after epoch {len(state.history)}")
        while len(state.history) < config.epochs and self._since_best() < config.patience:
            epoch = len(state.history)
            losses = {"loss": self._train(epoch)}
            if self._job.validation:
                losses["validation_loss"] = self._validate()
            state.history.append(losses)
            state.latest = to_arrays(self.network.state_dict())
            if not self._since_best():
                state.best = state.latest
            if not self._rank:
                shown = (f"{name.replace('_', ' ')} {value:.4f}" for name, value in losses.items())
                note(f"Epoch {epoch + 1} of {config.epochs}: {', '.join(shown)}")
                self._save()
        return state.best, state.history

    def _since_best(self) -> int:
        """Epochs since the lowest validation loss. Without validation the latest is the best."""
        losses = [epoch.get("validation_loss", 0) for epoch in reversed(self._state.history)]
        return int(np.argmin(losses)) if losses else 0

    def _make_optimiser(self) -> torch.optim.Optimizer:
        """Freeze the lower blocks. The rate is full for the head and top block, then decays."""
        config, blocks = self._config, self.network.blocks()
        count = len(blocks) if config.blocks == "all" else config.blocks + 1
        self.network.requires_grad_(False)
        groups = []
        for depth, block in enumerate(blocks[:count]):
            rate = config.learning_rate * config.layer_decay ** max(0, depth - 1)
            groups.append({"params": [each.requires_grad_() for each in block], "full_rate": rate})
        optimiser = torch.optim.AdamW(groups, weight_decay=config.weight_decay, fused=True)
        moments: dict[int, dict[str, Tensor]] = {}
        for path, tensor in to_tensors(self._state.optimiser).items():
            index, _, name = path.partition(".")
            moments.setdefault(int(index), {})[name] = tensor
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        # The fused step needs its moments laid out as the parameters are.
        for parameter, held in optimiser.state.items():
            for name in ("exp_avg", "exp_avg_sq"):
                held[name] = torch.empty_like(parameter).copy_(held[name])
        return optimiser

    def _train(self, epoch: int) -> float:
        config, loader = self._config, self._loaders[0]
        # Seeded by the epoch, so that a resumed run is the same as an unbroken one.
        torch.manual_seed(
            np.random.SeedSequence([config.seed, epoch, self._rank]).generate_state(1)[0]
        )
        self.network.train()
        for module in self.network.modules():  # A frozen batch norm keeps its statistics too.
            if any(not each.requires_grad for each in module.parameters(recurse=False)):
                module.training = False
        steps, sums = loader.count_batches(config.batch_size), torch.zeros(2, device=self._device)
        batches = loader.batches(config.batch_size, np.random.default_rng([config.seed, epoch]))
        for step, batch in enumerate(batches):
            share = self._share_of_rate((epoch + (step + 0.5) / steps) / config.epochs)
            for group in self._optimiser.param_groups:
                group["lr"] = group["full_rate"] * share
            loss, weight = self._loss(batch)
            self._optimiser.zero_grad()
            (loss / len(batch.labels)).backward()  # type: ignore[no-untyped-call]
            self._optimiser.step()
            sums += torch.stack([loss.detach(), weight])
        return self._mean(sums)

    def _share_of_rate(self, progress: float) -> float:
        if self._config.schedule == "constant":
            return 1
        return min(1, progress / _WARM_UP) * (1 + math.cos(math.pi * progress)) / 2

    @torch.no_grad()
    def _validate(self) -> float:
        self.network.eval()
        batches = self._loaders[1].batches(self._config.batch_size, np.random.default_rng(0))
        return self._mean(torch.stack([torch.stack(self._loss(each)) for each in batches]).sum(0))

    def _loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The batch's summed loss, and its summed weight."""
        config, device = self._config, self._device
        images = stretch_on(device, self._job.preprocessing.stretch, batch.pixels)
        if self.network.training:
            side = max(images.shape[-1], config.input_size)
            images = pose_randomly(images, side, config.turns == "any", config.shift)
        in_half = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        with torch.autocast(device.type, torch.bfloat16, enabled=in_half):
            logits = (self._shared if self.network.training else self.network)(images)
        labels, weights = upload(device, np.stack([batch.labels, batch.weights]))
        loss = F.binary_cross_entropy_with_logits(logits.float(), labels, weights, reduction="sum")
        return loss, weights.sum()

    def _mean(self, sums: Tensor) -> float:
        """The loss over all ranks, which therefore stop, or fail, together."""
        if self._config.processes > 1:
            distributed.all_reduce(sums)
        loss = float(sums[0] / sums[1])
        if not (math.isfinite(loss) and all(p.isfinite().all() for p in self.network.parameters())):
            raise InputError(
                f"the loss became NaN or infinite in epoch {len(self._state.history) + 1}; lower "
                f"learning_rate from {self._config.learning_rate:g}, or choose a stretch that "
                "bounds the pixels. Any earlier model in --out, and the last checkpoint, are kept"
            )
        return loss

    def _save(self) -> None:
        if self._job.checkpoint:
            moments: dict[int, dict[str, Any]] = self._optimiser.state_dict()["state"]
            self._state.optimiser = to_arrays(
                {f"{n}.{name}": each for n in moments for name, each in moments[n].items()}
            )
            self._state.save(self._job.checkpoint)
