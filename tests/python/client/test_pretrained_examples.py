"""The examples that run MiniLM and GPT-2: tiny models against NumPy, and the real ones, which are
downloaded, against transformers."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from client_helpers import counted
from generate_text import Gpt2, read_prompt
from numpy.testing import assert_allclose
from pretrained import load
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax
from semantic_search import Encoder, Index, read_lines
from tokenizers import Tokenizer, models, pre_tokenizers

import tensord

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
WORDS = "pad a b c d e f g h i j k l m n o p q r s t u v w x y z".split()  # noqa: SIM905
WIDTH, HEADS, LAYERS, POSITIONS = 16, 2, 2, 24
PASSAGES = [
    "The cat sleeps on a warm windowsill.",
    "Interest rates rose again this quarter.",
    "Knead the dough, then let it rise overnight.",
    "Ein Zug nach Zürich fährt um 9 Uhr. 🚆",
    "Word " * 400,
]


@pytest.fixture(params=["cpu", pytest.param("stand-in", marks=pytest.mark.long)])
def anywhere(request):
    """The default session, on each device."""
    if request.param == "cpu":
        yield request.getfixturevalue("session")
        return
    environment = request.getfixturevalue("stand_in")
    daemon = request.getfixturevalue("start_daemon")("--device", "cuda:0", env=environment)
    with tensord.connect(daemon.address, token=daemon.token) as session:
        yield session
        assert session.stats()["cpu_fallbacks"] == 0


def save_model(folder, config, tables, layers):
    """Each of `layers` gives the shape of a weight, and the length of its bias."""
    shapes = {f"{name}.weight": (rows, WIDTH) for name, rows in tables.items()}
    for name, (weight, bias) in layers.items():
        shapes |= {f"{name}.weight": weight, f"{name}.bias": bias}
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.5, shape).astype("f") for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "pad"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.fixture(scope="module")
def tiny_bert(tmp_path_factory):
    config = {"model_type": "bert", "hidden_size": WIDTH, "num_attention_heads": HEADS}
    config |= {"num_hidden_layers": LAYERS, "max_position_embeddings": POSITIONS}
    rows = {"word": len(WORDS), "position": POSITIONS, "token_type": 2}
    square, norm = ((WIDTH, WIDTH), WIDTH), (WIDTH, WIDTH)
    layer = {f"attention.self.{part}": square for part in ("query", "key", "value")}
    layer |= {"attention.output.dense": square, "attention.output.LayerNorm": norm}
    layer |= {"intermediate.dense": ((32, WIDTH), 32), "output.dense": ((WIDTH, 32), WIDTH)}
    layer |= {"output.LayerNorm": norm}
    layers = {f"encoder.layer.{i}.{name}": layer[name] for i in range(LAYERS) for name in layer}
    return save_model(
        tmp_path_factory.mktemp("bert"),
        config | {"layer_norm_eps": 0.01},
        {f"embeddings.{name}_embeddings": count for name, count in rows.items()},
        layers | {"embeddings.LayerNorm": norm},
    )


@pytest.fixture(scope="module")
def tiny_gpt2(tmp_path_factory):
    config = {"model_type": "gpt2", "n_embd": WIDTH, "n_head": HEADS, "n_layer": LAYERS}
    config |= {"n_positions": POSITIONS, "bos_token_id": 1, "eos_token_id": len(WORDS)}
    norm = (WIDTH, WIDTH)
    layer = {"attn.c_attn": ((WIDTH, 3 * WIDTH), 3 * WIDTH), "attn.c_proj": ((WIDTH, WIDTH), WIDTH)}
    layer |= {"mlp.c_fc": ((WIDTH, 32), 32), "mlp.c_proj": ((32, WIDTH), WIDTH)}
    layer |= {"ln_1": norm, "ln_2": norm}
    layers = {f"h.{i}.{name}": layer[name] for i in range(LAYERS) for name in layer}
    return save_model(
        tmp_path_factory.mktemp("gpt2"),
        config | {"layer_norm_epsilon": 0.01},
        {"wte": len(WORDS), "wpe": POSITIONS},
        layers | {"ln_f": norm},
    )


class Oracle:
    """One text at a time, with no padding and no cache, in float64."""

    def __init__(self, folder):
        self.w = {k: x.astype("d") for k, x in load_file(folder / "model.safetensors").items()}

    def norm(self, name, x):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.01)
        return x * self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def dense(self, name, x, axis):
        return np.tensordot(x, self.w[f"{name}.weight"], (1, axis)) + self.w[f"{name}.bias"]

    def attend(self, parts, is_visible):
        heads = zip(*(np.split(part, HEADS, 1) for part in parts), strict=True)
        hidden = np.where(is_visible, 0, -np.inf)
        return np.hstack([softmax(q @ k.T / len(q.T) ** 0.5 + hidden, 1) @ v for q, k, v in heads])

    def embed(self, text):
        tokens = [WORDS.index(word) for word in text.split()][:POSITIONS]
        rows = {"word": tokens, "position": range(len(tokens)), "token_type": 0}
        x = sum(self.w[f"embeddings.{name}_embeddings.weight"][at] for name, at in rows.items())
        x = self.norm("embeddings.LayerNorm", x)
        for at in (f"encoder.layer.{i}" for i in range(LAYERS)):
            parts = (
                self.dense(f"{at}.attention.self.{p}", x, 1) for p in ("query", "key", "value")
            )
            x = x + self.dense(f"{at}.attention.output.dense", self.attend(parts, True), 1)
            x = self.norm(f"{at}.attention.output.LayerNorm", x)
            h = self.dense(f"{at}.intermediate.dense", x, 1)
            x = x + self.dense(f"{at}.output.dense", h * (1 + erf(h / 2**0.5)) / 2, 1)
            x = self.norm(f"{at}.output.LayerNorm", x)
        return x.mean(0) / np.linalg.norm(x.mean(0))

    def generate(self, prompt, count):
        tokens = list(prompt)
        for _ in range(count):
            x = self.w["wte.weight"][tokens] + self.w["wpe.weight"][: len(tokens)]
            for at in (f"h.{i}" for i in range(LAYERS)):
                parts = np.split(
                    self.dense(f"{at}.attn.c_attn", self.norm(f"{at}.ln_1", x), 0), 3, 1
                )
                x = x + self.dense(f"{at}.attn.c_proj", self.attend(parts, np.tri(len(x))), 0)
                h = self.dense(f"{at}.mlp.c_fc", self.norm(f"{at}.ln_2", x), 0)
                h = h * (1 + np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h**3))) / 2
                x = x + self.dense(f"{at}.mlp.c_proj", h, 0)
            tokens.append(int(np.argmax(self.w["wte.weight"] @ self.norm("ln_f", x)[-1])))
        return tokens[len(prompt) :]


def each_token_and_its_cost(session, tokens):
    found, costs = [], []
    while True:
        before = session.stats()
        if (token := next(tokens, None)) is None:
            return found, costs
        found.append(token)
        costs.append(session.stats() - before)


def assert_cheap(costs):
    """The first two tokens have a program each."""
    assert costs[0]["round_trips"] + costs[1]["round_trips"] < 10
    assert {cost["round_trips"] for cost in costs[2:]} == {1}
    assert all(cost["bytes_uploaded"] + cost["bytes_downloaded"] <= 24 for cost in costs[2:])


def run(example, *arguments, typed=""):
    command = [sys.executable, EXAMPLES / f"{example}.py", *map(str, arguments)]
    return subprocess.run(command, input=typed, capture_output=True, text=True, timeout=600)


def test_a_tiny_encoder_agrees_with_numpy(anywhere, tiny_bert):
    texts = ["a b c", "z", "q r s t u v w"]
    encoder = Encoder(load(str(tiny_bert), "bert"))
    found = []
    assert (
        counted(anywhere, lambda: found.extend(np.asarray(encoder.embed(texts))))["round_trips"]
        < 10
    )
    assert_allclose(found, [Oracle(tiny_bert).embed(text) for text in texts], atol=1e-5)


def test_a_tiny_gpt2_agrees_with_numpy(anywhere, tiny_gpt2):
    model = Gpt2(load(str(tiny_gpt2), "gpt2"))
    tokens, costs = each_token_and_its_cost(anywhere, model.generate([5, 9, 2], 12))
    assert tokens == Oracle(tiny_gpt2).generate([5, 9, 2], 12)
    assert len(set(tokens)) > 2
    assert_cheap(costs)


def test_generation_starts_from_nothing_and_stops_at_the_end_token(session, tiny_gpt2):
    model = Gpt2(load(str(tiny_gpt2), "gpt2"))
    expected = Oracle(tiny_gpt2).generate([1], POSITIONS - 1)
    assert list(model.generate([], POSITIONS - 1)) == expected
    model.config["eos_token_id"] = end = next(token for token in expected if token != expected[0])
    assert list(model.generate([], POSITIONS - 1)) == expected[: expected.index(end)]
    with pytest.raises(ValueError, match="2 tokens and 23 more pass the model's 24"):
        next(model.generate([1, 2], POSITIONS - 1))


def test_a_search_of_a_file_as_people_save_it(tiny_bert, tmp_path):
    rng = np.random.default_rng(1)
    texts = [" ".join(rng.choice(WORDS[1:], length)) for length in rng.integers(2, 40, 70)]
    path = tmp_path / "notes.txt"
    path.write_text(" \r\n\t\r\n".join(texts), encoding="utf-8-sig", newline="")
    done = run("semantic_search", path, "--model", tiny_bert, "--top", 99, typed="\nc a b\n")
    assert done.returncode == 0, done.stderr

    oracle = Oracle(tiny_bert)
    query, *lines = done.stdout.splitlines()
    scores, places = zip(*(line.split(maxsplit=1) for line in lines), strict=True)
    cosines = np.array([oracle.embed(text) @ oracle.embed("c a b") for text in texts])
    assert query == "c a b"
    assert list(places) == [f"line {2 * at + 1}: {texts[at]}" for at in np.argsort(-cosines)]
    assert_allclose(np.array(scores, float), -np.sort(-cosines), atol=6e-4)
    assert done.stderr.count("Only 24 tokens") == sum(len(text.split()) > 24 for text in texts)


def test_a_prompt_from_a_file_as_people_save_it(tiny_gpt2, tmp_path):
    (tmp_path / "prompt").write_text("e i b\r\n", encoding="utf-8-sig", newline="")
    done = run("generate_text", "--file", tmp_path / "prompt", "--model", tiny_gpt2, "--tokens", 5)
    more = " ".join(WORDS[token] for token in Oracle(tiny_gpt2).generate([5, 9, 2], 5))
    assert (done.stdout, done.stderr) == (f"e i b{more}\n", "")


def test_a_prompt_loses_what_an_editor_does_not_show(tmp_path):
    (tmp_path / "prompt").write_bytes("a\xa0cafe\u0301 \t\r\n\r\n  far \r\n".encode())
    assert read_prompt(tmp_path / "prompt") == "a caf\xe9\n\n  far"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no text"),
        (b"\xef\xbb\xbf \r\n\r\n", "has no text"),
        ("text".encode("utf-16"), "must be saved as UTF-8"),
    ],
)
def test_a_file_that_cannot_be_searched_is_named(tmp_path, content, message):
    (tmp_path / "notes").write_bytes(content)
    with pytest.raises(ValueError, match=f"notes {message}"):
        read_lines(tmp_path / "notes")


def test_a_model_of_another_type_is_refused_in_one_line(tiny_bert):
    done = run("generate_text", "a", "--model", tiny_bert)
    assert done.returncode == 1
    assert done.stderr == f"{tiny_bert} is a model of the type 'bert', not 'gpt2'\n"


def test_a_mistyped_folder_is_named(tmp_path):
    with pytest.raises(ValueError, match="missing is neither a folder nor"):
        load(str(tmp_path / "missing"), "bert")


@pytest.mark.long
def test_minilm_agrees_with_transformers(session):
    import torch
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    batch = AutoTokenizer.from_pretrained(name)(
        PASSAGES, padding=True, truncation=True, max_length=256, return_tensors="pt"
    )
    with torch.no_grad():
        states = AutoModel.from_pretrained(name)(**batch).last_hidden_state
    expected = torch.nn.functional.normalize((states * batch.attention_mask[..., None]).sum(1))

    encoder = Encoder(load(name, "bert"))
    for texts in PASSAGES, PASSAGES[:4], PASSAGES[:1]:
        before = session.stats()["round_trips"]
        assert_allclose(np.asarray(encoder.embed(texts)), expected[: len(texts)], rtol=0, atol=1e-4)
        assert session.stats()["round_trips"] - before < 10
    index = Index(encoder, PASSAGES)
    queries = "a kitten takes a nap", "inflation and banks", "baking bread"
    assert [index.search(query, 1)[0][1] for query in queries] == [0, 1, 2]


@pytest.mark.long
def test_distilgpt2_agrees_with_transformers(session):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    reference, tokenizer = (
        AutoModelForCausalLM.from_pretrained(name),
        AutoTokenizer.from_pretrained(name),
    )
    files = load(name, "gpt2")
    model = Gpt2(files)
    for text in "The meaning of life is", *PASSAGES:
        prompt = torch.tensor([tokenizer.encode(text)])
        expected = reference.generate(prompt, do_sample=False, max_new_tokens=40)[
            0, prompt.shape[1] :
        ]
        generation = model.generate(files.tokenizer.encode(text).ids, 40)
        tokens, costs = each_token_and_its_cost(session, generation)
        assert tokens == [token for token in expected.tolist() if token != tokenizer.eos_token_id]
        assert_cheap(costs)


@pytest.mark.long
def test_the_examples_run_on_the_real_models_without_pytorch(tmp_path, monkeypatch):
    from transformers import pipeline

    for module in "torch", "transformers":
        (tmp_path / f"{module}.py").write_text("raise SystemExit(f'{__name__} was imported')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    (tmp_path / "notes").write_text("\n".join(PASSAGES))
    done = run("semantic_search", tmp_path / "notes", "baking bread", "--top", 1)
    assert f"line 3: {PASSAGES[2]}" in done.stdout, done.stderr
    prompt = "The capital of France is"
    reference = pipeline("text-generation", "distilbert/distilgpt2")
    (expected,) = reference(prompt, do_sample=False, max_new_tokens=12)
    done = run("generate_text", prompt, "--tokens", 12)
    assert done.stdout == f"{expected['generated_text']}\n", done.stderr
