"""Each way of thinking, within its limits."""

import pytest

SUM = "What is 12 + 30?"


@pytest.mark.parametrize("show", [True, False])
def test_a_chain_informs_the_answer_and_is_shown_only_if_asked(layer, scripted, show):
    world = layer(reasoning={"strategy": "chain_of_thought", "show": show, "max_steps": 2, "step_tokens": 50})
    model = scripted("Tens first.", "42")
    assert world.ask(model, SUM, max_tokens=3) == "42"
    assert [request["max_tokens"] for request in model.requests] == [100, 3]
    assert "Tens first." in model.prompts[1]
    assert ("Tens first." in str(world.completion)) == show
    assert str(world.chunks(scripted("Tens first.", "42"), SUM)).count("'reasoning': 'Tens first.") == show


def test_a_plan_is_cut_to_its_limit_and_each_step_sees_those_before(layer, scripted):
    world = layer(reasoning={"strategy": "plan_and_execute", "max_steps": 2})
    model = scripted("My plan:\n1. Add tens\n2) Add ones\n3. Rest", "forty", "two", "42")
    assert (world.ask(model, SUM), world.report.calls) == ("42", 4)
    assert model.prompts[1].endswith("Add tens")
    assert "forty" in model.prompts[2] and model.prompts[2].endswith("Add ones")
    assert "forty\nAdd ones\ntwo" in model.prompts[3] and "Rest" not in model.prompts[3]


def test_a_tree_can_leave_its_first_favourite_and_stops_at_a_final_answer(layer, scripted):
    world = layer(reasoning={"strategy": "tree_of_thought", "samples": 3, "max_steps": 9, "show": True})
    first, second = ("A", "B", "C", "9", "1", "6"), ("A1", "final answer", "A2", "2", "8", "3")
    assert world.ask(scripted(*first, *second, "42"), SUM) == "42"
    assert world.completion["choices"][0]["message"]["reasoning_content"] == "C\nfinal answer\n"
    assert world.report.calls == 13


def test_votes_go_by_conclusion_not_by_wording(layer, scripted):
    world = layer(reasoning={"strategy": "self_consistency", "samples": 5})
    model = scripted("It is 41.", "It is 41.", "12 + 30 = 42", "The answer is 42.", "Forty-two")
    assert world.ask(model, SUM, seed=1) in ("12 + 30 = 42", "The answer is 42.", "Forty-two")
    assert world.traffic.get(world.last).feedback.signals == {"agreement": 0.5}
    assert len({request["seed"] for request in model.requests}) == 5


def test_among_essays_the_most_typical_wins(layer, scripted):
    usual = "Air scatters short waves of light far more than long ones so the sky above us looks blue"
    odd = "Oceans reflect their colour upward onto clouds and everything else that floats over them all day"
    world = layer(reasoning={"strategy": "self_consistency"})
    assert world.ask(scripted(odd, usual, f"{usual} to everyone"), "Why is the sky blue?").startswith(usual)


def test_verifying_reasons_once_more_after_a_failed_check(layer, scripted):
    world = layer(reasoning={"strategy": "chain_of_thought", "verify": True})
    assert world.ask(scripted("Hm.", "12 + 30 = 41", "Hm.", "12 + 30 = 42"), SUM) == "12 + 30 = 42"
    assert (world.report.calls, world.report.failed) == (4, ("12 + 30 = 41",))
