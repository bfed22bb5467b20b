"""All builds give the same vectors, to the bit: in 16 bits, all that fuse their multiplications."""

import platform
import shutil
import subprocess
from dataclasses import replace
from importlib import resources
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from sts_encoder import Encoder
from sts_encoder.encoder import fast
from sts_encoder.encoder.folder import read_model
from sts_encoder.encoder.network import GatedBiGru
from sts_encoder.encoder.shipped import model_folder
from sts_encoder.native import Kernel, compiler, kernel
from sts_encoder.native.kernel import Struct, runnable_variants
from sts_encoder.text.normalise import hash_texts, normalise

WORDS = ["the", "parcel", "isn't", "Oslo", "recieve", "kx-tg1034", "17", "?", "你好", "zygote", "who", "paid"]
TEXTS = [" ".join(np.random.default_rng(n).choice(WORDS, n % 23)) for n in range(100)]
FUSING = [name for name in runnable_variants() if name != "portable"]


@pytest.fixture(scope="module")
def encoder():
    """The model that computes in sixteen bits."""
    return Encoder.load("english-1")


def memory_image(*structs):
    """The structs and all that they point to, as driver.c reads them."""
    image, pointers = bytearray(8 * len(structs)), []

    def place(array, pointer):
        image.extend(bytes(-len(image) % 64))
        pointers.append(pointer)
        start = len(image)
        image[pointer : pointer + 8] = np.int64(start).tobytes()
        image.extend(array.tobytes())
        for name, value in array.referents.items() if isinstance(array, Struct) else ():
            for number, each in enumerate(value if isinstance(value, list) else [value]):
                if isinstance(each, np.ndarray):
                    place(each, start + array.dtype.fields[name][1] + 8 * number)

    for number, struct in enumerate(structs):
        place(struct, 8 * number)
    return np.array([len(image), len(pointers), *pointers], np.int64).tobytes() + image


def encode_by_driver(encoder, folder, build, emulator=(), edit=lambda source: source):
    network, texts = encoder._network, normalise(pa.array(TEXTS))
    stem = "encoder/gru8" if network._shape.bits == 8 else "encoder/gru"
    sources = compiler.read_sources(resources.files("sts_encoder"), stem)
    compiler.write_sources({path: edit(source) for path, source in sources.items()}, folder)
    (folder / "kernel.c").write_text(f'#include "{stem}.c"')
    flags = [flag for flag in compiler.COMMON_FLAGS if flag != "-shared"]
    driver = Path(__file__).with_name("driver.c")
    subprocess.run([*build, *flags, "-I.", "-Inative", driver, "-o", "driver", "-lm"], cwd=folder, check=True)
    batch = network.tokeniser(texts)
    described = {name: getattr(batch, name) for name in ("kinds", "pieces", "piece_offsets", "spellings")}
    words = Kernel(stem).struct("Words", count=len(batch.kinds), **described)
    image = memory_image(network._struct, words, network._arguments(batch.tokens, hash_texts(texts))[0])
    done = subprocess.run([*emulator, folder / "driver"], input=image, stdout=subprocess.PIPE, check=True)
    return np.frombuffer(done.stdout, np.float16).reshape(len(TEXTS), -1)


def encode_on_arm(encoder, folder, variant):
    if not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")):
        pytest.skip("needs aarch64-linux-gnu-gcc and qemu-aarch64")
    flags = (compiler.VARIANTS | compiler.ARM_VARIANTS)[variant].flags
    return encode_by_driver(encoder, folder, ["aarch64-linux-gnu-gcc", "-static", *flags], ["qemu-aarch64"])


@pytest.fixture(scope="module")
def eight_bits(tmp_path_factory):
    network = GatedBiGru.from_stored(read_model(model_folder("english-1")))
    network.shape = replace(network.shape, bits=8)
    folder = tmp_path_factory.mktemp("models") / "eight-bits"
    network.save(folder, 0.72, {})
    return Encoder.load(folder)


@pytest.fixture
def expected(encoder, monkeypatch):
    if not FUSING:
        pytest.skip("this processor runs only the portable build")
    monkeypatch.setenv("STS_KERNEL", FUSING[0])
    return encoder.encode(TEXTS)


@pytest.mark.parametrize("variant", FUSING[1:])
def test_a_wider_build_gives_the_same_vectors(encoder, expected, variant, monkeypatch):
    monkeypatch.setenv("STS_KERNEL", variant)
    np.testing.assert_array_equal(encoder.encode(TEXTS), expected)


def test_the_portable_build_stays_within_its_bound(encoder, expected, monkeypatch):
    monkeypatch.setenv("STS_KERNEL", "portable")
    assert 0 < np.abs(encoder.encode(TEXTS) - expected).sum(axis=1).max() < 0.0005


