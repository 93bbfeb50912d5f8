import socket

import pytest

from nanscope.engine.errors import FileError, UsageError
from nanscope.server import launcher


@pytest.fixture
def policy_for(monkeypatch):
    """The policy that a visitor would get, found without listening anywhere."""

    def find(**options):
        started = []
        monkeypatch.setattr(launcher, "_run", lambda startup, *_, **__: started.append(startup))
        launcher.serve(**options)
        with started[0].workspace() as workspace:
            return workspace.policy

    return find


@pytest.mark.parametrize("address", [None, "localhost", "127.0.0.1"])
def test_on_loopback_the_launcher_opens_what_its_user_can(policy_for, address):
    assert policy_for(address=address).check(__file__)


@pytest.mark.parametrize("address", ["0.0.0.0", "", "127.0.0.2"])
def test_on_another_address_it_does_not(policy_for, address):
    with pytest.raises(FileError, match="outside"):
        policy_for(address=address).check(__file__)


def test_nor_behind_a_proxy(policy_for, monkeypatch):
    monkeypatch.setenv("BOKEH_ALLOW_WS_ORIGIN", "class.example")
    with pytest.raises(FileError, match="outside"):
        policy_for().check(__file__)


def test_a_missing_file_is_reported_before_anything_starts(tmp_path):
    with pytest.raises(FileError, match=r"there is no file .*absent\.onnx"):
        launcher.serve([tmp_path / "absent.onnx"], browser=False)


def test_a_port_in_use_is_a_clear_error():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UsageError, match=f"port {port} is in use"):
            launcher.serve(port=port, browser=False)
