import pytest

from support import command, line, write


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "x", "--intents", "0"], "intents = "),
        (["run", "x", "--purchase-url", "(a"], "not a usable regular expression"),
        (["run", "x", "--config", "none.toml"], "none.toml: No such file"),
        (["run", "x", "--config", "typo.toml"], "Did you mean 'intents'?"),
        (["run", "missing.log"], "missing.log: no such file"),
        (["themes", "--stem", ""], "An input is empty"),
        (["audience", "--to", "a.csv"], "no results here yet"),
        (["audience", "--to", "a.csv", "--holdout", "20"], "holdout = "),
    ],
)
def test_a_mistake_gets_one_line_and_creates_nothing(tmp_path, arguments, message):
    write(tmp_path / "typo.toml", "intent = 5")
    done = command(*arguments, cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines()), message in done.stderr) == (1, 1, True), done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["typo.toml"]


def test_inspect_suggests_a_purchase_pattern_that_fits_every_order(tmp_path):
    log = write(tmp_path / "a.log", *(line(f"10:0{n}", f"/order/100{n}/thank-you", zone="+0100") for n in range(3)))
    described = command("inspect", log).stdout
    assert 'purchase_url = "^/order/[^/]+/thank-you"' in described
    assert "+0100" in described
