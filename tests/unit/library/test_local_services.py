"""Which services `kubebus up` selects, and what it says when it cannot download its programs."""

import sys

import pytest

import kubebus as kb
from kubebus.cli.demo import demo
from kubebus.cli.up import _select_services, up
from kubebus.registry.services import find_member_agent, installed_names

NEED_MEMBERS = {"membership", "multiclusterservice", "placement", "staged-update"}


def test_services_that_need_members_run_only_with_members():
    on_the_hub = set(installed_names()) - {"member-agent"}
    assert set(_select_services(None, members=1)) == on_the_hub
    assert set(_select_services(None, members=0)) == on_the_hub - NEED_MEMBERS


def test_only_cannot_leave_out_the_services_that_the_others_need():
    base = ["bridge", "simulated-node"]
    assert _select_services("placement", members=0) == [*base, "placement"]
    assert _select_services("placement", members=1) == [*base, "membership", "placement"]


def test_the_member_agent_does_not_run_on_the_hub():
    assert find_member_agent().name == "member-agent"
    with pytest.raises(kb.KubebusError, match="--only names 'member-agent'"):
        _select_services("member-agent", members=1)


@pytest.mark.parametrize("command", [up, demo])
def test_without_the_downloader_a_command_says_so_and_writes_nothing(
    command, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "rattler", None)
    for name in ("PATH", "KUBEBUS_CACHE", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    with pytest.raises(kb.KubebusError, match=r"needs nats-server, etcd, .* outside the image"):
        command()
    assert list(tmp_path.iterdir()) == []
