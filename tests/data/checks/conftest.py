import pytest

from verdigris.core.records import Interaction
from verdigris.core.settings.checks import CheckSettings, SandboxSettings
from verdigris.data.checks.checker import Checker


@pytest.fixture(scope="session")
def judge():
    with Checker(CheckSettings(cross_session=False, sandbox=SandboxSettings(seconds=2))) as checker:

        def judge(response, prompt="A question.", evaluation=False, **details):
            interaction = Interaction(id="1", prompt=prompt, response=response, **details)
            return checker.check(interaction, evaluation=evaluation)

        yield judge
