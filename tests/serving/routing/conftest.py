"""Two specialists behind a real gateway, whose server answers as each test tells it to."""

import json
from collections import defaultdict
from functools import cache

import pytest
from aiohttp import web

from verdigris.core.tables.routing import routed_calls
from verdigris.pipeline.routing.classifier import fit_router
from verdigris.pipeline.routing.examples import Example
from verdigris.serving.routing.learnt import save_router

MATHS, CODE = "mathematics", "software_engineering"


@cache
def fitted(embedder):
    examples = [Example(f"What is {n} + {n + 3}?", MATHS, str(n)) for n in range(20)]
    examples += [Example(f"Run python max({n}, {n + 3})", CODE, str(n)) for n in range(20)]
    return fit_router(examples, [MATHS, CODE], embedder).model


class Panel:
    """`says` maps a version's name to its answer, or to a function of the question."""

    def __init__(self, site, server, embedder):
        self.site, self.server, self.embedder = site, server, embedder
        self.says, self.logprob = {}, defaultdict(lambda: -0.1)
        self.script(server)
        save_router(site.store, fitted(embedder))

    def script(self, server):
        usual = server._answer

        async def answer(request, body, name, fault):
            if fault or body["stream"] or body.get("top_logprobs") or name not in self.says:
                return await usual(request, body, name, fault)
            said = self.says[name]
            text = said(body["messages"][-1]["content"]) if callable(said) else said
            logprobs = {"content": [{"logprob": self.logprob[name]}]} if body.get("logprobs") else None
            choice = {"message": {"role": "assistant", "content": text}, "logprobs": logprobs}
            usage = {"prompt_tokens": 2, "completion_tokens": 1, "total_tokens": 3}
            choices = [choice | {"index": 0, "finish_reason": "stop"}]
            return web.json_response({"object": "chat.completion", "choices": choices, "usage": usage})

        server._answer = answer

    def promote(self):
        names = []
        for field in (MATHS, CODE):
            store, green = self.site.store.of_field(field), self.site.adapter(field)
            cycle = store.begin_cycle("base", self.site.base).number
            self.site.workspace.cycle_folder(cycle).mkdir(parents=True)  # Or forgetting would open MLflow.
            store.promote(cycle, self.site.base, green, "Better.")
            names.append(green.name)
        return names

    def sections(self, **routing):
        return {
            "routing": {"specialists": [MATHS, CODE]} | routing,
            "checks": {"embedding_model": self.embedder},
        }

    def serve(self, **routing):
        self.caller = self.site.serve(sections=self.sections(**routing))
        return self.caller

    def ask(self, question, **more):
        """The reply, with its text and the routing's account beside it."""
        response = self.caller.post(messages=[{"role": "user", "content": question}], **more)
        assert response.status_code == 200, response.text
        if more.get("stream"):
            chunks = [
                json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")
            ]
            text = "".join(
                each["delta"].get("content") or "" for chunk in chunks for each in chunk["choices"]
            )
            assert len({chunk["id"] for chunk in chunks}) == 1
            reply = {key: value for chunk in chunks for key, value in chunk.items()}
        else:
            text = (reply := response.json())["choices"][0]["message"]["content"]
        return reply | reply["verdigris_routing"] | {"text": text}

    def rows(self, table=routed_calls):
        return self.site.store.rows(table.select())


@pytest.fixture
def make_panel(vllm, tiny_embedder):
    return lambda site: Panel(site, vllm, tiny_embedder)


@pytest.fixture
def panel(site, make_panel):
    return make_panel(site)
