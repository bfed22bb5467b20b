"""`--state s3://…` on real servers."""

import itertools
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow.parquet as pq
import pytest

from sts_encoder import dedup, state
from sts_encoder.cli.state_summary import info_lines
from sts_encoder.errors import InputError, RunError
from sts_encoder.progress import Progress
from sts_encoder.store.locations import Location
from tests.conftest import ROOT
from tests.state.nights import (
    FIXTURES,
    changes_of,
    clusters_of,
    contents,
    forget,
    holds,
    night,
    sentence,
    table,
    tables_of,
)
from tests.store.servers import DROP, LOSE_ANSWER

MONDAY = {"a": sentence(1), "b": sentence(1, 0), "c": sentence(2), "d": sentence(3)}
TUESDAY = {"a": sentence(4), "e": sentence(2)}
TUESDAYS_CHANGES = [("b", "a", "b", "keeper_edited")]
WEDNESDAY = {"f": sentence(5)}


@pytest.fixture(autouse=True)
def cache(new_machine):
    return new_machine()


def assert_tidy(server, key):
    found = server.contents(key)
    assert set(found) == {"manifest.json", *json.loads(found["manifest.json"])["files"]}


def is_commit(request):
    return request.command == "PUT" and request.key.endswith("manifest.json")


def test_a_state_in_a_bucket_gives_what_one_on_a_disk_gives(server, key, tmp_path, new_machine):
    uri, folder = server.uri(key), tmp_path / "state"
    for rows in (MONDAY, TUESDAY, TUESDAY, WEDNESDAY):
        cache = new_machine()
        assert tables_of(night(uri, rows)) == tables_of(night(folder, rows))
    assert holds(cache, sentence(3).encode())
    assert forget(uri, "d").changes == forget(folder, "d").changes
    assert not holds(cache, sentence(3).encode())
    assert not any(sentence(3).encode() in content for content in server.contents(key).values())
    state.compact(uri, Progress())
    assert_tidy(server, key)
    facts = state.describe(uri)
    assert (facts["path"], facts["rows"]) == (f"s3://bucket/{key}", 5)


def test_a_state_may_be_copied_to_a_bucket_and_back(server, key, tmp_path):
    server.put(key, contents(FIXTURES / "state-v1"))
    rows = table({"copy": "STRASSE NACH KÖLN"}, shop=["north"])
    assert clusters_of(dedup(rows, state=server.uri(key))) == {"copy": "c"}
    night(server.uri(f"{key}-new"), MONDAY)
    for place, later, count in [(key, rows, 9), (f"{key}-new", table(TUESDAY), 5)]:
        for name, content in server.contents(place).items():
            (tmp_path / place / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / place / name).write_bytes(content)
        assert dedup(later, state=tmp_path / place).summary["state"]["rows"] == count


def test_with_a_warm_cache_only_new_files_move(server, relay, key, cache):
    night(relay.uri(key), MONDAY)
    before, relay.log[:] = server.contents(key), []
    night(relay.uri(key), WEDNESDAY)
    old = {f"{key}/{name}" for name in before if name != "manifest.json"}
    assert not [request for request in relay.log if request[1] in old]
    assert sum(request[1].endswith(".arrow") for request in relay.log) == 2

    (rows, *_), relay.log[:] = sorted(cache.rglob("rows-*")), []
    rows.write_bytes(rows.read_bytes()[::-1])
    assert clusters_of(night(relay.uri(key), MONDAY))["b"] == "a"
    assert {name for _, name in relay.log if name.endswith(".arrow")} == {f"{key}/{rows.name}"}


