"""A Pydantic AI model that answers from a script, by how far the conversation has got."""

from pydantic_ai import ModelResponse, RequestUsage, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from runner.hosts.pydantic_ai import host
from runner.testing import Harness


class Script(FunctionModel):
    """Each turn is a text, a `(tool, arguments)` pair, or a list of those. Tool calls get fresh ids each time."""

    def __init__(self, *turns):
        self.asked = []

        async def answer(messages, info):
            self.asked.append(list(messages))
            turn = turns[sum(isinstance(message, ModelResponse) for message in messages)]
            parts = turn if isinstance(turn, list) else [turn]
            parts = [TextPart(part) if isinstance(part, str) else ToolCallPart(*part) for part in parts]
            return ModelResponse(parts, usage=RequestUsage(input_tokens=100, output_tokens=10))

        super().__init__(answer)

    @property
    def told(self):
        """The parts of the last request."""
        return self.asked[-1][-1].parts


def started(agent, **options):
    harness = Harness(host(agent, **{"name": "support", "role": "finance", **options}))
    run = harness.start({"prompt": "Refund order 7."})
    harness.drain()
    return harness, run
