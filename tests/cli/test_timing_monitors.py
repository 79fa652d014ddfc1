"""Times to detection, and monitors' rates. Costs are stated and the machine adds no time, so each
figure can be worked out by hand."""

import json

import pytest
from conftest import ROOT

FIXTURES = ROOT / "tests" / "fixtures"

# The work takes 2 ms of each 10, on a worker of its own. The monitors share another.
FILE = """
groups: {watch: {workers: 1}}
threads: 1
stages:
  radar: {type: generate, period_s: 0.01, rows: 1, cost_s: 1e-9}
  work: {type: digest, cost_s: 0.002, deadline_s: 0.005}
  a: {type: repeats, history: 1, group: watch, cost_s: 0.004}
  b: {type: repeats, history: 1, group: watch, cost_s: 0.004}
  end_a: {type: discard, cost_s: 1e-9}
  end_b: {type: discard, cost_s: 1e-9}
links:
  - radar -> work
  - radar -> a -> end_a
  - radar -> b -> end_b
"""


@pytest.fixture
def timing(chirpline):
    profile = json.loads((FIXTURES / "profile-v1.json").read_text())
    profile["machine"].update(handoff_s=0, spin_s=0, wake_s=0, timer_s=0, stall_s=0, cores=16)
    (chirpline.folder / "machine.json").write_text(json.dumps(profile))

    def run(command, *settings, text=FILE, flags=("--json",), code=0):
        (chirpline.folder / "p.yaml").write_text(text)
        words = [word for setting in settings for word in ("--set", setting)]
        words += ["-o", "out.yaml"] if command == "plan" else []
        done = chirpline(
            "timing", command, "p.yaml", "--profile", "machine.json", *words, *flags, code=code
        )
        return json.loads(done.stdout) if "--json" in flags else done.stdout

    return run


def rates(result):
    return [monitor["every"] for monitor in result["monitors"]]


def changes(result):
    return {change["key"]: change["to"] for change in result["pipelines"][0]["changes"]}


def test_detection_is_the_sum_of_its_parts(timing):
    settings = "a.every=4", "a.confirm=5", "a.lag_s=0.1", "a.cost_s=0.025", "groups.watch.workers=2"
    result = timing("check", *settings)
    a, b = result["monitors"]
    assert (a["stage"], a["every"], a["rate_hz"], a["checks"]) == ("a", 4, 25, 6)
    parts = {"lag": 0.1, "phase": 0.05, "checks": 5 * 0.04, "response": 0.025}
    assert a["parts_s"] == pytest.approx(parts, abs=1e-6)
    assert result["worst_detection_s"] == a["detection_s"] == pytest.approx(0.375, abs=1e-6)
    assert b["detection_s"] == pytest.approx(0.02 + 2 * 0.01 + 0.004, abs=1e-6)
    words = timing("check", *settings, flags=())
    assert "the worst time to detection is 375" in words
    assert "25 Hz" in words


@pytest.mark.parametrize("every", [1, 4])
def test_a_run_comes_close_to_the_bound_and_stays_within_it(timing, chirpline, every):
    text = FILE.replace("radar -> a", "radar -> spoil -> a").replace(
        "  work:", "  spoil: {fault: freeze, cost_s: 1e-9}\n  work:"
    )
    (a,) = (
        m for m in timing("check", f"a.every={every}", text=text)["monitors"] if m["stage"] == "a"
    )
    taken = []
    for from_s in 0.1001, 0.1101, 0.1201, 0.1301:
        words = "--set", f"a.every={every}", "--set", f"spoil.from_s={from_s}", "--frames", 40
        found = chirpline.json("run", "p.yaml", "--unpaced", *words)["results"]["a"]
        taken.append(found["first_alarm_s"] - from_s + a["parts_s"]["response"])
    assert a["detection_s"] - 0.011 < max(taken) <= a["detection_s"]


def test_rates_rise_where_there_is_room(timing, chirpline):
    result = timing("plan", "a.every=7", "b.every=2")
    assert changes(result) == {"a.every": 1, "b.every": 1}
    again = chirpline.json("timing", "check", "out.yaml", "--profile", "machine.json")
    assert again["worst_detection_s"] == result["worst_detection_s"]
    assert not timing("plan")["changed"]
    assert "worst time to detection is 48 ms" in timing("plan", flags=())