def test_neon_gives_the_same_vectors(encoder, expected, tmp_path):
    np.testing.assert_array_equal(encode_on_arm(encoder, tmp_path, "neon"), expected)


def test_eight_bits_stay_near_sixteen(encoder, eight_bits):
    gaps = np.abs(eight_bits.encode(TEXTS) - encoder.encode(TEXTS)).sum(axis=1)
    assert 0 < gaps.mean() < 0.025 and gaps.max() < 0.1


@pytest.mark.parametrize("variant", FUSING)
def test_in_eight_bits_every_build_gives_the_portable_one_s_vectors(eight_bits, variant, monkeypatch):
    monkeypatch.setenv("STS_KERNEL", "portable")
    expected = eight_bits.encode(TEXTS)
    monkeypatch.setenv("STS_KERNEL", variant)
    np.testing.assert_array_equal(eight_bits.encode(TEXTS), expected)


@pytest.mark.parametrize("variant", ["portable", "dotprod"])
def test_in_eight_bits_arm_gives_the_same_vectors(eight_bits, variant, tmp_path):
    np.testing.assert_array_equal(encode_on_arm(eight_bits, tmp_path, variant), eight_bits.encode(TEXTS))


def test_in_eight_bits_a_vector_is_the_same_in_any_batch(eight_bits):
    alone = [eight_bits.encode([text])[0] for text in TEXTS]
    np.testing.assert_array_equal(alone, eight_bits.encode(TEXTS))


def test_texts_that_open_alike_get_the_vectors_that_they_get_alone(encoder, eight_bits):
    texts = [f"{TEXTS[22]} {text}" for text in TEXTS[:30]] + [TEXTS[22][:end] for end in range(0, 90, 4)]
    for model in (encoder, eight_bits):
        np.testing.assert_array_equal([model.encode([text])[0] for text in texts], model.encode(texts))


@pytest.mark.parametrize("variant", FUSING)
def test_in_eight_bits_sums_past_sixteen_bits_are_right(variant, tmp_path, monkeypatch):
    network = GatedBiGru.from_stored(read_model(model_folder("english-2")))
    network.recurrent_weight.data.fill_(0.3)
    network.recurrent_weight.data[:, 64:128] = -0.3
    network.save(tmp_path / "saturated", 0.72, {})
    model = Encoder.load(tmp_path / "saturated")
    monkeypatch.setenv("STS_KERNEL", "portable")
    expected = model.encode(TEXTS)
    monkeypatch.setenv("STS_KERNEL", variant)
    np.testing.assert_array_equal(model.encode(TEXTS), expected)


def test_avx_vnni_gives_the_same_vectors_in_the_encoding_of_avx_512(encoder, expected, tmp_path):
    if "avx512" not in FUSING or "avxvnni" in FUSING or not shutil.which("gcc"):
        pytest.skip("needs gcc, and a processor with AVX-512 VNNI but without AVX-VNNI")
    build = ["gcc", *compiler.X86_VARIANTS["avxvnni"].flags]
    found = encode_by_driver(encoder, tmp_path, build, edit=lambda text: text.replace(b"{vex%}", b"{evex%}"))
    np.testing.assert_array_equal(found, expected)


def test_kept_words_change_no_vector(encoder, monkeypatch):
    expected = encoder.encode(TEXTS)
    monkeypatch.setattr(fast, "KEPT_WORDS", 0)
    np.testing.assert_array_equal(Encoder.load(encoder.folder).encode(TEXTS), expected)


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="needs Linux")
def test_the_builds_that_run_are_those_that_the_system_lists():
    features = set(Path("/proc/cpuinfo").read_text().split())
    needs = {
        "avx2": "avx2",
        "avxvnni": "avx_vnni",
        "avx512": "avx512_vnni",
        "neon": "asimd",
        "dotprod": "asimddp",
    }
    assert [name for name, feature in needs.items() if feature in features] == FUSING


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86")
def test_a_build_that_the_compiler_refuses_is_left_out(tmp_path, monkeypatch, capsys):
    (tmp_path / "native").mkdir()
    (tmp_path / "native" / "cpu.c").write_text("int one(void) { return 1; }")
    monkeypatch.setitem(compiler.VARIANTS, "future", compiler.Variant(("-mfuture",), ("native/cpu",), "avx2"))
    built = compiler.compile_all(tmp_path, tmp_path / "lib")
    assert [path.name.split("-")[2] for path in built] == ["portable", "avx2"]
    assert "the future kernels are left out" in capsys.readouterr().err
    monkeypatch.setattr(kernel, "runnable_variants", lambda: ("portable", "future"))
    assert kernel._fastest_variant.__wrapped__() == "portable"
