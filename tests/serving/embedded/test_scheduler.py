"""The scheduler, a round at a time, with no thread."""

from random import Random

import pytest
import torch

from verdigris.core.settings.models import DecodingSettings
from verdigris.inference.model import adapter_name
from verdigris.inference.sampling import Sampling
from verdigris.serving.embedded.scheduler import Job, Scheduler


class Run:
    def __init__(self, model, **settings):
        self.scheduler = Scheduler(model, DecodingSettings(**settings))
        self.errors = {}

    def add(self, prompt, limit, adapter=None, temperature=0.0):
        job = Job(tuple(prompt), limit, Sampling(temperature), adapter=adapter, seed="0", report=self._report)
        self.scheduler.add([job])
        return job

    def _report(self, job, error):
        if error:
            self.errors[job] = error

    def rounds(self, count=1000):
        for _ in range(count):
            if self.scheduler.busy:
                self.scheduler.run_round()


def tokens(job):
    return [choice.token for choice in job.choices]


def alone(model, job):
    run = Run(model)
    again = run.add(job.prompt, job.limit, job.adapter, job.sampling.temperature)
    run.rounds()
    return tokens(again)


def test_answers_that_start_at_different_times_equal_plain_peft(
    architecture, tiny_model, random_adapter, load, load_plain
):
    base = tiny_model(architecture)
    model, folder, random = load(base), random_adapter(base), Random(0)
    model.use(folder)
    model.chat.stops = list(range(1, 320, 19))
    oracles = {None: load_plain(base), adapter_name(folder): load_plain(base, folder)}
    run, jobs = Run(model, batch_size=5), []
    for index in range(10):
        opening = list(range(7, random.choice([10, 27, 31])))  # The longer ones are kept between batches.
        prompt = [*opening, *random.choices(range(6, 280), k=random.randint(1, 30))]
        jobs.append(run.add(prompt, random.randint(1, 14), random.choice(list(oracles))))
        run.rounds(index % 2)
    run.rounds()
    for job in jobs:
        expected = oracles[job.adapter].generate(
            input_ids=torch.tensor([job.prompt]),
            max_new_tokens=job.limit,
            do_sample=False,
            eos_token_id=model.chat.stops,
        )
        assert tokens(job) == expected[0, len(job.prompt) :].tolist()


def tokens_read(model, run, prompt, adapter=None):
    read = []
    with model.network.model.embed_tokens.register_forward_pre_hook(lambda _, x: read.append(x[0].numel())):
        run.add(prompt, 1, adapter)
        run.rounds()
    return sum(read)


def test_an_opening_is_kept_for_its_own_adapter_once_it_has_come_twice(model, tiny_model, random_adapter):
    model.use(random_adapter(tiny_model()))
    green, run = model.adapters.active, Run(model)
    system, other = range(10, 60), range(100, 140)
    asked = [(system, None)] * 3 + [(system, green)] * 2 + [(other, None)] * 3 + [(system[:30], None)]
    read = [tokens_read(model, run, [*start, 200 + n, 7], who) for n, (start, who) in enumerate(asked)]
    assert read == [52, 52, 2, 52, 2, 42, 42, 2, 2]


def test_openings_stay_within_an_eighth_of_the_cache(model):
    run = Run(model, cache_megabytes=1)
    length = run.scheduler.cache_tokens // 8 * 2 // 3
    first, second = [10] * length, [11] * length
    asked = [first] * 3 + [second] * 3 + [first]
    read = [tokens_read(model, run, [*start, 200 + n]) for n, start in enumerate(asked)]
    assert [each == 1 for each in read] == [False, False, True, False, False, True, False]


def test_each_round_is_one_pass_for_each_adapter_and_one_token_for_each_answer(
    model, tiny_model, random_adapter
):
    model.use(random_adapter(tiny_model()))
    green, model.chat.stops, run, jobs, passes = model.adapters.active, [], Run(model), [], []
    for index in range(9):
        jobs.append(run.add([10, 11 + index], 50, green if index == 4 else None))
        run.rounds(1)
    model.network.model.register_forward_pre_hook(lambda *_: passes.append(model.adapters.active))
    run.rounds(10)
    assert [len(job.choices) for job in jobs] == list(range(19, 10, -1))
    assert (passes.count(None), passes.count(green)) == (10, 10)


