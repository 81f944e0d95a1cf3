"""The runners file: which nodes carry each label, and what hardware a label has."""

from functools import cached_property

from pydantic import Field

from tokendyno.base.yaml.document import Document
from tokendyno.base.yaml.schema import Schema
from tokendyno.catalog.master import Count

Labels = dict[str, list[str]]


class Hardware(Schema):
    gpus_per_node: Count | None = None
    available_cpu_dram_mib: Count | None = Field(None, description="A node's memory, in MiB.")


class Runners(Schema):
    labels: Labels = Field(default={}, description="Each runner label with its nodes.")
    hardware: dict[str, Hardware] = Field(default={}, description="What a node has, by label.")

    def gpus_per_node(self, label: str) -> int | None:
        """The label's own figure, or else the most that one of its nodes has by another label."""
        if label in self.hardware and self.hardware[label].gpus_per_node:
            return self.hardware[label].gpus_per_node
        counts = [self._gpus_by_node.get(node) or 0 for node in self.labels.get(label, ())]
        return max(counts) if counts and all(counts) else None

    @cached_property
    def _gpus_by_node(self) -> dict[str, int | None]:
        return {
            node: hardware.gpus_per_node
            for label, hardware in self.hardware.items()
            for node in self.labels.get(label, ())
        }


def runners_in(document: Document) -> Runners:
    """Either form of the file: `labels` and `hardware`, or the earlier one of labels alone."""
    data = document.data
    if isinstance(data, dict) and not any(isinstance(value, dict) for value in data.values()):
        return Runners(labels=document.validate(Labels))
    return document.validate(Runners)