@pytest.mark.parametrize("has_state", [False, True], ids=["first night", "later night"])
def test_of_two_racing_runs_one_wins_and_the_other_leaves_nothing(
    server, relay, key, tmp_path, new_machine, has_state
):
    if has_state:
        night(server.uri(key), MONDAY)

    def overtake(request):
        if is_commit(request):
            new_machine()
            night(server.uri(key), {"winner": sentence(6)})

    relay.rule = overtake
    with pytest.raises(InputError, match=f"s3://bucket/{key} was changed by another run.*run again"):
        night(relay.uri(key), {"loser": sentence(6)}, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert_tidy(server, key)
    assert clusters_of(night(server.uri(key), {"loser": sentence(6)})) == {"loser": "winner"}


def test_the_store_lets_one_of_many_simultaneous_commits_through(server, key):
    place, etag = Location.of(server.uri(key)), None
    with ThreadPoolExecutor(4) as pool:
        for turn in range(2):
            write = partial(place.s3().write_if, place.path, etag=etag)
            (etag,) = filter(None, pool.map(write, [f"{turn} {each}".encode() for each in range(4)]))


def test_a_run_that_is_overtaken_while_it_fetches_is_not_told_of_damage(server, relay, key, new_machine):
    night(server.uri(key), MONDAY)

    def overtake(request):
        if request.key.endswith(".arrow"):
            relay.rule = lambda request: None
            state.compact(server.uri(key), Progress())

    relay.rule = overtake
    with pytest.raises(InputError, match="changed by another run"):
        night(relay.uri(key), TUESDAY)
    relay.rule = overtake
    assert state.describe(relay.uri(key))["rows"] == 4


def test_a_commit_whose_answer_is_lost_still_counts(server, relay, key, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    night(server.uri(key), MONDAY)
    fates = iter([LOSE_ANSWER])
    relay.rule = lambda request: next(fates, None) if is_commit(request) else None
    assert changes_of(night(relay.uri(key), TUESDAY)) == TUESDAYS_CHANGES
    # The lost one, its retry with the tag in both spellings, and the note of delivery.
    assert [each[1] for each in relay.log if each[0] == "PUT"].count(f"{key}/manifest.json") == 4
    assert changes_of(night(server.uri(key), WEDNESDAY)) == []
    assert_tidy(server, key)


@pytest.mark.parametrize("has_state", [False, True], ids=["first night", "later night"])
def test_a_connection_that_dies_at_any_write_leaves_the_state_whole(
    server, relay, key, new_machine, has_state
):
    if has_state:
        night(server.uri(key), MONDAY)
    start, committed = server.contents(key), []
    stride = server.stride if has_state else 3
    for step in itertools.count(1, stride):
        place, writes = f"{key}-{step}", itertools.count(1)
        server.put(place, start)
        relay.rule = lambda request, step=step, writes=writes: (
            DROP if request.is_write and next(writes) >= step else None
        )
        try:
            night(relay.uri(place), TUESDAY)
            break
        except RunError as error:
            assert f"s3://bucket/{place}" in str(error)
        new_machine()
        later = night(server.uri(place), WEDNESDAY)
        committed.append(later.summary["state"]["run"] == 2 + has_state)
        assert later.summary["state"]["rows"] == [[1, 3], [5, 6]][has_state][committed[-1]]
        assert changes_of(later) == (TUESDAYS_CHANGES if has_state and committed[-1] else [])
        night(server.uri(place), {"g": sentence(7)})
        assert_tidy(server, place)
    assert committed.count(False) >= 3
    assert committed[-1] or stride > 1


def test_a_run_killed_after_its_commit_loses_no_change(server, relay, key, tmp_path):
    night(server.uri(key), MONDAY)
    pq.write_table(table(TUESDAY), tmp_path / "tuesday.parquet")

    def kill(request):
        if is_commit(request):
            process.kill()
            process.wait()

    relay.rule = kill
    # Its own cache of states, but not of kernels.
    program = "import pathlib, sts_encoder.cli, sts_encoder.store.ledger as bucket\n"
    program += f"bucket.cache_folder = lambda: pathlib.Path({str(tmp_path)!r}); sts_encoder.cli.main()"
    flags = ["--input", tmp_path / "tuesday.parquet", "--state", relay.uri(key), "--output", tmp_path / "out"]
    with subprocess.Popen([sys.executable, "-c", program, "dedup", *flags], cwd=ROOT) as process:
        assert process.wait() == -signal.SIGKILL
    for _ in range(100):
        if state.describe(server.uri(key))["undelivered_changes"]:
            break
    assert changes_of(night(server.uri(key), WEDNESDAY)) == TUESDAYS_CHANGES


def test_a_store_that_ignores_conditions_is_refused(server, key, monkeypatch):
    # The conditions are signed, so a relay cannot strip them: they are left out before the signing.
    s3 = Location.of(server.uri(key)).s3()._client
    put = s3.put_object
    for ignored in ("IfMatch", "IfNoneMatch"):
        monkeypatch.setattr(
            s3,
            "put_object",
            lambda ignored=ignored, **given: put(**{k: v for k, v in given.items() if k != ignored}),
        )
        with pytest.raises(InputError, match="lacks conditional writes"):
            night(server.uri(key), MONDAY)
        assert server.contents(key) == {}


def test_a_store_that_wants_the_tag_without_quotes_takes_a_second_night(server, key, monkeypatch):
    s3 = Location.of(server.uri(key)).s3()._client
    put = s3.put_object

    def like_ceph(**given):
        if tag := given.get("IfMatch"):
            given["IfMatch"] = '"other"' if tag.startswith('"') else f'"{tag}"'
        return put(**given)

    monkeypatch.setattr(s3, "put_object", like_ceph)
    night(server.uri(key), MONDAY)
    night(server.uri(key), {"later": "a row of the second night"})
    assert state.describe(server.uri(key))["rows"] == len(MONDAY) + 1


def test_damage_and_other_peoples_objects_are_refused_by_name(server, key):
    uri = server.uri(key)
    with pytest.raises(InputError, match=f"there is no state in s3://bucket/{key}:"):
        state.describe(uri)
    with pytest.raises(InputError, match=f"cannot reach s3://bucket/{key} ") as caught:
        night(server.uri(key, ("admin-key", "wrong-secret")), MONDAY)
    assert "wrong-secret" not in str(caught.value)
    with pytest.raises(InputError, match="lies in the state's folder"):
        night(uri, MONDAY, output=server.uri(f"{key}/out"))
    server.put(f"{key}-theirs", {"model/notes.txt": b"mine"})
    with pytest.raises(InputError, match="holds other files and no state"):
        night(server.uri(f"{key}-theirs"), MONDAY)

    night(uri, MONDAY)
    ((name, content),) = (each for each in server.contents(key).items() if each[0].startswith("rows"))
    server.put(key, {name: content[::-1]})
    with pytest.raises(InputError, match=f"s3://bucket/{key}/{name} is damaged: its checksum"):
        state.describe(uri)
    for lost in (name, "manifest.json"):
        server.client.delete_object(Bucket="bucket", Key=f"{key}/{lost}")
        with pytest.raises(InputError, match=f"s3://bucket/{key}/{lost} is damaged: it is missing"):
            night(uri, TUESDAY)


def test_a_state_without_a_model_goes_on_and_is_described(server, key):
    uri = server.uri(key)
    dedup(table(MONDAY), state=uri, match="identical")
    assert clusters_of(dedup(table({"e": sentence(2)}), state=uri)) == {"e": "c"}
    state.compact(uri, Progress())
    shown = dict(line.split(None, 1) for line in info_lines(state.describe(uri)))
    assert shown["match"] == "identical" and not {"model", "threshold", "guard"} & shown.keys()