def test_another_worker_comes_before_a_lower_rate(timing):
    assert changes(timing("plan", "a.cost_s=0.008", "b.cost_s=0.008")) == {
        "groups.watch.workers": 2
    }


def test_a_monitor_that_is_slower_than_its_frames_is_thinned(timing):
    result = timing("plan", "a.cost_s=0.025")
    assert changes(result) == {"groups.watch.workers": 2, "a.every": 3}


def test_a_worker_is_shared_fairly(timing):
    # Two checks of 12 ms fit in three periods, and neither fits in two beside the other.
    slow = "a.cost_s=0.012", "b.cost_s=0.012", "a.every=9", "b.every=10"
    assert rates(timing("plan", *slow)) == [3, 3]
    # The cheap one goes on to the full rate, where the other must stop.
    uneven = "a.cost_s=0.015", "b.cost_s=0.001", "a.every=10", "b.every=10"
    assert rates(timing("plan", *uneven)) == [2, 1]


def test_what_may_not_be_thinned_is_not(timing):
    def plan(*settings, **more):
        flags = "--json", "--search-s", 1e-9  # leaves time for the rates alone
        return rates(timing("plan", "a.cost_s=0.025", *settings, flags=flags, **more))

    assert plan()[0] > 2
    assert plan("a.history=2", code=3)[0] == 1
    assert plan("a.max_every=2", code=3)[0] <= 2
    joined = FILE.replace("  end_b: {type: discard", "  join: {type: alarms").replace(
        "a -> end_a\n  - radar -> b -> end_b", "a -> join -> end_a\n  - radar -> b -> join.b"
    )
    assert plan(text=joined, code=3) == [1, 1]


def test_a_monitor_that_can_lose_frames_has_no_bound_until_it_is_planned(timing):
    apart = "end_a.group=watch", "b.group=main", "b.cost_s=0.001"
    lossy = "a.cost_s=0.025", "links.radar.a.policy=drop", *apart
    result = timing("check", *lossy)
    assert result["meets"]
    assert result["monitors"][0]["detection_s"] is result["worst_detection_s"] is None
    assert "the monitor a has no time to detection" in str(result["warnings"])
    assert changes(timing("plan", *lossy)) == {"a.every": 3}


def test_an_input_that_takes_the_latest_counts_with_its_age(chirpline):
    profile = json.loads((FIXTURES / "profile-v4.json").read_text())
    source, monitor, _ = profile["steps"]
    profile["links"].append({**profile["links"][0], "coupling": "latest"})

    def check(max_age_s):
        monitor["max_age_s"] = max_age_s
        (chirpline.folder / "p.json").write_text(json.dumps(profile))
        return chirpline.json("timing", "check", "--profile", "p.json")

    period_s = source["period_s"]
    assert check(10 * period_s)["monitors"][0]["parts_s"]["lag"] == 0.5
    assert 0.5 + period_s < check(0)["monitors"][0]["parts_s"]["lag"] < 0.5 + 2 * period_s
    stale = check(0.9 * period_s)
    assert stale["worst_detection_s"] is None
    assert "too old for its max_age_s" in str(stale["warnings"])


def test_a_profile_keeps_its_monitors(chirpline):
    words = "timing", "check", "--profile", FIXTURES / "profile-v4.json"
    alone = chirpline.json(*words)["monitors"]
    assert [(m["every"], m["checks"], m["parts_s"]["lag"]) for m in alone] == [(3, 3, 0.5)]
    assert chirpline.json(*words, FIXTURES / "profile-v4.yaml")["monitors"] == alone
    briefly = "--profile-frames", 4, "--profile-rounds", 1, "--profile-s", 0.01, "--observe-s", 0.01
    chirpline("timing", "check", FIXTURES / "profile-v4.yaml", *briefly, "--save-profile", "p.json")
    saved = json.loads((chirpline.folder / "p.json").read_text())
    assert (saved["version"], saved["steps"][1]["every"]) == (4, 3)
