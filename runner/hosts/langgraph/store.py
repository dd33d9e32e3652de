"""A tenant's own part of a graph's store."""

from collections.abc import Iterable
from copy import copy
from typing import Any

from langgraph.store.base import BaseStore, Item, ListNamespacesOp, MatchCondition, Op, Result, SearchOp


class TenantStore(BaseStore):
    """Puts the tenant's name before every namespace, and takes it off whatever comes back."""

    def __init__(self, shared: BaseStore, tenant: str) -> None:
        self._shared, self._prefix = shared, ("tenants", tenant)
        self.supports_ttl, self.ttl_config = shared.supports_ttl, shared.ttl_config

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return list(map(self._unprefixed, self._shared.batch(list(map(self._prefixed, ops)))))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return list(map(self._unprefixed, await self._shared.abatch(list(map(self._prefixed, ops)))))

    def _prefixed(self, op: Op) -> Op:
        if isinstance(op, SearchOp):
            return op._replace(namespace_prefix=(*self._prefix, *op.namespace_prefix))
        if not isinstance(op, ListNamespacesOp):
            return op._replace(namespace=(*self._prefix, *op.namespace))
        conditions = [
            each._replace(path=(*self._prefix, *each.path)) if each.match_type == "prefix" else each
            for each in (MatchCondition("prefix", ()), *(op.match_conditions or ()))
        ]
        depth = None if op.max_depth is None else op.max_depth + len(self._prefix)
        return op._replace(match_conditions=tuple(conditions), max_depth=depth)

    def _unprefixed(self, result: Any) -> Any:
        if isinstance(result, list):  # checked again, since a store that matches prefixes as text finds `shop2` too
            return [self._unprefixed(each) for each in result if self._is_own(each)]
        if isinstance(result, Item):
            result = copy(result)  # a store in memory gives out the very item that it keeps
            result.namespace = self._unprefixed(result.namespace)
        return result[len(self._prefix) :] if isinstance(result, tuple) else result

    def _is_own(self, found: Item | tuple[str, ...]) -> bool:
        namespace = found.namespace if isinstance(found, Item) else found
        return tuple(namespace[: len(self._prefix)]) == self._prefix
