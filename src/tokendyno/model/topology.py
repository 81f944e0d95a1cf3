"""How a model is laid over GPUs, and the one name that charts, tables and changelogs give that."""

from tokendyno.model.value import Value


class Sizes(Value, frozen=True, kw_only=True):
    """The parallel sizes of one server."""

    tp: int = 0  # 0 where prefill and decode have their own, or where it is unknown.
    ep: int = 1
    pp: int = 1
    dp_attn: bool = False
    dcp_size: int = 1
    pcp_size: int = 1

    @property
    def gpus_per_worker(self) -> int:
        return self.tp * self.pp * self.pcp_size


SIZES = Sizes.__struct_fields__


class Pool(Sizes, frozen=True, kw_only=True):
    """The prefill or the decode workers of a multi-node arm."""

    num_worker: int
    hardware: str | None = None
    additional_settings: tuple[str, ...] = ()

    @property
    def gpus(self) -> int:
        return self.num_worker * self.gpus_per_worker


class Topology(Sizes, frozen=True, kw_only=True):
    prefill: Pool | None = None
    decode: Pool | None = None
    gpus: int = 0  # 0 where it is unknown.
    kv_offloading: str = "none"

    @property
    def name(self) -> str:
        """Such as "TP8 EP8 DPA". Prefill and decode are each named, with their workers."""
        if self.prefill and self.decode:
            roles = {"prefill": self.prefill, "decode": self.decode}.items()
            name = " + ".join(f"{pool.num_worker}×{_named(pool)} {role}" for role, pool in roles)
        else:
            name = _named(self) or (f"{self.gpus} GPUs" if self.gpus else "")
        return name if self.kv_offloading == "none" else f"{name} KV:{self.kv_offloading}"


def _named(sizes: Sizes) -> str:
    others = {"EP": sizes.ep, "PP": sizes.pp, "DCP": sizes.dcp_size, "PCP": sizes.pcp_size}
    parts = [f"TP{sizes.tp}"] if sizes.tp else []
    parts += [f"{label}{size}" for label, size in others.items() if size > 1]
    return " ".join([*parts, "DPA"] if sizes.dp_attn else parts)