@pytest.mark.parametrize("settings", [{"batch_size": 2}, {"cache_megabytes": 1}])
def test_a_short_answer_passes_long_ones_and_changes_none_of_them(model, settings):
    model.chat.stops, run = [], Run(model, **settings)
    long = [run.add([10] * 600 + [20 + index], 80, temperature=1.0) for index in range(4)]
    run.rounds(5)
    short = run.add([30] * 100, 3)
    run.rounds(3)
    assert short.finish_reason == "length"
    run.rounds()
    assert [tokens(job) for job in long] == [alone(model, job) for job in long]


def test_rows_and_memory_stay_within_their_limits(model):
    model.chat.stops, run, random, jobs = (
        list(range(1, 320, 29)),
        Run(model, batch_size=6, cache_megabytes=1),
        Random(1),
        [],
    )
    most_rows = most_bytes = 0
    while len(jobs) < 40 or run.scheduler.busy:
        if len(jobs) < 40:
            prompt = random.choices(range(6, 280), k=random.choice([5, 300, 700]))
            jobs.append(run.add(prompt, random.choice([2, 60]), temperature=1.0))
        before = sum(len(job.choices) for job in jobs)
        run.rounds(1)
        caches = [running.batch.decoder._cache for running in run.scheduler._running]
        held = [tensor for cache in caches for tensor in (*cache._own.values(), *cache.shared.values())]
        most_rows = max(most_rows, sum(len(job.choices) for job in jobs) - before)
        most_bytes = max(most_bytes, sum(tensor.nbytes for tensor in held))
    assert all(job.finish_reason in ("stop", "length") for job in jobs)
    assert most_rows == 6 and 2**19 < most_bytes <= 2**20


def test_a_dropped_answer_frees_its_row(model):
    model.chat.stops, run = [], Run(model, batch_size=2)
    jobs = [run.add([10, 11 + index], 50) for index in range(3)]
    run.rounds(2)
    jobs[0].dropped = True
    run.rounds(1)
    assert [len(job.choices) for job in jobs] == [2, 3, 1]


def test_a_row_near_the_end_of_the_context_does_not_fail_its_neighbour(tiny_model, load):
    model = load(tiny_model("gpt2", max_position_embeddings=32))
    model.chat.stops, run = [], Run(model)
    jobs = [run.add([10] * 30, 2), run.add([10], 20)]
    run.rounds(20)
    assert [len(job.choices) for job in jobs] == [2, 20]


@pytest.mark.parametrize("fault", ["raises", "overflows"])
def test_a_failure_ends_only_the_answer_that_caused_it(model, fault):
    model.chat.stops, run = [], Run(model)
    model.network.model.embed_tokens.weight[5] = torch.nan
    jobs = [run.add([10, 11], 6, temperature=1.0)]
    run.rounds(2)
    jobs += [run.add([12, 13], 6, temperature=1.0), run.add([14, 15], 6)]
    bad = run.add([12, 10**6 if fault == "raises" else 5], 6, temperature=1.0)
    run.rounds()
    assert list(run.errors) == [bad] and ("overflowed" in str(run.errors[bad])) == (fault == "overflows")
    assert [tokens(job) for job in jobs] == [alone(model, job) for job in jobs]
    assert all(len(job.choices) == 6 for job in jobs)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_an_answer_is_the_same_when_another_joins_it_and_leaves(tiny_model, load, device):
    model = load(tiny_model(), device=device, precision="fp32")
    model.chat.stops, run = [], Run(model)
    jobs = [run.add([10, 11, 12], 20)]
    run.rounds(4)
    jobs.append(run.add([13, 14], 5))
    run.rounds()
    assert not run.errors and [tokens(job) for job in jobs] == [alone(model, job) for job in jobs]
