import subprocess
import sys

from sts_encoder.search import Index
from tests.conftest import ROOT
from tests.search.test_changes import assert_tidy, stored_bytes


def test_a_kill_at_any_step_leaves_the_old_index_or_the_new(tmp_path):
    start, old = tmp_path / "start", {"a": "otters", "b": "herons"}
    rows = [{"id": key, "text": text} for key, text in old.items()]
    Index.build(rows, start / "index", model=ROOT / "tests/fixtures/model-v1")
    (start / "new.csv").write_text("id,text\na,newts\nc,toads\n")
    crash = "import sys, sts_encoder.search.update, tests.state.crash as crash; crash.main(*sys.argv[1:])"
    command = ["index", "--input", "new.csv", "--output", "index", "--add", "--quiet"]
    subprocess.run([sys.executable, "-c", crash, start, tmp_path / "cases", *command], cwd=ROOT, check=True)
    seen = set()
    for case in (tmp_path / "cases").iterdir():
        left = Index.open(case / "index")
        seen.add(frozenset((match.id, match.text) for match in left.search("otters")))
        left.add(case / "new.csv")
        assert_tidy(left)
        assert b"otters" not in stored_bytes(left.folder)
    assert seen == {frozenset(each.items()) for each in (old, old | {"a": "newts", "c": "toads"})}
