"""An output function is a tool in all but name: the model picks its arguments, and it may change the world."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from pydantic_ai import NativeOutput, PromptedOutput, TextOutput, ToolOutput
from pydantic_ai.exceptions import ModelRetry, ToolRetryError

from runner import Action, Call, Refused
from runner.hosts.pydantic_ai import setbacks, stored
from runner.hosts.pydantic_ai.bridge import Bridge


def functions_of(output_type: object) -> Iterator[str]:
    match output_type:
        case list() | tuple():
            for one in output_type:
                yield from functions_of(one)
        case ToolOutput():
            yield from functions_of(output_type.output)
        case NativeOutput() | PromptedOutput():
            yield from functions_of(output_type.outputs)
        case TextOutput():
            yield from functions_of(output_type.output_function)
        case _ if inspect.isroutine(output_type):
            yield output_type.__name__


async def process(bridge: Bridge, action: Action[Any], function: Callable[[], Awaitable[Any]]) -> Any:
    async def work(call: Call, _: object) -> Any:
        with setbacks.as_refusals(is_effect=action.tool.kind == "effect"):
            try:
                return await function()
            except ToolRetryError as error:  # what ModelRetry has become, when the output is text
                raise ModelRetry(str(error.tool_retry.content)) from error

    try:
        return stored.result(await bridge.run(action, work))
    except Refused as refusal:
        raise setbacks.restored(refusal) from None
