import click
import pytest

from sts_encoder.cli import options
from sts_encoder.errors import InputError
from sts_encoder.io.formats.options import FORMATS


@click.command()
@options.input_path()
@options.columns
@options.reading
@click.option("--threshold", type=float, default=0.5)
@click.option("--no-guard", "guard", flag_value=False, default=True)
@click.option("-k", type=int)
@options.quiet
@options.config
def command(**flags):
    return flags, options.explicit()


@pytest.fixture
def run(tmp_path):
    def invoke(config, *arguments):
        (tmp_path / "job.toml").write_text(config, encoding="utf-8-sig")
        return command.main(
            [*arguments, "--config", str(tmp_path / "job.toml")], "sts", standalone_mode=False
        )

    return invoke


def test_a_flag_wins_over_the_file_and_the_file_over_the_default(run):
    config = (
        'input = "a.csv"\ntext-column = "body"\nid_column = "key"\nthreshold = 0.5\nno-guard = true\nk = 3'
    )
    flags, explicit = run(config, "--id-column", "n")
    assert {name: flags[name] for name in explicit} == {
        "input_path": "a.csv",
        "text_column": ("body",),
        "id_column": "n",
        "threshold": 0.5,
        "guard": False,
        "k": 3,
    }


def test_a_repeated_flag_replaces_the_files_list(run):
    config = 'input = "a"\ntext-column = ["title", "body"]'
    assert run(config)[0]["text_column"] == ("title", "body")
    assert run(config, "--text-column", "x")[0]["text_column"] == ("x",)


def test_every_bad_key_and_value_is_reported_together(run):
    with pytest.raises(InputError) as caught:
        run('treshold = 1\nquiet = "yes"\nformat = "xml"\nk = 1.5\ninput = ["a"]')
    for problem in "did you mean 'threshold'", "quiet: 'yes'", "format: 'xml'", "k: '1.5'", "input: ['a']":
        assert problem in str(caught.value)


def test_broken_toml_names_its_line(run):
    with pytest.raises(InputError, match=r"job\.toml is not valid.*line 2"):
        run('input = "a"\nthreshold = = 1\n')


def test_the_format_flag_offers_every_reader():
    assert next(option for option in command.params if option.name == "format").type.choices == FORMATS
