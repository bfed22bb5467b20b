"""What each part of the model adds: the default recipe, shortened, with one part taken out at a time."""

import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import harness, quality
from sts_encoder.evaluation import Scorer, read_pairs
from sts_encoder.progress import Progress
from sts_encoder.training.checkpoint import Checkpoint
from sts_encoder.training.distil.loop import fit
from sts_encoder.training.distil.settings import Recipe
from sts_encoder.training.distil.train import assemble, gather
from sts_encoder.training.recipe import parse, read_recipe
from sts_encoder.training.teacher import Teacher


def variants(recipe: Recipe) -> dict[str, Recipe]:
    return {
        "the whole recipe": recipe,
        "without the GRU": replace(recipe, recurrent=False),
        "the teacher alone": replace(recipe, edits=None, pairs=()),
    }


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--steps", type=int, default=800)
    arguments, progress = parser.parse_args(), Progress(quiet=False)
    recipe = parse(Recipe, read_recipe(harness.ROOT / "conf" / "default.toml"))
    recipe = replace(recipe, schedule=replace(recipe.schedule, steps=arguments.steps), polish=None)
    materials = gather(recipe, arguments.data, Teacher(recipe.teacher), progress)
    sets = {Path(path).stem: read_pairs(arguments.data / path) for path in recipe.dev}
    cases, rows = read_pairs(quality.CASES / "dev.tsv"), []
    for name, variant in variants(recipe).items():
        network, [(aims, schedule)] = assemble(variant, arguments.data, materials)
        checkpoint = Checkpoint("ablation", variant)
        fit(network, aims, schedule, checkpoint, progress)
        checkpoint.remove()
        with tempfile.TemporaryDirectory() as folder:
            network.save(Path(folder), variant.threshold, {})
            figures = quality.measure(Scorer.load(folder).score, sets, cases)
        rows.append([name, *(f"{figure:.3f}" for figure in figures.values())])
    print(harness.markdown_table(["", *map(quality.SETS.get, sets), "mean", "near misses merged"], rows))


if __name__ == "__main__":
    main()
